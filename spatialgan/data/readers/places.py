"""Where the cells of an array with named dimensions lie, by the CF conventions."""

import re
from typing import TYPE_CHECKING

import numpy as np
from rasterio.crs import CRS

from spatialgan.data.crs import crs_from_cf
from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import Axis, Coordinate

if TYPE_CHECKING:
    import xarray as xr

DEGREES: dict[Axis, str] = {
    "row": r"(x|nav_)?lat(itude)?s?|degrees?[_ ]?n(orth)?",
    "column": r"(x|nav_)?lon(g|gitude)?s?|degrees?[_ ]?e(ast)?",
}


def grid_of(array: "xr.DataArray", name: str, coordinates: dict[Axis, Coordinate], height: int, width: int) -> Grid:
    y, x = (coordinates.get(axis, Coordinate("")) for axis in ("row", "column"))
    if y.values is None or x.values is None or y.values.dtype.kind not in "iuf" or x.values.dtype.kind not in "iuf":
        return Grid.unlocated(height, width)
    mappings = [
        each.attrs
        for each in array.coords.values()
        if {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(each.attrs)
    ]
    crs = crs_from_cf(mappings[0], name) if mappings else None
    said = " ".join([y.name, *(str(y.attributes.get(key)) for key in ("units", "standard_name"))]).lower()
    if not crs and re.search(r"degrees?[_ ]?n|(^| )lat", said) and np.abs(y.values).max() <= 90.001:
        crs = CRS.from_epsg(4326)
    numbered = any(
        all(np.array_equal(each, start + np.arange(len(each))) for each in (y.values, x.values))
        for start in (0, 0.5, 1)
    )
    if numbered and not (crs and (y.attributes or mappings)):
        return Grid.unlocated(height, width)
    in_km = crs and crs.is_projected and str(x.attributes.get("units")).lower().startswith(("km", "kilomet"))
    factor = 1000 / crs.linear_units_factor[1] if crs and in_km else 1
    return Grid.from_centres(_decimal(y.values) * factor, _decimal(x.values) * factor, crs, name)


def _decimal(values: np.ndarray) -> np.ndarray:
    """Single-precision coordinates as the decimals that were meant, such as 0.1."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values.astype(float)


def _degrees(array: "xr.DataArray", axis: Axis) -> "xr.DataArray | None":
    """Its latitudes or longitudes, where they are kept apart from its dimensions."""
    for key, each in array.coords.items():
        said = (str(text).lower() for text in (key, *map(each.attrs.get, ("units", "standard_name"))))
        if key not in array.dims and each.size > 1 and any(re.fullmatch(DEGREES[axis], text) for text in said):
            return each
    return None


def with_plain_coordinates(array: "xr.DataArray", axes: list[Axis | None]) -> "xr.DataArray":
    """Latitudes and longitudes that each vary along one dimension become its coordinate."""
    plain = {}
    for axis in DEGREES:
        dimension, degrees = array.dims[axes.index(axis)] if axis in axes else None, _degrees(array, axis)
        if degrees is None or dimension not in degrees.dims or array[dimension].attrs:
            return array
        degrees = degrees.isel(dict.fromkeys(degrees.dims[:-2], 0))
        along = np.moveaxis(degrees.values, degrees.dims.index(dimension), 0).reshape(array.sizes[dimension], -1)
        if not np.ptp(along, axis=1).max() <= np.ptp(along) / len(along) / 100:
            return array
        plain[dimension] = (dimension, along[:, 0], {"units": "degrees_north" if axis == "row" else "degrees_east"})
    return _closing_like(array.assign_coords(plain), array)


def in_one_piece(array: "xr.DataArray", axes: list[Axis | None]) -> tuple["xr.DataArray", int]:
    """Longitudes such as 0, 1, 2, 358, 359, turned to start at 358; and the column that was."""
    dimension = array.dims[axes.index("column")] if "column" in axes else None
    if dimension not in array.coords or array[dimension].dtype.kind not in "iuf" or array.sizes[dimension] < 3:
        return array, 0
    values = array[dimension].values.astype(float)
    gaps = np.diff(values)
    if not (gaps > 0).all() or not 0 < values[0] + 360 - values[-1] < min(1.5 * np.median(gaps), gaps.max() / 1.5):
        return array, 0
    turn = int(gaps.argmax()) + 1
    return _closing_like(array.isel({dimension: np.roll(np.arange(len(values)), -turn)}), array), turn


def _closing_like(changed: "xr.DataArray", original: "xr.DataArray") -> "xr.DataArray":
    changed.set_close(original.close)
    return changed


def corners_of(array: "xr.DataArray") -> tuple[float, ...] | None:
    """The latitudes, then the longitudes, of the corners of a curved grid."""
    both = [each for axis in DEGREES if (each := _degrees(array, axis)) is not None and each.ndim >= 2]
    ends = [each[(0,) * (each.ndim - 2)][[0, -1], [0, -1]].values for each in both]
    return tuple(np.ravel(ends).tolist()) if len(both) == 2 else None
