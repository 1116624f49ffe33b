"""Before training: can this be learned at all?"""

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.levels import find_levels
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.data.leakage import derived_correlation
from spatialgan.diagnostics.data.resolution import native_cells
from spatialgan.diagnostics.data.signal import Signal, coarsened, measure_signal
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.records import Progress, Result, no_progress

SIDES = (2, 4, 8, 16, 32)
FEWEST_SQUARES = 200
DOMINANT_SHARE = 0.9
PRIVACY = "Nothing here is a privacy guarantee."


class CovariateReadiness(Result):
    name: str
    mi_nats: float
    usable: bool
    p_value: float
    raw_mi_nats: float
    article_usable: bool
    by_size: tuple[Signal, ...]
    signal_size: str | None  # the finest size with half of the strongest signal
    native_cells: float
    labels: tuple[str, ...]
    shares: tuple[float, ...]
    means: tuple[float, ...]
    derived_correlation: float
    looks_derived: bool
    provenance: str | None
    summary: str
    warnings: tuple[str, ...]


class Readiness(Result):
    dataset: str
    target_total: float
    valid_cells: int
    dropped: dict[str, float]
    observed_on_forbidden: float
    covariates: tuple[CovariateReadiness, ...]
    warnings: tuple[str, ...]
    seed: int
    thresholds: Thresholds

    @property
    def finding(self) -> str:
        usable = [each.name for each in self.covariates if each.usable]
        if not usable:
            return "No covariate carries signal at this cell size, so a model could not learn to use one."
        rest = [each.name for each in self.covariates if not each.usable]
        found, lacking = (
            ", ".join(names) if len(names) <= 3 else f"{len(names)} covariates" for names in (usable, rest)
        )
        return f"There is signal to learn in {found}" + (f", but none was found in {lacking}." if rest else ".")


def check(
    dataset: DatasetLike, seed: int = 0, thresholds: Thresholds = DEFAULT_THRESHOLDS, progress: Progress = no_progress
) -> Readiness:
    """Say whether each covariate carries signal, and what else would spoil training."""
    data = load_dataset(dataset)
    data.require_target()
    covariates = []
    for band, covariate in enumerate(data.covariates):
        progress(band / (len(data.covariates) + 1), f"Testing {covariate.name}")
        covariates.append(_check_covariate(data, band, seed, thresholds))
    progress(len(covariates) / (len(covariates) + 1), "Counting cells")
    census = data.census
    warnings = census.remarks
    if data.study.sampled:
        warnings.append(
            f"The grid is large, so the signal was measured on a sample of {data.study.mosaic.valid.sum():,} cells."
        )
    return Readiness(
        dataset=data.name,
        target_total=census.target_total,
        valid_cells=census.valid_cells,
        dropped=census.dropped,
        observed_on_forbidden=census.on_forbidden,
        covariates=tuple(covariates),
        warnings=(*warnings, *data.notes, provenance_note(data)),
        seed=seed,
        thresholds=thresholds,
    )


def provenance_note(dataset: Dataset) -> str:
    undeclared = [each.name for each in dataset.covariates if not each.provenance]
    if not undeclared:
        return f"Every covariate is declared public or audited. {PRIVACY}"
    return f"Not declared public or audited: {', '.join(undeclared)}. {PRIVACY}"


def _check_covariate(dataset: Dataset, band: int, seed: int, thresholds: Thresholds) -> CovariateReadiness:
    scene, covariate, grid = dataset.study.mosaic, dataset.covariates[band], dataset.grid
    cells, valid = scene.covariates[band], scene.valid
    native = native_cells(covariate, cells)
    density = scene.total if np.ptp(scene.area[valid]) < 0.02 else scene.total / scene.area
    by_size = []
    for side in (1, *(side for side in SIDES if valid.sum() >= FEWEST_SQUARES * side**2)):
        coarse = coarsened(covariate, cells, density, valid, side)
        if coarse[2].any():
            raw, null, high, p_value = measure_signal(covariate, *coarse, thresholds.shifts, seed)
            by_size.append(
                Signal(
                    cells=side,
                    size=grid.length(side),
                    raw_nats=raw,
                    null_nats=null,
                    null_high_nats=high,
                    p_value=p_value,
                )
            )
    own = by_size[0]
    usable = own.p_value <= thresholds.signal_p
    # Looking at several sizes gives chance several tries.
    found = [each for each in by_size if each.p_value <= thresholds.signal_p / (1 if usable else len(by_size))]
    lives = next((each for each in found if each.nats >= max(other.nats for other in found) / 2), None)

    summary = f"{'Carries' if usable else 'Shows no'} signal at {own.size} (p = {own.p_value:.3f})."
    if lives and lives is not own:
        summary += (
            f" Most of it appears from {lives.size} up."
            if usable
            else f" It does at {lives.size}, so try cells of that size."
        )
    elif not usable:
        summary += " Consider dropping it."

    levels = find_levels(covariate, cells[valid])
    level = levels.of(cells[valid])
    areas = np.bincount(level, scene.area[valid], len(levels))
    shares = areas / areas.sum()
    own_cells, _, own_valid = coarsened(covariate, cells, scene.total, valid, round(native))
    own_counts = block_sum(scene.total, round(native))
    derived = derived_correlation(covariate, own_cells, own_counts, own_valid) if own_valid.sum() >= 50 else 0.0
    warnings = []
    if native > 1:
        warnings.append(
            f"It is coarser than the grid: its own cells are about {grid.length(native)}, "
            "and models are judged at that size."
        )
    if covariate.categorical and shares.max() >= DOMINANT_SHARE:
        warnings.append(f"One class, {levels.labels[shares.argmax()]}, covers {shares.max():.0%} of the area.")
    if covariate.categorical and (
        rare := [label for label, share in zip(levels.labels, shares, strict=True) if share < thresholds.rare_share]
    ):
        warnings.append(f"Rare classes, each under {thresholds.rare_share:.0%} of the area: {', '.join(rare)}.")
    if derived >= thresholds.derived_correlation:
        warnings.append(
            "It looks derived from the target (their detail correlates "
            f"at {derived:.2f}), so samples could leak the data."
        )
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
        means=tuple(np.bincount(level, scene.total[valid], len(levels)) / areas.clip(1e-12)),
        derived_correlation=derived,
        looks_derived=derived >= thresholds.derived_correlation,
        provenance=covariate.provenance,
        summary=summary,
        warnings=tuple(warnings),
    )
