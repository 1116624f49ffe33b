"""From a dataset file to a `Dataset`."""

from dataclasses import replace
from pathlib import Path

from spatialgan import limits
from spatialgan.data.crs import crs_name
from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.layers import AlignedRaster, Layer, PolygonLayer, SummedRaster
from spatialgan.data.rasters import RasterFile
from spatialgan.data.spec import DatasetSpec, TargetSpec
from spatialgan.errors import DataError
from spatialgan.parsing import read_toml
from spatialgan.storage import file_hash, fingerprint

DEMO = "demo"
VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".zip", ".shp")
POINT_SUFFIXES = (".csv", ".tsv", ".txt", *VECTOR_SUFFIXES)
SIDECAR_SUFFIXES = (".prj", ".tfw", ".dbf", ".shx", ".cpg")

DatasetLike = Dataset | str | Path


def load_dataset(source: DatasetLike, confined: bool = False) -> Dataset:
    """Open a dataset file, or the built-in town for "demo". If `confined`, it may name only files in its folder."""
    if isinstance(source, Dataset):
        return source
    if str(source) == DEMO:
        from spatialgan.data.town import town

        return town()
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "dataset.toml"
    if path.is_file() and path.suffix.lower() in (".tif", ".tiff", ".nc", ".asc", *VECTOR_SUFFIXES, ".csv"):
        raise DataError(f"{path.name} is not a dataset file; give the .toml file that lists your rasters.")
    spec = read_toml(path, DatasetSpec, DataError)
    return replace(build_dataset(spec, path.absolute().parent, confined), source=str(path))


def build_dataset(spec: DatasetSpec, folder: Path, confined: bool = False) -> Dataset:
    paths = {name: _locate(name, folder, confined) for name in spec.paths()}
    files = [RasterFile.open(paths[each.path], each.band, each.variable).single_band() for each in spec.covariates]
    hashes = {name: file_hash(path) for name, path in paths.items()}
    sidecars = [file_hash(sidecar) for path in paths.values() for sidecar in _sidecars(path)]

    grid, target, attributes, dropped = _target(spec.target, paths, files[0].grid)
    layers = [
        AlignedRaster(file, grid, each.kind == "categorical") for file, each in zip(files, spec.covariates, strict=True)
    ]
    covariates = tuple(
        Covariate(
            each.name, each.kind, _legend(paths.get(each.legend or "")), each.provenance, 1 / layer.pixels_per_side
        )
        for each, layer in zip(spec.covariates, layers, strict=True)
    )
    region, forbidden = (
        mask_layer(paths[part.path], grid, part.band, part.variable, part.layer) if part and part.path else None
        for part in (spec.region, spec.forbidden)
    )
    forbidden_classes = None
    if spec.forbidden and spec.forbidden.covariate:
        forbidden_classes = ([each.name for each in covariates].index(spec.forbidden.covariate), spec.forbidden.classes)
    notes = tuple(
        f"{file.name} has {crs_name(file.grid.crs)} and the grid has {crs_name(grid.crs)}, "
        "so their coordinates were taken to be the same."
        for file in files
        if bool(file.grid.crs) != bool(grid.crs)
    )
    name = spec.name or folder.name
    return Dataset(
        name=name,
        grid=grid,
        covariates=covariates,
        covariate_layers=tuple(layers),
        fingerprint=fingerprint(name, spec.model_dump_json(), *hashes.values(), *sidecars),
        bands=attributes,
        observed=target,
        region=region,
        forbidden=forbidden,
        forbidden_classes=forbidden_classes,
        dropped=dropped,
        notes=notes,
        file_hashes=hashes,
    )


def mask_layer(
    path: Path, grid: Grid, band: int | None = None, variable: str | None = None, layer: str | None = None
) -> Layer:
    """Polygons, or the non-zero cells of a raster."""
    if path.suffix.lower() in VECTOR_SUFFIXES:
        from spatialgan.data.vectors import read_polygons

        return PolygonLayer(grid, read_polygons(path, layer, grid))
    return AlignedRaster(RasterFile.open(path, band, variable).single_band(), grid, categorical=True)


def _locate(name: str, folder: Path, confined: bool) -> Path:
    # Uploads arrive without their folders, so a confined path means the file of that name beside the dataset file.
    path = folder / Path(name).name if confined else folder / Path(name).expanduser()
    if not path.is_file():
        raise DataError(
            f"The dataset file names {name}, which "
            + ("was not uploaded." if confined else f"does not exist in {folder}.")
        )
    return path


def _sidecars(path: Path) -> list[Path]:
    beside = [*(path.with_suffix(suffix) for suffix in SIDECAR_SUFFIXES), Path(f"{path}.aux.xml"), Path(f"{path}.msk")]
    return [sidecar for sidecar in beside if sidecar.is_file()]


def _legend(path: Path | None) -> dict[int, str]:
    if path is None:
        return {}
    from spatialgan.data.legends import read_legend

    return read_legend(path)


def _target(
    spec: TargetSpec | None, paths: dict[str, Path], first: Grid
) -> tuple[Grid, Layer | None, tuple[str, ...], dict[str, float]]:
    """The grid, and on it the target's layer, its attributes and what was dropped."""
    path = paths[spec.path] if spec and spec.path else None
    if spec and path and path.suffix.lower() not in POINT_SUFFIXES:
        return _raster_target(RasterFile.open(path, spec.band, spec.variable), spec)
    grid = replace(first, south_up=False)
    if spec and spec.cell_size:
        if grid.in_degrees and spec.cell_size > min(10, abs(grid.transform.a) * max(grid.width, grid.height)):
            raise DataError(
                f"The first covariate is in degrees, so cell_size must be too, and {spec.cell_size:g} is not."
            )
        grid = grid.coarsened(*(spec.cell_size / side for side in _sides(grid)))
        limits.require_within(grid.cells, limits.CELLS, f"The number of cells of size {spec.cell_size:g}")
    if not (spec and path):
        return grid, None, (), {}
    from spatialgan.data.points import read_points

    points = read_points(path, spec, grid)
    return grid, points.layer, points.attributes, points.dropped


def _raster_target(file: RasterFile, spec: TargetSpec) -> tuple[Grid, Layer, tuple[str, ...], dict[str, float]]:
    limits.require_within(len(file.bands), limits.TARGET_BANDS, f"The number of bands in the target {file.name}")
    if misplaced := [key for key in ("x", "y", "crs", "weight", "category") if getattr(spec, key)]:
        raise DataError(f"The target {file.name} is a raster, so '{misplaced[0]}' does not apply; remove it.")
    attributes = ("count",) if file.band_names == ("band 1",) else file.band_names
    side = _sides(file.grid)[1]
    factor = (spec.cell_size or side) / side
    if abs(factor - round(factor)) > 1e-3 * factor:
        raise DataError(f"To conserve counts, cell_size must be a whole multiple of {file.name}'s cells ({side:g}).")
    if round(factor) == 1:
        return file.grid, file, attributes, {}
    limits.require_within(factor**2, limits.SOURCE_PIXELS_PER_CELL, f"The number of {file.name}'s pixels per cell")
    return file.grid.coarsened(round(factor), round(factor)), SummedRaster(file, round(factor)), attributes, {}


def _sides(grid: Grid) -> tuple[float, float]:
    """A cell's height and width in the units of its coordinates."""
    return replace(grid, crs=None).spacing
