"""Splitting a covariate into levels: its classes, or bins of about equal area."""

from dataclasses import dataclass

import numpy as np

from spatialgan.data.dataset import Covariate

CONTINUOUS_LEVELS = 8
SAMPLED_VALUES = 200_000


@dataclass(frozen=True)
class Levels:
    covariate: Covariate
    values: np.ndarray  # each level's class code, or its median
    edges: np.ndarray  # a value belongs above every edge that it reaches

    def __len__(self) -> int:
        return len(self.values)

    @property
    def labels(self) -> tuple[str, ...]:
        labels = [self.covariate.label(value) for value in self.values]
        for digits in () if self.covariate.categorical else range(4, 9):  # kelvins differ only in their fourth
            labels = labels if len(set(labels)) == len(labels) else [f"{value:,.{digits}g}" for value in self.values]
        return tuple(
            f"{label} ({value:.8g})" if labels.count(label) > 1 else label
            for label, value in zip(labels, self.values, strict=True)
        )

    def of(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's level. Values that were never seen take a neighbouring one."""
        return np.searchsorted(self.edges, cells, "right").astype(np.int16)


def find_levels(covariate: Covariate, cells: np.ndarray, count: int = CONTINUOUS_LEVELS) -> Levels:
    """Levels for a flat array of values. A value that many cells share, such as 0% water, gets a level of its own."""
    if not covariate.categorical:
        cells = cells[:: len(cells) // SAMPLED_VALUES + 1]
    distinct, shares = np.unique(cells, return_counts=True)
    if covariate.categorical or len(distinct) <= count:
        return Levels(covariate, distinct, distinct[1:])
    common = shares >= len(cells) / count
    # Capping the common values leaves the rest enough levels to show a shape.
    cap = shares[~common].sum() / max(count - common.sum(), 1)
    weights = np.where(common, cap, shares)
    bins = ((np.cumsum(weights) - weights / 2) / weights.sum() * count).astype(int)
    starts = np.flatnonzero((np.diff(bins, prepend=-1) > 0) | common | np.roll(common, 1))
    before = np.cumsum(shares) - shares
    middles = (before[starts] + np.append(before[starts[1:]], len(cells))) / 2
    return Levels(covariate, distinct[np.searchsorted(before, middles, "right") - 1], distinct[starts[1:]])
