"""What every reader of gridded data gives: a description, and one `Raster` for each scene."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.windows import Window, cut

Axis = Literal["member", "scene", "band", "row", "column"]
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
LARGEST_VALUE = 1e19  # fill values such as 1e20 and -3.4e38 often lose their nodata tag


@dataclass(frozen=True)
class Raster:
    """One scene of one variable, on its own grid."""

    name: str
    grid: Grid
    stored: Callable[[slice, slice], np.ndarray]  # rows and columns in the file's order -> a new float32 array

    def read(self, window: Window) -> np.ndarray:
        """(bands, rows, columns) float32, north up, in physical units, with NaN for no data."""
        shared = window.overlap(self.grid.whole)
        if shared is None:
            return np.full((len(self.stored(slice(0, 1), slice(0, 1))), *window[2:]), np.nan, np.float32)
        row = self.grid.height - shared.row - shared.height if self.grid.south_up else shared.row
        cells = self.stored(slice(row, row + shared.height), slice(shared.column, shared.column + shared.width))
        if self.grid.south_up:
            cells = np.ascontiguousarray(cells[:, ::-1])
        if shared == window:
            return cells
        return cut(cells, window._replace(row=window.row - shared.row, column=window.column - shared.column))


class SceneKeys(NamedTuple):
    """What scenes are paired by. Times are ISO 8601 to the second, so they sort as text."""

    labels: tuple[str, ...] = ("",)
    by: Literal["time", "name", "position"] = "position"

    @classmethod
    def numbered(cls, count: int) -> "SceneKeys":
        return cls(tuple(str(number + 1) for number in range(count))) if count > 1 else cls()


class Coordinate(NamedTuple):
    """A dimension as its file names it, with its values in the file's order."""

    name: str
    values: np.ndarray | None = None
    attributes: Mapping[str, Any] = {}


@dataclass(frozen=True)
class About:
    name: str
    grid: Grid
    bands: tuple[str, ...]
    scenes: SceneKeys = field(default_factory=SceneKeys)
    picture: bool = False  # its bands are grey levels or colours
    classified: bool = False  # the file says that it holds classes
    legend: Mapping[int, str] = field(default_factory=dict)
    dtype: str = "float32"  # as stored
    nodata: float | None = None  # as declared
    packing: tuple[float, float] = (1.0, 0.0)  # scale and offset
    variable: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)  # units, long_name and standard_name
    coordinates: Mapping[Axis, Coordinate] = field(default_factory=dict)  # in the order of the file's dimensions
    corners: tuple[float, ...] | None = None  # four latitudes and four longitudes, where the grid is curved
    sidecars: tuple[str, ...] = ()  # other files that it is made of
    notes: tuple[str, ...] = ()


class Reader(Protocol):
    """Holds no open file, so that it can be sent to a worker and the file can be replaced."""

    @property
    def about(self) -> About: ...

    def raster(self, scene: int) -> Raster: ...


@dataclass(frozen=True)
class Wanted:
    """Which part of a file is meant, and what is known about it."""

    band: int | None = None
    variable: str | None = None
    axes: tuple[Axis, ...] | None = None
    third_axis: Axis | None = None  # what the first of three unnamed dimensions is, where the data set shows it
    as_codes: bool = False  # a palette's indices rather than its colours
    ignore_nodata: bool = False


def as_cells(values: np.ndarray) -> np.ndarray:
    """A new float32 array, with NaN for whatever is masked, infinite or absurdly large."""
    with np.errstate(over="ignore"):
        cells = np.array(np.ma.getdata(values), np.float32, order="C")
    if values.dtype.kind == "f":
        cells[np.abs(cells) >= LARGEST_VALUE] = np.nan
    if np.ma.is_masked(values):
        cells[np.ma.getmaskarray(values)] = np.nan
    return cells


def numbered_bands(count: int) -> tuple[str, ...]:
    return tuple(f"band {band + 1}" for band in range(count))
