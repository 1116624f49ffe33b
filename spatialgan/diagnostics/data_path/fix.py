"""Whether the best cards of the search really mend the model, judged on cells that did not choose them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data_path.changes import FREE, Change
from spatialgan.diagnostics.data_path.class_order import interchangeable
from spatialgan.diagnostics.data_path.misfit import Comparison, Misfit
from spatialgan.diagnostics.data_path.search import Bench, Candidate, search, split_cells
from spatialgan.diagnostics.ensemble import Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, judge, percent, skipped
from spatialgan.diagnostics.suite import Assessment, assess
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, Verdict, verdict_of
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.records import Progress, Result, part_of
from spatialgan.stats.arithmetic import ratio

CONFIRMED = 3  # how many cards get a whole diagnosis at most
NOISE_CHANGE = 1.5


class DataPathFix(Result):
    """Another card, under which the same network fits the data."""

    covariate: str | None  # None for a change to the output or the mode
    change: str  # in words
    kind: str  # such as class order or orientation
    card: Card  # the corrected one
    verdict: Verdict  # of the corrected model
    remaining: tuple[str, ...]  # the kinds of fault that it still has; with any, the fix is only likely
    after: Conditioning  # the corrected model's curves
    alternatives: tuple[str, ...]  # changes that fit as well, so the data cannot choose between them
    alternative_cards: tuple[Card, ...]  # one for each of the alternatives
    interchangeable: tuple[tuple[str, ...], ...]  # classes whose positions the data cannot tell apart
    misfit_before: float  # on cells that did not choose the fix; lower is better
    misfit_after: float  # the same under the corrected card

    @property
    def words(self) -> str:
        return _in_words(self.covariate, self.change)


def _in_words(covariate: str | None, change: str) -> str:
    return f"{covariate}: {change}" if covariate else change


class Outcome(NamedTuple):
    finding: Finding
    fix: DataPathFix | None = None


def _is_scaled(candidate: Candidate) -> bool:
    return any(change.kind in ("standardisation", "output coding") for change in candidate.changes)


def _fits_better(before: Misfit, after: Misfit, candidate: Candidate, thresholds: Thresholds) -> bool:
    least, close = thresholds.fix_least_gain, after.shortfall <= thresholds.close_fix_shortfall
    # A model that knows more than the baseline has a misfit below 0, so its gain is not a share of anything.
    marked = after.score <= before.score * thresholds.fix_remaining_share or (
        close and before.score - after.score >= 2 * least
    )
    # A right total can be had by ruining the pattern.
    if not marked or after.score > before.score - least or not (close or after.shortfall < before.shortfall + least):
        return False
    right_level = abs(after.level) <= np.log1p(2 * thresholds.total_tolerance)
    fair = right_level and after.shortfall <= thresholds.fix_shortfall
    if any(change.handicap >= FREE for change in candidate.changes):
        return close and right_level
    # Stretching a covariate or the output props up any weak model, but only the true scaling also gets the total right.
    return fair if _is_scaled(candidate) else close or fair


def _same_mean(
    ensemble: Ensemble, assessment: Assessment, results: list[tuple[Candidate, Misfit]], start: Misfit
) -> list[Candidate]:
    """Cards that may mend the variation between samples, and leave their mean as it is."""
    assert ensemble.sampler
    card, band = ensemble.sampler.card, ensemble.bands[0]
    if not {"collapsed", "calibration", "histogram", "clustering"} & {fault.kind for fault in assessment.faults}:
        return []
    candidates = [
        each
        for each, misfit in results
        if each.changes[-1].kind == "mode"
        and misfit.shortfall < start.shortfall + ensemble.thresholds.fix_shortfall
        and max(misfit.noise, start.noise) > NOISE_CHANGE * min(misfit.noise, start.noise)
    ]
    is_whole = np.allclose(band.rate_maps[0], band.rate_maps[0].round(), rtol=0, atol=0.01)
    if band.data.is_poisson and band.fit.step == 1 and is_whole == ensemble.draws_counts:
        kind, words = (
            ("value", "the sample itself, not as a rate")
            if is_whole
            else ("rate", "a rate, from which counts are drawn")
        )
        change = Change(None, "output coding", f"output read as {words}", card.with_output(kind=kind))
        candidates.append(Candidate(change.card, (change,)))
    return candidates


def find_fix(ensemble: Ensemble, assessment: Assessment, progress: Progress) -> Outcome:
    sampler, evaluation, thresholds = ensemble.sampler, ensemble.evaluation, ensemble.thresholds
    if sampler is None:
        return Outcome(skipped("data-path", "It takes the model and its card, and these are saved samples."))
    if sampler.card.guessed:
        return Outcome(skipped("data-path", "A card that was guessed from the data cannot reveal a data-path fault."))
    if not ensemble.bands or all(use.votes == "no" for use in assessment.conditioning.uses):
        return Outcome(skipped("data-path", "It takes a target on which the covariates have a clear effect."))
    sound = Outcome(
        Finding(kind="data-path", severity="sound", summary="No other card that was tried mends the model.")
    )
    everywhere = evaluation.kept(("comparison", sampler.masks), lambda: Comparison(evaluation, sampler.masks))
    if not assessment.faults and everywhere.misfit(ensemble.rates).shortfall < thresholds.fix_least_gain:
        return Outcome(
            sound.finding.model_copy(update={"summary": "Under this card it fits the data as well as the baseline."})
        )

    few, more, left = split_cells(ensemble)
    first, second = (Bench(ensemble, sampler, Comparison(part, sampler.masks)) for part in (few, more))
    results, start = (
        search(ensemble, assessment.conditioning, first, second, part_of(progress, 0, 0.7)),
        second.misfit(sampler.card),
    )
    if start is None or not ensemble.budget.affords(ensemble.members * len(evaluation.places)):
        return Outcome(skipped("data-path", "The time budget ran out before the search was done; allow more seconds."))
    # Chance on a few tiles must not rule out the right card, so the bar is lower here than in the check.
    lenient = thresholds.model_copy(
        update={
            "total_tolerance": 2 * thresholds.total_tolerance,
            "close_fix_shortfall": 2 * thresholds.close_fix_shortfall,
        }
    )
    better = [each for each, misfit in results if _fits_better(start, misfit, each, lenient)]
    check = Comparison(replace(evaluation, scored=evaluation.as_map(left)), sampler.masks)
    before, confirmed = check.misfit(ensemble.rates), []
    for candidate in list(
        dict.fromkeys([*better[: CONFIRMED - 1], *_same_mean(ensemble, assessment, results, start), *better])
    )[:CONFIRMED]:
        progress(0.8, "Confirming a fix")
        if outcome := _confirm(ensemble, assessment, candidate, check, before):
            confirmed.append((candidate, *outcome))
            if not outcome[0].faults:
                break
    if not confirmed:
        return sound
    best, corrected, after = min(confirmed, key=lambda each: (len(each[1].faults), each[2].score + each[0].handicap))
    own = second.misfit(best.card) or start

    def mends_as_well(rival: Candidate) -> bool:
        outcome = _confirm(ensemble, assessment, rival, check, before)
        is_untried = not outcome and not ensemble.budget.affords(ensemble.members * len(evaluation.places))
        return len(outcome[0].faults) <= len(corrected.faults) if outcome else is_untried

    ties = [
        each
        for each, misfit in results
        if each in better
        and each != best
        and len(each.changes) <= len(best.changes)
        and misfit.score < own.score + thresholds.fix_tie
        and mends_as_well(each)
    ]
    return _outcome(ensemble, assessment, best, corrected, ties, check, before, after)


def _confirm(
    ensemble: Ensemble, assessment: Assessment, candidate: Candidate, check: Comparison, before: Misfit
) -> tuple[Assessment, Misfit] | None:
    assert ensemble.sampler
    evaluation, thresholds = ensemble.evaluation, ensemble.thresholds
    if not ensemble.budget.affords(ensemble.members * len(evaluation.places)):
        return None
    try:
        drawn = Ensemble.draw(ensemble.sampler.with_card(candidate.card), evaluation, ensemble.seed, ensemble.members)
    except ModelError:
        return None
    after = check.misfit(drawn.rates)
    is_clear = (
        judge(check.evaluation.blocks.improvement(before.errors - after.errors), 1e-12, thresholds, two_sided=False)[0]
        == "fault"
    )
    is_mended = (
        before.spill > 2 * after.spill + thresholds.fix_least_gain
        or abs(before.level) > abs(after.level) + 2 * thresholds.total_tolerance
    )
    fits_better = (is_clear or is_mended) and _fits_better(before, after, candidate, thresholds)
    if not fits_better and not (assessment.faults and after.score < before.score + thresholds.close_fix_shortfall):
        return None
    corrected = assess(replace(drawn, budget=ensemble.budget), article=False)
    left = {fault.kind for fault in corrected.faults}
    if not fits_better:  # then only the variation changed, and it has to mend everything
        is_neutral = candidate.changes[-1].kind == "mode" or drawn.draws_counts != ensemble.draws_counts
        return (corrected, after) if is_neutral and not left else None
    is_stuck = corrected.conditioning.condition_shape in CONDITION_FAULTS or any(
        fault.kind in left for fault in assessment.faults[:1]
    )
    # A stretch that leaves the mean wrong has only propped the model up.
    is_stuck |= _is_scaled(candidate) and any(fault.repair is not None for fault in corrected.faults)
    # Some change among many will prop up a model that is only a little off, but will not make it fit closely.
    was_lost = assessment.conditioning.condition_shape in ("inverted", "unrelated", "flat")
    is_stuck |= (
        bool(left)
        and not was_lost
        and (after.shortfall > thresholds.close_fix_shortfall or before.score - after.score < thresholds.fix_shortfall)
    )
    return None if is_stuck else (corrected, after)


def _outcome(
    ensemble: Ensemble,
    assessment: Assessment,
    best: Candidate,
    corrected: Assessment,
    ties: list[Candidate],
    check: Comparison,
    before: Misfit,
    after: Misfit,
) -> Outcome:
    assert ensemble.sampler
    reordered = {change.covariate for change in best.changes if change.kind == "class order"}
    mended = ensemble.sampler.with_card(best.card)
    fix = DataPathFix(
        covariate=best.changes[0].covariate,
        change=best.words,
        kind=best.changes[0].kind,
        card=best.card,
        verdict=verdict_of(corrected.conditioning.shape, bool(corrected.faults)),
        remaining=tuple(dict.fromkeys(fault.kind for fault in corrected.faults)),
        after=corrected.conditioning,
        alternatives=tuple(_in_words(each.changes[0].covariate, each.words) for each in ties),
        alternative_cards=tuple(each.card for each in ties),
        interchangeable=tuple(
            group
            for index, spec in enumerate(best.card.inputs)
            if spec.covariate in reordered
            for group in interchangeable(mended, ensemble.evaluation, index, ensemble.seed)
        ),
        misfit_before=before.score,
        misfit_after=after.score,
    )
    the = "Likely the" if fix.remaining else "The"
    summary = f"{the} card does not match how the network was trained. With a change ({fix.words}) it "
    remaining = ", ".join(fix.remaining)
    summary += f"fits better, but these faults remain: {remaining}." if remaining else f"is {fix.verdict}."
    outcome = "and then mend what remains" if remaining else f"which makes it {fix.verdict}"
    summary += f" The data cannot tell that from: {'; '.join(fix.alternatives)}." * bool(ties)
    summary += "".join(f" It cannot tell apart the positions of {', '.join(group)}." for group in fix.interchangeable)
    blocks, use = check.evaluation.blocks, assessment.conditioning.leading
    saved = blocks.jackknife(lambda was, now: 1 - ratio(now, was), blocks.sums(before.errors, after.errors))
    observed = use.response.observed
    assert observed
    finding = Finding(
        kind="data-path",
        severity="fault",
        summary=summary,
        covariate=fix.covariate,
        size=Size.of(
            saved, "% less squared error with the fix, on cells that did not choose it", ensemble.thresholds, percent
        ),
        picture=Chart(
            x_title="" if use.categorical else use.name,
            y_title=ensemble.bands[0].target.axis_title,
            labels=use.response.labels,
            generated=Series(name="generated", values=use.response.generated.mean),
            reference=Series(name="observed", values=observed.mean, low=observed.low, high=observed.high),
        ),
        cause=f"{the} training code prepared its data, or ran the network, otherwise than the card says.",
        remedy=f"Use the corrected card, {outcome}. The data path needs no retraining.",
    )
    return Outcome(finding, fix)
