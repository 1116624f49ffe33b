"""A PyTorch `Dataset` of (condition, target) pairs, as arrays that are read an item at a time."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spatialgan.data.readers.array_files import as_numpy
from spatialgan.data.readers.base import Axis
from spatialgan.data.readers.stacks import has_bands_last
from spatialgan.errors import DataError

TARGET_KEYS = ("target", "label", "mask", "y", "hr", "B")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Random crops and flips then give an item the same each time, and the caller's random state is kept."""
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002 - what transforms draw from
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


@dataclass(frozen=True)
class SeededPairs:
    pairs: Any
    _last: dict[int, dict[str | None, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, pairs: Any) -> "SeededPairs":
        if hasattr(pairs, "data_vars") or isinstance(pairs, Mapping | np.ndarray) or hasattr(pairs, "dims"):
            raise DataError("Arrays do not say which is the target; pass them to dataset_from_arrays first.")
        pairs = pairs.dataset if hasattr(pairs, "batch_sampler") else pairs  # a DataLoader
        if not (hasattr(pairs, "__len__") and hasattr(pairs, "__getitem__") and len(pairs)):
            raise DataError(
                f"A data set is a dataset file or a PyTorch Dataset with a length and items, not {pairs!r:.60}."
            )
        return cls(pairs)

    def item(self, index: int) -> dict[str | None, np.ndarray]:
        """The target under None and the condition's parts by name, each (bands, rows, columns)."""
        if (parts := self._last.get(index)) is None:
            with _seeded(index):
                item = self.pairs[index]
            if isinstance(item, Mapping) and (key := next((key for key in TARGET_KEYS if key in item), None)):
                item = {name: each for name, each in item.items() if name != key and hasattr(each, "shape")}, item[key]
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise DataError(
                    f"Item {index} of the PyTorch Dataset is not a (condition, target) pair; wrap it to be."
                )
            condition = item[0] if isinstance(item[0], Mapping) else {"band": item[0]}
            if isinstance(item[0], tuple | list):
                condition = {f"input_{at + 1}": each for at, each in enumerate(item[0])}
            parts = {name: _bands_first(values) for name, values in (*condition.items(), (None, item[1]))}
            self._last.clear()
            self._last[index] = parts
        return parts

    def covariates(self) -> dict[str, "PairPart"]:
        return {
            f"{name}_{band + 1}" if len(cells) > 1 or name == "band" else name: self._part(name, slice(band, band + 1))
            for name, cells in self.item(0).items()
            if name is not None
            for band in range(len(cells))
        }

    def target(self) -> "PairPart":
        return self._part(None, slice(None))

    def _part(self, name: str | None, bands: slice) -> "PairPart":
        return PairPart(self, name, bands, (len(self.pairs), *self.item(0)[name][bands].shape))


def _bands_first(values: Any) -> np.ndarray:
    cells = as_numpy(values)
    if cells.ndim > 3 or cells.dtype.kind not in "biuf":
        raise DataError(f"An item holds {cells.dtype} of shape {cells.shape}; give numbers as ([band,] row, column).")
    if cells.ndim < 2:
        return cells.reshape(-1, 1, 1)
    return np.moveaxis(cells, -1, 0) if has_bands_last(cells.shape) else cells.reshape(-1, *cells.shape[-2:])


@dataclass(frozen=True)
class PairPart:
    pairs: SeededPairs
    name: str | None
    bands: slice
    shape: tuple[int, ...]
    axes: tuple[Axis, ...] = ("scene", "band", "row", "column")

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        cells = self.pairs.item(index[0].start)[self.name][self.bands]
        if cells.shape != self.shape[1:]:
            raise DataError(
                f"Item {index[0].start} has the shape {cells.shape}, and the first {self.shape[1:]}; crop them alike."
            )
        return cells[index[1:]][None]
