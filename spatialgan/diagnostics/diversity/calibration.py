"""Calibration: the observed value should be just one more member of the ensemble."""

import numpy as np

from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Size, against, percent, worst_of
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.resampling import Estimate
from spatialgan.stats.scores import ranks, spread_and_error

PARTS = ("below all", "low", "middle", "high", "above all")


def _in_squares(band: Band, side: int) -> np.ndarray:
    """(1 + members, squares) means, on the scale where large and small values vary alike."""
    squares = band.evaluation.squares(side)
    return band.target.stabilised(squares.sums(band.fields) / squares.filled) * np.sqrt(squares.filled)


def _by_spread(band: Band, sides: list[int]) -> Finding:
    thresholds, sums = band.thresholds, []
    for side in sides:
        values = _in_squares(band, side)
        sums.append(band.evaluation.squares(side).blocks.sums(*spread_and_error(values[1:], values[0])))
    logs = band.blocks.jackknife(lambda spread, error: np.log(ratio(spread, error).clip(1e-6)) / 2, np.stack(sums, 1))
    severity, worst = band.judge(logs, np.log1p(thresholds.spread_tolerance), 2)
    size = Size.of(logs[worst], "times the spread that its errors call for", thresholds, np.exp)
    # The wrong amount of noise shows at every scale; noise of the wrong grain, or a wrong mean, does not.
    alike = (logs.value * logs.value[worst]).min() > thresholds.alike_share * logs.value[worst] ** 2
    where = "single cells" if sides[worst] == 1 else f"{sides[worst]} × {sides[worst]} squares"
    verdict = "" if severity == "sound" else f"The samples vary too {'much' if size.value > 1 else 'little'}. "
    return Finding(
        kind="calibration",
        severity=severity,
        summary=f"{verdict}Over {where}, their spread is {size.value:.2f} times their error, where 1 is right.",
        size=size,
        picture=Chart(
            x_title="side of the squares (cells)",
            y_title="spread over error",
            labels=tuple(map(str, sides)),
            **against(logs, np.zeros(len(sides)), logs, thresholds, np.exp, "calibrated"),
        ),
        symptom=not alike,
    )


def _by_rank(band: Band, side: int) -> Finding:
    values, members, thresholds = _in_squares(band, side), band.ensemble.members, band.thresholds
    used = np.ptp(values, axis=0) > 0  # squares that are the same in every field would agree by default
    parts = np.concatenate([[0], 1 + (2 * np.arange(members - 1) + 1) * 3 // (2 * members - 2), [4]])
    part = parts[ranks(values[1:, used], values[0, used], np.random.default_rng(band.ensemble.seed))]
    counts = band.evaluation.squares(side).blocks[used].sums_by(part, len(PARTS), 1.0)
    shares, even = band.blocks.jackknife(lambda each: ratio(each, each.sum(0)), counts), np.bincount(parts) / len(parts)
    off = Estimate(shares.value - even * used.any(), shares.error, shares.freedom)
    severity, worst = band.judge(off, thresholds.calibration_tolerance, 2)
    return Finding(
        kind="calibration",
        severity=severity,
        summary=f"Among {members} samples the data ranks '{PARTS[worst]}' in {shares.value[worst]:.0%} of "
        f"{side} × {side} squares, where {even[worst]:.0%} is right.",
        size=Size.of(off[worst], "percentage points of the squares", thresholds, percent),
        picture=Chart(
            x_title="the data's rank among the samples",
            y_title="share of squares",
            labels=PARTS,
            **against(shares, even, shares, thresholds, name="calibrated"),
        ),
        symptom=True,
    )


def find_miscalibration(band: Band) -> Finding:
    sides = band.evaluation.baseline.spread_sides
    return worst_of([_by_spread(band, sides), _by_rank(band, sides[-1])])


CALIBRATION = Diagnostic(
    "calibration",
    "Do the samples vary as much as they err?",
    find_miscalibration,
    cause="Likely nothing in training set the amount of noise, or it is scaled or truncated when sampling.",
    remedy="Add a CRPS loss over several samples for each condition, and sample with the noise of training.",
    needs=("observations", "members"),
    view="detail",
    held_out=True,
    explains=TEXTURE,
)
