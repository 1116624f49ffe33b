"""Mutual information between a covariate and the target, against a null that keeps their autocorrelation.

The null shifts the covariate across the target without wrapping. Shifts overlap on different numbers of cells,
so each is standardised by the root of that number.
"""

import math

import numpy as np
from scipy import fft, special

from spatialgan.data.dataset import Covariate
from spatialgan.data.levels import find_levels
from spatialgan.data.windows import block_sum
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio

MOST_CELLS = 250_000
MOST_CLASSES = 24
TARGET_QUANTILES = (0.25, 0.5, 0.75, 0.9)
LEAST_OVERLAP = 0.1


class Signal(Result):
    cells: int  # the side of the squares that were compared
    size: str
    raw_nats: float
    null_nats: float  # what shifted copies reach on average, taken to the full number of cells
    null_high_nats: float
    p_value: float

    @property
    def nats(self) -> float:
        return max(0.0, self.raw_nats - self.null_nats)


def coarsened(
    covariate: Covariate, cells: np.ndarray, target: np.ndarray, valid: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The covariate, the mean target and the validity of squares that are at least half valid."""
    if side == 1:
        return cells, target, valid
    filled = block_sum(valid.astype(np.float32), side)
    if covariate.categorical:
        codes = np.unique(cells[valid])
        coarse = codes[np.argmax([block_sum((valid & (cells == code)).astype(np.int16), side) for code in codes], 0)]
    else:
        coarse = ratio(block_sum(np.where(valid, cells, 0).astype(float), side), filled)
    return coarse, ratio(block_sum(target * valid, side), filled), filled >= side**2 / 2


def _information(joint: np.ndarray) -> np.ndarray:
    """Of (levels, target bins, ...) counts."""
    shares = joint / joint.sum((0, 1)).clip(1)
    return special.entr(shares.sum(0)).sum(0) + special.entr(shares.sum(1)).sum(0) - special.entr(shares).sum((0, 1))


def measure_signal(
    covariate: Covariate, cells: np.ndarray, target: np.ndarray, valid: np.ndarray, shifts: int, seed: int
) -> tuple[float, float, float, float]:
    """The raw information, the null's mean and 95th percentile, and the p-value."""
    rows, columns = (np.flatnonzero(valid.any(axis)) for axis in (1, 0))
    stride = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / MOST_CELLS))
    part = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
    cells, target, valid = cells[part], target[part], valid[part]
    occupied = target[valid & (target > 0)]
    if not occupied.size:
        return 0.0, 0.0, 0.0, 1.0
    levels = find_levels(covariate, cells[valid]).of(cells)
    by_area = np.argsort(-np.bincount(levels[valid], minlength=levels.max() + 1), kind="stable")
    levels = np.argsort(by_area)[levels].clip(max=MOST_CLASSES - 1)  # the rarest classes are pooled
    bins = np.searchsorted(np.unique([0, *np.quantile(occupied, TARGET_QUANTILES, method="lower")]), target)

    # One transform per pair of level and bin gives the joint counts for every shift at once.
    reach = np.array(valid.shape) // 2
    shape = [fft.next_fast_len(int(size), real=True) for size in valid.shape + reach]

    def spectra(codes: np.ndarray) -> list[np.ndarray]:
        return [fft.rfft2((valid & (codes == code)).astype(np.float32), shape) for code in np.unique(codes[valid])]

    tried = np.random.default_rng(seed).integers(-reach, reach + 1, (4 * shifts, 2))
    down, across = np.vstack([[0, 0], tried[tried.any(1)]]).T
    of_bins = spectra(bins)
    joint = np.rint(
        [[fft.irfft2(level * each.conj(), shape)[down, across] for each in of_bins] for level in spectra(levels)]
    )
    joint = joint.clip(0).astype(float)
    joint = joint[..., joint.sum((0, 1)) >= LEAST_OVERLAP * valid.sum()][..., : shifts + 1]
    information, overlap = _information(joint), joint.sum((0, 1))
    standardised = (information - information.mean()) * np.sqrt(overlap)
    if len(information) < 2:
        return float(information[0]), 0.0, 0.0, 1.0
    high = information.mean() + np.quantile(standardised[1:], 0.95) / np.sqrt(overlap[0])
    null = np.mean(information[1:] * overlap[1:] / overlap[0])
    return float(information[0]), float(null), float(high), float(np.mean(standardised >= standardised[0]))
