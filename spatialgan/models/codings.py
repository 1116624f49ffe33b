"""The usual ways in which a network's output is coded, worked out for one data set."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical
from spatialgan.models.card import Colour, OutputSpec, Transform
from spatialgan.models.encoding import TRANSFORMS

MOST_VALUES = 200_000  # enough to settle a mean or a range
OVERSHOOT = 0.5  # a network without a final activation leaves its range by about this much
ZERO_CELSIUS = 273.15
NAMES = {"none": "", "log1p": "log(1 + value), ", "log": "log(value), ", "sqrt": "the square root, "}


def rounded(number: float) -> float:
    return float(f"{number:.6g}")


def scalings(values: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray, tuple[float, float] | None]]:
    """For (bands, cells): words, the unit and the origin of each band's coded values, and the range that they have."""
    low, high, one = values.min(1), values.max(1), np.ones(len(values))
    span = np.where(high > low, high - low, 1)
    yield "unscaled", one, 0 * one, None
    yield "standardised", np.where(high > low, values.std(1), 1), values.mean(1), None
    yield "scaled to 0..1", span, low, (0, 1)
    yield "scaled to -1..1", span / 2, low + span / 2, (-1, 1)
    if low.min() > 0:
        yield "divided by the largest value", high, 0 * one, (0, 1)
    if low.min() >= 0 and 1 < high.max() <= 255 and (values == values.round()).all():
        yield "0..255 scaled to 0..1", 255 * one, 0 * one, (0, 1)
        yield "0..255 scaled to -1..1", 127.5 * one, 127.5 * one, (-1, 1)


def usual_transforms(values: np.ndarray) -> list[Transform]:
    """Only amounts that span orders of magnitude are ever transformed."""
    return ["none", "log1p", "sqrt", "log"] if 0 <= values.min() < values.max() / 10 else ["none"]


def palette_of(colours: Any, classes: tuple[int, ...]) -> tuple[Colour, ...]:
    """The legend's colours in the order of the classes, if it has them all."""
    return tuple(colours[code] for code in classes) if colours and set(classes) <= set(colours) else ()


def usual_outputs(raw: np.ndarray, dataset: Dataset, like: OutputSpec | None = None) -> list[tuple[str, OutputSpec]]:
    """The codings that `raw`, (..., channels, rows, columns), might be in. What is not coding is kept from `like`."""
    if dataset.target is None:
        return []
    plain = {"scale": 1.0, "offset": 0.0, "transform": "none", "classes": (), "coding": "one-hot", "palette": ()}
    scene = dataset.study.mosaic
    observed = scene.target[:, scene.valid].astype(float)
    if isinstance(dataset.target, Categorical):
        codings = _class_codings(raw.shape[-3], observed, getattr(dataset.target, "colours", None))
        plain["kind"] = "value"
    else:
        codings = _value_codings(raw, observed, dataset.target.units)
    outputs: dict[OutputSpec, str] = {}
    for words, coding in codings:
        outputs.setdefault((like or OutputSpec()).model_copy(update=plain | coding), words)
    # A residual's base is added in the units of its own card, so no other scale can be read off the same run.
    return [] if like and like.residual_of else [(words, output) for output, words in outputs.items()]


def _value_codings(raw: np.ndarray, observed: np.ndarray, units: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    lowest, highest = np.quantile(raw.ravel()[:: max(1, raw.size // MOST_VALUES) | 1], [0.01, 0.99])
    if len(observed) != raw.shape[-3]:
        observed = observed.sum(0, keepdims=True)
    for transform in usual_transforms(observed):
        for words, unit, origin, bounds in scalings(TRANSFORMS[transform][0](observed)):
            if transform == "log" and observed.min() == 0 and words != "unscaled":
                continue
            if bounds is None or bounds[0] - OVERSHOOT <= lowest <= highest <= bounds[1] + OVERSHOOT:
                coding = {"transform": transform, "scale": _numbers(unit), "offset": _numbers(origin)}
                yield NAMES[transform] + words, coding
    if (units or "").lower() in ("k", "kelvin"):
        yield "in degrees Celsius", {"offset": ZERO_CELSIUS}
    if (units or "").lower().lstrip("°") in ("c", "degc", "deg_c", "celsius", "degrees_celsius"):
        yield "in kelvin", {"offset": -ZERO_CELSIUS}


def _numbers(by_band: np.ndarray) -> float | tuple[float, ...]:
    numbers = tuple(map(rounded, by_band))
    return numbers if len(set(numbers)) > 1 else numbers[0]


def _class_codings(channels: int, observed: np.ndarray, colours: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    classes = tuple(int(code) for code in np.unique(observed))
    if channels == len(classes):
        yield "one score for each class", {"classes": classes}
    elif 0 <= classes[0] <= classes[-1] < channels:
        yield "one score for each code from 0", {"classes": tuple(range(channels))}
    if channels == 3 and (palette := palette_of(colours, classes)):
        for words, scale, offset in (("0..255", 1.0, 0.0), ("0..1", 255.0, 0.0), ("-1..1", 127.5, 127.5)):
            yield f"colours in {words}", {"classes": classes, "palette": palette, "scale": scale, "offset": offset}
    if channels == 1:
        index, last = {"classes": classes, "coding": "index"}, len(classes) - 1.0
        yield "class codes", {}
        yield "the position of the class", index
        yield "the position of the class, scaled to 0..1", index | {"scale": last}
        yield "the position of the class, scaled to -1..1", index | {"scale": last / 2, "offset": last / 2}
        if len(classes) == 2:
            yield "the logit of the second class", index | {"offset": 0.5}
