"""Cells in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spatialgan.data.windows import Window, cut


@dataclass(frozen=True)
class Scene:
    """Every array ends in (rows, columns); a stack of tiles has one more axis in front."""

    covariates: np.ndarray  # (covariates, rows, columns), physical units or class codes, NaN for no data
    target: np.ndarray  # (bands, rows, columns), NaN where unobserved; no bands if there is no target
    inside: np.ndarray  # in the region, with every covariate present
    forbidden: np.ndarray
    area: np.ndarray  # relative to the grid's middle cell
    position: np.ndarray  # each cell's number on the grid, row by row; it means nothing beyond the grid

    @cached_property
    def valid(self) -> np.ndarray:
        """Inside and, if there is a target, observed."""
        return self.inside & np.isfinite(self.target).all(-3)

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.valid & ~self.forbidden

    @cached_property
    def total(self) -> np.ndarray:
        """The sum of the bands, and 0 where the cell is not valid. It is an amount only for counts."""
        return np.where(self.valid, self.target.sum(-3), np.float32(0))

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, part.name) for part in fields(self)]

    def __getitem__(self, index: Any) -> "Scene":
        return Scene(*(cells[index] for cells in self.arrays()))

    def cut(self, window: Window) -> "Scene":
        fills = (np.nan, np.nan, False, False, 1.0, 0)
        return Scene(*(cut(cells, window, fill) for cells, fill in zip(self.arrays(), fills, strict=True)))

    def tiles(self, windows: Sequence[Window]) -> "Scene":
        parts = [self.cut(window).arrays() for window in windows]
        return Scene(*(np.stack(same) for same in zip(*parts, strict=True)))
