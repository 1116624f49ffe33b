"""Plain weights, loaded into the module that the user's own function builds."""

import importlib
import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters.callables import LiveModel
from spatialgan.models.adapters.running import Runner
from spatialgan.models.adapters.weights import WRAPPERS, Checkpoint, chosen_prefix, prefix_note
from spatialgan.models.card import Card


class WrongWeightsError(ModelError):
    """The file may still be of an architecture that we know."""


class FactoryModel:
    def __init__(self, checkpoint: Checkpoint, name: str, factory: str) -> None:
        home, _, function = factory.rpartition(":")
        source = Path(home).expanduser().absolute() if home.endswith(".py") else None
        sys.path[:0] = map(str, [Path.cwd(), *([source.parent] if source else [])])
        try:
            self.module = getattr(importlib.import_module(source.stem if source else home), function)().eval()
            state = self.module.state_dict()
        except Exception as error:
            raise ModelError(f"The factory {factory} did not give a torch module: {first_line(error)}.") from error
        self.checkpoint, self.name = checkpoint, name
        self.wanted = {WRAPPERS.sub("", key): value for key, value in state.items() if torch.is_tensor(value)}
        prefixes = checkpoint.prefixes(next(iter(self.wanted), ""))
        self.prefixes = [prefix for prefix in prefixes if not self._misfit(prefix)]
        if not self.prefixes:
            reason = self._misfit(prefixes[0] if prefixes else "")
            raise WrongWeightsError(f"The weights in {name} do not fit the module that {factory} builds: {reason}.")
        self.live = LiveModel(self.module, f"module from {factory}", checkpoint.step)
        self.about = self.live.about
        self.loaded: str | None = None

    def _misfit(self, prefix: str) -> str | None:
        weights = self.checkpoint.under(prefix)
        for key, own in self.wanted.items():
            if key not in weights:
                if not key.endswith("num_batches_tracked"):  # which old files lack
                    return f"they lack '{key}'"
            elif not torch.nn.parameter.is_lazy(own) and weights[key].shape != own.shape:
                return f"'{key}' has the shape {tuple(weights[key].shape)}, not {tuple(own.shape)}"
        # Other networks may lie beside it, but a part of this one that the module lacks would be left out in silence.
        parts = {_part(key) for key in self.wanted}
        extra = (key for key in weights if key not in self.wanted and _part(key) in parts)
        return next((f"it has no '{key}'" for key in extra if key.endswith(("weight", "bias"))), None)

    def _load(self, prefix: str) -> None:
        if prefix != self.loaded:
            weights, own = self.checkpoint.under(prefix), self.module.state_dict()
            self.module.load_state_dict({key: weights.get(WRAPPERS.sub("", key), own[key]) for key in own})
            self.loaded = prefix

    def bind(self, card: Card) -> Runner:
        prefix = chosen_prefix(self.prefixes, card, self.name)
        self._load(prefix)
        runner = self.live.bind(card)

        def seeded(seed: int) -> AbstractContextManager[Any]:
            self._load(prefix)  # another card may have named other weights meanwhile
            return runner.seeded(seed)

        assumed = (f"It is a {self.about.kind}.", *prefix_note(prefix), *runner.binding.assumed)
        return replace(runner, seeded=seeded, binding=runner.binding.model_copy(update={"assumed": assumed}))


def _part(key: str) -> str:
    """The first name in a key, less its number, so that block3 and block4 are one part."""
    return key.split(".")[0].rstrip("0123456789")
