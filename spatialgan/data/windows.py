"""Rectangles of cells: cutting, pasting and summing them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """A rectangle of cells. It may reach past the grid, where it reads as no data."""

    row: int
    column: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.column, self.column + self.width)

    def grown(self, margin: int) -> "Window":
        return Window(self.row - margin, self.column - margin, self.height + 2 * margin, self.width + 2 * margin)

    def overlap(self, other: "Window") -> "Window | None":
        row, column = max(self.row, other.row), max(self.column, other.column)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.column + self.width, other.column + other.width) - column
        return Window(row, column, height, width) if height > 0 and width > 0 else None

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.height), slice(column, column + self.width)

    def squares(self, side: int) -> Iterator["Window"]:
        """The squares of the lattice through the grid's origin that touch this window."""
        for row in range(self.row // side * side, self.row + self.height, side):
            for column in range(self.column // side * side, self.column + self.width, side):
                yield Window(row, column, side, side)


def paste(cells: np.ndarray, source: Window, into: np.ndarray, destination: Window) -> None:
    """Copy the cells that two windows share."""
    if shared := source.overlap(destination):
        into[(..., *shared.within(destination))] = cells[(..., *shared.within(source))]


def cut(cells: np.ndarray, window: Window, fill: float = np.nan) -> np.ndarray:
    """A copy of `window` from (..., rows, columns), filled where it reaches past the edge."""
    part = np.full((*cells.shape[:-2], window.height, window.width), fill, cells.dtype)
    paste(cells, Window(0, 0, *cells.shape[-2:]), part, window)
    return part


def block_sum(cells: np.ndarray, side: int) -> np.ndarray:
    """Sums over squares of (..., rows, columns). Squares at the far edges may be partial."""
    rows, columns = (-(-size // side) for size in cells.shape[-2:])
    if cells.shape[-2:] != (rows * side, columns * side):
        cells = cut(cells, Window(0, 0, rows * side, columns * side), 0)
    strips = cells.reshape(*cells.shape[:-2], rows, side, columns * side).sum(-2)
    return np.einsum("...i->...", strips.reshape(*strips.shape[:-1], columns, side))


def block_numbers(shape: tuple[int, ...], side: int) -> np.ndarray:
    """Each cell's square, numbered row by row."""
    return np.arange(shape[0])[:, None] // side * -(-shape[1] // side) + np.arange(shape[1]) // side
