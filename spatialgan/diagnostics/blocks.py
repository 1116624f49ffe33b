"""Resampling by spatial blocks, since neighbouring cells are not independent."""

import math

import numpy as np

from spatialgan.data.windows import block_sum

FEWEST_BLOCKS, MOST_BLOCKS = 30, 400
NEIGHBOUR_CORRELATION = 0.15


def choose_block_side(residual: np.ndarray, used: np.ndarray, least: float = 1) -> int:
    """The smallest side at which neighbouring blocks' residuals are nearly unrelated, while enough blocks remain."""
    largest = max(2, int(math.sqrt(used.sum() / FEWEST_BLOCKS)))
    side = min(largest, max(4, math.ceil(least), math.ceil(math.sqrt(used.sum() / MOST_BLOCKS))))
    while side < largest and _neighbour_correlation(block_sum(residual, side)) > NEIGHBOUR_CORRELATION:
        side = min(largest, math.ceil(side * 1.3))
    return side


def _neighbour_correlation(sums: np.ndarray) -> float:
    first = np.concatenate([sums[1:].ravel(), sums[:, 1:].ravel()])
    second = np.concatenate([sums[:-1].ravel(), sums[:, :-1].ravel()])
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def resampling_weights(blocks: int, resamples: int, seed: int) -> np.ndarray:
    """(resamples, blocks): how often each block is drawn, with replacement."""
    return np.random.default_rng(seed).multinomial(blocks, np.full(blocks, 1 / blocks), resamples).astype(float)


def interval(replicates: np.ndarray, level: float) -> tuple[float, float]:
    low, high = np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)
