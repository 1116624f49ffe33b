"""Does a covariate look derived from the target? A real driver does not follow the target's chance detail."""

import numpy as np
from scipy import ndimage

from spatialgan.data.dataset import Covariate
from spatialgan.diagnostics.article import pearson
from spatialgan.diagnostics.blocks import ratio

BLURS = (0.0, 0.7, 1.2, 2.0, 3.5, 6.0)
LARGEST_SIDE = 512


def derived_correlation(covariate: Covariate, cells: np.ndarray, target: np.ndarray, valid: np.ndarray) -> float:
    """The closest match between the covariate's detail and that of some blurred or transformed copy of the target.

    Both are taken at one scale, less their own surroundings.
    """
    middle = np.median(np.argwhere(valid), 0).astype(int)
    part = tuple(slice(max(0, at - LARGEST_SIDE // 2), at + LARGEST_SIDE // 2) for at in middle)
    if valid[part].sum() > 1000:
        cells, target, valid = cells[part], target[part], valid[part]
    if covariate.categorical:
        classes = np.unique(np.where(valid, cells, 0), return_inverse=True)[1]
        cells = ratio(
            np.bincount(classes[valid], target[valid], classes.max() + 1),
            np.bincount(classes[valid], minlength=classes.max() + 1),
        )[classes]

    def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
        return ratio(
            *(
                ndimage.gaussian_filter(np.where(valid, part, 0).astype(np.float32), sigma, truncate=3)
                for part in (values, 1)
            )
        )

    best = 0.0
    for sigma in BLURS:
        # Twice, since what is left after one pass still holds the edges that any real driver shares with the target.
        def detail(values: np.ndarray, sigma: float = sigma) -> np.ndarray:
            once = values - blurred(values, max(sigma, 0.7))
            return (once - blurred(once, max(sigma, 0.7)))[valid]

        own, copy = detail(np.where(valid, cells, 0)), blurred(target, sigma)
        forms = (copy, np.log1p(copy), (copy > 0).astype(float)) if sigma == 0 else (copy, np.log1p(copy))
        best = max(best, *(abs(pearson(own, detail(form))) for form in forms))
    return best
