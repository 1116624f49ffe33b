"""Sources of cells on the data set's grid. Each reads any window as (bands, rows, columns), NaN for no data."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from rasterio import Env, features, warp
from rasterio.crs import CRS
from rasterio.enums import Resampling

from spatialgan import limits
from spatialgan.data.grid import Grid
from spatialgan.data.rasters import RasterFile
from spatialgan.data.windows import Window, block_sum, cut, paste
from spatialgan.errors import NoOverlapError

PLACEHOLDER_CRS = CRS.from_epsg(3857)  # GDAL wants a CRS even to warp between two grids that share their coordinates


class Layer(Protocol):
    def read(self, window: Window) -> np.ndarray: ...


@dataclass(frozen=True)
class ArrayLayer:
    cells: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        return cut(self.cells, window)


@dataclass(frozen=True)
class AlignedRaster:
    """A raster on another grid: the majority of its pixels in each cell for classes, their mean for values."""

    file: RasterFile
    grid: Grid
    categorical: bool

    def __post_init__(self) -> None:
        covered = self.file.grid.window_over(self.grid)
        if covered is None or not covered.overlap(self.file.grid.whole):
            raise NoOverlapError(
                f"{self.file.name} ({self.file.grid.extent()}) does not overlap the data set's grid "
                f"({self.grid.extent()}); check that both have the right CRS."
            )
        limits.require_within(
            self.pixels_per_side**2, limits.SOURCE_PIXELS_PER_CELL, f"The number of {self.file.name}'s pixels per cell"
        )

    @property
    def pixels_per_side(self) -> float:
        """How many of the file's pixels lie along one cell; below 1 where the file is coarser."""
        middle = np.array([[0, 1, 0], [0, 0, 1]]) + np.array([[self.grid.height // 2], [self.grid.width // 2]])
        rows, columns = self.file.grid.position(*self.grid.coordinates(*middle), self.grid.crs)
        area = abs((rows[1] - rows[0]) * (columns[2] - columns[0]) - (rows[2] - rows[0]) * (columns[1] - columns[0]))
        return math.sqrt(area) if 0 < area < math.inf else 1.0

    def read(self, window: Window) -> np.ndarray:
        source = self.file.grid
        if not source.crs or not self.grid.crs or source.crs == self.grid.crs:
            step = ~source.transform @ self.grid.transform
            drift = np.abs([step.a - 1, step.b, step.d, step.e - 1]).max() * max(self.grid.height, self.grid.width)
            if max(drift, abs(step.c - round(step.c)), abs(step.f - round(step.f))) < 1e-3:
                moved = window._replace(row=window.row + round(step.f), column=window.column + round(step.c))
                return self.file.read(moved)
        # GDAL approximates the projection per call, so fixed squares keep a cell's value independent of the window.
        side = int(np.clip(4096 / self.pixels_per_side, 1, 256))
        cells = np.full((1, window.height, window.width), np.nan, np.float32)
        for square in (window.overlap(self.grid.whole) or Window(0, 0, 0, 0)).squares(side):
            part = square.overlap(self.grid.whole) or square
            paste(self._warped(part), part, cells, window)
        return cells

    def _warped(self, square: Window) -> np.ndarray:
        cells = np.full((1, square.height, square.width), np.nan, np.float32)
        destination = self.grid.part(square)
        # The rim of no data makes GDAL count cells that the file covers only in part.
        rim = math.ceil(self.pixels_per_side * 1.5) + 1
        needed = self.file.grid.window_over(destination)
        needed = needed and needed.grown(2).overlap(self.file.grid.whole.grown(rim))
        if needed is None:
            return cells
        source = self.file.grid.part(needed)
        known = source.crs and destination.crs
        pixels, nodata, codes = self.file.read(needed), np.nan, None
        if self.categorical:
            # GDAL finds the majority sixty times faster among small integers. NaN sorts last, and so is the nodata.
            codes = np.unique(np.append(np.unique(pixels), np.float32(np.nan)))
            limits.require_within(len(codes) - 1, limits.CLASSES, f"The number of classes in {self.file.name}")
            nodata = len(codes) - 1
            pixels = np.searchsorted(codes, pixels).astype(np.uint8 if len(codes) <= 256 else np.uint16)
        warped = np.full(cells.shape, nodata, pixels.dtype)
        warp.reproject(
            pixels,
            warped,
            src_transform=source.transform,
            src_crs=source.crs if known else PLACEHOLDER_CRS,
            src_nodata=nodata,
            dst_transform=destination.transform,
            dst_crs=destination.crs if known else PLACEHOLDER_CRS,
            dst_nodata=nodata,
            resampling=Resampling.mode if self.categorical else Resampling.average,
        )
        return warped if codes is None else codes[warped]


@dataclass(frozen=True)
class SummedRaster:
    """Counts in cells that are `factor` pixels wide. The total is conserved."""

    file: RasterFile
    factor: int

    def read(self, window: Window) -> np.ndarray:
        cells = np.full((len(self.file.bands), window.height, window.width), np.nan, np.float32)
        for square in window.squares(max(1, min(256, 4096 // self.factor))):
            pixels = self.file.read(Window(*(size * self.factor for size in square)))
            sums = block_sum(np.nan_to_num(pixels), self.factor)
            paste(np.where(block_sum(np.isfinite(pixels), self.factor) > 0, sums, np.nan), square, cells, window)
        return cells


@dataclass(frozen=True)
class PointLayer:
    """Weighted points, sorted by row. Each category is one band."""

    grid: Grid
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    bands: np.ndarray
    band_count: int

    def read(self, window: Window) -> np.ndarray:
        strip = slice(*np.searchsorted(self.rows, [window.row, window.row + window.height]))
        columns = self.columns[strip] - window.column
        kept = (columns >= 0) & (columns < window.width)
        flat = (self.bands[strip] * window.height + self.rows[strip] - window.row) * window.width + columns
        shape = (self.band_count, window.height, window.width)
        counts = np.bincount(flat[kept], self.weights[strip][kept], math.prod(shape)).reshape(shape)
        cells = np.full(shape, np.nan, np.float32)
        if shared := window.overlap(self.grid.whole):
            cells[(..., *shared.within(window))] = counts[(..., *shared.within(window))]
        return cells


@dataclass(frozen=True)
class PolygonLayer:
    """1 in the cells whose centre lies in a polygon, otherwise 0."""

    grid: Grid
    polygons: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        with Env():
            burnt = features.rasterize(
                self.polygons, (window.height, window.width), transform=self.grid.part(window).transform, dtype="uint8"
            )
        return burnt[None].astype(np.float32)
