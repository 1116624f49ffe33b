"""Learning from the covariates and their surroundings, always to predict cells that were not fitted on."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from spatialgan.diagnostics.ensemble import Band
from spatialgan.diagnostics.evaluation import Evaluation, ObservedBand
from spatialgan.stats.resampling import BlockSize
from spatialgan.stats.spectra import smoothed

FITTED_CELLS = 30_000
MOST_COVARIATES, MOST_CLASSES, MOST_FACTORS = 8, 8, 6
NEAR, MIDDLE, FAR = 1.0, 2.0, 5.0  # the surroundings' reach, in cells
BINS = 24
FEWEST_SCENES = 6
LARGEST_ERROR = 6  # in standard deviations; one giant cell must not decide

_learned: WeakKeyDictionary[Band, np.ndarray] = WeakKeyDictionary()


class Features(NamedTuple):
    """Values are bin numbers, which makes trees quick and blind to the covariates' units."""

    values: np.ndarray  # (scored cells, features)
    covariates: list[int | None]  # what each feature is made from
    surroundings: list[bool]


def binned(values: np.ndarray) -> np.ndarray:
    sample = values[:: len(values) // 20_000 + 1]
    # Cuts by area alone would lump a long tail or a rare class together.
    shares = np.concatenate([[0.003, 0.01], np.arange(1, BINS) / BINS, [0.99, 0.997]])
    distinct = np.unique(sample)
    edges = distinct if len(distinct) < 4 * BINS else np.unique(np.quantile(sample, shares, method="lower"))
    return np.searchsorted(edges, values).astype(np.float32)


def features_of(data: ObservedBand) -> Features:
    features: Features = data.evaluation.kept(("features", data.fit), lambda: _features(data))
    return features


def _features(data: ObservedBand) -> Features:
    evaluation, fit = data.evaluation, data.fit
    tiles, relevance = evaluation.tiles, evaluation.baseline.relevance[fit]
    columns: list[tuple[np.ndarray, int | None, bool]] = [(data.expected, None, False)]
    columns += [(data.smoothed(sigma) - data.expected, None, True) for sigma in (NEAR, FAR)]
    strongest = sorted(range(len(relevance)), key=lambda at: -relevance[at].effect)
    for rank, at in enumerate(strongest):
        cells, levels = tiles.covariates[:, at], fit.levels[at]
        known, own = np.isfinite(cells), evaluation.flat(cells)
        reach = max(1.0, evaluation.baseline.native[at] / 2)
        if not levels.covariate.categorical:
            columns.append((own, at, False))
            centred = cells - own.mean()
            around = [] if rank >= MOST_COVARIATES or levels.covariate.scalar else [MIDDLE, FAR][: 1 + (rank < 3)]
            columns += [
                (evaluation.flat(smoothed(centred, known, reach * sigma) - centred), at, True) for sigma in around
            ]
            continue
        codes, areas = np.unique(cells[known], return_counts=True)
        commonest = codes[np.argsort(-areas, kind="stable")[: MOST_CLASSES // (1 + rank // 2)]]
        columns += [(fit.effect(at, own), at, False), (own, at, False)]
        columns += [(evaluation.flat(smoothed(cells == code, known, MIDDLE)).round(3), at, True) for code in commonest]
    values, covariates, surroundings = zip(*columns, strict=True)
    return Features(np.stack(list(map(binned, values)), 1), list(covariates), list(surroundings))


def folds_of(evaluation: Evaluation) -> np.ndarray:
    """True and False for two halves of the scored cells that have little chance variation in common."""

    def split() -> np.ndarray:
        scenes, order = np.unique(evaluation.positions[0], return_inverse=True)
        if len(scenes) >= FEWEST_SCENES:
            return order * FEWEST_SCENES // len(scenes) % 2 == 0
        side = 2 * evaluation.baseline.block_size.side
        numbers = np.unique(BlockSize(side, 1 + int(scenes[-1])).keys(evaluation.positions), return_inverse=True)[1]
        return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % 2 == 0

    folds: np.ndarray = evaluation.kept("folds", split)
    return folds


def _halves(weights: np.ndarray, folds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cells to fit on, and those to predict. Drawing cells by their weight is much quicker than a weighted fit."""
    for fold in (folds, ~folds) if 0 < folds.sum() < len(folds) else ():
        known = np.flatnonzero(~fold)
        totals, count = np.cumsum(weights[known]), min(FITTED_CELLS, len(known))
        yield known[np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])], fold


def cross_fitted(
    features: np.ndarray, values: np.ndarray, weights: np.ndarray, folds: np.ndarray, rounds: int = 12
) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    predicted = np.zeros(len(values))
    for known, fold in _halves(weights, folds):
        trees = HistGradientBoostingRegressor(
            learning_rate=0.3,
            max_iter=rounds,
            max_leaf_nodes=8,
            min_samples_leaf=max(20, len(known) // 100),
            early_stopping=False,
            random_state=0,
        )
        predicted[fold] = trees.fit(features[known], values[known]).predict(features[fold])
    return predicted


def _by_ridge(features: Features, values: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Straight lines in the features and their products. Trees need far more data to find such smooth effects."""
    from sklearn.linear_model import Ridge

    scaled = ((features.values - features.values.mean(0)) / (features.values.std(0) + 1e-6)).clip(-3, 3)
    own = [
        at
        for at, covariate in enumerate(features.covariates)
        if covariate is not None and not features.surroundings[at]
    ]
    pairs = [
        pair
        for pair in combinations(own[:MOST_FACTORS], 2)
        if features.covariates[pair[0]] != features.covariates[pair[1]]
    ]
    terms = np.column_stack([scaled, *(scaled[:, one] * scaled[:, other] for one, other in pairs)])
    predicted = np.zeros(len(values))
    for known, fold in _halves(weights, folds):
        predicted[fold] = (
            Ridge(0.05 * len(known)).fit(terms[known], values[known].astype(np.float32)).predict(terms[fold])
        )
    return predicted


def foretold(data: ObservedBand) -> np.ndarray:
    """What the covariates tell of the data in each scored cell, beyond the baseline."""

    def fitted() -> np.ndarray:
        relative, weights = (data.observed - data.expected) / data.yardstick, data.precision * data.yardstick**2
        return cross_fitted(features_of(data).values, relative, weights, folds_of(data.evaluation), 40) * data.yardstick

    values: np.ndarray = data.evaluation.kept(("foretold", data.fit), fitted)
    return values


def learned_error(band: Band) -> np.ndarray:
    """What the covariates foretell of the model's error in each scored cell, beyond a wrong gain."""
    if band not in _learned:
        data = band.data
        error = band.beyond(band.residual, data.gains)
        limit = LARGEST_ERROR * np.sqrt(band.blocks.mean(data.precision * error**2) / data.precision)
        relative, weights = error.clip(-limit, limit) / data.yardstick, data.precision * data.yardstick**2
        features, folds = features_of(data), folds_of(band.evaluation)
        predicted = (
            cross_fitted(features.values, relative, weights, folds) + _by_ridge(features, relative, weights, folds)
        ) / 2
        _learned[band] = band.beyond(predicted * data.yardstick, data.gains)
    return _learned[band]
