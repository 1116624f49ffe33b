"""A model's whole diagnosis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.advice import Advice, advise
from spatialgan.diagnostics.checks import Check, run_checks
from spatialgan.diagnostics.conditioning import Conditioning, Trial, run_trial
from spatialgan.diagnostics.datapath import DataPathFix, find_fix
from spatialgan.diagnostics.ground import Ground, all_ground, unseen_ground
from spatialgan.diagnostics.novelty import novelty_notes
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.diagnostics.verdicts import VERDICTS, Verdict
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.stats.arithmetic import one_blas_thread, ratio

FEWEST_HELD_OUT_BLOCKS, FEWEST_EFFECTIVE_CELLS = 12, 100
HIDDEN_SHARE = 0.1  # of the mean elsewhere


class Diagnosis(Result):
    model: str
    dataset: str
    verdict: Verdict
    evidence: tuple[str, ...]
    advice: Advice
    failed_checks: tuple[str, ...] = ()
    data_path_fix: DataPathFix | None = None
    conditioning: Conditioning | None = None
    checks: tuple[Check, ...] = ()
    assumptions: tuple[str, ...] = ()
    step: int | None = None
    training: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    card: Card | None = None
    draft_card: str | None = None  # for an external model that has none
    model_hash: str = ""
    seed: int = 0
    thresholds: Thresholds = DEFAULT_THRESHOLDS

    @property
    def ok(self) -> bool:
        return self.verdict == "healthy" and not self.failed_checks and not self.data_path_fix

    @property
    def finding(self) -> str:
        """The answer in one plain sentence."""
        finding = VERDICTS[self.verdict].finding
        if self.verdict == "healthy" and self.failed_checks:
            return f"{finding[:-1]}, but it fails other checks: {', '.join(self.failed_checks)}."
        return finding

    @property
    def next_action(self) -> str:
        if self.verdict == "healthy" and self.failed_checks and not self.data_path_fix:
            return f"Look at the failed checks: {', '.join(self.failed_checks)}."
        return self.advice.remedy

    @property
    def settings(self) -> dict[str, Any]:
        """All that is known of how the model was trained and is run, as one flat table."""
        card = self.card.model_dump(exclude_none=True) if self.card else {}
        inputs = {
            f"{spec['covariate']} {key}": value
            for spec in card.pop("inputs", ())
            for key, value in spec.items()
            if key != "covariate"
        }
        output = {f"output {key}": value for key, value in card.pop("output", {}).items()}
        return self.training | {"step": self.step} | card | inputs | output

    @property
    def severity(self) -> tuple[int, int]:
        """Sorts the worst first."""
        return list(VERDICTS).index(self.verdict), -len(self.failed_checks)


def broken(model: str, dataset: Dataset, error: ModelError, **known: Any) -> Diagnosis:
    advice = Advice(cause=str(error), remedy=VERDICTS["broken"].usual_remedy)
    return Diagnosis(
        model=model, dataset=dataset.name, verdict="broken", evidence=(str(error),), advice=advice, **known
    )


def _is_enough(ground: Ground) -> bool:
    """Where a few cells hold most of the target, resampling cannot show what a missing one would have changed."""
    effective_cells = float(ratio(ground.observed.sum() ** 2, np.square(ground.observed).sum()))
    return ground.block_count >= FEWEST_HELD_OUT_BLOCKS and (
        effective_cells >= FEWEST_EFFECTIVE_CELLS or not ground.dataset.target
    )


def best_trial(
    generator: Sampler, dataset: Dataset, seed: int, thresholds: Thresholds, progress: Progress = no_progress
) -> tuple[Trial, str]:
    """A trial on held-out ground if that can decide, otherwise on all of it; and a sentence that says which."""
    generator.require_fit(dataset)
    progress(0.02, "Reading the data")
    held_out = unseen_ground(generator, dataset)
    first = None
    if held_out and _is_enough(held_out):
        first = run_trial(generator, held_out, seed, thresholds, progress)
        if first.conditioning.verdict != "inconclusive" or not dataset.target:
            return first, f"Judged on {first.conditioning.cells:,} cells that the model never saw in training."
    trial = run_trial(generator, all_ground(generator, dataset), seed, thresholds, progress, first)
    if generator.record or generator.card.training_region:
        return trial, "The held-out ground was too little to decide, so these results include training cells."
    return trial, "The card gives no training_region, so these results may be in-sample."


@one_blas_thread
def diagnose_generator(
    generator: Sampler,
    dataset: Dataset,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
    on_verdict: Callable[[Conditioning], None] | None = None,
) -> Diagnosis:
    """`on_verdict` hears the verdict as soon as it stands, before the other checks and the search for a fix."""
    known: dict[str, Any] = {
        "card": generator.card,
        "step": generator.step,
        "model_hash": generator.fingerprint,
        "seed": seed,
        "thresholds": thresholds,
    }
    try:
        trial, where = best_trial(generator, dataset, seed, thresholds, progress)
        if on_verdict:
            on_verdict(trial.conditioning)
        progress(0.72, "Running the other checks")
        checks = run_checks(trial, seed, thresholds)
        found_wanting = trial.conditioning.verdict != "healthy" or any(check.passed is False for check in checks)
        fix = find_fix(_on_all_ground(trial), found_wanting, seed, thresholds, progress)
    except ModelError as error:
        return broken(generator.name, dataset, error, **known)
    found = trial.conditioning
    leading = found.leading
    about_condition = [leading, *(each for each in found.covariates if each is not leading and each.votes != "no")]
    evidence = [f"{each.name}: {each.evidence}" for each in about_condition]
    evidence.insert(0 if found.verdict == "collapsed" else len(evidence), found.noise_evidence)
    training = generator.record.settings | {"trained on": generator.record.dataset} if generator.record else {}
    if (
        generator.masks
        and checks[0].generated
        and checks[0].generated[0] > HIDDEN_SHARE * found.leading.response.generated.overall
    ):
        evidence.insert(
            1, f"Only its mask keeps forbidden cells empty: before it they get {checks[0].generated[0]:.2g} each."
        )
    made = [generator.record.note] if generator.record and generator.record.note else []
    return Diagnosis(
        model=generator.name,
        dataset=dataset.name,
        verdict=found.verdict,
        evidence=tuple(evidence),
        advice=advise(generator, found, fix),
        failed_checks=tuple(check.name for check in checks if check.passed is False),
        data_path_fix=fix,
        conditioning=found,
        checks=checks,
        assumptions=(*made, where, *generator.assumptions, *novelty_notes(generator.card, dataset), *dataset.notes),
        training=training,
        **known,
    )


def _on_all_ground(trial: Trial) -> Trial:
    """A data-path fault shows on training cells as well, and the search needs all the ground that it can get."""
    everywhere = all_ground(trial.generator, trial.ground.dataset)
    if everywhere.windows == trial.ground.windows:
        return Trial(trial.generator, everywhere, trial.rates, trial.conditioning)
    return trial
