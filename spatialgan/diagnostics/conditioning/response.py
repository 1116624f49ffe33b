"""The response curve: mean output by covariate level over real tiles, beside the observed means."""

from typing import Any

import numpy as np

from spatialgan.data.levels import Levels
from spatialgan.data.targets import Target
from spatialgan.diagnostics.baseline import BandFit
from spatialgan.diagnostics.ensemble import Band
from spatialgan.diagnostics.evaluation import Evaluation
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio
from spatialgan.stats.resampling import Blocks, Estimate


class Curve(Result):
    """Means per cell by level, in the target's units."""

    mean: tuple[float, ...]  # one for each level
    low: tuple[float, ...]  # the lower ends of their intervals
    high: tuple[float, ...]  # the upper ends
    overall: float  # the mean over all levels
    unit: float  # what its movement is measured against: a count's overall mean, or else the band's spread

    def relative(self) -> "Curve":
        """Around 1 and in that unit, so that only the shape is left."""
        parts = (np.subtract(part, self.overall) for part in (self.mean, self.low, self.high))
        mean, low, high = (tuple(ratio(part, self.unit) + (self.unit != 0)) for part in parts)
        return Curve(mean=mean, low=low, high=high, overall=1.0, unit=1.0)


class RareClass(Result):
    """How a class with little area fares."""

    label: str  # its name
    share: float  # of the area
    observed: float  # its mean in the data
    generated: float  # at the observed overall level
    served: str  # well, too much, too little, or too few cells to tell


class Response(Result):
    """Mean output by level of a covariate, beside the observed means."""

    labels: tuple[str, ...]  # of the levels
    values: tuple[float, ...]  # each level's class code or median
    shares: tuple[float, ...]  # of the scored area
    generated: Curve  # the model's curve
    movement: float  # root mean square of the generated curve about its mean, in the curve's unit
    observed: Curve | None = None  # the data's curve; None with no target
    gain: float = NAN  # the slope of the one on the other; 1 is right
    gain_interval: tuple[float, float] = (NAN, NAN)  # its confidence interval
    log_gain: float = NAN  # on the scale of the link, which for values other than counts is the same
    log_gain_interval: tuple[float, float] = (NAN, NAN)  # its confidence interval
    clear_reach: tuple[float, float] = (NAN, NAN)  # how far from 1 each of those gains must be for clear evidence
    amplitude: float = NAN  # how far the generated curve moves, over how far the observed one does
    log_amplitude: float = NAN  # on the scale of the link
    agreement: float = NAN  # the two curves' correlation
    agreement_interval: tuple[float, float] = (NAN, NAN)  # its confidence interval
    log_agreement: float = NAN  # on the scale of the link
    log_agreement_high: float = NAN  # the upper end of its interval

    def rare_classes(self, cells: int, thresholds: Thresholds) -> tuple[RareClass, ...]:
        """Curves weigh levels by area, so a rare one could be wrong unnoticed."""
        if (observed := self.observed) is None:
            return ()
        rare = []
        levelled = observed.overall + (np.array(self.generated.relative().mean) - 1) * observed.unit
        for at, (share, generated, mean) in enumerate(zip(self.shares, levelled, observed.mean, strict=True)):
            counts = observed.unit == observed.overall
            slack = thresholds.rare_tolerance * (mean if counts else observed.unit)
            # Where nothing was observed, three cells' worth could still be expected.
            chance = 3 * min(1, observed.unit) / (share * cells)
            served = "well"
            if share * cells < thresholds.rare_cells:
                served = "too few cells to tell"
            elif generated > max(observed.high[at], mean + max(slack, chance)):
                served = "too much"
            elif generated < min(observed.low[at], mean - slack):
                served = "too little"
            if share < thresholds.rare_share:
                rare.append(
                    RareClass(label=self.labels[at], share=share, observed=mean, generated=generated, served=served)
                )
        return tuple(rare)


def centred(sums: np.ndarray, areas: np.ndarray, target: Target, unit: float) -> np.ndarray:
    """(levels, ...) sums to means about the overall one, in the curve's unit; 0 for a level with no area."""
    overall = ratio(sums.sum(0), areas.sum(0))
    return ratio(ratio(sums, areas) - overall, target.scale(overall, unit)) * (areas > 0)


def product(first: np.ndarray, second: np.ndarray, areas: np.ndarray) -> Any:
    return ratio((areas * first * second).sum(0), areas.sum(0))


def logged(curve: np.ndarray, areas: np.ndarray, fit: BandFit, thresholds: Thresholds) -> np.ndarray:
    """A centred curve on the link's scale, centred again. There an emptied level shows, however small its area."""
    logs = fit.target.contrast(curve, fit.mean, thresholds.mean_floor)
    return logs - product(logs, np.ones(1), areas)


def _by_level(
    evaluation: Evaluation, covariate: int, target: Target, *terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(1 + terms, levels that occur, blocks), the first being the area; and which levels those are."""
    area = target.exposure(evaluation.flat(evaluation.tiles.area))
    count = len(evaluation.baseline.levels[covariate])
    sums = evaluation.blocks.sums_by(evaluation.levels[covariate], count, area, *terms)
    present = sums[0].sum(-1) > 0
    return sums[:, present], present


def _curve(blocks: Blocks, sums: np.ndarray, areas: np.ndarray, target: Target, unit: float, level: float) -> Curve:
    overall = sums.sum() / areas.sum()
    own = ratio(sums.sum(-1, keepdims=True), areas.sum(-1, keepdims=True))
    means = blocks.jackknife(lambda sums, areas: np.where(areas > 0, ratio(sums, areas), own), np.stack([sums, areas]))
    low, high = (tuple(target.physical(end)) for end in means.interval(level))
    return Curve(mean=tuple(means.value), low=low, high=high, overall=overall, unit=target.scale(overall, unit))


def _described(levels: Levels, present: np.ndarray, areas: np.ndarray) -> dict[str, Any]:
    shares = areas.sum(-1) / areas.sum()
    return {
        "labels": tuple(np.array(levels.labels)[present]),
        "values": tuple(levels.values[present]),
        "shares": tuple(shares),
    }


def response_alone(evaluation: Evaluation, covariate: int, halves: np.ndarray, target: Target, unit: float) -> Response:
    """Where there is nothing to compare it with."""
    (areas, first, second), present = _by_level(evaluation, covariate, target, *halves)
    curves = [centred(half.sum(-1), areas.sum(-1), target, unit) for half in (first, second)]
    return Response(
        **_described(evaluation.baseline.levels[covariate], present, areas),
        generated=_curve(evaluation.blocks, (first + second) / 2, areas, target, unit, evaluation.thresholds.interval),
        movement=np.sqrt(max(product(curves[0], curves[1], areas.sum(-1)), 0)),
    )


def measure_response(band: Band, covariate: int, tries: int = 1) -> Response:
    """`tries` counts the responses that are judged beside this one."""
    evaluation, blocks, thresholds, target, unit = (
        band.evaluation,
        band.blocks,
        band.thresholds,
        band.target,
        band.fit.unit,
    )
    sums, present = _by_level(evaluation, covariate, target, band.data.observed, band.data.expected, *band.halves)
    all_areas = sums[0].sum(-1)

    def curves(areas: np.ndarray, *terms: np.ndarray) -> np.ndarray:
        """(straight and logged, terms, levels, replicates)"""
        straight = [centred(term, areas, target, unit) for term in terms]
        return np.array([straight, [logged(curve, areas, band.fit, thresholds) for curve in straight]])

    # Sampling noise inflates the observed curve's square, and with one member the generated curve's too.
    def unexplained(areas: np.ndarray, observed: np.ndarray, expected: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return np.subtract(*curves(areas, observed, expected).swapaxes(0, 1))

    noise = np.square(blocks.jackknife(unexplained, sums).error) @ all_areas / all_areas.sum()
    noise = np.nan_to_num(noise, posinf=0)

    def statistics(
        areas: np.ndarray, observed: np.ndarray, _: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> Any:
        rows = []
        for (o, g, one, other), own_noise in zip(
            curves(areas, observed, (first + second) / 2, first, second), noise, strict=True
        ):
            raw = product(o, o, areas)
            square = np.maximum(raw - min(own_noise, thresholds.noise_share * raw[0]), raw / 4)
            moved = product(one, other, areas) - own_noise * (band.ensemble.members == 1)
            gain, amplitude = ratio(product(g, o, areas), square), np.sqrt(ratio(moved.clip(0), square))
            rows += [gain, amplitude, ratio(gain, np.maximum(amplitude, np.abs(gain))), np.sqrt(moved.clip(0))]
        return np.array(rows)

    measured = blocks.jackknife(statistics, sums)
    gain, amplitude, agreement, movement, log_gain, log_amplitude, log_agreement, _ = (measured[at] for at in range(8))

    clear = 1 - 2 * thresholds.check_alpha / tries

    def bounded(estimate: Estimate) -> tuple[float, float]:
        low, high = np.clip(estimate.interval(thresholds.interval), -1, 1)
        return low, high

    return Response(
        **_described(evaluation.baseline.levels[covariate], present, sums[0]),
        generated=_curve(blocks, (sums[3] + sums[4]) / 2, sums[0], target, unit, thresholds.interval),
        observed=_curve(blocks, sums[1], sums[0], target, unit, thresholds.interval),
        movement=movement.value,
        gain=gain.value,
        gain_interval=gain.interval(thresholds.interval),
        log_gain=log_gain.value,
        log_gain_interval=log_gain.interval(thresholds.interval),
        clear_reach=(float(gain.reach(clear)), float(log_gain.reach(clear))),
        amplitude=amplitude.value,
        log_amplitude=log_amplitude.value,
        agreement=agreement.value,
        agreement_interval=bounded(agreement),
        log_agreement=log_agreement.value,
        log_agreement_high=bounded(log_agreement)[1],
    )
