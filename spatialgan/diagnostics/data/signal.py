"""Mutual information between a covariate and the target, against a null that keeps their autocorrelation.

The null shifts the covariate across the target without wrapping. Shifts overlap on different numbers of cells,
so each is standardised by the root of that number. In a stack more cells need not mean more evidence, since scenes
repeat each other, so there shifts are compared as they are, which errs towards finding nothing.
"""

import math

import numpy as np
from scipy import fft, special

from spatialgan.data.dataset import Covariate
from spatialgan.data.levels import find_levels
from spatialgan.data.targets import TargetKind
from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio

MOST_CELLS = 250_000
LAGS, FEWEST_SPARE_SCENES = 2, 8
DRIFT_ALLOWANCE = 10  # an F test flatters two series that drift with no pull back to a level
MOST_CLASSES, MOST_TARGET_CLASSES = 24, 8
COUNT_QUANTILES, VALUE_QUANTILES = (0.25, 0.5, 0.75, 0.9), (0.1, 0.3, 0.5, 0.7, 0.9)


class Signal(Result):
    """A covariate's information about the target at one cell size."""

    cells: int  # the side of the squares that were compared
    size: str  # in words
    raw_nats: float  # as measured
    null_nats: float  # what shifted copies reach on average, taken to the full number of cells
    null_high_nats: float  # what chance reaches
    p_value: float  # the share of shifted copies that tell as much

    @property
    def nats(self) -> float:
        return max(0.0, self.raw_nats - self.null_nats)


def coarsened(cells: np.ndarray, valid: np.ndarray, side: int, classes: bool = False) -> np.ndarray:
    """The mean, or the commonest class, of the valid cells in each square."""
    if side == 1:
        return cells
    if classes:
        codes = np.unique(cells[valid])
        return codes[np.argmax([block_sum((valid & (cells == code)).astype(np.int32), side) for code in codes], 0)]
    return ratio(block_sum(np.where(valid, cells, 0).astype(float), side), block_sum(valid.astype(np.float32), side))


def half_valid(valid: np.ndarray, side: int) -> np.ndarray:
    return block_sum(valid.astype(np.float32), side) >= side**2 / 2


def _information(joint: np.ndarray) -> np.ndarray:
    """Of (levels, target bins, ...) counts."""
    shares = joint / joint.sum((0, 1)).clip(1e-9)
    return special.entr(shares.sum(0)).sum(0) + special.entr(shares.sum(1)).sum(0) - special.entr(shares).sum((0, 1))


def _commonest_first(levels: np.ndarray, valid: np.ndarray, most: int) -> np.ndarray:
    """The rarest are pooled."""
    by_area = np.argsort(-np.bincount(levels[valid], minlength=levels.max() + 1), kind="stable")
    return np.argsort(by_area)[levels].clip(max=most - 1)


def _target_bins(target: np.ndarray, valid: np.ndarray, kind: TargetKind) -> np.ndarray:
    values = target[valid]
    if kind == "categorical":
        return _commonest_first(np.searchsorted(np.unique(values), target), valid, MOST_TARGET_CLASSES)
    # The lowest value has a bin of its own where many cells share it, as with counts and rain.
    lowest = values.min()
    if (kind == "count" and lowest >= 0) or (values == lowest).mean() > VALUE_QUANTILES[0]:
        floor = 0 if kind == "count" and lowest >= 0 else lowest
        above = values[values > floor] if values.max() > floor else values
        return np.searchsorted(np.unique([floor, *np.quantile(above, COUNT_QUANTILES, method="lower")]), target)
    return np.searchsorted(np.unique(np.quantile(values, VALUE_QUANTILES, method="lower")), target)


def measure_signal(
    covariate: Covariate,
    cells: np.ndarray,
    target: np.ndarray,
    valid: np.ndarray,
    shifts: int,
    seed: int,
    kind: TargetKind = "count",
    weights: np.ndarray | None = None,
    stacked: bool = False,
    least_overlap: float = DEFAULT_THRESHOLDS.least_overlap,
) -> tuple[float, float, float, float]:
    """The raw information, the null's mean and 95th percentile, and the p-value. Arrays are (rows, columns)."""
    rows, columns = (np.flatnonzero(valid.any(axis)) for axis in (1, 0))
    stride = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / MOST_CELLS))
    part = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
    cells, target, valid = cells[part], target[part], valid[part]
    if not valid.any() or np.ptp(cells[valid]) == 0 or np.ptp(target[valid]) == 0:
        return 0.0, 0.0, 0.0, 1.0
    levels = _commonest_first(find_levels(covariate, cells[valid]).of(cells), valid, MOST_CLASSES)
    weighed = valid if weights is None else valid * weights[part] / weights[part][valid].mean()

    # One transform per pair of level and bin gives the joint counts for every shift at once.
    reach = np.array(valid.shape) // 2
    shape = [fft.next_fast_len(int(size), real=True) for size in valid.shape + reach]

    def spectra(codes: np.ndarray, amounts: np.ndarray) -> list[np.ndarray]:
        return [fft.rfft2((amounts * (codes == code)).astype(np.float32), shape) for code in np.unique(codes[valid])]

    tried = np.random.default_rng(seed).integers(-reach, reach + 1, (4 * shifts, 2))
    down, across = np.vstack([[0, 0], tried[tried.any(1)]]).T
    of_bins, of_levels = spectra(_target_bins(target, valid, kind), weighed), spectra(levels, valid)
    joint = np.rint([[fft.irfft2(level * each.conj(), shape)[down, across] for each in of_bins] for level in of_levels])
    joint = joint.clip(0).astype(float)
    joint = joint[..., joint.sum((0, 1)) >= least_overlap * valid.sum()][..., : shifts + 1]
    information, overlap = _information(joint).round(12), joint.sum((0, 1))
    if len(information) < 2 or information[0] <= 0:
        return max(0.0, float(information[0])), 0.0, 0.0, 1.0
    overlap = np.ones_like(overlap) if stacked else overlap
    standardised = (information - information.mean()) * np.sqrt(overlap)
    high = information.mean() + np.quantile(standardised[1:], 0.95) / np.sqrt(overlap[0])
    null = np.mean(information[1:] * overlap[1:] / overlap[0])
    return float(information[0]), float(null), float(high), float(np.mean(standardised >= standardised[0]))


def series_p_value(numbers: np.ndarray, means: np.ndarray, categorical: bool) -> float:
    """Whether one number a scene explains the scenes' means beyond what the scenes before them do (an F test).

    Shifts cannot show the effect of a season or a trend, since a shifted copy of one is as telling as the original.
    """
    if categorical:
        terms = (numbers[:, None] == np.unique(numbers)[1:]).astype(float)
    else:
        standard = ratio(numbers - numbers.mean(), numbers.std())
        terms = np.column_stack([standard, standard**2])
    means = means - means.mean()
    if len(means) <= LAGS + FEWEST_SPARE_SCENES:
        return 1.0
    before = np.column_stack([np.ones(len(means) - LAGS), *(means[LAGS - lag : -lag] for lag in range(1, LAGS + 1))])
    errors, ranks = [], []
    for design in (before, np.column_stack([before, terms[LAGS:], terms[LAGS - 1 : -1]])):
        fitted, _, rank, _ = np.linalg.lstsq(design, means[LAGS:], rcond=1e-6)
        errors.append(((means[LAGS:] - design @ fitted) ** 2).sum() + 1e-12 * (means**2).sum())
        ranks.append(rank)
    added, spare = ranks[1] - ranks[0], len(before) - ranks[1]
    if not added or spare < FEWEST_SPARE_SCENES or not errors[1]:
        return 1.0
    return DRIFT_ALLOWANCE * float(
        special.fdtrc(added, spare, max(0, errors[0] - errors[1]) / added / (errors[1] / spare))
    )
