"""Point targets: from a table or a vector file to counts per cell."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from rasterio.crs import CRS

from spatialgan import limits
from spatialgan.data.crs import crs_name, parse_crs
from spatialgan.data.grid import Grid
from spatialgan.data.layers import PointLayer
from spatialgan.data.readers import tables
from spatialgan.data.readers.tables import Table, plain_name
from spatialgan.data.readers.vectors import read_features
from spatialgan.data.spec import TargetSpec
from spatialgan.errors import DataError

LONGITUDE_NAMES = ("lon", "longitude", "long", "lng", "decimallongitude")
X_NAMES = ("x", *LONGITUDE_NAMES, "easting", "east", "xcoord", "pointx")
Y_NAMES = ("y", "lat", "latitude", "decimallatitude", "northing", "north", "ycoord", "pointy")


@dataclass(frozen=True)
class PointTarget:
    layer: PointLayer
    bands: tuple[str, ...]
    dropped: dict[str, float]


def read_points(path: Path, spec: TargetSpec, grid: Grid) -> PointTarget:
    crs = parse_crs(spec.crs) if spec.crs else None
    if path.suffix.lower() in tables.SUFFIXES:
        table, x, y, weights = _from_table(path, spec)
    else:
        table, x, y, weights, stored_crs = _from_features(path, spec)
        crs = crs or stored_crs
    if not len(x):
        raise DataError(f"{path.name} holds no points.")
    for unusable, problem in ((np.isnan(weights), "an empty"), (weights < 0, "a negative")):
        if (unusable & np.isfinite(x + y)).any():
            line = table.cells.index[(unusable & np.isfinite(x + y)).argmax()]
            raise DataError(f"In {path.name}, line {line} has {problem} {spec.weight}; weights must be 0 or more.")

    placed = np.isfinite(x + y)
    if not placed.any():
        raise DataError(f"No point in {path.name} has both of its coordinates; look for an empty column.")
    rows, columns, inside = _cells(x, y, crs, grid)
    _require_right_coordinates(path.name, x[placed], y[placed], crs, grid, int(inside.sum()))
    bands, attributes = _categories(table, spec.category, placed) if spec.category else (np.zeros(len(x), int), None)
    order = np.flatnonzero(inside)[np.argsort(rows[inside], kind="stable")]
    attributes = attributes or (spec.weight or "count",)
    layer = PointLayer(grid, rows[order], columns[order], weights[order], bands[order], len(attributes))
    dropped = {
        "with no coordinates": float(np.nansum(weights[~placed])),
        "outside the grid": float(weights[placed & ~inside].sum()),
    }
    return PointTarget(layer, attributes, dropped)


def read_point_table(path: Path, x_names: tuple[str, ...] = X_NAMES, y_names: tuple[str, ...] = Y_NAMES) -> Table:
    def is_header(row: list[str]) -> bool:
        found = {plain_name(cell) for cell in row}
        return all(found.intersection(map(plain_name, names)) for names in (x_names, y_names))

    return tables.read_table(path, is_header, f"columns {x_names[0]} and {y_names[0]} (name yours with 'x' and 'y')")


def _from_table(path: Path, spec: TargetSpec) -> tuple[Table, np.ndarray, np.ndarray, np.ndarray]:
    x_names, y_names = (spec.x,) if spec.x else X_NAMES, (spec.y,) if spec.y else Y_NAMES
    table = read_point_table(path, x_names, y_names)
    columns = [str(table.find(*x_names)), str(table.find(*y_names))]
    x, y, *weights = table.numbers(columns + ([table.column(spec.weight)] if spec.weight else []), spec.decimal)
    return table, x, y, weights[0] if weights else np.ones(len(x))


def _from_features(path: Path, spec: TargetSpec) -> tuple[Table, np.ndarray, np.ndarray, np.ndarray, CRS | None]:
    found = read_features(path, spec.layer)
    if (shapely.get_dimensions(found.geometries) > 0).any():
        raise DataError(f"{path.name} holds lines or polygons, and a target needs points; export their centroids.")
    # A feature with no geometry keeps a row, so that it is counted as dropped.
    empty = shapely.is_missing(found.geometries) | shapely.is_empty(found.geometries)
    coordinates, owner = shapely.get_coordinates(found.geometries, return_index=True)
    owner = np.concatenate([owner, np.flatnonzero(empty)])
    x, y = np.concatenate([coordinates, np.full((empty.sum(), 2), np.nan)]).T
    table = Table(path.name, found.fields.cells.iloc[owner])
    weights = np.ones(len(x))
    if spec.weight:
        of_feature = found.fields.numbers([table.column(spec.weight)], spec.decimal or ".")[0]
        weights = of_feature[owner] / np.bincount(owner)[owner]
    return table, x, y, weights, found.crs


def _categories(table: Table, column: str, placed: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    labels = (
        table.cells[table.column(column)]
        .str.normalize("NFKC")
        .str.replace(r"\s+", " ", regex=True)
        .replace("", "(none)")
    )
    bands, names = pd.factorize(labels.str.lower().where(placed), sort=True)
    limits.require_within(len(names), limits.TARGET_BANDS, f"The number of categories in {table.name}")
    return bands, tuple(names)


def _cells(x: np.ndarray, y: np.ndarray, crs: CRS | None, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = (np.nan_to_num(place, nan=-1).clip(-1, 2**40).round(9) for place in grid.position(x, y, crs))
    inside = (rows >= 0) & (rows <= grid.height) & (columns >= 0) & (columns <= grid.width)
    return rows.astype(int).clip(max=grid.height - 1), columns.astype(int).clip(max=grid.width - 1), inside


def _require_right_coordinates(name: str, x: np.ndarray, y: np.ndarray, crs: CRS | None, grid: Grid, hit: int) -> None:
    """Many points miss the grid: see whether another reading of the coordinates explains it."""
    if hit > 0.9 * len(x):
        return
    degrees = parse_crs(4326)
    readings = [("swap 'x' and 'y'", y, x, crs)]
    if grid.crs and not grid.in_degrees and crs != degrees:
        readings += [
            ('set crs = "EPSG:4326"', x, y, degrees),
            ("swap 'x' and 'y' and set crs = \"EPSG:4326\"", y, x, degrees),
        ]
    if crs and crs != grid.crs:
        readings.append((f"set crs to the covariate's, {crs_name(grid.crs)}", x, y, None))
    for remedy, east, north, other in readings:
        hits = _cells(east, north, other, grid)[2].sum()
        if hits > hit and (not hit or hits >= max(0.99 * len(x), 1.1 * hit)):
            cause = "its axes look swapped" if east is y else "its CRS looks wrong"
            raise DataError(f"Only {hit:,} of the {len(x):,} points in {name} lie on the grid, and {cause}; {remedy}.")
    if not hit:
        span = f" (x {x.min():.7g} to {x.max():.7g}, y {y.min():.7g} to {y.max():.7g})"
        raise DataError(f"No point in {name}{span} lies on the grid ({grid.extent()}); set 'crs' to the points' CRS.")
