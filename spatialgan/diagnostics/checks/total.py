"""The overall level, for each attribute."""

import numpy as np

from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.stats.arithmetic import sums_by


def check_total(evidence: Evidence) -> Check:
    ground = evidence.ground
    by_attribute = evidence.samples.shape[2] > 1
    cells = evidence.attribute_cells if by_attribute else evidence.cells[:, None]
    sums = sums_by(ground.blocks, ground.block_count, cells)
    floor = 1e-6 * ground.observed.sum()
    envelope = evidence.envelope(
        sums, lambda totals: np.log(totals + floor), np.log1p(evidence.thresholds.total_tolerance)
    )
    labels = ground.dataset.bands if by_attribute else ("total",)
    worst = envelope.worst
    share, reach = np.exp([envelope.generated[worst] - envelope.observed[worst], envelope.reach[worst]])
    of_what = f" of {labels[worst]}" if by_attribute else ""
    summary = f"The total{of_what} is {share:.3g} times the observed one; {1 / reach:.2f} to {reach:.2f} would pass."
    return Check(
        name="total", summary=summary, y_title="sum over the scored cells", labels=labels, **envelope.shown(np.exp)
    )
