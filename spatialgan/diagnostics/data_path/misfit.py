"""How far an output is from the data, as one number by which cards are ranked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spatialgan.diagnostics.conditioning.sweep import judged_output
from spatialgan.diagnostics.ensemble import halves_of
from spatialgan.diagnostics.evaluation import Evaluation, ObservedBand
from spatialgan.stats.arithmetic import ratio

NOISE_WEIGHT = 0.02  # the product of two wild outputs can be very low by chance
LARGEST_LEVEL = 3.0
MOST_COVARIATES = 3


@dataclass(frozen=True)
class Misfit:
    shortfall: float  # the share of what the baseline explains of the data that the model does not
    level: float  # the log of the total's ratio, or a bias
    spill: float  # the same as the shortfall, for output on forbidden cells
    dependence: float  # how closely the output goes with the covariates, rightly or not
    noise: float
    score: float
    errors: np.ndarray  # by scored cell


@dataclass(frozen=True, eq=False)
class Comparison:
    """Some of the evaluation's cells, on which cards are compared."""

    evaluation: Evaluation
    masks: bool

    @cached_property
    def bands(self) -> list[ObservedBand]:
        return list({band.fit.index: band for band in self.evaluation.bands}.values())

    @cached_property
    def _errors(self) -> list[tuple[np.ndarray, float, float]]:
        """For each band: the cells' weights, the baseline's error, and what it saves on a constant's."""
        measured = []
        for band in self.bands:
            weights = ratio(1, band.yardstick * band.typical) / len(band.observed)
            of_baseline, of_constant = (weights @ np.square(band.observed - fit) for fit in (band.expected, band.mean))
            measured.append((weights, of_baseline, max(of_constant - of_baseline, 0.05 * of_baseline, 1e-9)))
        return measured

    @cached_property
    def _forbidden(self) -> np.ndarray:
        tiles = self.evaluation.tiles
        return tiles.forbidden & tiles.inside & self.evaluation.owned & (not self.masks)

    def misfit(self, rates: np.ndarray) -> Misfit:
        """`rates` has two members or more. The product of two halves' errors leaves the model's own noise out."""
        evaluation, thresholds = self.evaluation, self.evaluation.thresholds
        judged, explained = judged_output(evaluation, rates), sum(saved for *_, saved in self._errors)
        errors, levels, shortfall, spill, dependence, noise = (
            np.zeros(len(self.bands[0].observed)),
            [],
            0.0,
            0.0,
            0.0,
            0.0,
        )
        for band, (weights, of_baseline, _) in zip(self.bands, self._errors, strict=True):
            maps, target = band.of(judged), band.fit.target
            halves = halves_of(evaluation.flat(maps))
            own = halves.mean()
            levels.append(float(target.bias(own, band.observed.mean(), band.typical)))
            halves = target.levelled(halves, own, band.observed.mean())
            apart = weights @ np.square(halves[0] - halves[1])
            errors += weights * (halves - band.observed).prod(0) / explained
            shortfall, noise = shortfall - of_baseline / explained, noise + apart / explained
            if target.adds_up and self._forbidden.any():
                spilled = ratio(maps[:, self._forbidden].mean(), own)
                spill += float(np.minimum(spilled, 1)) * self._forbidden.sum() / len(errors) / explained
            dependence += self._dependence(halves.mean(0), band)
        level = max(levels, key=abs)
        shortfall += errors.sum()
        level_term = (
            thresholds.fix_level_weight
            * min(np.log1p(abs(level)) if abs(level) > 1 else abs(level) * np.log(2), LARGEST_LEVEL) ** 2
            / np.log(2) ** 2
        )
        score = max(shortfall, -1) + spill + level_term + NOISE_WEIGHT * noise
        return Misfit(shortfall, level, spill, dependence, noise, float(np.nan_to_num(score, nan=np.inf)), errors)

    def _dependence(self, output: np.ndarray, band: ObservedBand) -> float:
        relevance, centred = self.evaluation.baseline.relevance[band.fit], output - output.mean()
        strongest = sorted(range(len(relevance)), key=lambda at: -relevance[at].effect)[:MOST_COVARIATES]
        by_level = (
            ratio(np.square(np.bincount(levels, centred)), np.bincount(levels)).sum()
            for levels in (self.evaluation.levels[at] for at in strongest)
        )
        return float(ratio(sum(by_level), centred @ centred))
