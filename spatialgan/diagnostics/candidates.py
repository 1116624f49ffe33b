"""What can go wrong between training and inference, each as another card to try."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from spatialgan.diagnostics.conditioning import Conditioning
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.sweep import edited, middle_square, sweep_tiles
from spatialgan.models.card import Card, InputSpec, Orientation
from spatialgan.models.encoding import TRANSFORMS, covariate_index
from spatialgan.models.sampler import Sampler

TURNS: dict[Orientation, str] = {
    "as-is": "not flipped or turned",
    "flip-rows": "flipped north to south",
    "flip-columns": "flipped east to west",
    "transpose": "transposed",
    "half-turn": "turned by 180 degrees",
    "quarter-turn": "turned by 90 degrees",
    "three-quarter-turn": "turned by 270 degrees",
    "anti-transpose": "transposed about the other diagonal",
}
SINGLE_BAND_TURNS = 4
LIKELIEST_SWAPS = 3
UNUSUAL, FREE = 0.012, 0.02


@dataclass(frozen=True)
class Candidate:
    covariate: str
    kind: str
    change: str
    card: Card
    handicap: float = 0.0  # a freer explanation has to fit better to be preferred

    @property
    def free(self) -> bool:
        """Fitted to the data, so it could make almost any model look better."""
        return self.handicap >= FREE


def candidates(generator: Sampler, ground: Ground, seed: int, found: Conditioning) -> list[Candidate]:
    card = generator.card
    # A network that ignores its input ignores it in any order or orientation, but may be deaf to too small a scale.
    reacts = found.condition_verdict != "flat"
    tried = [*_band_orders(card), *(_turns(card, found.leading.name) if reacts else ())]
    for index, spec in enumerate(card.inputs):
        if not spec.classes:
            tried += _scalings(card, ground, [index])
        elif reacts:
            tried += _class_orders(generator, ground, index, seed)
    continuous = [index for index, spec in enumerate(card.inputs) if not spec.classes]
    if len(continuous) > 1:
        tried += [each for each in _scalings(card, ground, continuous) if each.kind == "standardisation"]
    distinct = {candidate.card: candidate for candidate in reversed(tried) if candidate.card != card}
    return list(reversed(distinct.values()))


def _with_inputs(card: Card, inputs: list[InputSpec]) -> Card:
    return card.model_copy(update={"inputs": tuple(inputs)})


def _turns(card: Card, suspect: str) -> Iterator[Candidate]:
    """`suspect` is the covariate to name for a change that touches them all."""
    for number, (orientation, words) in enumerate(TURNS.items()):
        turned = [spec.model_copy(update={"orientation": orientation}) for spec in card.inputs]
        everything = "the tile" if len(turned) == 1 else "every covariate"
        yield Candidate(suspect, "orientation", f"{everything} {words}", _with_inputs(card, turned))
        for index, spec in enumerate(card.inputs if number < SINGLE_BAND_TURNS else ()):
            yield Candidate(
                spec.covariate, "orientation", words, card.with_input(index, orientation=orientation), 0.005
            )


def _band_orders(card: Card) -> Iterator[Candidate]:
    for (first, one), (second, other) in combinations(enumerate(card.inputs), 2):
        inputs = list(card.inputs)
        inputs[first], inputs[second] = other, one
        change = f"bands {one.covariate} and {other.covariate} swapped"
        yield Candidate(one.covariate, "band order", change, _with_inputs(card, inputs))
        if not one.classes and not other.classes:
            renamed = card.with_input(first, covariate=other.covariate).with_input(second, covariate=one.covariate)
            yield Candidate(one.covariate, "band order", f"{change} before standardising", renamed, 0.005)
    inputs = list(card.inputs)
    for words, order in (
        ("reversed", inputs[::-1]),
        ("moved up by one", inputs[1:] + inputs[:1]),
        ("moved down by one", inputs[-1:] + inputs[:-1]),
    ):
        yield Candidate(inputs[0].covariate, "band order", f"band order {words}", _with_inputs(card, order), 0.005)


def _scalings(card: Card, ground: Ground, indices: list[int]) -> Iterator[Candidate]:
    scene, names = ground.dataset.study.mosaic, ground.dataset.names
    changed: dict[tuple[str, str], Card] = {}
    for index in indices:
        spec = card.inputs[index]
        values = TRANSFORMS[spec.transform][0](
            scene.covariates[covariate_index(spec.covariate, names)][scene.valid].astype(float)
        )
        low, span = float(values.min()), float(np.ptp(values)) or 1.0
        fixed: dict[str, object] = {"standardise": "fixed"}
        of_data = {"mean": float(values.mean()), "std": math.copysign(values.std() or 1.0, spec.std)}
        options: dict[tuple[str, str], dict[str, object]] = {
            ("sign", "sign reversed"): {"std": -spec.std},
            ("sign", "sign reversed before standardising"): {"mean": -spec.mean, "std": -spec.std},
            ("standardisation", "standardised by the data's mean and standard deviation"): {**of_data, **fixed},
            ("standardisation", "fed raw, without standardisation"): {"mean": 0.0, "std": 1.0, **fixed},
            ("standardisation", "standardised tile by tile"): {"standardise": "per-tile"},
            ("standardisation", "standardised by fixed statistics, not tile by tile"): {**fixed},
            ("standardisation", "scaled to run from 0 to 1"): {"mean": low, "std": span, **fixed},
            ("standardisation", "scaled to run from -1 to 1"): {"mean": low + span / 2, "std": span / 2, **fixed},
        }  # fmt: skip
        for key, changes in options.items():
            changed[key] = changed.get(key, card).with_input(index, **changes)
    subject = "every continuous covariate " if len(indices) > 1 else ""
    for (kind, words), other in changed.items():
        handicap = 0.005 * (len(indices) > 1) + 0.005 * ("before" in words) + UNUSUAL * ("run from" in words)
        yield Candidate(card.inputs[indices[0]].covariate, kind, subject + words, other, handicap)


def _class_orders(generator: Sampler, ground: Ground, index: int, seed: int) -> Iterator[Candidate]:
    from scipy.optimize import linear_sum_assignment

    spec = generator.card.inputs[index]
    classes = list(spec.classes)
    legend = ground.dataset.covariates[covariate_index(spec.covariate, ground.dataset.names)].label
    cost = _class_costs(generator, ground, spec, seed)

    def candidate(order: list[int], words: str, handicap: float = 0.0) -> Candidate:
        return Candidate(
            spec.covariate, "class order", words, generator.card.with_input(index, classes=tuple(order)), handicap
        )

    ends_swapped = f"classes {classes[0]} and {classes[-1]} swapped"
    yield candidate(classes[::-1], "class order reversed" if len(classes) > 3 else ends_swapped)
    savings = np.add.outer(cost.diagonal(), cost.diagonal()) - cost - cost.T
    for first, second in sorted(combinations(range(len(classes)), 2), key=lambda pair: -savings[pair])[
        :LIKELIEST_SWAPS
    ]:
        order = classes.copy()
        order[first], order[second] = order[second], order[first]
        yield candidate(order, f"classes {classes[first]} and {classes[second]} swapped", 0.001)
    yield candidate(classes[1:] + classes[:1], "classes moved up by one channel", 0.002)
    yield candidate(classes[-1:] + classes[:-1], "classes moved down by one channel", 0.002)
    yield candidate(sorted(classes), "classes in the order of their codes")
    yield candidate(sorted(classes, key=str), "classes in the order of their codes as text", UNUSUAL)
    yield candidate(sorted(classes, key=legend), "classes in the order of their names", UNUSUAL)
    # Moving a class costs a little, so that classes with nothing to choose between them stay put.
    channels = linear_sum_assignment((cost + 1e-3 * cost.trace() * (1 - np.eye(len(cost)))).T)[1]
    order = [classes[position] for position in channels]
    yield candidate(order, f"classes in the order {', '.join(map(str, order))}", FREE)


def _class_costs(generator: Sampler, ground: Ground, spec: InputSpec, seed: int) -> np.ndarray:
    """[class, channel]: how badly the model's output for a channel would serve a class, by area."""
    dataset, baseline = ground.dataset, ground.reference.baseline
    assert baseline is not None
    band, scene = covariate_index(spec.covariate, dataset.names), dataset.study.mosaic
    tiles = sweep_tiles(ground)
    middle = middle_square(generator.card.tile)
    measured = tiles.inside & middle if (tiles.inside & middle).any() else tiles.inside
    codes = np.array(spec.classes, np.float32)
    given = np.array(
        [
            generator.rates(edited(tiles, band, code, middle), dataset.names, seed)[0].sum(1)[measured].mean()
            for code in codes
        ]
    )
    wanted = baseline.swept(band, codes, tiles, measured) * np.isin(codes, baseline.levels[band].values)
    areas = np.array([(scene.covariates[band][scene.valid] == code).mean() for code in codes])
    return areas[:, None] * np.subtract.outer(np.sqrt(wanted), np.sqrt(given)) ** 2
