"""The cells that everything is brought onto, and where they lie on the Earth."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from affine import Affine
from pyproj import Geod
from rasterio.crs import CRS

from spatialgan.data.crs import crs_name, reprojected
from spatialgan.data.windows import Window
from spatialgan.errors import DataError

ELLIPSOID = Geod(ellps="WGS84")
DISTORTION = 0.01  # a projection that is this close to true scale is taken at its word
UNEVEN = 0.05  # of a cell; coordinates that stray less from even steps were only rounded


@dataclass(frozen=True)
class Grid:
    """Row 0 is always the northern one; `south_up` records that the file stores it last."""

    height: int
    width: int
    transform: Affine
    crs: CRS | None = None
    south_up: bool = False
    located: bool = field(default=True, repr=False)  # False for arrays and pictures with no coordinates
    # Where spacing is uneven: the edges of the rows and of the columns, in the even steps of `transform`.
    uneven: tuple[tuple[float, ...], tuple[float, ...]] | None = field(default=None, repr=False)

    # The file's column that is our first, where a region across Greenwich is stored in order from 0 to 360.
    turn: int = field(default=0, repr=False)

    @classmethod
    def unlocated(cls, height: int, width: int) -> "Grid":
        return cls(height, width, Affine(1, 0, 0, 0, -1, height), located=False)

    @classmethod
    def from_centres(cls, y: np.ndarray, x: np.ndarray, crs: CRS | None, name: str) -> "Grid":
        """From the coordinates of a file's rows and columns, in the file's order."""
        x = np.unwrap(x, period=360) if crs and crs.is_geographic else x
        usual = max((abs(each[1] - each[0]) for each in (y, x) if len(each) > 1), default=1.0)
        starts, steps, edges = [], [], []
        for centres, alone in ((y, -usual), (x, usual)):
            gaps = np.diff(centres) if len(centres) > 1 else np.array([alone])
            if not ((gaps > 0).all() or (gaps < 0).all()):
                raise DataError(f"The coordinates of {name} are not in order; sort it by them first.")
            step = gaps.mean()
            bounds = np.concatenate(
                [centres[:1] - gaps[0] / 2, (centres[1:] + centres[:-1]) / 2, centres[-1:] + gaps[-1] / 2]
            )
            starts.append(centres[0] - step / 2)
            steps.append(step)
            edges.append((bounds - starts[-1]) / step)
        even = all(np.abs(each - np.arange(len(each))).max() < UNEVEN for each in edges)
        transform = Affine(steps[1], 0, starts[1], 0, steps[0], starts[0])
        grid = cls(len(y), len(x), transform, crs, uneven=None if even else (tuple(edges[0]), tuple(edges[1])))
        return grid.flipped() if steps[0] > 0 else grid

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
    def sides(self) -> tuple[float, float]:
        """A cell's height and width in the units of its coordinates."""
        return math.hypot(self.transform.b, self.transform.e), math.hypot(self.transform.a, self.transform.d)

    @cached_property
    def spacing(self) -> tuple[float, float]:
        """The true distance between rows and between columns at the grid's middle, in `unit`."""
        if not self.crs:
            return self.sides
        true = self._measured(np.array([self.height / 2]), np.array([self.width / 2]))[:2, 0]
        nominal = np.multiply(self.sides, self.crs.units_factor[1])
        down, across = true if self.in_degrees or np.abs(true / nominal - 1).max() > DISTORTION else nominal
        return (float(down), float(across)) if down > 0 and across > 0 else self.sides

    def _measured(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The height, width and area in metres of cells centred at these places; NaN off the Earth."""
        steps = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])[..., None] / 4
        x, y = reprojected(*self.coordinates(rows + steps[0], columns + steps[1]), self.crs, CRS.from_epsg(4326))
        y = y.clip(-90, 90)
        bearings, _, halves = ELLIPSOID.inv(x[::2], y[::2], x[1::2], y[1::2])
        return np.vstack([2 * halves, 4 * halves.prod(0) * np.abs(np.sin(np.radians(bearings[0] - bearings[1])))])

    @cached_property
    def _areas(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Relative areas at some rows and columns, or None where all cells are alike."""
        if not self.crs:
            return None
        rows, columns = (
            np.linspace(0.5, size - 0.5, min(size, 1024 if self.uneven else knots))
            for size, knots in ((self.height, 129), (self.width, 17))
        )
        areas = self._measured(*(each.ravel() for each in np.meshgrid(rows, columns, indexing="ij")))[2]
        areas = areas / self._measured(np.array([self.height / 2]), np.array([self.width / 2]))[2]
        areas = np.nan_to_num(areas, nan=1).clip(1e-6).reshape(len(rows), len(columns))
        return (rows, columns, areas) if self.in_degrees or np.ptp(areas) > 2 * DISTORTION else None

    @property
    def equal_areas(self) -> bool:
        return self._areas is None

    @property
    def cell_size(self) -> float:
        return math.sqrt(math.prod(self.spacing))

    def length(self, cells: float) -> str:
        if not self.located:
            return f"{cells:.3g} cell{'s' * (cells != 1)}"
        size = cells * self.cell_size
        return f"{size / 1000:.3g} km" if self.crs and size >= 1000 else f"{size:.3g} {self.unit}"

    def relative_area(self, window: Window) -> np.ndarray:
        """Each cell's area over that of the grid's middle cell."""
        if self._areas is None:
            return np.ones((window.height, window.width), np.float32)
        rows, columns, areas = self._areas
        areas = _interpolated(areas, rows, window.row + 0.5 + np.arange(window.height))
        return _interpolated(areas.T, columns, window.column + 0.5 + np.arange(window.width)).T.copy()

    def numbers(self, window: Window) -> np.ndarray:
        rows, columns = (np.arange(each.start, each.stop, dtype=np.int32) for each in window.slices)
        return rows[:, None] * np.int32(self.width) + columns

    def coordinates(self, rows: np.ndarray | float, columns: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        if self.uneven:
            rows, columns = (_bent(*each) for each in zip((rows, columns), self.uneven, strict=True))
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
        if self.uneven:
            return _straightened(rows, self.uneven[0]), _straightened(columns, self.uneven[1])
        return rows, columns

    def part(self, window: Window) -> "Grid":
        shifted = self.transform @ Affine.translation(window.column, window.row)
        part = replace(self, height=window.height, width=window.width, transform=shifted, south_up=False, turn=0)
        if not self.uneven:
            return part
        down, across = (
            tuple(_bent(start + np.arange(size + 1.0), edges) - start)
            for start, size, edges in zip(window[:2], window[2:], self.uneven, strict=True)
        )
        return replace(part, uneven=(down, across))

    def coarsened(self, down: float, across: float) -> "Grid":
        """The same area, in cells that are `down` by `across` of ours."""
        if self.uneven:
            raise DataError("The grid's rows or columns are unevenly spaced, so cell_size does not apply; remove it.")
        height, width = math.ceil(self.height / down - 1e-6), math.ceil(self.width / across - 1e-6)
        return Grid(height, width, self.transform @ Affine.scale(across, down), self.crs, located=self.located)

    def flipped(self) -> "Grid":
        turned = self.transform @ Affine.translation(0, self.height) @ Affine.scale(1, -1)
        uneven = self.uneven and (tuple(self.height - edge for edge in self.uneven[0][::-1]), self.uneven[1])
        return replace(self, transform=turned, south_up=not self.south_up, uneven=uneven)

    def window_over(self, other: "Grid") -> Window | None:
        """The rectangle of our cells that covers `other`, or None where it cannot be projected."""
        steps = np.linspace(0, 1, 17)
        x, y = other.coordinates(steps[:, None] * other.height, steps * other.width)
        rows, columns = self.position(x.ravel(), y.ravel(), other.crs)
        known = np.isfinite(rows) & np.isfinite(columns)
        if not known.any():
            return None
        rows, columns = rows[known].round(6), columns[known].round(6)
        row, column = math.floor(rows.min()), math.floor(columns.min())
        return Window(row, column, math.ceil(rows.max()) - row, math.ceil(columns.max()) - column)

    def extent(self) -> str:
        x, y = self.coordinates(np.array([[0], [self.height]]), np.array([0, self.width]))
        return f"x {x.min():.7g} to {x.max():.7g}, y {y.min():.7g} to {y.max():.7g} in {crs_name(self.crs)}"


def _apply(transform: Affine, u: np.ndarray | float, v: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d, e, f = transform[:6]
    return np.asarray(a * u + b * v + c), np.asarray(d * u + e * v + f)


def _bent(places: np.ndarray | float, edges: tuple[float, ...]) -> np.ndarray:
    """Fractional rows or columns as even steps. Past the ends, the steps are even."""
    return np.asarray(places + np.interp(places, np.arange(len(edges)), edges - np.arange(len(edges))))


def _straightened(steps: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    return np.asarray(steps + np.interp(steps, edges, np.arange(len(edges)) - edges))


def _interpolated(values: np.ndarray, knots: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Linearly, along the first of two axes."""
    at = np.interp(places, knots, np.arange(len(knots)))
    low, share = at.astype(int), (at % 1).astype(np.float32)[:, None]
    values = values.astype(np.float32)
    return values[low] * (1 - share) + values[np.minimum(low + 1, len(knots) - 1)] * share
