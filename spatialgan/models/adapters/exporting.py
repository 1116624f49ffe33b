"""Writing a user's module as an ONNX graph, and checking that the graph does what the module does."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters.callee import Callee
from spatialgan.models.adapters.onnx_graph import OnnxGraph
from spatialgan.models.adapters.running import alike, stacked, trial_tiles
from spatialgan.models.card import Card

TOLERANCE = 2e-3  # of the output's range, which allows for half precision
DRAWS = 6


class _Positional(nn.Module):
    def __init__(self, callee: Callee, names: list[str]) -> None:
        super().__init__()
        self.callee, self.names = callee, names
        self.layers = nn.ModuleList(callee.layers)  # the exporter takes weights only from modules that it is given

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.callee.call(dict(zip(self.names, tensors, strict=True))))


def export_onnx(model: Callable[..., Any], card: Card, path: Path) -> Card:
    """Returns the graph's card."""
    callee = Callee(model, card)
    callee.trial()
    _require_noise_from_torch(callee)
    wrapper = _Positional(callee, [*callee.feeds, *callee.noises])
    noises = [f"noise_{number}" if number > 1 else "noise" for number, _ in enumerate(callee.noises, 1)]
    names = [feed.name or "condition" for feed in card.feeds] + noises
    outputs = [f"output_{number}" if number > 1 else "output" for number in range(1, len(card.output.take or [1]) + 1)]
    with callee.seeded(0), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what they warn of is checked below
        try:
            torch.onnx.export(
                wrapper,
                tuple(callee.arguments(trial_tiles(card)).values()),
                path,
                input_names=names,
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in names},
                training=torch.onnx.TrainingMode.PRESERVE,
                do_constant_folding=False,
                dynamo=False,
            )
        except Exception as error:
            raise ModelError(f"torch cannot export the model: {first_line(error)}.") from error
    graph = OnnxGraph(path, 1)
    if lost := [name for name in names[: len(card.feeds)] if name not in graph.inputs]:
        raise ModelError(f"The export does not use '{lost[0]}': the model ignores it, or reads it outside torch.")
    _require_same(callee, graph, dict(zip(names, wrapper.names, strict=True)))
    settled = {"condition_input": card.feeds[0].name or "condition", "noise_inputs": (), "constants": ()}
    if any(feed.name is None for feed in card.feeds):
        settled["condition_input"] = "condition"
    return card.model_copy(update=settled).with_output(take=tuple(outputs) if len(outputs) > 1 else ())


def _require_noise_from_torch(callee: Callee) -> None:
    outputs = []
    for seed in range(2):
        with callee.seeded(seed):
            torch.manual_seed(0)
            outputs.append(callee.forward(trial_tiles(callee.card)))
    if not alike(outputs[0], outputs[1], TOLERANCE):
        raise ModelError(
            "The model draws noise outside torch's default generator, which an export would freeze; "
            "take the noise as an argument, or draw it with torch.randn."
        )


def _require_same(callee: Callee, graph: OnnxGraph, arguments: dict[str, str]) -> None:
    """On tiles other than the traced one, which shows up any branch or number that the trace has fixed."""
    card = callee.card
    for tile in (trial_tiles(card, 2)[1:], trial_tiles(card)[..., ::-1] / 4):
        with callee.seeded(1):
            tensors = callee.arguments(tile)
            values = {name: tensors[arguments[name]].cpu().numpy() for name in graph.inputs}
            calls = [callee.call({name: each.clone() for name, each in tensors.items()}) for _ in range(DRAWS)]
        wanted = np.array([stacked([each.float().cpu().numpy() for each in call], card, 1) for call in calls])
        exported = np.array([stacked(graph.session.run(None, values), card, 1) for _ in range(DRAWS)])
        # Where the model draws its own noise, the two can only be as alike as two of its draws are.
        own, others = (np.abs(np.diff(draws, axis=0)).mean() for draws in (wanted, exported))
        allowed = 3 * own + TOLERANCE * np.ptp(wanted) + 1e-6 * np.abs(wanted).max()
        if np.abs(wanted - exported).mean() > allowed or others < own / 4:
            raise ModelError(
                "The exported graph does not give what the model gives, so nothing was written; the model may branch "
                "on its input or compute outside torch. Diagnose it from Python, or from its saved samples."
            )
