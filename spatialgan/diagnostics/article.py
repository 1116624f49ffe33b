"""The three tests of the published method, to the letter. They are shown beside the verdict and decide nothing."""

import numpy as np

from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.response import Response
from spatialgan.diagnostics.sweep import Sweep, sweep_tiles, swept_outputs
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, pearson, ratio


class ArticleTests(Result):
    whole_tile: tuple[float, ...]  # a tile's total when all of it is set to each level
    spread: float
    spread_passes: bool
    spearman: float
    spearman_passes: bool


def ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def whole_tile_sweep(generator: Sampler, ground: Ground, band: int, seed: int) -> tuple[float, ...]:
    tile = sweep_tiles(ground)[-1:]
    outputs = swept_outputs(generator, ground, band, seed, tile, np.ones_like(tile.inside))
    return tuple((outputs * tile.inside).sum((1, 2, 3)))


def article_tests(
    whole_tile: tuple[float, ...], sweep: Sweep, response: Response, thresholds: Thresholds
) -> ArticleTests:
    totals = np.array(whole_tile)
    spread = float(ratio(np.ptp(totals), totals.mean()))
    spearman = NAN
    if response.observed:
        spearman = pearson(
            ranks(totals[np.isin(sweep.values, response.values)]), ranks(np.array(response.observed.mean))
        )
    return ArticleTests(
        whole_tile=whole_tile,
        spread=spread,
        spread_passes=spread > thresholds.article_spread,
        spearman=spearman,
        spearman_passes=spearman > thresholds.article_spearman,
    )
