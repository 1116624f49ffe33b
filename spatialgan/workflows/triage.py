"""Diagnosing files: one, or folders of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis, broken, diagnose_generator
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import MissingCardError, ModelError, NotAGeneratorError
from spatialgan.models.draft import draft_card
from spatialgan.models.generator import Generator
from spatialgan.models.loading import (
    CardLike,
    ModelLike,
    card_beside,
    load_card,
    load_model,
    require_model_file,
    step_in_name,
)
from spatialgan.models.native import is_native
from spatialgan.records import Progress, Result, no_progress
from spatialgan.storage import file_hash, fingerprint
from spatialgan.workflows import cache
from spatialgan.workflows.executor import Workers, shared

MODELS_WORTH_WORKERS = 4


class PassedOver(Result):
    model: str
    reason: str


@dataclass(frozen=True)
class Examination:
    """All that a diagnosis depends on, besides the model's file."""

    dataset: Dataset
    card: CardLike | None = None
    factory: str | None = None
    seed: int = 0
    thresholds: Thresholds = DEFAULT_THRESHOLDS
    confined: bool = False

    def key(self, path: Path) -> str | None:
        """None where the result cannot be cached, as with a factory, whose code may change unseen."""
        try:
            require_model_file(path)
            parts = [file_hash(path), self.dataset.fingerprint, str(self.seed), self.thresholds.model_dump_json()]
            if is_native(path):
                return fingerprint(*parts)
            source = self.card or card_beside(path)
            if self.factory or source is None:
                return None
            card = load_card(source, self.confined)
            folder = Path(source).parent if isinstance(source, str | Path) else path.parent
            region = file_hash(folder / card.training_region) if card.training_region else ""
            return fingerprint(*parts, card.model_dump_json(), region, str(step_in_name(path)))
        except (ModelError, OSError):
            return None

    def recall(self, path: Path) -> Diagnosis | None:
        stored = cache.recall(self.key(path))
        return stored and stored.model_copy(update={"model": str(path)})

    def settled(self, path: Path) -> Diagnosis | PassedOver | None:
        """The result, if it takes no loading."""
        try:
            require_model_file(path)
        except NotAGeneratorError as error:
            return PassedOver(model=str(path), reason=str(error))
        except ModelError as error:
            return broken(str(path), self.dataset, error, step=step_in_name(path))
        return self.recall(path)

    def measure(
        self, path: Path, progress: Progress = no_progress, load: Callable[[Path], Generator] | None = None
    ) -> Diagnosis | PassedOver:
        """`load` lets a caller use models that it already holds."""
        dataset = shared(self.dataset)
        progress(0.0, "Loading the model")
        try:
            generator = load(path) if load else load_model(path, self.card, self.factory, self.confined)
        except NotAGeneratorError as error:
            return PassedOver(model=str(path), reason=str(error))
        except MissingCardError as error:
            draft = draft_card(error.about, dataset).as_toml()
            return broken(str(path), dataset, error, step=step_in_name(path), draft_card=draft)
        except ModelError as error:
            return broken(str(path), dataset, error, step=step_in_name(path))
        return diagnose_generator(generator, dataset, self.seed, self.thresholds, progress)

    def each(
        self, paths: Sequence[Path], workers: Workers = Workers(), progress: Progress = no_progress
    ) -> Iterator[Diagnosis | PassedOver]:
        """Results as they arrive, the cached ones first."""
        pending = []
        for path in paths:
            if known := self.settled(path):
                yield known
            else:
                pending.append((path, self.key(path)))
        if len(pending) < MODELS_WORTH_WORKERS and not workers.scheduler:
            results: Iterable[tuple[int, Diagnosis | PassedOver]] = (
                (index, self.measure(path, _part(progress, index, len(pending))))
                for index, (path, _) in enumerate(pending)
            )
        else:
            # A cluster's workers start in another folder.
            results = workers.run(self.measure, [(path.absolute(),) for path, _ in pending])
        for done, (index, result) in enumerate(results, 1):
            path, key = pending[index]
            if isinstance(result, Diagnosis) and key == self.key(path):  # training may have replaced the file meanwhile
                cache.remember(key, result)
            progress(done / len(pending), f"{done} of {len(pending)} models")
            yield result.model_copy(update={"model": str(path)})


def _part(progress: Progress, index: int, count: int) -> Progress:
    return lambda share, doing: progress((index + share) / count, doing)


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
    """Diagnose one model: a file, a run folder, a loaded `Generator`, a `torch.nn.Module` or a function of tensors."""
    data = load_dataset(dataset)
    if not isinstance(model, str | Path):
        return diagnose_generator(load_model(model, card), data, seed, thresholds, progress)
    path = Path(model) / "model.safetensors" if Path(model).is_dir() else model
    found = triage(path, data, card=card, factory=factory, seed=seed, thresholds=thresholds, progress=progress)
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
