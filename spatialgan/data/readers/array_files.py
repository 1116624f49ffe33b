"""Arrays as NumPy and PyTorch save them. Nothing is unpickled, and files are mapped rather than loaded."""

import math
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from spatialgan import limits
from spatialgan.data.readers.stacks import choose_variable
from spatialgan.errors import DataError, first_line

SUFFIXES = (".npy", ".npz", ".pt", ".pth")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError as error:
        raise DataError(f"{path.name} holds more than tensors, and no pickle is run; save only the tensors.") from error
    except (OSError, ValueError, EOFError, RuntimeError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise DataError(f"{path.name} is not a plain array, and no pickle is run; save one of numbers.") from error
        raise DataError(f"{path.name} cannot be read as an array file: {first_line(error)}.") from error


@dataclass(frozen=True)
class ArrayFile:
    """Mapped anew for each read, so that the pages that were read do not add up in memory."""

    path: Path
    variable: str | None
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def open(cls, path: Path, variable: str | None) -> "ArrayFile":
        names = variables_in(path)
        variable = choose_variable(names, variable, path.name) if names != [""] else None
        with _reading(path):
            array = _array(path, variable)
            return cls(path, variable, tuple(array.shape), as_numpy(array[:0] if array.ndim else array).dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        with _reading(self.path):
            return as_numpy(_array(self.path, self.variable)[index])


def as_numpy(values: Any) -> np.ndarray:
    """Of an array, a list or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return np.asarray((values.float() if values.is_floating_point() else values).numpy())
    return np.asanyarray(values)


def variables_in(path: Path) -> list[str]:
    """A file that is one array has the one name ''."""
    with _reading(path):
        match path.suffix.lower():
            case ".npy":
                return [""]
            case ".zarr":
                return list(zarr_arrays(path))
            case ".npz":
                with zipfile.ZipFile(path) as archive:
                    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        return list(_tensors(path))


def _array(path: Path, variable: str | None) -> Any:
    match path.suffix.lower():
        case ".npy":
            return npy.open_memmap(path, "r")
        case ".npz":
            return _member(path, f"{variable}.npy")
        case ".zarr":
            return zarr_arrays(path)[variable or ""]
    return _tensors(path)[variable or ""]


def is_array_file(path: Path) -> bool:
    """Also a Zarr store that names no dimensions, which xarray refuses."""
    if path.suffix.lower() != ".zarr":
        return path.suffix.lower() in SUFFIXES
    with _reading(path):
        arrays = zarr_arrays(path)
    named = (
        "_ARRAY_DIMENSIONS" in each.attrs or getattr(each.metadata, "dimension_names", None) for each in arrays.values()
    )
    return "" in arrays or not any(named)


def zarr_arrays(path: Path) -> dict[str, Any]:
    import zarr

    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Group):
        root = zarr.open_group(path, mode="r", use_consolidated=False)
    members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
    arrays = {name: member for name, member in members if isinstance(member, zarr.Array)}
    for name, array in arrays.items():
        described = {key: value for key, value in array.metadata.to_dict().items() if key != "attributes"}
        if "pickle" in str(described).lower():
            raise DataError(f"In {path.name}, '{name}' is pickled, and no pickle is run; save it as numbers.")
    return arrays


def _member(path: Path, name: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        entry = archive.getinfo(name)
        header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        (shape, fortran, dtype), start = header(member), member.tell()
    if entry.compress_type != zipfile.ZIP_STORED or dtype.hasobject or not shape:
        what = f"A compressed array is unpacked whole (save it with numpy.save instead), and the size of {path.name}'s"
        limits.require_within(math.prod(shape) * dtype.itemsize, limits.COMPRESSED_ARRAY_BYTES, what)
        status = path.stat()
        return _unpacked(path, name, status.st_size, status.st_mtime_ns)
    # numpy.load does not map the members of an archive. They start after their entry's name and extra field.
    with path.open("rb") as file:
        file.seek(entry.header_offset + 26)
        start += entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    return np.memmap(path, dtype, "r", start, shape, "F" if fortran else "C")


@lru_cache(maxsize=4)
def _unpacked(path: Path, name: str, *version: int) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return np.asarray(archive[name])


def _tensors(path: Path) -> dict[str, Any]:
    import torch

    def named(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, torch.Tensor):
            yield name, value
        elif isinstance(value, Mapping | list | tuple):
            for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from named(inner, f"{name}/{key}".lstrip("/"))

    return dict(named(torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path)), ""))
