"""The shape: how the output follows the condition and the noise, as one row of the diagnosis table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spatialgan.diagnostics.conditioning.response import measure_response, response_alone
from spatialgan.diagnostics.conditioning.rules import (
    CovariateUse,
    Judgement,
    judge_condition,
    judge_covariate,
)
from spatialgan.diagnostics.conditioning.sweep import (
    SWEPT_CELLS,
    Sweep,
    article_tests,
    judged_output,
    measure_sweeps,
    stand_in_target,
    whole_tile_sweep,
)
from spatialgan.diagnostics.conditioning.votes import Vote, does_without, relevance_of, votes_of
from spatialgan.diagnostics.diversity.noise import NoiseUse, measure_noise, noise_alone
from spatialgan.diagnostics.ensemble import Band, Ensemble, halves_of
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, percent
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, Shape
from spatialgan.models.encoding import covariate_index
from spatialgan.records import Progress, Result, no_progress
from spatialgan.stats.arithmetic import NAN


class Conditioning(Result):
    """Use of the condition and use of the noise, each with its own shape."""

    shape: Shape  # of both together
    condition_shape: Shape  # leaving the noise aside
    uses: tuple[CovariateUse, ...]  # for each band, each covariate
    noise: NoiseUse  # how much it matters
    held_out: bool  # whether this is of cells that training never saw
    cells: int  # how many were scored
    blocks: int  # how many independent groups they make

    def _telling(self, use: CovariateUse) -> tuple[bool, bool, bool, float]:
        shown = {self.condition_shape, "flat"} if self.condition_shape == "weak" else {self.condition_shape}
        return use.shape in shown and use.votes != "no", use.shape in CONDITION_FAULTS, use.votes == "yes", use.effect

    @property
    def covariates(self) -> tuple[CovariateUse, ...]:
        """One for each covariate: the band that best shows the shape."""
        names = dict.fromkeys(use.name for use in self.uses)
        return tuple(max((use for use in self.uses if use.name == name), key=self._telling) for name in names)

    @property
    def leading(self) -> CovariateUse:
        """The covariate that best shows the shape."""
        return max(self.uses, key=self._telling)

    @property
    def gain(self) -> float:
        """The leading covariate's."""
        return self.leading.response.gain if self.leading.votes != "no" else NAN


class Swept(NamedTuple):
    sweeps: list[Sweep]  # by fit
    whole_tile: np.ndarray | None


def run_sweeps(ensemble: Ensemble, progress: Progress = no_progress, article: bool = True) -> list[Swept | None]:
    """By covariate; None where the model is not at hand, or the time budget does not reach."""
    sampler, evaluation, names = ensemble.sampler, ensemble.evaluation, ensemble.dataset.names
    swept: list[Swept | None] = []
    tiles = evaluation.typical_tiles(SWEPT_CELLS)
    all_levels = sum(map(len, evaluation.baseline.levels))
    roomy = ensemble.budget.affords(2 * all_levels * (len(tiles) + 1))
    for covariate, levels in enumerate(evaluation.baseline.levels):
        if sampler is None or not ensemble.budget.affords(len(levels)):
            swept.append(None)
            continue
        progress(covariate / len(names), f"Sweeping {names[covariate]}")
        chosen = evaluation.tiles[tiles if roomy else tiles[-1:]]
        whole = whole_tile_sweep(sampler, evaluation, covariate, ensemble.seed) if roomy and article else None
        swept.append(Swept(measure_sweeps(sampler, evaluation, covariate, ensemble.seed, chosen), whole))
    return swept


def measure_conditioning(ensemble: Ensemble, swept: list[Swept | None]) -> Conditioning:
    evaluation = ensemble.evaluation
    if ensemble.bands:
        uses: list[CovariateUse] = []
        for at, band in enumerate(ensemble.bands):
            # Where the output misses the coarse copy, its detail is mostly that miss.
            has_say = not band.fit.detail_of or judge_condition(uses[-len(swept) :]) not in CONDITION_FAULTS
            uses += _uses(ensemble, swept, band, at, has_say)
        noise = measure_noise(ensemble)
    else:
        uses = list(_uses(ensemble, swept, None, 0))
        noise = noise_alone(evaluation.flat(judged_output(evaluation, ensemble.rates)[:, :, 0]))
    shape = condition = judge_condition(uses)
    if condition not in CONDITION_FAULTS:
        collapsed = noise.shape == "collapsed" and any(use.votes != "no" for use in uses)
        shape = "collapsed" if collapsed else "healthy" if condition == noise.shape == "healthy" else "inconclusive"
    return Conditioning(
        shape=shape,
        condition_shape=condition,
        uses=tuple(uses),
        noise=noise,
        held_out=evaluation.held_out,
        cells=len(evaluation.blocks.numbers),
        blocks=evaluation.blocks.count,
    )


def _uses(
    ensemble: Ensemble, swept: list[Swept | None], band: Band | None, fit: int, has_say: bool = True
) -> Iterator[CovariateUse]:
    evaluation, dataset, thresholds = ensemble.evaluation, ensemble.dataset, ensemble.thresholds
    everything, sampler = range(len(dataset.covariates)), ensemble.sampler
    fed = {covariate_index(spec.covariate, dataset.names) for spec in sampler.card.inputs} if sampler else {*everything}
    relevances = [relevance_of(evaluation, band.fit, at) if band else None for at in everything]
    votes: list[Vote] = votes_of(band, fed) if band and has_say else ["no" for _ in everything]
    effects = [each.effect if each and vote != "no" else 0.0 for each, vote in zip(relevances, votes, strict=True)]
    main = [effect > 0 and effect >= thresholds.main_share * max(effects) for effect in effects]
    for at, (covariate, runs) in enumerate(zip(dataset.covariates, swept, strict=True)):
        if band:
            response = measure_response(band, at, max(1, sum(main)) * len(ensemble.bands))
        else:
            values = evaluation.flat(judged_output(evaluation, ensemble.rates)[:, :, 0])
            response = response_alone(evaluation, at, halves_of(values), *stand_in_target(values))
        sweep, article = runs.sweeps[fit] if runs else None, None
        if runs and sweep and runs.whole_tile is not None:
            article = article_tests(runs.whole_tile[:, band.fit.index if band else 0], sweep, response, thresholds)
        judgement = judge_covariate(response, sweep, votes[at], main[at], thresholds)
        if band and judgement.shape == "flat" and response.gain > thresholds.weak_gain and does_without(band, at):
            votes[at] = "no"
            judgement = Judgement(
                "inconclusive", "The model does without it, and leaves none of its effect unexplained."
            )
        if at not in fed:
            judgement = Judgement("inconclusive", "It is not among the model's inputs, so it does not vote.")
        yield CovariateUse(
            name=covariate.name,
            band=band.name if band else None,
            categorical=covariate.categorical,
            **judgement._asdict(),
            votes=votes[at],
            relevance=relevances[at],
            response=response,
            sweep=sweep,
            article=article,
            judged_at=dataset.grid.length(evaluation.baseline.native[at]),
            rare_classes=response.rare_classes(len(evaluation.blocks.numbers), thresholds)
            if covariate.categorical
            else (),
        )


HEADLINES = {
    "flat": "The output ignores {}.",
    "weak": "The output follows {} too little.",
    "inverted": "The output moves against {}.",
    "unrelated": "The output reacts to {}, but not as the data does.",
    "exaggerated": "The output overreacts to {}.",
}


def shape_findings(ensemble: Ensemble, conditioning: Conditioning) -> list[Finding]:
    """A fault or note for each covariate and band that has one, the most telling first; then the noise's finding."""
    bands = {band.name: band for band in ensemble.bands}
    findings = []
    for use in sorted(conditioning.uses, key=lambda use: (use is not conditioning.leading, -use.effect)):
        kind, response, band = use.leaning or use.shape, use.response, bands.get(use.band)
        if kind not in CONDITION_FAULTS or band is None or response.observed is None:
            continue
        observed, (low, high) = response.observed, percent(response.gain_interval)
        levelled = band.target.levelled(np.array(response.generated.mean), response.generated.overall, observed.overall)
        findings.append(
            Finding(
                kind=kind,
                severity="note" if use.leaning else "fault",
                summary=f"{HEADLINES[kind].format(use.name)} {use.evidence}",
                covariate=use.name,
                band=use.band,
                size=Size(value=percent(response.gain), low=low, high=high, unit="% of the observed response"),
                picture=Chart(
                    x_title="" if use.categorical else use.name,
                    y_title=band.target.axis_title,
                    labels=response.labels,
                    generated=Series(name="generated, at the observed overall level", values=tuple(levelled)),
                    reference=Series(name="observed", values=observed.mean, low=observed.low, high=observed.high),
                ),
                repair=band.stretch_repair(1 if kind == "weak" else -1),
            )
        )
    noise, target = conditioning.noise.finding, ensemble.dataset.target
    if target and not target.ordered:  # without noise, the likeliest class takes every cell
        noise = noise.model_copy(update={"ahead_of": ("weak", "exaggerated", "missed-effect")})
    return [*findings, noise]
