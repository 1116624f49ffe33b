"""Opening a raster file safely and reading its own cells in physical units."""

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
from spatialgan.data.windows import Window, cut
from spatialgan.errors import DataError, first_line

# Formats that cannot name other files. A virtual raster called .tif is refused because VRT is not among them.
DRIVERS = ["GTiff", "AAIGrid", "netCDF"]
SUFFIXES = (".tif", ".tiff", ".asc", ".nc")
UNDECLARED_NODATA = 1e30  # fill values such as -3.4e38 often lose their nodata tag


@contextmanager
def _opened(address: str, name: str) -> Iterator[DatasetReader]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=64 * 2**20), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with DatasetReader(address, driver=DRIVERS) as source:
                # GDAL would open whatever this tag names, with any driver, as soon as a mask is read.
                if source.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                    raise DataError(f"{name} refers to another file for its overviews; save it without that link.")
                yield source
    except RasterioError as error:
        cause = first_line(error.__cause__ or error).replace(address, name)
        raise DataError(f"{name} cannot be read as a GeoTIFF, ASCII grid or netCDF file: {cause}.") from error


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

    try:
        with h5py.File(path) as file:
            linked = file.visititems_links(reaches_out)
    except (OSError, KeyError, RuntimeError) as error:
        raise DataError(f"{path.name} is a damaged netCDF file: {first_line(error)}.") from error
    if linked:
        raise DataError(f"{path.name} refers to other files; save it as one self-contained netCDF file or GeoTIFF.")


def variables_in(path: Path) -> list[str]:
    """The variables of a netCDF file that holds several, otherwise nothing."""
    if not path.is_file():
        raise DataError(f"The file {path} does not exist.")
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            _refuse_linked_hdf5(path)
    with _opened(str(path), path.name) as source:
        return [] if source.count else [address.rsplit(":", 1)[1] for address in source.subdatasets]


@dataclass(frozen=True)
class RasterFile:
    name: str
    address: str
    grid: Grid
    bands: tuple[int, ...]
    band_names: tuple[str, ...]
    has_palette: bool

    @classmethod
    def open(cls, path: Path, band: int | None = None, variable: str | None = None) -> "RasterFile":
        address = str(path.absolute())
        if variables := variables_in(path):
            if variable not in variables:
                raise DataError(f"{path.name} holds the variables {', '.join(variables)}; choose one with 'variable'.")
            address = f'NETCDF:"{address}":{variable}'
        with _opened(address, path.name) as source:
            limits.require_within(source.height * source.width, limits.CELLS, f"The number of cells in {path.name}")
            limits.require_within(source.count, limits.BANDS, f"The number of bands in {path.name}")
            if not source.count or "complex" in source.dtypes[0]:
                raise DataError(f"{path.name} holds no band of real numbers.")
            if band and band > source.count:
                raise DataError(f"{path.name} has {source.count} band(s), so there is no band {band}.")
            values = [i for i, use in zip(source.indexes, source.colorinterp, strict=True) if use != ColorInterp.alpha]
            bands = (band,) if band else tuple(values)
            names = tuple(source.descriptions[index - 1] or f"band {index}" for index in bands)
            palette = source.colorinterp[0] == ColorInterp.palette
            return cls(path.name, address, _grid_of(source, path.name), bands, names, palette)

    def single_band(self) -> "RasterFile":
        if len(self.bands) > 1:
            raise DataError(f"{self.name} has {len(self.bands)} bands; choose one with 'band'.")
        return self

    def read(self, window: Window) -> np.ndarray:
        """(bands, rows, columns) float32, north up, scaled, with NaN for no data."""
        shared = window.overlap(self.grid.whole)
        if shared is None:
            return np.full((len(self.bands), window.height, window.width), np.nan, np.float32)
        row = self.grid.height - shared.row - shared.height if self.grid.south_up else shared.row
        stored = ((row, row + shared.height), (shared.column, shared.column + shared.width))
        with _opened(self.address, self.name) as source:
            cells = np.stack([_read_band(source, band, stored) for band in self.bands])
        if self.grid.south_up:
            cells = np.ascontiguousarray(cells[:, ::-1])
        if shared == window:
            return cells
        return cut(cells, window._replace(row=window.row - shared.row, column=window.column - shared.column))


def _read_band(source: DatasetReader, band: int, window: tuple[tuple[int, int], ...]) -> np.ndarray:
    raw = source.read(band, window=window)
    missing = ~(np.abs(raw) < UNDECLARED_NODATA) if raw.dtype.kind == "f" else np.zeros(raw.shape, bool)
    flags = source.mask_flag_enums[band - 1]
    if MaskFlags.all_valid not in flags:
        missing |= source.read_masks(band, window=window) == 0
    # GDAL's mask follows one of nodata, mask band and alpha band; a file may have several.
    if MaskFlags.nodata not in flags and source.nodatavals[band - 1] is not None:
        missing |= raw == source.nodatavals[band - 1]
    if MaskFlags.alpha not in flags and ColorInterp.alpha in source.colorinterp:
        missing |= source.read(source.colorinterp.index(ColorInterp.alpha) + 1, window=window) == 0
    scale, offset = source.scales[band - 1], source.offsets[band - 1]
    with np.errstate(over="ignore"):
        cells = (raw if (scale, offset) == (1, 0) else raw * float(scale) + float(offset)).astype(np.float32)
    cells[missing] = np.nan
    return cells


def _grid_of(source: DatasetReader, name: str) -> Grid:
    transform = source.transform
    if transform == Affine.identity() and not source.crs:
        if source.gcps[0] or source.rpcs:
            raise DataError(f"{name} has only ground control points; warp it onto a grid first, as gdalwarp does.")
        transform = Affine(1, 0, 0, 0, -1, source.height)  # a plain picture: its first row is the top
    if transform.is_degenerate or not np.isfinite(transform[:6]).all():
        raise DataError(f"{name} has cells of no size; its georeferencing is damaged.")
    crs = source.crs if source.crs and (source.crs.is_geographic or source.crs.is_projected) else None
    if crs is None and source.driver == "netCDF" and "degrees_north" in source.tags().values():
        crs = rasterio.CRS.from_epsg(4326)
    grid = Grid(source.height, source.width, transform, crs)
    return grid.flipped() if transform.determinant > 0 and transform.e > 0 else grid
