"""Arrays with named dimensions: which is which, and what their values mean, by the CF conventions."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spatialgan import limits
from spatialgan.data.readers.base import About, Axis, Coordinate, SceneKeys, Wanted, numbered_bands
from spatialgan.data.readers.labelled_files import reading
from spatialgan.data.readers.places import corners_of, grid_of, in_one_piece, with_plain_coordinates
from spatialgan.data.readers.stacks import Stack, build_stack, plain_axes, require_axes
from spatialgan.errors import DataError

if TYPE_CHECKING:
    import xarray as xr

NAMES: dict[Axis, str] = {
    "row": r"n?y|yc|j|rows?|h|height|north(ing)?|south_north|(r|n|x|grid_)?lat(itude)?s?",
    "column": r"n?x|xc|i|col(umn)?s?|w|width|east(ing)?|west_east|(r|n|x|grid_)?lon(g|gitude)?s?",
    "scene": r".*times?|t|dates?|days?|months?|years?|step|(scene|sample|tile|chip|patch|image|example)s?|batch|n",
    "band": r"(band|channel|variable|attribute|feature|layer|level|component)s?|c|class(es)?|category|rgb",
    "member": r"(ens(emble)?_?)?members?(_id)?|ens(emble)?|reali[sz]ations?|number|draws?",
}
CF_AXES: dict[Axis, tuple[str, str]] = {  # the axis attribute, and what the units or the standard name match
    "row": ("Y", r"degrees?[_ ]?n(orth)?|(grid_)?latitude|projection_y_.*"),
    "column": ("X", r"degrees?[_ ]?e(ast)?|(grid_)?longitude|projection_x_.*"),
    "scene": ("T", r".* since .*|time"),
    "member": ("E", r"realization"),
}
UNNAMED = r"(phony_)?dim_?\d+"


@dataclass(frozen=True)
class LabelledArray:
    """Gives what xarray decodes, less what lies outside the valid range, which xarray leaves in."""

    array: "xr.DataArray"
    name: str
    from_file: bool
    restored: float | None  # what the missing values really are

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        with reading(self.name):
            values = np.asarray(self.array.variable[index].values)
            if self.from_file:
                self.array.close()
        if self.restored is not None:
            return np.where(np.isnan(values), self.restored, values)
        attributes = self.array.attrs
        ends = attributes.get("valid_range", (attributes.get("valid_min"), attributes.get("valid_max")))
        scale, offset = _packing(self.array)
        for end, side in zip(ends if np.ndim(ends) else (), (-1, 1), strict=False):
            if end is not None and (number := np.asarray(end)).dtype.kind in "iuf":
                packed = number.dtype.kind != "f" and (scale, offset) != (1, 0)
                limit = (number + side / 2) * scale + offset if packed else number
                values = np.where(side * np.sign(scale if packed else 1) * (values - limit) > 0, np.nan, values)
        return values


def _packing(array: "xr.DataArray") -> tuple[float, float]:
    return float(array.encoding.get("scale_factor", 1)), float(array.encoding.get("add_offset", 0))


def is_dated(coordinate: "xr.DataArray") -> bool:
    return _dates(coordinate.values.ravel()[:1]) is not None


def named_axis(array: "xr.DataArray", dimension: Any) -> Axis | None:
    attributes = array[dimension].attrs if dimension in array.coords else {}
    if dimension in array.coords and is_dated(array[dimension]):
        return "scene"
    for axis, (letter, pattern) in CF_AXES.items():
        said = (str(attributes.get(key, "")) for key in ("units", "standard_name"))
        if attributes.get("axis") == letter or any(re.fullmatch(pattern, text, re.IGNORECASE) for text in said):
            return axis
    name = re.sub(r"_?(\d+|hr|lr|fine|coarse)$", "", str(dimension).lower())
    return next((axis for axis, pattern in NAMES.items() if re.fullmatch(pattern, name)), None)


def labelled_axes(array: "xr.DataArray", name: str, wanted: Wanted) -> list[Axis | None]:
    if wanted.axes:
        require_axes(wanted.axes, array.shape, name)
        return list(wanted.axes)
    axes = [named_axis(array, dimension) for dimension in array.dims]
    if not any(axes) and (array.ndim != 3 or all(re.fullmatch(UNNAMED, str(each)) for each in array.dims)):
        return list(plain_axes(array.shape, name, wanted))
    if axes.count("row") > 1:  # a height above the ground
        axes = [None if each == "height" else axis for each, axis in zip(array.dims, axes, strict=True)]
    axes = ["scene" if axis == "member" and "scene" not in axes else axis for axis in axes]
    axes = [
        axis if size > 1 or axis in ("row", "column") else None for axis, size in zip(axes, array.shape, strict=True)
    ]
    unknown = [at for at, size in enumerate(array.shape) if size > 1 and axes[at] in (None, "member")]
    if len(unknown) >= 2 and not {"row", "column"} & set(axes):
        axes[unknown.pop()], axes[unknown.pop()] = "column", "row"
    free: list[Axis] = [axis for axis in ("scene", "band") if axis not in axes]
    if len(unknown) == 1 and len(free) == 2 and "row" in axes and (wanted.band or wanted.third_axis != "scene"):
        free = ["band"]
    for at, axis in zip(unknown, free, strict=False):
        axes[at] = axis
    used = [axis for axis in axes if axis]
    if len(unknown) > len(free) or len(set(used)) < len(used) or ("row" in used) != ("column" in used):
        raise DataError(
            f"{name} has the dimensions {dict(array.sizes)}, which are not ([scene,] [band,] row, column); "
            "name them with 'axes', or select or stack the others first."
        )
    return axes


def labelled_stack(
    array: "xr.DataArray", name: str, wanted: Wanted, from_file: bool, axes: list[Axis | None] | None = None
) -> Stack:
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {array.dtype} values, not real numbers.")
    axes = axes or labelled_axes(array, name, wanted)
    array, turn = in_one_piece(with_plain_coordinates(array, axes), axes)
    sizes = dict(zip(axes, array.shape, strict=True))
    limits.require_within(sizes.get("scene", 1), limits.SCENES, f"The number of scenes in {name}")
    coordinates = {
        axis: Coordinate(str(each), *((array[each].values, dict(array[each].attrs)) if each in array.coords else ()))
        for axis, each in zip(axes, array.dims, strict=True)
        if axis and not re.fullmatch(UNNAMED, str(each))
    }
    for each in sorted(array.coords.values(), key=lambda each: each.name == "valid_time"):
        # A forecast is paired by the time that it is for.
        along = each.dims == (array.dims[axes.index("scene")],) if "scene" in axes else each.size == 1
        dated = "scene" in coordinates and _dates(coordinates["scene"].values) is not None
        if along and _dates(each.values.ravel()) is not None and (each.name == "valid_time" or not dated):
            own = coordinates["scene"].name if "scene" in axes and "scene" in coordinates else str(each.name)
            coordinates["scene"] = Coordinate(own, each.values.ravel())
    bands = coordinates.get("band", Coordinate("")).values
    codes, meanings = np.ravel(array.attrs.get("flag_values", [])), str(array.attrs.get("flag_meanings", "")).split()
    nodata = array.encoding.get("_FillValue", array.encoding.get("missing_value"))
    about = About(
        name,
        replace(grid_of(array, name, coordinates, sizes.get("row", 1), sizes.get("column", 1)), turn=turn),
        tuple(map(str, bands))
        if bands is not None and bands.dtype.kind in "OU"
        else numbered_bands(sizes.get("band", 1)),
        _scene_keys(coordinates.get("scene"), sizes.get("scene", 1)),
        classified=bool(len(codes)),
        legend={int(code): text for code, text in zip(codes, meanings, strict=False) if codes.dtype.kind in "iuf"},
        dtype=np.dtype(array.encoding.get("dtype", array.dtype)).name,
        nodata=None if nodata is None else float(np.ravel(nodata)[0]),
        packing=_packing(array),
        variable=None if array.name is None else str(array.name),
        attributes={
            key: str(array.attrs[key]) for key in ("units", "long_name", "standard_name") if key in array.attrs
        },
        coordinates=coordinates,
        corners=corners_of(array),
    )
    restored = (
        about.nodata * about.packing[0] + about.packing[1] if wanted.ignore_nodata and about.nodata == 0 else None
    )
    stack = build_stack(LabelledArray(array, name, from_file, restored), axes, about, wanted.band, lazy=True)
    # A GRIB file's scenes are separate messages, which gain nothing from being read together.
    return replace(stack, slab=min(stack.slab, 8)) if "GRIB_paramId" in array.attrs else stack


def _dates(values: np.ndarray | None) -> tuple[str, ...] | None:
    if values is not None and values.dtype.kind == "M":
        # Times that were stored as fractions of a day miss the second by a little.
        return tuple(np.datetime_as_string(values + np.timedelta64(500, "ms"), "s").tolist())
    if values is not None and values.size and hasattr(values.flat[0], "strftime"):
        return tuple(value.strftime("%Y-%m-%dT%H:%M:%S") for value in values)
    return None


def _scene_keys(coordinate: Coordinate | None, count: int) -> SceneKeys:
    if coordinate is None or coordinate.values is None or np.array_equal(coordinate.values, np.arange(count)):
        return SceneKeys.numbered(count)
    if dates := _dates(coordinate.values):
        return SceneKeys(dates, "time")
    return SceneKeys(tuple(str(value).removesuffix(".0") for value in coordinate.values.tolist()), "name")
