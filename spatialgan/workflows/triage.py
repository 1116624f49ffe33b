"""Diagnosing one model, or folders of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.samples import SAMPLE_SUFFIXES, open_samples
from spatialgan.diagnostics.diagnosis import Diagnosis, diagnose_samples
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.loading import (
    CardLike,
    ModelLike,
    load_card,
    model_file,
)
from spatialgan.records import Progress, Result, no_progress
from spatialgan.workflows.diagnoser import Diagnoser, PassedOver
from spatialgan.workflows.executor import Workers
from spatialgan.workflows.guessing import diagnose_fitted, fitted_model
from spatialgan.workflows.history import model_names


def files_in(sources: Iterable[str | Path]) -> list[Path]:
    paths = []
    for source in (Path(source).expanduser() for source in sources):
        if not source.exists():
            raise ModelError(f"The file or folder {source} does not exist.")
        visible = (
            path
            for path in source.rglob("*")
            if not any(part.startswith(".") for part in path.relative_to(source).parts)
        )
        paths += sorted(path for path in visible if path.is_file()) if source.is_dir() else [source]
    return list(dict.fromkeys(paths))


def samples_in(sources: Iterable[str | Path]) -> list[Path]:
    """A Zarr store is one ensemble, and so is a path with a `*`, which stands for one file a scene."""
    paths: list[Path] = []
    for source in (Path(source).expanduser() for source in sources):
        if "*" in str(source) or source.suffix.lower() == ".zarr" or source.is_file():
            paths.append(source)
            continue
        files = files_in([source])
        stores = [folder for file in files for folder in file.parents if folder.suffix.lower() == ".zarr"]
        paths += [*stores, *(file for file in files if file.suffix.lower() in SAMPLE_SUFFIXES)]
    return list(dict.fromkeys(paths))


class Triage(Result):
    """The diagnoses of many models."""

    diagnoses: tuple[Diagnosis, ...]  # worst first
    passed_over: tuple[PassedOver, ...]  # files that are no generator

    @classmethod
    def of(cls, results: Sequence[Diagnosis | PassedOver]) -> "Triage":
        diagnoses = sorted(
            (each for each in results if isinstance(each, Diagnosis)), key=lambda each: (each.merit, each.model)
        )
        return cls(
            diagnoses=tuple(diagnoses), passed_over=tuple(each for each in results if isinstance(each, PassedOver))
        )

    @property
    def best(self) -> Diagnosis | None:
        """The one with the fewest faults, and of those the most skill."""
        return self.diagnoses[-1] if self.diagnoses and self.diagnoses[-1].verdict != "broken" else None

    @property
    def finding(self) -> str:
        if not self.diagnoses:
            return "None of these files is a generator."
        if len(self.diagnoses) == 1:
            return self.diagnoses[0].finding
        count, unwell = len(self.diagnoses), sum(not each.ok for each in self.diagnoses)
        tally = f"{unwell} of {count} checkpoints {'is' if unwell == 1 else 'are'} not healthy."
        best = f" The best is '{model_names(self.diagnoses)[self.best.model]}'" if self.best else ""
        best += "" if not self.best else "." if self.best.ok else f", which is {self.best.verdict}."
        return (tally if unwell else f"All {count} checkpoints are healthy.") + best

    def __repr__(self) -> str:
        return f"<Triage: {self.finding}>"

    __str__ = __repr__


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
    ensemble: bool = False,
    cache: bool = False,
) -> Triage:
    """Diagnose every model in these files and folders. One that cannot be loaded is `broken`, and the rest go on.

    With `ensemble` the files hold saved samples. With `cache`, results are kept in the workspace and used again.
    """
    paths = (samples_in if ensemble else files_in)([sources] if isinstance(sources, str | Path) else sources)
    if ensemble and (card or factory):
        raise ModelError("Saved samples take no card and no factory.")
    if card:
        load_card(card)
    card = Path(card).absolute() if isinstance(card, str | Path) else card
    diagnoser = Diagnoser(load_dataset(dataset), card, factory, seed, thresholds, samples=ensemble, cached=cache)
    return Triage.of(list(diagnoser.each(paths, workers, progress)))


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
    """Diagnose one model: a file, a run folder, a loaded `Sampler`, a `torch.nn.Module` or a function of tensors.

    An external model with no card gets one that is guessed against the data, and `Diagnosis.guess` holds it.
    """
    data = load_dataset(dataset)
    if not isinstance(model, str | Path):
        return diagnose_fitted(
            fitted_model(model, data, card, progress=progress, seconds=thresholds.seconds),
            data,
            seed,
            thresholds,
            progress,
        )
    one = triage(
        model_file(model), data, card=card, factory=factory, seed=seed, thresholds=thresholds, progress=progress
    )
    if one.passed_over:
        raise NotAGeneratorError(one.passed_over[0].reason)
    return one.diagnoses[0]


def diagnose_ensemble(
    samples: Any,
    dataset: DatasetLike,
    *,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
) -> Diagnosis:
    """Diagnose saved samples: a path, or an array shaped `(member, [scene,] [band,] row, column)`."""
    data = load_dataset(dataset)
    diagnosis = diagnose_samples(open_samples(samples, data), data, seed, thresholds, progress)
    return diagnosis.model_copy(update={"model": str(samples)}) if isinstance(samples, str | Path) else diagnosis


def assert_healthy(
    model: ModelLike, dataset: DatasetLike, card: CardLike | None = None, *, seed: int = 0, ignore: Sequence[str] = ()
) -> Diagnosis:
    """For a test suite: fail, with the evidence, unless the model is healthy but for the kinds of fault in `ignore`."""
    __tracebackhide__ = True
    diagnosis = diagnose(model, dataset, card, seed=seed)
    faults = [f"{fault.kind}: {fault.summary}" for fault in diagnosis.faults if fault.kind not in ignore]
    if faults or diagnosis.shape not in ("healthy", *ignore):
        lines = [f"{diagnosis.verdict}: {diagnosis.finding}", *faults, diagnosis.advice.cause, diagnosis.advice.remedy]
        raise AssertionError("\n".join(lines))
    return diagnosis
