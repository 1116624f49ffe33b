"""A data set from objects in memory: arrays, tensors, xarray objects, or a PyTorch `Dataset` of pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from spatialgan.data.assembly import assemble
from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.paths import HASHED_BYTES
from spatialgan.data.readers.array_files import as_numpy
from spatialgan.data.readers.base import Reader, Wanted
from spatialgan.data.readers.labelled import labelled_stack
from spatialgan.data.readers.pairs import PairPart, SeededPairs
from spatialgan.data.readers.stacks import plain_stack
from spatialgan.data.source import Source
from spatialgan.data.spec import DatasetSpec
from spatialgan.data.targets import Categorical, TargetKind
from spatialgan.data.variables import Legend
from spatialgan.errors import DataError
from spatialgan.parsing import validated
from spatialgan.storage import fingerprint

TARGET, FORBIDDEN, REGION = "the target array", "the forbidden array", "the region array"
HASHED_SCENES = 8  # of what is too large to read whole


@dataclass(frozen=True)
class _Objects:
    objects: Mapping[str, Any]
    legends: Mapping[str, Mapping[int, str]]

    def open(self, path: str, wanted: Wanted) -> Reader:
        values = self.objects[path]
        if hasattr(values, "dims"):
            return labelled_stack(values, path, wanted, from_file=False)
        if isinstance(values, PairPart):
            return plain_stack(values, path, replace(wanted, axes=values.axes), np.dtype(np.float32))
        array = as_numpy(values)
        # A copy, so that the caller may go on changing the array.
        return plain_stack(array.copy() if array.nbytes <= HASHED_BYTES else array, path, wanted, array.dtype)

    def legend(self, path: str | None) -> Legend:
        return Legend(dict(self.legends[path])) if path else Legend()


def dataset_from_arrays(
    covariates: Mapping[str, Any],
    target: Any = None,
    *,
    kind: TargetKind | None = None,
    units: str | None = None,
    classes: Mapping[int, str] | None = None,
    legends: Mapping[str, Mapping[int, str]] | None = None,
    forbidden: Any = None,
    region: Any = None,
    attributes: Sequence[str] | None = None,
    axes: Sequence[str] | None = None,
    name: str = "Arrays",
    transform: Affine | None = None,
    crs: CRS | None = None,
) -> Dataset:
    """Arrays, tensors or xarray objects, north up unless they have coordinates, with NaN for no data.

    A covariate is ([scene,] row, column), (scene, band, row, column) or one number a scene; a smaller one is coarser.
    It is categorical if `legends` has an entry for it, which may be empty. The target is `([scene,] [band,] row,
    column)`, or the name of one of `covariates`, which may be an `xarray.Dataset`. Three dimensions are scenes if a
    covariate has scenes, and otherwise bands, unless `axes` names them. `attributes` names the target's bands, and
    `classes` its classes.
    """
    legends = legends or {}
    if isinstance(target, str):
        if target not in covariates:
            raise DataError(f"There is no variable '{target}' among {', '.join(map(str, covariates))}.")
        covariates, target = {key: each for key, each in covariates.items() if key != target}, covariates[target]
    if not isinstance(covariates, Mapping) or not len(covariates):
        raise DataError("A data set needs covariates, as a mapping from names to arrays.")
    if unknown := set(legends) - set(covariates):
        raise DataError(f"There is a legend for '{unknown.pop()}', but the covariates are {', '.join(covariates)}.")
    objects = {f"the array '{key}'": values for key, values in covariates.items()}
    listed: list[dict[str, Any]] = []
    for key, (path, values) in zip(covariates, objects.items(), strict=True):
        part: dict[str, Any] = {"name": str(key), "path": path, "kind": "continuous"}
        part |= {"kind": "categorical", "legend": key} if key in legends else {}
        bands = _band_count(values, path)
        listed += (
            [part] if bands == 1 else [part | {"name": f"{key}_{band}", "band": band} for band in range(1, bands + 1)]
        )
    described: dict[str, Any] = {"name": name, "covariates": listed}
    for section, path, values in (
        ("target", TARGET, target),
        ("forbidden", FORBIDDEN, forbidden),
        ("region", REGION, region),
    ):
        if values is not None:
            objects[path], described[section] = values, {"path": path}
    if target is not None:
        plain = not hasattr(target, "dims") and len(np.shape(target)) == 3 and kind != "categorical" and not classes
        if plain and not axes and all(len(np.shape(each)) == 2 for each in covariates.values()):
            axes = ("band", "row", "column")
        described["target"] |= {"kind": kind, "units": units, "axes": axes, "legend": TARGET if classes else None}
    spec = validated(DatasetSpec, described, "The arrays", DataError)

    def locate(grid: Grid) -> Grid:
        return Grid(grid.height, grid.width, transform or grid.transform, crs) if transform or crs else grid

    dataset = assemble(spec, _Objects(objects, {**legends, TARGET: classes or {}}), lambda path: True, locate)
    if dataset.described_target and attributes:
        if len(attributes) != len(dataset.bands):
            raise DataError(f"The target has {len(dataset.bands)} band(s), and {len(attributes)} names were given.")
        dataset = replace(dataset, described_target=replace(dataset.described_target, bands=tuple(attributes)))
    return replace(dataset, fingerprint=_fingerprint(dataset, forbidden is not None, region is not None))


def dataset_from_pairs(pairs: Any, *, names: Sequence[str] | None = None, **options: Any) -> Dataset:
    """A PyTorch `Dataset`, or a list, of (condition, target), read an item at a time. Each item is one scene.

    Both are ([band,] row, column); the condition may also be a mapping of such arrays and of numbers. `names` are its
    bands', by default band_1, band_2 and so on. `options` are those of `dataset_from_arrays`.
    """
    seeded = SeededPairs.of(pairs)
    covariates = seeded.covariates()
    if names and len(names) != len(covariates):
        raise DataError(f"The condition has {len(covariates)} band(s), and {len(names)} names were given.")
    named = dict(zip(names or covariates, covariates.values(), strict=True))
    options.setdefault("name", type(pairs).__name__)
    return dataset_from_arrays(named, seeded.target(), **options)


def _band_count(values: Any, path: str) -> int:
    if isinstance(values, PairPart) or len(np.shape(values)) < 3:
        return 1
    if hasattr(values, "dims"):
        return len(labelled_stack(values, path, Wanted(third_axis="scene"), from_file=False).about.bands)
    array = as_numpy(values)
    return len(plain_stack(array, path, Wanted(third_axis="scene"), array.dtype).about.bands)


def _fingerprint(dataset: Dataset, has_forbidden: bool, has_region: bool) -> str:
    def content(source: Source) -> bytes:
        about = source.about
        scenes = np.arange(len(about.scenes.labels))
        small = 4 * math.prod([about.grid.cells, len(about.bands), len(scenes)]) <= HASHED_BYTES
        if len(scenes) == 1:
            return source.reader.raster(0).read(about.grid.whole).tobytes()
        if not small or isinstance(getattr(source.reader, "array", None), PairPart):
            scenes = np.unique(np.linspace(0, scenes[-1], HASHED_SCENES).astype(int))
        parts = (source.reader.raster(int(scene)).read(about.grid.whole).tobytes() for scene in scenes)
        return fingerprint(repr(about.scenes), *map(fingerprint, parts)).encode()

    contents = [content(source) for source in dataset.sources]
    observed = contents.pop(0) if dataset.observed else b""
    forbidden = contents.pop() if has_forbidden else b""
    region = [contents.pop()] if has_region else []
    target = dataset.described_target
    kind = [target.kind] if target and target.kind != "count" else []
    labels = [repr(target.legend)] if isinstance(target, Categorical) else []
    described = repr((dataset.name, dataset.grid, dataset.covariates, dataset.bands))
    return fingerprint(described, *contents, observed, forbidden, *region, *kind, *labels)
