"""Finding the files that a dataset file names, and telling when they have changed."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from spatialgan import limits
from spatialgan.errors import DataError
from spatialgan.storage import file_hash, fingerprint

HASHED_BYTES = 256 * 2**20  # larger stacks and folders are known by their files' sizes and times
MOST_HASHED_SIDECARS = 1000
NAMED_SIDECARS = (".prj", ".tfw", ".dbf", ".shx", ".cpg")
TILE_SIDECAR = re.compile(r"\.(\w+w|wld|prj|aux\.xml|msk)$", re.IGNORECASE)

Files = dict[str, Path]
"""By what the `*` stands for, in natural order. A plain path gives one file, under ''."""


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that puts tile_2 before tile_10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)]


def locate(name: str, folder: Path, confined: bool, others: Sequence[str] = ()) -> Files:
    """If `confined`, only files within `folder`. Uploads may lose their outer folders, so those may be left off."""
    if not confined:
        path = Path(name).expanduser()
        if files := matches(folder, path.as_posix()):
            return files
        if (folder / path).is_dir():
            raise DataError(f"The dataset file names the folder {name}; name its files, as in {path.name}/*.png.")
        problem = "matches no file" if "*" in name else "does not exist"
        raise DataError(f"The dataset file names {name}, which {problem} in {folder}.")
    parts = [part for part in PurePosixPath(name).parts if part.strip("./") and ":" not in part]
    for start in range(len(parts)):
        tail = "/".join(parts[start:])
        if start and any(other != name and f"/{other}".endswith(f"/{tail}") for other in others):
            break  # two different files would become one
        if files := matches(folder, tail):
            return files
    raise DataError(f"The dataset file names {name}, which was not uploaded.")


def matches(folder: Path, pattern: str) -> Files:
    path = folder / pattern
    if "*" not in pattern:
        return {"": path} if path.is_file() or (path.suffix.lower() == ".zarr" and path.is_dir()) else {}
    # The extension is matched in any letter case, since cameras and Windows write .JPG and .TIF.
    suffix = "" if "*" in path.suffix else path.suffix
    stem = pattern.removesuffix(suffix)
    any_case = "".join(f"[{each.lower()}{each.upper()}]" if each.isalpha() else glob.escape(each) for each in suffix)
    search = "*".join(glob.escape(part) for part in stem.split("*")) + any_case
    before, after = len(stem.partition("*")[0]), len(stem.rpartition("*")[2]) + len(suffix)
    files: Files = {}
    for match in glob.iglob(search, root_dir=folder, recursive=True):  # noqa: PTH207 - it passes over hidden files
        limits.require_within(len(files) + 1, limits.FOLDER_FILES, f"The number of files that {pattern} names")
        key = match.replace("\\", "/")[before : len(match) - after]
        if files.setdefault(key, folder / match) != folder / match:
            raise DataError(f"{files[key].name} and {Path(match).name} would be the same scene; rename one.")
    return {key: files[key] for key in sorted(files, key=natural_order)}


def content_hash(files: Files, is_stack: bool) -> str:
    """Of a single map, always the hash of its bytes."""
    paths = [
        inner
        for path in files.values()
        for inner in (sorted(path.rglob("*")) if path.suffix.lower() == ".zarr" else [path])
        if inner is path or inner.is_file()
    ]
    statuses = [path.stat() for path in paths]
    large = sum(status.st_size + 2**17 for status in statuses) > HASHED_BYTES  # opening a file costs too
    if large and (is_stack or len(paths) > 1):
        return fingerprint(repr([list(files), [(status.st_size, status.st_mtime_ns) for status in statuses]]))
    return file_hash(paths[0]) if paths == [files.get("")] else fingerprint(*files, *map(file_hash, paths))


def sidecar_hashes(sidecars: Sequence[Path]) -> list[str]:
    if len(sidecars) <= MOST_HASHED_SIDECARS:
        return [file_hash(each) for each in sidecars]
    return [content_hash({str(at): each for at, each in enumerate(sidecars)}, is_stack=True)]


def sidecars(files: Files, read_by_gdal: Iterable[str] = ()) -> list[Path]:
    """The other files that make up these."""
    if (path := files.get("")) is None:
        return _sidecars_of_tiles(files)
    beside = [*(path.with_suffix(suffix) for suffix in NAMED_SIDECARS), Path(f"{path}.aux.xml"), Path(f"{path}.msk")]
    present = [each for each in beside if each.is_file()]
    return present + [Path(name) for name in read_by_gdal if not any(each.samefile(name) for each in present)]


def _sidecars_of_tiles(files: Files) -> list[Path]:
    """World files and the like, found by listing the folders, since asking GDAL would open every tile."""
    beside = []
    for folder, tiles in itertools.groupby(sorted(map(os.path.split, files.values())), lambda parts: parts[0]):
        stems = {name.partition(".")[0] for _, name in tiles}
        likely = (each for each in Path(folder).iterdir() if TILE_SIDECAR.search(each.name))
        beside += sorted(each for each in likely if each.name.partition(".")[0] in stems and each.is_file())
    return beside
