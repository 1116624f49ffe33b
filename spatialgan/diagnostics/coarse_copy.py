"""Downscaling: a covariate that is the target itself, averaged over larger cells."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spatialgan.data.dataset import Dataset
from spatialgan.data.study import Study
from spatialgan.data.windows import Window, block_sum, cut
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.stats.arithmetic import pearson, ratio

SEARCHED_PANELS = 24
FEWEST_COARSE_CELLS = 16


@dataclass(frozen=True)
class CoarseCopy:
    covariate: int
    factor: int
    corner: tuple[int, int] = (0, 0)  # where on the grid a coarse cell starts
    slope: float = 1.0  # from the covariate's units to the target's
    intercept: float = 0.0

    def _whole_cells(self, window: Window) -> Window:
        """The coarse cells that cover a window of the grid, as a window into its array."""
        top, left = ((start - corner) % self.factor for start, corner in zip(window[:2], self.corner, strict=True))
        return Window(-top, -left, window.height + top, window.width + left)

    def means(self, values: np.ndarray, valid: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The mean of (..., rows, columns) in each coarse cell, and the share of it that is valid."""
        sums, cells = (
            block_sum(cut(part.astype(float), self._whole_cells(window), 0), self.factor)
            for part in (np.where(valid, values, 0), valid)
        )
        return ratio(sums, cells), cells / self.factor**2

    def repeated(self, coarse: np.ndarray, window: Window) -> np.ndarray:
        """Back from `means` to the window's own cells."""
        return self._cropped(coarse.repeat(self.factor, -2).repeat(self.factor, -1), window)

    def _cropped(self, fine: np.ndarray, window: Window) -> np.ndarray:
        return fine[(..., *window._replace(row=0, column=0).within(self._whole_cells(window)))]

    def interpolated(self, covariates: np.ndarray, window: Window) -> np.ndarray:
        """The bicubic interpolation over one window, in the target's units."""
        cells = covariates[self.covariate]
        coarse, known = self.means(cells, np.isfinite(cells), window)
        if 0 < np.count_nonzero(known) < known.size:
            coarse = coarse[*ndimage.distance_transform_edt(known == 0, return_distances=False, return_indices=True)]
        fine = ndimage.zoom(self.slope * coarse + self.intercept, self.factor, order=3, mode="nearest", grid_mode=True)
        return self._cropped(fine, window).astype(np.float32)

    def over_study(self, study: Study) -> np.ndarray:
        cells = np.zeros(study.mosaic.inside.shape, np.float32)
        for panel in study.panels:
            place = panel.place.slices
            cells[place] = self.interpolated(study.mosaic.covariates[:, *place], panel.window)
        return cells


def find_coarse_copies(
    dataset: Dataset, observed: np.ndarray, native: list[float], thresholds: Thresholds
) -> dict[int, CoarseCopy]:
    """By band of `observed`, which is the target over the study's mosaic."""
    study = dataset.study
    best: dict[int, tuple[float, CoarseCopy]] = {}
    panels = study.panels[:: len(study.panels) // SEARCHED_PANELS + 1]
    places = [panel.place.slices for panel in panels]
    for index, (covariate, size) in enumerate(zip(dataset.covariates, native, strict=True)):
        if covariate.categorical or not 2 <= round(size) <= min(dataset.grid.height, dataset.grid.width) / 2:
            continue
        cells, factor = study.mosaic.covariates[index], round(size)
        copy = CoarseCopy(
            index, factor, (_corner(cells, study.rows, factor), _corner(cells.T, study.columns.T, factor))
        )
        both, pairs = np.concatenate([cells[None], observed]), []
        for panel, place in zip(panels, places, strict=True):
            means, known = copy.means(both[:, *place], study.mosaic.valid[place], panel.window)
            pairs.append(means[:, known == 1])
        given, *bands = np.concatenate(pairs, 1)
        for band, means in enumerate(bands if len(given) >= FEWEST_COARSE_CELLS else ()):
            match = abs(pearson(given, means))
            if match > best.get(band, (thresholds.coarse_copy_correlation, None))[0]:
                slope, intercept = np.polyfit(given - given.mean(), means, 1)
                best[band] = match, CoarseCopy(index, factor, copy.corner, slope, intercept - slope * given.mean())
    return {band: copy for band, (_, copy) in best.items()}


def _corner(cells: np.ndarray, rows: np.ndarray, factor: int) -> int:
    """The row, up to the factor, at which a covariate's own pixels start; 0 if it was interpolated."""
    changes = np.bincount(rows[1:][np.abs(np.diff(cells, axis=0)) > 0] % factor, minlength=factor)
    return int(changes.argmax()) if changes.max() > 0.9 * changes.sum() else 0
