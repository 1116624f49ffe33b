"""The distribution of values per cell."""

import numpy as np
from scipy import special

from spatialgan.diagnostics.checks.evidence import Check, Evidence

QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.97)
FEWEST_CELLS = 20


def check_histogram(evidence: Evidence) -> Check:
    """The share of cells above each of a few values, compared as odds so that sparse targets and tails count."""
    ground = evidence.ground
    occupied = ground.observed[ground.observed > 0]
    cuts = np.unique([0, *np.quantile(occupied, QUANTILES, method="lower")])
    if ground.counts:
        cuts = cuts + 0.5
    else:
        cuts[0] = 0.01 * np.median(occupied)
    above = (occupied > cuts[:, None]).sum(1)
    cuts = np.unique(cuts[(above >= FEWEST_CELLS) & (len(ground.observed) - above >= FEWEST_CELLS)])
    if not len(cuts):
        return Check(name="histogram", summary="Too few cells are occupied to compare their values.")
    bins = len(cuts) + 1
    counts = np.stack(
        [
            np.bincount(
                np.searchsorted(cuts, row) * ground.block_count + ground.blocks, minlength=bins * ground.block_count
            )
            for row in evidence.cells
        ]
    )
    sums = counts.reshape(-1, bins, ground.block_count)[:, ::-1].cumsum(1)[:, ::-1]

    def log_odds(reaching: np.ndarray) -> np.ndarray:
        return special.logit((reaching[..., 1:] + 0.5) / (reaching[..., :1] + 1))

    envelope = evidence.envelope(sums, log_odds, evidence.thresholds.histogram_tolerance)
    labels = tuple(f"{cut - 0.5:,.0f}" if ground.counts else f"{cut:.3g}" for cut in cuts)
    made, seen = special.expit([envelope.generated[envelope.worst], envelope.observed[envelope.worst]])
    summary = (
        f"Where they differ most, {made:.1%} of cells are above {labels[envelope.worst]}, "
        f"against {seen:.1%} in the data."
    )
    return Check(
        name="histogram",
        summary=summary,
        x_title="value",
        y_title="share of cells above it",
        labels=labels,
        **envelope.shown(special.expit),
    )
