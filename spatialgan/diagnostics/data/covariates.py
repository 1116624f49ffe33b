"""What one covariate has to offer a model: its signal, its true resolution, its balance, and any leak."""

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.levels import find_levels
from spatialgan.data.study import GUTTER
from spatialgan.data.targets import Categorical, Count
from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.data.leakage import derived_correlation
from spatialgan.diagnostics.data.resolution import native_cells
from spatialgan.diagnostics.data.signal import Signal, coarsened, half_valid, measure_signal, series_p_value
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio

SIDES = (2, 4, 8, 16, 32)
FEWEST_SQUARES = 200
FEWEST_LEAK_CELLS = 50


class CovariateReadiness(Result):
    """Whether one covariate carries signal."""

    name: str  # the covariate's
    mi_nats: float  # mutual information with the target, less what chance gives
    usable: bool  # whether there is more than chance gives
    p_value: float  # the share of shifted copies that tell as much
    raw_mi_nats: float  # before chance is taken off
    article_usable: bool  # by the published rule of 0.02 nats
    by_size: tuple[Signal, ...]  # the same at rising cell sizes
    signal_size: str | None  # the finest size with half of the strongest signal
    native_cells: float  # the side of its own pixels, in cells
    labels: tuple[str, ...]  # of its levels
    shares: tuple[float, ...]  # of the area in each level
    means: tuple[float, ...]  # of the target in each level; for classes, the share of the commonest
    correlation: float | None = None  # with the target, where neither holds classes
    derived_correlation: float  # the evidence that it was made from the target
    looks_derived: bool  # whether it may leak the target
    provenance: str | None  # public or audited, if the dataset file says so
    summary: str  # in one sentence
    warnings: tuple[str, ...]  # about this covariate


def check_covariate(dataset: Dataset, band: int, seed: int, thresholds: Thresholds) -> CovariateReadiness:
    scene, covariate, target = dataset.study.mosaic, dataset.covariates[band], dataset.target
    cells, valid, counts = scene.covariates[band], scene.valid, isinstance(target, Count)
    by_size, field = _signal_by_size(dataset, band, seed, thresholds)
    own = by_size[0]
    usable = own.p_value <= thresholds.signal_p
    # Looking at several sizes gives chance several tries.
    clear = [each for each in by_size if each.p_value <= thresholds.signal_p / (1 if usable else len(by_size))]
    lives = next((each for each in clear if each.nats >= max(other.nats for other in clear) / 2), None)
    summary = f"{'Carries' if usable else 'Shows no'} signal at {own.size} (p = {own.p_value:.3f})."
    if np.ptp(cells[valid]) == 0:
        summary = f"It is constant ({covariate.label(cells[valid][0])} in every cell), so it carries no signal."
    elif lives and lives is not own:
        summary += (
            f" Most of it appears from {lives.size} up."
            if usable
            else f" It does at {lives.size}, so try cells of that size."
        )
    elif not usable:
        summary += " Consider dropping it."

    if isinstance(target, Categorical):
        field = (field == next(iter(target.legend))).astype(np.float32)
    levels = find_levels(covariate, cells[valid])
    level, weights = levels.of(cells[valid]), (scene.area * dataset.study.weights)[valid].astype(float)
    areas = np.bincount(level, weights, len(levels))
    shares = areas / areas.sum()
    covariances = np.cov(cells[valid], field[valid], aweights=weights)
    correlation = float(ratio(covariances[0, 1], np.sqrt(covariances[0, 0] * covariances[1, 1])))

    native = 1.0 if covariate.scalar else native_cells(covariate, cells)
    side, derived = round(native), 0.0
    if (own_valid := half_valid(valid, side)).sum() >= FEWEST_LEAK_CELLS and not covariate.scalar:
        own_target = block_sum(scene.total, side) if counts else coarsened(field, valid, side)
        own_cells = coarsened(cells, valid, side, covariate.categorical)
        derived = derived_correlation(
            covariate, own_cells, own_target, own_valid, counts, thresholds.derived_without_chance
        )
    warnings = []
    if native > 1:
        warnings.append(
            f"It is coarser than the grid: its own cells are about {dataset.grid.length(native)}, "
            "and models are judged at that size."
        )
    if covariate.categorical and thresholds.dominant_share <= shares.max() < 1:
        warnings.append(f"One class, {levels.labels[shares.argmax()]}, covers {shares.max():.0%} of the area.")
    if covariate.categorical and (
        rare := [label for label, share in zip(levels.labels, shares, strict=True) if share < thresholds.rare_share]
    ):
        warnings.append(f"Rare classes, each under {thresholds.rare_share:.0%} of the area: {', '.join(rare)}.")
    if derived >= thresholds.derived_correlation:
        outcome = (
            "as the input of a downscaling model is" if native > 1 and not counts else "so samples could leak the data"
        )
        warnings.append(f"It looks derived from the target (their detail correlates at {derived:.2f}), {outcome}.")
    return CovariateReadiness(
        name=covariate.name,
        mi_nats=own.nats,
        usable=usable,
        p_value=own.p_value,
        raw_mi_nats=own.raw_nats,
        article_usable=own.raw_nats > thresholds.article_mi_nats,
        by_size=tuple(by_size),
        signal_size=lives.size if lives else None,
        native_cells=native,
        labels=levels.labels,
        shares=tuple(shares),
        means=tuple(ratio(np.bincount(level, field[valid] * weights, len(levels)), areas)),
        correlation=None if covariate.categorical or isinstance(target, Categorical) else correlation,
        derived_correlation=derived,
        looks_derived=derived >= thresholds.derived_correlation,
        provenance=covariate.provenance,
        summary=summary,
        warnings=tuple(warnings),
    )


def _signal_by_size(dataset: Dataset, band: int, seed: int, thresholds: Thresholds) -> tuple[list[Signal], np.ndarray]:
    """With the map of the target that was tested: the density of counts, or the band that shows most."""
    study, covariate, kind = dataset.study, dataset.covariates[band], dataset.target.kind if dataset.target else "count"
    scene, stacked = study.mosaic, len(dataset.scenes) > 1
    fields = list(scene.target)
    if kind == "count":
        fields = [scene.total if np.ptp(scene.area[scene.valid]) < 0.02 else scene.total / scene.area]

    def measured(field: np.ndarray, side: int) -> Signal:
        raw, null, high, p_value = measure_signal(
            covariate,
            coarsened(scene.covariates[band], scene.valid, side, covariate.categorical),
            coarsened(field, scene.valid, side, kind == "categorical"),
            half_valid(scene.valid, side),
            thresholds.shifts,
            seed,
            kind,
            coarsened(study.weights, scene.valid, side) if study.sampled else None,
            stacked,
            thresholds.least_overlap,
        )
        if covariate.scalar and stacked:
            p_value = 2 * min(p_value, _series_p_value(dataset, band, field))
        size, p_value = dataset.grid.length(side), min(1, p_value * len(fields))
        return Signal(cells=side, size=size, raw_nats=raw, null_nats=null, null_high_nats=high, p_value=p_value)

    own, field = min(((measured(each, 1), each) for each in fields), key=lambda each: (each[0].p_value, -each[0].nats))
    # A square wider than the gutter could hold two scenes.
    sides = [side for side in SIDES if not (covariate.scalar or (stacked and side > GUTTER))]
    sides = [
        side for side in sides if scene.valid.sum() >= FEWEST_SQUARES * side**2 and half_valid(scene.valid, side).any()
    ]
    return [own, *(measured(field, side) for side in sides)], field


def _series_p_value(dataset: Dataset, band: int, field: np.ndarray) -> float:
    study, target, valid = dataset.study, dataset.target, dataset.study.mosaic.valid
    values = field[valid] == next(iter(target.legend)) if isinstance(target, Categorical) else field[valid]
    _, first, scenes = np.unique(study.scenes[valid], return_index=True, return_inverse=True)
    weights = study.weights[valid].astype(float)
    means = np.bincount(scenes, values * weights) / np.bincount(scenes, weights)
    numbers = study.mosaic.covariates[band][valid][first].astype(float)
    return series_p_value(numbers, means, dataset.covariates[band].categorical)
