"""Writing a GeoTIFF window by window. Its bands run member by member, then scene by scene, then band by band."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.windows

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.targets import Categorical
from spatialgan.data.windows import Window
from spatialgan.errors import OutputError
from spatialgan.generation.files import Writer, plain_errors, scenes_share_place, stored_place
from spatialgan.generation.output import Output
from spatialgan.storage import replacing

LAYOUT = {"tiled": True, "blockxsize": 256, "blockysize": 256, "interleave": "band", "bigtiff": "if_safer"}
COMPRESSION = {"compress": "deflate", "zlevel": 1}
MOST_BANDS = limits.SAMPLES * limits.TARGET_BANDS  # the format holds 65,535


@contextmanager
def geotiff_writer(path: Path, dataset: Dataset, output: Output) -> Iterator[Writer]:
    grid = dataset.grid.flipped() if dataset.grid.south_up else dataset.grid
    if grid.uneven:
        raise OutputError(
            "The grid's rows or columns are unevenly spaced, which a GeoTIFF cannot hold; write a .nc file."
        )
    if not scenes_share_place(dataset):
        grid = Grid.unlocated(grid.height, grid.width)
    shape = (len(output.members), len(dataset.scenes), len(output.target.bands))
    if np.prod(shape) > MOST_BANDS:
        raise OutputError(
            f"A GeoTIFF of {np.prod(shape):,} bands is past the limit of {MOST_BANDS:,}; write a .nc file."
        )
    indexes = np.arange(1, np.prod(shape) + 1).reshape(shape)

    def write(window: Window, scene: int, members: np.ndarray) -> None:
        window, members = stored_place(dataset.grid, window, members)
        place = rasterio.windows.Window.from_slices(*window.slices)
        with plain_errors(partial, path):
            raster.write(members.reshape(-1, *members.shape[-2:]), indexes[:, scene].ravel().tolist(), place)

    with replacing(path) as partial, rasterio.Env(GDAL_CACHEMAX=128 * 2**20):
        about = (grid.width, grid.height, indexes.size, grid.crs, grid.transform, output.dtype, output.nodata)
        with plain_errors(partial, path):
            raster = rasterio.open(partial, "w", "GTiff", *about, **LAYOUT, **COMPRESSION)
        with raster:
            raster.descriptions = output.layer_names(dataset.scenes)
            if output.target.units:
                raster.units = (output.target.units,) * raster.count
            if isinstance(output.target, Categorical):
                raster.update_tags(**{f"CLASS_{code}": label for code, label in output.target.legend.items()})
            yield write
        with plain_errors(partial, path):
            _require_whole(partial)


def _require_whole(written: Path) -> None:
    """GDAL only logs a full disk when it closes a file, so every block is looked for."""
    length = written.stat().st_size
    with rasterio.open(written) as raster:
        for band in raster.indexes:
            for (row, column), _ in raster.block_windows(band):
                start, size = (
                    int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not size or start + size > length:
                    raise OSError("the disk seems to be full")
