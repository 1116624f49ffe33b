"""GeoTIFF, ASCII grids and georeferenced pictures, through GDAL."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from spatialgan import limits
from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import About, Raster, Wanted, as_cells
from spatialgan.errors import DataError, first_line

# Formats that cannot name other files. A virtual raster called .tif is refused because VRT is not among them.
DRIVERS = ["GTiff", "AAIGrid", "PNG", "JPEG"]
SUFFIXES = (".tif", ".tiff", ".asc")
COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


@contextmanager
def _opened(path: Path, **settings: str) -> Iterator[DatasetReader]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=64 * 2**20, **settings), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with DatasetReader(str(path), driver=DRIVERS) as source:
                # GDAL would open whatever this tag names, with any driver, as soon as a mask is read.
                if source.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                    raise DataError(f"{path.name} refers to another file for its overviews; save it without that link.")
                yield source
    except RasterioError as error:
        cause = first_line(error.__cause__ or error).replace(str(path), path.name)
        raise DataError(f"{path.name} cannot be read as a GeoTIFF, ASCII grid or picture: {cause}.") from error


@dataclass(frozen=True)
class RasterFile:
    path: Path
    about: About
    bands: tuple[int, ...]
    alpha: int | None
    ignore_nodata: bool

    @classmethod
    def open(cls, path: Path, wanted: Wanted, in_folder: bool = False) -> "RasterFile":
        path = path.absolute()
        with _opened(path) as source:
            limits.require_within(source.height * source.width, limits.CELLS, f"The number of cells in {path.name}")
            limits.require_within(source.count, limits.BANDS, f"The number of bands in {path.name}")
            if not source.count or "complex" in source.dtypes[0]:
                raise DataError(f"{path.name} holds no band of real numbers.")
            if wanted.band and wanted.band > source.count:
                raise DataError(f"{path.name} has {source.count} band(s), so there is no band {wanted.band}.")
            alpha = _alpha_band(source)
            bands = (wanted.band,) if wanted.band else tuple(band for band in source.indexes if band != alpha)
            first, grid = bands[0] - 1, _grid_of(source, path.name)
            # GDAL calls any three bands of bytes red, green and blue, so in a map that says little.
            picture = source.driver in ("PNG", "JPEG") or (source.colorinterp[:3] == COLOURS and not grid.located)
            about = About(
                path.name,
                grid,
                tuple(source.descriptions[band - 1] or f"band {band}" for band in bands),
                picture=picture,
                classified=source.colorinterp[0] == ColorInterp.palette,
                dtype=source.dtypes[first],
                nodata=source.nodatavals[first],
                packing=(source.scales[first], source.offsets[first]),
                attributes={"units": source.units[first]} if source.units[first] else {},
                sidecars=() if in_folder else tuple(name for name in source.files[1:] if not name.endswith(".ovr")),
            )
        return cls(path, about, bands, None if alpha == wanted.band else alpha, wanted.ignore_nodata)

    def raster(self, scene: int) -> Raster:
        return Raster(self.about.name, self.about.grid, self._stored)

    def _stored(self, rows: slice, columns: slice) -> np.ndarray:
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        # Working out the CRS is most of the cost of opening a tile. PAM, the .aux.xml file, may hold the nodata value.
        with _opened(self.path, GDAL_GEOREF_SOURCES="PAM") as source:
            raw = source.read(self.bands, window=window)
            cells = as_cells(raw)
            flags, nodata, scales, offsets = source.mask_flag_enums, source.nodatavals, source.scales, source.offsets
            for values, stored, band in zip(cells, raw, self.bands, strict=True):
                if (scales[band - 1], offsets[band - 1]) != (1, 0):
                    values[:] = np.where(np.isnan(values), np.nan, stored * scales[band - 1] + offsets[band - 1])
                # GDAL's mask follows only one of nodata, mask band and alpha band; a file may have several.
                own = flags[band - 1]
                if own == [MaskFlags.per_dataset] or (MaskFlags.nodata in own and not self.ignore_nodata):
                    values[source.read_masks(band, window=window) == 0] = np.nan
                if MaskFlags.nodata not in own and nodata[band - 1] is not None and not self.ignore_nodata:
                    values[stored == nodata[band - 1]] = np.nan
            if self.alpha:
                cells[:, source.read(self.alpha, window=window) == 0] = np.nan
        return cells


def _alpha_band(source: DatasetReader) -> int | None:
    """GDAL labels the fourth of any four bands of bytes as alpha, so the label counts only if the band is a mask."""
    if ColorInterp.alpha not in source.colorinterp:
        return None
    band = source.colorinterp.index(ColorInterp.alpha) + 1
    if source.driver != "GTiff" or source.count != 4:
        return int(band)
    sample = source.read(band, out_shape=(min(source.height, 512), min(source.width, 512)))
    shown = sample[sample > 0]
    return int(band) if shown.size and np.isin(shown, (255, 65535)).mean() > 0.5 else None


def _grid_of(source: DatasetReader, name: str) -> Grid:
    transform = source.transform
    if transform == Affine.identity() and not source.crs:
        if source.gcps[0] or source.rpcs:
            raise DataError(f"{name} has only ground control points; warp it onto a grid first, as gdalwarp does.")
        return Grid.unlocated(source.height, source.width)
    if transform.is_degenerate or not np.isfinite(transform[:6]).all():
        raise DataError(f"{name} has cells of no size; its georeferencing is damaged.")
    crs = source.crs if source.crs and (source.crs.is_geographic or source.crs.is_projected) else None
    grid = Grid(source.height, source.width, transform, crs)
    return grid.flipped() if transform.determinant > 0 and transform.e > 0 else grid
