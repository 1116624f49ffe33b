"""Applying a card: covariates to channels, and raw output to physical values."""

from collections.abc import Callable, Sequence

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, InputSpec, Orientation, OutputSpec, Transform
from spatialgan.parsing import did_you_mean

Mapper = Callable[[np.ndarray], np.ndarray]

ORIENTATIONS: dict[Orientation, Mapper] = {
    "as-is": lambda cells: cells,
    "flip-rows": lambda cells: cells[..., ::-1, :],
    "flip-columns": lambda cells: cells[..., ::-1],
    "half-turn": lambda cells: cells[..., ::-1, ::-1],
    "transpose": lambda cells: cells.swapaxes(-1, -2),
    "quarter-turn": lambda cells: np.rot90(cells, 1, (-2, -1)),
    "three-quarter-turn": lambda cells: np.rot90(cells, 3, (-2, -1)),
    "anti-transpose": lambda cells: cells[..., ::-1, ::-1].swapaxes(-1, -2),
}
TRANSFORMS: dict[Transform, tuple[Mapper, Mapper]] = {
    "none": (lambda values: values, lambda values: values),
    "log1p": (lambda values: np.log1p(np.maximum(values, 0)), np.expm1),
    "log": (lambda values: np.log(np.maximum(values, 1e-12)), np.exp),
    "sqrt": (lambda values: np.sqrt(np.maximum(values, 0)), lambda values: np.square(np.maximum(values, 0))),
}


def covariate_index(covariate: str, names: Sequence[str]) -> int:
    """A card may write a name in another letter case."""
    alike = [name for name in names if name.casefold() == covariate.casefold()]
    covariate = alike[0] if len(alike) == 1 else covariate
    if covariate not in names:
        hint = did_you_mean(covariate, list(names)) or f"; it has {', '.join(names)}."
        raise ModelError(f"The model needs the covariate '{covariate}', which the data set lacks{hint}")
    return names.index(covariate)


def encode(card: Card, tiles: Scene, names: Sequence[str]) -> np.ndarray:
    """(tiles, channels, rows, columns) float32, and 0 where there is no data."""
    condition = np.empty((len(tiles.covariates), card.channels, *tiles.covariates.shape[-2:]), np.float32)
    present = np.ones(tiles.inside.shape, bool)
    start = 0
    for spec in card.inputs:
        values = ORIENTATIONS[spec.orientation](tiles.covariates[:, covariate_index(spec.covariate, names), None])
        known = np.isfinite(values)
        present &= known[:, 0]
        _encode_input(spec, values, known, condition[:, start : start + spec.channels])
        start += spec.channels
    if card.area_channel:
        condition[:, start] = np.where(present, np.log(tiles.area), 0)
    if card.presence_channel:
        condition[:, -1] = present
    return condition


def _encode_input(spec: InputSpec, values: np.ndarray, known: np.ndarray, channels: np.ndarray) -> None:
    if not spec.classes:
        channels[:] = TRANSFORMS[spec.transform][0](values)
    elif spec.coding == "one-hot" and not spec.palette:
        np.equal(values, np.array(spec.classes, np.float32)[:, None, None], out=channels)
        if (spec.mean, spec.std, spec.standardise) == (0, 1, "fixed"):
            return
    else:
        order = np.argsort(spec.classes)
        position = order[np.searchsorted(spec.classes, values[:, 0], sorter=order).clip(max=len(order) - 1)]
        known = np.array(spec.classes)[position][:, None] == values
        table = np.array(spec.palette) if spec.palette else np.arange(len(order))[:, None]
        channels[:] = np.moveaxis(table[position], -1, 1)
    if spec.standardise == "per-tile":
        cells = np.maximum(known.sum((-2, -1), keepdims=True), 1)
        channels -= np.where(known, channels, 0).sum((-2, -1), keepdims=True, dtype=float) / cells
        spread = np.sqrt(np.square(np.where(known, channels, 0)).sum((-2, -1), keepdims=True) / cells)
        channels /= np.sign(spec.std) * (spread + 1e-6 * abs(spec.std))
    else:
        channels -= np.float32(spec.mean)
        channels /= np.float32(spec.std)
    np.copyto(channels, 0, where=~known)


def decode(output: OutputSpec, raw: np.ndarray) -> np.ndarray:
    """Physical values. Targets are never negative, so neither are these."""
    if (output.scale, output.offset) != (1, 0):
        raw = raw * np.float32(output.scale) + np.float32(output.offset)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.maximum(TRANSFORMS[output.transform][1](raw), 0)
