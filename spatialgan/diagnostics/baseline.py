"""An additive Poisson regression of the target on the covariates: what a plain reading of the data expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spatialgan.data.levels import Levels
from spatialgan.data.scene import Scene

RIDGE = 0.05
ITERATIONS = 30


def position(levels: Levels, cells: np.ndarray) -> np.ndarray:
    """Where values lie among the levels, from 0 to len(levels) - 1, and a little beyond for the outer bins."""
    if levels.covariate.categorical or len(levels) < 2:
        return levels.of(cells).astype(np.float32)
    values = levels.values.astype(float)
    knots = [2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]]
    return np.interp(cells, knots, np.arange(-1, len(values) + 1)).astype(np.float32)


def basis(levels: Levels, cells: np.ndarray) -> np.ndarray:
    """(levels, cells): an indicator per class, or tents that join the levels with straight lines."""
    place = position(levels, cells)
    lower = np.clip(np.floor(place), 0, max(len(levels) - 2, 0)).astype(int)
    columns = np.zeros((len(levels) + 1, len(cells)), np.float32)
    columns[lower, np.arange(len(cells))] = 1 - (place - lower)
    columns[lower + 1, np.arange(len(cells))] = place - lower
    return columns[:-1]


def fit_poisson(design: np.ndarray, target: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients for a (terms, cells) design, and the fitted means. The target has mean 1."""

    def fitted(coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        linear = (coefficients.astype(np.float32) @ design).clip(-30, 30)
        means = area * np.exp(linear)
        return means, float(np.sum(means - target * linear, dtype=float) + RIDGE / 2 * coefficients @ coefficients)

    coefficients = np.zeros(len(design))
    means, loss = fitted(coefficients)
    for _ in range(ITERATIONS):
        curvature = ((design * means) @ design.T).astype(float) + RIDGE * np.eye(len(design))
        step = np.linalg.solve(curvature, design @ (target - means) - RIDGE * coefficients)
        for _ in range(20):
            new_means, new_loss = fitted(coefficients + step)
            if new_loss <= loss:
                break
            step /= 2
        settled = loss - new_loss < 1e-5 * len(target)
        coefficients, means, loss = coefficients + step, new_means, new_loss
        if settled:
            break
    return coefficients, means


@dataclass(frozen=True)
class Baseline:
    levels: Sequence[Levels]
    effects: Sequence[np.ndarray]  # log-scale, one per level
    mean: float

    def effect(self, band: int, cells: np.ndarray) -> np.ndarray:
        effects = self.effects[band]
        if len(effects) < 2:
            return np.full(cells.shape, effects[0])
        extended = [2 * effects[0] - effects[1], *effects, 2 * effects[-1] - effects[-2]]
        return np.interp(position(self.levels[band], cells), np.arange(-1, len(effects) + 1), extended)

    def predict(self, covariates: np.ndarray, area: np.ndarray) -> np.ndarray:
        """The expected target for (covariates, ...) values."""
        return self.mean * area * np.exp(sum(self.effect(band, cells) for band, cells in enumerate(covariates)))

    def swept(self, band: int, values: np.ndarray, tiles: Scene, where: np.ndarray) -> np.ndarray:
        """The expected mean over the cells `where`, with one covariate set to each of `values` in turn."""
        cells = tiles.covariates.swapaxes(0, 1)[:, where]
        rest = self.predict(cells, tiles.area[where]) / np.exp(self.effect(band, cells[band]))
        return rest.mean() * np.exp(self.effect(band, values))
