"""The noise sweep: hold the condition, vary the noise, and compare with the variation that the data has left."""

import numpy as np

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.blocks import interval, resampling_weights
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio, sums_by

COARSE = 4
POISSON_TOLERANCE = 0.1
LEAST_EXCESS = 0.15  # as a standard deviation over the mean; less than that is within any fit's error


class NoiseUse(Result):
    sensitivity: float  # the standard deviation over noise draws, over the mean output
    has_source: bool
    ratio: float = NAN  # that standard deviation over what the data leaves unexplained
    ratio_interval: tuple[float, float] = (NAN, NAN)
    data_is_poisson: bool = False


def measure_noise(ground: Ground, rates: np.ndarray, draws_counts: bool, seed: int, thresholds: Thresholds) -> NoiseUse:
    """`rates` is (draws, tiles, rows, columns). With `draws_counts`, samples are Poisson draws from them."""
    cells = ground.flat(rates).astype(float)
    sensitivity = float(ratio(np.sqrt(cells.var(0, ddof=1).mean()), cells.mean()))
    use = NoiseUse(sensitivity=sensitivity, has_source=sensitivity > 1e-6)
    if not ground.observed.any() or not cells.any():
        return use

    scale = ground.observed.mean() / cells.mean()  # a wrong overall level is another check's business
    holds_counts = not draws_counts and bool((cells[0] == cells[0].round()).all())
    weights = np.vstack(
        [np.ones(ground.block_count), resampling_weights(ground.block_count, thresholds.resamples, seed)]
    )
    beyond_poisson, overall, dispersions = [], [], []
    for side in sorted({ground.reference.judged_at, max(COARSE, ground.reference.judged_at)}):
        filled = block_sum(ground.scored.astype(np.float32), side)
        used = filled > 0
        made, observed, expected = (
            block_sum(part * ground.scored, side)[..., used].astype(float)
            for part in (rates, ground.tiles.total, ground.expected_map)
        )
        mean = made.mean(0) * scale
        # Whatever the baseline or the model's own mean explains is not left over.
        design = np.stack([filled[used], expected, mean])
        fit = np.linalg.lstsq(design @ design.T, design @ observed)[0] @ design
        parts = np.stack(
            [made.var(0, ddof=1) * scale**2, (observed - fit) ** 2, observed * ground.counts, mean * scale, fit**2]
        )
        blocks = ground.blocks_of_squares(side)[used]
        varied, left, poisson, own_poisson, signal = (weights @ sums_by(blocks, ground.block_count, parts).T).T
        excess = left - poisson
        least = max(thresholds.excess_over_poisson * poisson[0], LEAST_EXCESS**2 * signal[0] * ground.counts)
        if excess[0] > least and interval(excess[1:], thresholds.interval)[0] > 0:
            beyond_poisson.append(ratio((varied - own_poisson * holds_counts).clip(0), excess.clip(0.1 * excess[0])))
        overall.append(ratio(varied + poisson * draws_counts, left))
        dispersions.append(varied[0] / own_poisson[0])
    # Counts that vary exactly as Poisson draws do hide a dead noise input. Any other counts are judged as they stand.
    as_they_stand = holds_counts and np.abs(np.subtract(dispersions, 1)).max() > POISSON_TOLERANCE
    best = np.sqrt(max(overall if as_they_stand else beyond_poisson or overall, key=lambda ratios: ratios[0]))
    return use.model_copy(
        update={
            "ratio": float(best[0]),
            "ratio_interval": interval(best[1:], thresholds.interval),
            "data_is_poisson": ground.counts and not beyond_poisson,
        }
    )
