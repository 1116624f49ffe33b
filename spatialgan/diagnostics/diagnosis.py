"""A model's whole diagnosis."""

import html
from collections.abc import Callable
from typing import Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.samples import SavedSamples
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data_path.fix import DataPathFix, find_fix
from spatialgan.diagnostics.drawing import draw_ensemble, saved_ensemble
from spatialgan.diagnostics.ensemble import Ensemble
from spatialgan.diagnostics.findings import Finding, not_run
from spatialgan.diagnostics.recipes import code_for
from spatialgan.diagnostics.remedies import Advice, advise, advise_without_fault
from spatialgan.diagnostics.scores import Scores, measure_scores
from spatialgan.diagnostics.suite import CHECKS, assess, doubted, ranked
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.diagnostics.verdicts import VERDICTS, Shape, Verdict, labelled, verdict_of
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.models.sampler import Guess, Sampler
from spatialgan.records import Progress, Result, no_progress, part_of
from spatialgan.stats.arithmetic import on_one_thread

HURRIED = "The time budget cut the sweeps or the search for a fix short; allow more seconds for them."


class Diagnosis(Result):
    """All that was found out about one model."""

    model: str  # its path or name
    dataset: str  # the data set's name
    verdict: Verdict  # healthy only if there is no fault
    shape: Shape  # how the output follows the condition and the noise
    findings: tuple[Finding, ...] = ()  # all that is wrong: faults, the root cause first, and then notes
    checks: tuple[Finding, ...] = ()  # the other diagnostics' answers: undecided, sound or skipped
    scores: Scores = Scores()  # how good the samples are as forecasts
    failed_checks: tuple[str, ...] = ()  # the faults that are among the seven checks, by kind
    data_path_fix: DataPathFix | None = None  # another card that mends the model, if one was found
    advice: Advice  # for the root cause
    conditioning: Conditioning | None = None  # the curves behind the shape; None if it is broken
    assumptions: tuple[str, ...] = ()  # how it was measured, and what was left open
    step: int | None = None  # of training, where that is known
    training: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    card: Card | None = None  # the one that it was run under
    guess: Guess | None = None  # for an external model that has no card: the one that was used, and why
    draft_card: str | None = None  # TOML to start from, where no card could be guessed
    from_samples: bool = False  # whether saved samples were diagnosed, and not a model
    cut_short: bool = False  # by the time budget, so another run may say more
    model_hash: str = ""  # of its file; empty for a live module
    seed: int = 0  # of the noise
    thresholds: Thresholds = DEFAULT_THRESHOLDS  # all that decided

    @property
    def ok(self) -> bool:
        return self.verdict == "healthy"

    @property
    def faults(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.is_fault)

    @property
    def finding(self) -> str:
        """The answer in plain words."""
        if self.guess and not self.guess.fits:
            return "It has no card, and none of the usual ones fits it."
        if self.verdict == "inconclusive" and self.conditioning and self.conditioning.condition_shape == "healthy":
            return "This model follows its condition, but the data leaves another question open."
        return self.faults[0].summary if self.faults else VERDICTS[self.verdict].finding

    @property
    def next_action(self) -> str:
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
    def merit(self) -> tuple[int, int, float]:
        """Sorts the best last: by faults, and then by skill. A wrong shape is worst, and consequences do not count."""
        shape = list(VERDICTS).index("healthy" if self.shape == "inconclusive" else self.shape)
        causes = {fault.kind for fault in self.faults if not fault.explained_by}
        return shape, -2 * len(causes) - (not self.ok), float(np.nan_to_num(self.scores.skill, nan=-np.inf))

    def __repr__(self) -> str:
        return f"<Diagnosis of {self.model}: {self.verdict}. {self.finding}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        rows = [
            ("", "", "finding", "remedy"),
            *((each.severity, each.kind, each.summary, each.remedy) for each in self.findings),
        ]
        cells = ("".join(f"<td style='text-align:left'>{html.escape(cell)}</td>" for cell in row) for row in rows)
        table = f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>" if self.findings else ""
        headline = html.escape(f"{self.model}: {labelled(self.verdict)}")
        return f"<p><b>{headline}</b><br>{html.escape(self.finding)}<br>{html.escape(self.next_action)}</p>{table}"


def broken(model: str, dataset: Dataset, error: Exception, **known: Any) -> Diagnosis:
    advice = Advice(cause=str(error), remedy=VERDICTS["broken"].usual_remedy)
    finding = Finding(
        kind="broken", severity="fault", summary=str(error), cause=VERDICTS["broken"].usual_cause, remedy=advice.remedy
    )
    return Diagnosis(
        model=model, dataset=dataset.name, verdict="broken", shape="broken", findings=(finding,), advice=advice, **known
    )


def _where(ensemble: Ensemble, conditioning: Conditioning) -> list[str]:
    evaluation = ensemble.evaluation
    sampled = (
        f"The diagnosis rests on a weighted sample of {len(evaluation.places)} tiles, which stands for all the data."
    )
    if conditioning.held_out:
        where = f"The shape and scores are those of {conditioning.cells:,} cells that the model never saw in training."
    elif evaluation.training:
        where = "The held-out area was too small to decide, so these results include training cells."
    elif ensemble.sampler:
        where = "The card gives no training_region, so these results may be in-sample."
    else:
        where = "Saved samples do not say what the model was trained on, so these results may be in-sample."
    return [where, *[sampled] * evaluation.sampled]


def _diagnose(
    ensemble: Ensemble,
    notes: list[str],
    progress: Progress,
    on_shape: Callable[[Conditioning], None] | None = None,
    **known: Any,
) -> Diagnosis:
    sampler, thresholds = ensemble.sampler, ensemble.thresholds
    assessment = assess(ensemble, part_of(progress, 0.35, 0.75), on_shape)
    try:
        of_path, fix = find_fix(ensemble, assessment, part_of(progress, 0.75, 1))
    except Exception as error:  # the other findings stand without it
        of_path, fix = not_run("data-path", error), None
    conditioning = doubted(assessment.conditioning, [of_path])
    mended = [fault.kind for fault in assessment.faults if fix and fault.kind not in fix.remaining]
    everything = ranked([of_path, *assessment.findings], thresholds, mended)
    wrong = [finding for finding in everything if finding.severity in ("fault", "note")]
    # What a fix removes has the fix's cause, whatever it looks like.
    is_mended = [
        bool(fix and finding.kind not in fix.remaining and (finding.is_fault or finding.kind in mended))
        for finding in wrong
    ]
    advice = [
        advise(of_path if gone else finding, sampler, conditioning)
        for finding, gone in zip(wrong, is_mended, strict=True)
    ]
    faults = [finding.kind for finding in wrong if finding.is_fault]
    return Diagnosis(
        dataset=ensemble.dataset.name,
        verdict=verdict_of(conditioning.shape, bool(faults)),
        shape=conditioning.shape,
        findings=tuple(
            finding.model_copy(
                update={"cause": words.cause, "remedy": words.remedy, "code": code_for(finding, sampler)}
            )
            for finding, words in zip(wrong, advice, strict=True)
        ),
        checks=tuple(everything[len(wrong) :]),
        scores=measure_scores(assessment.scored),
        failed_checks=tuple(check for check in CHECKS if check in faults),
        data_path_fix=fix,
        advice=advice[0] if faults else advise_without_fault(sampler, conditioning, everything, thresholds),
        conditioning=conditioning,
        cut_short=bool(ensemble.budget.refused),
        assumptions=(
            *notes,
            *[HURRIED] * bool(ensemble.budget.refused),
            *_where(ensemble, conditioning),
            *ensemble.dataset.notes,
        ),
        **known,
    )


@on_one_thread
def diagnose_sampler(
    sampler: Sampler,
    dataset: Dataset,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
    on_shape: Callable[[Conditioning], None] | None = None,
) -> Diagnosis:
    """`on_shape` hears the shape as soon as it is measured. The verdict has to wait for the other diagnostics."""
    record = sampler.record
    known: dict[str, Any] = {
        "card": sampler.card,
        "step": sampler.step,
        "model_hash": sampler.fingerprint,
        "seed": seed,
        "thresholds": thresholds,
        "training": record.settings | {"trained on": record.dataset} if record else {},
    }
    try:
        ensemble, cuts = draw_ensemble(sampler, dataset, seed, thresholds, part_of(progress, 0.02, 0.35))
        notes = [*([record.note] if record and record.note else []), *sampler.assumptions, *cuts]
        return _diagnose(ensemble, notes, progress, on_shape, model=sampler.name, **known)
    except ModelError as error:
        return broken(sampler.name, dataset, error, **known)


@on_one_thread
def diagnose_samples(
    samples: SavedSamples,
    dataset: Dataset,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
    on_shape: Callable[[Conditioning], None] | None = None,
) -> Diagnosis:
    known: dict[str, Any] = {
        "model_hash": samples.fingerprint,
        "seed": seed,
        "thresholds": thresholds,
        "from_samples": True,
    }
    samples, dataset = samples.with_their_scenes(dataset)
    try:
        ensemble, notes = saved_ensemble(samples, dataset, seed, thresholds, part_of(progress, 0.02, 0.35))
    except ModelError as error:
        return broken(samples.name, dataset, error, **known)
    return _diagnose(ensemble, notes, progress, on_shape, model=samples.name, **known)
