"""Samples for looking at: a map of the region, and one tile under edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.levels import find_levels
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window, paste
from spatialgan.diagnostics.ground import all_ground, tile_windows
from spatialgan.diagnostics.sweep import edited, middle_square
from spatialgan.models.sampler import Sampler

WHOLE_SIDE, PART_SIDE = 512, 384
GRID_CLASSES, GRID_SEEDS = 6, 3


@dataclass(frozen=True)
class Preview:
    grid: Grid
    scene: Scene
    before_mask: np.ndarray  # one sample's total, NaN outside
    after_mask: np.ndarray
    masks: bool


def mapped_window(dataset: Dataset) -> Window:
    """What the maps show: the whole grid, or a busy part of a large one."""
    grid = dataset.grid
    return grid.whole if max(grid.whole) <= WHOLE_SIDE else dataset.showcase(PART_SIDE)


def part_note(dataset: Dataset) -> str:
    shown = mapped_window(dataset)
    return "" if shown == dataset.grid.whole else f" The maps show a busy part, {shown.height} × {shown.width} cells."


def preview_map(generator: Sampler, dataset: Dataset, seed: int = 0) -> Preview:
    shown = mapped_window(dataset)
    scene = dataset.part(shown)
    whole = shown._replace(row=0, column=0)
    # A network that runs at any size does the map in one piece, so that its noise has no seams.
    pieces = [(whole, whole)] if generator.network.margin else tile_windows(scene.inside.shape, generator.card.tile)
    windows = [window for square, window in pieces if scene.cut(square).inside.any()]
    rates = generator.rates_over(scene, dataset.names, windows, seed)
    sample = np.zeros(scene.inside.shape, np.float32)
    for window, tile in zip(windows, generator.samples(rates, seed)[0].sum(1), strict=True):
        paste(tile, window, sample, whole)
    sample[~scene.inside] = np.nan
    masked = np.where(scene.forbidden & scene.inside & generator.masks, 0, sample)
    return Preview(dataset.grid.part(shown), scene, sample, masked, generator.masks)


def busy_tiles(generator: Sampler, dataset: Dataset) -> list[Window]:
    """Well-filled tiles of the study's scene, from the busiest down."""
    ground = all_ground(generator, dataset)
    return [ground.windows[index] for index in ground.typical_tiles(12 * generator.card.tile**2)[::-1]]


def tile_sample(generator: Sampler, dataset: Dataset, tile: Scene, seed: int) -> np.ndarray:
    """A stack of one tile to its (rows, columns) output before any mask or Poisson draw."""
    return np.where(tile.inside[0], generator.rates(tile, dataset.names, seed)[0, 0].sum(0), np.nan)


def noise_by_level(generator: Sampler, dataset: Dataset, band: int) -> tuple[np.ndarray, list[str]]:
    """(noise seeds, levels, rows, columns): the edited middle of the busiest tile, with the levels' labels."""
    ground = all_ground(generator, dataset)
    tile, levels = dataset.study.mosaic.tiles(busy_tiles(generator, dataset)[:1]), ground.reference.levels[band]
    by_area = np.argsort(-np.bincount(ground.levels[band], minlength=len(levels)), kind="stable")
    shown = np.sort(by_area[:GRID_CLASSES] if levels.covariate.categorical else by_area)
    side = generator.card.tile
    middle, stride = slice(side // 4, side - side // 4), max(1, side // 128)
    tiles = [edited(tile, band, levels.values[level], middle_square(side)) for level in shown]
    samples = np.stack([generator.rates(each, dataset.names, 0, GRID_SEEDS)[:, 0].sum(1) for each in tiles], 1)
    return samples[..., middle, middle][..., ::stride, ::stride], [levels.labels[level] for level in shown]


@lru_cache(maxsize=8)
def brushes_for(dataset: Dataset, band: int) -> list[float]:
    """Every class, forbidden ones too, or a continuous covariate's levels."""
    scene = dataset.study.mosaic
    return find_levels(dataset.covariates[band], scene.covariates[band][scene.inside]).values.tolist()


def inside_outline(x: Sequence[float], y: Sequence[float], side: int) -> np.ndarray:
    """The cells of a tile within a drawn outline, or within the box between two corners."""
    picture = Image.new("1", (side, side))
    corners = [(round(column), round(row)) for column, row in zip(x, y, strict=True)]
    if len(corners) == 2:
        corners = [corners[0], (corners[0][0], corners[1][1]), corners[1], (corners[1][0], corners[0][1])]
    ImageDraw.Draw(picture).polygon(corners, fill=1)
    return np.array(picture)
