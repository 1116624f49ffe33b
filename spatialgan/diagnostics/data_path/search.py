"""A beam search over cards, on a few tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data_path import changes
from spatialgan.diagnostics.data_path.changes import Change
from spatialgan.diagnostics.data_path.class_order import class_orders
from spatialgan.diagnostics.data_path.misfit import Comparison, Misfit
from spatialgan.diagnostics.ensemble import Ensemble
from spatialgan.diagnostics.evaluation import Evaluation
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, InputSpec
from spatialgan.models.encoding import decode
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress

FIRST_CELLS, SECOND_CELLS = 4_096, 20_480
MOST_CHANGES = 3
SEMI_FINALISTS = 6
FURTHER_CHANGE = 0.03  # the misfit that each change after the first must save
LOST = 1.5  # a flat model has a misfit of about 1
PROMISING = 0.85  # of the misfit before the change


@dataclass(frozen=True)
class Candidate:
    card: Card
    changes: tuple[Change, ...] = ()

    @property
    def handicap(self) -> float:
        return sum(change.handicap for change in self.changes) + FURTHER_CHANGE * max(0, len(self.changes) - 1)

    @property
    def words(self) -> str:
        """The first change's covariate is named apart."""
        first = self.changes[0].covariate
        named = (
            f"{each.covariate}: {each.words}" if each.covariate not in (None, first) else each.words
            for each in self.changes
        )
        return ", and ".join(named)


@dataclass
class Bench:
    """Tiles on which cards are tried, all under the same noise."""

    ensemble: Ensemble
    sampler: Sampler
    comparison: Comparison
    _raw: dict[Card, np.ndarray] = field(default_factory=dict)
    _misfits: dict[Card, Misfit | None] = field(default_factory=dict)

    def raw(self, card: Card) -> np.ndarray:
        """Cards that differ only in how the output is decoded share one run."""
        output, evaluation = card.output, self.comparison.evaluation
        coded = (
            {}
            if output.residual_of
            else {
                "scale": 1.0,
                "offset": 0.0,
                "transform": "none",
                "kind": "value",
                "classes": (),
                "palette": (),
                "coding": "one-hot",
            }
        )
        key = card.with_output(**coded)
        if key not in self._raw:
            self._raw[key] = self.sampler.with_card(card).raw(
                evaluation.tiles, evaluation.dataset.names, self.ensemble.seed, 2
            )
        return self._raw[key]

    def misfit(self, card: Card) -> Misfit | None:
        """None where the card does not fit the network, or the time is up."""
        if card not in self._misfits and self.ensemble.budget.affords(2 * len(self.comparison.evaluation.places)):
            try:
                with np.errstate(all="ignore"):
                    self._misfits[card] = self.comparison.misfit(decode(card.output, self.raw(card)))
            except ModelError:
                self._misfits[card] = None
        return self._misfits.get(card)

    def ranked(self, candidates: list[Candidate]) -> list[tuple[Candidate, Misfit]]:
        tried = [(each, misfit) for each in candidates if (misfit := self.misfit(each.card))]
        return sorted(tried, key=lambda pair: pair[1].score + pair[0].handicap)


def _telling_tiles(ensemble: Ensemble) -> list[int]:
    """First those in which the covariates vary much and the model is far off."""
    evaluation, band = ensemble.evaluation, ensemble.bands_of("detail")[0]
    off, varied = (
        evaluation.as_map(np.square(values) / band.data.yardstick).sum((1, 2))
        for values in (band.mean - band.data.expected, band.data.expected - band.data.mean)
    )
    filled = evaluation.scored.mean((1, 2))
    return np.argsort(-np.sqrt(off * varied) * filled, kind="stable").tolist()


def split_cells(ensemble: Ensemble) -> tuple[Evaluation, Evaluation, np.ndarray]:
    """The cells for a first and a second look at each card, and which scored cells are left for checking the best."""
    evaluation, order = ensemble.evaluation, _telling_tiles(ensemble)
    first, second = (max(1, cells // evaluation.scored[0].size) for cells in (FIRST_CELLS, SECOND_CELLS))
    spread = [tile for tile in evaluation.typical_tiles(SECOND_CELLS) if tile not in order[:first]]
    tiles = list(dict.fromkeys([*order[: max(first, second // 2)], *spread[::-1]]))[: max(2, second)]
    choosing = np.zeros(evaluation.scored.shape, bool)
    choosing[tiles] = evaluation.scored[tiles]
    if choosing.sum() > evaluation.scored.sum() / 2:
        choosing &= evaluation.as_map(evaluation.blocks.numbers % 2 == 0)
    tiles = [tile for tile in tiles if choosing[tile].any()]
    return evaluation.part(tiles[:first], choosing), evaluation.part(tiles, choosing), ~evaluation.flat(choosing)


def _extended(
    parent: Candidate, bench: Bench, suspect: str, reacts: bool, known: dict[InputSpec, dict]
) -> Iterator[Candidate]:
    """A network that ignores its input ignores it in any order or orientation, but may be deaf to too small a scale."""
    card, evaluation = parent.card, bench.comparison.evaluation
    sampler, dataset, raw = bench.sampler.with_card(card), evaluation.dataset, bench.raw(card)
    options = [*changes.modes(sampler), *changes.band_orders(card), *changes.scalings(card, dataset, known)]
    if reacts:
        options += [*changes.turns(card, suspect), *changes.output_orders(card, raw.shape[2])]
        for index, spec in enumerate(card.inputs):
            done = any((each.kind, each.covariate) == ("class order", spec.covariate) for each in parent.changes)
            if spec.classes and not done and bench.ensemble.budget.affords(len(spec.classes)):
                options += class_orders(sampler, bench.ensemble.evaluation, index, bench.ensemble.seed)
    options += changes.output_codings(card, dataset, raw)
    made = {(each.kind, each.covariate) for each in parent.changes}
    for change in options:
        if change.card != card and (change.kind, change.covariate) not in made:
            yield Candidate(change.card, (*parent.changes, change))


def search(
    ensemble: Ensemble, conditioning: Conditioning, first: Bench, second: Bench, progress: Progress
) -> list[tuple[Candidate, Misfit]]:
    """The cards that came through the first look, with their misfit in the second; the best first."""
    thresholds, root = ensemble.thresholds, Candidate(first.sampler.card)
    beam, seen, known = [root], {root.card}, dict[InputSpec, dict]()
    finalists: list[Candidate] = []
    # Two changes can each make things worse alone, but then the output has little to do with the data.
    start = first.misfit(root.card)
    is_lost = conditioning.condition_shape in ("inverted", "unrelated") or bool(start and start.score > LOST)
    for depth in range(MOST_CHANGES):
        progress(depth / MOST_CHANGES, "Trying other cards")
        tried, parents = [], [misfit for each in beam if (misfit := first.misfit(each.card))]
        if not parents:
            break
        for parent in beam:
            reacts = conditioning.condition_shape != "flat" or depth > 0
            for candidate in _extended(parent, first, conditioning.leading.name, reacts, known):
                tried += [candidate] * (candidate.card not in seen)
                seen.add(candidate.card)
        ranked = first.ranked(tried)
        to_beat = min(misfit.score for misfit in parents)
        finalists += [each for each, misfit in ranked[:SEMI_FINALISTS] if misfit.score < to_beat]
        finalists += [each for each, _ in ranked if each.changes[-1].kind == "mode" and not depth]
        results, start = second.ranked(finalists), second.misfit(root.card)
        best = results[0][1] if results else start
        if (
            not best
            or not start
            or (
                best.shortfall + best.spill <= thresholds.close_fix_shortfall
                and abs(best.level) < thresholds.total_tolerance
            )
        ):
            break
        before = min((misfit.score for each in beam if (misfit := second.misfit(each.card))), default=start.score)
        beam = [
            each
            for each, misfit in results
            if len(each.changes) > depth and misfit.score < before - (1 - PROMISING) * abs(before)
        ][: 2 - depth]
        if not depth:
            closer = sorted(ranked, key=lambda pair: -pair[1].dependence)[:2]
            floor = parents[0].dependence * (1.1 if is_lost else 2) + 0.02
            beam += [each for each, misfit in closer if misfit.dependence > floor]
            beam += {each.changes[0].kind: each for each, _ in ranked[::-1] if is_lost}.values()
        beam = list(dict.fromkeys(beam))
    return second.ranked(list(dict.fromkeys(finalists)))
