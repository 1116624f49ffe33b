"""How coarse a covariate really is, also when its file has already been upsampled."""

import numpy as np

from spatialgan.data.dataset import Covariate
from spatialgan.data.study import GUTTER

FEWEST_STEPS = 4
QUIET = 0.02
MOST_LINES = 512
MOST_PANELS = 16


def native_cells(covariate: Covariate, cells: np.ndarray) -> float:
    """The side, in grid cells, of the covariate's own pixels; 1 if they are no larger than a cell.

    `cells` may be a mosaic. Its panels need not line up with each other, so some are measured apart.
    """
    panels = [cells[down, across] for down in _between_gutters(cells) for across in _between_gutters(cells.T)]
    panels = [panel for panel in panels[:: len(panels) // MOST_PANELS + 1] if np.isfinite(panel).mean() > 0.2]
    sizes = [_upsampling(panel, covariate.categorical) for panel in panels if np.nanmin(panel) < np.nanmax(panel)]
    measured = np.quantile(sizes, 0.5, method="lower") if len(sizes) > 1 else _upsampling(cells, covariate.categorical)
    size = max(covariate.source_cells, float(measured))
    return size if size >= 1.5 else 1.0


def _between_gutters(cells: np.ndarray) -> list[slice]:
    filled = np.flatnonzero(np.isfinite(cells).any(1))
    runs = np.split(filled, np.flatnonzero(np.diff(filled) > GUTTER) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs if len(run)]


def _upsampling(cells: np.ndarray, categorical: bool) -> float:
    views = [view[:: len(view) // MOST_LINES + 1].astype(float) for view in (cells, cells.T)]
    # Nearest, bilinear and cubic upsampling leave the first, second and fourth differences at zero inside a pixel.
    for order in (1,) if categorical else (1, 2, 4):
        fewest = FEWEST_STEPS - (order == 1 and not categorical)
        sides = [_period(np.abs(np.diff(view, order)), order, fewest) for view in views]
        if min(sides) > 1:
            return float(np.sqrt(sides[0] * sides[1]))
    return 1.0


def _period(changes: np.ndarray, order: int, fewest_steps: int) -> float:
    """The regular spacing of the columns in which anything changes, or 1 if there is none."""
    known = np.isfinite(changes)
    profile = np.where(known, changes, 0).sum(0) / known.sum(0).clip(1)
    if not profile.any():
        return 1.0
    busy = profile > QUIET * np.quantile(profile[profile > 0], 0.9)
    starts = np.flatnonzero(busy[1:] & ~busy[:-1])
    if len(starts) < fewest_steps or busy.sum() > (order + 0.2) * (len(starts) + 1):
        return 1.0
    gaps = np.diff(starts)
    # With few classes, a pixel's edge may show no change at all, so gaps may be multiples.
    single = gaps[gaps <= np.quantile(gaps, 0.25, method="lower") + 1]
    return float(single.mean()) if len(single) >= 0.7 * len(gaps) else 1.0
