"""Writing CF netCDF window by window: one variable, laid out as the target is, behind a dimension of members."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pyproj
import xarray as xr

from spatialgan.data.dataset import Dataset
from spatialgan.data.readers.base import Coordinate
from spatialgan.data.targets import Categorical
from spatialgan.data.windows import Window
from spatialgan.generation.files import Writer, plain_errors, scenes_share_place, stored_place
from spatialgan.generation.output import Output
from spatialgan.generation.sampling import SQUARE
from spatialgan.storage import replacing

MAPPING = "spatial_ref"
DANGLING = ("bounds", "climatology", "_FillValue")  # they would name what is not written, or are the writer's to set


@contextmanager
def netcdf_writer(path: Path, dataset: Dataset, output: Output) -> Iterator[Writer]:
    grid, layout = dataset.grid, dataset.layout
    axes = _axes(dataset, output)
    sizes = {"member": len(output.members), "scene": len(dataset.scenes), "band": len(output.target.bands)}
    sizes |= {"row": grid.height, "column": grid.width}

    def write(window: Window, scene: int, members: np.ndarray) -> None:
        window, members = stored_place(grid, window, members)
        members = members if "band" in axes else members[:, 0]
        places = {"scene": scene, "row": window.slices[0], "column": window.slices[1]}
        with plain_errors(partial, path):
            variable[tuple(places.get(axis, slice(None)) for axis in axes)] = (
                members.swapaxes(-1, -2) if layout.columns_first else members
            )

    with replacing(path) as partial:
        with plain_errors(partial, path):
            frame = _frame(dataset, axes)
            frame.to_netcdf(
                partial, engine="netcdf4", encoding={name: {"_FillValue": None} for name in frame.variables}
            )
            file = netCDF4.Dataset(partial, "a")
        try:
            with plain_errors(partial, path):
                for axis, coordinate in axes.items():
                    if coordinate.name not in file.dimensions:
                        file.createDimension(coordinate.name, sizes[axis])
                variable = file.createVariable(
                    _plain(layout.variable or "samples"),
                    output.dtype,
                    [coordinate.name for coordinate in axes.values()],
                    compression="zlib",
                    complevel=1,
                    chunksizes=[min(sizes[axis], SQUARE) if axis in ("row", "column") else 1 for axis in axes],
                    fill_value=output.nodata,
                )
                # As a coordinate, the mapping leaves the samples as xarray's only variable.
                located = dict.fromkeys(("grid_mapping", "coordinates"), MAPPING) if MAPPING in frame else {}
                variable.setncatts(_attributes(dataset, output) | located)
            yield write
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        with plain_errors(partial, path):
            file.close()


def _axes(dataset: Dataset, output: Output) -> dict[str, Coordinate]:
    """In the order in which they are stored."""
    own: dict[str, Coordinate] = {str(axis): coordinate for axis, coordinate in dataset.layout.coordinates.items()}
    if output.quantiles is None:
        member = Coordinate("member", np.arange(1, output.samples + 1, dtype="int32"), {"standard_name": "realization"})
    else:
        member = Coordinate("statistic", np.array(output.members))
    if any(coordinate.name == member.name for coordinate in own.values()):
        member = member._replace(name=f"generated_{member.name}")
    if output.target.bands != dataset.bands:
        own.pop("band", None)
        own |= {"band": Coordinate("band", np.array(output.target.bands))} if len(output.target.bands) > 1 else {}
    if not scenes_share_place(dataset):
        own |= {"row": Coordinate("y"), "column": Coordinate("x")}
    order = ["scene", "band", *(("column", "row") if dataset.layout.columns_first else ("row", "column"))]
    return {"member": member} | {axis: own[axis] for axis in order if axis in own}


def _frame(dataset: Dataset, axes: dict[str, Coordinate]) -> xr.Dataset:
    """All but the samples. xarray knows how CF writes times and text."""
    grid = dataset.grid
    coordinates = {
        name: (name, values, {key: value for key, value in attributes.items() if key not in DANGLING})
        for name, values, attributes in axes.values()
        if values is not None
    }
    about = {"Conventions": "CF-1.11", "source": f"spatialgan {version('spatialgan')}"}
    frame = xr.Dataset(coords=coordinates, attrs=about | {"comment": "Generated samples, not observations."})
    if grid.crs and scenes_share_place(dataset):
        mapping = pyproj.CRS.from_wkt(grid.crs.to_wkt()).to_cf()
        if axes["row"].values is None:  # a turned grid has no coordinate along each axis
            stored = grid.flipped() if grid.south_up else grid
            mapping["GeoTransform"] = " ".join(map(repr, stored.transform.to_gdal()))
        frame[MAPPING] = ((), np.int32(0), mapping)
    return frame


def _attributes(dataset: Dataset, output: Output) -> dict[str, Any]:
    target, attributes = output.target, dict(dataset.layout.attributes)
    if not attributes.keys() & {"long_name", "standard_name"}:
        attributes["long_name"] = "generated samples"
    if target.units:
        attributes["units"] = target.units
    if isinstance(target, Categorical):
        codes = sorted(target.legend)
        attributes["flag_values"] = np.array(codes, output.dtype)
        attributes["flag_meanings"] = " ".join(_plain(target.legend[code]) for code in codes)
    return attributes


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+@-]+", "_", name).strip(".+@-") or "_"
