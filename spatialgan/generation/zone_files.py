"""Reading districts and their totals from a file of polygons, as people save one."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from shapely import affinity

from spatialgan.data.grid import Grid
from spatialgan.data.readers.tables import MISSING, Table, plain_name
from spatialgan.data.readers.vectors import Features, in_grid_coordinates, polygon_layers, read_features
from spatialgan.errors import DataError
from spatialgan.generation.totals import LARGEST_TOTAL, listed

SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".zip")
IN_THOUSANDS = r"0|[1-9][0-9]{0,2}([.,][0-9]{3})*"


class Districts(NamedTuple):
    polygons: np.ndarray  # in the grid's coordinates; empty where a row has none
    names: np.ndarray
    totals: np.ndarray  # NaN where none is known
    notes: list[str]


def read_districts(path: Path, column: str | None, grid: Grid) -> Districts:
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"Zones are read from GeoPackage, GeoJSON and shapefiles, and {path.name} is none of these.")
    shapes = read_features(path, _layer(path, column))
    table = shapes.fields
    totals, notes = _totals(shapes, table.column(column)) if column else (np.full(len(shapes.geometries), np.nan), [])
    labels = _labels(table)
    names = np.array([label or f"zone {row + 1}" for row, label in enumerate(labels)], object)
    if (unusable := (totals < 0) | (totals >= LARGEST_TOTAL)).any():
        raise DataError(
            f"In {path.name}, the {column} of {names[unusable][0]} is {totals[unusable][0]:g}; "
            f"a total is from 0 to {LARGEST_TOTAL - 1:,}, or empty if it is not known."
        )
    polygons = _polygons(shapes, grid)
    # Splitting a district into its islands repeats its total on each of them.
    district = pd.DataFrame({"name": names, "total": totals}).groupby(["name", "total"], dropna=False).ngroup()
    repeats = district.duplicated().to_numpy() & (totals > 0)
    for number in district[repeats].unique():
        parts = np.flatnonzero(district == number)
        polygons[parts[0]] = shapely.union_all(polygons[parts])
    if repeats.any():
        joined = listed(pd.unique(names[repeats]))
        notes.append(f"Rows with the same name and total were taken as the parts of one zone: {joined}.")
    return Districts(polygons[~repeats], names[~repeats], totals[~repeats], notes)


def _layer(path: Path, column: str | None) -> str | None:
    """Of a GeoPackage's layers, the one that has polygons and the column."""
    layers = polygon_layers(path)
    fitting = [name for name, fields in layers.items() if not column or plain_name(column) in map(plain_name, fields)]
    if len(fitting or layers) > 1:
        what = f"several layers of polygons: {', '.join(fitting)}" if fitting else f"no layer with a column '{column}'"
        raise DataError(f"{path.name} holds {what}; save the zones that you mean to a file of their own.")
    return next(iter(fitting or layers), None)


def _labels(table: Table) -> list[str]:
    """From the column of names, or else the first in which words tell the rows apart."""
    distinct = table.cells.drop_duplicates()
    label = table.find("name") or next(
        (
            name
            for name, cells in distinct.items()
            if cells.is_unique and cells.str.contains(r"^[^\W\d]").all() and len(cells) > len(table.cells) / 2
        ),
        None,
    )
    return list(table.cells[label]) if label else [""] * len(table.cells)


def _totals(shapes: Features, column: str) -> tuple[np.ndarray, list[str]]:
    text = shapes.fields.cells[column].str.strip()
    table = Table(shapes.fields.name, text.to_frame())
    if column in shapes.numeric:
        return table.numbers([column], ".")[0], []
    filled = text[~text.str.lower().isin(MISSING)]
    grouped = filled[filled.str.contains("[.,]")]
    # Totals are whole, so text such as 23.799 or 23,799 throughout is in thousands.
    if len(grouped) and filled.str.fullmatch(IN_THOUSANDS).all():
        totals = table.numbers([column], "," if "." in grouped.iloc[0] else ".")[0]
        first = totals[text.index.get_loc(grouped.index[0])]
        return totals, [f"The column {column} holds text, and '{grouped.iloc[0]}' was read as {first:.0f}."]
    try:
        return table.numbers([column])[0], []
    except DataError as error:
        raise DataError(f"{str(error).rpartition(';')[0]}; store the totals as plain numbers.") from error


def _polygons(shapes: Features, grid: Grid) -> np.ndarray:
    polygons = np.full(len(shapes.geometries), shapely.Polygon())
    rows = np.flatnonzero((shapely.get_dimensions(shapes.geometries) == 2) & ~shapely.is_empty(shapes.geometries))
    if not rows.size:
        raise DataError(f"{shapes.fields.name} holds no polygons.")
    middle = grid.coordinates(grid.height / 2, grid.width / 2)[0]
    for row, polygon in zip(rows, in_grid_coordinates(shapes.geometries[rows], shapes.crs, grid), strict=True):
        if np.isfinite(polygon.bounds).all():
            turns = round(float(middle - polygon.centroid.x) / 360) if grid.in_degrees else 0  # for grids from 0 to 360
            polygons[row] = _tidied(affinity.translate(polygon, 360 * turns))
    return polygons


def _tidied(shape: shapely.Geometry) -> shapely.Geometry:
    """Without self-crossings, and without the stray lines and points that clipping leaves."""
    if shape.is_valid and shape.geom_type != "GeometryCollection":
        return shape
    parts = shapely.get_parts([shapely.make_valid(part) for part in shapely.get_parts(shape)])
    areas = parts[shapely.area(parts) > 0]
    return shapely.union_all(areas) if len(areas) else shapely.Polygon()
