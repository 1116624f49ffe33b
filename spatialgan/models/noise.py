"""Gaussian noise fields of unit variance at several spatial scales."""

import math
from functools import lru_cache

import numpy as np
import torch

from spatialgan.data.windows import Window, paste

# Cells between the knots of each field. Its correlation reaches about as far.
SPACINGS = (1, 2, 5, 14)
KNOT_WIDTH = 0.55  # of the Gaussian around each knot, in spacings
KNOT_REACH = 2
CHUNKS, CHUNK = {1: 256, 2: 64}, 32  # knots are drawn in squares of this side, each with its own seed


def _knots(start: int, size: int, spacing: int) -> tuple[int, int]:
    """The first knot that touches a run of cells, and how many do."""
    if spacing == 1:
        return start, size
    first = start // spacing - KNOT_REACH
    return first, math.ceil((start + size) / spacing) + KNOT_REACH + 1 - first


@lru_cache(maxsize=256)
def _spread(phase: int, size: int, spacing: int) -> torch.Tensor:
    """(cells, knots) weights whose rows have unit length, so that every cell's variance is exactly 1."""
    first, count = _knots(phase, size, spacing)
    distance = (np.arange(size)[:, None] + phase) / spacing - np.arange(first, first + count)
    weights = np.exp(-0.5 * (distance / KNOT_WIDTH) ** 2) * (np.abs(distance) <= KNOT_REACH)
    return torch.from_numpy(weights / np.linalg.norm(weights, axis=1, keepdims=True)).float()


def _smooth(knots: torch.Tensor, window: Window, spacing: int) -> torch.Tensor:
    if spacing == 1:
        return knots
    down = _spread(window.row % spacing, window.height, spacing)
    across = _spread(window.column % spacing, window.width, spacing)
    return down @ (knots @ across.T)


def correlation(distance: torch.Tensor, spacings: tuple[int, ...] = SPACINGS) -> torch.Tensor:
    """(..., fields): how alike each field is in two cells that lie `distance` apart."""
    widths = distance.new_tensor([KNOT_WIDTH * spacing if spacing > 1 else 1e-3 for spacing in spacings])
    return torch.exp(-(distance[..., None] / (2 * widths)).square().clamp(max=50))


def tile_noise(
    shape: tuple[int, ...], random: torch.Generator, spacings: tuple[int, ...] = SPACINGS
) -> list[torch.Tensor]:
    """One tensor of `shape`, which ends in (rows, columns), for each spacing. All leading entries are independent."""
    *lead, rows, columns = shape
    fields = []
    for spacing in spacings:
        knots = torch.randn(*lead, _knots(0, rows, spacing)[1], _knots(0, columns, spacing)[1], generator=random)
        fields.append(_smooth(knots, Window(0, 0, rows, columns), spacing))
    return fields


@lru_cache(maxsize=64)
def _chunk(chunk: Window, spacing: int, sources: int, seed: int, draw: int) -> np.ndarray:
    own_seed = np.random.SeedSequence([seed, draw, spacing, chunk.row % 2**32, chunk.column % 2**32]).generate_state(1)
    return torch.randn(
        sources, chunk.height, chunk.width, generator=torch.Generator().manual_seed(int(own_seed[0]))
    ).numpy()


def placed_noise(window: Window, sources: int, seed: int, draw: int, spacings: tuple[int, ...]) -> list[torch.Tensor]:
    """A part of one endless field per source, so that windows agree wherever they overlap."""
    fields = []
    for spacing in spacings:
        (row, height), (column, width) = _knots(*window[::2], spacing), _knots(*window[1::2], spacing)
        needed = Window(row, column, height, width)
        knots = np.empty((sources, height, width), np.float32)
        for chunk in needed.squares(CHUNKS.get(spacing, CHUNK)):
            paste(_chunk(chunk, spacing, sources, seed, draw), chunk, knots, needed)
        fields.append(_smooth(torch.from_numpy(knots), window, spacing))
    return fields
