"""GeoPackage, GeoJSON and shapefiles, each through a reader that cannot be pointed at other files."""

import json
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from spatialgan import limits
from spatialgan.data.crs import parse_crs, reprojected
from spatialgan.data.grid import Grid
from spatialgan.data.readers.tables import Table
from spatialgan.errors import DataError, NoOverlapError, first_line
from spatialgan.parsing import read_text

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
SHAPEFILE_START = b"\x00\x00\x27\x0a"


@dataclass(frozen=True)
class Features:
    geometries: np.ndarray
    fields: Table
    crs: CRS | None


def read_features(path: Path, layer: str | None = None) -> Features:
    if not path.is_file():
        raise DataError(f"The file {path} does not exist.")
    limits.require_within(path.stat().st_size, limits.TABLE_BYTES, f"The size in bytes of {path.name}")
    try:
        match path.suffix.lower():
            case ".gpkg":
                _require_start(path, b"SQLite format 3\x00", "GeoPackage")
                return _read_layer(path, path.name, layer)
            case ".zip":
                return _read_zipped_shapefile(path, layer)
            case ".shp":
                _require_start(path, SHAPEFILE_START, "shapefile")
                return _read_layer(path, path.name, None)
            case _:
                return _read_geojson(path)
    except (DataSourceError, DataLayerError, zipfile.BadZipFile, shapely.errors.ShapelyError, RuntimeError) as error:
        raise DataError(f"{path.name} cannot be read: {first_line(error)}.") from error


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


def _read_layer(path: Path, name: str, layer: str | None) -> Features:
    layer = _choose([found for found, geometry in pyogrio.list_layers(path) if geometry], layer, name)
    limits.require_within(pyogrio.read_info(path, layer)["features"], limits.POINTS, f"The number of shapes in {name}")
    about, _, geometries, fields = pyogrio.raw.read(path, layer=layer, force_2d=True)
    undefined = not about["crs"] or "undefined" in about["crs"][:60].lower()
    table = pd.DataFrame(dict(zip(about["fields"], fields, strict=True)), range(len(geometries)))
    return _features(name, shapely.from_wkb(geometries), table, None if undefined else parse_crs(about["crs"]))


def _read_zipped_shapefile(path: Path, layer: str | None) -> Features:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = {PurePosixPath(item.filename): item for item in archive.infolist() if "__MACOSX" not in item.filename}
        shapes = {name.stem: name for name in members if name.suffix.lower() == ".shp"}
        chosen = shapes[_choose(list(shapes), layer, path.name)]
        for name, item in members.items():
            if name.suffix.lower() in SHAPEFILE_PARTS and name.with_suffix(chosen.suffix) == chosen:
                limits.require_within(item.file_size, limits.TABLE_BYTES, f"The unpacked size of {name.name}")
                Path(folder, "shapes" + name.suffix.lower()).write_bytes(archive.read(item))
        _require_start(Path(folder, "shapes.shp"), SHAPEFILE_START, "shapefile")
        return _read_layer(Path(folder, "shapes.shp"), path.name, None)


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


def _features(name: str, geometries: np.ndarray, fields: pd.DataFrame, crs: CRS | None) -> Features:
    text = fields.astype(str).fillna("").set_axis(pd.RangeIndex(1, len(fields) + 1))
    return Features(geometries, Table(name, text), crs)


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
    found = read_features(path, layer)
    polygons = found.geometries[(shapely.get_dimensions(found.geometries) == 2) & ~shapely.is_empty(found.geometries)]
    if not len(polygons):
        raise DataError(f"{path.name} holds no polygons.")
    polygons = in_grid_coordinates(polygons, found.crs, grid)
    x, y = grid.coordinates(np.array([0, 0, grid.height, grid.height]), np.array([0, grid.width, grid.width, 0]))
    polygons = polygons[np.isfinite(shapely.bounds(polygons)).all(1)]
    if (
        must_overlap
        and not shapely.intersects(shapely.envelope(polygons), shapely.polygons(np.column_stack([x, y]))).any()
    ):
        raise NoOverlapError(f"The polygons in {path.name} lie outside the grid ({grid.extent()}); check their CRS.")
    return polygons
