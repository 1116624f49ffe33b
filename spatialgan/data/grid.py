"""The cells that everything is brought onto, and where they lie on the ground."""

import math
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from spatialgan.data.crs import crs_name, reprojected
from spatialgan.data.windows import Window

EARTH_RADIUS_M = 6_371_007.2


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
