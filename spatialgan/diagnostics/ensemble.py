"""A model's samples over real tiles, beside the observed values: all that most diagnostics need."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Target
from spatialgan.diagnostics.baseline import BandFit, judged_values
from spatialgan.diagnostics.evaluation import Evaluation, ObservedBand
from spatialgan.diagnostics.findings import Finding, Severity, judge
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.errors import ModelError
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, no_progress
from spatialgan.stats.arithmetic import ratio, sums_by
from spatialgan.stats.resampling import Blocks, Estimate

CELLS_PER_CALL = 65_536


@dataclass(frozen=True)
class Budget:
    """The time that is left for running a model."""

    deadline: float = math.inf
    seconds_per_tile: float = 0.0
    refused: list[int] = field(default_factory=list)  # each run that did not fit, in tiles

    def affords(self, tiles: int) -> bool:
        fits = time.monotonic() + tiles * self.seconds_per_tile < self.deadline
        self.refused.extend([tiles] * (not fits))
        return fits


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Arrays are (members, tiles, bands, rows, columns), in physical values."""

    evaluation: Evaluation
    rates: np.ndarray  # before any mask or Poisson draw
    samples: np.ndarray  # as a user gets them
    seed: int
    sampler: Sampler | None = None
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def draw(
        cls, sampler: Sampler, evaluation: Evaluation, seed: int, members: int, progress: Progress = no_progress
    ) -> "Ensemble":
        rates = run_over(sampler, evaluation, seed, members, progress)
        return cls(evaluation, rates, sampler.samples(sampler.masked(rates, evaluation.tiles), seed), seed, sampler)

    @property
    def dataset(self) -> Dataset:
        return self.evaluation.dataset

    @property
    def thresholds(self) -> Thresholds:
        return self.evaluation.thresholds

    @property
    def members(self) -> int:
        return len(self.rates)

    @property
    def draws_counts(self) -> bool:
        return self.sampler is not None and self.sampler.card.output.kind == "rate"

    def over(self, evaluation: Evaluation) -> "Ensemble":
        """The same tiles, scored on other cells."""
        return replace(self, evaluation=evaluation)

    @cached_property
    def bands(self) -> list["Band"]:
        evaluation, target = self.evaluation, self.dataset.target
        if target is None:
            return []
        rates = judged_values(target, self.rates, evaluation.summed)
        samples = judged_values(target, self.samples, evaluation.summed)
        return [Band(self, data, data.of(rates), data.of(samples)) for data in evaluation.bands]

    def bands_of(self, view: "View") -> list["Band"]:
        """One for each of the target's. With "detail", what is added to a coarse copy stands in where there is one."""
        chosen = {band.fit.index: band for band in self.bands if view == "detail" or not band.fit.detail_of}
        return list(chosen.values())


def run_over(
    sampler: Sampler, evaluation: Evaluation, seed: int, members: int, progress: Progress = no_progress
) -> np.ndarray:
    """A model's output over the evaluation's tiles, before any mask or Poisson draw."""
    dataset, margin = evaluation.dataset, sampler.network.margin
    tiles, size = evaluation.with_margin(margin), max(1, CELLS_PER_CALL // evaluation.scored[0].size)
    parts = []
    for start in range(0, len(evaluation.places), size):
        progress(start / len(evaluation.places), f"Generating tile {start + 1} of {len(evaluation.places)}")
        own_seed = int(np.random.SeedSequence([seed, start]).generate_state(1)[0])
        parts.append(sampler.rates(tiles[start : start + size], dataset.names, own_seed, members, margin))
    rates = np.concatenate(parts, 1)
    return dataset.target.physical(rates) if dataset.target else rates


def halves_of(members: np.ndarray) -> np.ndarray:
    return np.stack([half.mean(0, dtype=float) for half in (members[::2], members[len(members) > 1 :: 2])])


def is_summed(dataset: Dataset, bands: int) -> bool:
    """Whether a model with this many bands stands for the sum of the target's."""
    if not dataset.target or bands == len(dataset.bands):
        return False
    if bands == 1 and dataset.target.adds_up:
        return True
    raise ModelError(f"The model gives {bands} band(s), and the target has {len(dataset.bands)}.")


@dataclass(frozen=True, eq=False)
class Band:
    """One judged band of an ensemble. Maps are (members, tiles, rows, columns); other arrays list the scored cells."""

    ensemble: Ensemble
    data: ObservedBand
    rate_maps: np.ndarray
    sample_maps: np.ndarray

    @property
    def evaluation(self) -> Evaluation:
        return self.ensemble.evaluation

    @property
    def thresholds(self) -> Thresholds:
        return self.ensemble.thresholds

    @property
    def blocks(self) -> Blocks:
        return self.evaluation.blocks

    @property
    def fit(self) -> BandFit:
        return self.data.fit

    @property
    def target(self) -> Target:
        return self.fit.target

    @property
    def name(self) -> str | None:
        return self.fit.name if len(self.ensemble.bands_of("whole")) > 1 or self.fit.detail_of else None

    @cached_property
    def halves(self) -> np.ndarray:
        """(2, scored cells): the mean of each half of the members, whose noise is independent if there are two."""
        return halves_of(self.evaluation.flat(self.rate_maps))

    @cached_property
    def own_mean_map(self) -> np.ndarray:
        return self.rate_maps.mean(0, dtype=float)

    @cached_property
    def own_level(self) -> float:
        return float(self.blocks.mean(self.evaluation.flat(self.own_mean_map)))

    def levelled(self, values: np.ndarray) -> np.ndarray:
        """At the data's overall level, since a wrong level is one diagnostic's business and must not upset the rest."""
        return self.target.levelled(values, self.own_level, self.data.mean)

    @cached_property
    def mean_map(self) -> np.ndarray:
        return self.levelled(self.own_mean_map)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.evaluation.flat(self.mean_map)

    @cached_property
    def residual(self) -> np.ndarray:
        return self.data.observed - self.mean

    @cached_property
    def fields(self) -> np.ndarray:
        """The observed map and then each sample's."""
        return np.concatenate([self.data.observed_map[None], self.sample_maps])

    @cached_property
    def anomalies(self) -> np.ndarray:
        """(1 + members, scored cells): each of `fields`, less its own mean among the cells that are like it."""
        data, base = self.data, self.target.stabilised(self.data.expected)
        values = self.target.stabilised(self.evaluation.flat(self.fields)) - base.astype(np.float32)
        count = data.strata.max() + 1
        means = ratio(sums_by(data.strata, count, values), np.bincount(data.strata, minlength=count))
        return values - means.astype(np.float32)[:, data.strata]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.precision * self.blocks.weights

    def coefficients(self, values: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Weighted least squares of (..., cells) on (directions, cells)."""
        weighted = directions * self.weights
        gram = weighted @ directions.T
        sizes = np.sqrt(gram.diagonal())
        inverse = np.linalg.pinv(ratio(gram, np.outer(sizes, sizes)), 1e-8, hermitian=True)
        return ratio(ratio(values @ weighted.T, sizes) @ inverse, sizes)

    def beyond(self, values: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return values - self.coefficients(values, directions) @ directions

    def slopes(self, values: np.ndarray, directions: np.ndarray, controls: np.ndarray) -> Estimate:
        """The slope of `values` on each of (directions, cells) in turn, beyond what the controls explain."""
        left, sums = self.beyond(values, controls) * self.data.precision, []
        for direction, parts in zip(directions, self.coefficients(directions, controls), strict=True):
            own = direction - parts @ controls
            sums.append(self.blocks.sums(own * left, own * own * self.data.precision))
        return self.blocks.jackknife(ratio, np.stack(sums, 1))

    def repair(self, *directions: np.ndarray) -> float:
        """How much of the error a least-squares step along these directions removes, in the data's own variances."""
        level = self.data.level[None]
        return self.saved(
            self.beyond(self.residual, level), self.beyond(self.residual, np.vstack([level, *directions]))
        )

    def stretch_repair(self, sign: int) -> float:
        """As `repair`, for making the whole response stronger (1) or weaker (-1), beyond the baseline too."""
        gains = self.data.gains
        halves = self.beyond(self.levelled(self.halves), gains)
        steady = self.weights @ (halves[0] * halves[1])
        pull = self.weights @ (self.beyond(self.data.observed, gains) * halves.mean(0)) - steady
        # Most of a pattern that is all but noise would be stretched without limit.
        removed = max(sign * pull, 0) ** 2 / max(steady, 0.1 * self.weights @ np.square(halves.mean(0)), 1e-30)
        return self.repair(*gains[1:]) + float(removed / self.blocks.weights.sum())

    def saved(self, before: np.ndarray, after: np.ndarray) -> float:
        return float(self.blocks.mean(self.data.precision * (np.square(before) - np.square(after))))

    def lost_share(self, part: np.ndarray) -> tuple[Estimate, float]:
        """How much of one part of the baseline the model lacks: compared with the data, and with the baseline."""
        controls = self.data.gains
        beyond_baseline = self.coefficients(-self.mean, np.vstack([part, controls]))[0]
        return self.slopes(self.residual, part[None], controls)[0], float(beyond_baseline)

    def judge(
        self, deviations: Estimate, tolerance: np.ndarray | float, tries: int = 1, two_sided: bool = True
    ) -> tuple[Severity, int]:
        return judge(deviations, tolerance, self.thresholds, tries * len(self.ensemble.bands), two_sided)


Need = Literal["observations", "members", "sampler"]
View = Literal["whole", "detail"]

# What a fault in the mean, or one in the values' spread, would also bring about.
TEXTURE = ("histogram", "calibration", "clustering", "correlation", "no-skill", "distinguishable")
PLACEMENT = (
    *("inverted", "unrelated", "flat", "exaggerated", "weak", "blurred", "tile-normalised", "missed-effect"),
    *("coarse-mismatch", "forbidden", "total", *TEXTURE),
)
EVERYTHING = (*PLACEMENT, "collapsed", "few-modes", "shifted", "tile-edges", "nodata-edges", "checkerboard")


@dataclass(frozen=True)
class Diagnostic:
    """One question about a model. `measure` takes each `Band` of a view, or with no view the `Ensemble`."""

    kind: str
    question: str
    measure: Callable[[Any], Finding | None]
    cause: str
    remedy: str
    needs: Sequence[Need] = ("observations",)
    view: View | None = "whole"
    held_out: bool = False  # training cells would flatter the model, so they are left out where that is possible
    explains: Sequence[str] = ()
    last_resort: bool = False  # it is asked only if nothing else is wrong
