"""Does the data show an effect of a covariate beyond the others'? Only then does that covariate vote."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from spatialgan.data.levels import Levels
from spatialgan.data.targets import Target
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio, sums_by

RIDGE = 0.05  # only to keep the levels, which add up to the intercept, apart
SIGN_FLIPS = 4999
SHAPE_WEIGHTS = np.array([1.0, 0.8, 0.5])  # a trend, a hump and an S, the simplest counting most


class Relevance(Result):
    """What a covariate explains in the data, beyond the others."""

    p_value: float  # the chance of such an effect if it had none
    effect: float  # root mean square change in the baseline when the covariate is left out, in the band's unit
    strength: float  # the score in standard errors, taken from what is left with the covariate in
    shift_p_value: float | None = None  # a second opinion in doubtful cases, from the test that `check` uses


def position(levels: Levels, cells: np.ndarray) -> np.ndarray:
    """Where values lie among the levels, from 0 to len(levels) - 1, and a little beyond for the outer bins."""
    if levels.covariate.categorical or len(levels) < 2:
        return levels.of(cells).astype(np.float32)
    values = levels.values.astype(float)
    knots = [2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]]
    return np.interp(cells, knots, np.arange(-1, len(values) + 1)).astype(np.float32)


@dataclass(frozen=True)
class Design:
    """The baseline's regression: an indicator per class, or tents that join the levels with straight lines."""

    target: Target
    levels: list[Levels]
    positions: list[np.ndarray]
    terms: np.ndarray  # (terms, cells), the last being the intercept
    parts: list[slice]  # each covariate's terms
    observed: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(
        cls, target: Target, levels: list[Levels], covariates: np.ndarray, observed: np.ndarray, weights: np.ndarray
    ) -> "Design":
        parts = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, levels)]))]
        positions = [position(each, cells) for each, cells in zip(levels, covariates, strict=True)]
        terms, cells = np.zeros((parts[-1].stop + 1, len(observed))), np.arange(len(observed))
        for part, place in zip(parts, positions, strict=True):
            lower = np.clip(np.floor(place), 0, max(part.stop - part.start - 2, 0)).astype(int)
            terms[part.start + lower + 1, cells] = place - lower
            terms[part.start + lower, cells] = 1 - (place - lower)
        terms[-1] = 1
        return cls(target, levels, positions, terms, parts, observed, weights, np.zeros(len(terms)))

    @cached_property
    def linear(self) -> np.ndarray:
        return self.coefficients @ self.terms


def measure_relevance(design: Design, blocks: np.ndarray, to_units: float) -> list[Relevance]:
    """For each covariate, a score test whose null flips the sign of whole blocks.

    The fit without it is one Newton step from the fit with it, so the time grows only with the number of covariates.
    """
    target, terms = design.target, design.terms
    fitted = target.inverse_link(design.linear)
    working = design.weights * target.link_slope(fitted)
    gram = (terms * working) @ terms.T + RIDGE * np.eye(len(terms))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (blocks.max() + 1, SIGN_FLIPS))

    def of_covariate(levels: Levels, part: slice, place: np.ndarray) -> Relevance:
        if len(levels) < 2 or not np.ptp(design.observed):
            return Relevance(p_value=1.0, effect=0.0, strength=0.0)
        shapes = terms[part]
        if not levels.covariate.categorical:
            place = (2 * place / (len(levels) - 1) - 1).clip(-1.15, 1.15)
            shapes = np.stack([place, place**2, place**3])[: len(levels) - 1]
        # Only the part of each shape that the other covariates cannot mimic is tested.
        tested = np.vstack([shapes, design.coefficients[part] @ terms[part]])
        others = np.delete(np.arange(len(terms)), part)
        mimic = np.zeros((len(terms), len(tested)))
        mimic[others] = np.linalg.solve(gram[np.ix_(others, others)], (terms @ (tested * working).T)[others])
        *_, own = tested = tested - mimic.T @ terms
        shapes = tested[:-1]
        without = target.inverse_link(np.minimum(design.linear - own, design.linear.max()))
        without = target.levelled(without, *(np.average(each, weights=design.weights) for each in (without, fitted)))

        information = (shapes * working) @ shapes.T + 1e-3 * working.sum() / len(shapes) * np.eye(len(shapes))
        whitened = np.linalg.inv(np.linalg.cholesky(information))
        if not levels.covariate.categorical:
            whitened *= SHAPE_WEIGHTS[: len(whitened), None]
        scores, leftovers = (
            whitened @ sums_by(blocks, len(signs), shapes * (design.weights * (design.observed - fit)))
            for fit in (without, fitted)
        )
        score = np.square(scores.sum(1)).sum()
        return Relevance(
            p_value=((np.square(scores @ signs).sum(0) >= score).sum() + 1) / (SIGN_FLIPS + 1),
            effect=float(np.sqrt(np.average(np.square(fitted - without), weights=design.weights))) * to_units,
            strength=float(np.sqrt(ratio(score, np.square(leftovers).sum()))),
        )

    return [of_covariate(*each) for each in zip(design.levels, design.parts, design.positions, strict=True)]
