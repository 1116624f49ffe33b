"""The usual ways in which a network's inputs and output are coded, worked out for one data set."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical
from spatialgan.models.card import Colour, InputSpec, OutputSpec, Transform
from spatialgan.models.encoding import TRANSFORMS, covariate_index

MOST_VALUES = 200_000  # enough to settle a mean or a range
RANGE_VALUES = 10_000
OVERSHOOT = 0.5  # a network without a final activation leaves its range by about this much
BRIGHT = 160  # bytes that reach this are likely a picture, whose usual scaling comes first
ZERO_CELSIUS = 273.15
BYTE_RANGES = {"-1..1": (127.5, 127.5), "0..1": (255.0, 0.0)}  # the unit and the origin
NAMES = {"none": "", "log1p": "log(1 + value), ", "log": "log(value), ", "sqrt": "the square root, "}

Bounds = tuple[float, float] | None


def rounded(number: float) -> float:
    return float(f"{number:.6g}")


def scalings(values: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray, Bounds]]:
    """For (bands, cells): words, the unit and the origin of each band's coded values, and the range that they have."""
    low, high, one = values.min(1), values.max(1), np.ones(len(values))
    span = np.where(high > low, high - low, 1)
    is_bytes = low.min() >= 0 and 1 < high.max() <= 255 and (values == values.round()).all()
    of_bytes = [
        (f"0..255 scaled to {words}", unit * one, origin * one, (-origin / unit, 1.0))
        for words, (unit, origin) in BYTE_RANGES.items()
        if is_bytes
    ]
    is_picture = high.max() >= BRIGHT
    yield from of_bytes if is_picture else ()
    yield "standardised", np.where(high > low, values.std(1), 1), values.mean(1), None
    yield "unscaled", one, 0 * one, None
    yield "scaled to 0..1", span, low, (0, 1)
    yield "scaled to -1..1", span / 2, low + span / 2, (-1, 1)
    if low.min() > 0:
        yield "divided by the largest value", high, 0 * one, (0, 1)
    if (power := 10.0 ** np.ceil(np.log10(np.abs(values).max() + 1e-30))) >= 100:
        for divisor in (power, power / 10):
            yield f"divided by {divisor:,.0f}", divisor * one, 0 * one, None
    yield from () if is_picture else of_bytes


def usual_transforms(values: np.ndarray) -> list[Transform]:
    """Only amounts that span orders of magnitude are ever transformed."""
    if not 0 <= values.min() < values.max() / 10:
        return ["none"]
    return ["none", "log1p", "sqrt", "log"] if values.min() > 0 else ["none", "log1p", "sqrt"]


def palette_of(colours: Mapping[int, Colour], classes: tuple[int, ...]) -> tuple[Colour, ...]:
    """The legend's colours in the order of the classes, if it has them all."""
    return tuple(colours[code] for code in classes) if set(classes) <= set(colours) else ()


@lru_cache(maxsize=128)
def _sample(dataset: Dataset, covariate: int | None) -> np.ndarray:
    """(bands, cells) of a covariate or the target: cells in their true shares, and those of the extremes."""
    scene = dataset.study.mosaic
    used = scene.valid if covariate is None else scene.inside
    values = scene.target[:, used] if covariate is None else scene.covariates[covariate][used][None]
    shares = np.cumsum(dataset.study.weights[used], dtype=float)
    count = min(len(shares), MOST_VALUES)
    drawn = np.searchsorted(shares, (np.arange(count) + np.random.default_rng(0).random(count)) / count * shares[-1])
    return values[:, [*drawn, *values.argmin(1), *values.argmax(1)]].astype(float)


@lru_cache(maxsize=128)
def class_forms(dataset: Dataset, name: str) -> list[InputSpec]:
    """The usual ways of making channels of a covariate, before they are scaled."""
    at, scene = dataset.names.index(name), dataset.study.mosaic
    covariate = dataset.covariates[at]
    if not covariate.categorical:
        return [InputSpec(covariate=name)]
    present = tuple(int(code) for code in np.unique(scene.covariates[at][scene.inside]))
    listed = tuple(sorted({*present, *covariate.legend}))
    lists = [present, listed, tuple(dict.fromkeys((*covariate.legend, *present)))]
    if listed[0] >= 0 and listed[-1] < 2 * len(listed):
        lists.append(tuple(range(listed[-1] + 1)))
    forms = [InputSpec(covariate=name, classes=classes) for classes in lists if len(classes) <= limits.CLASSES]
    if palette := palette_of(covariate.colours, present):
        forms.insert(1, InputSpec(covariate=name, classes=present, palette=palette))
    forms += [InputSpec(covariate=name, classes=present, coding="index"), InputSpec(covariate=name)]
    return list(dict.fromkeys(forms))


@lru_cache(maxsize=256)
def usual_scalings(spec: InputSpec, dataset: Dataset) -> dict[str, InputSpec]:
    """The same channels under each usual scaling, by its words; the commonest comes first."""
    at, codings = covariate_index(spec.covariate, dataset.names), []
    if spec.palette:
        codings = [("none", f"0..255 scaled to {words}", *numbers) for words, numbers in BYTE_RANGES.items()]
    elif spec.classes and spec.coding == "one-hot":
        codings = [("none", "as 0 and 1", 1, 0), ("none", "as -1 and 1", 0.5, 0.5)]
    else:
        values = np.arange(len(spec.classes), dtype=float)[None] if spec.classes else _sample(dataset, at)
        for transform in usual_transforms(values)[: 1 if dataset.covariates[at].categorical else None]:
            for words, unit, origin, _ in scalings(TRANSFORMS[transform][0](values)):
                codings.append((transform, NAMES[transform] + words, unit[0], origin[0]))
    return {
        words: spec.model_copy(update={"transform": transform, "std": rounded(unit), "mean": rounded(origin)})
        for transform, words, unit, origin in codings
    }


def usual_outputs(raw: np.ndarray, dataset: Dataset, like: OutputSpec | None = None) -> list[tuple[str, OutputSpec]]:
    """The codings that `raw`, (..., channels, rows, columns), might be in. What is not coding is kept from `like`."""
    if dataset.target is None:
        return []
    plain = {"scale": 1.0, "offset": 0.0, "transform": "none", "classes": (), "coding": "one-hot", "palette": ()}
    observed = _sample(dataset, None)
    if isinstance(dataset.target, Categorical):
        codings = _class_codings(
            raw.shape[-3], observed, {code: colour for colour, code in dataset.sources[0].colours.items()}
        )
        plain["kind"] = "value"
    else:
        lowest, highest = np.quantile(raw.ravel()[:: max(1, raw.size // RANGE_VALUES) | 1], [0.01, 0.99])
        codings = (
            (words, coding)
            for words, coding, bounds in _value_codings(dataset, len(observed) != raw.shape[-3])
            if bounds is None or bounds[0] - OVERSHOOT <= lowest <= highest <= bounds[1] + OVERSHOOT
        )
    outputs: dict[OutputSpec, str] = {}
    for words, coding in codings:
        outputs.setdefault((like or OutputSpec()).model_copy(update=plain | coding), words)
    # A residual's base is added in the units of its own card, so no other scale can be read off the same run.
    return [] if like and like.residual_of else [(words, output) for output, words in outputs.items()]


@lru_cache(maxsize=16)
def _value_codings(dataset: Dataset, summed: bool) -> list[tuple[str, dict[str, Any], Bounds]]:
    observed = _sample(dataset, None).sum(0, keepdims=True) if summed else _sample(dataset, None)
    codings = [
        (
            NAMES[transform] + words,
            {"transform": transform, "scale": _numbers(unit), "offset": _numbers(origin)},
            bounds,
        )
        for transform in usual_transforms(observed)
        for words, unit, origin, bounds in scalings(TRANSFORMS[transform][0](observed))
    ]
    units = ((dataset.target and dataset.target.units) or "").lower().lstrip("°")
    if observed.min() == 0:
        codings.append(("log(value), unscaled", {"transform": "log"}, None))
    if units in ("k", "kelvin"):
        codings.append(("in degrees Celsius", {"offset": ZERO_CELSIUS}, None))
    if units in ("c", "degc", "deg_c", "celsius", "degrees_celsius"):
        codings.append(("in kelvin", {"offset": -ZERO_CELSIUS}, None))
    return codings


def _numbers(by_band: np.ndarray) -> float | tuple[float, ...]:
    numbers = tuple(map(rounded, by_band))
    return numbers if len(set(numbers)) > 1 else numbers[0]


def _class_codings(
    channels: int, observed: np.ndarray, colours: Mapping[int, Colour]
) -> Iterator[tuple[str, dict[str, Any]]]:
    classes = tuple(int(code) for code in np.unique(observed))
    if channels == len(classes):
        yield "one score for each class", {"classes": classes}
    elif 0 <= classes[0] <= classes[-1] < channels:
        yield "one score for each code from 0", {"classes": tuple(range(channels))}
    if channels == 3 and (palette := palette_of(colours, classes)):
        for words, (scale, offset) in (BYTE_RANGES | {"0..255": (1.0, 0.0)}).items():
            yield f"colours in {words}", {"classes": classes, "palette": palette, "scale": scale, "offset": offset}
    if channels == 1:
        index, last = {"classes": classes, "coding": "index"}, len(classes) - 1.0
        yield "class codes", {}
        yield "the position of the class", index
        yield "the position of the class, scaled to 0..1", index | {"scale": last}
        yield "the position of the class, scaled to -1..1", index | {"scale": last / 2, "offset": last / 2}
        if len(classes) == 2:
            yield "the logit of the second class", index | {"offset": 0.5}
