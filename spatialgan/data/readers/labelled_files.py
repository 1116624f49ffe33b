"""Opening netCDF, HDF5, Zarr and GRIB through xarray, so that no file runs code or reaches for another."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spatialgan.data.readers.array_files import zarr_arrays
from spatialgan.data.readers.stacks import choose_variable
from spatialgan.errors import DataError, first_line

if TYPE_CHECKING:
    import xarray as xr

FORMATS = {
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), "netCDF"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "HDF5"),
    **dict.fromkeys((".grib", ".grib2", ".grb", ".grb2"), "GRIB"),
    ".zarr": "Zarr",
}
SUFFIXES = tuple(FORMATS)
BOUNDS = re.compile(r"_(bnds|bounds)$")
PLACING = r"(x|nav_)?(lat(itude)?|lon(g|gitude)?)s?"


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # four libraries, each with errors of its own
        kind = FORMATS.get(Path(name).suffix.lower(), "an array")
        raise DataError(f"{name} cannot be read as {kind}: {first_line(error)}.") from error


def _is_placing(name: str) -> bool:
    return bool(re.fullmatch(PLACING, name.rpartition("/")[2], re.IGNORECASE))


def variables_in(path: Path) -> list[str]:
    """Maps if the file has any, then numbers by scene."""
    with _variables(path) as variables:
        return sorted(variables, key=lambda name: (_is_placing(name), variables[name].ndim < 2))


def open_variable(path: Path, variable: str | None) -> "xr.DataArray":
    """Not yet read, and closed: xarray opens the file again when it is asked for values."""
    with _variables(path) as variables:
        maps = [name for name, array in variables.items() if array.ndim >= 2 and not _is_placing(name)]
        return variables[choose_variable(list(variables) if variable or not maps else maps, variable, path.name)]


@contextmanager
def _variables(path: Path) -> Iterator[dict[str, "xr.DataArray"]]:
    with reading(path.name):
        groups = _groups(path.absolute())
        try:
            variables = {}
            for place, group in groups.items():
                describing = {each.attrs.get(key) for each in group.variables.values() for key in ("bounds", "edges")}
                # HDF5 files, and some netCDF ones, keep coordinates as variables like any other.
                placing = [name for name in group.data_vars if _is_placing(str(name))]
                for name, array in group.data_vars.items():
                    if (
                        array.ndim
                        and array.dtype.kind in "biuf"
                        and not (name in describing or BOUNDS.search(str(name)))
                    ):
                        mapping = str(array.attrs.get("grid_mapping", "")).split(":")[0]
                        mappings = [key for key in (mapping, "spatial_ref", "crs") if key in group.variables]
                        array = array.assign_coords({key: group[key].compute() for key in mappings[:1]})
                        beside = [key for key in placing if key != name and set(group[key].dims) <= set(array.dims)]
                        array = array.assign_coords({key: group[key].variable for key in beside})
                        array.set_close(group.close)
                        variables[f"{place}/{name}".strip("/")] = array
            yield variables
        finally:
            for group in groups.values():
                group.close()


def _groups(path: Path) -> dict[str, "xr.Dataset"]:
    import xarray as xr

    options: dict[str, Any] = {"cache": False, "decode_timedelta": False}
    kind = FORMATS[path.suffix.lower()]
    if kind == "GRIB":
        import cfgrib

        # An index file is a pickle, so none is read or written.
        keys = {"indexpath": "", "errors": "raise"}
        parts = cfgrib.open_datasets(str(path), backend_kwargs=keys, **options)
        valid_times = [part["valid_time"].values for part in parts if "valid_time" in part.coords]
        # Forecasts that follow each other, as ERA5's rain does, are one series. Those that overlap are not.
        if any(each.ndim > 1 for each in valid_times) and all(
            np.unique(each).size == each.size for each in valid_times
        ):
            parts = cfgrib.open_datasets(str(path), backend_kwargs=keys | {"time_dims": ["valid_time"]}, **options)
        names = [name for part in parts for name in part.data_vars]
        apart = len(set(names)) < len(names)
        return {str(number + 1) if apart else "/" * number: part for number, part in enumerate(parts)}
    if kind == "Zarr":
        zarr_arrays(path)  # refuses pickles
        options |= {"engine": "zarr", "consolidated": False}
    else:
        _refuse_linked_hdf5(path)
        options |= {"engine": "h5netcdf", "phony_dims": "sort"} if kind == "HDF5" else {"engine": "netcdf4"}
    groups = xr.open_groups(path, decode_times=False, **options)
    return {place: _with_dates(group) for place, group in groups.items()}


def _with_dates(group: "xr.Dataset") -> "xr.Dataset":
    import xarray as xr

    for name, variable in list(group.coords.items()):
        if since := re.match(r"(month|year)s? since (\d{1,4})-(\d\d?)", str(variable.attrs.get("units"))):
            # Months and years have no fixed length, so xarray refuses them.
            steps = np.floor(variable.values + 1e-3).astype(int) * (12 if since[1] == "year" else 1)
            months = np.datetime64(f"{since[2]:0>4}-{since[3]:0>2}") + steps
            group.coords[name] = (variable.dims, months.astype("M8[s]"))
        elif not str(variable.attrs.get("units")).startswith(("month", "year")):
            dates = xr.coders.CFDatetimeCoder().decode(variable.variable.to_base_variable(), name)
            if dates.dtype != variable.dtype:
                group.coords[name] = dates.load()
    return group


def _refuse_linked_hdf5(path: Path) -> None:
    """netCDF-4 is HDF5, whose variables can live in other files."""
    import h5py

    if not h5py.is_hdf5(path):
        return

    def reaches_out(name: str, link: object) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return isinstance(link, h5py.ExternalLink) or None
        item = file[name]
        return (isinstance(item, h5py.Dataset) and bool(item.is_virtual or item.external)) or None

    with h5py.File(path) as file:
        if file.visititems_links(reaches_out):
            raise DataError(f"{path.name} refers to other files; save it as one self-contained file.")
