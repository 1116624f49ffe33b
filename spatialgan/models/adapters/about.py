"""What an external file says about itself."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.records import Result

EXPORT_RECIPE = (
    "Where you trust it, load it in Python and call spatialgan.export(module, card, 'model.onnx'), "
    "or save module.state_dict() and name its class with --factory."
)

Runner = Callable[[np.ndarray, int, int], np.ndarray]
"""(condition, seed, draws) to (draws, tiles, attributes, rows, columns)."""


class About(Result):
    kind: str
    channels: tuple[int, ...] = ()  # the counts that the condition might have, likeliest first
    tile: int | None = None
    tanh: bool = False
    dropout: bool | None = None
    step: int | None = None


class Opened(Protocol):
    about: About

    def bind(self, card: Card) -> tuple[Runner, list[str]]:
        """The network as the card says to run it, and what had to be assumed."""
        ...


def as_bands(output: np.ndarray, tile: int, batch: int = 1) -> np.ndarray:
    """One tile's output as (attributes, rows, columns), whether its channels come first, last or not at all."""
    first = output[0] if output.ndim == 4 or (output.ndim == 3 and len(output) == batch) else output
    if first.ndim in (2, 3) and first.shape[-2:] == (tile, tile):
        return first.reshape(-1, tile, tile).astype(np.float32, copy=False)
    if first.ndim == 3 and first.shape[:2] == (tile, tile):
        return np.moveaxis(first, -1, 0).astype(np.float32)
    raise ModelError(f"The model's output has the shape {output.shape}, which is not a tile of {tile} × {tile} cells.")
