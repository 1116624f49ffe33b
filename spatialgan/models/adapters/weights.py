"""The tensors of a PyTorch checkpoint, by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import EXPORT_RECIPE
from spatialgan.models.adapters.pickles import Archive
from spatialgan.models.card import Card
from spatialgan.models.files import damaged, safetensors_metadata

WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
AVERAGED = re.compile(r"^(?!.*online).*?((?<![a-z])(ema|avg|averaged?|swa)|Ema|EMA)")
MOMENTS = re.compile(r"(^|\.)state\.\d+\.")  # an optimiser's, and twice the size of the weights
NOT_WEIGHTS = re.compile(r"optim|rng|random")
STEP_KEYS = ("global_step", "step", "steps", "iteration", "iter", "total_iters", "epoch")
DEEPEST = 8


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, torch.Tensor]  # by dotted path, without wrappers' prefixes
    step: int | None

    def under(self, prefix: str) -> dict[str, torch.Tensor]:
        return {key.removeprefix(prefix): tensor for key, tensor in self.tensors.items() if key.startswith(prefix)}

    def prefixes(self, key: str) -> list[str]:
        return [name.removesuffix(key) for name in self.tensors if name == key or name.endswith(f".{key}")]


def chosen_prefix(prefixes: Sequence[str], card: Card, name: str) -> str:
    """Of the places in a file whose weights fit, the one that the card names, or else the averaged or only one."""
    if card.weights is None:
        chosen = [prefix for prefix in prefixes if AVERAGED.search(prefix)] or list(prefixes)
    else:
        chosen = [prefix for prefix in prefixes if f".{prefix}".endswith(f".{card.weights.strip('.')}.")]
    if len(chosen) != 1:
        listed = ", ".join(f"'{prefix.rstrip('.')}'" for prefix in prefixes)
        raise ModelError(f'{name} holds generators under {listed}; name one of them in the card, with weights = "…".')
    return chosen[0]


def prefix_note(prefix: str) -> list[str]:
    return [f"The {'averaged ' if AVERAGED.search(prefix) else ''}weights under '{prefix}' were used."] * bool(prefix)


def _entries(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if value and isinstance(value, Mapping | list | tuple) and depth < DEEPEST:
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(inner, f"{path}{key}.", depth + 1)
    elif not MOMENTS.search(path):
        yield path[:-1], value


def _read(path: Path) -> tuple[dict[str, Any], bool]:
    """Every value by its dotted path, and whether the file holds pickled modules."""
    if path.suffix.lower() == ".safetensors":
        numbers = {key: int(text) for key, text in safetensors_metadata(path).items() if text.isdecimal()}
        return numbers | safetensors.torch.load(path.read_bytes()), False
    with path.open("rb") as file:
        archive = Archive(file, path)
        return {key: archive.plain(value) for key, value in _entries(archive.content)}, archive.holds_modules


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        stored, holds_modules = _read(path)
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # a damaged pickle can raise anything, and says nothing that a user can act on
        raise damaged(path) from error
    entries = {WRAPPERS.sub("", key): value for key, value in stored.items()}
    tensors = {key: value for key, value in entries.items() if isinstance(value, torch.Tensor)}
    if not any(key and tensor.ndim > holds_modules and not NOT_WEIGHTS.search(key) for key, tensor in tensors.items()):
        if holds_modules:
            raise ModelError(f"{path.name} is a pickled module, and loading one runs its code. {EXPORT_RECIPE}")
        raise NotAGeneratorError(f"{path.name} holds no network weights.")
    steps = (entries.get(key) for key in STEP_KEYS)
    step = next(
        (int(step) for step in steps if isinstance(step, int) or (torch.is_tensor(step) and step.ndim == 0)), None
    )
    return Checkpoint(tensors, step)
