"""Generating one window. Everything is worked out on a fixed lattice of squares, so windows cannot show."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Categorical
from spatialgan.data.tiles import Tile
from spatialgan.data.windows import Window, paste
from spatialgan.diagnostics.novelty import count_novelty
from spatialgan.generation.blending import SPARE_DRAWS, Steps, joined, overlapping_tiles
from spatialgan.generation.output import Output
from spatialgan.generation.totals import NO_ZONE, Tally, meet_shares, rounded, tally
from spatialgan.models.card import Card
from spatialgan.models.encoding import decode
from spatialgan.models.loading import load_model
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler

if TYPE_CHECKING:
    from spatialgan.generation.zones import Zones

SQUARE = 256
TILE_NOISE, BLENDING, POISSON, ROUNDING = range(4)  # each use of the seed has a stream of its own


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


@dataclass
class Account:
    """What went by, for the totals and the notes."""

    totals: np.ndarray  # by sample
    cells: int = 0  # that hold a value
    area: float = 0.0
    cut_off: float = 0.0  # the sum of the negative counts that were written as 0
    novelty: Counter = field(default_factory=Counter)
    steps: Steps = field(default_factory=Steps)
    remarks: tuple[str, ...] = ()  # the readers', which only the worker that met the cells has

    def add(self, other: "Account") -> None:
        self.totals += other.totals
        self.cells += other.cells
        self.area += other.area
        self.cut_off += other.cut_off
        self.novelty += other.novelty
        self.steps.add(other.steps)
        self.remarks = tuple(dict.fromkeys((*self.remarks, *other.remarks)))


class _Canvas:
    """One window of one scene, with the covariates around it, on which squares are drawn."""

    def __init__(self, job: "WindowJob", window: Window, scene: int) -> None:
        self.job, self.scene, self.account = job, scene, Account(np.zeros(job.output.samples))
        self.sampler = _opened(job.model) if isinstance(job.model, ModelRecipe) else job.model
        self.squares = [square.overlap(window) or square for square in window.squares(SQUARE)]
        self.tiles: list[Tile] = []
        self.covered = window.grown(self.sampler.network.margin)
        if not self.sampler.network.margin:
            multiple = math.lcm(*(spec.factor for spec in self.sampler.card.inputs))
            self.tiles = list(overlapping_tiles(window, self.sampler.card.shape, job.dataset.grid.whole, multiple))
            first, last = self.tiles[0].window, self.tiles[-1].window
            self.covered = first._replace(
                height=last.row + last.height - first.row, width=last.column + last.width - first.column
            )
        self.cells = job.dataset.read(self.covered, scene, with_target=False)
        self._drawn: dict[Tile, np.ndarray] = {}

    def part(self, window: Window) -> Scene:
        return self.cells[..., *window.within(self.covered)]

    def allowed(self, square: Window) -> np.ndarray:
        """The cells that may hold something."""
        allowed, zones = self.part(square).allowed, self.job.zones
        return allowed & ~zones.closed(square, allowed, self.job.dataset, self.scene) if zones else allowed

    def seed(self, use: int, place: Window) -> list[int]:
        return [self.job.seed, use, self.scene, place.row, place.column]

    def draw(self, square: Window) -> np.ndarray:
        """(samples, bands, rows, columns), before any mask."""
        job, sampler, output = self.job, self.sampler, self.job.output
        if isinstance(sampler.network, NativeNetwork) and not self.tiles:
            condition = sampler.condition(self.part(square.grown(sampler.network.margin))[None], job.dataset.names)
            seed = job.seed + (self.scene << 32)
            raw = sampler.network.inference.run_placed(condition, square, seed, output.samples)
            return decode(sampler.card.output, raw)
        rates = joined(
            square,
            [tile for tile in self.tiles if tile.owned.overlap(square)],
            self._draws_of,
            self.part(square).inside,
            isinstance(output.target, Categorical),
            np.random.default_rng(self.seed(BLENDING, square)),
            self.account.steps,
        )
        rates = np.broadcast_to(rates[: output.samples], (output.samples, *rates.shape[1:]))
        values = sampler.samples(rates, self.seed(POISSON, square))
        possible = output.target.physical(values)
        self.account.cut_off += float((possible - values)[..., self.part(square).allowed].sum(dtype=float))
        return possible

    def _draws_of(self, tile: Tile) -> np.ndarray:
        if tile not in self._drawn:
            output, dataset = self.job.output, self.job.dataset
            blended = tile.owned != dataset.grid.whole and not isinstance(output.target, Categorical)
            draws = output.samples + SPARE_DRAWS * blended if output.noisy else 1
            seed = int(np.random.SeedSequence(self.seed(TILE_NOISE, tile.owned)).generate_state(1)[0])
            self._drawn[tile] = self.sampler.rates(self.part(tile.window)[None], dataset.names, seed, draws)[:, 0]
        return self._drawn[tile]


@dataclass(frozen=True)
class WindowJob:
    model: Sampler | ModelRecipe
    factory: str | None
    dataset: Dataset
    output: Output
    seed: int
    zones: "Zones | None" = None
    rounds: bool = False  # the model gives fractions, and whole numbers are wanted

    def add_up(self, window: Window, scene: int) -> dict[Window, Tally]:
        canvas, tallies = _Canvas(self, window, scene), {}
        for square in canvas.squares:
            if (allowed := canvas.allowed(square)).any():
                tallies[square] = tally(*self._allowed_part(canvas.draw(square), square, allowed))
        return tallies

    def generate(
        self, window: Window, scene: int, shares: dict[Window, np.ndarray] | None = None
    ) -> tuple[np.ndarray, Account]:
        """(members, bands, rows, columns) as they are stored. `shares` are what each square must add up to."""
        canvas, output = _Canvas(self, window, scene), self.output
        account = canvas.account
        shape = (len(output.members), len(output.target.bands), window.height, window.width)
        members = np.full(shape, output.nodata, output.dtype)
        for square in canvas.squares:
            here = canvas.part(square)
            # Nothing is 0 for amounts and values, but 0 may be a class.
            written = here.allowed if isinstance(output.target, Categorical) else here.inside
            if not written.any():
                continue
            allowed = canvas.allowed(square)
            values = np.where(allowed, canvas.draw(square), np.float32(0))
            if (shares or self.rounds) and allowed.any():
                random = np.random.default_rng(canvas.seed(ROUNDING, square))
                amounts, zones = self._allowed_part(values, square, allowed)
                if shares:
                    amounts = meet_shares(amounts, zones, shares[square], output.whole_numbers, random)
                else:
                    amounts = rounded(amounts, random)
                values = values.astype(float)
                values[..., allowed] = amounts.reshape(*values.shape[:2], -1)
            account.totals += values.sum((1, 2, 3), float)
            account.cells += int(written.sum())
            if output.quantiles is not None:
                values = np.concatenate([values.mean(0, keepdims=True), np.quantile(values, output.quantiles, 0)])
            paste(np.where(written, values, output.nodata), square, members, window)
        core = canvas.part(window)
        account.novelty = count_novelty(canvas.sampler.card, core, self.dataset.names)
        account.area = float(core.area[core.inside].sum(dtype=float))
        account.remarks = self.dataset.notes
        return members, account

    def _allowed_part(self, values: np.ndarray, square: Window, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(samples, bands x cells) amounts, and the zone of each. With no zones, the grid is one."""
        zones = self.zones.of_cells(square)[allowed] if self.zones else np.full(allowed.sum(), NO_ZONE + 1)
        return values[..., allowed].reshape(len(values), -1), np.tile(zones, values.shape[1])

    def __getstate__(self) -> dict[str, Any]:
        """Without what a worker has no use for or cannot be sent."""
        model = self.model
        if isinstance(model, Sampler) and not model.native and model.path:
            model = ModelRecipe(model.path.absolute(), model.card, self.factory, model.fingerprint)
        return vars(self) | {"model": model, "dataset": replace(self.dataset, observed=None)}
