"""The search through the usual cards for the one under which a model agrees best with the data."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import combinations, permutations
from typing import Any, NamedTuple

from spatialgan.data.dataset import Dataset
from spatialgan.data.tiles import Shape
from spatialgan.errors import ModelError
from spatialgan.models.adapters.about import About
from spatialgan.models.card import Card, OutputSpec
from spatialgan.models.codings import class_forms, usual_scalings
from spatialgan.models.draft import coarseness, draft_card, usual_cards, usual_tiles
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress
from spatialgan.workflows.agreement import Agreement, yardsticks
from spatialgan.workflows.output_readings import Reading, best_reading

MOST_STARTS, MOST_TRIES, ROUNDS = 60, 320, 3
MOST_REORDERED = 8
ODD = 0.02  # the share by which the misfit is raised for each odd choice


class Tried(NamedTuple):
    sampler: Sampler  # with its output left as it comes
    reading: Reading
    agreement: Agreement

    @property
    def card(self) -> Card:
        return self.sampler.card.model_copy(update={"output": self.reading.output, "guessed": True})


@dataclass
class Search:
    """Whole cards first, then one change at a time to the best of them."""

    join: Callable[[Card], Sampler]
    dataset: Dataset
    progress: Progress
    seconds: float
    tried: dict[Card, Tried | None] = field(default_factory=dict)
    wired: dict[Any, Sampler] = field(default_factory=dict)  # finding out how to call a model may take many calls
    errors: list[ModelError] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    @property
    def is_over(self) -> bool:
        return len(self.tried) >= MOST_TRIES or time.monotonic() > self.started + self.seconds

    def attempt(self, card: Card) -> Tried | None:
        card = card.model_copy(update={"output": OutputSpec(orientation=card.inputs[0].orientation)})
        if card not in self.tried and not (self.tried and self.is_over):
            self.progress(0.0, f"It has no card; trying usual card {len(self.tried) + 1}")
            self.tried[card] = None
            try:
                wired = self.wired[card.wiring] = self.wired.get(card.wiring) or self.join(card)
                sampler = wired.with_card(card)
                reading, agreement = best_reading(sampler, yardsticks(self.dataset, card.shape).choosing)
                doubt = agreement.doubt + ODD * _oddity(card, self.dataset) * agreement.misfit
                self.tried[card] = Tried(sampler, reading, replace(agreement, doubt=doubt))
            except ModelError as error:
                self.errors.append(error)
        return self.tried.get(card)

    def _running(self, about: About, shape: Shape) -> Iterator[list[Card]]:
        """The layouts that the model runs with. A usual one seldom does so by chance, so far odder ones are left."""
        least = math.inf
        for oddity, cards in usual_cards(about, self.dataset, shape):
            if oddity > 2 * least + 1:
                return
            if self.attempt(cards[0]):
                least = min(least, oddity)
                yield cards

    def start(self, about: About) -> Tried | None:
        for shape in usual_tiles(about, self.dataset):
            if layouts := list(self._running(about, shape)):
                layouts += map(list, zip(*map(_orders, layouts[0]), strict=False))
                ranked = [(at + style, card) for at, cards in enumerate(layouts) for style, card in enumerate(cards)]
                cards = [card for _, card in sorted(ranked, key=lambda pair: pair[0])[:MOST_STARTS]]
                return reduce(_better, map(self.attempt, [*cards, *_class_orders(cards[0])]))
        return self.attempt(draft_card(about, self.dataset))  # at the least, its error says what is missing

    def improved(self, best: Tried) -> Tried:
        kinds: list[Callable[[Sampler, Dataset], Iterator[Card]]] = [_modes, _grids]
        kinds += [partial(_scalings, name) for name in self.dataset.names]
        for _ in range(ROUNDS):
            before = best
            for changes in kinds:
                best = reduce(_better, map(self.attempt, changes(best.sampler, self.dataset)), best)
            if best is before:
                break
        return best


def _oddity(card: Card, dataset: Dataset) -> int:
    """Among hundreds of cards, some odd one fits a few tiles a little better by chance."""
    left_out = len(dataset.names) - len({spec.covariate for spec in card.inputs})
    modes = card.model_dump(exclude_defaults=True, exclude={"tile", "dropout", "inputs", "output"})
    continuous = [spec for spec in card.inputs if not spec.classes]
    styles = Counter(
        words for spec in continuous for words, usual in usual_scalings(spec, dataset).items() if usual == spec
    )
    apart = len(continuous) - max(styles.values(), default=0)
    return left_out + apart + has_odd_classes(card, dataset) + 2 * len(modes) + (card.inputs[0].orientation != "as-is")


def has_odd_classes(card: Card, dataset: Dataset) -> bool:
    """Whether some classes are in an order that a fault in the data path explains as well as a choice does."""
    return any(
        spec.classes not in [form.classes for form in class_forms(dataset, spec.covariate)] for spec in card.inputs
    )


def _class_orders(card: Card) -> Iterator[Card]:
    """Backwards, or with two swapped. Without these, some other odd card would be the best of a bad lot."""
    for spec in card.inputs:
        codes = spec.classes
        pairs = combinations(codes, 2) if len(codes) <= MOST_REORDERED else ()
        swapped = [tuple({one: two, two: one}.get(code, code) for code in codes) for one, two in pairs]
        yield from (_with(card, spec.covariate, classes=order) for order in (codes[::-1], *swapped))


def _better(known: Any, new: Tried | None) -> Any:
    return new if new and (known is None or new.agreement.replaces(known.agreement)) else known


def _modes(sampler: Sampler, dataset: Dataset) -> Iterator[Card]:
    return (card for _, card in sampler.other_modes())


def _with(card: Card, name: str, **changes: object) -> Card:
    inputs = (spec.model_copy(update=changes if spec.covariate == name else {}) for spec in card.inputs)
    return card.model_copy(update={"inputs": tuple(inputs)})


def _scalings(name: str, sampler: Sampler, dataset: Dataset) -> Iterator[Card]:
    for spec in [spec for spec in sampler.card.inputs if spec.covariate == name][:1]:
        for other in usual_scalings(spec, dataset).values():
            yield _with(sampler.card, name, transform=other.transform, mean=other.mean, std=other.std)


def _grids(sampler: Sampler, dataset: Dataset) -> Iterator[Card]:
    card, factors = sampler.card, {each.name: coarseness(each) for each in dataset.covariates}
    for method in ("bilinear", "bicubic"):
        smooth = card
        for spec in card.inputs:
            factor, on_fine_grid = factors[spec.covariate], spec.upsample or spec.factor == 1
            if factor > 1 and on_fine_grid and not (spec.classes or any(side % factor for side in card.shape)):
                smooth = _with(smooth, spec.covariate, factor=factor, upsample=method)
        yield smooth
    south_up = (spec.model_copy(update={"orientation": "flip-rows"}) for spec in card.inputs)
    yield card.model_copy(update={"inputs": tuple(south_up)})


def _orders(card: Card) -> list[Card]:
    """The covariates of one input in other orders: all for three, and for more backwards, as BGR, or with one first."""
    inputs = card.inputs
    if len({spec.input for spec in inputs}) > 1 or len({spec.covariate for spec in inputs}) not in range(
        2, MOST_REORDERED
    ):
        return []
    firsts = [(inputs[at], *inputs[:at], *inputs[at + 1 :]) for at in range(1, len(inputs))]
    orders = (
        list(permutations(inputs))[1:] if len(inputs) <= 3 else [inputs[::-1], (*inputs[2::-1], *inputs[3:]), *firsts]
    )
    return [card.model_copy(update={"inputs": order}) for order in orders]
