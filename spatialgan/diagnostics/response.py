"""The response curve: mean output by covariate level over real tiles, beside the observed means."""

import numpy as np

from spatialgan.diagnostics.blocks import interval, resampling_weights
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio, sums_by

MOST_NOISE_SHARE = 0.4  # of the observed curve's square; a larger correction would be noisier than the bias
LOG_FLOOR = 0.1


class Curve(Result):
    """Means per cell by level, in the target's units."""

    mean: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    overall: float

    def relative(self) -> "Curve":
        """Divided by the overall mean, so that only the shape is left."""
        mean, low, high = (tuple(ratio(np.array(part), self.overall)) for part in (self.mean, self.low, self.high))
        return Curve(mean=mean, low=low, high=high, overall=1.0)


class Response(Result):
    labels: tuple[str, ...]
    values: tuple[float, ...]
    shares: tuple[float, ...]  # of the scored area
    generated: Curve
    movement: float  # root mean square of the generated curve about its mean, over that mean
    observed: Curve | None = None
    gain: float = NAN
    gain_interval: tuple[float, float] = (NAN, NAN)
    amplitude: float = NAN
    log_amplitude: float = NAN
    agreement: float = NAN
    agreement_interval: tuple[float, float] = (NAN, NAN)
    log_agreement: float = NAN
    log_agreement_high: float = NAN


def centred(sums: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Means by level over the overall mean, minus 1; 0 for a level with no area, or if there is nothing at all."""
    overall = ratio(sums.sum(-1, keepdims=True), areas.sum(-1, keepdims=True))
    return (ratio(ratio(sums, areas), overall) - 1) * (areas > 0) * (overall > 0)


def product(first: np.ndarray, second: np.ndarray, areas: np.ndarray) -> np.ndarray:
    return ratio((areas * first * second).sum(-1), areas.sum(-1))


def logged(curves: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Centred curves on a log scale, centred again. There an emptied level shows, however small its area."""
    logs = np.log(curves + 1 + LOG_FLOOR)
    return logs - product(logs, np.ones(1), areas)[..., None]


def log_amplitude(observed: np.ndarray, generated: np.ndarray, areas: np.ndarray) -> float:
    logs = logged(np.stack([generated, observed]), areas)
    return float(np.sqrt(ratio(*product(logs, logs, areas))))


def measure_response(ground: Ground, band: int, halves: np.ndarray, seed: int, thresholds: Thresholds) -> Response:
    """`halves` is (2, scored cells): the mean of each half of the draws, whose noise is independent."""
    levels = ground.reference.levels[band]
    shape = (ground.block_count, len(levels))
    cells = np.stack([ground.area, ground.observed, ground.expected, *halves])
    by_block = sums_by(ground.blocks * len(levels) + ground.levels[band], shape[0] * shape[1], cells).reshape(
        -1, *shape
    )
    present = by_block[0].sum(0) > 0
    # Row 0 is the ground as it is; the rest are resamples of its blocks.
    weights = np.vstack([np.ones(shape[0]), resampling_weights(shape[0], thresholds.resamples, seed)])
    areas, observed, expected, first, second = weights @ by_block[..., present]
    generated = (first + second) / 2

    def curve(sums: np.ndarray) -> Curve:
        means = np.where(areas > 0, ratio(sums, areas), ratio(sums[0], areas[0]))
        low, high = np.quantile(means[1:], [(1 - thresholds.interval) / 2, (1 + thresholds.interval) / 2], 0)
        return Curve(mean=tuple(means[0]), low=tuple(low), high=tuple(high), overall=sums[0].sum() / areas[0].sum())

    o, g = centred(observed, areas), centred(generated, areas)
    generated_square = product(centred(first, areas), centred(second, areas), areas).clip(0)
    response = Response(
        labels=tuple(np.array(levels.labels)[present]),
        values=tuple(levels.values[present]),
        shares=tuple(areas[0] / areas[0].sum()),
        generated=curve(generated),
        movement=np.sqrt(generated_square[0]),
    )
    if not ground.dataset.target:
        return response

    # Sampling noise inflates the observed curve's square: once as it is, and twice in a resample.
    unexplained = o - centred(expected, areas)
    wobble = unexplained[1:] - unexplained[0]
    noise = product(wobble, wobble, areas[0]).mean()
    square = product(o, o, areas)
    noise = min(noise, MOST_NOISE_SHARE * square[0])
    square = np.maximum(square - noise * np.where(np.arange(len(square)) == 0, 1, 2), square / 4)
    gains = ratio(product(g, o, areas), square)
    amplitudes = np.sqrt(ratio(generated_square, square))
    agreements = ratio(gains, np.maximum(amplitudes, np.abs(gains)))
    logs = logged(np.stack([o, g]), areas)
    log_agreements = ratio(product(logs[0], logs[1], areas), np.sqrt(product(logs, logs, areas).prod(0)))
    # Noise in the observed curve caps the correlation that even the true process could reach.
    ceiling = np.sqrt(ratio(square[0], square[0] + noise)) or 1.0
    measured = {
        "observed": curve(observed),
        "gain": float(gains[0]),
        "gain_interval": interval(gains[1:], thresholds.interval),
        "amplitude": float(amplitudes[0]),
        "log_amplitude": log_amplitude(o[0], g[0], areas[0]),
        "agreement": float(agreements[0]),
        "agreement_interval": interval(agreements[1:], thresholds.interval),
        "log_agreement": float(log_agreements[0]),
        "log_agreement_high": min(1.0, interval(log_agreements[1:], thresholds.interval)[1] / ceiling),
    }
    return response.model_copy(update=measured)
