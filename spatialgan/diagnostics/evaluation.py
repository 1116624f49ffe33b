"""The real tiles that a model is run on, and the cells in them that count."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.tiles import Shape, owned_cells, tiles_over
from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.baseline import BandFit, Baseline, baseline_for, judged_values, precision, strata_of
from spatialgan.diagnostics.held_out import Training, seen_cells
from spatialgan.diagnostics.places import Place, in_panel, sample_places
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.stats.resampling import Blocks
from spatialgan.stats.spectra import smoothed

MOST_CELLS = 400_000
MOST_GAINS, STRATA = 4, 24
FEWEST_TILES, FEWEST_SCENES = 4, 16


class Squares(NamedTuple):
    """The scored cells gathered into squares."""

    side: int
    scored: np.ndarray
    used: np.ndarray
    filled: np.ndarray  # scored cells in each square that has any
    blocks: Blocks

    def sums(self, maps: np.ndarray) -> np.ndarray:
        """(..., tiles, rows, columns) to (..., squares)."""
        summed = block_sum(maps * self.scored, self.side) if self.side > 1 else maps
        return summed.reshape(*summed.shape[:-3], -1).take(np.flatnonzero(self.used), -1).astype(float)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Maps are (tiles, rows, columns). Flat arrays list the scored cells, in the order of `scored`."""

    dataset: Dataset
    baseline: Baseline
    thresholds: Thresholds
    places: list[Place]
    tiles: Scene
    owned: np.ndarray  # tiles at the grid's edge overlap, and each cell belongs to one
    scored: np.ndarray  # owned, observed, not forbidden and, if `held_out`, unseen in training
    sampled: bool
    summed: bool = False
    training: Training | None = None
    held_out: bool = False
    _kept: dict[Any, Any] = field(default_factory=dict, init=False)

    def kept(self, key: Any, make: Any) -> Any:
        """What a diagnostic works out from the data alone serves every model."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def flat(self, maps: np.ndarray) -> np.ndarray:
        """(..., tiles, rows, columns) to (..., scored cells)."""
        return maps.reshape(*maps.shape[:-3], -1).take(self.kept("cells", lambda: np.flatnonzero(self.scored)), -1)

    def as_map(self, values: np.ndarray) -> np.ndarray:
        """(..., scored cells) to (..., tiles, rows, columns), with 0 in the other cells."""
        maps = np.zeros((*values.shape[:-1], *self.scored.shape), values.dtype)
        maps[..., self.scored] = values
        return maps

    def with_margin(self, margin: int) -> Scene:
        return self.kept(margin, lambda: _stacked(self.dataset, self.places, margin)) if margin else self.tiles

    @cached_property
    def positions(self) -> np.ndarray:
        """(3, scored cells): scene, row and column on the grid."""
        tile, row, column = np.nonzero(self.scored)
        corners = np.array([(place.panel.scene, *place.tile.window[:2]) for place in self.places]).T
        return corners[:, tile] + [0 * row, row, column]

    @cached_property
    def tile_weights(self) -> np.ndarray:
        return np.array([place.weight for place in self.places])

    @cached_property
    def blocks(self) -> Blocks:
        weights = np.repeat(self.tile_weights, self.scored.sum((1, 2)))
        return Blocks.of(self.baseline.block_size.keys(self.positions), weights / weights.mean())

    def squares(self, side: int) -> Squares:
        def gather() -> Squares:
            filled, cell = block_sum(self.scored * 1.0, side), self.as_map(np.arange(len(self.blocks.numbers)))
            for axis in (1, 2):
                cell = np.maximum.reduceat(cell, np.arange(0, cell.shape[axis], side), axis)
            return Squares(side, self.scored, filled > 0, filled[filled > 0], self.blocks[cell[filled > 0]])

        squares: Squares = self.kept(("squares", side), gather)
        return squares

    @cached_property
    def levels(self) -> list[np.ndarray]:
        return [each.of(self.flat(self.tiles.covariates[:, at])) for at, each in enumerate(self.baseline.levels)]

    @cached_property
    def bands(self) -> list["ObservedBand"]:
        return [ObservedBand(self, fit) for fit in self.baseline.fits]

    @cached_property
    def unseen(self) -> "Evaluation | None":
        """The same tiles, scored only where the model never saw the target; None if there is no such cell."""
        if self.training is None:
            return None
        scored = self.as_map(~seen_cells(self.dataset, self.training, *self.positions))
        return replace(self, scored=scored, held_out=True) if scored.any() else None

    def part(self, tiles: list[int], scored: np.ndarray | None = None) -> "Evaluation":
        kept = (self.scored if scored is None else scored)[tiles]
        places = [self.places[tile] for tile in tiles]
        return replace(self, places=places, tiles=self.tiles[tiles], owned=self.owned[tiles], scored=kept)

    def typical_tiles(self, cells: int) -> list[int]:
        """About `cells` cells' worth of well-filled tiles, from the emptiest to the busiest."""
        filled = (self.tiles.allowed & middle_of(self.scored.shape)).sum((1, 2))
        good = np.flatnonzero(filled >= 0.7 * filled.max())
        if self.bands:
            good = good[np.argsort(self.bands[0].expected_map[good].sum((1, 2)), kind="stable")]
        count = min(len(good), max(1, cells // self.scored[0].size))
        return [int(good[round((len(good) - 1) * (step + 1) / count)]) for step in range(count)]


@dataclass(frozen=True, eq=False)
class ObservedBand:
    """One judged band of the data over the evaluation's tiles, with what the baseline expects of it."""

    evaluation: Evaluation
    fit: BandFit

    @cached_property
    def interpolation(self) -> np.ndarray | None:
        """Of the coarse copy, if this band has one."""
        evaluation = self.evaluation
        copy = next((fit.detail_of for fit in evaluation.baseline.fits[::-1] if fit.index == self.fit.index), None)
        pairs = zip(evaluation.tiles.covariates, evaluation.places, strict=True)
        return np.stack([copy.interpolated(cells, place.tile.window) for cells, place in pairs]) if copy else None

    def of(self, judged: np.ndarray) -> np.ndarray:
        """This band of (..., tiles, judged bands, rows, columns)."""
        band = judged[..., self.fit.index, :, :]
        return band - self.interpolation if self.fit.detail_of else band

    @cached_property
    def observed_map(self) -> np.ndarray:
        evaluation = self.evaluation
        assert evaluation.dataset.target
        judged = judged_values(evaluation.dataset.target, evaluation.tiles.target, evaluation.summed)
        return np.where(evaluation.tiles.valid, self.of(judged), np.float32(self.fit.mean))

    @cached_property
    def expected_map(self) -> np.ndarray:
        tiles, fit = self.evaluation.tiles, self.fit
        if self.interpolation is not None and not fit.detail_of:
            detail = next(band for band in self.evaluation.bands if band.fit.index == fit.index and band.fit.detail_of)
            return (self.interpolation + detail.expected_map).clip(0 if fit.target.proportional else None)
        expected = np.where(tiles.forbidden & fit.target.adds_up, 0, fit.mean).astype(np.float32)
        used = tiles.inside & ~tiles.forbidden
        expected[used] = fit.expected(fit.linear(tiles.covariates.swapaxes(0, 1)[:, used]), tiles.area[used])
        return expected

    @cached_property
    def observed(self) -> np.ndarray:
        return self.evaluation.flat(self.observed_map).astype(float)

    @cached_property
    def expected(self) -> np.ndarray:
        return self.evaluation.flat(self.expected_map).astype(float)

    @cached_property
    def mean(self) -> float:
        return float(self.evaluation.blocks.mean(self.observed))

    @cached_property
    def precision(self) -> np.ndarray:
        return precision(self.observed, self.expected, self.expected, self.evaluation.thresholds)

    @cached_property
    def yardstick(self) -> np.ndarray:
        """What a difference in each cell is measured against: a count's mean there, or else the band's spread."""
        thresholds, fit = self.evaluation.thresholds, self.fit
        error = np.sqrt(self.evaluation.blocks.mean(np.square(self.observed - self.expected)))
        # Where the covariates explain nearly everything, a small share of the spread already doubles the error.
        spread = min(fit.unit, thresholds.error_multiple * error) or fit.unit
        sizes = fit.target.scale(self.expected + thresholds.mean_floor * fit.unit, spread)
        return np.broadcast_to(sizes, self.expected.shape)

    @cached_property
    def typical(self) -> float:
        return float(self.evaluation.blocks.mean(self.yardstick))

    @cached_property
    def level(self) -> np.ndarray:
        """How each cell changes when the overall level does."""
        return self.fit.target.scale(self.expected, np.ones(len(self.expected)))

    @cached_property
    def effects(self) -> np.ndarray:
        """(covariates, scored cells): how each cell changes when one covariate's effect is made stronger."""
        fit, evaluation = self.fit, self.evaluation
        linear = np.stack(
            [fit.effect(at, evaluation.flat(evaluation.tiles.covariates[:, at])) for at in range(len(fit.levels))]
        )
        slope = self.level if fit.target.proportional else fit.fitted_unit
        if not fit.target.ordered:
            slope = fit.target.link_slope(self.expected)
        return (
            linear - np.average(linear, 1, evaluation.blocks.weights * (np.abs(slope) + 1e-12), keepdims=True)
        ) * slope

    @cached_property
    def gains(self) -> np.ndarray:
        """Directions that span a response which is merely too weak or too strong."""
        strongest = np.argsort(-np.square(self.effects).sum(1), kind="stable")[:MOST_GAINS]
        return np.stack([self.level, self.expected - self.mean, *self.effects[strongest]])

    @cached_property
    def strata(self) -> np.ndarray:
        return strata_of(self.expected, STRATA)

    @property
    def is_poisson(self) -> bool:
        return self.fit.target.adds_up and self.fit.step > 0

    def smoothed(self, sigma: float) -> np.ndarray:
        """The baseline's mean around each scored cell."""
        evaluation, mean = self.evaluation, self.fit.mean
        values: np.ndarray = evaluation.kept(
            (self.fit, sigma),
            lambda: evaluation.flat(smoothed(self.expected_map - mean, evaluation.tiles.inside, sigma)) + float(mean),
        )
        return values


def middle_of(shape: tuple[int, ...]) -> np.ndarray:
    """The part of a tile that a sweep edits. The rest stays real, which normalisation layers need."""
    middle = np.zeros(shape[-2:], bool)
    middle[*(slice(side // 4, side - side // 4) for side in middle.shape)] = True
    return middle


def _stacked(dataset: Dataset, places: list[Place], margin: int = 0) -> Scene:
    return Scene(*map(np.stack, zip(*(place.read(dataset, margin).arrays() for place in places), strict=True)))


@lru_cache(maxsize=6)
def evaluation_for(
    dataset: Dataset,
    shape: Shape,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    training: Training | None = None,
    summed: bool = False,
    most_tiles: int | None = None,
) -> Evaluation:
    baseline = baseline_for(dataset, thresholds, summed)
    places = [
        Place(panel, tile._replace(owned=part), panel.weight)
        for panel in dataset.study.panels
        for tile in tiles_over(panel.window, shape, dataset.grid.whole)
        if (part := tile.owned.overlap(panel.window)) and in_panel(dataset, panel, part).valid.any()
    ]
    fitting = MOST_CELLS // (shape[0] * shape[1])
    usual = max(FEWEST_TILES, min(len(dataset.scenes), FEWEST_SCENES, 2 * fitting), fitting)
    most = min(usual, most_tiles or usual)
    sampled = dataset.study.sampled or len(places) > most
    places = sample_places(dataset, baseline, places, most) if len(places) > most else places
    tiles, owned = _stacked(dataset, places), np.stack([owned_cells(place.tile) for place in places])
    scored = owned & tiles.allowed
    return Evaluation(dataset, baseline, thresholds, places, tiles, owned, scored, sampled, summed, training)
