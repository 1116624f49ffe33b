"""From files to diagnoses, through the cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from spatialgan.data.dataset import Dataset
from spatialgan.data.samples import open_samples
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis, broken, diagnose_samples
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import DataError, MissingCardError, ModelError, NotAGeneratorError
from spatialgan.models.draft import draft_card
from spatialgan.models.files import model_hash
from spatialgan.models.loading import (
    CardLike,
    card_beside,
    load_card,
    require_model_file,
    step_in_name,
)
from spatialgan.models.native import is_native
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.storage import file_hash, fingerprint
from spatialgan.workflows import cache
from spatialgan.workflows.executor import Workers, shared
from spatialgan.workflows.guessing import diagnose_fitted, fitted_model
from spatialgan.workflows.monitor import is_saved_diagnosis, saved_diagnosis


class PassedOver(Result):
    """A file that was not diagnosed."""

    model: str  # its path
    reason: str  # in plain words


@dataclass(frozen=True)
class Diagnoser:
    """All that a diagnosis depends on, besides the model's file."""

    dataset: Dataset
    card: CardLike | None = None
    factory: str | None = None
    seed: int = 0
    thresholds: Thresholds = DEFAULT_THRESHOLDS
    confined: bool = False
    samples: bool = False  # the files hold saved samples, not models
    cached: bool = True

    def key(self, path: Path) -> str | None:
        """None where the result cannot be cached, as with a factory, whose code may change unseen."""
        if not self.cached:
            return None
        try:
            parts = [self.dataset.fingerprint, str(self.seed), self.thresholds.model_dump_json()]
            if self.samples:
                return fingerprint(*parts, "samples", open_samples(path, self.dataset).fingerprint)
            require_model_file(path)
            parts.append(model_hash(path))
            if is_native(path) and not self.card:
                return fingerprint(*parts)
            source = self.card or card_beside(path)
            if self.factory:
                return None
            if source is None:
                return fingerprint(*parts, "no card", str(step_in_name(path)))
            card = load_card(source, self.confined)
            folder = Path(source).parent if isinstance(source, str | Path) else path.parent
            region = file_hash(folder / card.training_region) if card.training_region else ""
            return fingerprint(*parts, card.model_dump_json(), region, str(step_in_name(path)))
        except (ModelError, DataError, OSError):
            return None

    def recall(self, path: Path) -> Diagnosis | None:
        if is_saved_diagnosis(path):
            try:
                return saved_diagnosis(path)
            except ModelError as error:
                return broken(str(path), self.dataset, error, step=step_in_name(path))
        stored = cache.recall(self.key(path))
        return stored and stored.model_copy(update={"model": str(path)})

    def settled(self, path: Path) -> Diagnosis | PassedOver | None:
        """The result, if it takes no loading."""
        try:
            if not (self.samples or is_saved_diagnosis(path)):
                require_model_file(path)
        except NotAGeneratorError as error:
            return PassedOver(model=str(path), reason=str(error))
        except ModelError as error:
            return broken(str(path), self.dataset, error, step=step_in_name(path))
        return self.recall(path)

    def measure(
        self,
        path: Path,
        progress: Progress = no_progress,
        load: Callable[[Path], Sampler] | None = None,
        on_shape: Callable[[Conditioning], None] | None = None,
    ) -> Diagnosis | PassedOver:
        """`load` lets a caller use models that it already holds."""
        dataset = shared(self.dataset)
        if is_saved_diagnosis(path) and (saved_before := self.recall(path)):
            return saved_before
        if self.samples:
            try:
                saved = open_samples(path, dataset)
            except DataError as error:
                return broken(str(path), dataset, error, step=step_in_name(path), from_samples=True)
            diagnosis = diagnose_samples(saved, dataset, self.seed, self.thresholds, progress, on_shape)
            return diagnosis.model_copy(update={"model": str(path), "step": step_in_name(path)})
        progress(0.0, "Loading the model")
        try:
            sampler = load(path) if load else self._load(path, dataset, progress)
        except NotAGeneratorError as error:
            return PassedOver(model=str(path), reason=str(error))
        except MissingCardError as error:
            draft = draft_card(error.about, dataset).as_toml()
            return broken(str(path), dataset, error, step=step_in_name(path), draft_card=draft)
        except ModelError as error:
            return broken(str(path), dataset, error, step=step_in_name(path))
        with nullcontext() if load else closing(sampler):
            return diagnose_fitted(sampler, dataset, self.seed, self.thresholds, progress, on_shape)

    def _result(self, path: Path) -> Diagnosis | PassedOver:
        """Another process may have got to this file while the ones before it were measured."""
        return self.recall(path) or self.measure(path)

    def _load(self, path: Path, dataset: Dataset, progress: Progress) -> Sampler:
        return fitted_model(path, dataset, self.card, self.factory, self.confined, progress, self.thresholds.seconds)

    def remember(self, path: Path, key: str | None, result: Diagnosis | PassedOver) -> None:
        """`key` is from before the measuring, since training may have replaced the file meanwhile."""
        if isinstance(result, Diagnosis) and key == self.key(path):
            cache.remember(key, result)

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
        if len(pending) == 1 and not workers.scheduler:
            results: Iterable[tuple[int, Diagnosis | PassedOver]] = [(0, self.measure(pending[0][0], progress))]
        else:
            # A cluster's workers start in another folder.
            results = workers.run(self._result, [(path.absolute(),) for path, _ in pending])
        for done, (index, result) in enumerate(results, 1):
            path, key = pending[index]
            self.remember(path, key, result)
            progress(done / len(pending), f"{done} of {len(pending)} models")
            yield result.model_copy(update={"model": str(path)})
