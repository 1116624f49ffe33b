"""The fixed-noise sweep: set one covariate in part of a real tile, and see what the output does."""

from dataclasses import replace

import numpy as np

from spatialgan.data.scene import Scene
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.response import centred, log_amplitude, product
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN, ratio

SWEPT_CELLS = 16_384


class Sweep(Result):
    labels: tuple[str, ...]
    values: tuple[float, ...]
    generated: tuple[float, ...]  # mean per edited cell
    movement: float
    expected: tuple[float, ...] | None = None  # the same edit on the baseline
    gain: float = NAN
    amplitude: float = NAN
    log_amplitude: float = NAN

    def furthest_from(self, mean: float) -> str:
        """The level that should change a place with this mean the most."""
        return self.labels[np.abs(np.subtract(self.expected or self.generated, mean)).argmax()]

    def finding(self, covariate: str) -> str:
        def span(means: tuple[float, ...]) -> str:
            return " to ".join(f"{mean:,.0f}" if mean >= 10 else f"{mean:.2g}" for mean in (min(means), max(means)))

        moved = f"Changing {covariate} moves this tile from {span(self.generated)} per cell"
        return f"{moved}; the data suggests {span(self.expected)}." if self.expected else f"{moved}."


def middle_square(side: int) -> np.ndarray:
    """The part of a tile that is edited. The rest stays real, which normalisation layers need."""
    square = np.zeros((side, side), bool)
    square[side // 4 : side - side // 4, side // 4 : side - side // 4] = True
    return square


def edited(tiles: Scene, band: int, value: float, where: np.ndarray) -> Scene:
    covariates = tiles.covariates.copy()
    cells = covariates[..., band, :, :]
    cells[where & np.isfinite(cells)] = value
    return replace(tiles, covariates=covariates)


def sweep_tiles(ground: Ground) -> Scene:
    return ground.dataset.study.mosaic.tiles([ground.windows[index] for index in ground.typical_tiles(SWEPT_CELLS)])


def swept_outputs(
    generator: Sampler, ground: Ground, band: int, seed: int, tiles: Scene, where: np.ndarray
) -> np.ndarray:
    """(levels, tiles, rows, columns) totals, with the cells `where` set to each level in turn."""
    values = ground.reference.levels[band].values
    runs = [generator.rates(edited(tiles, band, value, where), ground.dataset.names, seed) for value in values]
    return np.stack(runs)[:, 0].sum(2, dtype=float)


def measure_sweep(generator: Sampler, ground: Ground, band: int, seed: int, tiles: Scene | None = None) -> Sweep:
    """Forbidden cells are left out of every mean, so that a hard mask cannot pass for a response."""
    levels, baseline = ground.reference.levels[band], ground.reference.baseline
    tiles = tiles or sweep_tiles(ground)
    middle = middle_square(generator.card.tile)

    swept = swept_outputs(generator, ground, band, seed, tiles, middle)
    measured = tiles.allowed & middle
    in_middle, in_tile = ((swept * cells).sum((2, 3)).T for cells in (measured, tiles.allowed))
    shares = np.bincount(ground.levels[band], ground.area, len(levels)) / ground.area.sum()

    def movement_of(sums: np.ndarray, mean_sums: np.ndarray) -> float:
        """Tile by tile, so that opposite reactions do not cancel."""
        return float(
            ratio(np.sqrt(np.square(sums - (sums @ shares)[:, None]) @ shares).sum(), (mean_sums @ shares).sum())
        )

    # A reaction that shows up elsewhere in the tile is a reaction too.
    movement = max(movement_of(in_middle, in_middle), movement_of(in_tile, in_middle))
    sweep = Sweep(
        labels=levels.labels,
        values=tuple(levels.values),
        generated=tuple(ratio(in_middle.sum(0), measured.sum())),
        movement=movement,
    )
    if baseline is None or not measured.any():
        return sweep
    expected = baseline.swept(band, levels.values, tiles, measured)
    o, g = (centred(curve * shares, shares) for curve in (expected, np.array(sweep.generated)))
    square = product(o, o, shares)
    gain, amplitude = float(ratio(product(g, o, shares), square)), float(ratio(movement, np.sqrt(square)))
    measured_against = {"expected": tuple(expected.tolist()), "gain": gain, "amplitude": amplitude}
    return sweep.model_copy(update=measured_against | {"log_amplitude": log_amplitude(o, g, shares)})
