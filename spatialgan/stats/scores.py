"""Scores of an ensemble against observations. Members come first: (members, cells) beside (cells,)."""

import numpy as np


def crps(members: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Each cell's fair CRPS, which does not reward a larger ensemble. For one member it is the absolute error."""
    count = len(members)
    error = np.abs(members - observed).mean(0)
    if count < 2:
        return error
    return error - (2 * np.arange(count) - count + 1) @ np.sort(members, 0) / (count * (count - 1))


def spread_and_error(members: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squares whose means are equal if the observation is just one more member."""
    return members.var(0, ddof=1) * (1 + 1 / len(members)), np.square(members.mean(0) - observed)


def ranks(members: np.ndarray, observed: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How many members lie below each observation, with ties broken at random."""
    return (members < observed).sum(0) + random.integers((members == observed).sum(0) + 1)
