"""The real tiles that a model is run on, and the cells in them that count."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from spatialgan.data.dataset import Dataset
from spatialgan.data.grid import Grid
from spatialgan.data.loading import mask_layer
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window, block_numbers, cut
from spatialgan.diagnostics.reference import Reference, reference_for
from spatialgan.errors import DataError, ModelError, NoOverlapError
from spatialgan.models.sampler import Sampler, SeenSquares

MOST_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class Ground:
    """Flat arrays list the scored cells, in the order of `scored`."""

    dataset: Dataset
    reference: Reference
    windows: list[Window]
    tiles: Scene
    owned: np.ndarray  # (tiles, rows, columns); tiles at the grid's edge overlap, and each cell belongs to one
    scored: np.ndarray  # owned, observed, not forbidden and, if `held_out`, unseen in training
    held_out: bool

    def tiled(self, cells: np.ndarray) -> np.ndarray:
        """A map of the study's scene, cut into these tiles."""
        return np.stack([cut(cells, window, 0) for window in self.windows])

    def flat(self, values: np.ndarray) -> np.ndarray:
        """(..., tiles, rows, columns) to (..., scored cells)."""
        return values.reshape(*values.shape[:-3], -1).take(self._places, -1)

    def halves(self, totals: np.ndarray) -> np.ndarray:
        """(draws, tiles, rows, columns) to (2, scored cells): the mean of each half of the draws."""
        return self.flat(totals).reshape(2, len(totals) // 2, -1).mean(1, dtype=float)

    @cached_property
    def _places(self) -> np.ndarray:
        return np.flatnonzero(self.scored)

    @cached_property
    def block_map(self) -> np.ndarray:
        """Each scored cell's resampling block, numbered without gaps."""
        numbers = self.tiled(block_numbers(self.reference.expected.shape, self.reference.block_side))
        compact = np.zeros(self.scored.shape, int)
        compact[self.scored] = np.unique(numbers[self.scored], return_inverse=True)[1]
        return compact

    def blocks_of_squares(self, side: int) -> np.ndarray:
        """A resampling block for each square that `block_sum` makes of the tiles."""
        starts = np.arange(0, self.scored.shape[-1], side)
        return (
            np.maximum.reduceat(np.maximum.reduceat(self.block_map, starts, 1), starts, 2)
            if side > 1
            else self.block_map
        )

    @cached_property
    def blocks(self) -> np.ndarray:
        return self.flat(self.block_map)

    @cached_property
    def block_count(self) -> int:
        return int(self.blocks.max(initial=-1)) + 1

    @cached_property
    def observed(self) -> np.ndarray:
        return self.flat(self.tiles.total).astype(float)

    @cached_property
    def expected_map(self) -> np.ndarray:
        return self.tiled(self.reference.expected)

    @cached_property
    def expected(self) -> np.ndarray:
        return self.flat(self.expected_map).astype(float)

    @cached_property
    def area(self) -> np.ndarray:
        return self.flat(self.tiles.area).astype(float)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        return [each.of(self.flat(self.tiles.covariates[:, band])) for band, each in enumerate(self.reference.levels)]

    @cached_property
    def counts(self) -> bool:
        """Whether the target is whole numbers."""
        return bool((self.observed == self.observed.round()).all())

    def typical_tiles(self, cells: int) -> list[int]:
        """About `cells` cells' worth of well-filled tiles, from the emptiest to the busiest."""
        side = self.scored.shape[-1]
        filled = self.tiles.allowed[:, side // 4 : side - side // 4, side // 4 : side - side // 4].sum((1, 2))
        good = np.flatnonzero(filled >= 0.7 * filled.max())
        good = good[np.argsort(self.expected_map[good].sum((1, 2)), kind="stable")]
        count = min(len(good), max(1, cells // side**2))
        return [int(good[round((len(good) - 1) * (step + 1) / count)]) for step in range(count)]

    def run(self, generator: Sampler, seed: int, draws: int) -> np.ndarray:
        """Rates before the mask: (draws, tiles, attributes, rows, columns)."""
        rates = generator.rates_over(self.dataset.study.mosaic, self.dataset.names, self.windows, seed, draws)
        return self.dataset.target.physical(rates) if self.dataset.target else rates


def tile_windows(shape: tuple[int, ...], tile: int) -> list[tuple[Window, Window]]:
    """Squares that cover a grid, each with the window that it is run in: moved inwards if it would cross the edge."""
    return [(square, inward(square, shape)) for square in Window(0, 0, *shape).squares(tile)]


def inward(square: Window, shape: tuple[int, ...]) -> Window:
    row, column = min(square.row, shape[0] - square.height), min(square.column, shape[1] - square.width)
    return square._replace(row=max(0, row), column=max(0, column))


def all_ground(generator: Sampler, dataset: Dataset, most_cells: int = MOST_CELLS) -> Ground:
    ground = _ground(dataset, generator.card.tile, None, most_cells)
    assert ground is not None, "reference_for refuses a data set with no allowed cell"
    return ground


def unseen_ground(generator: Sampler, dataset: Dataset) -> Ground | None:
    """Only what the model never saw in training; None if there is no such ground or it is not known."""
    if generator.record:
        return _ground(dataset, generator.card.tile, generator.record.seen, MOST_CELLS)
    if generator.card.training_region and generator.card_folder:
        region = str(generator.card_folder / generator.card.training_region)
        return _ground.__wrapped__(dataset, generator.card.tile, region, MOST_CELLS)  # uncached: the file may change
    return None


@lru_cache(maxsize=6)
def _ground(dataset: Dataset, tile: int, seen: SeenSquares | str | None, most_cells: int) -> Ground | None:
    reference = reference_for(dataset)
    scene = dataset.study.mosaic
    counted = scene.allowed if seen is None else scene.allowed & ~_seen_cells(dataset, seen)
    if not counted.any():
        return None
    pairs = [pair for pair in tile_windows(counted.shape, tile) if cut(scene.inside, pair[0], False).any()]
    most = max(4, most_cells // tile**2)
    if len(pairs) > most:
        shares = [
            [cut(cells, square, False).mean() for square, _ in pairs]
            for cells in (counted, scene.inside & scene.forbidden)
        ]
        # Tiles are drawn by how many of their cells count, and the one with most forbidden cells is always kept.
        keys = np.random.default_rng(0).exponential(size=len(pairs)) / (np.array(shares[0]) + 1e-9)
        keys[np.argmax(shares[1])] *= max(shares[1]) == 0
        pairs = [pairs[index] for index in sorted(np.argsort(keys)[:most])]
    windows = [window for _, window in pairs]
    owned = np.zeros((len(pairs), tile, tile), bool)
    for index, (square, window) in enumerate(pairs):
        owned[index][square.within(window)] = True
    scored = owned & np.stack([cut(counted, window, False) for window in windows])
    return Ground(dataset, reference, windows, scene.tiles(windows), owned, scored, seen is not None)


def _seen_cells(dataset: Dataset, seen: SeenSquares | str) -> np.ndarray:
    study = dataset.study
    used = study.mosaic.allowed
    rows, columns = study.rows[used], study.columns[used]
    found = np.zeros(len(rows), bool)
    if isinstance(seen, str):
        try:
            region = mask_layer(Path(seen), dataset.grid)
        except NoOverlapError:  # it was trained somewhere else altogether
            return np.zeros(used.shape, bool)
        except DataError as error:
            raise ModelError(f"The card's training_region cannot be used: {error}") from error
        for window in dataset.windows():
            here = (rows // 1024 == window.row // 1024) & (columns // 1024 == window.column // 1024)
            if here.any():
                found[here] = np.abs(region.read(window)[0][rows[here] - window.row, columns[here] - window.column]) > 0
    else:
        squares = seen.squares()
        lattice = Affine(*seen.transform) @ Affine.scale(seen.side)
        grid = Grid(len(squares), squares.shape[1], lattice, CRS.from_wkt(seen.crs) if seen.crs else None)
        down, across = grid.position(*dataset.grid.coordinates(rows + 0.5, columns + 0.5), dataset.grid.crs)
        on = (down >= 0) & (down < grid.height) & (across >= 0) & (across < grid.width)
        found[on] = squares[down[on].astype(int), across[on].astype(int)]
    cells = np.zeros(used.shape, bool)
    cells[used] = found
    return cells
