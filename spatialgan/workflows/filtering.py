"""The other way to keep houses out of the lake: generate with no condition, and reject the bad samples."""

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.ensemble import run_over
from spatialgan.diagnostics.evaluation import evaluation_for
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result
from spatialgan.stats.arithmetic import NAN

SIDES = (4, 8, 16, 32, 64)
DRAWS, MOST_TILES = 32, 36
EMPTIEST_SHARE = 0.05
FEWEST_ACCEPTED = 100  # fewer say nothing of the distortion


class Filtered(Result):
    """The same for samples of one size."""

    size: str  # their side, in words
    tried: int  # how many were drawn
    acceptance: float  # the share that obeys the rule
    distortion: float  # the accepted samples' mean on allowed cells, over that of all samples


class Filtering(Result):
    """Keeping only those samples of an unconditional model that obey a rule."""

    rule: str  # in words
    by_size: tuple[Filtered, ...]  # for samples of rising size

    @property
    def finding(self) -> str:
        if not self.by_size:
            return "No square holds both banned and allowed cells, so filtering was not measured."
        finding = f"The rule '{self.rule}' accepts " + " and ".join(
            f"{each.acceptance:.1%} of the samples that are {each.size} wide"
            for each in (self.by_size[0], self.by_size[-1])
        )
        kept = [each for each in self.by_size if each.acceptance > 0 and each.distortion >= 0]
        distortion = (
            f" At {kept[0].size}, those hold {kept[0].distortion:.0%} of the usual amount on their allowed cells."
            if kept
            else ""
        )
        return f"{finding}.{distortion}"


def measure_filtering(sampler: Sampler, dataset: Dataset, seed: int = 0) -> Filtering:
    """Over the squares that hold both banned and allowed cells."""
    evaluation = evaluation_for(dataset, sampler.card.shape, most_tiles=MOST_TILES)
    banned, rule = evaluation.tiles.forbidden & evaluation.tiles.inside & evaluation.owned, "nothing on forbidden cells"
    if not banned.any():
        banned = evaluation.scored & (
            evaluation.bands[0].expected_map <= np.quantile(evaluation.bands[0].expected, EMPTIEST_SHARE)
        )
        rule = f"nothing on the {EMPTIEST_SHARE:.0%} of cells where least is expected, since no cell is forbidden"
    allowed = evaluation.scored & ~banned
    samples = sampler.samples(run_over(sampler, evaluation, seed, DRAWS), seed).sum(2)
    by_size = []
    for side in SIDES:
        mixed = (block_sum(banned * 1, side) > 0) & (block_sum(allowed * 1, side) > 0)
        accepted = block_sum(samples * banned, side)[:, mixed] == 0
        amounts = block_sum(samples * allowed, side)[:, mixed]
        usual = (amounts.mean(0) * accepted).sum()
        if mixed.any():
            distortion = float(amounts[accepted].sum() / usual) if usual and accepted.sum() >= FEWEST_ACCEPTED else NAN
            by_size.append(
                Filtered(
                    size=dataset.grid.length(side),
                    tried=accepted.size,
                    acceptance=float(accepted.mean()),
                    distortion=distortion,
                )
            )
    return Filtering(rule=rule, by_size=tuple(by_size))
