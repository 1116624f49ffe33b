"""What the data alone says, worked out once for all the models that are judged against it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.levels import Levels, find_levels
from spatialgan.data.windows import block_numbers
from spatialgan.diagnostics.baseline import Baseline, basis, fit_poisson
from spatialgan.diagnostics.blocks import choose_block_side
from spatialgan.diagnostics.data.resolution import native_cells
from spatialgan.diagnostics.data.signal import measure_signal
from spatialgan.diagnostics.relevance import Relevance, measure_relevance
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.errors import DataError
from spatialgan.stats.arithmetic import one_blas_thread

FITTED_CELLS = 250_000
FITTED_VALUES = 8_000_000  # cells times terms


@dataclass(frozen=True)
class Reference:
    levels: list[Levels]
    native: list[float]  # each covariate's own pixel size, in cells
    block_side: int
    baseline: Baseline | None  # None, like `relevance`, where there is no target
    relevance: list[Relevance | None]
    expected: np.ndarray  # the baseline over the study's scene, 0 where forbidden or not valid

    @property
    def judged_at(self) -> int:
        """No model can place anything more finely than its finest covariate."""
        return round(min(self.native))


@lru_cache(maxsize=4)
@one_blas_thread
def reference_for(dataset: Dataset) -> Reference:
    scene = dataset.study.mosaic
    used = scene.allowed
    if dataset.target:
        dataset.require_target()
    elif not used.any():
        raise DataError("Every cell of the region is forbidden; check whether the forbidden mask is inverted.")
    covariates = scene.covariates[:, used]
    levels = [find_levels(covariate, cells) for covariate, cells in zip(dataset.covariates, covariates, strict=True)]
    native = [
        native_cells(covariate, cells) for covariate, cells in zip(dataset.covariates, scene.covariates, strict=True)
    ]
    expected = np.zeros(used.shape, np.float32)
    if not dataset.target:
        return Reference(levels, native, choose_block_side(expected, used), None, [None] * len(levels), expected)

    # A sample keeps every occupied cell that it can, and weighs the empty ones up to make up for the rest.
    total, area = scene.total[used], scene.area[used]
    budget = min(FITTED_CELLS, FITTED_VALUES / sum(map(len, levels))) / 2
    chance = np.where(total > 0, min(1, budget / (total > 0).sum()), min(1, budget / max((total == 0).sum(), 1)))
    fitted = np.random.default_rng(0).random(len(total)) < chance
    weights = (1 / chance[fitted] / np.mean(1 / chance[fitted])).astype(np.float32)
    mean = float(total.mean(dtype=float))
    target, exposure = total[fitted] / np.float32(mean) * weights, area[fitted] * weights
    designs = [basis(each, cells[fitted]) for each, cells in zip(levels, covariates, strict=True)]
    coefficients, with_all = fit_poisson(np.concatenate(designs), target, exposure)
    baseline = Baseline(levels, np.split(coefficients, np.cumsum([len(each) for each in levels])[:-1]), mean)
    expected[used] = baseline.predict(covariates, area)

    residual = np.where(used, (scene.total - expected) / np.sqrt(expected + 0.1 * mean), 0)
    side = choose_block_side(residual, used, 2 * min(native))
    blocks = block_numbers(used.shape, side)[used][fitted]
    relevance: list[Relevance | None] = []
    for band, each in enumerate(levels):
        others = np.concatenate([np.ones((1, len(target)), np.float32), *designs[:band], *designs[band + 1 :]])
        without = fit_poisson(others, target, exposure)[1]
        relevance.append(measure_relevance(each, covariates[band][fitted], others, target, without, with_all, blocks))
    return Reference(levels, native, side, baseline, relevance, expected)


def relevance_of(dataset: Dataset, band: int, thresholds: Thresholds) -> Relevance | None:
    """With the shift test's second opinion, wherever a vote hangs on it."""
    found = reference_for(dataset).relevance[band]
    if found is None or found.p_value > thresholds.voter_p or found.strength >= thresholds.voter_strength:
        return found
    return found.model_copy(update={"shift_p_value": _shift_p_value(dataset, band, thresholds.shifts)})


@lru_cache(maxsize=16)
def _shift_p_value(dataset: Dataset, band: int, shifts: int) -> float:
    scene = dataset.study.mosaic
    return measure_signal(dataset.covariates[band], scene.covariates[band], scene.total, scene.allowed, shifts, 0)[-1]
