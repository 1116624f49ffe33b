"""Coordinate systems: reading, naming and changing them."""

import re

import numpy as np
from rasterio import Env, warp
from rasterio.crs import CRS
from rasterio.errors import CRSError

from spatialgan.errors import DataError


def reprojected(x: np.ndarray, y: np.ndarray, source: CRS | None, to: CRS | None) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another CRS, and NaN for those that have no place there. No CRS means 'the same as the other'."""
    if not source or not to or source == to:
        return x, y
    moved = np.full((2, len(x)), np.nan)
    possible = np.isfinite(x) & np.isfinite(y)
    if source.is_geographic:
        possible &= (np.abs(y) <= 90) & (np.abs(x) <= 360)
    pending = [np.flatnonzero(possible)]
    failures = 0
    with Env():
        while pending and failures < 2000:
            chosen = pending.pop()
            try:
                moved[:, chosen] = warp.transform(source, to, x[chosen], y[chosen])
            except Exception:  # GDAL fails the whole call for one stray point, with a private error class
                failures += 1
                pending += np.array_split(chosen, 2) if len(chosen) > 1 else []
    return moved[0], moved[1]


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
