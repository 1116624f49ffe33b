"""The cells that training and statistics look at: a whole map, or a mosaic of panels that stands for all the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.scene import Scene
from spatialgan.data.survey import RUN, Survey, choose_runs, choose_squares
from spatialgan.data.windows import Window

WHOLE_CELLS = 2_000_000  # more than this are studied through a sample
WHOLE_VALUES = 40_000_000
MOST_SCENES = 1024
FEWEST_SCENES = 16
SCENES_OF_LARGE_STACK = 24
GUTTER = 8
MAP_PANEL, STACK_PANEL = (192, 32), (128, 16)  # the side, and the rim of covariates around it


class Panel(NamedTuple):
    """One rectangle of one scene, in the mosaic. A rim around it may hold covariates, but is never `inside`."""

    place: Window  # in the mosaic
    window: Window  # on the grid
    scene: int = 0
    weight: float = 1.0  # how many like it this one stands for


@dataclass(frozen=True)
class Study:
    mosaic: Scene
    panels: tuple[Panel, ...]  # in scene order
    rows: np.ndarray  # where each cell of the mosaic lies on the grid
    columns: np.ndarray
    sampled: bool  # some cells or scenes are not in it

    def _painted(self, values: Sequence[float], dtype: type, between: float) -> np.ndarray:
        cells: np.ndarray = np.full(self.mosaic.inside.shape, between, dtype)
        for panel, value in zip(self.panels, values, strict=True):
            cells[panel.place.slices] = value
        return cells

    @cached_property
    def weights(self) -> np.ndarray:
        """How many cells of the data set each cell of the mosaic stands for; 0 between the panels."""
        return self._painted([panel.weight for panel in self.panels], np.float32, 0)

    @cached_property
    def scenes(self) -> np.ndarray:
        """Each cell's scene; -1 between the panels."""
        return self._painted([panel.scene for panel in self.panels], np.int32, -1)

    def busiest_place(self, side: int, interest: np.ndarray, scene: int = 0) -> tuple[float, float]:
        """The row and column of the centre of `interest` in that square of the grid which holds most of it."""
        inside = self.mosaic.inside & (self.scenes == scene)
        inside = inside if inside.any() else self.mosaic.inside
        rows, columns, weight = self.rows[inside], self.columns[inside], interest[inside] + 1e-9
        squares = rows // side * (columns.max() // side + 1) + columns // side
        busiest = squares == np.bincount(squares, weight).argmax()
        row, column = np.average([rows[busiest], columns[busiest]], 1, weight[busiest])
        return row, column


def take_study(
    grid: Grid,
    scenes: int,
    bands: int,
    read: Callable[[Window, int], Scene],
    survey: Survey,
    sizes: Callable[[], np.ndarray],
    step: int = 1,
    run_length: int = RUN,
) -> Study:
    """Panels start at multiples of `step` in the mosaic, where that costs little, so coarse cells stay whole.

    `sizes` says how much each scene holds, and is asked only if there is no room for all.
    """
    most = min(WHOLE_CELLS, WHOLE_VALUES // bands)
    if scenes == 1 and grid.cells <= most:
        rows, columns = np.broadcast_arrays(*np.ogrid[: grid.height, : grid.width])
        return Study(read(grid.whole, 0), (Panel(grid.whole, grid.whole),), rows, columns, sampled=False)
    step = math.lcm(step, GUTTER) if math.lcm(step, GUTTER) <= min(grid.height, grid.width) / 2 else GUTTER
    pitch = [-(-(size + GUTTER) // step) * step for size in (grid.height, grid.width)]
    room = min(most // math.prod(pitch), MOST_SCENES)
    if scenes > 1 and room >= min(scenes, FEWEST_SCENES):
        whole = [
            (grid.whole, scene, weight) for run, weight in choose_runs(scenes, room, sizes, run_length) for scene in run
        ]
        return _mosaic(whole, (0, 0), pitch, read, sampled=len(whole) < scenes)

    side, rim = STACK_PANEL if scenes > 1 else MAP_PANEL
    rims = [rim if size > side else 0 for size in (grid.height, grid.width)]
    pitch = [
        -(-(min(size, side) + 2 * each + GUTTER) // GUTTER) * GUTTER
        for size, each in zip(grid.whole[2:], rims, strict=True)
    ]
    room = min(most // math.prod(pitch), MOST_SCENES)
    runs = choose_runs(scenes, max(FEWEST_SCENES, min(SCENES_OF_LARGE_STACK, room // 3)), sizes, run_length)
    each_run = max(1, room // sum(len(run) for run, _ in runs))
    parts = []
    for run, weight in runs:
        squares = choose_squares(survey, grid.whole, side, run, each_run)
        parts += [(square, scene, weight / chance) for scene in run for square, chance in squares]
    return _mosaic(parts or [(grid.whole._replace(height=1, width=1), 0, 1)], rims, pitch, read, sampled=True)


def _mosaic(
    parts: Sequence[tuple[Window, int, float]],
    rims: Sequence[int],
    pitch: Sequence[int],
    read: Callable[[Window, int], Scene],
    sampled: bool,
) -> Study:
    """Each panel keeps a rim of covariates that is never scored, so that models see true surroundings."""
    squarest = max(1, round(math.sqrt(len(parts) * pitch[0] / pitch[1])))
    across = min(range(max(1, squarest - 1), squarest + 2), key=lambda count: -len(parts) % count)
    bounds = Window(0, 0, -(-len(parts) // across) * pitch[0], min(across, len(parts)) * pitch[1])
    rows, columns = np.zeros((2, bounds.height, bounds.width), np.int32)
    mosaic, panels = None, []
    for at, (window, scene, weight) in enumerate(parts):
        outer = Window(
            window.row - rims[0], window.column - rims[1], window.height + 2 * rims[0], window.width + 2 * rims[1]
        )
        cells = read(outer, scene)
        inside = cells.inside[window.within(outer)].copy()
        cells.inside[:] = False
        cells.inside[window.within(outer)] = inside
        slot = outer._replace(row=at // across * pitch[0], column=at % across * pitch[1])
        mosaic = mosaic or cells.cut(bounds._replace(row=outer.height))  # nothing but no data
        for into, part in zip(mosaic.arrays(), cells.arrays(), strict=True):
            into[(..., *slot.slices)] = part
        rows[slot.slices] = outer.row + np.arange(outer.height)[:, None]
        columns[slot.slices] = outer.column + np.arange(outer.width)
        place = window._replace(row=slot.row + rims[0], column=slot.column + rims[1])
        panels.append(Panel(place, window, scene, float(weight)))
    assert mosaic
    return Study(mosaic, tuple(panels), rows, columns, sampled)
