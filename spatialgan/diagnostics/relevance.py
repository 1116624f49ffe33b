"""Does the data show an effect of a covariate beyond the others'? Only then does that covariate vote."""

import numpy as np

from spatialgan.data.levels import Levels
from spatialgan.diagnostics.baseline import RIDGE, position
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio, sums_by

SIGN_FLIPS = 4999
# A trend, a hump and an S, the simplest counting most.
SHAPE_WEIGHTS = np.array([1.0, 0.8, 0.5])


class Relevance(Result):
    p_value: float
    effect: float  # root mean square change in the baseline when the covariate is left out, over the target's mean
    strength: float  # the score in standard errors, taken from what is left with the covariate in
    shift_p_value: float | None = None  # a second opinion in doubtful cases, from the test that `check` uses


def measure_relevance(
    levels: Levels,
    cells: np.ndarray,
    others: np.ndarray,
    target: np.ndarray,
    without: np.ndarray,
    with_it: np.ndarray,
    blocks: np.ndarray,
) -> Relevance:
    """A score test whose null flips the sign of whole blocks.

    `others` is the design without this covariate, and `without` and `with_it` are the two fits to `target`.
    """
    if len(levels) < 2:
        return Relevance(p_value=1.0, effect=0.0, strength=0.0)
    if levels.covariate.categorical:
        shapes = (levels.of(cells) == np.arange(len(levels))[:, None]).astype(np.float32)
    else:
        place = (2 * position(levels, cells) / (len(levels) - 1) - 1).clip(-1.15, 1.15)
        shapes = np.stack([place, place**2, place**3])[: len(levels) - 1]

    # Only the part of each shape that the other covariates cannot mimic is tested.
    weighted = others * without
    mimic = np.linalg.solve((weighted @ others.T).astype(float) + RIDGE * np.eye(len(others)), weighted @ shapes.T)
    shapes = shapes - mimic.T.astype(np.float32) @ others
    information = ((shapes * without) @ shapes.T).astype(float) + 1e-3 * without.sum() / len(shapes) * np.eye(
        len(shapes)
    )
    whitened = np.linalg.inv(np.linalg.cholesky(information))
    if not levels.covariate.categorical:
        whitened *= SHAPE_WEIGHTS[: len(whitened), None]
    scores, leftovers = (
        whitened @ sums_by(blocks, blocks.max() + 1, shapes * (target - fit)) for fit in (without, with_it)
    )
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (scores.shape[1], SIGN_FLIPS))
    as_large = np.square(scores @ signs).sum(0) >= np.square(scores.sum(1)).sum()
    return Relevance(
        p_value=(as_large.sum() + 1) / (SIGN_FLIPS + 1),
        effect=float(np.sqrt(np.mean((with_it - without) ** 2))),
        strength=float(np.sqrt(ratio(np.square(scores.sum(1)).sum(), np.square(leftovers).sum()))),
    )
