"""Nothing may be generated on forbidden cells."""

import numpy as np

from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result


class ForbiddenMeans(Result):
    """Means per forbidden cell."""

    before_mask: float
    after_mask: float
    observed: float | None
    limit: float

    @property
    def passed(self) -> bool:
        return self.after_mask < self.limit


def forbidden_means(ground: Ground, rates: np.ndarray, masks: bool, thresholds: Thresholds) -> ForbiddenMeans | None:
    tiles = ground.tiles
    cells = tiles.forbidden & tiles.inside & ground.owned
    if not cells.any():
        return None
    before = float(rates.swapaxes(1, 2)[:, :, cells].sum(1).mean(dtype=float))
    seen = cells & tiles.valid
    has_target = bool(ground.observed.any())
    # For a very sparse target the fixed limit would let a flat model through.
    limit = min(thresholds.forbidden_mean, 0.02 * ground.observed.mean()) if has_target else thresholds.forbidden_mean
    observed = float(tiles.total[seen].mean()) if has_target and seen.any() else None
    return ForbiddenMeans(before_mask=before, after_mask=0.0 if masks else before, observed=observed, limit=limit)


def check_forbidden(evidence: Evidence) -> Check:
    masks = evidence.trial.generator.masks
    means = forbidden_means(evidence.ground, evidence.trial.rates, masks, evidence.thresholds)
    if means is None:
        return Check(name="forbidden", summary="The data set has no forbidden cells.")
    summary = f"Forbidden cells get {means.after_mask:.3g} each (limit {means.limit:.3g})"
    summary += f", and {means.before_mask:.3g} before the model's mask." if masks else "."
    if means.observed:
        summary += f" The data itself breaks the rule, with {means.observed:.3g} per forbidden cell."
    shown = (
        {"before the mask": means.before_mask, "after the mask": means.after_mask}
        if masks
        else {"output": means.after_mask}
    )
    return Check(
        name="forbidden",
        summary=summary,
        passed=means.passed,
        y_title="mean per forbidden cell",
        labels=tuple(shown),
        generated=tuple(shown.values()),
        observed=() if means.observed is None else (means.observed,) * len(shown),
        low=(0.0,) * len(shown),
        high=(means.limit,) * len(shown),
    )
