"""Point targets: from a table or a vector file to counts per cell. No more than a part is ever held as text."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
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
from spatialgan.data.readers.tables import DecimalMarks, Table, plain_name
from spatialgan.data.readers.vectors import read_feature_parts
from spatialgan.data.spec import TargetSpec
from spatialgan.errors import DataError

LONGITUDE_NAMES = ("lon", "longitude", "long", "lng", "decimallongitude")
X_NAMES = ("x", *LONGITUDE_NAMES, "easting", "east", "xcoord", "pointx")
Y_NAMES = ("y", "lat", "latitude", "decimallatitude", "northing", "north", "ycoord", "pointy")
TRIED_POINTS = 10_000  # of each part, on which other readings of the coordinates are tried


@dataclass(frozen=True)
class PointTarget:
    layer: PointLayer
    bands: tuple[str, ...]
    dropped: dict[str, float]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Part:
    table: Table
    values: np.ndarray  # (3, rows): x, y and weight
    crs: CRS | None = None


class _OtherMarkError(Exception):
    """A later part shows that the earlier ones were read with the wrong decimal mark."""


@dataclass
class _Tally:
    """Each point that lies on the grid is kept as one number, from its cell and its category."""

    spec: TargetSpec
    grid: Grid
    keys: list[np.ndarray] = field(default_factory=list)
    weights: list[np.ndarray] = field(default_factory=list)
    tried: list[np.ndarray] = field(default_factory=list)
    categories: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, float] = field(default_factory=lambda: {"with no coordinates": 0.0, "outside the grid": 0.0})
    crs: CRS | None = None
    rows: int = 0
    placed: int = 0
    hit: int = 0
    comments: int = 0

    def add(self, part: _Part) -> None:
        (x, y, weights), table = part.values, part.table
        self.crs = parse_crs(self.spec.crs) if self.spec.crs else part.crs
        self.rows += len(x)
        self.comments += table.comments
        if self.rows > limits.POINTS:
            raise DataError(f"The number of points in {table.name} is past the limit of {limits.POINTS:,}.")
        placed = np.isfinite(x + y)
        for unusable, problem in ((np.isnan(weights), "an empty"), (weights < 0, "a negative")):
            if (unusable & placed).any():
                line = table.cells.index[(unusable & placed).argmax()]
                raise DataError(
                    f"In {table.name}, line {line} has {problem} {self.spec.weight}; weights must be 0 or more."
                )
        rows, columns, inside = _cells(x, y, self.crs, self.grid)
        keys = (rows * self.grid.width + columns) * limits.TARGET_BANDS + self._bands(table, placed)
        distinct, which = np.unique(keys[inside], return_inverse=True)
        self.keys.append(distinct)
        self.weights.append(np.bincount(which, weights[inside], len(distinct)).astype(np.float32))
        self.tried.append(part.values[:2, placed][:, :: placed.sum() // TRIED_POINTS + 1].copy())
        self.placed += int(placed.sum())
        self.hit += int(inside.sum())
        self.dropped["with no coordinates"] += float(np.nansum(weights[~placed]))
        self.dropped["outside the grid"] += float(weights[placed & ~inside].sum())

    def _bands(self, table: Table, placed: np.ndarray) -> np.ndarray | int:
        """Numbered as they first appear. Letter case and spacing make no new category."""
        if not self.spec.category:
            return 0
        which, spellings = pd.factorize(table.cells[table.column(self.spec.category)].where(placed))
        labels = [re.sub(r"\s+", " ", unicodedata.normalize("NFKC", each)).strip().lower() for each in spellings]
        bands = [self.categories.setdefault(label or "(none)", len(self.categories)) for label in labels]
        limits.require_within(len(self.categories), limits.TARGET_BANDS, f"The number of categories in {table.name}")
        return np.array([*bands, 0])[which]


def read_points(path: Path, spec: TargetSpec, grid: Grid) -> PointTarget:
    tally = _Tally(spec, grid)
    try:
        for part in _table_parts(path, spec) if path.suffix.lower() in tables.SUFFIXES else _feature_parts(path, spec):
            tally.add(part)
    except _OtherMarkError:
        return read_points(path, spec.model_copy(update={"decimal": ","}), grid)
    if not tally.rows:
        raise DataError(f"{path.name} holds no points.")
    if not tally.placed:
        raise DataError(f"No point in {path.name} has both of its coordinates; look for an empty column.")
    _require_right_coordinates(path.name, tally)
    names = sorted(tally.categories) or [spec.weight or "count"]
    sorted_band = np.array([names.index(name) for name in tally.categories] or [0], np.int8)
    keys = np.concatenate(tally.keys)
    tally.keys.clear()
    weights = np.concatenate(tally.weights)[np.argsort(keys, kind="stable")]
    keys.sort()
    bands = sorted_band[(keys % limits.TARGET_BANDS).astype(np.int8)]
    keys //= limits.TARGET_BANDS
    notes = [f"{tally.comments:,} line(s) of {path.name} start with # and hold no number, and were read as comments."]
    layer = PointLayer(grid, keys, weights, bands, len(names))
    return PointTarget(layer, tuple(names), tally.dropped, tuple(notes * bool(tally.comments)))


def read_point_table(path: Path) -> Table:
    """The first rows of a table whose coordinates have usual names."""
    return tables.read_table(path, *_header(X_NAMES, Y_NAMES))


def _header(x_names: tuple[str, ...], y_names: tuple[str, ...]) -> tuple[Callable[[list[str]], bool], str]:
    def is_header(row: list[str]) -> bool:
        cells = {plain_name(cell) for cell in row}
        return all(cells.intersection(map(plain_name, names)) for names in (x_names, y_names))

    return is_header, f"columns {x_names[0]} and {y_names[0]} (name yours with 'x' and 'y')"


def _table_parts(path: Path, spec: TargetSpec) -> Iterator[_Part]:
    x_names, y_names = (spec.x,) if spec.x else X_NAMES, (spec.y,) if spec.y else Y_NAMES
    if path.stat().st_size <= limits.CSV_BYTES:
        with path.open("rb") as file:
            lines = sum(part.count(b"\n") for part in iter(lambda: file.read(2**24), b""))
        limits.require_within(lines - tables.TITLE_ROWS, limits.POINTS, f"The number of rows in {path.name}")
    marks, took_points = DecimalMarks(spec.decimal), False
    for table in tables.read_parts(path, *_header(x_names, y_names)):
        columns = [str(table.find(*x_names)), str(table.find(*y_names))]
        readings = marks.read(table, columns + ([table.column(spec.weight)] if spec.weight else []))
        if took_points and "." not in readings:
            raise _OtherMarkError
        values, *others = readings.values()
        took_points |= bool(others) and others[0] is not values
        yield _Part(table, values if spec.weight else np.vstack([values, np.ones(values.shape[1])]))
    marks.settled()


def _feature_parts(path: Path, spec: TargetSpec) -> Iterator[_Part]:
    for features in read_feature_parts(path, spec.layer):
        shapes, fields = features.geometries, features.fields
        if (shapely.get_dimensions(shapes) > 0).any():
            raise DataError(f"{path.name} holds lines or polygons, and a target needs points; export their centroids.")
        # A feature with no geometry keeps a row, so that it is counted as dropped.
        empty = shapely.is_missing(shapes) | shapely.is_empty(shapes)
        coordinates, owner = shapely.get_coordinates(shapes, return_index=True)
        owner = np.concatenate([owner, np.flatnonzero(empty)])
        x, y = np.concatenate([coordinates, np.full((empty.sum(), 2), np.nan)]).T
        weights = np.ones(len(x))
        if spec.weight:
            of_feature = fields.numbers([fields.column(spec.weight)], spec.decimal or ".")[0]
            weights = of_feature[owner] / np.bincount(owner)[owner]
        yield _Part(Table(path.name, fields.cells.iloc[owner]), np.array([x, y, weights]), features.crs)


def _cells(x: np.ndarray, y: np.ndarray, crs: CRS | None, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = (np.nan_to_num(place, nan=-1).clip(-1, 2**40).round(9) for place in grid.position(x, y, crs))
    inside = (rows >= 0) & (rows <= grid.height) & (columns >= 0) & (columns <= grid.width)
    return rows.astype(int).clip(max=grid.height - 1), columns.astype(int).clip(max=grid.width - 1), inside


def _require_right_coordinates(name: str, tally: _Tally) -> None:
    """Many points miss the grid: see whether another reading of the coordinates explains it."""
    grid, crs = tally.grid, tally.crs
    if tally.hit > 0.9 * tally.placed:
        return
    x, y = np.concatenate(tally.tried, 1)
    degrees, hit = parse_crs(4326), _cells(x, y, crs, grid)[2].sum()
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
            share = f"{tally.hit:,} of the {tally.placed:,} points"
            raise DataError(f"Only {share} in {name} lie on the grid, and {cause}; {remedy}.")
    if not tally.hit:
        span = f" (x {x.min():.7g} to {x.max():.7g}, y {y.min():.7g} to {y.max():.7g})"
        raise DataError(f"No point in {name}{span} lies on the grid ({grid.extent()}); set 'crs' to the points' CRS.")
