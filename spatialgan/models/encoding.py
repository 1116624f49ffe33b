"""Applying a card: covariates to channels, and raw output to physical values."""

from collections.abc import Callable, Sequence

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, InputSpec, Orientation, OutputSpec, Transform
from spatialgan.models.regridding import coarsened, enlarged
from spatialgan.parsing import did_you_mean

Mapper = Callable[[np.ndarray], np.ndarray]

LARGEST_VALUE = 1e12  # an output past this is already absurd, and its square still fits a float32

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
UNDOING: dict[Orientation, Orientation] = {"quarter-turn": "three-quarter-turn", "three-quarter-turn": "quarter-turn"}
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


def oriented(cells: np.ndarray, orientation: Orientation) -> np.ndarray:
    turned = ORIENTATIONS[orientation](cells)
    if turned.shape != cells.shape:
        raise ModelError(f"The orientation '{orientation}' needs a square tile, not one of {cells.shape[-2:]} cells.")
    return turned


def covariate_values(spec: InputSpec, tiles: Scene, names: Sequence[str]) -> np.ndarray:
    """(tiles, 1, rows, columns) in the model's own codes, and with no more detail than the model gets."""
    values = tiles.covariates[:, covariate_index(spec.covariate, names), None]
    if spec.recode:
        original, values = values, values.copy()
        for code, replacement in spec.recode:
            values[original == code] = replacement
    if spec.scalar or spec.factor > 1:
        block = values.shape[-2:] if spec.scalar else (spec.factor, spec.factor)
        return enlarged(coarsened(values, block, bool(spec.classes)), block, spec.upsample or "nearest")
    return values


def encode(card: Card, tiles: Scene, names: Sequence[str], place_maps: np.ndarray | None = None) -> np.ndarray:
    """(tiles, channels, rows, columns) float32 on the output's grid, and 0 where there is no data.

    One of our own models may have (planes, ...) maps over its grid, whose cells come before the card's channels.
    """
    condition = np.empty((len(tiles.covariates), card.channels, *tiles.covariates.shape[-2:]), np.float32)
    present = np.ones(tiles.inside.shape, bool)
    start = 0
    for spec in card.inputs:
        values = oriented(covariate_values(spec, tiles, names), spec.orientation)
        known = np.isfinite(values)
        present &= known[:, 0]
        _encode_input(spec, values, known, condition[:, start : start + spec.channels])
        start += spec.channels
    if card.area_channel:
        condition[:, start] = np.where(present, np.log(tiles.area), 0)
    if card.presence_channel:
        condition[:, start + card.area_channel] = present
    condition[:, card.channels - card.noise_channels :] = 0  # the network fills them for each draw
    if place_maps is None:
        return condition
    places = place_maps.reshape(len(place_maps), -1).take(tiles.position, 1, mode="clip") * present
    return np.concatenate([places.swapaxes(0, 1), condition], 1)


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


def arranged(card: Card, raw: np.ndarray, tiles: Scene, names: Sequence[str]) -> np.ndarray:
    """A network's output as `decode` takes it: the wanted channels, the data's way up, with a residual's base added."""
    output = card.output
    if output.bands:
        if max(output.bands) > raw.shape[-3]:
            raise ModelError(f"The card keeps band {max(output.bands)}, but the model gives {raw.shape[-3]}.")
        raw = raw[..., [band - 1 for band in output.bands], :, :]
    raw = oriented(raw, UNDOING.get(output.orientation, output.orientation))
    if not output.residual_of:
        return raw
    if len(output.residual_of) != raw.shape[-3]:
        raise ModelError(f"The card's residual_of needs one covariate for each of the {raw.shape[-3]} output bands.")
    listed = {spec.covariate: spec for spec in card.inputs}
    specs = [listed.get(name, InputSpec(covariate=name)) for name in output.residual_of]
    bases = [
        covariate_values(spec.model_copy(update={"upsample": output.upsample or spec.upsample}), tiles, names)
        for spec in specs
    ]
    return raw + TRANSFORMS[output.transform][0](np.concatenate(bases, 1)) / _by_band(output.scale, raw)


def _by_band(numbers: float | tuple[float, ...], raw: np.ndarray) -> np.ndarray:
    if not isinstance(numbers, tuple):
        return np.array(numbers, np.float32)
    if len(numbers) not in (1, raw.shape[-3]):
        raise ModelError(f"The card scales {len(numbers)} output bands, but the model gives {raw.shape[-3]}.")
    return np.array(numbers, np.float32)[:, None, None]


def decode(output: OutputSpec, raw: np.ndarray) -> np.ndarray:
    """(..., channels, rows, columns) to (..., bands, rows, columns) of physical values or class codes."""
    with np.errstate(over="ignore", invalid="ignore"):
        if (output.scale, output.offset) != (1, 0):
            raw = raw * _by_band(output.scale, raw) + _by_band(output.offset, raw)
        values = TRANSFORMS[output.transform][1](raw)
    values = values.clip(0 if output.kind == "rate" else -LARGEST_VALUE, LARGEST_VALUE)
    return _class_codes(output, values) if output.classes else values


def _class_codes(output: OutputSpec, values: np.ndarray) -> np.ndarray:
    if values.shape[-3] != output.channels:
        raise ModelError(
            f"The card reads the output's classes from {output.channels} channels, but it has {values.shape[-3]}."
        )
    if output.palette:
        colours = np.array(output.palette, np.float32)
        nearest = (np.moveaxis(values, -3, -1) @ colours.T - np.square(colours).sum(1) / 2).argmax(-1)
        position = nearest[..., None, :, :]
    elif output.coding == "index":
        position = np.rint(values).clip(0, len(output.classes) - 1).astype(int)
    else:
        position = values.argmax(-3, keepdims=True)
    return np.array(output.classes, np.float32)[position]
