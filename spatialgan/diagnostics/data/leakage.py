"""Does a covariate look derived from the target? A real driver does not follow the target's chance detail."""

from functools import cache

import numpy as np
from scipy import ndimage

from spatialgan.data.dataset import Covariate
from spatialgan.stats.arithmetic import pearson, ratio

BLURS = (0.0, 0.7, 1.2, 2.0, 3.5, 6.0)
LARGEST_SIDE = 512
FORMS = (np.asarray, np.log1p, np.sign)


def derived_correlation(
    covariate: Covariate, cells: np.ndarray, target: np.ndarray, valid: np.ndarray, counts: bool, allowed: float
) -> float:
    """The closest match between the covariate's detail and that of a blurred or transformed copy of the target.

    A match counts only if it is closer than even the true rate could come, given the chance in counts. Where the
    target has no such chance to go by, a real driver is `allowed` that correlation.
    """
    middle = np.median(np.argwhere(valid), 0).astype(int)
    part = tuple(slice(max(0, at - LARGEST_SIDE // 2), at + LARGEST_SIDE // 2) for at in middle)
    if valid[part].sum() > 1000:
        cells, target, valid = cells[part], target[part], valid[part]
    cells = np.where(valid, cells - (0 if covariate.categorical else cells[valid].mean()), 0)
    target = np.where(valid, target - (0 if counts else target[valid].min()), 0)
    if covariate.categorical:
        classes = np.unique(cells, return_inverse=True)[1]
        cells = ratio(*(np.bincount(classes[valid], each, classes.max() + 1) for each in (target[valid], None)))[
            classes
        ]
    redrawn = np.random.default_rng(0).poisson(target) if counts and (target == target.round()).all() else None

    @cache
    def coverage(sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter(valid.astype(np.float32), sigma, truncate=3).clip(1e-6)

    def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter((values * valid).astype(np.float32), sigma, truncate=3) / coverage(sigma)

    def detail(values: np.ndarray, sigma: float) -> np.ndarray:
        # Twice, since one pass still leaves the edges that any real driver shares with the target.
        for _ in range(2):
            values = values - blurred(values, max(sigma, 0.7))
        return values[valid]

    best = 0.0
    for sigma in BLURS:
        own, copy = detail(cells, sigma), blurred(target, sigma)
        for form in FORMS if sigma == 0 else FORMS[:2]:
            of_copy = detail(form(copy), sigma)
            match = abs(pearson(own, of_copy))
            if match > max(best, 0.5):
                honest = allowed if redrawn is None else pearson(of_copy, detail(form(blurred(redrawn, sigma)), sigma))
                best = match if match > honest + (1 - honest) / 3 else best
    return best
