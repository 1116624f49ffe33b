"""What can go wrong between training and inference, each as a change to the card."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.models.card import Card, InputSpec, Orientation
from spatialgan.models.codings import usual_outputs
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
SINGLE_INPUT_TURNS = 4
# What a less usual explanation has to gain in misfit to be preferred. A free one is fitted to the data.
RARER, UNUSUAL, FREE = 0.01, 0.04, 0.06


@dataclass(frozen=True)
class Change:
    covariate: str | None
    kind: str
    words: str
    card: Card  # with this change and all earlier ones made
    handicap: float = 0.0


def _with_inputs(card: Card, inputs: list[InputSpec]) -> Card:
    return card.model_copy(update={"inputs": tuple(inputs)})


def turns(card: Card, suspect: str) -> Iterator[Change]:
    """`suspect` is the covariate to name for a change that touches them all."""
    for number, (orientation, words) in enumerate(TURNS.items()):
        turned = _with_inputs(card, [spec.model_copy(update={"orientation": orientation}) for spec in card.inputs])
        yield Change(
            suspect, "orientation", f"{'the tile' if len(card.inputs) == 1 else 'every covariate'} {words}", turned
        )
        if number < SINGLE_INPUT_TURNS:
            both = turned.with_output(orientation=orientation)
            yield Change(suspect, "orientation", f"the covariates and the output {words}", both, UNUSUAL)
            yield Change(
                suspect,
                "orientation",
                f"the output {words}",
                card.with_output(orientation=orientation),
                UNUSUAL * bool(number),
            )
            for index, spec in enumerate(card.inputs):
                yield Change(
                    spec.covariate, "orientation", words, card.with_input(index, orientation=orientation), RARER
                )


def band_orders(card: Card) -> Iterator[Change]:
    for (first, one), (second, other) in combinations(enumerate(card.inputs), 2):
        inputs = list(card.inputs)
        inputs[first], inputs[second] = other, one
        words = f"bands {one.covariate} and {other.covariate} swapped"
        if one.input == other.input:
            yield Change(one.covariate, "band order", words, _with_inputs(card, inputs))
        if not one.classes and not other.classes:
            renamed = card.with_input(first, covariate=other.covariate).with_input(second, covariate=one.covariate)
            yield Change(one.covariate, "band order", f"{words} before standardising", renamed, RARER)
    inputs = list(card.inputs)
    orders = {
        "reversed": inputs[::-1],
        "moved up by one": inputs[1:] + inputs[:1],
        "moved down by one": inputs[-1:] + inputs[:-1],
    }
    for words, order in orders.items():
        yield Change(inputs[0].covariate, "band order", f"band order {words}", _with_inputs(card, order), RARER)


def _scalings_of(spec: InputSpec, dataset: Dataset) -> dict[tuple[str, str], dict[str, object]]:
    mosaic = dataset.study.mosaic
    raw = mosaic.covariates[covariate_index(spec.covariate, dataset.names)][mosaic.valid].astype(float)

    def standardised(transform: str) -> dict[str, object]:
        values = TRANSFORMS[spec.transform if transform == "same" else "log1p" if transform == "log1p" else "none"][0](
            raw
        )
        return {
            "mean": float(values.mean()),
            "std": math.copysign(values.std() or 1.0, spec.std),
            "standardise": "fixed",
        }

    low, high = TRANSFORMS[spec.transform][0](np.array([raw.min(), raw.max()])).tolist()
    span, fixed = high - low or 1.0, {"standardise": "fixed"}
    scalings: dict[str, dict[str, object]] = {
        "standardised by the data's mean and standard deviation": standardised("same"),
        "fed raw, without standardisation": {"mean": 0.0, "std": 1.0, **fixed},
        "standardised tile by tile": {"standardise": "per-tile"},
        "standardised by fixed statistics, not tile by tile": {**fixed},
        "scaled to run from 0 to 1": {"mean": low, "std": span, **fixed},
        "scaled to run from -1 to 1": {"mean": low + span / 2, "std": span / 2, **fixed},
    }
    if spec.transform != "none":
        scalings[f"standardised without the {spec.transform} transform"] = standardised("none") | {"transform": "none"}
    elif 0 <= raw.min() < raw.max() / 10:
        scalings["standardised after a log1p transform"] = standardised("log1p") | {"transform": "log1p"}
    if raw.min() >= 0 and 1 < raw.max() <= 255 and not (raw % 1).any():
        scalings["scaled to run from 0 to 1 as bytes"] = {"mean": 0.0, "std": 255.0, **fixed}
        scalings["scaled to run from -1 to 1 as bytes"] = {"mean": 127.5, "std": 127.5, **fixed}
    return {
        ("sign", "sign reversed"): {"std": -spec.std},
        ("sign", "sign reversed before standardising"): {"mean": -spec.mean, "std": -spec.std},
        **{("standardisation", words): changes for words, changes in scalings.items()},
    }


def scalings(card: Card, dataset: Dataset, known: dict[InputSpec, dict]) -> Iterator[Change]:
    """Of each continuous input, and of all at once. `known` keeps what has been read from the data."""
    together: dict[str, list[tuple[int, dict[str, object]]]] = {}
    for index, spec in enumerate(card.inputs):
        if spec.classes:
            continue
        if spec not in known:
            known[spec] = _scalings_of(spec, dataset)
        for (kind, words), changes in known[spec].items():
            handicap = RARER * ("before" in words) + UNUSUAL * ("run from" in words or "transform" in words)
            yield Change(spec.covariate, kind, words, card.with_input(index, **changes), handicap)
            together.setdefault(words, []).extend([(index, changes)] * (kind != "sign"))
    for words, each in together.items():
        if len(each) > 1:
            changed = card
            for index, changes in each:
                changed = changed.with_input(index, **changes)
            name = card.inputs[each[0][0]].covariate
            yield Change(
                name,
                "standardisation",
                f"every continuous covariate {words}",
                changed,
                RARER + UNUSUAL * ("run from" in words),
            )


def output_codings(card: Card, dataset: Dataset, raw: np.ndarray) -> Iterator[Change]:
    """The other ways of reading the same raw output."""
    output = card.output
    for transform in TRANSFORMS if not output.classes and not output.residual_of else ():
        words = "output read with no transform" if transform == "none" else f"output read as {transform} of the value"
        yield Change(None, "output coding", words, card.with_output(transform=transform), RARER)
    for words, other in usual_outputs(raw, dataset, like=output):
        plain = (other.scale, other.offset) == (1, 0)
        yield Change(
            None,
            "output coding",
            f"output read as: {words}",
            card.model_copy(update={"output": other}),
            RARER if plain else UNUSUAL,
        )
    for order in (output.classes[::-1], tuple(sorted(output.classes))) if not output.palette else ():
        words = f"output classes in the order {', '.join(map(str, order))}"
        yield Change(None, "output coding", words, card.with_output(classes=order), RARER)


def output_orders(card: Card, bands: int) -> Iterator[Change]:
    kept = card.output.bands or tuple(range(1, bands + 1))
    if not card.output.classes and len(kept) > 1:
        yield Change(None, "output coding", "output bands in reverse order", card.with_output(bands=kept[::-1]), RARER)


def modes(sampler: Sampler) -> Iterator[Change]:
    for words, card in sampler.other_modes():
        yield Change(None, "mode", words, card)
