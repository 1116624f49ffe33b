"""From measurements to verdicts. Nothing here knows how a model was trained."""

import math
from collections.abc import Sequence
from typing import Literal

from spatialgan.diagnostics.article import ArticleTests
from spatialgan.diagnostics.noise import NoiseUse
from spatialgan.diagnostics.rare import RareClass
from spatialgan.diagnostics.relevance import Relevance
from spatialgan.diagnostics.response import Response
from spatialgan.diagnostics.sweep import Sweep
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, Verdict
from spatialgan.records import Result

Vote = Literal["yes", "tentative", "no"]


class CovariateFinding(Result):
    name: str
    categorical: bool
    verdict: Verdict
    evidence: str
    votes: Vote
    relevance: Relevance | None
    response: Response
    sweep: Sweep
    article: ArticleTests
    judged_at: str
    rare_classes: tuple[RareClass, ...]

    @property
    def effect(self) -> float:
        return self.relevance.effect if self.relevance else 0.0


def vote_of(relevance: Relevance | None, thresholds: Thresholds) -> Vote:
    if (
        relevance is None
        or relevance.effect < thresholds.voter_effect
        or relevance.p_value > thresholds.tentative_voter_p
    ):
        return "no"
    # Clumps wider than a block make the p-value too small, so it is not believed alone.
    seconded = relevance.strength >= thresholds.voter_strength or (relevance.shift_p_value or 1) <= thresholds.signal_p
    return "yes" if relevance.p_value <= thresholds.voter_p and seconded else "tentative"


def judge_covariate(response: Response, sweep: Sweep, vote: Vote, thresholds: Thresholds) -> tuple[Verdict, str]:
    if response.observed is None:
        return "inconclusive", f"With no target to compare with, the sweep moves the output by {sweep.movement:.0%}."
    if vote == "no":
        return "inconclusive", "The data shows no effect of it beyond the other covariates', so it does not vote."
    verdict, evidence = _shape(response, sweep, thresholds)
    if vote == "tentative" and verdict in CONDITION_FAULTS:
        return "inconclusive", f"{evidence} That looks {verdict}, but the data's own effect is too uncertain to say so."
    if verdict == "healthy" and not 0 < sweep.gain < 2 * thresholds.exaggerated_gain:
        evidence += f" The fixed-noise sweep disagrees (gain {sweep.gain:z.2f}), as it can for correlated covariates."
    elif verdict in CONDITION_FAULTS and thresholds.healthy_core[0] < sweep.gain < thresholds.healthy_core[1]:
        evidence += f" The fixed-noise sweep disagrees (gain {sweep.gain:z.2f}), so another input may be at fault."
    return verdict, evidence


def _shape(response: Response, sweep: Sweep, limits: Thresholds) -> tuple[Verdict, str]:
    gain, (low, high) = response.gain, response.gain_interval
    measured = (
        f"Gain is {gain:z.2f} ({low:z.2f} to {high:z.2f}) and amplitude "
        f"{response.amplitude:z.2f}, where 1 matches the data."
    )
    # Against a very peaked relation, even emptying the peak is a small move, except on a log scale.
    if sweep.amplitude < limits.unused_amplitude and sweep.log_amplitude < limits.flat_log_amplitude:
        covered = " A correlated covariate covers for it on real tiles." if gain > limits.weak_gain else ""
        return (
            "flat",
            f"Editing it under fixed noise moves the output {sweep.amplitude:.0%} as much as it should.{covered}",
        )
    still = response.amplitude < limits.flat_amplitude and response.log_amplitude < limits.flat_log_amplitude
    if still and not sweep.amplitude > limits.weak_gain:
        return "flat", measured

    # Output cannot go below 0, so against a very peaked relation an inverted curve correlates only on a log scale.
    against = response.agreement <= limits.against_agreement or (
        response.agreement <= limits.skewed_against_agreement and response.log_agreement <= limits.against_agreement
    )
    if against:
        if high < 0:
            return "inverted", measured
    elif response.agreement < limits.with_agreement:
        if max(response.amplitude, response.movement, sweep.amplitude) < limits.unrelated_movement:
            return "flat", measured
        if response.agreement_interval[1] < limits.healthy_core[0]:
            return "unrelated", f"{measured} The two curves correlate at {response.agreement:z.2f}."
    elif response.log_agreement_high < limits.with_log_agreement:
        # One dense level can carry the gain while all the rest is in the wrong order.
        return "unrelated", f"{measured} But on a log scale the curves correlate at only {response.log_agreement:z.2f}."
    elif gain < limits.weak_gain:
        if high < limits.healthy_core[0]:
            return "weak", measured
    elif gain > limits.exaggerated_gain:
        if low > limits.healthy_core[1]:
            return "exaggerated", measured
    elif low > limits.healthy_reach[0] and high < limits.healthy_reach[1]:
        return "healthy", measured
    return "inconclusive", f"{measured} That interval is too wide to decide."


def judge_noise(noise: NoiseUse, thresholds: Thresholds) -> tuple[Verdict, str]:
    (low, high), limit = noise.ratio_interval, thresholds.collapsed_ratio
    if math.isnan(noise.ratio):
        moved = f"moves the output by {noise.sensitivity:.0%} of its mean" if noise.has_source else "changes nothing"
        return "inconclusive", f"New noise {moved}; there is no observed variation to compare that with."
    if noise.data_is_poisson and noise.ratio >= limit:
        return (
            "healthy",
            f"The data varies no more than Poisson counts do, and the samples vary {noise.ratio:z.2f} times as much.",
        )
    evidence = (
        f"Noise gives {noise.ratio:.0%} ({low:.0%} to {high:.0%}) of the "
        "variation that the data has left after the covariates."
    )
    if noise.ratio >= limit:
        return "healthy", evidence
    if high < 2 * limit:
        return (
            "collapsed",
            evidence if noise.has_source else "New noise changes nothing: the model has no noise source.",
        )
    return "inconclusive", f"{evidence} That interval is too wide to decide."


def judge_condition(findings: Sequence[CovariateFinding]) -> Verdict:
    voters = [finding for finding in findings if finding.votes == "yes"]
    voters = voters or [finding for finding in findings if finding.votes == "tentative"]
    verdicts = {finding.verdict for finding in voters}
    if verdicts == {"flat"}:
        return "flat"
    for fault in CONDITION_FAULTS:
        if fault in verdicts:
            return "weak" if fault == "flat" else fault
    # Doubt about a minor covariate does not outweigh a clear result on the one that matters most.
    return max(voters, key=lambda finding: finding.effect).verdict if voters else "inconclusive"


def judge_overall(condition: Verdict, noise: Verdict, has_voters: bool) -> Verdict:
    if condition in CONDITION_FAULTS:
        return condition
    if noise == "collapsed" and has_voters:
        return "collapsed"
    return "healthy" if condition == noise == "healthy" else "inconclusive"
