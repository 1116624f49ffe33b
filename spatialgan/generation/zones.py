"""Districts, and the totals that are known for them. A cell belongs to the zone that holds its centre."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from rasterio import Env, features

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.windows import Window
from spatialgan.errors import DataError, NoOverlapError
from spatialgan.generation.files import scenes_share_place
from spatialgan.generation.points import Test, has_room
from spatialgan.generation.totals import NO_ZONE, listed
from spatialgan.generation.zone_files import read_districts

SLIVER = 0.05  # the share of a zone that may lie in another, or off the grid, through inexact borders


@dataclass(frozen=True, eq=False)
class Zones:
    path: Path
    grid: Grid
    polygons: np.ndarray  # in the grid's coordinates
    names: np.ndarray
    totals: np.ndarray  # whole numbers; NaN where none is known
    overlaps: np.ndarray  # the slivers that two zones share
    notes: tuple[str, ...] = ()

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    def _near(self, window: Window) -> np.ndarray:
        return np.sort(self._tree.query(_outline(self.grid.part(window))))

    def _burn(self, shapes: np.ndarray, values: np.ndarray, cells: np.ndarray, window: Window, touched: bool) -> None:
        if len(shapes):
            with Env():
                transform = self.grid.part(window).transform
                features.rasterize(
                    zip(shapes, values, strict=True), out=cells, transform=transform, all_touched=touched
                )

    def of_cells(self, window: Window) -> np.ndarray:
        """(rows, columns): each cell's zone, or NO_ZONE."""
        near, cells = self._near(window), np.full((window.height, window.width), NO_ZONE, np.int32)
        self._burn(self.polygons[near], near, cells, window, touched=False)
        return cells

    def of_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each point's zone, or NO_ZONE."""
        zone, point = self._holding(x, y)
        zones = np.full(len(x), NO_ZONE)
        zones[point] = zone
        return zones

    def _holding(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a zone and a point in it."""
        point, zone = self._tree.query(shapely.points(x, y))
        shapely.prepare(self.polygons)
        within = shapely.contains_xy(self.polygons[zone], x[point], y[point])
        return zone[within], point[within]

    def _bordering(self, window: Window) -> np.ndarray:
        """(rows, columns): the cells that do not lie wholly in one zone or wholly in none."""
        slivers = self.overlaps[shapely.intersects(self.overlaps, _outline(self.grid.part(window)))]
        shapes = np.concatenate([shapely.boundary(self.polygons[self._near(window)]), slivers])
        cells = np.zeros((window.height, window.width), np.uint8)
        self._burn(shapes, np.ones(len(shapes), int), cells, window, touched=True)
        return cells > 0

    def test_for(self, window: Window, rows: np.ndarray, columns: np.ndarray) -> Test:
        """For points in these cells of the window: whether they lie in their cell's zone, and in no other."""
        homes, in_doubt = self.of_cells(window)[rows, columns], self._bordering(window)[rows, columns]

        def at_home(which: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
            asked = np.flatnonzero(in_doubt[which])
            zone, point = self._holding(x[asked], y[asked])
            held, own = ~in_doubt[which] | (homes[which] == NO_ZONE), zone == homes[which[asked[point]]]
            held[asked[point[own]]] = True
            held[asked[point[~own]]] = False
            return held

        return at_home

    def closed(self, window: Window, allowed: np.ndarray, dataset: Dataset, scene: int) -> np.ndarray:
        """(rows, columns): the allowed cells that must stay empty, since what they held would count in another zone.

        That is so where two zones share the centre, and where all the land of a coastal cell lies across a border.
        """
        rows, columns = np.nonzero(allowed & self._bordering(window))
        closed = np.zeros(allowed.shape, bool)
        if len(rows):
            places = window.row + rows, window.column + columns
            x, y = self.grid.coordinates(places[0] + 0.5, places[1] + 0.5)
            shared = np.bincount(self._holding(x, y)[1], minlength=len(x)) > 1
            closed[rows, columns] = shared | ~has_room(*places, dataset, scene, self.test_for(window, rows, columns))
        return closed


def read_zones(path: Path, column: str | None, dataset: Dataset) -> Zones:
    grid = dataset.grid
    if grid.uneven or not scenes_share_place(dataset):
        raise DataError(f"Zones need one evenly spaced grid, which {dataset.name} does not have; leave them out.")
    polygons, names, totals, notes = read_districts(path, column, grid)
    with np.errstate(invalid="ignore"):
        covered = np.nan_to_num(shapely.area(shapely.intersection(polygons, _outline(grid))) / shapely.area(polygons))
    kept = covered > 0
    if not kept.any():
        raise NoOverlapError(f"No polygon of {path.name} lies on the grid ({grid.extent()}); check their CRS.")
    overlaps = _overlaps(path, polygons[kept], names[kept])
    remarks = {
        "have no area on the grid, and are left out": ~kept,
        "lie partly off the grid, so their whole totals are placed in the rest": kept
        & (covered < 1 - SLIVER)
        & (totals > 0),
        f"have no {column}, and are left as generated": kept & np.isnan(totals) & bool(column),
        "have totals that were rounded to whole numbers": kept & (np.abs(totals - totals.round()) > 0),
    }
    notes += [f"These zones {what}: {listed(names[which])}." for what, which in remarks.items() if which.any()]
    if column and (cells := round(shapely.area(overlaps).sum() / abs(grid.transform.determinant))):
        notes.append(f"The zones overlap on about {cells:,} cell(s), which stay empty so that nothing counts twice.")
    return Zones(path, grid, polygons[kept], names[kept], totals[kept].round(), overlaps, tuple(notes))


def _overlaps(path: Path, polygons: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Slivers along inexact borders. Anything larger is refused."""
    first, second = shapely.STRtree(polygons).query(polygons, "intersects")
    first, second = first[first < second], second[first < second]
    areas, shared = shapely.area(polygons), shapely.intersection(polygons[first], polygons[second])
    shares = shapely.area(shared) / np.minimum(areas[first], areas[second])
    if shares.size and shares.max() > SLIVER:
        worst = shares.argmax()
        raise DataError(
            f"In {path.name}, {names[first[worst]]} and {names[second[worst]]} overlap by {shares[worst]:.0%}; "
            "keep one level of districts only."
        )
    parts = shapely.get_parts(shared)
    return parts[shapely.area(parts) > 0]


def _outline(grid: Grid) -> shapely.Polygon:
    corners = grid.coordinates(np.array([0, 0, grid.height, grid.height]), np.array([0, grid.width, grid.width, 0]))
    return shapely.polygons(np.column_stack(corners))
