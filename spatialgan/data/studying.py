"""Taking a data set's study at a bearable cost, and refusing one that cannot serve."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from spatialgan import limits
from spatialgan.data.layers import TargetLayer, non_zero
from spatialgan.data.readers.base import Reader
from spatialgan.data.readers.opening import Tiles
from spatialgan.data.readers.pairs import PairPart
from spatialgan.data.study import Study, take_study
from spatialgan.data.survey import RUN, Glimpse, guessed_sizes, surveyed_sizes
from spatialgan.data.targets import Categorical
from spatialgan.data.windows import Window
from spatialgan.errors import DataError

if TYPE_CHECKING:
    from spatialgan.data.dataset import Dataset

# Every scene is surveyed before some are chosen if that takes a few seconds. Overheads are counted as values.
SURVEYED_VALUES, SCENE_COST, FILE_COST = 200_000_000, 15_000, 30_000


def study_of(dataset: "Dataset") -> Study:
    factors = [each.source_cells for each in dataset.covariates if not each.scalar]
    step = math.lcm(*(int(factor) for factor in factors if float(factor).is_integer()))
    bands = len(dataset.covariates) + len(dataset.bands)
    # Tiles with no dates have no order worth keeping, and single ones show more of the folder than runs do.
    run_length = 1 if _one_by_one(dataset) and not dataset.times else RUN
    take = partial(
        take_study,
        dataset.grid,
        len(dataset.scenes),
        bands,
        dataset.read,
        partial(_glimpse, dataset),
        step=step,
        run_length=run_length,
    )
    surveyed = partial(surveyed_sizes, partial(_glimpse, dataset), dataset.grid.whole, len(dataset.scenes))
    if _survey_cost(dataset) <= SURVEYED_VALUES:
        study = take(surveyed)
    else:
        study = take(partial(_guessed_sizes, dataset))
        values = study.mosaic.target[:, study.mosaic.valid]
        if dataset.observed and not (values.size and np.ptp(values, axis=1).any()):
            study = take(surveyed)  # all that there is to see lies in the scenes that were not chosen
    _require_usable(dataset, study)
    return study


def _one_by_one(dataset: "Dataset") -> list[Reader]:
    """The variables whose scenes are each a file, or an item of a PyTorch `Dataset`."""
    readers = (source.reader for source in dataset.sources if len(source.about.scenes.labels) > 1)
    return [each for each in readers if isinstance(each, Tiles) or isinstance(getattr(each, "array", 0), PairPart)]


def _survey_cost(dataset: "Dataset") -> float:
    """Of reading a little of every scene, in values read."""
    layers = len(dataset.bands) + 1 + sum(each.categorical for each in dataset.covariates[1:])
    overheads = sum(FILE_COST + 2 * each.about.grid.cells for each in _one_by_one(dataset))
    return len(dataset.scenes) * (dataset.grid.cells * layers + SCENE_COST + overheads)


def _guessed_sizes(dataset: "Dataset") -> np.ndarray:
    """A tile in which much happens compresses less than an empty one."""
    paired = dataset.observed.paired if isinstance(dataset.observed, TargetLayer) else None
    if not (paired and paired.positions and isinstance(tiles := paired.source.reader, Tiles)):
        return guessed_sizes(np.ones(len(dataset.scenes)))
    return guessed_sizes(np.array([tiles.paths[at].stat().st_size for at in paired.positions]))


def _glimpse(dataset: "Dataset", window: Window, scene: int) -> Glimpse:
    needed = [at for at, each in enumerate(dataset.covariates) if each.categorical or at == 0]
    covariates = {at: dataset.covariate_layers[at].read(window, scene)[0] for at in needed}
    values = dataset.observed.read(window, scene).sum(0) if dataset.observed else np.zeros(window[2:], np.float32)
    valid = np.isfinite(sum(covariates.values(), values))
    if dataset.region:
        valid &= non_zero(dataset.region, window, scene)
    classes = [cells for at, cells in covariates.items() if dataset.covariates[at].categorical]
    classes += [non_zero(dataset.forbidden, window, scene)] if dataset.forbidden else []
    if isinstance(dataset.described_target, Categorical):
        return Glimpse(valid, np.zeros_like(values), [*classes, values])
    return Glimpse(valid, values, classes)


def _require_usable(dataset: "Dataset", study: Study) -> None:
    scene = study.mosaic
    for covariate, cells in zip(dataset.covariates, scene.covariates, strict=True):
        if np.isnan(cells).all() and (not study.sampled or len(study.panels) > 1):
            raise DataError(f"The covariate '{covariate.name}' has no data anywhere on the grid.")
        if covariate.categorical:
            _require_codes(cells, f"'{covariate.name}'")
    if isinstance(dataset.described_target, Categorical):
        _require_codes(scene.target, "the target")
    if not scene.inside.any():
        raise DataError("No cell of the region has data in every covariate and the target; check that they overlap.")
    if dataset.forbidden_classes:
        _require_forbidden_classes(dataset, study, *dataset.forbidden_classes)


def _require_forbidden_classes(dataset: "Dataset", study: Study, band: int, classes: tuple[int, ...]) -> None:
    covariate, layer = dataset.covariates[band], dataset.covariate_layers[band]
    present = set(np.unique(study.mosaic.covariates[band]).tolist())
    unseen = range(1 if covariate.static else len(dataset.scenes)) if study.sampled else ()
    # A class that the legend names may be absent from this region; any other is a slip.
    needed = set(classes) - set(covariate.legend)
    for scene, window in ((scene, window) for scene in unseen for window in dataset.windows()):
        if needed <= present and present.intersection(classes):
            break
        present.update(np.unique(layer.read(window, scene)).tolist())
    unknown = sorted(needed - present)
    if unknown or not present.intersection(classes):
        codes = sorted(int(code) for code in present if math.isfinite(code))
        listed = [f"{code} ({covariate.legend[code]})" if code in covariate.legend else str(code) for code in codes]
        raise DataError(
            f"No cell of '{covariate.name}' has the forbidden class {', '.join(map(str, unknown or classes))}; "
            f"its classes are {', '.join(listed)}."
        )


def _require_codes(cells: np.ndarray, name: str) -> None:
    codes = np.unique(cells[np.isfinite(cells)])
    if (codes != codes.round()).any():
        raise DataError(f"{name[0].upper()}{name[1:]} holds fractions, so it is not categorical; make it continuous.")
    limits.require_within(len(codes), limits.CLASSES, f"The number of classes in {name}")
    limits.require_within(np.abs(codes).max(initial=0), limits.CLASS_CODE - 1, f"A code in {name}")
