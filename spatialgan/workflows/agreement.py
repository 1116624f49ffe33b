"""A quick measure of how well a model agrees with the data, for choosing between ways of running it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Target
from spatialgan.data.tiles import Shape
from spatialgan.diagnostics.evaluation import evaluation_for
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS
from spatialgan.errors import ModelError
from spatialgan.models.card import OutputSpec
from spatialgan.models.encoding import decode
from spatialgan.models.sampler import Sampler
from spatialgan.stats.arithmetic import ratio

RUN_CELLS, SCORED_CELLS = 32_768, 6_000
WIDER = 5
FEWEST_TILES, DRAWS, BLOCKS, BINS = 2, 3, 10, 10
CLEARLY, STANDARD_ERRORS = 0.01, 2.0  # a misfit must fall by this share, and by this many of its errors
FOR_NOISE = 0.05
FAINT_NOISE = 0.1  # of the output's variance


@dataclass(frozen=True, eq=False)
class Agreement:
    """A score of errors alone would favour a coding that shrinks a noisy model, so pattern and values count apart."""

    target: Target
    rates: np.ndarray  # (draws, bands, cells), in the data's standard deviations
    samples: np.ndarray  # (bands, cells)
    observed: np.ndarray
    doubt: float = 0.0  # what an unusual choice has to make up for

    @cached_property
    def varies(self) -> bool:
        return bool((self.rates[0] != self.rates[1]).any())

    @cached_property
    def correlation(self) -> float:
        """Of the model's mean with the data, as it would be with many draws: else stifling the noise would pay."""
        steadied = map(np.sqrt if self.target.adds_up else np.asarray, (self.rates, self.observed))
        made, wanted = (each - each.mean(-1, keepdims=True) for each in steadied)
        mean = made.mean(0)
        squares = np.square(mean).sum()
        signal = max(squares - made.var(0, ddof=1).sum() / len(made), squares / 2)
        return float(ratio((mean * wanted).sum(), np.sqrt(signal * np.square(wanted).sum())).clip(-1, 1))

    @cached_property
    def gap(self) -> float:
        """Between the histograms (Wasserstein). A model with no noise may instead be right as a conditional mean."""
        gap = float(np.abs(np.sort(self.samples) - np.sort(self.observed)).mean())
        first = self.rates[0]
        if self.rates.var(0).mean() > FAINT_NOISE * first.var(1).mean() or not self.target.ordered:
            return gap
        errors = np.take_along_axis(first - self.observed, first.argsort(1), 1)
        by_level = [np.abs(part.mean(1)).mean() for part in np.array_split(errors, min(BINS, errors.shape[1]), 1)]
        return min(gap, float(np.mean(by_level)) + gap / 4)

    @property
    def misfit(self) -> float:
        """The first part is the distance between the standardised maps."""
        return math.sqrt(2 * (1 - self.correlation)) + self.gap + self.doubt

    @cached_property
    def _jackknife(self) -> np.ndarray:
        block = np.arange(self.observed.shape[1]) * BLOCKS // self.observed.shape[1]
        parts = [
            Agreement(self.target, self.rates[..., kept], self.samples[:, kept], self.observed[:, kept])
            for kept in block != np.arange(BLOCKS)[:, None]
        ]
        return np.array([part.misfit for part in parts])

    def lead(self, other: "Agreement", share: float = CLEARLY) -> float:
        return (1 - share) * other.misfit - self.misfit

    def beats(self, other: "Agreement", share: float = CLEARLY) -> bool:
        """By more than chance, on the same cells."""
        if self.lead(other, share) <= 0:
            return False
        error = (self._jackknife - other._jackknife).std() * math.sqrt(BLOCKS - 1)
        return bool(other.misfit - self.misfit > STANDARD_ERRORS * error)

    def replaces(self, other: "Agreement", share: float = CLEARLY) -> bool:
        """Where the data cannot tell, a way that gives the model noise wins: without it, it would look collapsed."""
        if self.varies == other.varies:
            return self.beats(other, share)
        return not other.beats(self, FOR_NOISE) if self.varies else self.beats(other, FOR_NOISE)

    def __str__(self) -> str:
        return f"correlation {self.correlation:.3f}, values {self.gap:.2g} standard deviations off"


@dataclass(frozen=True, eq=False)
class Yardstick:
    """A few real tiles, and the cells in them that are scored."""

    dataset: Dataset
    tiles: Scene
    cells: np.ndarray  # positions in (tiles, rows, columns), in order

    def picked(self, maps: np.ndarray) -> np.ndarray:
        """(..., tiles, bands, rows, columns) to (..., bands, cells, 1), which decodes as a map does."""
        tile, row, column = np.unravel_index(self.cells, self.tiles.inside.shape)
        return np.ascontiguousarray(np.moveaxis(maps, -3, -4)[..., tile, row, column, None])

    @cached_property
    def observed(self) -> np.ndarray:
        """(bands, cells)"""
        return self.picked(self.tiles.target)[..., 0].astype(float)

    def run(self, sampler: Sampler) -> np.ndarray:
        return sampler.raw(self.tiles, self.dataset.names, 0, DRAWS)

    def of(self, sampler: Sampler) -> Agreement:
        return self.measure(self.picked(self.run(sampler)), sampler.card.output)

    def measure(self, raw: np.ndarray, output: OutputSpec, doubt: float = 0.0) -> Agreement:
        target, observed = self.dataset.target, self.observed
        assert target
        rates = target.physical(decode(output, raw))[..., 0].astype(float)
        if rates.shape[1] != len(observed):
            if rates.shape[1] > 1 or not target.adds_up:
                raise ModelError(f"The model gives {rates.shape[1]} band(s), and the target has {len(observed)}.")
            observed = observed.sum(0, keepdims=True)
        samples = np.random.default_rng(0).poisson(rates[0]) if output.kind == "rate" else rates[0]
        if not target.ordered:
            codes = np.unique(observed)[:, None]
            rates, samples, observed = (1.0 * (each == codes) for each in (rates, samples, observed))
            units = np.sqrt(observed.var(1).mean(keepdims=True))
        else:
            units = observed.std(1)
        # A target that is constant in these cells still has a level to match.
        units = np.where(units > 0, units, 1 + np.abs(observed.mean()))[:, None]
        return Agreement(target, rates / units, samples / units, observed / units, doubt)


class Yardsticks(NamedTuple):
    choosing: Yardstick
    checking: Yardstick  # other tiles, unless the data is one tile
    wide: Yardstick  # more tiles and cells, since a histogram's tail takes many


@lru_cache(maxsize=4)
def yardsticks(dataset: Dataset, shape: Shape) -> Yardsticks:
    evaluation = evaluation_for(dataset, shape, DEFAULT_THRESHOLDS, None, False, None)
    random, size = np.random.default_rng(0), shape[0] * shape[1]

    def over(tiles: list[int], cells: int) -> Yardstick:
        scene = evaluation.tiles[tiles]
        return Yardstick(dataset, scene, np.sort(random.permutation(np.flatnonzero(scene.valid))[:cells]))

    cells = max(RUN_CELLS, FEWEST_TILES * size)
    typical = list(dict.fromkeys(evaluation.typical_tiles(2 * cells)))[::-1]
    halves = [over(half, SCORED_CELLS) for half in (typical[::2], typical[1::2]) if half]
    many = sorted(random.permutation(len(evaluation.places))[: WIDER * cells // size].tolist())
    return Yardsticks(halves[0], halves[-1], over(many, 2 * WIDER * SCORED_CELLS))
