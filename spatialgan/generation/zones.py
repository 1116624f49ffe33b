"""Districts, and the totals that are known for them. A cell belongs to the zone that holds its centre."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from rasterio import Env, features
from shapely import affinity

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.readers.vectors import Features, in_grid_coordinates, read_features
from spatialgan.data.windows import Window
from spatialgan.errors import DataError, NoOverlapError
from spatialgan.generation.files import scenes_share_place
from spatialgan.generation.totals import LARGEST_TOTAL, NO_ZONE, listed

SLIVER = 0.05  # the share of a zone that may lie in another, or off the grid, through inexact borders


@dataclass(frozen=True, eq=False)
class Zones:
    path: Path
    grid: Grid
    polygons: np.ndarray  # in the grid's coordinates
    names: np.ndarray
    totals: np.ndarray  # whole numbers; NaN where none is known
    notes: tuple[str, ...] = ()

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    def of_cells(self, window: Window) -> np.ndarray:
        """(rows, columns): each cell's zone, or NO_ZONE."""
        part = self.grid.part(window)
        near = np.sort(self._tree.query(_outline(part)))
        cells = np.full((window.height, window.width), NO_ZONE, np.int32)
        if near.size:
            with Env():
                features.rasterize(zip(self.polygons[near], near, strict=True), out=cells, transform=part.transform)
        return cells

    def hold(self, zones: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether each point lies in the zone given for it, or in none if that is NO_ZONE."""
        shapely.prepare(self.polygons)
        held = shapely.contains_xy(self.polygons[zones], x, y) | (zones == NO_ZONE)
        free = np.flatnonzero(zones == NO_ZONE)
        held[free[self._tree.query(shapely.points(x[free], y[free]), "within")[0]]] = False
        return held


def read_zones(path: Path, column: str | None, dataset: Dataset) -> Zones:
    grid = dataset.grid
    if grid.uneven or not scenes_share_place(dataset):
        raise DataError(f"Zones need one evenly spaced grid, which {dataset.name} does not have; leave them out.")
    shapes = read_features(path)
    table = shapes.fields
    totals = table.numbers([table.column(column)])[0] if column else np.full(len(shapes.geometries), np.nan)
    label = table.find("name") or next(
        (name for name, cells in table.cells.items() if cells.is_unique and cells.str.contains(r"^[^\W\d]").all()), None
    )
    names = np.array(table.cells[label] if label else [f"zone {row + 1}" for row in range(len(totals))], object)
    if (unusable := (totals < 0) | (totals >= LARGEST_TOTAL)).any():
        raise DataError(
            f"In {path.name}, the {column} of {names[unusable][0]} is {totals[unusable][0]:g}; "
            f"a total is from 0 to {LARGEST_TOTAL - 1:,}, or empty if it is not known."
        )
    polygons = _polygons(shapes, grid)
    areas = shapely.area(polygons)
    with np.errstate(invalid="ignore"):
        covered = np.nan_to_num(shapely.area(shapely.intersection(polygons, _outline(grid))) / areas)
    kept = covered > 0
    if not kept.any():
        raise NoOverlapError(f"No polygon of {path.name} lies on the grid ({grid.extent()}); check their CRS.")
    _require_apart(path, polygons[kept], names[kept])
    remarks = {
        "have no area on the grid, and are left out": ~kept,
        "lie partly off the grid, so their whole totals are placed in the rest": kept
        & (covered < 1 - SLIVER)
        & (totals > 0),
        f"have no {column}, and are left as generated": kept & np.isnan(totals) & bool(column),
        "have totals that were rounded to whole numbers": kept & (np.abs(totals - totals.round()) > 0),
    }
    notes = tuple(f"These zones {what}: {listed(names[which])}." for what, which in remarks.items() if which.any())
    return Zones(path, grid, polygons[kept], names[kept], totals[kept].round(), notes)


def _polygons(shapes: Features, grid: Grid) -> np.ndarray:
    """One for each row, in the grid's coordinates; empty where the row has none."""
    polygons = np.full(len(shapes.geometries), shapely.Polygon())
    rows = np.flatnonzero((shapely.get_dimensions(shapes.geometries) == 2) & ~shapely.is_empty(shapes.geometries))
    middle = grid.coordinates(grid.height / 2, grid.width / 2)[0]
    moved = in_grid_coordinates(shapes.geometries[rows], shapes.crs, grid) if rows.size else polygons[rows]
    for row, polygon in zip(rows, moved, strict=True):
        if np.isfinite(polygon.bounds).all():
            turns = round(float(middle - polygon.centroid.x) / 360) if grid.in_degrees else 0  # for grids from 0 to 360
            polygon = affinity.translate(polygon, 360 * turns)
            polygons[row] = polygon if polygon.is_valid else polygon.buffer(0)
    return polygons


def _require_apart(path: Path, polygons: np.ndarray, names: np.ndarray) -> None:
    first, second = shapely.STRtree(polygons).query(polygons, "intersects")
    first, second = first[first < second], second[first < second]
    areas = shapely.area(polygons)
    shares = shapely.area(shapely.intersection(polygons[first], polygons[second])) / np.minimum(
        areas[first], areas[second]
    )
    if shares.size and shares.max() > SLIVER:
        worst = shares.argmax()
        raise DataError(
            f"In {path.name}, {names[first[worst]]} and {names[second[worst]]} overlap by {shares[worst]:.0%}; "
            "keep one level of districts only."
        )


def _outline(grid: Grid) -> shapely.Polygon:
    corners = grid.coordinates(np.array([0, 0, grid.height, grid.height]), np.array([0, grid.width, grid.width, 0]))
    return shapely.polygons(np.column_stack(corners))
