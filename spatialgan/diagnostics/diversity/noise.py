"""The noise sweep: hold the condition, vary the noise, and compare with the variation that the data has left."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spatialgan.diagnostics.conditioning.sweep import stand_in_target
from spatialgan.diagnostics.ensemble import Band, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Severity, Size, percent
from spatialgan.diagnostics.trees import foretold, learned_error
from spatialgan.diagnostics.verdicts import Shape
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio
from spatialgan.stats.resampling import Estimate

ROUNDING = 1e-5  # as a share of the output's size


class NoiseUse(Result):
    """How much the samples vary, against how much they should."""

    shape: Shape = "inconclusive"  # healthy, collapsed or inconclusive
    evidence: str  # in plain words
    band: str | None = None  # the one that this is about, where there are several
    sensitivity: float = NAN  # the standard deviation over noise draws, in the unit of the response curves
    has_source: bool = False  # whether the output varies at all
    ratio: float = NAN  # that standard deviation over what the data leaves unexplained
    ratio_interval: tuple[float, float] = (NAN, NAN)  # its confidence interval
    data_is_poisson: bool = False  # the data varies no more than Poisson draws do

    @property
    def finding(self) -> Finding:
        severities: dict[str, Severity] = {"collapsed": "fault", "healthy": "sound"}
        if np.isnan(self.ratio):
            return Finding(kind="collapsed", severity="skipped", summary=self.evidence)
        value, low, high = percent([self.ratio, *self.ratio_interval])
        return Finding(
            kind="collapsed",
            severity=severities.get(self.shape, "undecided"),
            summary="The samples are all nearly the same. " * (self.shape == "collapsed") + self.evidence,
            band=self.band,
            size=Size(value=value, low=low, high=high, unit="% of the variation that the data has left"),
            picture=Chart(
                y_title="% of the variation that the data has left",
                labels=("variation between samples",),
                generated=Series(name="generated", values=(value,), low=(low,), high=(high,)),
                reference=Series(name="observed", values=(100.0,)),
            ),
        )


class Variation(NamedTuple):
    beyond_poisson: Estimate | None  # the samples' variance over the data's, where the data has more than chance gives
    overall: Estimate
    dispersion: float  # the samples' variance over that of Poisson draws


def noise_alone(cells: np.ndarray) -> NoiseUse:
    """From (members, cells), where there is nothing to compare with."""
    if len(cells) < 2:
        return NoiseUse(evidence="One member cannot show whether the noise matters; save at least four.")
    target, unit = stand_in_target(cells)
    spread = np.sqrt(cells.var(0, ddof=1, dtype=float).mean())
    sensitivity, has_source = float(ratio(spread, target.scale(cells.mean(), unit))), spread > ROUNDING * unit
    moved = f"moves the output by {sensitivity:.0%}" if has_source else "changes nothing"
    evidence = f"New noise {moved}; there is no observed variation to compare that with."
    return NoiseUse(evidence=evidence, sensitivity=sensitivity, has_source=bool(has_source))


def measure_noise(ensemble: Ensemble, quick: bool = False) -> NoiseUse:
    """The worst band's. Classes share one draw, so the noise matters if it does in any of them."""
    bands = ensemble.bands_of("detail")
    if ensemble.members < 2:
        return noise_alone(bands[0].rate_maps)
    uses = sorted(
        (_of_band(band, quick) for band in bands),
        key=lambda use: (use.shape != "collapsed", np.nan_to_num(use.ratio, nan=np.inf)),
    )
    return uses[0] if bands[0].target.ordered else max(uses, key=lambda use: np.nan_to_num(use.ratio))


def _of_band(band: Band, quick: bool) -> NoiseUse:
    limit, cells = band.thresholds.collapsed_ratio, band.evaluation.flat(band.rate_maps)
    spread = float(np.sqrt(cells.var(0, ddof=1, dtype=float).mean()))
    unit = band.target.scale(band.own_level, band.fit.unit)
    known: dict[str, Any] = {
        "band": band.name,
        "sensitivity": ratio(spread, unit),
        "has_source": spread > ROUNDING * unit,
    }
    if not unit or not np.ptp(band.data.observed):
        return NoiseUse(evidence="There is no variation to compare.", **known)
    best, is_poisson = _ratio(band, [])
    if not quick and (known["has_source"] or band.ensemble.draws_counts) and best.value < limit**2:
        # An effect that the model misses would otherwise pass for variation that its noise should have given.
        best, is_poisson = _ratio(
            band, list(band.evaluation.as_map(np.stack([learned_error(band), foretold(band.data)])))
        )
    value, low, high = np.sqrt(np.clip([best.value, *best.interval(band.thresholds.interval)], 0, None))
    evidence = f"Noise gives {value:.0%} ({low:.0%} to {high:.0%}) of the variation that the data has left."
    shape: Shape = "healthy"
    if value < limit:
        shape = "collapsed" if high < 2 * limit else "inconclusive"
        evidence += " That interval is too wide to decide." * (shape == "inconclusive")
        evidence = evidence if known["has_source"] else "New noise changes nothing: the model has no noise source."
    elif is_poisson:
        evidence = f"The data varies no more than Poisson counts do, and the samples vary {value:.2f} times as much."
    return NoiseUse(
        shape=shape, evidence=evidence, ratio=value, ratio_interval=(low, high), data_is_poisson=is_poisson, **known
    )


def _ratio(band: Band, more: list[np.ndarray]) -> tuple[Estimate, bool]:
    """Of variances, at the scale where it is highest; and whether the data is no more than Poisson."""
    sides, step = band.evaluation.baseline.spread_sides, band.fit.step * band.data.is_poisson
    first = band.evaluation.flat(band.rate_maps[0]) / (step or 1)
    holds_counts = bool(step) and not band.ensemble.draws_counts and np.abs(first - first.round()).max() < 0.01
    scales = [_variation(band, side, step, holds_counts, more) for side in sides]
    beyond = [each.beyond_poisson for each in scales if each.beyond_poisson]
    # Poisson draws would hide a dead noise input. Counts that vary less than those are judged as they stand.
    as_they_stand = holds_counts and min(each.dispersion for each in scales) < 1 - band.thresholds.poisson_tolerance
    estimates = beyond if beyond and not as_they_stand else [each.overall for each in scales]
    return max(estimates, key=lambda estimate: float(estimate.value)), bool(step) and not beyond


def _variation(band: Band, side: int, step: float, holds_counts: bool, more: list[np.ndarray]) -> Variation:
    squares, data, thresholds = band.evaluation.squares(side), band.data, band.thresholds
    made = squares.sums(band.rate_maps)
    observed, *explaining = (
        squares.sums(maps) for maps in (data.observed_map, data.expected_map, band.mean_map, *more)
    )
    # A wrong overall level is another diagnostic's business.
    stretch = float(ratio(band.target.scale(data.mean, 1), band.target.scale(band.own_level, 1)))
    # Whatever the baseline or the model's own mean explains is not left over.
    design = np.stack([squares.filled, *(each - squares.filled * data.mean for each in explaining)])
    fit, blocks = np.linalg.lstsq(design @ design.T, design @ observed)[0] @ design, squares.blocks
    varied, own_poisson = made.var(0, ddof=1) * stretch**2, explaining[1] * step * stretch
    sums = blocks.sums(varied, np.square(observed - fit), observed * step, own_poisson)
    totals = sums.sum(-1)

    def overall(varied: np.ndarray, left: np.ndarray, poisson: np.ndarray, _: np.ndarray) -> np.ndarray:
        return ratio(varied + poisson * band.ensemble.draws_counts, left + 1e-6 * varied)

    def beyond(varied: np.ndarray, left: np.ndarray, poisson: np.ndarray, own_poisson: np.ndarray) -> np.ndarray:
        return ratio((varied - own_poisson * holds_counts).clip(0), (left - poisson).clip(0.1 * (left - poisson)[0]))

    # Unweighted, the few busiest squares would decide, and be too few to decide anything.
    weighted = replace(
        blocks, weights=blocks.weights * squares.sums(band.evaluation.as_map(data.precision)) / squares.filled
    )
    excess = weighted.jackknife(np.subtract, weighted.sums(np.square(observed - fit), observed * step))
    floors = [thresholds.excess_over_poisson * observed * step, np.square(thresholds.least_excess * fit)]
    # Trees catch only part of what a model misses, so twice as much again is not held against its noise.
    least = max(weighted.weights @ floor for floor in (*floors, *2 * np.square(explaining[2:3])))
    has_excess = step and excess.value > least and excess.interval(thresholds.interval)[0] > 0 and totals[1] > totals[2]
    return Variation(
        blocks.jackknife(beyond, sums) if has_excess else None,
        blocks.jackknife(overall, sums),
        float(ratio(totals[0], totals[3])),
    )
