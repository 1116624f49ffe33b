"""Running the measurements that the verdict rests on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spatialgan.diagnostics.article import article_tests, whole_tile_sweep
from spatialgan.diagnostics.ground import Ground
from spatialgan.diagnostics.noise import NoiseUse, measure_noise
from spatialgan.diagnostics.rare import rare_classes
from spatialgan.diagnostics.reference import relevance_of
from spatialgan.diagnostics.response import measure_response
from spatialgan.diagnostics.rules import (
    CovariateFinding,
    judge_condition,
    judge_covariate,
    judge_noise,
    judge_overall,
    vote_of,
)
from spatialgan.diagnostics.sweep import measure_sweep
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import Verdict
from spatialgan.errors import ModelError
from spatialgan.models.encoding import covariate_index
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.stats.arithmetic import NAN


class Conditioning(Result):
    """Use of the condition and use of the noise, each with its own verdict."""

    verdict: Verdict
    condition_verdict: Verdict
    noise_verdict: Verdict
    noise_evidence: str
    covariates: tuple[CovariateFinding, ...]
    noise: NoiseUse
    held_out: bool
    cells: int
    blocks: int

    @property
    def leading(self) -> CovariateFinding:
        """The covariate that best shows the verdict."""
        shown = {self.condition_verdict, "flat"} if self.condition_verdict == "weak" else {self.condition_verdict}
        return max(
            self.covariates, key=lambda finding: (finding.verdict in shown, finding.votes == "yes", finding.effect)
        )

    @property
    def gain(self) -> float:
        return mean_gain([(each.response.gain, each.effect) for each in self.covariates if each.votes != "no"])


def mean_gain(voters: Sequence[tuple[float, float]]) -> float:
    """The voters' (gain, effect) pairs as one gain, averaged by how much each matters."""
    gains, effects = np.reshape(voters, (-1, 2)).T
    return float(np.average(gains, weights=effects)) if voters else NAN


@dataclass(frozen=True)
class Trial:
    """A model's output over some ground, and what it shows."""

    generator: Sampler
    ground: Ground
    rates: np.ndarray  # before the mask: (draws, tiles, attributes, rows, columns)
    conditioning: Conditioning


def run_trial(
    generator: Sampler,
    ground: Ground,
    seed: int,
    thresholds: Thresholds,
    progress: Progress = no_progress,
    earlier: Trial | None = None,
) -> Trial:
    """`earlier` is a trial of the same model on other ground, whose runs are used again where they fit."""
    dataset, reference = ground.dataset, ground.reference
    progress(0.05, "Generating over real tiles")
    same_tiles = earlier is not None and earlier.ground.windows == ground.windows
    rates = earlier.rates if earlier and same_tiles else ground.run(generator, seed, thresholds.draws)
    if dataset.target and rates.shape[2] not in (1, len(dataset.bands)):
        raise ModelError(f"The model gives {rates.shape[2]} bands, and the target has {len(dataset.bands)}.")
    totals = rates[:, :, 0] if rates.shape[2] == 1 else rates.sum(2)
    halves = ground.halves(totals)

    findings = []
    for band, covariate in enumerate(dataset.covariates):
        progress(0.3 + 0.4 * band / len(dataset.covariates), f"Sweeping {covariate.name}")
        response = measure_response(ground, band, halves, seed, thresholds)
        known = earlier.conditioning.covariates[band] if earlier else None
        sweep = known.sweep if known else measure_sweep(generator, ground, band, seed)
        whole_tile = known.article.whole_tile if known else whole_tile_sweep(generator, ground, band, seed)
        relevance = relevance_of(dataset, band, thresholds)
        is_input = any(covariate_index(spec.covariate, dataset.names) == band for spec in generator.card.inputs)
        vote = vote_of(relevance, thresholds) if is_input else "no"
        verdict, evidence = judge_covariate(response, sweep, vote, thresholds)
        findings.append(
            CovariateFinding(
                name=covariate.name,
                categorical=covariate.categorical,
                verdict=verdict,
                evidence=evidence if is_input else "It is not among the model's inputs, so it does not vote.",
                votes=vote,
                relevance=relevance,
                response=response,
                sweep=sweep,
                article=article_tests(whole_tile, sweep, response, thresholds),
                rare_classes=rare_classes(response, len(ground.blocks), thresholds) if covariate.categorical else (),
                judged_at=dataset.grid.length(reference.native[band]),
            )
        )
    noise = measure_noise(ground, totals, generator.card.output.kind == "rate", seed, thresholds)
    noise_verdict, noise_evidence = judge_noise(noise, thresholds)
    condition_verdict = judge_condition(findings)
    conditioning = Conditioning(
        verdict=judge_overall(condition_verdict, noise_verdict, any(each.votes != "no" for each in findings)),
        condition_verdict=condition_verdict,
        noise_verdict=noise_verdict,
        noise_evidence=noise_evidence,
        covariates=tuple(findings),
        noise=noise,
        held_out=ground.held_out,
        cells=len(ground.blocks),
        blocks=ground.block_count,
    )
    return Trial(generator, ground, rates, conditioning)
