"""The classes and bins of the covariates, by which training cells are drawn."""

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.levels import find_levels


def levels_of(dataset: Dataset) -> np.ndarray:
    """(covariates, rows, columns) over the mosaic; 0 where a cell is not valid."""
    mosaic = dataset.study.mosaic
    levels = np.zeros(mosaic.covariates.shape, np.int16)
    for covariate, cells, level in zip(dataset.covariates, mosaic.covariates, levels, strict=True):
        level[mosaic.valid] = find_levels(covariate, cells[mosaic.valid]).of(cells[mosaic.valid])
    return levels
