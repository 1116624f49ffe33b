"""Array arithmetic that the measurements share."""

import math
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

NAN = float("nan")
P = ParamSpec("P")
T = TypeVar("T")


@cache
def _thread_pools() -> ThreadpoolController:
    import sklearn.linear_model  # noqa: F401 - only libraries that are already loaded can be limited

    return ThreadpoolController()


def on_one_thread(function: Callable[P, T]) -> Callable[P, T]:
    """These products are too small to gain from threads, and one thread gives the same sums in every process."""

    @wraps(function)
    def limited(*arguments: P.args, **options: P.kwargs) -> T:
        with _thread_pools().limit(limits=1):
            return function(*arguments, **options)

    return limited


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


def figures(value: float, digits: int = 3) -> str:
    """A number as people write it, with no exponent at everyday sizes."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:z.{digits}g}"
