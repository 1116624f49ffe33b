"""The one tiler: where a model that runs at a fixed size is run, so that each cell is made once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spatialgan.data.windows import Window

Shape = tuple[int, int]


class Tile(NamedTuple):
    window: Window  # what the model is run on
    owned: Window  # the part that counts; tiles at the far edges are moved inwards, so they overlap the last ones


def tiles_over(wanted: Window, shape: Shape, bounds: Window) -> Iterator[Tile]:
    """The tiles of the lattice through the corner of `bounds` that cover `wanted`, kept inside `bounds` if they fit."""
    height, width = shape
    first_row, first_column = (
        bounds.row + (wanted.row - bounds.row) // height * height,
        bounds.column + (wanted.column - bounds.column) // width * width,
    )
    for row in range(first_row, wanted.row + wanted.height, height):
        for column in range(first_column, wanted.column + wanted.width, width):
            if owned := Window(row, column, height, width).overlap(bounds):
                top = max(bounds.row, min(row, bounds.row + bounds.height - height))
                left = max(bounds.column, min(column, bounds.column + bounds.width - width))
                yield Tile(Window(top, left, height, width), owned)


def owned_cells(tile: Tile) -> np.ndarray:
    cells = np.zeros((tile.window.height, tile.window.width), bool)
    cells[tile.owned.within(tile.window)] = True
    return cells
