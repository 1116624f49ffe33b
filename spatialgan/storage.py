"""Files that appear whole or not at all, and fingerprints of their content."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import filelock

from spatialgan.errors import OutputError, first_line

PARTIAL = ".partial-"
TOKEN_BYTES = 4
# What GDAL and SQLite keep beside a file, under its whole name. They would go on showing the old content.
SIDECARS = (".ovr", ".aux.xml", ".aux", ".msk", ".msk.ovr", ".ovr.aux.xml", ".vat.dbf", "-wal", "-shm", "-journal")
HAVE_SIDECARS = (".tif", ".tiff", ".nc", ".gpkg")
REPLACE_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to; it takes the place of `path` only if the block succeeds."""
    stem = path.with_name(PARTIAL + secrets.token_hex(TOKEN_BYTES))
    partial, lock = Path(f"{stem}{path.suffix}"), Path(f"{stem}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(lock):
                yield partial
                with partial.open("rb+") as written:
                    os.fsync(written.fileno())
                _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
        for ending in SIDECARS if path.suffix.lower() in HAVE_SIDECARS else ():
            for spelling in (ending, ending.upper()):
                Path(f"{path}{spelling}").unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or first_line(error)}.") from error


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while anyone has `path` open, as a page that follows a run does for a moment."""
    for pause in REPLACE_PAUSES:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


def remove_abandoned(folder: Path) -> None:
    """Remove what killed writers left in `folder`. A living writer holds its lock, so its files stay."""
    for stem in {path.name[: len(PARTIAL) + 2 * TOKEN_BYTES] for path in folder.glob(PARTIAL + "[0-9a-f]" * 8 + "*")}:
        lock = folder / f"{stem}.lock"
        with suppress(OSError):  # filelock's Timeout is one
            with filelock.FileLock(lock, blocking=False):
                for leftover in set(folder.glob(f"{stem}*")) - {lock}:
                    leftover.unlink()
            lock.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def require_new(path: str | Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> Path:
    """The path to write to, with `~` expanded. It is never one of `inputs`, nor inside one that is a folder."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise OutputError(f"{path} is a folder; name a file.")
    taken = {_identity(place) for place in (path, *path.resolve().parents) if place.exists()}
    for source in (Path(each).expanduser() for each in inputs if each):
        if source.exists() and _identity(source) in taken:
            role = f"lies in {source}, which is" if source.is_dir() else "is"
            raise OutputError(f"{path} {role} an input of this command, so it is never written; choose another name.")
    if path.exists() and not overwrite:
        raise OutputError(f"{path} already exists; choose another name or pass --overwrite.")
    return path


def _identity(path: Path) -> tuple[int, int | Path]:
    """Equal for all spellings of one file: links, `..` and other letter cases. Some drives number no files."""
    status = path.stat()
    return status.st_dev, status.st_ino or path.resolve()


def file_hash(path: Path) -> str:
    status = path.stat()
    return _hash_of_version(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _hash_of_version(path: Path, *version: int) -> str:
    with path.open("rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def fingerprint(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()


def workspace_folder() -> Path:
    """Where uploads, the dashboard's runs and cached results live."""
    return Path(os.environ.get("SPATIALGAN_WORKSPACE") or Path.home() / "spatialgan-workspace").expanduser().resolve()
