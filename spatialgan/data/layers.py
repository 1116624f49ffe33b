"""Variables on the data set's grid. Each reads any window of any scene as (bands, rows, columns), NaN for no data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from rasterio import Env, features

from spatialgan import limits
from spatialgan.data.alignment import aligned, pixels_at, pixels_per_side, placed
from spatialgan.data.crs import reprojected
from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import Raster
from spatialgan.data.readers.opening import Tiles
from spatialgan.data.source import Source
from spatialgan.data.windows import Window, block_sum, paste
from spatialgan.errors import DataError, NoOverlapError


class Layer(Protocol):
    def read(self, window: Window, scene: int = 0) -> np.ndarray: ...


@dataclass(frozen=True)
class Paired:
    """A source with its scenes in the data set's order."""

    source: Source
    positions: tuple[int, ...] | None = None  # None where its one scene serves all

    def raster(self, scene: int) -> Raster:
        return self.source.raster(0 if self.positions is None else self.positions[scene])

    def of_scenes(self, kept: Sequence[int]) -> "Paired":
        return replace(self, positions=self.positions and tuple(self.positions[scene] for scene in kept))


@dataclass(frozen=True)
class Frame:
    """Where each scene lies. That is the grid, except in a folder, whose tiles each have their own place and size."""

    grid: Grid
    lead: Paired | None = None
    cell: tuple[float, float] = (1, 1)  # in the lead's pixels
    _known: dict[int, Grid] = field(default_factory=dict, compare=False, init=False)

    def at(self, scene: int) -> Grid:
        if self.lead is None or not isinstance(self.lead.source.reader, Tiles):
            return self.grid
        if scene not in self._known:
            own = self.lead.raster(scene).grid
            self._known[scene] = own if self.cell == (1, 1) else replace(own.coarsened(*self.cell), south_up=False)
        return self._known[scene]


@dataclass(frozen=True)
class AlignedLayer:
    paired: Paired
    frame: Frame
    categorical: bool
    is_mask: bool = False  # no data counts as 0, also in a cell's majority

    def __post_init__(self) -> None:
        grid, raster = self.frame.at(0), self.paired.raster(0)
        own, name = placed(raster, grid).grid, raster.name
        factors = grid.height / own.height, grid.width / own.width
        if not (raster.grid.located and grid.located) and own.cells > 1 and min(factors) < 1 < max(factors):
            raise DataError(
                f"{name} has {own.height} x {own.width} cells and the grid has {grid.height} x {grid.width}, with no "
                "coordinates to align them by; if its dimensions are in another order, name them with 'axes'."
            )
        covered = own.window_over(grid)
        if self.frame.at(0) is self.frame.grid and (covered is None or not covered.overlap(own.whole)):
            raise NoOverlapError(
                f"{name} ({raster.grid.extent()}) does not overlap the data set's grid "
                f"({grid.extent()}); check that both have the right CRS."
            )
        limits.require_within(
            self.pixels_per_side**2, limits.SOURCE_PIXELS_PER_CELL, f"The number of {name}'s pixels per cell"
        )

    @property
    def pixels_per_side(self) -> float:
        grid = self.frame.at(0)
        return round(pixels_per_side(placed(self.paired.raster(0), grid).grid, grid), 9)

    def read(self, window: Window, scene: int = 0) -> np.ndarray:
        grid = self.frame.at(scene)
        raster = placed(self.paired.raster(scene), grid)
        if self.is_mask:
            stored = raster.stored
            raster = replace(raster, stored=lambda *part: (np.abs(stored(*part)) > 0).astype(np.float32))
        return aligned(raster, grid, window, self.categorical)


@dataclass(frozen=True)
class TargetLayer:
    """A raster that sets the grid, in cells that are `factor` pixels wide. The total of counts is conserved."""

    paired: Paired
    factor: int = 1
    averaged: bool = False

    def read(self, window: Window, scene: int = 0) -> np.ndarray:
        raster = self.paired.raster(scene)
        if self.factor == 1:
            return raster.read(window)
        cells = np.full((len(self.paired.source.about.bands), window.height, window.width), np.nan, np.float32)
        for square in window.squares(max(1, min(256, 4096 // self.factor))):
            part = square.overlap(window) or square
            pixels = raster.read(Window(*(size * self.factor for size in part)))
            sums, known = (block_sum(each, self.factor) for each in (np.nan_to_num(pixels), np.isfinite(pixels)))
            paste(np.where(known > 0, sums / known.clip(1) if self.averaged else sums, np.nan), part, cells, window)
        return cells


@dataclass(frozen=True)
class PointLayer:
    """Weighted points, sorted by cell. Each category is one band."""

    grid: Grid
    places: np.ndarray  # row * width + column
    weights: np.ndarray
    bands: np.ndarray
    band_count: int

    def read(self, window: Window, scene: int = 0) -> np.ndarray:
        cells = np.full((self.band_count, window.height, window.width), np.nan, np.float32)
        if not (shared := window.overlap(self.grid.whole)):
            return cells
        starts = (shared.row + np.arange(shared.height)) * self.grid.width + shared.column
        inner = cells[(..., *shared.within(window))]
        for row, (first, end) in enumerate(np.searchsorted(self.places, starts[:, None] + [0, shared.width])):
            flat = self.bands[first:end].astype(int) * shared.width + self.places[first:end] - starts[row]
            inner[:, row] = np.bincount(flat, self.weights[first:end], inner[:, row].size).reshape(self.band_count, -1)
        return cells


@dataclass(frozen=True)
class PolygonLayer:
    """1 in the cells whose centre lies in a polygon, otherwise 0."""

    frame: Frame
    polygons: np.ndarray  # in the coordinates of the frame's grid

    def read(self, window: Window, scene: int = 0) -> np.ndarray:
        import shapely

        grid, polygons = self.frame.at(scene), self.polygons
        transform = grid.part(window).transform
        if grid.uneven or grid.crs != self.frame.grid.crs:
            crs, transform = self.frame.grid.crs, transform.translation(window.column, window.row)
            polygons = shapely.transform(
                polygons, lambda xy: np.column_stack(grid.position(xy[:, 0], xy[:, 1], crs)[::-1])
            )
        with Env():
            burnt = features.rasterize(polygons, (window.height, window.width), transform=transform, dtype="uint8")
        return burnt[None].astype(np.float32)


def layer_of_scenes(layer: Layer, kept: Sequence[int], frame: Frame) -> Layer:
    """`frame` is that of the scenes that are `kept`."""
    if isinstance(layer, AlignedLayer):
        return replace(layer, paired=layer.paired.of_scenes(kept), frame=frame)
    if isinstance(layer, TargetLayer):
        return replace(layer, paired=layer.paired.of_scenes(kept))
    return replace(layer, frame=frame) if isinstance(layer, PolygonLayer) else layer


def non_zero(layer: Layer, window: Window, scene: int) -> np.ndarray:
    return np.abs(layer.read(window, scene)[0]) > 0


def values_at(layer: Layer, x: np.ndarray, y: np.ndarray, scene: int) -> np.ndarray:
    """What a layer's own file holds at points in the coordinates of that scene's grid."""
    if isinstance(layer, PolygonLayer):
        import shapely

        points = shapely.points(*reprojected(x, y, layer.frame.at(scene).crs, layer.frame.grid.crs))
        return np.isin(np.arange(len(x)), shapely.STRtree(points).query(layer.polygons, "intersects")[1])
    assert isinstance(layer, AlignedLayer)
    grid = layer.frame.at(scene)
    raster = placed(layer.paired.raster(scene), grid)
    rows, columns = (
        np.floor(np.nan_to_num(place, nan=-1)).astype(int) for place in raster.grid.position(x, y, grid.crs)
    )
    values = np.full(len(x), np.nan, np.float32)
    squares = rows // 1024 * 2**32 + columns // 1024
    for square in np.unique(squares):
        here = squares == square
        values[here] = pixels_at(raster, rows[here], columns[here])[0]
    return values
