"""Ensemble calibration: the observed value should be as likely to take any rank among the samples as any other."""

import numpy as np

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.stats.arithmetic import sums_by

SQUARE = 4
LABELS = ("below all", "low", "middle", "high", "above all")


def check_calibration(evidence: Evidence) -> Check:
    ground = evidence.ground
    side = max(SQUARE, ground.reference.judged_at)
    fields = block_sum(evidence.fields, side)
    used = fields.any(0)  # squares that are empty in every field would agree by default
    fields = fields[:, used]
    random = np.random.default_rng(evidence.seed)
    order = np.lexsort((random.random(fields.shape), fields), axis=0)
    ranks = order.argsort(0)
    draws = len(fields) - 1
    bins = np.concatenate([[0], 1 + (2 * np.arange(draws - 1) + 1) * 3 // (2 * draws - 2), [4]])
    in_bin = bins[ranks[0]] == np.arange(len(LABELS))[:, None]
    counted = sums_by(ground.blocks_of_squares(side)[used], ground.block_count, in_bin.astype(float))
    even = np.bincount(bins)[:, None] / len(bins) * counted.sum(0)

    def shares(counts: np.ndarray) -> np.ndarray:
        return counts / counts.sum(-1, keepdims=True).clip(1e-9)

    envelope = evidence.envelope(np.stack([even, counted, counted]), shares, evidence.thresholds.calibration_tolerance)
    made, wanted = envelope.generated[envelope.worst], envelope.observed[envelope.worst]
    summary = (
        f"Among {draws} samples the data ranks '{LABELS[envelope.worst]}' in {made:.0%} of {side} × {side} squares, "
        f"where {wanted:.0%} is right."
    )
    return Check(
        name="calibration",
        summary=summary,
        x_title="the data's rank among the samples",
        y_title="share of squares",
        labels=LABELS,
        reference_name="calibrated",
        **envelope.shown(),
    )
