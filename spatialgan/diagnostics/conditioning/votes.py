"""Which covariates vote: those whose effect the data shows."""

from functools import lru_cache
from typing import Literal

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.baseline import BandFit, judged_values
from spatialgan.diagnostics.data.signal import measure_signal
from spatialgan.diagnostics.ensemble import Band
from spatialgan.diagnostics.evaluation import Evaluation
from spatialgan.diagnostics.relevance import Relevance
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.stats.arithmetic import ratio

Vote = Literal["yes", "tentative", "no"]


def relevance_of(evaluation: Evaluation, fit: BandFit, covariate: int) -> Relevance:
    """With the shift test's second opinion, wherever a vote hangs on it."""
    relevance, thresholds = evaluation.baseline.relevance[fit][covariate], evaluation.thresholds
    if (
        relevance.p_value > thresholds.voter_p
        or relevance.strength >= thresholds.voter_strength
        or relevance.effect < thresholds.voter_effect
    ):
        return relevance
    p_value = _shift_p_value(evaluation.dataset, fit, covariate, evaluation.summed, thresholds.shifts)
    return relevance.model_copy(update={"shift_p_value": p_value})


@lru_cache(maxsize=64)
def _shift_p_value(dataset: Dataset, fit: BandFit, covariate: int, summed: bool, shifts: int) -> float:
    assert dataset.target
    study, mosaic = dataset.study, dataset.study.mosaic
    values = judged_values(dataset.target, np.nan_to_num(mosaic.target), summed)[fit.index]
    values = values - fit.detail_of.over_study(study) if fit.detail_of else values
    cells, stacked = mosaic.covariates[covariate], len(dataset.scenes) > 1
    described = dataset.covariates[covariate]
    return measure_signal(described, cells, values, mosaic.allowed, shifts, 0, fit.target.kind, stacked=stacked)[-1]


def _vote_of(relevance: Relevance | None, thresholds: Thresholds) -> Vote:
    if (
        relevance is None
        or relevance.effect < thresholds.voter_effect
        or relevance.p_value > thresholds.tentative_voter_p
    ):
        return "no"
    # Clumps wider than a block make the p-value too small, so it is not believed alone.
    seconded = relevance.strength >= thresholds.voter_strength or (relevance.shift_p_value or 1) <= thresholds.signal_p
    return "yes" if relevance.p_value <= thresholds.voter_p and seconded else "tentative"


def votes_of(band: Band, fed: set[int]) -> list[Vote]:
    """By covariate. Only those that the model is fed have a say."""
    evaluation, fit, thresholds = band.evaluation, band.fit, band.thresholds
    copy = [each.detail_of for each in evaluation.baseline.fits if each.index == fit.index][-1]
    if copy and not fit.detail_of:  # the others are judged by the detail that they add
        fed = fed & {copy.covariate}
    relevances = [relevance_of(evaluation, fit, at) for at in range(len(fit.levels))]
    votes = [_vote_of(each, thresholds) if at in fed else "no" for at, each in enumerate(relevances)]
    if "yes" in votes or not fed or fit.detail_of:
        return votes
    # Covariates that repeat each other, as the bands of an image do, each add nothing to the rest. One speaks for all.
    alone = {at: _effect_alone(band, at) for at in sorted(fed)}
    best = max(alone, key=alone.__getitem__)
    if alone[best] > 2 * max(relevances[best].effect, thresholds.voter_effect):
        p_value = _shift_p_value(evaluation.dataset, fit, best, evaluation.summed, thresholds.shifts)
        votes[best] = "yes" if p_value <= 5 * thresholds.voter_p else votes[best]
    return votes


def _effect_alone(band: Band, covariate: int) -> float:
    levels = band.evaluation.levels[covariate]
    sums = np.bincount(levels, band.data.expected - band.data.expected.mean())
    return float(np.sqrt(ratio(sums**2, np.bincount(levels)).sum() / len(levels))) / band.fit.unit


def does_without(band: Band, covariate: int) -> bool:
    """A covariate may only stand in for something that the baseline lacks and the model has, such as surroundings."""
    effects, thresholds = band.data.effects, band.thresholds
    others = np.vstack([band.data.level, np.delete(effects, covariate, 0)])
    left = band.slopes(band.residual, effects[[covariate]], others)[0]
    return bool(
        left.value < 1 - thresholds.weak_gain and left.interval(thresholds.interval)[1] < thresholds.healthy_core[0]
    )
