"""The hold-out: squares of the grid or, in a long stack, runs of scenes are set aside for validation and diagnosis."""

from dataclasses import dataclass

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Count
from spatialgan.models.sampler import SeenSquares

VALIDATION_SHARE = 0.08
AMPLE_CELLS, AMPLE_PER_CHANNEL = 40_000, 1_000  # all cells, and occupied ones
SIDES = (32, 16, 8, 4)
WANTED_SQUARES = 300
GROUP_SIDE = 48
FEWEST_SCENES = 16
RUNS = 25  # of scenes, since neighbours in time are alike


@dataclass(frozen=True)
class Split:
    """Maps over the study's mosaic."""

    training: np.ndarray
    validation: np.ndarray
    groups: np.ndarray  # numbers for nearly independent parts: the squares, or parts of scenes
    panels: np.ndarray  # each cell's panel
    seen: SeenSquares


def split_cells(dataset: Dataset, holdout: float, validate: bool) -> Split:
    """The split depends on the data alone, so runs with different seeds are judged on the same cells."""
    study, grid = dataset.study, dataset.grid
    valid, panels = study.mosaic.valid, np.zeros(study.mosaic.valid.shape, np.int32)
    for index, panel in enumerate(study.panels):
        panels[panel.place.slices] = index
    scenes, scene_of = np.unique([panel.scene for panel in study.panels], return_inverse=True)
    by_scene = len(scenes) >= FEWEST_SCENES
    if by_scene:
        side, shape = max(grid.height, grid.width), (1, 1)
        runs = np.arange(len(scenes)) * min(RUNS, len(scenes)) // len(scenes)
        squares = np.where(valid, runs[scene_of][panels], 0)
        turn = _turns(np.arange(runs[-1] + 1), runs[-1] + 1)
    else:
        side = next((side for side in SIDES if valid.sum() >= WANTED_SQUARES * side**2 * len(scenes)), SIDES[-1])
        shape = (-(-grid.height // side), -(-grid.width // side))
        squares = np.where(valid, study.rows // side * shape[1] + study.columns // side, 0)
        cells = np.bincount(squares[valid], minlength=shape[0] * shape[1])
        totals = np.bincount(squares[valid], study.mosaic.total[valid], len(cells))
        # Dealing the squares out from the densest down gives each part its share of town and country.
        used = np.random.default_rng(0).permutation(np.flatnonzero(cells))
        turn = _turns(used[np.argsort(-totals[used] / cells[used], kind="stable")], len(cells))
    held_out = turn < holdout
    validation = ~held_out & (turn < holdout + VALIDATION_SHARE * (validate and not _ample(dataset)))
    seen = np.ones(shape, bool) if by_scene else ((cells > 0) & ~held_out).reshape(shape)
    record = SeenSquares(
        transform=tuple(grid.transform[:6]),
        crs=grid.crs.to_wkt() if grid.crs else None,
        side=side,
        rows=tuple((row.astype(np.uint8) + ord("0")).tobytes().decode() for row in seen),
        scenes=tuple(dataset.scenes[scene] for scene in scenes[~held_out[runs]]) if by_scene else None,
    )
    training = valid & ~(held_out | validation)[squares]
    groups = squares
    if by_scene:  # there may be a single run to validate on
        parts = study.rows // GROUP_SIDE * (grid.width // GROUP_SIDE + 1) + study.columns // GROUP_SIDE
        groups = panels.astype(int) * (int(parts.max()) + 1) + parts
    return Split(training, valid & validation[squares], groups, panels, record)


def _ample(dataset: Dataset) -> bool:
    """Whether there are too many counts for their small network to memorise, so that none are kept for validation."""
    mosaic = dataset.study.mosaic
    if not isinstance(dataset.target, Count) or mosaic.valid.sum() < AMPLE_CELLS:
        return False
    pairs = zip(dataset.covariates, mosaic.covariates, strict=True)
    channels = sum(len(np.unique(cells[mosaic.valid])) if covariate.categorical else 1 for covariate, cells in pairs)
    return bool(np.count_nonzero(mosaic.total) >= AMPLE_PER_CHANNEL * channels)


def _turns(order: np.ndarray, count: int) -> np.ndarray:
    """Numbers from 0 to 1 that are spread evenly along any stretch of `order`, and 1 for what is not in it."""
    turn = np.ones(count)
    turn[order] = (np.arange(len(order)) * (np.sqrt(5) - 1) / 2 + 0.7) % 1
    return turn
