"""Finding the samples in a file or an object, and the meaning of their dimensions."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.layers import TargetLayer
from spatialgan.data.readers import array_files, labelled_files, pictures, rasters
from spatialgan.data.readers.array_files import ArrayFile, as_numpy
from spatialgan.data.readers.base import Axis, Reader, Wanted
from spatialgan.data.readers.labelled import is_dated, labelled_stack, named_axis
from spatialgan.data.readers.opening import open_file
from spatialgan.data.readers.rasters import RasterFile
from spatialgan.data.readers.stacks import Stack, plain_stack
from spatialgan.data.sample_axes import Expected
from spatialgan.data.targets import Categorical
from spatialgan.errors import DataError
from spatialgan.parsing import refuse_stand_in

SAMPLE_SUFFIXES = (".tif", ".tiff", *labelled_files.SUFFIXES, ".npy", ".npz", ".pt")
GENERATED = r"sample|pred|gen|fake|ensemble|forecast|output|member"  # names that tell samples from the truth
NOT_GENERATED = r"true|truth|real$|obs|target|input|mean|std|spread"


def target_layer(dataset: Dataset) -> TargetLayer | None:
    return dataset.observed if isinstance(dataset.observed, TargetLayer) else None


def class_lists(dataset: Dataset) -> list[tuple[int, ...]]:
    """What a band for each class may stand for: the legend, the classes that occur, or all codes from 0."""
    described, target = dataset.described_target, dataset.target
    if not (isinstance(described, Categorical) and isinstance(target, Categorical)):
        return []
    lists = (described.legend, target.legend, range(min(max(target.legend, default=0), limits.CLASSES) + 1))
    return [tuple(sorted(codes)) for codes in lists if len(codes) > 1]


def band_counts(dataset: Dataset) -> Collection[int]:
    """How many bands one member may have."""
    layer = target_layer(dataset)
    in_colour = [3] if layer and layer.paired.source.colours else []
    counts = [len(dataset.bands), *map(len, class_lists(dataset)), *in_colour]
    return counts if dataset.bands else range(1, limits.TARGET_BANDS + 1)


def _expected(dataset: Dataset) -> Expected:
    layer = target_layer(dataset)
    stored_scenes = [len(layer.paired.source.about.scenes.labels)] if layer else []
    sizes: dict[Axis, Any] = {
        "scene": [len(dataset.scenes), *stored_scenes],
        "band": band_counts(dataset),
        "row": [dataset.grid.height],
        "column": [dataset.grid.width],
    }
    return Expected(sizes, dataset.layout.columns_first)


def open_sample_file(path: Path, dataset: Dataset) -> Reader:
    refuse_stand_in(path, DataError)
    suffix = path.suffix.lower()
    if array_files.is_array_file(path):
        files = {name: ArrayFile.open(path, name) for name in array_files.variables_in(path)}
        return _plain(_choose(files, path.name, dataset), path.name, dataset)
    if suffix in labelled_files.SUFFIXES:
        arrays = {name: labelled_files.open_variable(path, name) for name in labelled_files.variables_in(path)}
        return _labelled(_choose(arrays, path.name, dataset), path.name, dataset, from_file=True)
    if suffix not in (*rasters.SUFFIXES, *pictures.SUFFIXES):
        raise DataError(f"{path.name} is not a file of samples; save them as one of {', '.join(SAMPLE_SUFFIXES)}.")
    reader = open_file(path, Wanted())
    if isinstance(reader, RasterFile):
        # Three or four samples of bytes are labelled as colours by GDAL, and a sample of 0 is no gap.
        about = replace(reader.about, picture=reader.about.picture and suffix in pictures.SUFFIXES)
        return replace(reader, about=about, ignore_nodata=about.nodata == 0)
    return reader


def open_sample_object(samples: Any, name: str, dataset: Dataset) -> Reader:
    if isinstance(samples, Mapping):
        samples = _choose(samples, name, dataset)
    if hasattr(samples, "dims"):
        return _labelled(samples, name, dataset, from_file=False)
    try:
        array = (
            np.stack([as_numpy(each) for each in samples]) if isinstance(samples, list | tuple) else as_numpy(samples)
        )
    except ValueError as error:
        raise DataError("The samples are not arrays of one shape; stack them as (member, ..., row, column).") from error
    return _plain(array, name, dataset)


def _choose(arrays: Mapping[Any, Any], name: str, dataset: Dataset) -> Any:
    """Of several arrays, the samples: not the inputs or the truth that were saved beside them."""

    def likelihood(key: Any) -> tuple[int, ...]:
        return (
            {dataset.grid.height, dataset.grid.width} <= set(arrays[key].shape),
            not re.search(NOT_GENERATED, str(key), re.IGNORECASE),
            math.prod(arrays[key].shape),
            bool(re.search(GENERATED, str(key), re.IGNORECASE)),
            key == dataset.layout.variable,
        )

    best = max(map(likelihood, arrays), default=())
    names = [key for key in arrays if likelihood(key) == best]
    if len(names) != 1:
        raise DataError(f"{name} holds the arrays {', '.join(map(str, names))}; call the one to diagnose 'samples'.")
    return arrays[names[0]]


def mismatch(name: str, shape: object, dataset: Dataset) -> DataError:
    return DataError(f"{name}: the shape is {shape}, and {dataset.name} needs {_expected(dataset)}.")


def _plain(array: Any, name: str, dataset: Dataset) -> Stack:
    readings = list(_expected(dataset).plain_readings(array.shape))
    if not readings:
        raise mismatch(name, array.shape, dataset)
    if len(readings) > 1 and (codes := class_lists(dataset)):
        # As many members as classes: members hold codes, and probabilities or colours do not.
        first = np.asarray(array[(slice(0, 1),) + (slice(None),) * (len(array.shape) - 1)])
        if not np.isin(first[np.isfinite(first)], np.concatenate(codes)).all():
            readings = [axes for axes in readings if "band" in axes and array.shape[axes.index("band")] > 1] or readings
    return plain_stack(array, name, Wanted(axes=readings[0]), array.dtype, lazy=isinstance(array, ArrayFile))


def _labelled(array: Any, name: str, dataset: Dataset, from_file: bool) -> Stack:
    own = {coordinate.name: axis for axis, coordinate in dataset.layout.coordinates.items()}
    named = [own.get(each) or named_axis(array, each) for each in array.dims]
    certain: set[Axis] = set()
    for at, dimension in enumerate(array.dims):
        labelled = dimension in array.coords and (is_dated(array[dimension]) or array[dimension].dtype.kind in "OU")
        if named[at] == "scene" and labelled and len(dataset.scenes) > 1:
            certain.add("scene")
        elif named[at] == "scene" and dimension not in own and (named.count("scene") > 1 or "member" not in named):
            named[at] = "member" if str(dimension).startswith("sample") else named[at]
        elif named[at] in ("row", "column") and dimension in array.coords and dataset.grid.located:
            certain.add(named[at] or "row")
    axes = _expected(dataset).named_reading(array.shape, named, certain)
    if axes is None:
        raise mismatch(name, dict(array.sizes), dataset)
    return labelled_stack(array, name, Wanted(), from_file, axes)
