"""From a covariate's curves to its shape. Nothing here knows how a model was trained."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spatialgan.diagnostics.conditioning.response import RareClass, Response
from spatialgan.diagnostics.conditioning.sweep import ArticleTests, Sweep
from spatialgan.diagnostics.conditioning.votes import Vote
from spatialgan.diagnostics.relevance import Relevance
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, Shape
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN


class CovariateUse(Result):
    """How one band of the output follows one covariate."""

    name: str  # the covariate's
    band: str | None = None  # the target's, where it has several
    categorical: bool  # whether the covariate holds classes
    shape: Shape  # for this covariate alone
    evidence: str  # in plain words
    leaning: Shape | None = None  # a fault that the evidence points to, but that is too small or unsure to count
    votes: Vote  # whether it counts towards the model's shape
    relevance: Relevance | None  # its effect in the data, beyond the others'
    response: Response  # the curves over real tiles
    sweep: Sweep | None  # like `article`, it takes running the model
    article: ArticleTests | None  # the published method's tests
    judged_at: str  # the size of the covariate's own cells
    rare_classes: tuple[RareClass, ...]  # each checked by itself

    @property
    def effect(self) -> float:
        return self.relevance.effect if self.relevance else 0.0


class Judgement(NamedTuple):
    shape: Shape
    evidence: str
    leaning: Shape | None = None


def judge_covariate(response: Response, sweep: Sweep | None, vote: Vote, main: bool, limits: Thresholds) -> Judgement:
    if response.observed is None:
        moved = (sweep or response).movement
        return Judgement("inconclusive", f"With no target to compare with, it moves the output by {moved:.0%}.")
    if vote == "no":
        return Judgement("inconclusive", "The data shows no effect of it beyond the other covariates'.")
    shape, evidence, leaning = _shape(response, sweep, main, limits)
    swept_gain = sweep.gain if sweep else NAN
    if vote == "tentative" and shape in CONDITION_FAULTS:
        doubt = f"That looks {shape}, but the data's own effect is too uncertain to say so."
        return Judgement("inconclusive", f"{evidence} {doubt}", shape)
    if shape in CONDITION_FAULTS and limits.healthy_core[0] < swept_gain < limits.healthy_core[1]:
        evidence += (
            f" Editing it under fixed noise gives a gain of {swept_gain:z.2f}, so another input may be at fault."
        )
    return Judgement(shape, evidence, leaning)


def _shape(response: Response, sweep: Sweep | None, main: bool, limits: Thresholds) -> Judgement:
    gain, (low, high) = response.gain, response.gain_interval
    measured = f"The output shows {gain:z.0%} ({low:z.0%} to {high:z.0%}) of the response that the data has."
    swept, log_swept = (sweep.amplitude, sweep.log_amplitude) if sweep else (NAN, NAN)
    # Against a very peaked relation, even emptying the peak is a small move, except on a log scale.
    if swept < limits.unused_amplitude and log_swept < limits.flat_log_amplitude:
        covered = " A correlated covariate covers for it on real tiles." if gain > limits.weak_gain else ""
        return Judgement("flat", f"Editing it moves the output {swept:.0%} as much as it should.{covered}")
    still = response.amplitude < limits.flat_amplitude and response.log_amplitude < limits.flat_log_amplitude
    if still and not swept > limits.weak_gain and high < limits.healthy_core[0]:
        return Judgement("flat", measured)

    # Output cannot go below 0, so against a very peaked relation an inverted curve correlates only on a log scale.
    against = response.agreement <= limits.against_agreement or (
        response.agreement <= limits.skewed_against_agreement and response.log_agreement <= limits.against_agreement
    )
    if against:
        if high < 0:
            return Judgement(
                "inverted", f"The output is highest where the data is lowest: its gain is {gain:.2f}, not 1."
            )
    elif response.agreement < limits.with_agreement:
        if np.nanmax([response.amplitude, response.movement, swept]) < limits.unrelated_movement:
            return Judgement("flat", measured)
        if response.agreement_interval[1] < limits.healthy_core[0]:
            return Judgement("unrelated", f"Its curve and the data's correlate at only {response.agreement:z.2f}.")
    elif response.log_agreement_high < limits.with_log_agreement:
        # One dense level can carry the gain while all the rest is in the wrong order.
        apart = f"On a log scale its curve and the data's correlate at only {response.log_agreement:z.2f}."
        return Judgement("unrelated", apart)
    elif gain < limits.weak_gain and high < limits.healthy_core[0]:
        return Judgement("weak", measured)
    elif gain > limits.exaggerated_gain and low > limits.healthy_core[1]:
        return Judgement("exaggerated", measured)
    else:
        return _by_degree(response, measured, main, limits)
    return Judgement("inconclusive", f"{measured} That interval is too wide to decide.")


def _by_degree(response: Response, measured: str, main: bool, limits: Thresholds) -> Judgement:
    """The direction is right, and the gain is not far off."""
    least, most = limits.main_gain
    low, high = response.log_gain_interval
    logs = f"On a log scale the output shows {response.log_gain:.0%} ({low:.0%} to {high:.0%}) of the data's response."
    scales = list(zip((response.gain, response.log_gain), response.clear_reach, (measured, logs), strict=True))
    off = [words for gain, _, words in scales if not least <= gain <= most]
    clear = [
        (words not in off, Judgement("weak" if gain < 1 else "exaggerated", words))
        for gain, reach, words in scales
        if abs(gain - 1) > max(reach, limits.note_share * (1 - least))
    ]
    if clear:
        is_tolerated, judgement = min(clear, key=lambda each: each[0])
        if main and not is_tolerated:
            return judgement
        if not (main and off):
            return Judgement("healthy", judgement.evidence, judgement.shape)
    low, high = response.gain_interval
    if (off and main) or not limits.healthy_reach[0] < low < high < limits.healthy_reach[1]:
        return Judgement("inconclusive", f"{off[0] if off else measured} That interval is too wide to decide.")
    return Judgement("healthy", measured)


def judge_condition(uses: Sequence[CovariateUse]) -> Shape:
    voters = [use for use in uses if use.votes == "yes"] or [use for use in uses if use.votes == "tentative"]
    shapes = {use.shape for use in voters}
    if shapes == {"flat"}:
        return "flat"
    for fault in CONDITION_FAULTS:
        if fault in shapes:
            return "weak" if fault == "flat" else fault
    # Doubt about a minor covariate does not outweigh a clear result on the one that matters most.
    return max(voters, key=lambda use: use.effect).shape if voters else "inconclusive"


def what_would_decide(response: Response, limits: Thresholds) -> tuple[list[str], float]:
    """The shapes that the interval of the gain rules out, and how many times the data would settle the rest."""
    low, high = response.gain_interval
    bounds = {
        "inverted": low > 0,
        "flat": low > limits.flat_amplitude,
        "weak": low > limits.main_gain[0],
        "exaggerated": high < limits.main_gain[1],
    }
    # Enough to tell the nearer of the tolerated limits from 1.
    times = (response.clear_reach[0] / (1 - limits.main_gain[0])) ** 2
    return [shape for shape, ruled_out in bounds.items() if ruled_out], max(2.0, times) if math.isfinite(times) else NAN
