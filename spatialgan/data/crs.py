"""Coordinate systems: reading, naming and changing them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
from rasterio import Env
from rasterio.crs import CRS
from rasterio.errors import CRSError

from spatialgan.errors import DataError, first_line


@lru_cache(maxsize=64)
def _transformer(source: str, to: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, to, always_xy=True)


def reprojected(x: np.ndarray, y: np.ndarray, source: CRS | None, to: CRS | None) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another CRS, and NaN for those that have no place there. No CRS means 'the same as the other'."""
    if not source or not to or source == to:
        return x, y
    try:
        moved = np.array(_transformer(source.wkt, to.wkt).transform(x, y))
    except pyproj.exceptions.ProjError as error:
        raise DataError(f"There is no way from {crs_name(source)} to {crs_name(to)}; check both.") from error
    possible = np.isfinite(moved).all(0) & ((np.abs(x) <= 360) | (not source.is_geographic))
    return np.where(possible, moved[0], np.nan), np.where(possible, moved[1], np.nan)


def crs_from_cf(grid_mapping: Mapping[str, Any], name: str) -> CRS | None:
    try:
        crs = pyproj.CRS.from_cf(dict(grid_mapping))
    except (pyproj.exceptions.CRSError, KeyError, ValueError) as error:
        raise DataError(f"{name} has a grid mapping that cannot be understood: {first_line(error)}.") from error
    return CRS.from_wkt(crs.to_wkt()) if crs.is_geographic or crs.is_projected else None


def crs_name(crs: CRS | None) -> str:
    if not crs:
        return "no CRS"
    code = crs.to_epsg()
    return f"EPSG:{code}" if code else "a CRS with no EPSG code"


def parse_crs(text: str | int) -> CRS:
    """Codes, PROJ strings and WKT only: GDAL's general parser would also open files and URLs."""
    text = str(text).strip()
    try:
        with Env():
            if re.search(r"CRS:?84$|^WGS ?84$", text, re.IGNORECASE):
                return CRS.from_epsg(4326)
            if code := re.fullmatch(r"(?:urn:ogc:def:crs:)?(?:(EPSG|ESRI)[: ]*(?:[\d.]+:)?)?(\d+)", text, re.I):
                return CRS.from_authority((code[1] or "EPSG").upper(), code[2])
            if not re.search(r"init\s*=|grids\s*=|file", text, re.IGNORECASE):
                return CRS.from_proj4(text) if text.startswith("+") else CRS.from_wkt(text)
    except CRSError:
        pass
    raise DataError(f"'{text:.80}' is not a coordinate system; write it like EPSG:4326.")
