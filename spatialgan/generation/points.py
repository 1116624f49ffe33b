"""Counts as points: as many in each cell as the raster says, at random places in it that are not forbidden."""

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
MOST_TRIED = 2**21  # at once

Test = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Given which points are meant and an x and y for each, says whether they may stand there."""


@contextmanager
def points_writer(
    path: Path, dataset: Dataset, bands: tuple[str, ...], zones: "Zones | None", seed: int
) -> Iterator[Writer]:
    def write(window: Window, scene: int, members: np.ndarray) -> None:
        occupied = np.nonzero(members > 0)
        sample, band, rows, columns = (np.repeat(index, members[occupied]) for index in occupied)
        tests: list[Test] = [lambda _, x, y: ~dataset.forbidden_at(x, y, scene)]
        if zones:
            homes = zones.of_cells(window)[rows, columns]
            tests.append(lambda which, x, y: zones.hold(homes[which], x, y))
        random = np.random.default_rng([seed, window.row, window.column, scene])
        grid = dataset.frame.at(scene)
        x, y = scatter(window.row + rows, window.column + columns, grid, tests, random)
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


def scatter(
    rows: np.ndarray, columns: np.ndarray, grid: Grid, tests: list[Test], random: np.random.Generator
) -> np.ndarray:
    """(2, points) coordinates, uniform over the part of each point's cell that passes the tests.

    Where no such part is hit, the last test is given up. What is then left goes to the centre, by which a cell is
    judged against polygons. Coordinates are rounded before they are tested, so what is written is what passed.
    """
    decimals = int(np.ceil(4 - np.log10(abs(grid.transform.determinant) ** 0.5)))
    places = np.round(grid.coordinates(rows + 0.5, columns + 0.5), decimals)
    placed = np.zeros(len(rows), bool)
    for kept in range(len(tests), 0, -1):
        for tries in TRIES:
            waiting = np.flatnonzero(~placed)
            for start in range(0, len(waiting), MOST_TRIED // tries):
                which = np.repeat(waiting[start : start + MOST_TRIED // tries], tries)
                down, across = random.uniform(INSET, 1 - INSET, (2, len(which)))
                tried = np.round(grid.coordinates(rows[which] + down, columns[which] + across), decimals)
                passed = np.all([test(which, *tried) for test in tests[:kept]], 0)
                settled, first = np.unique(which[passed], return_index=True)
                places[:, settled], placed[settled] = tried[:, passed][:, first], True
    return places


def _append(points: pd.DataFrame, path: Path, grid: Grid) -> None:
    if path.suffix.lower() == ".csv":
        header = not path.exists()
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write(as_csv(points, header))
        return
    import pyogrio
    import shapely

    fields = points.columns[2:]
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
