"""Loaded models and finished results, kept in memory for all sessions and keyed by content."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from spatialgan.dashboard.workspace import is_samples, is_upload
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import BUILT_IN, DEMO, load_dataset
from spatialgan.data.samples import SavedSamples, open_samples
from spatialgan.data.spec import DatasetSpec
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data.readiness import Readiness, check
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import Preview, busy_tiles, preview_map, preview_saved
from spatialgan.diagnostics.tile_sweep import TileSweep, sweep_tile
from spatialgan.errors import DataError, ModelError, NotAGeneratorError
from spatialgan.models.adapters.sandbox import Sandbox
from spatialgan.models.card import Card
from spatialgan.models.loading import SUFFIXES, card_beside, load_card
from spatialgan.models.native import is_native, load_native
from spatialgan.models.sampler import Sampler
from spatialgan.parsing import read_toml
from spatialgan.records import Progress
from spatialgan.workflows import demo, jobs
from spatialgan.workflows.diagnoser import Diagnoser, PassedOver
from spatialgan.workflows.guessing import fitted_model
from spatialgan.workflows.live import Live
from spatialgan.workflows.monitor import is_saved_diagnosis, saved_diagnosis
from spatialgan.workflows.triage import files_in

Stamp = tuple[tuple[int, int], ...]
LiveDiagnosis = Live[Conditioning | Diagnosis]  # the shape comes first, where there is one
LiveTriage = Live[Diagnosis | PassedOver]
# Two of each, so that a slow one that was clicked away does not hold up the next.
MODEL_TURNS, FOLDER_TURNS = threading.Semaphore(2), threading.Semaphore(2)
_LOADING: dict[Path, threading.Lock] = defaultdict(threading.Lock)  # a page and a diagnosis may both want a model
GLANCE = 0.05  # long enough to read one result from the cache
MOMENT = 0.3  # long enough to read a folder's results from the cache, so that its page need not open empty


def factory() -> str | None:
    """Named on the command line only."""
    return os.environ.get("SPATIALGAN_FACTORY")


def stamp(*paths: Path | None) -> Stamp:
    return tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path and path.is_file())


def model_stamp(path: Path) -> Stamp:
    return stamp(path, card_beside(path))


def covariates_of(source: str) -> list[str]:
    """Without reading the data. A dataset file that has become unreadable has none."""
    try:
        if source in BUILT_IN:
            return load_dataset(source).names
        return [each.name for each in read_toml(Path(source), DatasetSpec, DataError).covariates]
    except DataError:
        return []


def card_of(path: Path) -> Card | None:
    """None if there is none that can be read, which the diagnosis then reports."""
    return _card(path, model_stamp(path))


@lru_cache(maxsize=1024)
def _card(path: Path, _: Stamp) -> Card | None:
    with suppress(ModelError):
        if is_runnable(path) and (card := card_beside(path)):
            return load_card(card)
        if is_saved_diagnosis(path):
            return saved_diagnosis(path).card
        if is_native(path):
            return load_native(path).card
    return None


def missing_inputs(path: Path, names: Sequence[str]) -> list[str]:
    """The covariates that a model takes and a data set lacks."""
    card, known = card_of(path), {name.casefold() for name in names}
    return [spec.covariate for spec in (card.inputs if card else ()) if spec.covariate.casefold() not in known]


def dataset_of(source: str) -> Dataset:
    if source in BUILT_IN:
        return load_dataset(source)
    named = [] if is_upload(source) else read_toml(Path(source), DatasetSpec, DataError).paths()
    files = [Path(source).parent / name for name in named]
    # A folder's own time changes when a tile is added to it or taken out.
    folders = [file.parent.stat().st_mtime_ns for file in files if "*" in file.name and file.parent.is_dir()]
    return _dataset(source, (*stamp(Path(source), *files), *((time, 0) for time in folders)))


@lru_cache(maxsize=4)
def _dataset(source: str, _: Stamp) -> Dataset:
    return load_dataset(source, confined=is_upload(source))


def is_runnable(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not is_samples(path)


def is_external(path: Path) -> bool:
    return is_runnable(path) and not is_native(path)


def sampler_of(path: Path, dataset: Dataset) -> Sampler:
    """Under its card or, where it has none, the one that fits this data best."""
    with _LOADING[path]:
        return _sampler(path, dataset, model_stamp(path))


@lru_cache(maxsize=4)
def _sampler(path: Path, dataset: Dataset, _: Stamp) -> Sampler:
    return fitted_model(path, dataset, factory=factory(), confined=is_upload(path))


@lru_cache(maxsize=1)
def sandbox_of(path: Path, _: Stamp) -> Sandbox:
    return Sandbox(path, factory())


def _diagnoser(dataset: Dataset, paths: Sequence[Path]) -> Diagnoser:
    confined, samples = any(map(is_upload, paths)), any(map(is_samples, paths))
    return Diagnoser(dataset, factory=factory(), confined=confined, samples=samples)


def live_diagnosis(path: Path, dataset: Dataset) -> LiveDiagnosis:
    return _live_diagnosis(path, dataset, model_stamp(path))


@lru_cache(maxsize=64)
def _live_diagnosis(path: Path, dataset: Dataset, _: Stamp) -> LiveDiagnosis:
    diagnoser = _diagnoser(dataset, [path])

    def work(publish: Callable[[Conditioning | Diagnosis], None], progress: Progress) -> None:
        key = diagnoser.key(path)
        if not (result := diagnoser.settled(path)):
            result = diagnoser.measure(path, progress, lambda path: sampler_of(path, dataset), publish)
            diagnoser.remember(path, key, result)
        if isinstance(result, PassedOver):
            raise NotAGeneratorError(result.reason)
        publish(result)

    return Live(work, MODEL_TURNS)


def samples_of(path: Path, dataset: Dataset) -> SavedSamples:
    return _samples(path, dataset, stamp(path))


@lru_cache(maxsize=4)
def _samples(path: Path, dataset: Dataset, _: Stamp) -> SavedSamples:
    return open_samples(path, dataset)


def preview_of(path: Path, dataset: Dataset, scene: int = 0, seed: int = 0) -> Preview:
    return _preview(path, dataset, scene, seed, model_stamp(path))


@lru_cache(maxsize=12)
def _preview(path: Path, dataset: Dataset, scene: int, seed: int, _: Stamp) -> Preview:
    if is_samples(path):
        return preview_saved(samples_of(path, dataset), dataset, seed, scene)
    return preview_map(sampler_of(path, dataset), dataset, seed, scene)


def sweep_of(
    path: Path, dataset: Dataset, scene: int, place: int, covariate: int, band: int | None, seed: int
) -> TileSweep:
    """`place` counts the scene's busy tiles."""
    return _sweep(path, dataset, scene, place, covariate, band, seed, model_stamp(path))


@lru_cache(maxsize=8)
def _sweep(
    path: Path, dataset: Dataset, scene: int, place: int, covariate: int, band: int | None, seed: int, _: Stamp
) -> TileSweep:
    sampler = sampler_of(path, dataset)
    return sweep_tile(sampler, dataset, busy_tiles(dataset, sampler.card.shape, scene)[place], covariate, band, seed)


@lru_cache(maxsize=8)
def readiness_of(dataset: Dataset) -> Readiness:
    return check(dataset)


def cached_diagnoses(paths: Sequence[Path], dataset: Dataset) -> list[Diagnosis]:
    return list(filter(None, map(_diagnoser(dataset, paths).recall, paths)))


def live_triage(paths: Sequence[Path], dataset: Dataset) -> LiveTriage:
    stamps = tuple(model_stamp(path) for path in paths)
    return _live_triage(tuple(paths), dataset, stamps)


@lru_cache(maxsize=16)
def _live_triage(paths: tuple[Path, ...], dataset: Dataset, _: tuple[Stamp, ...]) -> LiveTriage:
    def work(publish: Callable[[Diagnosis | PassedOver], None], progress: Progress) -> None:
        for result in _diagnoser(dataset, paths).each(paths, progress=progress):
            publish(result)

    live = Live(work, FOLDER_TURNS)
    live.so_far(MOMENT)
    return live


@cache
def diagnose_ahead(source: str) -> None:
    """A built-in data set's models, once for each server, and only if the cache lacks some."""
    if os.environ.get("SPATIALGAN_DIAGNOSE_AHEAD") == "0":
        return
    folders = [demo.FOLDER / name for name in (demo.FOLDERS[source], *[demo.COMPARISON] * (source == DEMO))]
    shipped = [path for path in files_in(folders) if path.suffix in SUFFIXES]
    if len(cached_diagnoses(shipped, load_dataset(source))) < len(shipped):
        jobs.diagnose_ahead(folders, source)
