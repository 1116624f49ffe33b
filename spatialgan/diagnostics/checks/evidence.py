"""What the checks share: the samples, their result, and the test against a block-resampled envelope."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from spatialgan.diagnostics.blocks import resampling_weights
from spatialgan.diagnostics.conditioning import Trial
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import ratio


class Check(Result):
    """A pass or fail with the curve that shows it. `passed` is None where the check does not apply."""

    name: str
    summary: str
    passed: bool | None = None
    x_title: str = ""
    y_title: str = ""
    labels: tuple[str, ...] = ()
    generated: tuple[float, ...] = ()
    observed: tuple[float, ...] = ()
    low: tuple[float, ...] = ()  # the generated curve passes if it stays between these
    high: tuple[float, ...] = ()
    reference_name: str = "observed"


@dataclass(frozen=True)
class Envelope:
    generated: np.ndarray
    observed: np.ndarray
    reach: np.ndarray

    @property
    def passed(self) -> bool:
        return bool((np.abs(self.generated - self.observed) <= self.reach).all())

    @property
    def worst(self) -> int:
        return int(ratio(np.abs(self.generated - self.observed), self.reach).argmax())

    def shown(self, scale: Callable[[np.ndarray], np.ndarray] = np.asarray) -> dict[str, Any]:
        """The fields of a `Check`, taken back to the scale that people read."""
        curves = {"generated": self.generated, "observed": self.observed}
        curves |= {"low": self.observed - self.reach, "high": self.observed + self.reach}
        return {"passed": self.passed} | {name: tuple(scale(curve)) for name, curve in curves.items()}


@dataclass(frozen=True)
class Evidence:
    trial: Trial
    seed: int
    thresholds: Thresholds

    @property
    def ground(self) -> Ground:
        return self.trial.ground

    @cached_property
    def samples(self) -> np.ndarray:
        """(draws, tiles, attributes, rows, columns), after the model's own mask."""
        generator = self.trial.generator
        return generator.samples(generator.masked(self.trial.rates, self.ground.tiles), self.seed)

    @cached_property
    def fields(self) -> np.ndarray:
        """(1 + draws, tiles, rows, columns) totals, the observed ones first, and 0 where not scored."""
        return np.concatenate([self.ground.tiles.total[None], self.samples.sum(2)]) * self.ground.scored

    @cached_property
    def cells(self) -> np.ndarray:
        return self.ground.flat(self.fields)

    @cached_property
    def attribute_cells(self) -> np.ndarray:
        """(1 + draws, attributes, scored cells), for a model with as many bands as the target."""
        return self.ground.flat(np.concatenate([self.ground.tiles.target[None], self.samples]).swapaxes(1, 2))

    def envelope(
        self, sums: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], tolerance: np.ndarray | float
    ) -> Envelope:
        """Compare a curve that `statistic` makes from (1 + draws, terms, blocks) sums, at all its points at once.

        A point fails only if it is off by more than both the data's variation and the practical tolerance.
        """
        blocks, draws = sums.shape[-1], len(sums) - 1
        weights = resampling_weights(blocks, self.thresholds.resamples, self.seed)
        pooled = sums[1:].mean(0)
        differences = statistic(weights @ pooled.T) - statistic(weights @ sums[0].T)
        by_blocks = differences.std(0)
        # Resampling cannot show a rare clump that the data happens to lack, but the model's draws can.
        by_draws = statistic(sums[1:].sum(-1)).std(0, ddof=1) * np.sqrt(1 + 1 / draws)
        error = np.clip(by_draws, by_blocks, 1.5 * by_blocks)
        critical = special.stdtrit(max(blocks - 1, 1), 1 - self.thresholds.check_alpha / 2 / len(error))
        return Envelope(statistic(pooled.sum(-1)), statistic(sums[0].sum(-1)), np.maximum(critical * error, tolerance))
