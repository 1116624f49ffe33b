"""Writing a GeoTIFF window by window."""

from pathlib import Path

import numpy as np
import rasterio
import rasterio.windows

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window
from spatialgan.errors import OutputError
from spatialgan.generation.sampling import NODATA


def create_raster(path: Path, dataset: Dataset, names: tuple[str, ...], dtype: str) -> rasterio.io.DatasetWriter:
    grid = dataset.grid.flipped() if dataset.grid.south_up else dataset.grid
    layout = {"tiled": True, "blockxsize": 256, "blockysize": 256, "interleave": "band", "bigtiff": "if_safer"}
    raster = rasterio.open(
        path,
        "w",
        "GTiff",
        grid.width,
        grid.height,
        len(names),
        grid.crs,
        grid.transform,
        dtype,
        NODATA,
        compress="deflate",
        zlevel=1,
        **layout,
    )
    raster.descriptions = names
    return raster


def write_window(raster: rasterio.io.DatasetWriter, dataset: Dataset, place: Window, bands: np.ndarray) -> None:
    row = place.row
    if dataset.grid.south_up:
        row, bands = dataset.grid.height - place.row - place.height, bands[:, ::-1]
    raster.write(bands, window=rasterio.windows.Window(place.column, row, place.width, place.height))


def require_whole(written: Path, out: Path) -> None:
    """GDAL only logs a full disk when it closes a file, so every block is looked for."""
    with rasterio.open(written) as raster:
        for band in raster.indexes:
            for (row, column), _ in raster.block_windows(band):
                start, size = (
                    int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not size or start + size > written.stat().st_size:
                    raise OutputError(f"Cannot write {out}: the disk seems to be full.")
