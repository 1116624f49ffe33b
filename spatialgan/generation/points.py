"""Counts as points: as many in each cell as the raster says, at random places in it that are not forbidden."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spatialgan.data.crs import reprojected
from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.windows import Window
from spatialgan.generation.files import Writer, plain_errors
from spatialgan.storage import replacing
from spatialgan.workflows.exports import as_csv

if TYPE_CHECKING:
    from spatialgan.generation.zones import Zones

INSET = 0.01  # of a cell, so that rounding never moves a point into the next one
TRIES = (1, 2, 4, 16, 64, 512)  # places tried for each point that is still misplaced, round by round
LATTICES = (1, 4, 12)  # the sides of the fixed sets of places that are tried last
MOST_TRIED = 2**20  # at once

Test = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Given which points are meant and an x and y for each, says whether they may stand there."""


@contextmanager
def points_writer(
    path: Path, dataset: Dataset, bands: tuple[str, ...], zones: "Zones | None", seed: int
) -> Iterator[Writer]:
    def write(window: Window, scene: int, members: np.ndarray) -> None:
        occupied = np.nonzero(members > 0)
        sample, band, rows, columns = (np.repeat(index, members[occupied]) for index in occupied)
        at_home = zones.test_for(window, rows, columns) if zones else None
        random = np.random.default_rng([seed, window.row, window.column, scene])
        grid = dataset.frame.at(scene)
        x, y = scatter(window.row + rows, window.column + columns, grid, _test(dataset, scene, at_home), random)
        x, y = reprojected(x, y, grid.crs, dataset.grid.crs)
        points = pd.DataFrame({"x": x, "y": y, "sample": sample + 1})
        if len(dataset.scenes) > 1:
            points["scene"] = np.full(len(points), dataset.scenes[scene], object)
        if len(bands) > 1:
            points["category"] = np.array(bands, object)[band]
        with plain_errors(partial, path):
            _append(points, partial, dataset.grid)

    with replacing(path) as partial:
        yield write


def _test(dataset: Dataset, scene: int, at_home: Test | None) -> Test:
    def may_stand(which: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        passed = at_home(which, x, y) if at_home else np.ones(len(x), bool)
        passed[passed] = ~dataset.forbidden_at(x[passed], y[passed], scene)
        return passed

    return may_stand


class _Search:
    """Looks for a place that passes a test in each of some cells, all of which start at their centres."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, grid: Grid, test: Test) -> None:
        self.rows, self.columns, self.grid, self.test = rows, columns, grid, test
        self.places, self.found = self._at(rows + 0.5, columns + 0.5), np.zeros(len(rows), bool)

    def _at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Rounded before they are tested, so that what is written is what passed."""
        decimals = int(np.ceil(4 - np.log10(abs(self.grid.transform.determinant) ** 0.5)))
        return np.round(self.grid.coordinates(rows, columns), decimals)

    def attempt(self, tries: int, offsets: Callable[[int], np.ndarray]) -> None:
        """`offsets` gives, for a number of cells, (2, cells x tries) places within them."""
        waiting = np.flatnonzero(~self.found)
        for start in range(0, len(waiting), MOST_TRIED // tries):
            which = np.repeat(waiting[start : start + MOST_TRIED // tries], tries)
            down, across = offsets(len(which) // tries)
            tried = self._at(self.rows[which] + down, self.columns[which] + across)
            passed = self.test(which, *tried)
            settled, first = np.unique(which[passed], return_index=True)
            self.places[:, settled], self.found[settled] = tried[:, passed][:, first], True

    def at_random(self, tries: int, random: np.random.Generator) -> None:
        self.attempt(tries, lambda cells: random.uniform(INSET, 1 - INSET, (2, cells * tries)))

    def on_lattice(self, side: int) -> None:
        lattice = (np.indices((side, side)).reshape(2, -1) + 0.5) / side
        self.attempt(side**2, lambda cells: np.tile(lattice, cells))


def has_room(rows: np.ndarray, columns: np.ndarray, dataset: Dataset, scene: int, at_home: Test) -> np.ndarray:
    """Whether `scatter` is sure to find a place in each cell."""
    search = _Search(rows, columns, dataset.frame.at(scene), _test(dataset, scene, at_home))
    for side in LATTICES:
        search.on_lattice(side)
    return search.found


def scatter(rows: np.ndarray, columns: np.ndarray, grid: Grid, test: Test, random: np.random.Generator) -> np.ndarray:
    """(2, points) coordinates, uniform over the part of each point's cell that passes the test."""
    search = _Search(rows, columns, grid, test)
    for tries in TRIES:
        search.at_random(tries, random)
    for side in LATTICES:
        search.on_lattice(side)
    return search.places


def _append(points: pd.DataFrame, path: Path, grid: Grid) -> None:
    if path.suffix.lower() == ".csv":
        header = not path.exists()
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write(as_csv(points, header))
        return
    import pyogrio
    import shapely

    fields = points.columns[2:]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # then the data set has none either
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapely.points(points.x, points.y)),
            [points[field].to_numpy() for field in fields],
            fields,
            layer="points",
            driver="GPKG",
            geometry_type="Point",
            crs=grid.crs.to_wkt() if grid.crs else None,
            append=path.exists(),
        )
