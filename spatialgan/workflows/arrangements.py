"""Training the arrangements for a comparison: equal steps, no paired loss, several seeds."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import RunError
from spatialgan.gan.run import Run, runs_in
from spatialgan.gan.settings import DEFAULT_STEPS, TrainSettings
from spatialgan.models.loading import load_model
from spatialgan.records import Progress, no_progress
from spatialgan.workflows.cache import remember
from spatialgan.workflows.comparison import ARRANGEMENTS, SWEEP, UNCONDITIONAL, Comparison, Entry
from spatialgan.workflows.diagnoser import Diagnoser
from spatialgan.workflows.executor import Workers, shared
from spatialgan.workflows.filtering import Filtering, measure_filtering

DEFAULT_SEEDS = 3
SWEPT_WEIGHTS = (1.0, 4.0, 16.0)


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
    counts = dataset.target is not None and dataset.target.adds_up
    filtering = _filtering(blind.model, blind.model_hash, dataset) if blind and counts else None
    return Comparison(entries=entries, filtering=filtering)


@lru_cache(maxsize=8)
def _filtering(model: str, model_hash: str, dataset: Dataset) -> Filtering:
    return measure_filtering(load_model(model), dataset)


def finished_runs(folder: Path) -> list[Run]:
    """Seed by seed, so that every arrangement is diagnosed early."""
    finished = (run for run in runs_in(folder) if run.status().state == "finished")
    return sorted(finished, key=lambda run: run.folder.name)


def mismatch_runs(folder: Path) -> list[Run]:
    """The finished runs that differ only in their mismatch weight."""
    settings = {run: run.plan().settings for run in finished_runs(folder)}
    return [run for run, chosen in settings.items() if chosen.arrangement == "projection" and chosen.seed == 0]


def _train_and_diagnose(diagnoser: Diagnoser, folder: Path, settings: dict[str, Any]) -> Diagnosis | None:
    from spatialgan.gan.loop import train

    run = train(shared(diagnoser.dataset), folder, resume=Run(folder).exists, **settings)
    result = diagnoser.recall(run.model_path) or diagnoser.measure(run.model_path)
    return result if isinstance(result, Diagnosis) else None


def compare(
    dataset: DatasetLike,
    out: str | Path,
    *,
    seeds: int = DEFAULT_SEEDS,
    steps: int = DEFAULT_STEPS,
    paired_weight: float = 0.0,
    workers: Workers = Workers(),
    progress: Progress = no_progress,
    cache: bool = False,
) -> Comparison:
    """Train and diagnose the arrangements. Runs that are already in `out` are picked up where they were left.

    With `cache`, diagnoses are kept in the workspace and used again.
    """
    data, folder = load_dataset(dataset), Path(out).absolute()
    data.require_target()
    planned = planned_runs(seeds, steps, paired_weight)
    runs = [Run(folder / name) for name in planned]
    for run, settings in zip(runs, planned.values(), strict=True):
        wanted = TrainSettings.checked(**settings)
        if run.exists and run.plan().settings != wanted:
            raise RunError(f"{out} holds a comparison with other settings; choose another folder.")
    diagnoser = Diagnoser(data, cached=cache)
    jobs = [(diagnoser, run.folder, settings) for run, settings in zip(runs, planned.values(), strict=True)]
    diagnoses = []
    progress(0.0, f"0 of {len(jobs)} runs")
    for done, (index, diagnosis) in enumerate(workers.run(_train_and_diagnose, jobs, seconds_each=steps / 100), 1):
        if diagnosis:
            remember(diagnoser.key(runs[index].model_path), diagnosis)
            diagnoses.append(diagnosis)
        progress(done / len(jobs), f"{done} of {len(jobs)} runs")
    return assemble(runs, diagnoses, data)
