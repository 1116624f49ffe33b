"""The search for a data-path fault: does another card make the same network agree with the data?"""

from dataclasses import dataclass

import numpy as np

from spatialgan.diagnostics.candidates import UNUSUAL, Candidate, candidates
from spatialgan.diagnostics.checks.forbidden import forbidden_means
from spatialgan.diagnostics.conditioning import Conditioning, Trial, run_trial
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.records import Progress, Result, no_progress
from spatialgan.stats.arithmetic import ratio

SCREENED_CELLS = 16_384
SEMI_FINALISTS, FINALISTS = 8, 4
LEVEL_WEIGHT, FORBIDDEN_WEIGHT = 0.25, 0.1
STANDARD_ERRORS = 2.5
TIE = 0.01
FINAL_DRAWS = 4
PROMISING = 0.92  # of the misfit as it is


class DataPathFix(Result):
    covariate: str
    change: str
    kind: str
    alternatives: tuple[str, ...]  # changes that fit as well, so the data cannot choose between them
    card: Card
    misfit_before: float
    misfit_after: float
    after: Conditioning


@dataclass(frozen=True)
class Misfit:
    shape: float  # 0 where the mean output has the baseline's shape, and 1 for a flat model
    level: float  # the log of the total's ratio
    on_forbidden: bool = False
    shortfall: float = 0.0  # the share of what the baseline explains of the data that the model does not
    errors: np.ndarray | None = None  # against the observed values, by block

    @property
    def score(self) -> float:
        return self.shape + LEVEL_WEIGHT * min(self.level**2, 4) + FORBIDDEN_WEIGHT * self.on_forbidden


def _misfit(halves: np.ndarray, expected: np.ndarray) -> Misfit:
    """From two independent outputs, whose product leaves the model's noise out."""
    wanted = expected / expected.mean()
    weights = 1 / (wanted + 0.5)
    off = ratio(halves, halves.mean()) - wanted
    shape = float(ratio(weights @ (off[0] * off[1]), weights @ (1 - wanted) ** 2))
    # Wild outputs can make the product very negative by chance.
    return Misfit(abs(shape), float(np.log(max(halves.mean(), 1e-30) / expected.mean())))


def _misfit_over(ground: Ground, rates: np.ndarray, thresholds: Thresholds) -> Misfit:
    halves = ground.halves(rates.sum(2))
    misfit = _misfit(halves, ground.expected)
    forbidden = forbidden_means(ground, rates, False, thresholds)
    weights = 1 / (ground.expected / ground.expected.mean() + 0.5)
    errors = np.bincount(ground.blocks, weights * (halves - ground.observed).prod(0))
    spills = forbidden is not None and forbidden.before_mask > max(forbidden.limit, 0.01 * ground.observed.mean())
    observed = ground.observed / ground.observed.mean()
    of_model = weights @ (ratio(halves, halves.mean()) - observed).prod(0)
    of_baseline, of_flat = (weights @ (fit - observed) ** 2 for fit in (ground.expected / ground.expected.mean(), 1))
    shortfall = float(ratio(of_model - of_baseline, max(of_flat - of_baseline, 0)))
    return Misfit(misfit.shape, misfit.level, spills, shortfall, errors)


def find_fix(
    trial: Trial, found_wanting: bool, seed: int, thresholds: Thresholds, progress: Progress = no_progress
) -> DataPathFix | None:
    """Search if the model was `found_wanting`, or merely fits the data worse than the baseline does."""
    generator, ground = trial.generator, trial.ground
    if not ground.observed.any() or all(finding.votes == "no" for finding in trial.conditioning.covariates):
        return None
    before = _misfit_over(ground, trial.rates, thresholds)
    if before.score < thresholds.fix_least_gain or not (found_wanting or before.shortfall > 0):
        return None

    finalists = _screen(trial, seed, thresholds, progress)
    if finalists:  # under the same noise as the finalists, so that only the card differs
        before = _misfit_over(ground, ground.run(generator, seed, FINAL_DRAWS), thresholds)
    judged = []
    for candidate in finalists:
        try:
            after = _misfit_over(ground, ground.run(generator.with_card(candidate.card), seed, FINAL_DRAWS), thresholds)
        except ModelError:
            continue
        if _restores(before, after, candidate, thresholds):
            judged.append((after, candidate))
    if not judged:
        return None
    progress(0.97, "Confirming a fix")
    # A common slip is named before an unusual one, unless the data clearly prefers that.
    best_fit = min(misfit.shortfall for misfit, _ in judged) + thresholds.close_fix_shortfall
    common = [pair for pair in judged if pair[1].handicap < UNUSUAL and pair[0].shortfall <= best_fit]
    after, best = min(common or judged, key=lambda pair: pair[0].score + pair[1].handicap)
    confirmed = run_trial(generator.with_card(best.card), ground, seed, thresholds).conditioning
    if confirmed.condition_verdict in CONDITION_FAULTS:
        return None
    return DataPathFix(
        covariate=best.covariate,
        change=best.change,
        kind=best.kind,
        alternatives=tuple(
            other.change for misfit, other in judged if other is not best and misfit.score < after.score + TIE
        ),
        card=best.card,
        misfit_before=before.score,
        misfit_after=after.score,
        after=confirmed,
    )


def _screen(trial: Trial, seed: int, thresholds: Thresholds, progress: Progress) -> list[Candidate]:
    """Try every candidate on a few tiles, and keep the best of those that help there."""
    generator, ground = trial.generator, trial.ground
    # The tiles in which the model is furthest off show most.
    off = (np.sqrt(trial.rates.sum(2).mean(0)) - np.sqrt(ground.expected_map)) ** 2 * ground.tiles.allowed
    count = max(1, SCREENED_CELLS // generator.card.tile**2)
    worst, typical = np.argsort(-off.sum((1, 2))).tolist(), ground.typical_tiles(SCREENED_CELLS)
    tried = candidates(generator, ground, seed, trial.conditioning)
    rounds = [([worst[0], typical[-1]][:count], SEMI_FINALISTS), (worst[: count // 2] + typical, FINALISTS)]
    for number, (tile_numbers, kept) in enumerate(rounds):
        chosen = sorted(set(tile_numbers))
        tiles = ground.dataset.study.mosaic.tiles([ground.windows[index] for index in chosen])
        expected = ground.expected_map[chosen][tiles.valid].astype(float)
        scores: list[float] = []
        for card in (generator.card, *(candidate.card for candidate in tried)):
            progress(0.8 + 0.08 * (number + len(scores) / (len(tried) + 1)), "Trying data-path faults")
            try:
                rates = np.maximum(generator.with_card(card).rates(tiles, ground.dataset.names, seed, 2), 0)
                scores.append(_misfit(rates.sum(2)[:, tiles.valid].astype(float), expected).score)
            except ModelError:
                scores.append(np.inf)
        ranked = sorted(zip(scores[1:], tried, strict=True), key=lambda pair: pair[0] + pair[1].handicap)
        to_beat = scores[0] * (PROMISING if number else 1)
        tried = [candidate for score, candidate in ranked[:kept] if score < to_beat]
        if not tried:
            break
    return tried


def _restores(before: Misfit, after: Misfit, candidate: Candidate, thresholds: Thresholds) -> bool:
    least, close = thresholds.fix_least_gain, after.shortfall <= thresholds.close_fix_shortfall
    # A model that knows more than the baseline never has a misfit near 0, so its gain shows against the data instead.
    marked = after.score <= before.score * thresholds.fix_remaining_share or (
        close and before.shortfall - after.shortfall >= 2 * least
    )
    if not marked or after.score > before.score - least or after.shape > before.shape + least / 2:
        return False
    right_level = abs(after.level) <= np.log1p(2 * thresholds.total_tolerance)
    if candidate.free:
        convincing = close and right_level
    elif candidate.kind == "standardisation":
        # Stretching a covariate props up any weak model, but only the true scaling also gets the total right.
        convincing = right_level and after.shortfall <= thresholds.fix_shortfall
    else:
        convincing = close or (right_level and after.shortfall <= thresholds.fix_shortfall)
    if not convincing:
        return False
    if before.on_forbidden and not after.on_forbidden:
        return True
    assert before.errors is not None and after.errors is not None
    # A signed root keeps one wild block from hiding an improvement everywhere.
    saved = np.sign(before.errors - after.errors) * np.sqrt(np.abs(before.errors - after.errors))
    return bool(saved.mean() > STANDARD_ERRORS * saved.std() / np.sqrt(len(saved)))
