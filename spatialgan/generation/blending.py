"""Joining the overlapping tiles of a model that runs at one size, with no seam and no loss of variance.

A weighted mean of independent draws varies less than they do. So only the tiles' means are averaged, and the
departures from them are mixed with weights that keep their variance.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np

from spatialgan.data.tiles import Shape, Tile, tiles_over
from spatialgan.data.windows import Window

OVERLAP_SHARE = 0.25  # of a tile's side
SPARE_DRAWS = 3  # beyond the samples, so that even one sample has a mean to depart from
STEP_TOLERANCE = 0.1  # of the output's standard deviation
STANDARD_ERRORS = 3.0


def overlapping_tiles(wanted: Window, shape: Shape, bounds: Window, multiple: int = 1) -> Iterator[Tile]:
    """Tiles of `shape` that start at multiples of `multiple`. Each one's `owned` part overlaps its neighbours'."""
    down, across = (
        int(side * OVERLAP_SHARE) // (2 * multiple) * multiple if room > side else 0
        for side, room in zip(shape, bounds[2:], strict=True)
    )

    def grown(window: Window, sign: int = 1) -> Window:
        row, column, height, width = window
        return Window(row - sign * down, column - sign * across, height + 2 * sign * down, width + 2 * sign * across)

    core_shape = (shape[0] - 2 * down, shape[1] - 2 * across)
    for core in tiles_over(grown(wanted), core_shape, grown(bounds, -1)):
        if grown(core.owned).overlap(wanted):
            yield Tile(grown(core.window), grown(core.owned))


def taper(tile: Tile, part: Window) -> np.ndarray:
    """The tile's weight in `part`. It rises across the overlap, so that a tile's rim counts for little."""
    ramps = []
    for side, size, cells in zip(tile.window[2:], tile.owned[2:], part.within(tile.owned), strict=True):
        centres = np.arange(size)[cells] + 0.5
        inward = np.minimum(centres, size - centres) / (side * OVERLAP_SHARE)
        ramps.append(np.sin(np.pi / 2 * np.minimum(inward, 1)) ** 2)
    return np.outer(*ramps).astype(np.float32)


@dataclass
class Steps:
    """How far neighbouring tiles disagree about the level of the cells that they share, beyond their noise."""

    squared: list[float] = field(default_factory=list)  # an unbiased estimate for each overlap
    variances: list[float] = field(default_factory=list)  # of the output there

    def measure(self, pair: np.ndarray, weights: np.ndarray) -> None:
        """`pair` is (2, draws, bands, rows, columns), and `weights` (rows, columns)."""
        gaps = ((pair[0] - pair[1]) * weights).sum((-2, -1), float) / weights.sum()
        noise = gaps.var(0, ddof=1) / len(gaps) if len(gaps) > 1 else 0
        self.squared.append(float(np.mean(gaps.mean(0) ** 2 - noise)))
        self.variances.append(float(pair[..., weights > 0].var((0, 1, 3), float).mean()))

    def add(self, other: "Steps") -> None:
        self.squared += other.squared
        self.variances += other.variances

    @property
    def size(self) -> float:
        """The typical step in the output's units; 0 unless it is both clear and large enough to see."""
        if len(self.squared) < 4:
            return 0.0
        mean, error = np.mean(self.squared), np.std(self.squared, ddof=1) / math.sqrt(len(self.squared))
        matters = mean > max(STANDARD_ERRORS * error, STEP_TOLERANCE**2 * np.mean(self.variances))
        return math.sqrt(mean) if matters else 0.0


def joined(
    square: Window,
    tiles: Sequence[Tile],
    draws_of: Callable[[Tile], np.ndarray],
    inside: np.ndarray,
    classes: bool,
    random: np.random.Generator,
    steps: Steps,
) -> np.ndarray:
    """(draws, bands, rows, columns) over `square`, from each tile's draws. It is 0 where no cell is `inside`."""
    values = None
    for part in _pieces(square, tiles):
        wanted = inside[part.within(square)]
        if not wanted.any():
            continue
        sharing = [tile for tile in tiles if tile.owned.overlap(part)]
        draws = np.stack([draws_of(tile)[..., *part.within(tile.window)] for tile in sharing])
        weights = np.stack([taper(tile, part) for tile in sharing])
        weights /= weights.sum(0)
        if values is None:
            values = np.zeros((*draws.shape[1:3], square.height, square.width), np.float32)
        if classes or len(sharing) == 1:
            # Codes cannot be mixed, so each cell is taken from the tile in which it lies deepest.
            values[..., *part.within(square)] = np.take_along_axis(draws, weights.argmax(0)[None, None, None], 0)[0]
            continue
        values[..., *part.within(square)] = blend(draws, weights, random)
        if len(sharing) == 2:
            steps.measure(draws, weights.prod(0) * wanted)
    assert values is not None
    return values


def _pieces(square: Window, tiles: Sequence[Tile]) -> Iterator[Window]:
    """`square`, cut up so that all the cells of a piece lie in the same tiles."""
    parts = [part for tile in tiles if (part := tile.owned.overlap(square))]
    rows = sorted({edge for part in parts for edge in (part.row, part.row + part.height)})
    columns = sorted({edge for part in parts for edge in (part.column, part.column + part.width)})
    for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
        yield Window(top, left, bottom - top, right - left)


def blend(draws: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(tiles, draws, bands, rows, columns) to (draws, bands, rows, columns). The tiles' weights add up to 1."""
    count, weights = draws.shape[1], weights[:, None, None]
    whole_numbers = bool((draws == draws.round()).all() and np.ptp(draws))
    means = draws.mean(1, keepdims=True)
    level = (weights * means).sum(0)
    if count == 1:
        return level.round() if whole_numbers else level
    # Departures from a mean of few draws are too small, and part of the rest is averaged away in `level`.
    stretch = np.sqrt((count / np.square(weights).sum(0) - 1) / (count - 1))
    mixed = level + stretch * (weights * (draws - means)).sum(0)
    # A mix would smear a heap of zeros, go below them, or break whole numbers. There it only puts real draws in order.
    bounded = draws.min((0, 1, 3, 4))[:, None, None] >= 0
    keep_real = whole_numbers | bounded & ((mixed.min(0) < 0) | (draws.min((0, 1)) == 0))
    if keep_real.any():
        chances = np.broadcast_to(weights / count, draws.shape)
        mixed[:, keep_real] = _reordered(draws[:, :, keep_real], chances[:, :, keep_real], mixed[:, keep_real], random)
    return mixed


def _reordered(draws: np.ndarray, chances: np.ndarray, like: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Evenly spaced quantiles of all tiles' draws, (tiles, draws, cells), dealt out in the order of `like`."""
    count, cells = like.shape
    pooled = draws.reshape(-1, cells).T
    order = pooled.argsort(1)
    reached = np.take_along_axis(chances.reshape(-1, cells).T, order, 1).cumsum(1, float)
    # How often each draw is taken, by systematic resampling.
    taken = np.diff(np.floor(reached / reached[:, -1:] * count + random.random((cells, 1))), prepend=0).astype(int)
    quantiles = np.repeat(np.take_along_axis(pooled, order, 1), taken.ravel()).reshape(cells, count).T
    ranks = np.lexsort((random.random(like.shape), like), axis=0).argsort(0)
    return np.take_along_axis(quantiles, ranks, 0)
