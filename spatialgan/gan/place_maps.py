"""What is particular to each place of a stack: how its mean departs from what its covariates foretell.

The network gets that as more channels. They leave the covariates' effects out, so it must still use the covariates.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.study import STACK_PANEL
from spatialgan.gan.field_blueprint import MOST_PLACE_PLANES, planes_of
from spatialgan.gan.split import Split
from spatialgan.models.architecture import Architecture, FieldArchitecture
from spatialgan.models.card import Card
from spatialgan.models.encoding import encode

FOLDS = 4  # runs of scenes
MOST_VALUES = 16_000_000  # cells of the grid times channels, of which there is a sum for each fold
FITTED_CELLS = 50_000
NEEDED_GAIN = 0.03  # the share of a new scene's squared error that the maps must remove


class PlaceMaps(NamedTuple):
    maps: np.ndarray  # (planes, rows, columns) over the grid
    # For training, each scene gets maps that were made without it, or the network would trust them too much.
    mosaic: Scene  # the study's, with positions that point into `by_fold`
    by_fold: np.ndarray


def fit_place_maps(
    dataset: Dataset, split: Split, card: Card, architecture: Architecture | FieldArchitecture
) -> PlaceMaps | None:
    """None where they do not help, and for whole scenes, whose places have regressions of their own."""
    study, grid = dataset.study, dataset.grid
    fields = architecture if isinstance(architecture, FieldArchitecture) else None
    count, amounts = fields.planes if fields else architecture.band_count, not (fields and fields.bands)
    too_large = count > MOST_PLACE_PLANES or grid.cells * (card.channels + count) > MOST_VALUES
    if split.seen.scenes is None or too_large or (fields and fields.scene):
        return None
    seen = np.unique(study.scenes[split.training | split.validation])
    fold_of = {scene: at * FOLDS // len(seen) for at, scene in enumerate(seen.tolist())}
    sums = np.zeros((FOLDS, count + card.channels + 1, grid.height, grid.width), np.float32)
    for scene, fold in fold_of.items():
        cells = dataset.part(grid.whole, scene)
        planes = planes_of(fields.bands, card.output.classes, cells.target) if fields else cells.target
        parts = [planes, encode(card, cells[None], dataset.names)[0], cells.allowed[None]]
        sums[fold] += np.where(cells.allowed, np.concatenate(parts), 0)
    departures = _departures(sums, count, amounts)
    first, second = departures([0, 1]), departures([2, 3])
    both = (sums[:2, -1].sum(0) > 0) & (sums[2:, -1].sum(0) > 0)
    if not both.any() or _gain(first[:, both], second[:, both], sums[:, -1, both].sum(0).mean()) < NEEDED_GAIN:
        return None
    by_fold = np.stack([departures([fold for fold in range(FOLDS) if fold != out]) for out in range(FOLDS + 1)], 1)
    by_fold /= by_fold[:, -1, both].std(1).clip(1e-9)[:, None, None, None]
    folds = np.full(study.mosaic.inside.shape, FOLDS, np.int32)
    for rim in (STACK_PANEL[1], 0):
        for panel in study.panels:
            place = panel.place.grown(rim)
            folds[tuple(slice(max(0, each.start), each.stop) for each in place.slices)] = fold_of.get(
                panel.scene, FOLDS
            )
    mosaic = replace(study.mosaic, position=study.mosaic.position + folds * grid.cells)
    return PlaceMaps(by_fold[:, -1].copy(), mosaic, by_fold)


def _departures(sums: np.ndarray, count: int, amounts: bool) -> Callable[[list[int]], np.ndarray]:
    """A function from some of the folds to their maps. One regression across places serves them all.

    Effects on `amounts`, which counts and the shares of classes are, multiply.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import Ridge

    overall = sums.sum((0, 2, 3), float)
    # About half an event in a place's record, so that the log of an empty place is not far below that of a rare one.
    least = (0.1 * overall[:count] + 0.5 * np.count_nonzero(sums[:, -1].sum(0))) / overall[-1]
    least = np.minimum(least, overall[:count] / overall[-1] + 1e-12)

    def means(folds: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        total = sums[folds].sum(0)
        known = total[-1] > 0
        values, covariates = np.split((total[:-1, known] / total[-1, known]).T, [count], 1)
        return known, covariates, np.log(values + least) if amounts else values

    _, covariates, values = means(list(range(FOLDS)))
    some = np.random.default_rng(0).permutation(len(values))[:FITTED_CELLS]
    covariates, values = covariates[some], values[some]
    line = Ridge(1.0).fit(covariates, values)
    # Few leaves, since a smooth covariate would otherwise serve as an address.
    curves = [
        HistGradientBoostingRegressor(
            learning_rate=0.4, max_iter=8, max_leaf_nodes=6, min_samples_leaf=len(some) // 20 + 1, early_stopping=False
        ).fit(covariates, plane)
        for plane in (values - line.predict(covariates).reshape(values.shape)).T
    ]

    def departures(folds: list[int]) -> np.ndarray:
        known, covariates, values = means(folds)
        maps = np.zeros((count, *known.shape), np.float32)
        if known.any():
            left = (values - line.predict(covariates).reshape(values.shape)).T
            maps[:, known] = left - np.stack([curve.predict(covariates) for curve in curves])
        return maps

    return departures


def _gain(first: np.ndarray, second: np.ndarray, scenes: float) -> float:
    """From two halves' (planes, places) departures: what they share lasts, and how they differ is chance."""
    lasting = ((first - first.mean(1, keepdims=True)) * second).mean(1).clip(0)
    by_chance = (first - second).var(1) / 4
    return float((lasting**2 / ((lasting + by_chance) * (lasting + scenes * by_chance)).clip(1e-30)).max())
