"""Choosing scenes and places that represent a large data set, each with its known chance of being chosen."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spatialgan import limits
from spatialgan.data.windows import Window, block_numbers, block_sum

RUN = 4  # consecutive scenes, so that shifts and correlation in time can be seen
SURVEYED_SIDE = 1024


class Glimpse(NamedTuple):
    """The little of a window that decides where to look. Each array is (rows, columns)."""

    valid: np.ndarray
    values: np.ndarray  # the target, where it has a size
    classes: list[np.ndarray]


Survey = Callable[[Window, int], Glimpse]


def choose_runs(scenes: int, most: int) -> list[tuple[range, float]]:
    """One run from each of equal stretches of the stack, and how many scenes each of its scenes stands for."""
    if scenes <= most:
        return [(range(scenes), 1.0)]
    random = np.random.default_rng(0)
    edges = np.linspace(0, scenes, max(1, most // RUN) + 1).round().astype(int).tolist()
    runs = []
    for first, end in pairwise(edges):
        start = int(random.integers(first, end - RUN + 1))
        runs.append((range(start, start + RUN), (end - first) / RUN))
    return runs


def choose_squares(survey: Survey, whole: Window, side: int, run: range, count: int) -> list[tuple[Window, float]]:
    """Squares and their chances, which go by three shares: of the valid cells, of the target, and of any one class."""
    shape = (-(-whole.height // side), -(-whole.width // side))
    cells, sums, squared = np.zeros((3, *shape))
    of_class: dict[tuple[int, float], np.ndarray] = defaultdict(lambda: np.zeros(shape, np.float32))
    for scene in run:
        for square in whole.squares(SURVEYED_SIDE // side * side):
            window = square.overlap(whole) or square
            valid, values, classes = survey(window, scene)
            counted = block_sum(valid.astype(np.int32), side)
            here = Window(window.row // side, window.column // side, *counted.shape).slices
            values = np.where(valid, values, 0).astype(float)
            cells[here] += counted
            sums[here] += block_sum(values, side)
            squared[here] += block_sum(values**2, side)
            blocks = block_numbers(valid.shape, side)[valid] if classes else valid
            for layer, codes in enumerate(each[valid] for each in classes):
                distinct = np.unique(codes)[: limits.CLASSES]  # more are refused later, by name
                pairs = np.searchsorted(distinct, codes).clip(max=len(distinct) - 1) * counted.size + blocks
                areas = np.bincount(pairs, minlength=len(distinct) * counted.size).reshape(-1, *counted.shape)
                for code, area in zip(distinct.tolist(), areas, strict=True):
                    if (layer, code) in of_class or len(of_class) < limits.CHANNELS:
                        of_class[layer, code][here] += area
    if not cells.any():
        return []
    mean = sums.sum() / cells.sum()
    departure = np.sqrt(cells * (squared - 2 * mean * sums + mean**2 * cells).clip(0))
    rarest = np.max([cells / cells.sum(), *(area / area.sum() for area in of_class.values())], 0)
    shares = [each / each.sum() for each in (cells, (np.abs(sums) + departure) * (cells > 0), rarest) if each.any()]
    chances = _chances(np.sum(shares, 0).ravel(), count)
    # Even steps through the squares in order of their level give each level its share, so totals vary little.
    order = np.argsort((sums / cells.clip(1)).ravel(), kind="stable")
    steps = np.floor(np.cumsum(chances[order]) + np.random.default_rng(run.start).uniform(0.001, 0.999))
    chosen = np.sort(order[np.diff(steps, prepend=0) > 0])
    windows = [Window(int(at) // shape[1] * side, int(at) % shape[1] * side, side, side) for at in chosen]
    return [(window.overlap(whole) or window, float(chances[at])) for window, at in zip(windows, chosen, strict=True)]


def _chances(sizes: np.ndarray, count: int) -> np.ndarray:
    """In proportion to `sizes` and adding up to `count`, but none above 1."""
    if np.count_nonzero(sizes) <= count:
        return (sizes > 0).astype(float)
    certain = np.zeros(len(sizes), bool)
    while True:
        chances = np.where(certain, 1, sizes * (count - certain.sum()) / sizes[~certain].sum())
        if (chances <= 1).all():
            return chances
        certain = chances >= 1
