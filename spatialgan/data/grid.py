"""The cells that everything is brought onto, and rectangles of them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio import Env, warp
from rasterio.crs import CRS
from rasterio.errors import CRSError

from spatialgan.errors import DataError

EARTH_RADIUS_M = 6_371_007.2


class Window(NamedTuple):
    """A rectangle of cells. It may reach past the grid, where it reads as no data."""

    row: int
    column: int
    height: int
    width: int

    def grown(self, margin: int) -> "Window":
        return Window(self.row - margin, self.column - margin, self.height + 2 * margin, self.width + 2 * margin)

    def overlap(self, other: "Window") -> "Window | None":
        row, column = max(self.row, other.row), max(self.column, other.column)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.column + self.width, other.column + other.width) - column
        return Window(row, column, height, width) if height > 0 and width > 0 else None

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.height), slice(column, column + self.width)

    def squares(self, side: int) -> Iterator["Window"]:
        """The squares of the lattice through the grid's origin that touch this window."""
        for row in range(self.row // side * side, self.row + self.height, side):
            for column in range(self.column // side * side, self.column + self.width, side):
                yield Window(row, column, side, side)


def paste(cells: np.ndarray, source: Window, into: np.ndarray, destination: Window) -> None:
    """Copy the cells that two windows share."""
    if shared := source.overlap(destination):
        into[(..., *shared.within(destination))] = cells[(..., *shared.within(source))]


def cut(cells: np.ndarray, window: Window, fill: float = np.nan) -> np.ndarray:
    """A copy of `window` from (..., rows, columns), filled where it reaches past the edge."""
    part = np.full((*cells.shape[:-2], window.height, window.width), fill, cells.dtype)
    paste(cells, Window(0, 0, *cells.shape[-2:]), part, window)
    return part


def block_sum(cells: np.ndarray, side: int) -> np.ndarray:
    """Sums over squares of (..., rows, columns). Squares at the far edges may be partial."""
    rows, columns = (-(-size // side) for size in cells.shape[-2:])
    if cells.shape[-2:] != (rows * side, columns * side):
        cells = cut(cells, Window(0, 0, rows * side, columns * side), 0)
    strips = cells.reshape(*cells.shape[:-2], rows, side, columns * side).sum(-2)
    return np.einsum("...i->...", strips.reshape(*strips.shape[:-1], columns, side))


def block_numbers(shape: tuple[int, ...], side: int) -> np.ndarray:
    """Each cell's square, numbered row by row."""
    return np.arange(shape[0])[:, None] // side * -(-shape[1] // side) + np.arange(shape[1]) // side


@dataclass(frozen=True)
class Grid:
    """Row 0 is always the northern one; `south_up` records that the file stores it last."""

    height: int
    width: int
    transform: Affine
    crs: CRS | None = None
    south_up: bool = False

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def cells(self) -> int:
        return self.height * self.width

    @property
    def in_degrees(self) -> bool:
        return bool(self.crs and self.crs.is_geographic)

    @property
    def unit(self) -> str:
        return "m" if self.crs else "map units"

    @property
    def spacing(self) -> tuple[float, float]:
        """The distance between rows and between columns at the grid's middle, in `unit`."""
        down, across = math.hypot(self.transform.b, self.transform.e), math.hypot(self.transform.a, self.transform.d)
        if self.in_degrees:
            latitude = self.coordinates(self.height / 2, self.width / 2)[1]
            metres = math.radians(1) * EARTH_RADIUS_M
            return down * metres, across * metres * math.cos(math.radians(latitude))
        metres = self.crs.units_factor[1] if self.crs else 1.0
        return down * metres, across * metres

    @property
    def cell_size(self) -> float:
        return math.sqrt(math.prod(self.spacing))

    def length(self, cells: float) -> str:
        size = cells * self.cell_size
        return f"{size / 1000:.3g} km" if self.crs and size >= 1000 else f"{size:.3g} {self.unit}"

    def relative_area(self, window: Window) -> np.ndarray:
        """Each cell's area over that of the grid's middle cell."""
        if not self.in_degrees:
            return np.ones((window.height, window.width), np.float32)
        rows, columns = np.ogrid[: window.height, : window.width]
        latitude = self.coordinates(rows + window.row + 0.5, columns + window.column + 0.5)[1]
        middle = self.coordinates(self.height / 2, self.width / 2)[1]
        return (np.cos(np.radians(latitude)).clip(1e-6) / np.cos(np.radians(middle))).astype(np.float32)

    def coordinates(self, rows: np.ndarray | float, columns: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        return _apply(self.transform, columns, rows)

    def position(self, x: np.ndarray, y: np.ndarray, crs: CRS | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Fractional rows and columns of coordinates, which are in the grid's CRS unless another is given."""
        x, y = reprojected(x, y, crs, self.crs)
        with np.errstate(invalid="ignore"):
            if self.in_degrees:
                # Longitudes may run from 0 to 360 or from -180 to 180.
                middle = self.coordinates(self.height / 2, self.width / 2)[0]
                x = np.where(np.abs(x) <= 360, x - 360 * np.round((x - middle) / 360), x)
            columns, rows = _apply(~self.transform, x, y)
        return rows, columns

    def part(self, window: Window) -> "Grid":
        shifted = self.transform @ Affine.translation(window.column, window.row)
        return Grid(window.height, window.width, shifted, self.crs)

    def coarsened(self, down: float, across: float) -> "Grid":
        """The same ground, in cells that are `down` by `across` of ours."""
        height, width = math.ceil(self.height / down - 1e-6), math.ceil(self.width / across - 1e-6)
        return Grid(height, width, self.transform @ Affine.scale(across, down), self.crs)

    def flipped(self) -> "Grid":
        turned = self.transform @ Affine.translation(0, self.height) @ Affine.scale(1, -1)
        return replace(self, transform=turned, south_up=not self.south_up)

    def window_over(self, other: "Grid") -> Window | None:
        """The rectangle of our cells that covers `other`, or None where it cannot be projected."""
        steps = np.linspace(0, 1, 17)
        x, y = other.coordinates(steps[:, None] * other.height, steps * other.width)
        rows, columns = self.position(x.ravel(), y.ravel(), other.crs)
        found = np.isfinite(rows) & np.isfinite(columns)
        if not found.any():
            return None
        rows, columns = rows[found].round(6), columns[found].round(6)
        row, column = math.floor(rows.min()), math.floor(columns.min())
        return Window(row, column, math.ceil(rows.max()) - row, math.ceil(columns.max()) - column)

    def extent(self) -> str:
        x, y = self.coordinates(np.array([[0], [self.height]]), np.array([0, self.width]))
        return f"x {x.min():.7g} to {x.max():.7g}, y {y.min():.7g} to {y.max():.7g} in {crs_name(self.crs)}"


def _apply(transform: Affine, u: np.ndarray | float, v: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d, e, f = transform[:6]
    return np.asarray(a * u + b * v + c), np.asarray(d * u + e * v + f)


def reprojected(x: np.ndarray, y: np.ndarray, source: CRS | None, to: CRS | None) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another CRS, and NaN for those that have no place there. No CRS means 'the same as the other'."""
    if not source or not to or source == to:
        return x, y
    moved = np.full((2, len(x)), np.nan)
    possible = np.isfinite(x) & np.isfinite(y)
    if source.is_geographic:
        possible &= (np.abs(y) <= 90) & (np.abs(x) <= 360)
    pending = [np.flatnonzero(possible)]
    failures = 0
    with Env():
        while pending and failures < 2000:
            chosen = pending.pop()
            try:
                moved[:, chosen] = warp.transform(source, to, x[chosen], y[chosen])
            except Exception:  # GDAL fails the whole call for one stray point, with a private error class
                failures += 1
                pending += np.array_split(chosen, 2) if len(chosen) > 1 else []
    return moved[0], moved[1]


def crs_name(crs: CRS | None) -> str:
    if not crs:
        return "no CRS"
    code = crs.to_epsg()
    return f"EPSG:{code}" if code else "a CRS with no EPSG code"


def parse_crs(text: str | int) -> CRS:
    """Codes, PROJ strings and WKT only: GDAL's general parser would also open files and URLs."""
    text = str(text).strip()
    try:
        with Env():
            if re.search(r"CRS:?84$|^WGS ?84$", text, re.IGNORECASE):
                return CRS.from_epsg(4326)
            if code := re.fullmatch(r"(?:urn:ogc:def:crs:)?(?:(EPSG|ESRI)[: ]*(?:[\d.]+:)?)?(\d+)", text, re.I):
                return CRS.from_authority((code[1] or "EPSG").upper(), code[2])
            if not re.search(r"init\s*=|grids\s*=|file", text, re.IGNORECASE):
                return CRS.from_proj4(text) if text.startswith("+") else CRS.from_wkt(text)
    except CRSError:
        pass
    raise DataError(f"'{text:.80}' is not a coordinate system; write it like EPSG:4326.")
