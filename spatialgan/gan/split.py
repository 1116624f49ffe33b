"""The spatial hold-out: whole squares of the grid are set aside, for validation and for the diagnosis."""

from dataclasses import dataclass

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.models.sampler import SeenSquares

VALIDATION_SHARE = 0.08
SIDES = (32, 16, 8, 4)
WANTED_SQUARES = 300


@dataclass(frozen=True)
class Split:
    training: np.ndarray  # masks over the study's scene
    validation: np.ndarray
    squares: np.ndarray  # each cell's square
    seen: SeenSquares


def split_cells(dataset: Dataset, holdout: float, validate: bool) -> Split:
    """The split depends on the data alone, so runs with different seeds are judged on the same cells."""
    study, grid = dataset.study, dataset.grid
    valid = study.mosaic.valid
    side = next((side for side in SIDES if valid.sum() >= WANTED_SQUARES * side**2), SIDES[-1])
    shape = (-(-grid.height // side), -(-grid.width // side))
    squares = np.where(valid, study.rows // side * shape[1] + study.columns // side, 0)
    cells = np.bincount(squares[valid], minlength=shape[0] * shape[1])
    totals = np.bincount(squares[valid], study.mosaic.total[valid], len(cells))

    # Dealing the squares out from the densest down gives each part its share of town and country.
    used = np.random.default_rng(0).permutation(np.flatnonzero(cells))
    used = used[np.argsort(-totals[used] / cells[used], kind="stable")]
    turn = np.ones(len(cells))
    turn[used] = (np.arange(len(used)) * (np.sqrt(5) - 1) / 2 + 0.7) % 1
    held_out = turn < holdout
    validation = ~held_out & (turn < holdout + VALIDATION_SHARE * validate)
    seen = ((cells > 0) & ~held_out).reshape(shape)
    record = SeenSquares(
        transform=tuple(grid.transform[:6]),
        crs=grid.crs.to_wkt() if grid.crs else None,
        side=side,
        rows=tuple((row.astype(np.uint8) + ord("0")).tobytes().decode() for row in seen),
    )
    return Split(valid & ~(held_out | validation)[squares], valid & validation[squares], squares, record)
