"""The correlation between attributes within a cell."""

import numpy as np

from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.stats.arithmetic import ratio, sums_by

MOST_ATTRIBUTES = 8


def check_correlation(evidence: Evidence) -> Check:
    ground = evidence.ground
    if evidence.samples.shape[2] < 2:
        return Check(name="correlation", summary="There is only one attribute.")
    chosen = np.sort(np.argsort(-evidence.attribute_cells[0].sum(-1), kind="stable")[:MOST_ATTRIBUTES])
    roots = np.sqrt(evidence.attribute_cells[:, chosen])  # so that a few large cells do not decide
    first, second = np.triu_indices(len(chosen), 1)
    terms = [
        np.ones_like(roots[:, :1]),
        roots,
        roots**2,
        *(roots[:, [a]] * roots[:, [b]] for a, b in zip(first, second, strict=True)),
    ]
    sums = np.concatenate([sums_by(ground.blocks, ground.block_count, term) for term in terms], 1)

    def correlations(moments: np.ndarray) -> np.ndarray:
        means, squares, products = np.split(moments[..., 1:] / moments[..., :1], [len(chosen), 2 * len(chosen)], -1)
        spread = np.sqrt((squares - means**2).clip(0))
        return ratio(products - means[..., first] * means[..., second], spread[..., first] * spread[..., second])

    envelope = evidence.envelope(sums, correlations, evidence.thresholds.correlation_tolerance)
    names = [ground.dataset.bands[index] for index in chosen]
    labels = tuple(f"{names[a]} and {names[b]}" for a, b in zip(first, second, strict=True))
    worst = envelope.worst
    summary = (
        f"{labels[worst]} correlate at {envelope.generated[worst]:.2f}, "
        f"against {envelope.observed[worst]:.2f} in the data."
    )
    return Check(name="correlation", summary=summary, y_title="correlation", labels=labels, **envelope.shown())
