"""Counts as points: as many in each cell as the raster says, placed at random inside it."""

from pathlib import Path

import numpy as np
import pandas as pd

from spatialgan.data.grid import Grid
from spatialgan.data.windows import Window
from spatialgan.errors import OutputError, first_line
from spatialgan.workflows.exports import as_csv

INSET = 0.01  # of a cell, so that rounding never moves a point into the next one


def scatter(bands: np.ndarray, window: Window, grid: Grid, attributes: tuple[str, ...], seed: int) -> pd.DataFrame:
    occupied = np.nonzero(bands > 0)
    band, rows, columns = (np.repeat(index, bands[occupied]) for index in occupied)
    within = np.random.default_rng([seed, window.row, window.column]).uniform(INSET, 1 - INSET, (2, len(band)))
    x, y = grid.coordinates(window.row + rows + within[0], window.column + columns + within[1])
    points = pd.DataFrame({"x": x, "y": y, "sample": band // len(attributes) + 1})
    return (
        points.assign(category=np.array(attributes, object)[band % len(attributes)]) if len(attributes) > 1 else points
    )


def append_points(points: pd.DataFrame, path: Path, grid: Grid) -> None:
    if path.suffix.lower() == ".csv":
        header = not path.exists()
        decimals = int(np.ceil(4 - np.log10(abs(grid.transform.determinant) ** 0.5)))
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write(as_csv(points.round(decimals), header))
        return
    import pyogrio
    import shapely

    fields = points.columns[2:]
    try:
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
    except RuntimeError as error:
        raise OutputError(f"Cannot write the points: {first_line(error)}.") from error
