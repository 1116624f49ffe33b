"""From a dataset file to a `Dataset`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from spatialgan.data import paths
from spatialgan.data.assembly import assemble
from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.layers import AlignedLayer, Frame, Layer, Paired, PolygonLayer
from spatialgan.data.readers.base import TABLE_SUFFIXES, Reader, Wanted
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES, WORLD_SUFFIXES, open_file, open_folder
from spatialgan.data.source import Source
from spatialgan.data.spec import DatasetSpec, TargetSpec
from spatialgan.data.targets import Count
from spatialgan.data.variables import Legend, single_band
from spatialgan.errors import DataError
from spatialgan.parsing import read_toml
from spatialgan.storage import fingerprint

DEMO, DEMO_DOWNSCALING = "demo", "demo-downscaling"
BUILT_IN = (DEMO, DEMO_DOWNSCALING)
VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".zip", ".shp")
POINT_SUFFIXES = (*TABLE_SUFFIXES, *VECTOR_SUFFIXES)
SIDECAR_SUFFIXES = (".prj", ".dbf", ".shx", ".cpg", *WORLD_SUFFIXES)


class Pairs(Protocol):
    """A PyTorch `Dataset`, or a list, of (condition, target)."""

    def __getitem__(self, index: int, /) -> Any: ...


DatasetLike = Dataset | str | Path | Pairs


def load_dataset(source: DatasetLike, confined: bool = False) -> Dataset:
    """Open a dataset file, "demo" or "demo-downscaling", or a PyTorch `Dataset` of (condition, target) pairs.

    If `confined`, a dataset file may name only files in its folder.
    """
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | Path):
        from spatialgan.data.arrays import dataset_from_pairs

        return dataset_from_pairs(source)
    if str(source) in BUILT_IN:
        from spatialgan.data.town import town
        from spatialgan.data.valley import valley

        return town() if str(source) == DEMO else valley()
    path = Path(source).expanduser()
    if path.exists() and path.suffix.lower() in (*GRIDDED_SUFFIXES, *VECTOR_SUFFIXES, ".csv"):
        raise DataError(f"{path.name} is not a dataset file; give the .toml file that lists your rasters.")
    if path.is_dir():
        path /= "dataset.toml"
    dataset = build_dataset(read_toml(path, DatasetSpec, DataError), path.absolute().parent, confined)
    return replace(dataset, source=str(path), files=(path.absolute(), *dataset.files))


@dataclass
class _Files:
    located: dict[str, paths.Files]
    readers: dict[str, Reader] = field(default_factory=dict)
    legends: dict[str, Legend] = field(default_factory=dict)

    def one(self, path: str) -> Path:
        if len(self.located[path]) > 1:
            raise DataError(f"{path} names {len(self.located[path]):,} files, and only rasters can be many; name one.")
        return next(iter(self.located[path].values()))

    def open(self, path: str, wanted: Wanted) -> Reader:
        files = self.located[path]
        self.readers[path] = open_folder(files, path, wanted) if "*" in path else open_file(files[""], wanted)
        return self.readers[path]

    def is_gridded(self, path: str) -> bool:
        return next(iter(self.located[path].values())).suffix.lower() not in POINT_SUFFIXES

    def legend(self, path: str | None) -> Legend:
        if path and path not in self.legends:
            from spatialgan.data.readers.legends import read_legend_with_colours

            self.legends[path] = Legend(*read_legend_with_colours(self.one(path)))
        return self.legends[path] if path else Legend()


def build_dataset(spec: DatasetSpec, folder: Path, confined: bool = False) -> Dataset:
    named = list(dict.fromkeys(spec.paths()))
    store = _Files({name: paths.locate(name, folder, confined, named) for name in named})
    dataset = assemble(spec, store, store.is_gridded)
    hashes, sidecars = {}, []
    for name, files in store.located.items():
        about = store.readers[name].about if name in store.readers else None
        hashes[name] = paths.content_hash(files, bool(about and len(about.scenes.labels) > 1))
        sidecars += paths.sidecars(files, about.sidecars if about else ())

    if spec.target and spec.target.path and not dataset.observed:
        dataset = _with_points(dataset, store.one(spec.target.path), spec.target)
    polygons: dict[str, Any] = {
        role: _polygons(store.one(part.path), part.layer, dataset.frame)
        for role, part in (("region", spec.region), ("forbidden", spec.forbidden))
        if part and part.path and not store.is_gridded(part.path)
    }
    name = spec.name or folder.name
    return replace(
        dataset,
        name=name,
        fingerprint=fingerprint(name, spec.identity(), *hashes.values(), *paths.sidecar_hashes(sidecars)),
        file_hashes=hashes,
        files=(*(path for files in store.located.values() for path in files.values()), *sidecars),
        **polygons,
    )


def _with_points(dataset: Dataset, path: Path, spec: TargetSpec) -> Dataset:
    from spatialgan.data.readers.counted_points import counted_points

    if spec.kind not in (None, "count") or spec.legend:
        raise DataError(
            f'{path.name} holds points, which are counted in each cell; set kind = "count", or give a raster.'
        )
    if len(dataset.scenes) > 1:
        raise DataError(
            f"The covariates have {len(dataset.scenes):,} scenes, and the points in {path.name} are one; "
            "choose a scene with 'band'."
        )
    points = counted_points(path, spec, dataset.grid)
    target = Count(points.bands, spec.units)
    notes = (*dataset.opening_notes, *points.notes)
    return replace(dataset, observed=points.layer, described_target=target, dropped=points.dropped, opening_notes=notes)


def _polygons(path: Path, layer: str | None, frame: Frame) -> Layer:
    from spatialgan.data.readers.vectors import read_polygons

    return PolygonLayer(frame, read_polygons(path, layer, frame.grid, must_overlap=frame.at(0) is frame.grid))


def mask_layer(path: Path, grid: Grid) -> Layer:
    """Polygons, or the non-zero cells of a raster."""
    if not path.is_file():
        raise DataError(f"The file {path} does not exist.")
    if path.suffix.lower() in VECTOR_SUFFIXES:
        return _polygons(path, None, Frame(grid))
    source = single_band(Source(open_file(path, Wanted(third_axis="band"))))
    return AlignedLayer(Paired(source), Frame(grid), categorical=True, is_mask=True)
