"""The fixed-noise sweep: set one covariate in part of a real tile, and see what the output does."""

from dataclasses import replace

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.data.targets import Continuous, Count, Target
from spatialgan.diagnostics.baseline import BandFit, judged_values
from spatialgan.diagnostics.conditioning.response import Response, centred, logged, product
from spatialgan.diagnostics.evaluation import Evaluation, middle_of
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.models.encoding import covariate_index
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, figures, pearson, ratio

SWEPT_CELLS = 12_288


class Sweep(Result):
    """The output under fixed noise, with one covariate set to each of its levels."""

    labels: tuple[str, ...]  # of the levels
    values: tuple[float, ...]  # each level's class code or median
    generated: tuple[float, ...]  # mean per edited cell
    movement: float  # how far the output moves, in the unit of the response curves
    expected: tuple[float, ...] | None = None  # the same edit on the baseline
    gain: float = NAN  # against the baseline's response to the same edit
    amplitude: float = NAN  # its movement over the baseline's
    log_amplitude: float = NAN  # on the scale of the link

    def finding(self, covariate: str) -> str:
        """Between the two levels that differ most, in the order in which the curve meets them."""
        ends = sorted({int(np.argmin(self.generated)), int(np.argmax(self.generated))})
        first, last = ends if len(ends) > 1 else (0, len(self.labels) - 1)

        def span(means: tuple[float, ...]) -> str:
            return f"from {figures(means[first])} to {figures(means[last])}"

        moved = f"Changing {covariate} from {self.labels[first]} to {self.labels[last]} takes this tile's mean"
        suggested = f"; the data suggests {span(self.expected)}" if self.expected else ""
        return f"{moved} {span(self.generated)}{suggested}."


class ArticleTests(Result):
    """Those of the published method, to the letter. They are shown beside the verdict and decide nothing."""

    whole_tile: tuple[float, ...]  # a tile's total when all of it is set to each level
    spread: float  # their range over their mean
    spread_passes: bool  # whether that is over the published limit
    spearman: float  # their rank correlation with the observed curve
    spearman_passes: bool  # whether that is over the published limit


def edited(tiles: Scene, covariate: int, value: float, where: np.ndarray) -> Scene:
    covariates = tiles.covariates.copy()
    cells = covariates[..., covariate, :, :]
    cells[where & np.isfinite(cells)] = value
    return replace(tiles, covariates=covariates)


def editable(sampler: Sampler, evaluation: Evaluation, covariate: int) -> np.ndarray:
    """The middle of a tile, or all of it where the covariate is one number a tile."""
    dataset, middle = evaluation.dataset, middle_of(evaluation.scored.shape)
    fed = [spec for spec in sampler.card.inputs if covariate_index(spec.covariate, dataset.names) == covariate]
    whole = dataset.covariates[covariate].scalar or any(spec.scalar or 4 * spec.factor > len(middle) for spec in fed)
    factor = evaluation.baseline.coarse_factor
    if factor and evaluation.baseline.native[covariate] < factor:
        # A model that keeps the coarse means rightly cancels an edit of whole coarse cells.
        middle &= np.arange(middle.shape[1]) % factor < factor // 2
    return middle | whole


def judged_output(evaluation: Evaluation, rates: np.ndarray) -> np.ndarray:
    """With no target to say what the bands are, their sum is judged."""
    target = evaluation.dataset.target
    return judged_values(target, target.physical(rates), evaluation.summed) if target else rates.sum(-3, keepdims=True)


def stand_in_target(values: np.ndarray) -> tuple[Target, float]:
    """What output looks like where no target says, and the unit of its effects."""
    target = Count(("output",)) if values.min() >= 0 else Continuous(("output",))
    return target, target.unit(values.ravel(), np.ones(values.size)) or 1.0


def swept_outputs(
    sampler: Sampler, evaluation: Evaluation, covariate: int, seed: int, tiles: Scene, where: np.ndarray
) -> np.ndarray:
    """(levels, tiles, judged bands, rows, columns), with the cells `where` set to each level in turn."""
    values, names = evaluation.baseline.levels[covariate].values, evaluation.dataset.names
    runs = [sampler.rates(edited(tiles, covariate, value, where), names, seed)[0] for value in values]
    return judged_output(evaluation, np.stack(runs))


def measure_sweeps(
    sampler: Sampler, evaluation: Evaluation, covariate: int, seed: int, tiles: Scene | None = None
) -> list[Sweep]:
    """One for each of the baseline's fits, or just one where there is no target.

    Forbidden cells are left out of every mean, so that a hard mask cannot pass for a response.
    """
    tiles = tiles or evaluation.tiles[evaluation.typical_tiles(SWEPT_CELLS)]
    where = editable(sampler, evaluation, covariate)
    swept = swept_outputs(sampler, evaluation, covariate, seed, tiles, where)
    fits: list[BandFit | None] = [*evaluation.baseline.fits] or [None]
    return [_sweep(evaluation, covariate, swept[:, :, fit.index if fit else 0], tiles, where, fit) for fit in fits]


def _sweep(
    evaluation: Evaluation, covariate: int, swept: np.ndarray, tiles: Scene, where: np.ndarray, fit: BandFit | None
) -> Sweep:
    levels, thresholds = evaluation.baseline.levels[covariate], evaluation.thresholds
    target, unit = (fit.target, fit.unit) if fit else stand_in_target(swept)
    measured = tiles.allowed & where
    in_middle, in_tile = ((swept * cells).sum((2, 3), dtype=float) for cells in (measured, tiles.allowed))
    shares = np.bincount(evaluation.levels[covariate], minlength=len(levels)) / len(evaluation.levels[covariate])
    scale = target.scale((shares @ in_middle).sum(), unit * measured.sum())
    # Tile by tile, so that opposite reactions do not cancel; and one that shows up elsewhere in the tile counts too.
    moves = (np.sqrt(shares @ np.square(sums - shares @ sums)).sum() for sums in (in_middle, in_tile))
    generated, movement = ratio(in_middle.sum(1), measured.sum()), float(ratio(max(moves), scale))
    sweep = Sweep(labels=levels.labels, values=tuple(levels.values), generated=tuple(generated), movement=movement)
    if fit is None or not measured.any() or (fit.detail_of and fit.detail_of.covariate == covariate):
        return sweep
    expected = fit.swept(covariate, levels.values, tiles.covariates.swapaxes(0, 1)[:, measured], tiles.area[measured])
    if fit.detail_of:  # the interpolation is the same at every level
        generated = generated + shares @ (expected - generated)
    o, g = (centred(curve * shares, shares, target, unit) for curve in (expected, generated))
    log_o, log_g = (logged(curve, shares, fit, thresholds) for curve in (o, g))
    square = product(o, o, shares)
    return sweep.model_copy(
        update={
            "generated": tuple(generated.tolist()),
            "expected": tuple(expected.tolist()),
            "gain": float(ratio(product(g, o, shares), square)),
            "amplitude": float(ratio(movement, np.sqrt(square))),
            "log_amplitude": float(np.sqrt(ratio(product(log_g, log_g, shares), product(log_o, log_o, shares)))),
        }
    )


def whole_tile_sweep(sampler: Sampler, evaluation: Evaluation, covariate: int, seed: int) -> np.ndarray:
    """(levels, judged bands) totals of the busiest tile."""
    tile = evaluation.tiles[evaluation.typical_tiles(1)]
    outputs = swept_outputs(sampler, evaluation, covariate, seed, tile, np.ones_like(tile.inside))
    return (outputs * tile.inside[:, None]).sum((1, 3, 4), dtype=float)


def article_tests(totals: np.ndarray, sweep: Sweep, response: Response, thresholds: Thresholds) -> ArticleTests:
    from scipy.stats import rankdata

    spread, spearman = float(ratio(np.ptp(totals), totals.mean())), NAN
    if response.observed:
        spearman = pearson(rankdata(totals[np.isin(sweep.values, response.values)]), rankdata(response.observed.mean))
    return ArticleTests(
        whole_tile=tuple(totals),
        spread=spread,
        spread_passes=spread > thresholds.article_spread,
        spearman=spearman,
        spearman_passes=spearman > thresholds.article_spearman,
    )
