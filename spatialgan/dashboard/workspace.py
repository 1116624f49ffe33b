"""One visitor's folder: their data sets, uploads, runs, comparisons and outputs, each with a small record.

A thing's folder is never renamed, and its name is never used again, since addresses and runs refer to it.
Renaming and removing only change its record, which is why they can be undone.
"""

import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from spatialgan.dashboard.uploads import safe_name
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES
from spatialgan.data.samples import SAMPLE_SUFFIXES
from spatialgan.errors import OutputError
from spatialgan.gan.run import Run
from spatialgan.models.files import SUFFIXES
from spatialgan.records import Result
from spatialgan.storage import workspace_folder, write_whole
from spatialgan.workflows.quota import Quota, size_of

Part = Literal["data", "uploads", "runs", "comparisons", "outputs", "zones", "staging"]
PREFIXES: dict[Part, str] = {
    "data": "",
    "uploads": "upload: ",
    "runs": "run: ",
    "comparisons": "comparison: ",
    "outputs": "output: ",
    "zones": "zones: ",
    "staging": "unsaved files: ",
}
SAMPLES = "saved samples"  # the folder, within an upload, that holds them
MARK = ".spatialgan"  # the record, in every folder that we made and so may delete


class Record(Result):
    name: str = ""
    dataset: str | None = None  # the key of the data set that it belongs to
    made: float | None = None  # seconds since 1970
    state: Literal["kept", "in the bin", "deleted"] = "kept"
    details: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it


@dataclass(frozen=True)
class Entry:
    part: Part
    path: Path
    record_path: Path
    record: Record

    @classmethod
    def read(cls, part: Part, path: Path, record_path: Path) -> "Entry":
        with suppress(OSError, ValidationError):
            return cls(part, path, record_path, Record.model_validate_json(record_path.read_bytes()))
        return cls(part, path, record_path, Record())

    @property
    def linked(self) -> bool:
        """It lies elsewhere on this machine, and is never written to or deleted."""
        return self.record_path.name != MARK

    @property
    def key(self) -> str:
        """What the address calls it."""
        return str(self.path) if self.linked else PREFIXES[self.part] + self.path.name

    @property
    def name(self) -> str:
        return self.record.name or (f"{self.path.parent.name}/{self.path.name}" if self.linked else self.path.name)

    @property
    def label(self) -> str:
        return self.name if self.linked else PREFIXES[self.part] + self.name

    @property
    def made(self) -> float:
        return self.record.made or self.path.stat().st_mtime

    def size(self) -> int:
        return 0 if self.linked else size_of(self.path)

    def stored(self) -> Record:
        return Entry.read(self.part, self.path, self.record_path).record

    def update(self, **changes: Any) -> None:
        write_whole(self.record_path, self.stored().model_copy(update={"made": self.made} | changes).model_dump_json())

    def require_idle(self) -> None:
        if self.part in ("runs", "comparisons") and Run(self.path).status().active:
            raise OutputError(f"'{self.name}' is still training; stop it first.")

    def remove(self) -> None:
        self.require_idle()
        self.update(state="in the bin")

    def restore(self) -> None:
        if self.stored().state == "in the bin":  # another tab may have emptied it
            self.update(state="kept")

    def delete(self) -> None:
        """For good. The record stays, so that nothing else takes this one's key."""
        self.require_idle()
        if self.linked:
            self.record_path.with_suffix(".link").unlink(missing_ok=True)
            self.record_path.unlink(missing_ok=True)
            return
        self.update(state="deleted", name="", details={})
        for path in set(self.path.iterdir()) - {self.record_path}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def is_upload(path: str | Path) -> bool:
    """What was uploaded may name no file outside its own folder."""
    return Path(path).is_relative_to(workspace_folder()) and any(
        (parent / MARK).exists() for parent in Path(path).parents
    )


def is_samples(path: Path) -> bool:
    """A .pt file may hold either weights or samples, and is told by the folder that it was uploaded into."""
    suffix = path.suffix.lower()
    if suffix in GRIDDED_SUFFIXES and ("*" in path.name or SAMPLES in path.parent.parts):
        return True
    return suffix in SAMPLE_SUFFIXES and suffix not in SUFFIXES


def is_there(path: Path) -> bool:
    """A path with a `*` stands for the tiles in its folder."""
    return (path.parent if "*" in path.name else path).exists()


@dataclass(frozen=True)
class Workspace:
    folder: Path
    limit: int | None = None  # bytes

    @property
    def quota(self) -> Quota:
        return Quota(folder=self.folder, limit=self.limit)

    def add(self, part: Part, name: str, dataset: str | None = None) -> Entry:
        """A folder that nobody else has, even if they chose the same name at the same moment."""
        self.quota.require_room()
        stem, taken = safe_name(name), {entry.name for entry in self.entries() if entry.part == part}
        try:
            (self.folder / part).mkdir(parents=True, exist_ok=True)
            for number in count(1):
                folder = self.folder / part / (stem if number == 1 else f"{stem} {number}")
                with suppress(FileExistsError):
                    folder.mkdir()
                    break
        except OSError as error:
            raise OutputError(f"Cannot write to the workspace: {error.strerror}.") from error
        record = Record(name=folder.name if name in taken else name.strip(), dataset=dataset, made=time.time())
        write_whole(folder / MARK, record.model_dump_json())
        return Entry(part, folder, folder / MARK, record)

    @contextmanager
    def adding(self, part: Part, name: str, dataset: str | None = None) -> Iterator[Entry]:
        """Nothing is left behind if the block fails or is interrupted."""
        entry = self.add(part, name, dataset)
        try:
            yield entry
        except BaseException:
            shutil.rmtree(entry.path, ignore_errors=True)
            raise

    def link(self, path: Path, dataset: str | None = None) -> Entry:
        """Remember a file or folder elsewhere on this machine, without copying it."""
        known = (entry.record_path for entry in self._links() if entry.path == path.resolve())
        link = next(known, self.folder / "links" / secrets.token_hex(8)).with_suffix(".link")
        write_whole(link, str(path.resolve()))
        _linked(link).update(state="kept", dataset=dataset, made=time.time())
        return _linked(link)

    def _links(self) -> list[Entry]:
        return [_linked(link) for link in self.folder.glob("links/*.link")]

    def _all(self) -> list[Entry]:
        made = (
            Entry.read(part, mark.parent, mark) for part in PREFIXES for mark in (self.folder / part).glob(f"*/{MARK}")
        )
        return [*made, *self._links()]

    def entries(self, state: str = "kept") -> list[Entry]:
        """The newest first."""
        chosen = (entry for entry in self._all() if entry.record.state == state and is_there(entry.path))
        return sorted(chosen, key=lambda entry: -entry.made)

    def rename(self, entry: Entry, name: str) -> None:
        name = " ".join(name.split())
        if not name:
            raise OutputError("A name cannot be empty.")
        if any((other.part, other.name) == (entry.part, name) and other.key != entry.key for other in self.entries()):
            raise OutputError(f"Something else is called '{name}'; choose another name.")
        entry.update(name=name)

    def clear(self) -> None:
        """Only the folders that we made go, so a workspace that also holds other things keeps them."""
        entries = self._all()
        for entry in entries:
            entry.require_idle()
        for entry in entries:
            entry.delete() if entry.linked else shutil.rmtree(entry.path)
        for path in self.folder.glob("cache/*.json"):
            path.unlink()


def _linked(link: Path) -> Entry:
    path = Path(link.read_text("utf-8"))
    return Entry.read("data" if path.suffix.lower() == ".toml" else "uploads", path, link.with_suffix(".json"))
