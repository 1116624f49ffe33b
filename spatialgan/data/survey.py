"""Choosing scenes and places that represent a large data set, each with its known chance of being chosen."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spatialgan import limits
from spatialgan.data.windows import Window, block_numbers, block_sum

RUN = 4  # consecutive scenes, so that shifts and correlation in time can be seen
SURVEYED_SIDE = 1024
TELLING_EXCESS = 20


class Glimpse(NamedTuple):
    """The little of a window that decides where to look. Each array is (rows, columns)."""

    valid: np.ndarray
    values: np.ndarray  # the target, where it has a size
    classes: list[np.ndarray]


Survey = Callable[[Window, int], Glimpse]


class _Tally:
    """How much of everything each part holds. The parts are squares, or scenes."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.cells, self.sums, self.squared = np.zeros((3, *shape))
        self.of_class: dict[tuple[int, float], np.ndarray] = defaultdict(lambda: np.zeros(shape, np.float32))

    def add(self, glimpse: Glimpse, row: int, column: int, side: int) -> None:
        """The glimpse's squares of `side` cells belong to the parts from `row` and `column` on."""
        valid, values, classes = glimpse
        counted = block_sum(valid.astype(np.int32), side)
        here = Window(row, column, *counted.shape).slices
        values = np.where(valid, values, 0).astype(float)
        self.cells[here] += counted
        self.sums[here] += block_sum(values, side)
        self.squared[here] += block_sum(values**2, side)
        blocks = block_numbers(valid.shape, side)[valid] if classes else valid
        for layer, codes in enumerate(each[valid] for each in classes):
            distinct = np.unique(codes)[: limits.CLASSES]  # more are refused later, by name
            pairs = np.searchsorted(distinct, codes).clip(max=len(distinct) - 1) * counted.size + blocks
            areas = np.bincount(pairs, minlength=len(distinct) * counted.size).reshape(-1, *counted.shape)
            for code, area in zip(distinct.tolist(), areas, strict=True):
                if (layer, code) in self.of_class or len(self.of_class) < limits.CHANNELS:
                    self.of_class[layer, code][here] += area

    def sizes(self) -> np.ndarray:
        """Flat. The sum of three shares: of the valid cells, of the target, and of any one class."""
        cells, sums = self.cells, self.sums
        if not cells.any():
            return cells.ravel()
        mean = sums.sum() / cells.sum()
        departure = np.sqrt(cells * (self.squared - 2 * mean * sums + mean**2 * cells).clip(0))
        rarest = np.max([cells / cells.sum(), *(area / area.sum() for area in self.of_class.values())], 0)
        amounts = (cells, (np.abs(sums) + departure) * (cells > 0), rarest)
        return np.asarray(np.sum([each / each.sum() for each in amounts if each.any()], 0)).ravel()


def surveyed_sizes(survey: Survey, whole: Window, scenes: int) -> np.ndarray:
    """What each scene holds, from reading them all."""
    tally = _Tally((1, scenes))
    for scene in range(scenes):
        for square in whole.squares(SURVEYED_SIDE):
            window = square.overlap(whole) or square
            tally.add(survey(window, scene), 0, scene, max(window.height, window.width))
    return tally.sizes() if tally.cells.any() else guessed_sizes(np.ones(scenes))


def guessed_sizes(hints: np.ndarray) -> np.ndarray:
    """The same from a number for each scene that grows with what it holds, such as the size of its file."""
    excess = (hints - np.median(hints)).clip(0).astype(float)
    # Sizes that hardly differ say nothing, and would only make the weights uneven.
    share = excess / max(excess.sum(), TELLING_EXCESS * np.median(hints), 1e-9)
    return np.asarray(2 / len(hints) + share)


def choose_runs(scenes: int, most: int, sizes: Callable[[], np.ndarray], length: int) -> list[tuple[range, float]]:
    """Runs from all along the stack, and how many scenes each of their scenes stands for."""
    if scenes <= most:
        return [(range(scenes), 1.0)]
    chances = _chances(np.add.reduceat(sizes(), np.arange(0, scenes, length)), max(1, most // length))
    # One draw from each stretch of equal chance, since even steps could fall in with a daily or yearly cycle.
    ends = np.cumsum(np.where(chances < 1, chances, 0))
    draws = np.arange(round(ends[-1])) + np.random.default_rng(0).uniform(0.001, 0.999, round(ends[-1]))
    hits = np.bincount(np.searchsorted(ends, draws), minlength=len(ends)) + (chances >= 1)
    runs = {at: range(at * length, min((at + 1) * length, scenes)) for at in hits.nonzero()[0].tolist()}
    return [(run, hits[at] / chances[at]) for at, run in runs.items()]


def choose_squares(survey: Survey, whole: Window, side: int, run: range, count: int) -> list[tuple[Window, float]]:
    """Squares and their chances."""
    shape = (-(-whole.height // side), -(-whole.width // side))
    tally = _Tally(shape)
    for scene in run:
        for square in whole.squares(SURVEYED_SIDE // side * side):
            window = square.overlap(whole) or square
            tally.add(survey(window, scene), window.row // side, window.column // side, side)
    chances = _chances(tally.sizes(), count)
    # Even steps through the squares in order of their level give each level its share, so totals vary little.
    order = np.argsort((tally.sums / tally.cells.clip(1)).ravel(), kind="stable")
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
