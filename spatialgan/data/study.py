"""The cells that training and statistics look at: the whole grid, or a mosaic of panels from a large one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window, cut

WHOLE_CELLS = 2_000_000  # larger grids are studied through a sample of panels
WHOLE_VALUES = 40_000_000
PANEL = 256
PANEL_RIM = 32


class Panel(NamedTuple):
    """One rectangle of one scene, in the mosaic. A rim around it may hold covariates, but is never `inside`."""

    place: Window  # in the mosaic
    window: Window  # on the grid
    scene: int = 0
    weight: float = 1.0  # how many like it this one stands for


@dataclass(frozen=True)
class Study:
    mosaic: Scene
    panels: tuple[Panel, ...]
    rows: np.ndarray  # where each cell of the scene lies on the grid
    columns: np.ndarray
    sampled: bool

    def busiest_place(self, side: int) -> tuple[float, float]:
        """The row and column of the target's centre in that square of the grid which holds most of it."""
        inside = self.mosaic.inside
        rows, columns, weight = self.rows[inside], self.columns[inside], self.mosaic.total[inside] + 1e-9
        squares = rows // side * (columns.max() // side + 1) + columns // side
        busiest = squares == np.bincount(squares, weight).argmax()
        row, column = np.average([rows[busiest], columns[busiest]], 1, weight[busiest])
        return row, column


def take_study(grid: Grid, read: Callable[[Window], Scene], bands: int) -> Study:
    most = min(WHOLE_CELLS, WHOLE_VALUES // bands)
    if grid.cells > most:
        return _mosaic(grid, read, int(math.sqrt(most)) // PANEL)
    rows, columns = np.broadcast_arrays(*np.ogrid[: grid.height, : grid.width])
    return Study(read(grid.whole), (Panel(grid.whole, grid.whole),), rows, columns, sampled=False)


def _mosaic(grid: Grid, read: Callable[[Window], Scene], side: int) -> Study:
    """Each panel keeps a rim of covariates that is never scored, so models see true surroundings."""
    cores = list(grid.whole.squares(PANEL - 2 * PANEL_RIM))
    ring = ~cut(np.ones((cores[0].height,) * 2, bool), Window(0, 0, *cores[0][2:]).grown(PANEL_RIM), False)
    panels, kept = [], []
    for index in np.random.default_rng(0).permutation(len(cores)):
        window = cores[index].grown(PANEL_RIM)
        panel = read(window)
        panel.inside[ring] = False
        if panel.valid.any():
            places = np.mgrid[window.row : window.row + PANEL, window.column : window.column + PANEL]
            kept.append(cores[index])
            panels.append([*panel.arrays(), *places.astype(np.int32)])
        if len(panels) == side * side:
            break
    blank = [*panel.cut(Window(PANEL, 0, PANEL, PANEL)).arrays(), *np.zeros((2, PANEL, PANEL), np.int32)]
    side = max(1, math.ceil(math.sqrt(len(panels))))
    panels += [blank] * (side * side - len(panels))
    *arrays, rows, columns = (
        np.block([list(same[row * side : (row + 1) * side]) for row in range(side)])
        for same in zip(*panels, strict=True)
    )
    placed = tuple(
        Panel(Window(at // side * PANEL, at % side * PANEL, PANEL, PANEL).grown(-PANEL_RIM), core)
        for at, core in enumerate(kept)
    )
    return Study(Scene(*arrays), placed, rows, columns, sampled=True)
