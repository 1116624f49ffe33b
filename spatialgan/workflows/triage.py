"""Diagnosing one model, or folders of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis, diagnose_generator
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.loading import (
    CardLike,
    ModelLike,
    load_card,
    load_model,
    model_file,
)
from spatialgan.records import Progress, Result, no_progress
from spatialgan.workflows.examination import Examination, PassedOver
from spatialgan.workflows.executor import Workers


def files_in(sources: Iterable[str | Path]) -> list[Path]:
    found = []
    for source in (Path(source).expanduser() for source in sources):
        if not source.exists():
            raise ModelError(f"The file or folder {source} does not exist.")
        visible = (
            path
            for path in source.rglob("*")
            if not any(part.startswith(".") for part in path.relative_to(source).parts)
        )
        found += sorted(path for path in visible if path.is_file()) if source.is_dir() else [source]
    return list(dict.fromkeys(found))


class Triage(Result):
    diagnoses: tuple[Diagnosis, ...]  # worst first
    passed_over: tuple[PassedOver, ...]

    @classmethod
    def of(cls, results: Sequence[Diagnosis | PassedOver]) -> "Triage":
        diagnoses = sorted(
            (each for each in results if isinstance(each, Diagnosis)), key=lambda each: (each.severity, each.model)
        )
        return cls(
            diagnoses=tuple(diagnoses), passed_over=tuple(each for each in results if isinstance(each, PassedOver))
        )

    @property
    def finding(self) -> str:
        if not self.diagnoses:
            return "None of these files is a generator."
        if len(self.diagnoses) == 1:
            return self.diagnoses[0].finding
        count, unwell = len(self.diagnoses), sum(each.verdict != "healthy" for each in self.diagnoses)
        failing = sum(each.verdict == "healthy" and not each.ok for each in self.diagnoses)
        finding = (
            f"{unwell} of {count} checkpoints {'is' if unwell == 1 else 'are'} not healthy"
            if unwell
            else f"All {count} checkpoints are healthy"
        )
        return finding + (
            f", and {failing} healthy {'one fails' if failing == 1 else 'ones fail'} another check." if failing else "."
        )


def triage(
    sources: str | Path | Iterable[str | Path],
    dataset: DatasetLike,
    *,
    card: CardLike | None = None,
    factory: str | None = None,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    workers: Workers = Workers(),
    progress: Progress = no_progress,
) -> Triage:
    """Diagnose every model in these files and folders. One that cannot be loaded is `broken`, and the rest go on."""
    paths = files_in([sources] if isinstance(sources, str | Path) else sources)
    if card:
        load_card(card)
    card = Path(card).absolute() if isinstance(card, str | Path) else card
    return Triage.of(
        list(Examination(load_dataset(dataset), card, factory, seed, thresholds).each(paths, workers, progress))
    )


def diagnose(
    model: ModelLike,
    dataset: DatasetLike,
    card: CardLike | None = None,
    *,
    factory: str | None = None,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
) -> Diagnosis:
    """Diagnose one model: a file, a run folder, a loaded `Sampler`, a `torch.nn.Module` or a function of tensors."""
    data = load_dataset(dataset)
    if not isinstance(model, str | Path):
        return diagnose_generator(load_model(model, card), data, seed, thresholds, progress)
    found = triage(
        model_file(model), data, card=card, factory=factory, seed=seed, thresholds=thresholds, progress=progress
    )
    if found.passed_over:
        raise NotAGeneratorError(found.passed_over[0].reason)
    return found.diagnoses[0]


def assert_healthy(
    model: ModelLike, dataset: DatasetLike, card: CardLike | None = None, *, seed: int = 0, ignore: Sequence[str] = ()
) -> Diagnosis:
    """For a test suite: fail, with the evidence, unless the model is healthy and passes the checks not in `ignore`."""
    __tracebackhide__ = True
    found = diagnose(model, dataset, card, seed=seed)
    failed = [
        f"{check.name}: {check.summary}" for check in found.checks if check.passed is False and check.name not in ignore
    ]
    if found.verdict != "healthy" or failed or found.data_path_fix:
        raise AssertionError(
            "\n".join(
                [f"{found.verdict}: {found.finding}", *found.evidence, *failed, found.advice.cause, found.advice.remedy]
            )
        )
    return found
