"""The arrangements side by side: equal steps, no paired loss, several seeds."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.filtering import Filtering, measure_filtering
from spatialgan.diagnostics.rules import CovariateFinding
from spatialgan.errors import RunError
from spatialgan.models.loading import load_model
from spatialgan.records import Progress, Result, no_progress
from spatialgan.training.run import Run, runs_in
from spatialgan.training.settings import DEFAULT_MISMATCH_WEIGHT, TrainSettings
from spatialgan.workflows import cache
from spatialgan.workflows.executor import Workers, shared
from spatialgan.workflows.triage import Examination

DEFAULT_STEPS = 1000
DEFAULT_SEEDS = 3
ARRANGEMENTS: dict[str, dict[str, Any]] = {
    "generator only": {"arrangement": "generator-only"},
    "concatenation": {"arrangement": "concat", "mismatch_weight": 0.0},
    "projection": {"arrangement": "projection", "mismatch_weight": 0.0},
    "projection + mismatch": {"arrangement": "projection", "mismatch_weight": DEFAULT_MISMATCH_WEIGHT},
}
UNCONDITIONAL = "unconditional"
SWEEP = "mismatch sweep"
SWEPT_WEIGHTS = (1.0, 4.0, 16.0)


class Entry(Result):
    group: str
    diagnosis: Diagnosis
    metrics: tuple[dict[str, Any], ...] = ()


class Comparison(Result):
    entries: tuple[Entry, ...]
    filtering: Filtering | None = None

    @property
    def groups(self) -> dict[str, list[Entry]]:
        """What stands side by side; the mismatch sweep and the unconditional model are shown apart."""
        names = [*ARRANGEMENTS, *(entry.group for entry in self.entries if entry.group not in (SWEEP, UNCONDITIONAL))]
        groups = {name: [entry for entry in self.entries if entry.group == name] for name in names}
        return {name: entries for name, entries in groups.items() if entries}

    @property
    def named(self) -> dict[str, Diagnosis]:
        return {
            f"{name}, run {number}" if len(entries) > 1 else name: entry.diagnosis
            for name, entries in self.groups.items()
            for number, entry in enumerate(entries, 1)
        }

    @property
    def metrics(self) -> dict[str, list[tuple[dict[str, Any], ...]]]:
        """Each group's training logs; nothing if no model has one."""
        logs = {name: [entry.metrics for entry in entries] for name, entries in self.groups.items()}
        return logs if any(map(any, logs.values())) else {}

    def findings_for(self, covariate: str) -> dict[str, list[CovariateFinding]]:
        measured = {name: [entry.diagnosis.conditioning for entry in entries] for name, entries in self.groups.items()}
        return {
            name: [each for found in results if found for each in found.covariates if each.name == covariate]
            for name, results in measured.items()
            if any(results)
        }

    @property
    def mismatch_path(self) -> list[Diagnosis]:
        """Projection at seed 0, by rising mismatch weight."""
        found = [
            entry.diagnosis for entry in self.entries if entry.group in (SWEEP, "projection", "projection + mismatch")
        ]
        return sorted(
            (each for each in found if each.training.get("seed") == 0),
            key=lambda each: each.training["mismatch_weight"],
        )

    @property
    def finding(self) -> str:
        def tally(entries: list[Entry]) -> str:
            counts = Counter(entry.diagnosis.verdict for entry in entries).most_common()
            return ", ".join(
                f"{verdict} in {count} of {len(entries)}" if len(entries) > 1 else verdict for verdict, count in counts
            )

        parts = [f"{name} is {tally(entries)}" for name, entries in self.groups.items()]
        return "Here " + "; ".join(parts) + "." if parts else "No run has finished yet."

    @property
    def headline(self) -> str:
        """The short answer: which are healthy every time."""
        steady = [
            name
            for name, entries in self.groups.items()
            if all(entry.diagnosis.verdict == "healthy" for entry in entries)
        ]
        always = " on every seed" if any(len(entries) > 1 for entries in self.groups.values()) else ""
        if len(steady) in (0, len(self.groups)):
            return f"{'All of these are' if steady else 'None of these is'} healthy{always}."
        return f"Healthy{always}: {', '.join(steady)}."

    def differences(self) -> dict[str, dict[str, str]]:
        """Every setting that is not the same in all groups, with each group's value."""

        def values(entries: list[Entry], key: str) -> str:
            found = [entry.diagnosis.settings.get(key) for entry in entries]
            return ", ".join(dict.fromkeys("not known" if value is None else str(value) for value in found))

        keys = dict.fromkeys(key for entry in self.entries for key in entry.diagnosis.settings)
        table = {key: {name: values(entries, key) for name, entries in self.groups.items()} for key in keys}
        return {key: row for key, row in table.items() if len(set(row.values())) > 1}


def group_of(settings: TrainSettings) -> str:
    if not settings.conditional:
        return UNCONDITIONAL
    return next(
        (name for name, wanted in ARRANGEMENTS.items() if wanted.items() <= settings.model_dump().items()), SWEEP
    )


def planned_runs(seeds: int, steps: int, paired_weight: float = 0.0) -> dict[str, dict[str, Any]]:
    """Folder names and settings, seed by seed, so that every arrangement shows up early."""
    if seeds < 1:
        raise RunError(f"A comparison needs at least 1 seed, not {seeds}.")
    common = {"steps": steps, "paired_weight": paired_weight}
    runs = {
        f"{name.replace(' + ', '-').replace(' ', '-')}/seed-{seed}": settings | common | {"seed": seed}
        for seed in range(seeds)
        for name, settings in ARRANGEMENTS.items()
    }
    runs[UNCONDITIONAL] = common | {"arrangement": "generator-only", "conditional": False}
    return runs | {
        f"mismatch-sweep/weight-{weight:g}": common | {"mismatch_weight": weight} for weight in SWEPT_WEIGHTS
    }


def assemble(runs: Sequence[Run], diagnoses: Sequence[Diagnosis], dataset: Dataset) -> Comparison:
    """A comparison of those runs that have been diagnosed so far."""
    by_path = {Path(each.model): each for each in diagnoses}
    entries = tuple(
        Entry(group=group_of(run.plan().settings), diagnosis=by_path[run.model_path], metrics=tuple(run.metrics()))
        for run in runs
        if run.model_path in by_path
    )
    blind = next(
        (entry.diagnosis for entry in entries if entry.group == UNCONDITIONAL and entry.diagnosis.conditioning), None
    )
    return Comparison(entries=entries, filtering=_filtering(blind.model, blind.model_hash, dataset) if blind else None)


@lru_cache(maxsize=8)
def _filtering(model: str, model_hash: str, dataset: Dataset) -> Filtering:
    return measure_filtering(load_model(model), dataset)


def finished_runs(folder: Path) -> list[Run]:
    return [run for run in runs_in(folder) if run.status().state == "finished"]


def mismatch_runs(folder: Path) -> list[Run]:
    """The finished runs that differ only in their mismatch weight."""
    settings = {run: run.plan().settings for run in finished_runs(folder)}
    return [run for run, chosen in settings.items() if chosen.arrangement == "projection" and chosen.seed == 0]


def _train_and_diagnose(examination: Examination, folder: Path, settings: dict[str, Any]) -> Diagnosis | None:
    from spatialgan.training.loop import train

    run = train(shared(examination.dataset), folder, resume=True, **settings)
    found = examination.recall(run.model_path) or examination.measure(run.model_path)
    return found if isinstance(found, Diagnosis) else None


def compare(
    dataset: DatasetLike,
    out: str | Path,
    *,
    seeds: int = DEFAULT_SEEDS,
    steps: int = DEFAULT_STEPS,
    paired_weight: float = 0.0,
    workers: Workers = Workers(),
    progress: Progress = no_progress,
) -> Comparison:
    """Train and diagnose the arrangements. Runs that are already in `out` are picked up where they were left."""
    data, folder = load_dataset(dataset), Path(out).absolute()
    data.require_target()
    planned = planned_runs(seeds, steps, paired_weight)
    runs = [Run(folder / name) for name in planned]
    for run, settings in zip(runs, planned.values(), strict=True):
        wanted = TrainSettings.checked(**settings)
        if run.exists and run.plan().settings != wanted:
            raise RunError(f"{out} holds a comparison with other settings; choose another folder.")
    examination = Examination(data)
    jobs = [(examination, run.folder, settings) for run, settings in zip(runs, planned.values(), strict=True)]
    diagnoses = []
    progress(0.0, f"0 of {len(jobs)} runs")
    for done, (index, diagnosis) in enumerate(workers.run(_train_and_diagnose, jobs), 1):
        if diagnosis:
            cache.remember(examination.key(runs[index].model_path), diagnosis)
            diagnoses.append(diagnosis)
        progress(done / len(jobs), f"{done} of {len(jobs)} runs")
    return assemble(runs, diagnoses, data)
