"""Errors of statistics over cells that are not independent: the jackknife over blocks in space and time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from spatialgan.stats.arithmetic import ratio, sums_by

STRIDES = np.array([2**42, 2**21, 1])  # of a block's key, by scene, row and column


@dataclass(frozen=True)
class Estimate:
    """One or many statistics, each with its standard error and that error's degrees of freedom."""

    value: Any  # numbers, or arrays of one shape
    error: Any
    freedom: Any

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.error[index], self.freedom[index])

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor), self.freedom)

    def allowing_for(self, by_member: np.ndarray) -> "Estimate":
        """Blocks cannot show a rare clump that the data happens to lack, but the statistic of each member can."""
        spread = by_member.std(0, ddof=1) * np.sqrt(1 + 1 / len(by_member)) if len(by_member) > 1 else 0
        return replace(self, error=np.clip(spread, self.error, 2 * self.error))

    def reach(self, level: float) -> np.ndarray:
        return special.stdtrit(self.freedom, (1 + level) / 2) * self.error

    def interval(self, level: float) -> tuple[Any, Any]:
        reach = self.reach(level)
        return self.value - reach, self.value + reach


class BlockSize(NamedTuple):
    side: int  # cells
    length: int = 1  # scenes

    def keys(self, places: np.ndarray) -> np.ndarray:
        """The block of each of (3, cells) scenes, rows and columns."""
        return STRIDES @ (places // np.array([[self.length], [self.side], [self.side]]))


@dataclass(frozen=True)
class Blocks:
    """Cells grouped into the blocks that are left out in turn."""

    numbers: np.ndarray  # each cell's block
    weights: np.ndarray  # how many cells each one stands for
    count: int
    neighbours: np.ndarray  # (2, pairs) of blocks that touch

    @classmethod
    def of(cls, keys: np.ndarray, weights: np.ndarray) -> "Blocks":
        distinct, numbers = np.unique(keys, return_inverse=True)
        return cls(numbers, weights, len(distinct), np.concatenate(_neighbours(distinct), 1))

    def __getitem__(self, cells: np.ndarray) -> "Blocks":
        return replace(self, numbers=self.numbers[cells], weights=self.weights[cells])

    def mean(self, values: np.ndarray) -> Any:
        return values @ self.weights / self.weights.sum()

    def sums(self, *terms: np.ndarray | float) -> np.ndarray:
        """Terms of one shape, (..., cells), to (terms, ..., blocks)."""
        return np.array([sums_by(self.numbers, self.count, term * self.weights) for term in terms])

    def sums_by(self, groups: np.ndarray, count: int, *terms: np.ndarray | float) -> np.ndarray:
        """(cells,) terms to (terms, groups, blocks)."""
        within = replace(self, numbers=groups.astype(int) * self.count + self.numbers, count=count * self.count)
        return within.sums(*terms).reshape(len(terms), count, self.count)

    def improvement(self, saved: np.ndarray) -> "Estimate":
        """The mean signed root of what each block saves, so that one wild block cannot hide a gain everywhere."""
        sums, cells = self.sums(saved, 1.0)
        return self.jackknife(ratio, np.stack([np.sign(sums) * np.sqrt(np.abs(sums)), cells > 0]))

    def jackknife(self, statistic: Callable[..., np.ndarray], sums: np.ndarray) -> Estimate:
        """`statistic` takes each term's totals, with one more axis last, and keeps that axis."""
        totals = sums.sum(-1, keepdims=True)
        values = statistic(*np.concatenate([totals, totals - sums], -1))
        influence = values[..., 1:] - values[..., 1:].mean(-1, keepdims=True)
        squares = np.square(influence)
        # What neighbouring blocks still have in common is added, so that blocks need not be wholly independent.
        shared = 2 * (influence[..., self.neighbours[0]] * influence[..., self.neighbours[1]]).sum(-1)
        # Satterthwaite's rule: where a few blocks make up the error, it is itself poorly known.
        freedom = ratio(3 * squares.sum(-1) ** 2, np.square(squares).sum(-1)).clip(1, max(self.count - 1, 1))
        error = np.sqrt(squares.sum(-1) + shared.clip(0)) if self.count > 1 else np.full(freedom.shape, np.inf)
        return Estimate(values[..., 0], error, freedom)


def _neighbours(distinct: np.ndarray) -> list[np.ndarray]:
    """For sorted keys: the (2, pairs) that follow each other in time, down and across."""
    pairs = []
    for stride in STRIDES:
        after = np.searchsorted(distinct, distinct + stride).clip(max=len(distinct) - 1)
        touching = np.flatnonzero(distinct[after] == distinct + stride)
        pairs.append(np.stack([touching, after[touching]]))
    return pairs


def choose_block_size(
    places: np.ndarray, residuals: np.ndarray, least_side: int, counts: tuple[int, int], correlation: float
) -> BlockSize:
    """Grow blocks in space or time, whichever is more correlated, until neighbours are nearly unrelated.

    Their number stays within `counts` if it can.
    """

    def measured(size: BlockSize) -> tuple[int, dict[str, float]]:
        distinct, numbers = np.unique(size.keys(places), return_inverse=True)
        sums = np.bincount(numbers, residuals)
        in_time, *in_space = _neighbours(distinct)
        pairs = {"length": sums[in_time], "side": sums[np.concatenate(in_space, 1)]}
        return len(distinct), {
            axis: float(ratio(first @ second, math.sqrt((first @ first) * (second @ second))))
            for axis, (first, second) in pairs.items()
            if len(first)
        }

    size = BlockSize(least_side)
    count, alike = measured(size)
    while alike and (count > counts[1] or max(alike.values()) > correlation):
        axis = max(alike, key=lambda axis: alike[axis] + correlation * (axis == "side"))
        grown = size._replace(**{axis: math.ceil(getattr(size, axis) * 1.4)})
        count, alike = measured(grown)
        if count < counts[0]:
            break
        size = grown
    return size
