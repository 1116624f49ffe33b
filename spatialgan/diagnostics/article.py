"""The three tests of the published method, to the letter. They are shown beside the verdict and decide nothing."""

import numpy as np

from spatialgan.diagnostics.blocks import ratio
from spatialgan.diagnostics.response import NAN, Response
from spatialgan.diagnostics.sweep import Sweep
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result


class ArticleTests(Result):
    spread: float
    spread_passes: bool
    spearman: float
    spearman_passes: bool


def ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(ratio(first @ second, float(np.linalg.norm(first) * np.linalg.norm(second))))


def article_tests(sweep: Sweep, response: Response, thresholds: Thresholds) -> ArticleTests:
    totals = np.array(sweep.whole_tile)
    spread = float(ratio(np.ptp(totals), totals.mean()))
    spearman = NAN
    if response.observed:
        spearman = pearson(
            ranks(totals[np.isin(sweep.values, response.values)]), ranks(np.array(response.observed.mean))
        )
    return ArticleTests(
        spread=spread,
        spread_passes=spread > thresholds.article_spread,
        spearman=spearman,
        spearman_passes=spearman > thresholds.article_spearman,
    )
