"""What a visitor may choose from, by the keys that the address uses, and which data set each thing belongs to."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from pathlib import Path, PurePath

from spatialgan.dashboard.workspace import MARK, SAMPLES, Entry, Workspace, is_samples
from spatialgan.data.guess import sources_in
from spatialgan.data.loading import DEMO, DEMO_DOWNSCALING
from spatialgan.gan.run import Run
from spatialgan.models.loading import SUFFIXES
from spatialgan.models.native import MODEL_NAME
from spatialgan.workflows import demo
from spatialgan.workflows.jobs import dataset_behind
from spatialgan.workflows.monitor import is_saved_diagnosis
from spatialgan.workflows.triage import files_in

TOWN = "Demo town"
BUILT_IN = {
    DEMO: (TOWN, "demo"),
    DEMO_DOWNSCALING: ("Demo valley", "valley"),
}  # its key, and its models' prefix


@dataclass(frozen=True)
class Catalogue:
    datasets: dict[str, str] = field(default_factory=dict)  # to what a command takes as DATASET
    models: dict[str, Path] = field(default_factory=dict)
    folders: dict[str, Path] = field(default_factory=dict)
    comparisons: dict[str, Path] = field(default_factory=dict)
    runs: dict[str, Path] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)  # each key's entry in the workspace, unless it is built in
    homes: dict[str, str] = field(default_factory=dict)  # each key's data set, where that is known
    labels: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # how each built-in example was made

    @classmethod
    def of(cls, workspace: Workspace) -> "Catalogue":
        built_in = _built_in()
        catalogue, entries = cls(datasets=dict(built_in.datasets)), workspace.entries()
        for entry in sorted(entries, key=lambda entry: entry.part != "data"):
            catalogue._add(entry)
        for part in fields(cls):
            getattr(catalogue, part.name).update(getattr(built_in, part.name))
        uses = Counter(catalogue.labels.values()) + Counter(built_in.datasets.keys())
        catalogue.labels.update({key: key for key, label in catalogue.labels.items() if uses[label] > 1})
        return catalogue

    def _add(self, entry: Entry) -> None:
        key, home = entry.key, entry.record.dataset
        if entry.part == "data":
            file = entry.path if entry.linked else entry.path / "dataset.toml"
            key = f"{key} (uploaded)" if key in self.datasets else key
            self.datasets.update({key: str(file)} if file.is_file() else {})
        elif entry.part in ("runs", "comparisons"):
            source = dataset_behind(entry.path)
            home = next((name for name, known in self.datasets.items() if known == source), home)
            (self.runs if entry.part == "runs" else self.comparisons)[key] = entry.path
        keys = [key]
        if entry.part in ("uploads", "runs", "comparisons"):
            self.folders[key] = entry.path
            keys += self._add_models(key, entry.path, alone=entry.part == "uploads")
        for each in keys:
            self.entries[each], self.labels[each] = entry, entry.label + each.removeprefix(key)
            self.homes.update({each: home} if home else {})

    def _add_models(self, key: str, folder: Path, alone: bool = False) -> list[str]:
        """A run's model, and with `alone` a folder's only one, go by the folder's key. A run may have none yet."""
        paths = [
            path
            for path in diagnosable(folder)
            if path.suffix.lower() in SUFFIXES or is_samples(path) or is_saved_diagnosis(path)
        ]
        models = {key: Run(folder).model_path} if key in self.runs else {}
        for path in paths:
            inner = f"/{path.relative_to(folder).as_posix()}".removesuffix(f"/{MODEL_NAME}").removeprefix(f"/{SAMPLES}")
            models[key if alone and len(paths) == 1 else key + inner] = path
        self.models.update(models)
        return list(models)

    def label(self, key: str) -> str:
        return self.labels.get(key, key)

    def name(self, key: str) -> str:
        """The label without the word for its sort."""
        return self.label(key).split(": ", 1)[-1]

    def home(self, key: str) -> str | None:
        """None also where that data set has been removed."""
        return self.homes[key] if self.homes.get(key) in self.datasets else None

    def at_home(self, keys: Iterable[str], dataset: str) -> list[str]:
        return [key for key in keys if self.homes.get(key) == dataset]

    def first_model(self, dataset: str) -> str | None:
        """The newest, but a snapshot only if there is nothing else. A built-in data set opens on its example."""
        first = [example_key(source, name) for source, name in demo.FIRST.items()]
        own = sorted(self.at_home(self.models, dataset), key=lambda key: (key not in first, self.is_inner(key)))
        return next(iter(own), None)

    def is_inner(self, key: str) -> bool:
        """Whether this model is one of many in a folder."""
        return key not in self.folders and key not in self.runs and "/" in key

    def key_of(self, path: Path) -> str | None:
        return next((key for key, known in self.models.items() if known == path), None)

    def holding(self, model: str | None, folders: dict[str, Path]) -> str | None:
        path = self.models.get(model or "")
        return next((key for key, folder in folders.items() if path and path.is_relative_to(folder)), None)

    def only(self, keys: Mapping[str, Collection[str]]) -> "Catalogue":
        """Just these keys of each part, with their labels."""
        parts = {
            part: {key: place for key, place in getattr(self, part).items() if key in wanted}
            for part, wanted in keys.items()
        }
        kept = {key for named in parts.values() for key in named}
        about = {part: {key: getattr(self, part)[key] for key in kept & getattr(self, part).keys()} for part in _ABOUT}
        return Catalogue(**parts, **about)


_ABOUT = ("homes", "labels", "notes")


def diagnosable(folder: Path) -> list[Path]:
    """A folder of checkpoints may hold rasters and arrays too, which are not its samples."""
    if is_samples(folder) and not (folder / MARK).exists():
        return [folder]
    if (saved := folder / SAMPLES).is_dir() and set(folder.iterdir()) == {saved, folder / MARK}:
        return _ensembles(saved, saved.stat().st_mtime_ns)
    return [path for path in files_in([folder]) if not is_samples(path)]


def ensembles_in(folder: Path) -> dict[Path, list[Path]]:
    """With the files of each: a file, a Zarr store, or a series of tiles in a folder of their own."""
    loose = {path: [path] for path in folder.iterdir() if path.is_file()}
    listed = loose | {folder / name: files for name, files in sources_in(folder).items() if files[0] not in loose}
    return {path: listed[path] for path in sorted(listed) if is_samples(path)}


@lru_cache(maxsize=256)
def _ensembles(folder: Path, _: int) -> list[Path]:
    """Every click lists the workspace, and a folder may hold thousands of tiles."""
    return list(ensembles_in(folder))


def example_key(source: str, name: str) -> str:
    return f"{BUILT_IN[source][1]}: {name}"


@cache
def _built_in() -> Catalogue:
    catalogue = Catalogue(comparisons={example_key(DEMO, demo.COMPARISON): demo.FOLDER / demo.COMPARISON})
    for source, (home, _) in BUILT_IN.items():
        catalogue.datasets[home] = source
        for name, example in demo.EXAMPLES[source].items():
            key, path = example_key(source, name), demo.example(name, source)
            catalogue.models[key], catalogue.notes[key] = path, example.note
            if example.design is None:
                catalogue.runs[key] = path.parent
                catalogue._add_models(key, path.parent)
        catalogue.folders[example_key(source, "examples")] = demo.FOLDER / demo.FOLDERS[source]
        for key, folder in catalogue.comparisons.items() if source == DEMO else ():
            catalogue.folders[key] = folder
            catalogue._add_models(key, folder)
        for key in (*catalogue.models, *catalogue.folders):
            catalogue.homes.setdefault(key, home)
    return catalogue


def brief_names(names: list[str]) -> list[str]:
    """Models' names without their folders, where that still tells them apart."""
    brief = [PurePath(name).name if PurePath(name).suffix in SUFFIXES else name for name in names]
    brief = [name if short == MODEL_NAME else short for name, short in zip(names, brief, strict=True)]
    return brief if len(set(brief)) == len(brief) else names
