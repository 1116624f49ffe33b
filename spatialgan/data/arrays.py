"""A data set from arrays that are already on one grid."""

from collections.abc import Mapping, Sequence

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.layers import ArrayLayer
from spatialgan.errors import DataError
from spatialgan.storage import fingerprint


def dataset_from_arrays(
    covariates: Mapping[str, np.ndarray],
    target: np.ndarray | None = None,
    *,
    legends: Mapping[str, Mapping[int, str]] | None = None,
    forbidden: np.ndarray | None = None,
    attributes: Sequence[str] | None = None,
    name: str = "Arrays",
    transform: Affine | None = None,
    crs: CRS | None = None,
) -> Dataset:
    """Arrays are (rows, columns), north up, with NaN for no data; the target may have attributes in front.

    A covariate is categorical if `legends` has an entry for it, which may be empty.
    """
    legends = legends or {}
    shapes = {np.shape(cells)[-2:] for cells in (*covariates.values(), target, forbidden) if cells is not None}
    if not covariates or len(shapes) != 1 or any(np.ndim(cells) != 2 for cells in covariates.values()):
        raise DataError(f"A data set needs 2-D covariates and arrays of one shape, and these have {sorted(shapes)}.")
    height, width = shapes.pop()

    def layer(cells: np.ndarray) -> ArrayLayer:
        return ArrayLayer(np.ma.filled(np.ma.array(cells, np.float32, copy=True), np.nan).reshape(-1, height, width))

    grid = Grid(height, width, transform or Affine(1, 0, 0, 0, -1, height), crs)
    described = tuple(
        Covariate(key, "categorical" if key in legends else "continuous", dict(legends.get(key, {})))
        for key in covariates
    )
    layers = tuple(layer(cells) for cells in covariates.values())
    counts, mask = (None if cells is None else layer(cells) for cells in (target, forbidden))
    bands = len(counts.cells) if counts else 0
    names = tuple(attributes or (["count"] if bands == 1 else (f"band {band + 1}" for band in range(bands))))
    content = [part.cells.tobytes() if part else b"" for part in (*layers, counts, mask)]
    identity = fingerprint(repr((name, grid, described, names)), *content)
    return Dataset(name, grid, described, layers, identity, names, counts, forbidden=mask)
