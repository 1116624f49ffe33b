"""Arrays of up to five dimensions, read a scene at a time, whatever holds them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from spatialgan import limits
from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import About, Axis, Raster, SceneKeys, Wanted, as_cells, numbered_bands
from spatialgan.errors import DataError, OpenQuestionError

ORDER: tuple[Axis, ...] = ("member", "scene", "band", "row", "column")
BANDS_LAST: tuple[Axis, ...] = ("scene", "row", "column", "band")
SLAB_VALUES = 2_000_000  # small scenes are read many at once, since opening and unpacking cost more than copying


class Sliceable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any) -> Any: ...


@dataclass(frozen=True)
class Stack:
    """Members, where there are any, are read as further bands: (members * bands, rows, columns)."""

    array: Sliceable
    axes: tuple[Axis | None, ...]  # None for a dimension of size 1
    about: About
    chosen: Mapping[Axis, int] = field(default_factory=dict)
    slab: int = 1  # scenes that are read together
    _last: dict[int, np.ndarray] = field(default_factory=dict, compare=False, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": {}}

    def size(self, axis: Axis) -> int:
        return self.array.shape[self.axes.index(axis)] if axis in self.axes and axis not in self.chosen else 1

    def raster(self, scene: int) -> Raster:
        return Raster(self.about.name, self.about.grid, partial(self._stored, scene))

    def _stored(self, scene: int, rows: slice, columns: slice) -> np.ndarray:
        if self.slab == 1:
            return self._block(slice(scene, scene + 1), rows, columns)[0]
        first = scene // self.slab * self.slab
        slab = self._last.get(first)
        if slab is None:
            slab = self._block(slice(first, first + self.slab), slice(None), slice(None))
            self._last.clear()
            self._last[first] = slab
        return slab[scene - first, :, rows, columns].copy()

    def _block(self, scenes: slice, rows: slice, columns: slice) -> np.ndarray:
        parts: dict[Axis | None, slice] = {"scene": scenes, "row": rows, "column": columns}
        parts |= {axis: slice(at, at + 1) for axis, at in self.chosen.items()}
        values = np.asanyarray(self.array[tuple(parts.get(axis, slice(None)) for axis in self.axes)])
        present = [axis for axis in self.axes if axis]
        values = values.reshape([size for size, axis in zip(values.shape, self.axes, strict=True) if axis])
        wanted: tuple[Axis, ...] = ("scene", "member", "band", "row", "column")
        sizes = [values.shape[present.index(axis)] if axis in present else 1 for axis in wanted]
        values = values.transpose([present.index(axis) for axis in wanted if axis in present])
        return as_cells(values).reshape(sizes[0], -1, *sizes[3:])


def build_stack(array: Sliceable, axes: Sequence[Axis | None], about: About, band: int | None, lazy: bool) -> Stack:
    """`about` describes the whole array. Where it has scenes but no bands, `band` picks one scene."""
    stack = Stack(array, tuple(axes), about)
    if not math.prod(array.shape):
        raise DataError(f"{about.name} is empty: its shape is {array.shape}.")
    limits.require_within(about.grid.cells, limits.CELLS, f"The number of cells in {about.name}")
    limits.require_within(stack.size("band"), limits.BANDS, f"The number of bands in {about.name}")
    limits.require_within(math.prod(array.shape), limits.STACK_VALUES, f"The number of values in {about.name}")
    if band:
        axis: Axis = "band" if "band" in axes or "scene" not in axes else "scene"
        if band > stack.size(axis):
            raise DataError(f"{about.name} has {stack.size(axis)} {axis}(s), so there is no band {band}.")
        coordinates = {role: each for role, each in about.coordinates.items() if role != axis}
        part = {"bands": about.bands[band - 1 : band]} if axis == "band" else {"scenes": SceneKeys()}
        stack = Stack(array, tuple(axes), replace(about, coordinates=coordinates, **part), {axis: band - 1})
    per_scene = about.grid.cells * stack.size("band") * stack.size("member")
    return replace(stack, slab=max(1, min(SLAB_VALUES // per_scene, stack.size("scene"))) if lazy else 1)


def plain_stack(array: Sliceable, name: str, wanted: Wanted, dtype: np.dtype, lazy: bool = False) -> Stack:
    """An array with no coordinates."""
    if dtype.kind not in "biuf":
        raise DataError(f"{name} holds {dtype} values, not real numbers.")
    axes = wanted.axes or plain_axes(array.shape, name, wanted)
    require_axes(axes, array.shape, name)
    sizes = dict(zip(axes, array.shape, strict=True))
    limits.require_within(sizes.get("scene", 1), limits.SCENES, f"The number of scenes in {name}")
    limits.require_within(sizes.get("band", 1), limits.BANDS, f"The number of bands in {name}")
    about = About(
        name,
        Grid.unlocated(sizes.get("row", 1), sizes.get("column", 1)),
        numbered_bands(sizes.get("band", 1)),
        SceneKeys.numbered(sizes.get("scene", 1)),
        dtype=dtype.name,
        variable=wanted.variable,
    )
    if not wanted.axes and axes[-1:] == ("band",) and sizes["band"] > 1:
        about = replace(about, notes=(f"{name} has the shape {array.shape}, so its last dimension was read as bands.",))
    return build_stack(array, axes, about, wanted.band, lazy)


def require_axes(axes: Sequence[Axis], shape: tuple[int, ...], name: str) -> None:
    if len(axes) != len(shape):
        raise DataError(f"{name} has the shape {shape}, but 'axes' names {len(axes)} dimensions; name each once.")


def has_bands_last(shape: tuple[int, ...]) -> bool:
    """Whether it ends in (rows, columns, bands), as TensorFlow and pictures have it: no map is that narrow."""
    return len(shape) >= 3 and shape[-1] <= 16 and min(shape[-3:-1]) >= max(8 * min(shape[-1], 2), 4 * shape[-1])


def plain_axes(shape: tuple[int, ...], name: str, wanted: Wanted) -> tuple[Axis, ...]:
    """([scene,] [band,] row, column), or one number a scene."""
    if len(shape) > 4:
        raise DataError(f"{name} has the shape {shape}, and at most (scene, band, row, column) can be read.")
    if len(shape) < 2 or (len(shape) == 2 and shape[1] == 1):
        return ORDER[1 : 1 + len(shape)]
    if has_bands_last(shape):
        return BANDS_LAST[-len(shape) :]
    if len(shape) > 2 and 15 < shape[-3] == shape[-2] and shape[-2] > shape[-1] * (1 if len(shape) == 4 else 2):
        raise unclear_axes(name, shape)
    if len(shape) == 3:
        return (third_axis(shape, shape[0], name, wanted), "row", "column")
    return ORDER[-len(shape) :]


def third_axis(shape: tuple[int, ...], size: int, name: str, wanted: Wanted) -> Axis:
    if wanted.band or size == 1:
        return "band"
    if wanted.third_axis is None:
        raise unclear_axes(name, shape)
    return wanted.third_axis


def unclear_axes(name: str, shape: tuple[int, ...]) -> OpenQuestionError:
    readings = [["scene", "row", "column"], ["band", "row", "column"]]
    if len(shape) == 3 and shape[0] == shape[1] > shape[2]:
        readings += [["row", "column", "scene"], ["row", "column", "band"]]
    if len(shape) == 2:
        readings = [["row", "column"], ["scene", "band"]]
    if len(shape) == 4:
        readings = [["scene", "band", "row", "column"], ["scene", "row", "column", "band"]]
    ways = " or ".join(f"axes = {json.dumps(reading)}" for reading in readings)
    message = f"{name} has the shape {shape}, which could be read in several ways; set {ways}."
    return OpenQuestionError.about("axes", {", ".join(reading): reading for reading in readings}, message)


def choose_variable(names: Sequence[str], wanted: str | None, file_name: str) -> str:
    if not names:
        raise DataError(f"{file_name} holds no array of numbers.")
    if wanted and wanted.strip("/") in names:
        return wanted.strip("/")
    if wanted is None and len(names) == 1:
        return names[0]
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    if wanted:
        raise DataError(f"{file_name} has no variable '{wanted}'; it holds {listed}.")
    raise DataError(f"{file_name} holds the variables {listed}; choose one with 'variable'.")
