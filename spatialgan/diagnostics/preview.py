"""Samples for looking at: a map of one scene, and one tile under edits. Values are (bands, rows, columns)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.levels import Levels, find_levels
from spatialgan.data.samples import SavedSamples
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Categorical, Continuous, Count, Target
from spatialgan.data.tiles import Shape, tiles_over
from spatialgan.data.windows import Window
from spatialgan.diagnostics.evaluation import middle_of
from spatialgan.errors import DataError
from spatialgan.models.sampler import Sampler

WHOLE_SIDE, PART_SIDE = 512, 384
MOST_TILES = 12
GRID_CLASSES, GRID_SEEDS = 6, 3


@dataclass(frozen=True)
class Preview:
    grid: Grid
    scene: Scene
    target: Target
    before_mask: np.ndarray  # one sample, NaN outside
    masks: bool


def target_of(sampler: Sampler, dataset: Dataset, values: np.ndarray) -> Target:
    """The data set's or, where it has none, what the card and these values (..., bands, rows, columns) suggest."""
    if dataset.target:
        return dataset.target
    output = sampler.card.output
    bands = sampler.record.bands if sampler.record else tuple(f"band {at + 1}" for at in range(values.shape[-3]))
    if output.classes:
        return Categorical(bands, legend={code: f"class {code}" for code in output.classes})
    return Count(bands) if output.kind == "rate" or np.nanmin(values) == 0 else Continuous(bands)


def mapped_window(dataset: Dataset, scene: int = 0) -> Window:
    """What the maps show: the whole grid, or a busy part of a large one."""
    grid = dataset.grid
    return grid.whole if max(grid.whole) <= WHOLE_SIDE else dataset.showcase(PART_SIDE, scene)


def part_note(dataset: Dataset) -> str:
    shown = mapped_window(dataset)
    return "" if shown == dataset.grid.whole else f" The maps show a busy part, {shown.height} × {shown.width} cells."


def _physical(dataset: Dataset, rates: np.ndarray) -> np.ndarray:
    return dataset.target.physical(rates) if dataset.target else rates


def preview_map(sampler: Sampler, dataset: Dataset, seed: int = 0, scene: int = 0) -> Preview:
    """Tiles are laid side by side as the model makes them, so that any seams show."""
    shown, margin = mapped_window(dataset, scene), sampler.network.margin
    # A network that runs at any size does the map in one piece.
    shape, bounds = (shown[2:], shown) if margin else (sampler.card.shape, dataset.grid.whole)
    tiles = list(tiles_over(shown, shape, bounds))
    cells = _stacked([dataset.part(tile.window.grown(margin), scene) for tile in tiles])
    samples = sampler.samples(_physical(dataset, sampler.rates(cells, dataset.names, seed, 1, margin)), seed)[0]
    sample, here = np.zeros((samples.shape[1], *shown[2:]), np.float32), dataset.part(shown, scene)
    for tile, values in zip(tiles, samples, strict=True):
        if owned := tile.owned.overlap(shown):
            sample[:, *owned.within(shown)] = values[:, *owned.within(tile.window)]
    target = target_of(sampler, dataset, sample)
    sample[:, ~here.inside] = np.nan
    return Preview(dataset.grid.part(shown), here, target, sample, sampler.masks and isinstance(target, Count))


def preview_saved(samples: SavedSamples, dataset: Dataset, member: int = 0, scene: int = 0) -> Preview:
    shown = mapped_window(dataset, scene)
    here, members = dataset.part(shown, scene), samples.read(shown, scene)
    sample = np.where(here.inside, members[member % len(members)], np.nan)
    target = dataset.target or Continuous(tuple(f"band {at + 1}" for at in range(samples.bands)))
    return Preview(dataset.grid.part(shown), here, target, sample, masks=False)


def _stacked(scenes: Sequence[Scene]) -> Scene:
    return Scene(*map(np.stack, zip(*(scene.arrays() for scene in scenes), strict=True)))


@lru_cache(maxsize=8)
def busy_tiles(dataset: Dataset, shape: Shape, scene: int = 0) -> list[Scene]:
    """Well-filled real tiles, each as a stack of one, from where most happens down."""
    laid = tiles_over(mapped_window(dataset, scene), shape, dataset.grid.whole)
    tiles = _stacked([dataset.part(tile.window, scene) for tile in laid])
    filled = (tiles.allowed & middle_of(shape)).sum((1, 2))
    if not tiles.inside.any():
        raise DataError("This scene has no cell with data in every covariate; choose another.")
    good = np.flatnonzero(filled >= 0.7 * filled.max())
    busyness = np.where(tiles.valid, tiles.total - np.median(tiles.total), 0)[good].std((1, 2))
    ranked = good[np.argsort(-busyness, kind="stable")]
    return [tiles[[at]] for at in ranked[np.unique(np.linspace(0, len(ranked) - 1, MOST_TILES).astype(int))]]


def edited(dataset: Dataset, tile: Scene, covariate: int, value: float, where: np.ndarray) -> Scene:
    """A covariate that is one number a scene changes everywhere."""
    covariates = tile.covariates.copy()
    covariates[:, covariate][tile.inside & (where | dataset.covariates[covariate].scalar)] = value
    return Scene(covariates, *tile.arrays()[1:])


def tile_samples(sampler: Sampler, dataset: Dataset, tile: Scene, seed: int, draws: int = 1) -> np.ndarray:
    """A stack of one tile to (draws, bands, rows, columns), before any mask or Poisson draw."""
    return np.where(tile.inside[0], _physical(dataset, sampler.rates(tile, dataset.names, seed, draws)[:, 0]), np.nan)


@lru_cache(maxsize=16)
def levels_of(dataset: Dataset, covariate: int, with_forbidden: bool = False) -> Levels:
    scene = dataset.study.mosaic
    cells = scene.covariates[covariate][scene.inside & (with_forbidden | ~scene.forbidden)]
    return find_levels(dataset.covariates[covariate], cells)


def noise_by_level(sampler: Sampler, dataset: Dataset, covariate: int, scene: int = 0) -> tuple[np.ndarray, list[str]]:
    """(noise seeds, levels, bands, rows, columns): the edited middle of the busiest tile, with the levels' labels."""
    shape, levels, mosaic = sampler.card.shape, levels_of(dataset, covariate), dataset.study.mosaic
    areas = np.bincount(levels.of(mosaic.covariates[covariate][mosaic.allowed]), minlength=len(levels))
    by_area = np.argsort(-areas, kind="stable")
    shown = np.sort(by_area[:GRID_CLASSES] if levels.covariate.categorical else by_area)
    tile = busy_tiles(dataset, shape, scene)[0]
    tiles = [edited(dataset, tile, covariate, levels.values[level], middle_of(shape)) for level in shown]
    samples = np.stack([tile_samples(sampler, dataset, each, 0, GRID_SEEDS) for each in tiles], 1)
    rows, columns = (slice(side // 4, side - side // 4, max(1, max(shape) // 128)) for side in shape)
    return samples[..., rows, columns], [levels.labels[level] for level in shown]


def inside_outline(x: Sequence[float], y: Sequence[float], shape: Sequence[int]) -> np.ndarray:
    """The cells of a tile within a drawn outline, or within the box between two corners."""
    picture = Image.new("1", (shape[1], shape[0]))
    corners = [(round(column), round(row)) for column, row in zip(x, y, strict=True)]
    if len(corners) == 2:
        corners = [corners[0], (corners[0][0], corners[1][1]), corners[1], (corners[1][0], corners[0][1])]
    ImageDraw.Draw(picture).polygon(corners, fill=1)
    return np.array(picture)
