"""Which cells a model saw in training."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.loading import mask_layer
from spatialgan.data.windows import Window
from spatialgan.errors import DataError, ModelError, NoOverlapError
from spatialgan.models.sampler import Sampler, SeenSquares
from spatialgan.storage import file_hash

READ_SIDE = 1024


class TrainingRegion(NamedTuple):
    path: Path
    content: str  # so that no result outlives a change to the file


Training = SeenSquares | TrainingRegion


def training_of(sampler: Sampler) -> Training | None:
    if sampler.record:
        return sampler.record.seen
    if sampler.card.training_region and sampler.card_folder:
        path = sampler.card_folder / sampler.card.training_region
        return TrainingRegion(path, file_hash(path) if path.is_file() else "")
    return None


def seen_cells(
    dataset: Dataset, training: Training, scenes: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    seen = np.zeros(len(rows), bool)
    if isinstance(training, SeenSquares):
        squares = training.squares()
        lattice = Affine(*training.transform) @ Affine.scale(training.side)
        grid = Grid(len(squares), squares.shape[1], lattice, CRS.from_wkt(training.crs) if training.crs else None)
        down, across = grid.position(*dataset.grid.coordinates(rows + 0.5, columns + 0.5), dataset.grid.crs)
        on = (down >= 0) & (down < grid.height) & (across >= 0) & (across < grid.width)
        seen[on] = squares[down[on].astype(int), across[on].astype(int)]
        return seen if training.scenes is None else seen & np.isin(dataset.scenes, training.scenes)[scenes]
    try:
        region = mask_layer(training.path, dataset.grid)
    except NoOverlapError:  # it was trained somewhere else altogether
        return seen
    except DataError as error:
        raise ModelError(f"The card's training_region cannot be used: {error}") from error
    corners = np.stack([rows, columns]) // READ_SIDE * READ_SIDE
    for row, column in np.unique(corners, axis=1).T.tolist():
        here = (corners[0] == row) & (corners[1] == column)
        window = Window(row, column, READ_SIDE, READ_SIDE).overlap(dataset.grid.whole) or dataset.grid.whole
        seen[here] = np.abs(region.read(window)[0][rows[here] - row, columns[here] - column]) > 0
    return seen
