"""A response that is smeared across the covariates' edges."""

import numpy as np

from spatialgan.diagnostics.ensemble import PLACEMENT, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Size, against, percent, worst_of
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.spectra import detail

REACHES = (1.0, 3.0)  # cells
SHARES = (0.02, 0.1, 0.3, 0.7, 0.9, 0.98)
LABELS = ("far lower", "lower", "a little lower", "alike", "a little higher", "higher", "far higher")
LEAST_CONTRAST = 0.3


def _repair(band: Band) -> float:
    """A blur of the output averages the means; one of the condition averages their logs, where effects multiply."""
    data, evaluation = band.data, band.evaluation
    reaches = [reach * evaluation.baseline.judged_at for reach in REACHES]
    directions = [data.expected - data.smoothed(reach) for reach in reaches]
    if band.target.proportional:
        logs, known = np.log(data.expected_map + 0.01 * band.fit.unit), evaluation.tiles.inside
        directions += [data.expected * evaluation.flat(detail(logs, known, reach)) for reach in reaches]
    return band.repair(*directions)


def _at_reach(band: Band, reach: float) -> Finding:
    data, thresholds = band.data, band.thresholds
    around = data.smoothed(reach)
    edges = data.expected - around
    lost, beyond_baseline = band.lost_share(edges)
    # The data's own edges may be softer than the baseline's.
    contrast = max(
        band.coefficients(data.observed, np.stack([edges, around - data.mean, np.ones(len(edges))]))[0], LEAST_CONTRAST
    )
    lost = lost.scaled(1 / contrast)
    severity, _ = band.judge(lost, thresholds.blur_tolerance, len(REACHES), two_sided=False)
    # Data that is sharper than a model with the baseline's own edges has an effect of the surroundings, not blur.
    if beyond_baseline < min(lost.value, thresholds.blur_tolerance) / 2:
        severity = "sound"
    groups = np.searchsorted(np.quantile(edges[:: len(edges) // 20_000 + 1], SHARES), edges)
    sums = band.blocks.sums_by(groups, len(LABELS), band.mean - around, data.observed - around, 1.0)
    present = sums[2].sum(-1) > 0
    generated, observed = ratio(sums[:2].sum(-1), sums[2].sum(-1))[:, present]
    difference = band.blocks.jackknife(lambda made, seen, cells: ratio(made - seen, cells), sums[:, present])
    size = Size.of(lost, "% of the contrast at edges lost", thresholds, lambda share: percent(np.minimum(share, 1)))
    smeared = f"The response is smeared across the covariates' edges. {size.value:.0f}% of the contrast there is lost."
    return Finding(
        kind="blurred",
        severity=severity,
        summary="The response is as sharp as the data's." if severity == "sound" else smeared,
        size=size,
        picture=Chart(
            x_title="how the covariates set a cell apart from its surroundings",
            y_title=f"{band.target.axis_title} above the surroundings'",
            labels=tuple(np.array(LABELS)[present]),
            **against(generated, observed, difference, thresholds),
        ),
        repair=_repair(band) if severity == "fault" else None,
    )


def find_blur(band: Band) -> Finding:
    return worst_of([_at_reach(band, reach * band.evaluation.baseline.judged_at) for reach in REACHES])


BLURRED = Diagnostic(
    "blurred",
    "Is the response as sharp as the data's?",
    find_blur,
    cause="Likely the condition reaches the output only through low-resolution layers, or was resampled or smoothed "
    "on its way in.",
    remedy="Feed the condition at full resolution to the last layers, through a skip connection, and resample classes "
    "by nearest neighbour.",
    explains=PLACEMENT,
)
