"""What the data alone says, worked out once for all the models that are judged against it."""

import math
import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.levels import Levels, find_levels
from spatialgan.data.targets import Continuous, Target
from spatialgan.diagnostics.coarse_copy import CoarseCopy, find_coarse_copies
from spatialgan.diagnostics.data.resolution import native_cells
from spatialgan.diagnostics.relevance import RIDGE, Design, Relevance, measure_relevance, position
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.errors import DataError
from spatialgan.stats.arithmetic import on_one_thread, ratio
from spatialgan.stats.resampling import BlockSize, choose_block_size

FITTED_CELLS = 120_000
FITTED_VALUES = 6_000_000  # cells times terms
VARIANCE_STRATA = 16
SQUARE = 4


@dataclass(frozen=True, eq=False)
class BandFit:
    """An additive regression of one judged band on the covariates' levels."""

    name: str
    index: int  # among the target's judged bands
    target: Target
    mean: float
    unit: float
    step: float  # all values are multiples of this; 0 if they are not
    levels: list[Levels]
    intercept: float
    effects: list[np.ndarray]  # on the scale of the link, one per level
    detail_of: CoarseCopy | None = None  # if set, the band is what the target adds to that copy's interpolation

    @property
    def fitted_unit(self) -> float:
        return self.unit if self.target.ordered else 1.0

    def effect(self, covariate: int, cells: np.ndarray) -> np.ndarray:
        effects = self.effects[covariate]
        if len(effects) < 2:
            return np.full(cells.shape, effects[0])
        extended = [2 * effects[0] - effects[1], *effects, 2 * effects[-1] - effects[-2]]
        return np.interp(position(self.levels[covariate], cells), np.arange(-1, len(effects) + 1), extended)

    def linear(self, covariates: np.ndarray) -> np.ndarray:
        return np.sum([self.effect(index, cells) for index, cells in enumerate(covariates)], 0) + self.intercept

    def expected(self, linear: np.ndarray, area: np.ndarray) -> np.ndarray:
        target = self.target
        return target.origin(self.mean) + self.fitted_unit * target.inverse_link(linear) * target.exposure(area)

    def swept(self, covariate: int, values: np.ndarray, covariates: np.ndarray, area: np.ndarray) -> np.ndarray:
        """The expected mean of (covariates, cells), with one covariate set to each of `values` in turn."""
        rest = self.linear(covariates) - self.effect(covariate, covariates[covariate])
        return np.array([self.expected(rest + effect, area).mean() for effect in self.effect(covariate, values)])


@dataclass(frozen=True, eq=False)
class Baseline:
    levels: list[Levels]
    native: list[float]  # each covariate's own pixel size, in cells
    block_size: BlockSize
    fits: list[BandFit]  # none where there is no target
    relevance: dict[BandFit, list[Relevance]]

    @property
    def judged_at(self) -> int:
        """No model can place anything more finely than its finest covariate, unless it is there to add detail."""
        return 1 if self.coarse_factor else round(min(self.native))

    @property
    def coarse_factor(self) -> int | None:
        return min((fit.detail_of.factor for fit in self.fits if fit.detail_of), default=None)

    @property
    def spread_sides(self) -> list[int]:
        """The squares in which variation is compared. Whole cells of a coarse copy rightly have none."""
        larger = min(SQUARE, self.coarse_factor // 2) if self.coarse_factor else max(SQUARE, 2 * self.judged_at)
        return sorted({self.judged_at, larger})


def judged_values(target: Target, values: np.ndarray, summed: bool) -> np.ndarray:
    """A model with one band is compared with the sum of a target's several."""
    return values.sum(-3, keepdims=True) if summed else target.judged(values)


@lru_cache(maxsize=4)
@on_one_thread
def baseline_for(dataset: Dataset, thresholds: Thresholds, summed: bool = False) -> Baseline:
    study, target = dataset.study, dataset.target
    mosaic, used = study.mosaic, study.mosaic.allowed
    if target:
        dataset.require_target()
    elif not used.any():
        raise DataError("Every cell of the region is forbidden; check whether the forbidden mask is inverted.")
    covariates, area = mosaic.covariates[:, used], mosaic.area[used]
    levels = [find_levels(covariate, cells) for covariate, cells in zip(dataset.covariates, covariates, strict=True)]
    native = [native_cells(each, cells) for each, cells in zip(dataset.covariates, mosaic.covariates, strict=True)]
    places = np.stack([study.scenes[used], study.rows[used], study.columns[used]]).astype(int)
    weights = study.weights[used].astype(float)

    fitted: list[tuple[BandFit, np.ndarray, Design, np.ndarray]] = []
    if target:
        observed = judged_values(target, np.nan_to_num(mosaic.target), summed)
        names = ("total",) if summed else target.judged_bands
        copies = find_coarse_copies(dataset, observed, native, thresholds) if target.ordered else {}
        for index, (name, cells) in enumerate(zip(names, observed, strict=True)):
            bands: list[tuple[str, Target, np.ndarray, CoarseCopy | None]] = [
                (name, target.for_band(cells[used]), cells[used], None)
            ]
            if copy := copies.get(index):
                added = (cells - copy.over_study(study))[used]
                bands.append((f"{name}, detail", Continuous((name,), target.units), added, copy))
            for name, kind, values, copy in bands:
                fit, design, sample = _fit(name, index, kind, levels, covariates, values, area, weights, copy)
                fitted.append((fit, values, design, sample))

    # A band's detail comes after it, and is what a model is left to get right.
    main = max(fitted[::-1], key=lambda each: (bool(each[0].detail_of), -each[0].index), default=None)
    residuals = np.zeros(len(area))
    if main:
        expected = main[0].expected(main[0].linear(covariates), area)
        residuals = (main[1] - expected) * np.sqrt(precision(main[1], expected, expected, thresholds))
    size = _block_size(places, residuals, min(native), thresholds)
    relevance = {
        fit: measure_relevance(
            design, np.unique(size.keys(places[:, sample]), return_inverse=True)[1], fit.fitted_unit / fit.unit
        )
        for fit, _, design, sample in fitted
    }
    return Baseline(levels, native, size, [fit for fit, *_ in fitted], relevance)


def _block_size(places: np.ndarray, residuals: np.ndarray, finest: float, thresholds: Thresholds) -> BlockSize:
    counts = thresholds.block_counts
    largest = max(2, int(math.sqrt(len(residuals) / counts[0])))
    least = min(largest, max(4, math.ceil(2 * finest)))
    # Sums over the smallest blocks stand in for the cells, which is many times quicker.
    _, first, numbers = np.unique(BlockSize(least).keys(places), return_index=True, return_inverse=True)
    sums = np.bincount(numbers, residuals - residuals.mean())
    size = choose_block_size(places[:, first] // [[1], [least], [least]], sums, 1, counts, thresholds.block_correlation)
    return size._replace(side=size.side * least)


def precision(observed: np.ndarray, expected: np.ndarray, at: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """One over the variance that the data has left, where the baseline expects `at`."""
    stride = len(observed) // FITTED_CELLS + 1
    observed, expected = observed[::stride], expected[::stride]
    strata = strata_of(expected, VARIANCE_STRATA)
    cells, squares = np.bincount(strata), np.square(observed - expected)
    means, variances = (np.bincount(strata, values) / cells for values in (expected, squares))
    # The floor keeps a lone value in an otherwise empty class from deciding.
    floor = thresholds.variance_floor * squares.mean() + 1e-6 * observed.var()
    return ratio(1, np.interp(at, means, variances) + floor)


def strata_of(expected: np.ndarray, count: int) -> np.ndarray:
    """Groups of cells that the baseline finds alike, without gaps. Half the cuts go by area and half by amount."""
    sample = np.sort(expected[:: len(expected) // 20_000 + 1])
    shares, amounts = np.arange(1, count // 2) / (count // 2), np.cumsum(sample - sample[0])
    cuts = np.concatenate([shares * len(sample), np.searchsorted(amounts, shares * amounts[-1])]).astype(int)
    edges = np.unique(sample[cuts.clip(max=len(sample) - 1)])
    return np.searchsorted(edges[edges > sample[0]], expected, "right")


def _fit(
    name: str,
    index: int,
    target: Target,
    levels: list[Levels],
    covariates: np.ndarray,
    values: np.ndarray,
    area: np.ndarray,
    weights: np.ndarray,
    detail_of: CoarseCopy | None,
) -> tuple[BandFit, Design, np.ndarray]:
    """The fit, the design that it was made on, and which cells those are."""
    values = values.astype(float)
    mean, unit = float(np.average(values, weights=weights)), target.unit(values, weights) or 1.0
    # A sample keeps every occupied cell that it can, and weighs the empty ones up to make up for the rest.
    occupied = values > values.min()
    budget = min(FITTED_CELLS, FITTED_VALUES / sum(map(len, levels)))
    of_occupied = max(budget / 2, budget - (~occupied).sum())
    chance = np.where(occupied, of_occupied / max(occupied.sum(), 1), budget / 2 / (~occupied).sum()).clip(max=1)
    sample = np.random.default_rng(0).random(len(values)) < chance

    exposure = target.exposure(area[sample])
    scaled = (values[sample] - target.origin(mean)) / (unit if target.ordered else 1.0) / exposure
    sample_weights = weights[sample] / chance[sample] * exposure
    design = Design.of(target, levels, covariates[:, sample], scaled, sample_weights / sample_weights.mean())
    if occupied.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a class with no target at all converges slowly, to no harm
            regression = target.regression(RIDGE, len(scaled))
            regression.fit(design.terms[:-1].T, design.observed, sample_weight=design.weights)
        design.coefficients[:] = np.append(regression.coef_, regression.intercept_)
    else:
        design.coefficients[-1] = -30 * (target.origin(1.0) == 0)
    effects = [design.coefficients[part] for part in design.parts]
    fit = BandFit(name, index, target, mean, unit, _step(values), levels, design.coefficients[-1], effects, detail_of)
    return fit, design, sample


def _step(values: np.ndarray) -> float:
    """Counts stay counts whatever their unit, so whole numbers are told by their spacing."""
    distinct = np.unique(values[:: len(values) // FITTED_CELLS + 1])
    step = np.diff(distinct).min(initial=np.inf)
    multiples = distinct / step
    whole = len(distinct) > 1 and np.abs(multiples).max() < 1e5 and np.abs(multiples - multiples.round()).max() < 0.02
    return float(step) if whole else 0.0
