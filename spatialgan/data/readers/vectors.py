"""GeoPackage, GeoJSON and shapefiles, each through a reader that cannot be pointed at other files."""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pyogrio
import shapely
from rasterio.crs import CRS

from spatialgan import limits
from spatialgan.data.crs import parse_crs, reprojected
from spatialgan.data.grid import Grid
from spatialgan.data.readers.tables import PART_CELLS, Table
from spatialgan.errors import DataError, NoOverlapError, first_line
from spatialgan.parsing import read_text, refuse_stand_in

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
GEOPACKAGE_START = b"SQLite format 3\x00"
SHAPEFILE_START = b"\x00\x00\x27\x0a"


@dataclass(frozen=True)
class Features:
    geometries: np.ndarray
    fields: Table
    crs: CRS | None
    numeric: frozenset[str] = frozenset()  # the fields that the file stores as numbers


def read_features(path: Path, layer: str | None = None) -> Features:
    parts = list(read_feature_parts(path, layer))
    fields = Table(path.name, pd.concat([part.fields.cells for part in parts]))
    return Features(np.concatenate([part.geometries for part in parts]), fields, parts[0].crs, parts[0].numeric)


def read_feature_parts(path: Path, layer: str | None = None) -> Iterator[Features]:
    """At least one part, though it may be empty."""
    if not path.is_file():
        raise DataError(f"The file {path} does not exist.")
    refuse_stand_in(path, DataError)
    try:
        match path.suffix.lower():
            case ".gpkg":
                _require_start(path, GEOPACKAGE_START, "GeoPackage")
                yield from _read_layer(path, path.name, layer)
            case ".zip":
                yield from _read_zipped_shapefile(path, layer)
            case ".shp":
                _require_start(path, SHAPEFILE_START, "shapefile")
                yield from _read_layer(path, path.name, None)
            case _:
                yield _read_geojson(path)
    except (OSError, zipfile.BadZipFile, shapely.errors.ShapelyError, RuntimeError) as error:
        lacks_index = "SHAPE_RESTORE_SHX" in str(error)
        reason = "a shapefile needs its .shx, .dbf and .prj files with it" if lacks_index else first_line(error)
        raise DataError(f"{path.name} cannot be read: {reason}.") from error


def polygon_layers(path: Path) -> dict[str, list[str]]:
    """The fields of each layer of a GeoPackage that may hold polygons. Empty for any other file."""
    with suppress(OSError, RuntimeError, DataError):  # reading it will name the cause
        _require_start(path, GEOPACKAGE_START, "GeoPackage")
        names = [name for name, kind in pyogrio.list_layers(path) if kind and not re.search("Point|Line", kind)]
        return {name: list(pyogrio.read_info(path, name)["fields"]) for name in names}
    return {}


def _require_start(path: Path, signature: bytes, kind: str) -> None:
    """GDAL picks its driver by content, and looks for a virtual source's tag anywhere in the first kilobyte."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start.startswith(signature) or b"<OGR" in start:
        raise DataError(f"{path.name} is not a {kind}.")


def _choose(names: list[str], wanted: str | None, file_name: str) -> str:
    if not names:
        raise DataError(f"{file_name} holds no points or polygons.")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise DataError(f"{file_name} holds the layers {', '.join(names)}; choose one with 'layer'.")


def _read_layer(path: Path, name: str, layer: str | None) -> Iterator[Features]:
    layer = _choose([each for each, geometry in pyogrio.list_layers(path) if geometry], layer, name)
    about = pyogrio.read_info(path, layer, force_feature_count=True)
    limits.require_within(about["features"], limits.POINTS, f"The number of shapes in {name}")
    crs = None if not about["crs"] or "undefined" in about["crs"][:60].lower() else parse_crs(about["crs"])
    size = max(1000, PART_CELLS // (len(about["fields"]) + 4))
    whole_numbers = [field for field, dtype in zip(about["fields"], about["dtypes"], strict=True) if "int" in dtype]
    first = 0
    while True:
        options = {"force_2d": True, "return_fids": True, "skip_features": first, "max_features": size}
        _, ids, shapes, fields = pyogrio.raw.read(path, layer=layer, **options)
        table = pd.DataFrame(dict(zip(about["fields"], fields, strict=True)), range(len(shapes)))
        yield _features(name, shapely.from_wkb(shapes), table.astype(dict.fromkeys(whole_numbers, "Int64")), crs, first)
        # A shapefile skips by record, deleted ones included.
        first = int(ids[-1]) + 1 if len(ids) and path.suffix.lower() == ".shp" else first + size
        if len(shapes) < size or first >= about["features"]:
            return


def _read_zipped_shapefile(path: Path, layer: str | None) -> Iterator[Features]:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = {PurePosixPath(item.filename): item for item in archive.infolist() if "__MACOSX" not in item.filename}
        shapes = {name.stem: name for name in members if name.suffix.lower() == ".shp"}
        chosen = shapes[_choose(list(shapes), layer, path.name)]
        for name, item in members.items():
            if name.suffix.lower() in SHAPEFILE_PARTS and name.with_suffix(chosen.suffix) == chosen:
                limits.require_within(item.file_size, limits.TABLE_BYTES, f"The unpacked size of {name.name}")
                with archive.open(item) as packed, Path(folder, "shapes" + name.suffix.lower()).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
        _require_start(Path(folder, "shapes.shp"), SHAPEFILE_START, "shapefile")
        yield from _read_layer(Path(folder, "shapes.shp"), path.name, None)


def _read_geojson(path: Path) -> Features:
    """Not through GDAL, which downloads a CRS that is given as a link."""
    try:
        document = json.loads(read_text(path, limits.TABLE_BYTES, DataError))
        items = document.get("features", [document if "geometry" in document else {"geometry": document}])
        geometries = [shapely.geometry.shape(item["geometry"]) if item["geometry"] else None for item in items]
        fields = pd.DataFrame([item.get("properties") or {} for item in items])
        crs = document["crs"]["properties"]["name"] if document.get("crs") else 4326
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f"{path.name} is not GeoJSON with a named CRS or none: {first_line(error)}.") from error
    return _features(path.name, np.array(geometries, object), fields, parse_crs(crs))


def _features(name: str, geometries: np.ndarray, fields: pd.DataFrame, crs: CRS | None, first: int = 0) -> Features:
    text = fields.astype(str).fillna("").set_axis(pd.RangeIndex(first + 1, first + len(fields) + 1))
    return Features(geometries, Table(name, text), crs, frozenset(fields.select_dtypes("number").columns))


def in_grid_coordinates(polygons: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    if crs and crs.is_geographic and np.abs(shapely.total_bounds(polygons)).max() > 360:
        crs = None  # GeoJSON claims degrees by default, whatever it holds
    if not (crs and grid.crs and crs != grid.crs):
        return polygons
    # Long edges bend under reprojection.
    polygons = shapely.segmentize(polygons, np.maximum(shapely.length(polygons) / 200, 1e-9))
    return shapely.transform(polygons, lambda xy: np.column_stack(reprojected(xy[:, 0], xy[:, 1], crs, grid.crs)))


def read_polygons(path: Path, layer: str | None, grid: Grid, must_overlap: bool = True) -> np.ndarray:
    """Polygons in the grid's coordinates."""
    features = read_features(path, layer)
    shapes = features.geometries
    polygons = shapes[(shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)]
    if not len(polygons):
        raise DataError(f"{path.name} holds no polygons.")
    polygons = in_grid_coordinates(polygons, features.crs, grid)
    polygons = polygons[np.isfinite(shapely.bounds(polygons)).all(1)]
    x, y = grid.coordinates(np.array([0, 0, grid.height, grid.height]), np.array([0, grid.width, grid.width, 0]))
    outline = shapely.polygons(np.column_stack([x, y]))
    if grid.in_degrees or (not grid.crs and features.crs and features.crs.is_geographic):
        # Longitudes may run from 0 to 360 or from -180 to 180, and a polygon may lie across the grid's seam.
        turned = np.concatenate([shapely.transform(polygons, partial(np.add, (turn, 0))) for turn in (-360, 360)])
        polygons = np.append(
            polygons, turned[shapely.intersects(shapely.envelope(turned), outline) | (not must_overlap)]
        )
    if must_overlap and not shapely.intersects(shapely.envelope(polygons), outline).any():
        raise NoOverlapError(f"The polygons in {path.name} lie outside the grid ({grid.extent()}); check their CRS.")
    return polygons
