"""How coarse a covariate really is, also when its file has already been upsampled."""

import numpy as np

from spatialgan.data.dataset import Covariate

FEWEST_STEPS = 4
QUIET = 0.02
MOST_LINES = 512


def native_cells(covariate: Covariate, cells: np.ndarray) -> float:
    """The side, in grid cells, of the covariate's own pixels; 1 if they are no larger than a cell."""
    size = covariate.source_cells
    views = [view[:: len(view) // MOST_LINES + 1].astype(float) for view in (cells, cells.T)]
    # Nearest, bilinear and cubic upsampling leave the first, second and fourth differences at zero inside a pixel.
    for order in (1,) if covariate.categorical else (1, 2, 4):
        sides = [_period(np.abs(np.diff(view, order)), order) for view in views]
        if min(sides) > 1:
            size = max(size, float(np.sqrt(sides[0] * sides[1])))
            break
    return size if size >= 1.5 else 1.0


def _period(changes: np.ndarray, order: int) -> float:
    """The regular spacing of the columns in which anything changes, or 1 if there is none."""
    known = np.isfinite(changes)
    profile = np.where(known, changes, 0).sum(0) / known.sum(0).clip(1)
    if not profile.any():
        return 1.0
    busy = profile > QUIET * np.quantile(profile[profile > 0], 0.9)
    starts = np.flatnonzero(busy[1:] & ~busy[:-1])
    if len(starts) < FEWEST_STEPS or busy.sum() > (order + 0.2) * (len(starts) + 1):
        return 1.0
    gaps = np.diff(starts)
    # With few classes, a pixel's edge may show no change at all, so gaps may be multiples.
    single = gaps[gaps <= np.quantile(gaps, 0.25, method="lower") + 1]
    return float(single.mean()) if len(single) >= 0.7 * len(gaps) else 1.0
