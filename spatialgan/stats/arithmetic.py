"""Array arithmetic that the measurements share."""

import math

import numpy as np
from threadpoolctl import ThreadpoolController

# These products are too small to gain from threads, and one thread gives the same sums in every process.
one_blas_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


def sums_by(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """(..., cells) summed into (..., count)."""
    sums = [np.bincount(groups, row, count) for row in values.reshape(math.prod(values.shape[:-1]), -1)]
    return np.reshape(sums, (*values.shape[:-1], count))


def ratio(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    """A quotient that is 0 where there is nothing to divide by."""
    above, below = np.broadcast_arrays(np.asarray(above, float), np.asarray(below, float))
    return np.divide(above, below, out=np.zeros(above.shape), where=below != 0)


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(ratio(first @ second, float(np.linalg.norm(first) * np.linalg.norm(second))))


NAN = float("nan")
