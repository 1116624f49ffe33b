"""Any `torch.nn.Module` or function of tensors, from the user's own program or from `--factory`."""

import copy
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters.about import About, Runner, as_bands
from spatialgan.models.adapters.weights import WRAPPERS, Checkpoint
from spatialgan.models.card import Card
from spatialgan.storage import replacing

NOISE_NAMES = ("z", "noise", "latent", "latents", "eps")
VECTOR_SIZES = (100, 128, 64, 32, 16, 8, 4, 2, 256, 512, 10, 20, 50)
MOST_NOISE_CHANNELS = 32


class Callee(nn.Module):
    """A user's model, called as `(condition)` or `(condition, noise)` whatever its own order of arguments."""

    def __init__(self, model: Callable[..., Any], card: Card) -> None:
        super().__init__()
        self.device = torch.device("cpu")
        if isinstance(model, nn.Module):
            model = copy.deepcopy(model)  # batch norm would otherwise update the user's statistics
            self.device = next((weights.device for weights in model.parameters()), self.device)
            if card.mode:
                model.train(card.mode == "train")
            for layer in model.modules():
                if card.dropout is not None and "Dropout" in type(layer).__name__:
                    layer.train(card.dropout)
        self.model = model
        arguments = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
        needed = [
            each.name for each in arguments if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        ]
        self.noise_first = len(needed) > 1 and needed[0].lower() in NOISE_NAMES
        self.blank = torch.zeros(1, card.channels, card.tile, card.tile, device=self.device)
        self.noise_shape = card.noise_shape or (self._find_noise_shape(card.tile) if len(needed) > 1 else None)

    def forward(self, condition: Tensor, *noise: Tensor) -> Tensor:
        output = self.model(*noise, condition) if self.noise_first else self.model(condition, *noise)
        return torch.as_tensor(output[0] if isinstance(output, tuple | list) else output)

    def noise(self) -> tuple[Tensor, ...]:
        return (torch.randn(1, *self.noise_shape).to(self.device),) if self.noise_shape else ()

    @torch.no_grad()
    def _find_noise_shape(self, tile: int) -> tuple[int, ...]:
        fields = [(channels, tile, tile) for channels in range(1, MOST_NOISE_CHANNELS + 1)]
        errors = []
        for shape in (*fields, *((size,) for size in VECTOR_SIZES), *((size, 1, 1) for size in VECTOR_SIZES)):
            try:
                self(self.blank, torch.zeros(1, *shape, device=self.device))
                return shape
            except Exception as error:  # the user's code may raise anything
                errors.append(error)
        raise ModelError(
            f"The model fails for every usual shape of noise ({first_line(errors[0])}); give noise_shape in the card."
        )


def bind_callable(model: Callable[..., Any], card: Card) -> tuple[Runner, list[str]]:
    callee = Callee(model, card)
    assumed = (
        [f"Its noise argument was fed standard normal noise of shape {callee.noise_shape}."]
        if callee.noise_shape
        else []
    )

    def run(tiles: np.ndarray, seed: int, draws: int) -> np.ndarray:
        # The model may draw from either library's global generator; both are seeded, and put back afterwards.
        before = np.random.get_state()  # noqa: NPY002
        try:
            with torch.no_grad(), torch.random.fork_rng():
                torch.manual_seed(seed)
                np.random.seed(seed)  # noqa: NPY002
                outputs = [
                    [callee(torch.tensor(tile[None], device=callee.device), *callee.noise()) for tile in tiles]
                    for _ in range(draws)
                ]
        except Exception as error:
            raise ModelError(f"The model raised {type(error).__name__}: {first_line(error)}.") from error
        finally:
            np.random.set_state(before)  # noqa: NPY002
        return np.array([[as_bands(output.float().cpu().numpy(), card.tile) for output in row] for row in outputs])

    return run, assumed


def export_onnx(model: Callable[..., Any], card: Card, path: Path) -> None:
    callee = Callee(model, card)
    inputs = (callee.blank, *callee.noise())
    with replacing(path) as partial:
        torch.onnx.export(
            callee,
            inputs,
            partial,
            input_names=["condition", "noise"][: len(inputs)],
            output_names=["output"],
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            dynamo=False,
        )


class FactoryModel:
    """Plain weights, loaded into what the user's own function builds."""

    def __init__(self, checkpoint: Checkpoint, name: str, factory: str) -> None:
        module_name, _, function = factory.partition(":")
        sys.path.insert(0, str(Path.cwd()))
        try:
            self.module = getattr(importlib.import_module(module_name), function)().eval()
            wanted = {WRAPPERS.sub("", key): key for key in self.module.state_dict()}
        except Exception as error:
            raise ModelError(f"The factory {factory} did not give a torch module: {first_line(error)}.") from error
        for prefix in checkpoint.prefixes(max(wanted, key=len, default="")):
            weights = checkpoint.under(prefix)
            if all(
                key in weights and weights[key].shape == self.module.state_dict()[own].shape
                for key, own in wanted.items()
            ):
                self.module.load_state_dict({own: weights[key] for key, own in wanted.items()})
                self.about = About(kind=f"module from {factory}", step=checkpoint.step)
                return
        raise WrongWeightsError(f"The weights in {name} do not fit the module that {factory} builds.")

    def bind(self, card: Card) -> tuple[Runner, list[str]]:
        run, assumed = bind_callable(self.module, card)
        return run, [f"It was run as a {self.about.kind}, in {card.mode or 'eval'} mode.", *assumed]


class WrongWeightsError(ModelError):
    """The file may still be of an architecture that we know."""
