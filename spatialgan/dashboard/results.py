"""Loaded models and finished results, kept in memory for all sessions and keyed by content."""

import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DEMO, load_dataset
from spatialgan.data.spec import DatasetSpec
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import Preview, preview_map
from spatialgan.diagnostics.readiness import Readiness, check
from spatialgan.errors import DataError, NotAGeneratorError
from spatialgan.models.foreign.sandbox import Sandbox
from spatialgan.models.generator import Generator
from spatialgan.models.loading import card_beside, load_model
from spatialgan.records import Progress, no_progress, read_toml
from spatialgan.storage import workspace_folder
from spatialgan.workflows import cache
from spatialgan.workflows.live import LiveTriage
from spatialgan.workflows.triage import Examination

Stamp = tuple[tuple[int, int], ...]
_DIAGNOSING = threading.Lock()  # a second session that wants the same result then finds it cached


def factory() -> str | None:
    """Named on the command line only."""
    return os.environ.get("SPATIALGAN_FACTORY")


def stamp(*paths: Path | None) -> Stamp:
    return tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path and path.is_file())


def model_stamp(path: Path) -> Stamp:
    return stamp(path, card_beside(path))


def is_upload(path: str | Path) -> bool:
    """What was uploaded may name no file outside its own folder."""
    return Path(path).is_relative_to(workspace_folder()) and any(
        (parent / ".spatialgan").exists() for parent in Path(path).parents
    )


def dataset_of(source: str) -> Dataset:
    if source == DEMO:
        return load_dataset(DEMO)
    named = [] if is_upload(source) else read_toml(Path(source), DatasetSpec, DataError).paths()
    return _dataset(source, stamp(Path(source), *(Path(source).parent / name for name in named)))


@lru_cache(maxsize=4)
def _dataset(source: str, _: Stamp) -> Dataset:
    return load_dataset(source, confined=is_upload(source))


def generator_of(path: Path) -> Generator:
    return _generator(path, model_stamp(path))


@lru_cache(maxsize=3)
def _generator(path: Path, _: Stamp) -> Generator:
    return load_model(path, factory=factory(), confined=is_upload(path))


@lru_cache(maxsize=1)
def sandbox_of(path: Path, _: Stamp) -> Sandbox:
    return Sandbox(path, factory())


def _examination(dataset: Dataset, paths: Sequence[Path]) -> Examination:
    return Examination(dataset, factory=factory(), confined=any(map(is_upload, paths)))


@lru_cache(maxsize=64)
def _slot(path: Path, dataset: Dataset, _: Stamp) -> list[Diagnosis]:
    return []


def diagnosis_of(path: Path, dataset: Dataset, progress: Progress = no_progress) -> Diagnosis:
    slot = _slot(path, dataset, model_stamp(path))
    if slot:
        return slot[0]
    with _DIAGNOSING:
        examination = _examination(dataset, [path])
        key = examination.key(path)
        found = examination.settled(path) or examination.measure(path, progress, generator_of)
    if not isinstance(found, Diagnosis):
        raise NotAGeneratorError(found.reason)
    if key == examination.key(path):
        cache.remember(key, found)
    slot.append(found)
    return found


def preview_of(path: Path, dataset: Dataset, seed: int = 0) -> Preview:
    return _preview(path, dataset, seed, model_stamp(path))


@lru_cache(maxsize=12)
def _preview(path: Path, dataset: Dataset, seed: int, _: Stamp) -> Preview:
    return preview_map(generator_of(path), dataset, seed)


@lru_cache(maxsize=8)
def readiness_of(dataset: Dataset) -> Readiness:
    return check(dataset)


def live_triage(paths: Sequence[Path], dataset: Dataset) -> LiveTriage:
    return _live_triage(
        tuple(paths),
        dataset,
        tuple(model_stamp(path) for path in paths if path.suffix.lower() not in (".jsonl", ".json", ".state")),
    )


@lru_cache(maxsize=16)
def _live_triage(paths: tuple[Path, ...], dataset: Dataset, _: tuple[Stamp, ...]) -> LiveTriage:
    return LiveTriage(_examination(dataset, paths), paths)
