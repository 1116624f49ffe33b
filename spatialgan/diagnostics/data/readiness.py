"""Before training: can this be learned at all?"""

import numpy as np
from pydantic import Field

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.targets import Categorical, Count, TargetKind
from spatialgan.diagnostics.data.covariates import CovariateReadiness, check_covariate
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import DataError
from spatialgan.records import Progress, Result, no_progress

PRIVACY = "Nothing here is a privacy guarantee."


class Readiness(Result):
    """Whether a data set can be learned from."""

    dataset: str  # its name
    target_total: float  # the sum over the valid cells of all scenes
    valid_cells: int  # with a target and every covariate
    target_kind: TargetKind = "count"  # count, continuous or categorical
    kind_inferred: bool = False  # the kind was read off the values
    units: str | None = None  # the target's
    scenes: int = 1  # how many there are
    unpaired_scenes: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # by file
    cells_left_out: dict[str, int] = Field(default_factory=dict)  # by reason
    target_mean: float = float("nan")  # over the valid cells and the bands
    target_summary: str = ""  # in one sentence
    dropped: dict[str, float]  # the amount of target that was left out, by reason
    observed_on_forbidden: float  # the amount of target on forbidden cells
    covariates: tuple[CovariateReadiness, ...]  # in the data set's order
    warnings: tuple[str, ...]  # all that is worth knowing before training
    seed: int  # of the shift test
    thresholds: Thresholds  # all that decided

    @property
    def finding(self) -> str:
        usable = [each.name for each in self.covariates if each.usable]
        if not usable:
            return "No covariate carries signal at this cell size, so a model could not learn to use one."
        rest = [each.name for each in self.covariates if not each.usable]
        carrying, lacking = (
            ", ".join(names) if len(names) <= 3 else f"{len(names)} covariates" for names in (usable, rest)
        )
        return f"There is signal to learn in {carrying}" + (f", but none was found in {lacking}." if rest else ".")


def check(
    dataset: DatasetLike, seed: int = 0, thresholds: Thresholds = DEFAULT_THRESHOLDS, progress: Progress = no_progress
) -> Readiness:
    """Say whether each covariate carries signal, and what else would spoil training."""
    if seed < 0:
        raise DataError(f"The seed is {seed}; it must be 0 or more.")
    data = load_dataset(dataset)
    data.require_target()
    covariates = []
    for band, covariate in enumerate(data.covariates):
        progress(band / (len(data.covariates) + 1), f"Testing {covariate.name}")
        covariates.append(check_covariate(data, band, seed, thresholds))
    progress(len(covariates) / (len(covariates) + 1), "Counting cells")
    census = data.census
    assert data.target
    warnings = [*census.remarks, *_outlier(data, thresholds), *filter(None, [data.sampling_note])]
    mean = census.target_total / census.valid_cells / len(data.bands)
    extent = f"{census.valid_cells:,} cells" + (f" in {len(data.scenes):,} scenes" if len(data.scenes) > 1 else "")
    if isinstance(data.target, Categorical):
        summary = f"The target has {len(data.target.legend)} classes over {extent}."
    elif isinstance(data.target, Count):
        summary = f"The target adds up to {census.target_total:,.10g} over {extent}."
    else:
        amount = f"{mean:,.6g} {data.target.units or ''}".strip()
        summary = f"The target's mean is {amount} over {extent}."
    return Readiness(
        dataset=data.name,
        target_total=census.target_total,
        valid_cells=census.valid_cells,
        target_kind=data.target.kind,
        kind_inferred=data.target.inferred,
        units=data.target.units,
        scenes=len(data.scenes),
        unpaired_scenes=dict(data.unpaired),
        cells_left_out=census.cells_left_out,
        target_mean=mean,
        target_summary=summary,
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


def _outlier(dataset: Dataset, thresholds: Thresholds) -> list[str]:
    """Name one cell that dwarfs the rest, since it would decide every total."""
    scene, largest = dataset.study.mosaic, dataset.census.largest
    if not largest or isinstance(dataset.target, Categorical):
        return []
    values = scene.total[scene.valid]
    middle = np.median(values)
    usual = np.quantile(np.abs(values - middle)[values != middle], 0.99, method="lower") if np.ptp(values) else np.inf
    if abs(largest.value - middle) < thresholds.outlier_ratio * usual:
        return []
    grid = dataset.frame.at(largest.scene)
    row = grid.height - 1 - largest.row if grid.south_up else largest.row
    x, y = grid.coordinates(largest.row + 0.5, largest.column + 0.5)
    place = f"row {row}, column {largest.column}" + (f" (x {x:.7g}, y {y:.7g})" if grid.located else "")
    place += f" of scene {dataset.scenes[largest.scene]}" if len(dataset.scenes) > 1 else ""
    share = (
        f", {largest.value / dataset.census.target_total:.1%} of the total" if isinstance(dataset.target, Count) else ""
    )
    return [
        f"One cell, at {place}, holds {largest.value:,.10g}{share}, far beyond the others; "
        f"if that marks missing data, set nodata = {largest.value:.10g}."
    ]
