"""What the writers of GeoTIFF, netCDF and point files share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.windows import Window
from spatialgan.errors import OutputError, first_line

TRIAL_BYTES = 2**20


class Writer(Protocol):
    def __call__(self, window: Window, scene: int, members: np.ndarray) -> None:
        """Store (members, bands, rows, columns), with row 0 to the north."""


def stored_place(grid: Grid, window: Window, members: np.ndarray) -> tuple[Window, np.ndarray]:
    """The window and its cells in the order of the target's file, which may have the south first."""
    if not grid.south_up:
        return window, members
    return window._replace(row=grid.height - window.row - window.height), members[..., ::-1, :]


def scenes_share_place(dataset: Dataset) -> bool:
    """False for a folder of tiles from different places, which no one georeference describes."""
    grids = (dataset.frame.at(scene) for scene in range(len(dataset.scenes)))
    return not dataset.grid.located or all(
        (each.transform, each.crs) == (dataset.grid.transform, dataset.grid.crs) for each in grids
    )


@contextmanager
def plain_errors(partial: Path, path: Path) -> Iterator[None]:
    """GDAL, HDF5 and SQLite do not say why a write failed, so the system is asked, by writing some more."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = first_line(error.__cause__ or error)
        try:
            with partial.open("ab") as file:
                file.write(os.urandom(TRIAL_BYTES))
        except OSError as refusal:
            cause = refusal.strerror or cause
        raise OutputError(f"Cannot write {path}: {cause}.") from error
