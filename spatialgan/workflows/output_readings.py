"""The ways of reading one run's raw output as physical values, each with how well it agrees with the data."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from spatialgan.data.targets import Categorical, Count
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, OutputSpec, Transform
from spatialgan.models.codings import NAMES, rounded, usual_outputs
from spatialgan.models.draft import coarseness
from spatialgan.models.encoding import TRANSFORMS, arranged, decode
from spatialgan.models.sampler import Sampler
from spatialgan.stats.arithmetic import ratio
from spatialgan.workflows.agreement import Agreement, Yardstick

MOST_BASES = 4
LEAST_LEAD = 0.002
# A number that is fitted always fits, so it must do this much better than one that the data's own range gives.
FITTED_TOP, FITTED_FREELY = 0.04, 0.25
FRACTIONS = 0.01  # and fractions are less likely to be samples of whole counts than their rates


class Reading(NamedTuple):
    words: str
    output: OutputSpec
    doubt: float = 0.0


def best_reading(sampler: Sampler, yardstick: Yardstick) -> tuple[Reading, Agreement]:
    return reduce(
        lambda best, new: new if new[1].lead(best[1], 0) > LEAST_LEAD else best, _readings(sampler, yardstick)
    )


def _readings(sampler: Sampler, yardstick: Yardstick) -> Iterator[tuple[Reading, Agreement]]:
    """The commonest first. The sampler's card must leave the output as it comes."""
    raw, card, dataset = yardstick.run(sampler), sampler.card, yardstick.dataset
    like, bands, classes = card.output, len(dataset.bands), isinstance(dataset.target, Categorical)
    if raw.shape[-3] > bands and not classes:
        raw, like = raw[:, :, :bands], like.model_copy(update={"bands": tuple(range(1, bands + 1))})
    picked, observed = yardstick.picked(raw), yardstick.observed
    options = [Reading(*usual) for usual in usual_outputs(picked, dataset, like)]
    if not classes and picked.shape[1] == bands:
        options += [*_like_inputs(card, yardstick, like), *_fitted(picked, observed, like)]
    if not options:
        raise ModelError(f"No usual coding makes the target of the model's {raw.shape[-3]} output channel(s).")
    counted = isinstance(dataset.target, Count) and (observed == observed.round()).all()
    for reading in options:
        cells = picked
        if reading.output.residual_of:
            added = card.model_copy(update={"output": reading.output}).with_output(bands=(), orientation="as-is")
            cells = yardstick.picked(arranged(added, raw, yardstick.tiles, dataset.names))
            # Any output looks good on top of the coarse field; a residual is one that improves on it.
            with_it, without = (yardstick.measure(each, reading.output) for each in (cells, cells - picked))
            if with_it.correlation <= without.correlation:
                continue
        if counted and (np.abs((values := decode(reading.output, cells[0])) - values.round()) > 1e-3).any():
            rate = reading.output.model_copy(update={"kind": "rate"})
            words = f"{reading.words}, as a Poisson rate"
            yield Reading(words, rate, reading.doubt), yardstick.measure(cells, rate, reading.doubt)
            yield reading, yardstick.measure(cells, reading.output, reading.doubt + FRACTIONS)
        else:
            yield reading, yardstick.measure(cells, reading.output, reading.doubt)


def _like_inputs(card: Card, yardstick: Yardstick, like: OutputSpec) -> Iterator[Reading]:
    """A downscaling model often shares its coarse input's coding, and may give only what is to be added to it."""
    coarse = [each.name for each in yardstick.dataset.covariates if coarseness(each) > 1 and not each.categorical]
    for spec in [spec for spec in card.inputs if spec.covariate in coarse and len(yardstick.observed) == 1][
        :MOST_BASES
    ]:
        shared = {"transform": spec.transform, "scale": spec.std}
        yield Reading(f"coded as {spec.covariate} is", like.model_copy(update=shared | {"offset": spec.mean}))
        for method in ("bilinear", "nearest", "bicubic"):
            words = f"a residual of {spec.covariate} ({method})"
            added = shared | {"residual_of": (spec.covariate,), "upsample": method}
            yield Reading(f"{words}, on its scale", like.model_copy(update=added))
            yield Reading(words, like.model_copy(update=added | {"scale": 1.0}))


def _topped(raw: np.ndarray, observed: np.ndarray, like: OutputSpec, transform: Transform) -> Iterator[Reading]:
    """Training code clips an amount at a number of its own choosing before it scales it, and no file says which."""
    low = -1.0 if raw.min() < 0 else 0.0

    def coding(top: float) -> OutputSpec:
        scale = rounded(float(TRANSFORMS[transform][0](np.array(top))) / (1 - low))
        return like.model_copy(update={"transform": transform, "scale": scale, "offset": abs(low) * scale})

    def excess(top: float) -> float:
        return float(decode(coding(top), raw[0]).mean() - observed.mean())

    ends = (np.quantile(observed, 0.98), 4 * observed.max())
    if excess(ends[0]) < 0 < excess(ends[1]):
        top = brentq(excess, *ends, rtol=1e-3)
        words = f"{NAMES[transform]}0..{top:.3g} scaled to {low:g}..1 (that top was fitted to the data's mean)"
        yield Reading(words, coding(top), FITTED_TOP)


def _fitted(raw: np.ndarray, observed: np.ndarray, like: OutputSpec) -> Iterator[Reading]:
    if len(observed) == 1 and 0 <= observed.min() < observed.max() / 10 and np.abs(raw).max() <= 1:
        for transform in ("none", "log1p", "sqrt"):
            yield from _topped(raw, observed, like, transform)
    values = np.moveaxis(raw, 1, 0).reshape(len(observed), -1).astype(float)
    scale = ratio(observed.std(1), values.std(1))
    numbers = {"scale": scale, "offset": observed.mean(1) - scale * values.mean(1)}
    fitted = {key: tuple(map(rounded, each)) if len(each) > 1 else rounded(each[0]) for key, each in numbers.items()}
    words = "with a scale of {scale} and an offset of {offset}, both fitted to the data".format(**fitted)
    yield Reading(words, like.model_copy(update=fitted), FITTED_FREELY)
