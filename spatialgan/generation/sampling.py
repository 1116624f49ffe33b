"""Generating one window. Everything is worked out on a fixed lattice of squares, so windows cannot show."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.windows import Window, paste
from spatialgan.diagnostics.ground import inward
from spatialgan.diagnostics.novelty import count_novelty
from spatialgan.models.card import Card
from spatialgan.models.encoding import encode
from spatialgan.models.loading import load_model
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler

SQUARE = 256
NODATA = -1


@dataclass(frozen=True)
class ModelRecipe:
    """An external model cannot travel with its sandbox, so each worker opens the file itself."""

    path: Path
    card: Card
    factory: str | None
    fingerprint: str


@lru_cache(maxsize=1)
def _opened(recipe: ModelRecipe) -> Sampler:
    return load_model(recipe.path, recipe.card, recipe.factory)


def square_side(generator: Sampler) -> int:
    return SQUARE if isinstance(generator.network, NativeNetwork) else generator.card.tile


@dataclass(frozen=True)
class Generated:
    bands: np.ndarray | None  # (bands, rows, columns), NODATA outside
    sums: dict[Window, np.ndarray]  # each square's total, by sample
    novelty: Counter[tuple[int, float | None]]
    area: float


@dataclass(frozen=True)
class WindowJob:
    model: Sampler | ModelRecipe
    dataset: Dataset
    samples: int
    seed: int
    whole_numbers: bool
    dtype: str
    quantiles: tuple[float, ...] | None = None  # if given, the bands are the mean and these

    def window(self, window: Window, totals: dict[Window, np.ndarray] | None = None, keep: bool = True) -> Generated:
        """`totals` are what each square must add up to."""
        generator = _opened(self.model) if isinstance(self.model, ModelRecipe) else self.model
        side, grid = square_side(generator), self.dataset.grid
        native = generator.network if isinstance(generator.network, NativeNetwork) else None
        rim = native.margin if native else side
        covered = Window(
            window.row, window.column, -(-window.height // side) * side, -(-window.width // side) * side
        ).grown(rim)
        scene = self.dataset.read(covered, with_target=False)

        def part(wanted: Window) -> Scene:
            return scene[None, ..., *wanted.within(covered)]

        bands, sums = None, {}
        for square in window.squares(side):
            square = (square.overlap(grid.whole) or square) if native else square
            here = part(square)
            if not here.inside.any():
                continue
            if native:
                condition = encode(generator.card, part(square.grown(rim)), self.dataset.names)
                values = native.inference.run_placed(condition, square, self.seed, self.samples)
            else:
                run_in = inward(square, (grid.height, grid.width))
                seed = int(np.random.SeedSequence([self.seed, square.row, square.column]).generate_state(1)[0])
                drawn = generator.samples(generator.rates(part(run_in), self.dataset.names, seed, self.samples), seed)[
                    :, 0
                ]
                values = np.zeros_like(drawn)
                paste(np.maximum(drawn, 0), run_in, values, square)
            values *= here.inside & ~here.forbidden
            sums[square] = values.sum((1, 2, 3), float)
            if keep:
                values = self._finished(values, totals[square] if totals else None)
                if bands is None:
                    bands = np.full((len(values), window.height, window.width), NODATA, self.dtype)
                paste(np.where(here.inside, values, NODATA), square, bands, window)
        core = part(window)[0]
        return Generated(
            bands,
            sums,
            count_novelty(generator.card, core, self.dataset.names),
            float(core.area[core.inside].sum(dtype=float)),
        )

    def _finished(self, values: np.ndarray, totals: np.ndarray | None) -> np.ndarray:
        if totals is not None:
            values = rescaled(values.reshape(len(values), -1), totals, self.whole_numbers).reshape(values.shape)
        if self.quantiles is not None:
            values = np.concatenate([values.mean(0, keepdims=True), np.quantile(values, self.quantiles, 0)])
        return values.reshape(-1, *values.shape[-2:])

    def portable(self, factory: str | None) -> "WindowJob":
        """Without what a worker has no use for or cannot be sent."""
        model = self.model
        if isinstance(model, Sampler) and not isinstance(model.network, NativeNetwork) and model.path:
            model = ModelRecipe(model.path.absolute(), model.card, factory, model.fingerprint)
        return replace(self, model=model, dataset=replace(self.dataset, observed=None))


def rescaled(values: np.ndarray, totals: np.ndarray, whole_numbers: bool) -> np.ndarray:
    """Each row scaled to its total. Rounding the running sum keeps counts whole, zeros zero and the total exact."""
    sums = values.sum(1, float, keepdims=True)
    scaled = values * (totals[:, None] / np.where(sums > 0, sums, 1))
    return np.diff(np.rint(scaled.cumsum(1)), prepend=0) if whole_numbers else scaled
