"""Saving uploaded files under safe names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from spatialgan.data.loading import POINT_SUFFIXES, SIDECAR_SUFFIXES
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES
from spatialgan.errors import DataError
from spatialgan.models.loading import SUFFIXES
from spatialgan.storage import replacing
from spatialgan.workflows.quota import Quota

DATA_SUFFIXES = (*GRIDDED_SUFFIXES, *POINT_SUFFIXES, *SIDECAR_SUFFIXES, ".toml")


class Upload(Protocol):
    name: str

    def getbuffer(self) -> memoryview: ...


U = TypeVar("U", bound=Upload)


def newest(uploads: Iterable[U]) -> list[U]:
    """A file that is dropped again takes the place of the earlier one."""
    return list({upload.name: upload for upload in uploads}.values())


def safe_name(name: str) -> str:
    """A file name that stays in its folder and is not hidden."""
    cleaned = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).strip(". ")
    return cleaned.encode()[-150:].decode(errors="ignore") or "unnamed"


def save_uploads(uploads: Sequence[Upload], folder: Path, quota: Quota, skip: int | None = None) -> list[Path]:
    """Files keep their folders but the outer `skip` ones, or with None only their names."""
    quota.require_room(sum(upload.getbuffer().nbytes for upload in uploads))
    saved: list[Path] = []
    for upload in uploads:
        parts = [safe_name(part) for part in re.split(r"[/\\]", upload.name) if part.strip(". ")] or ["unnamed"]
        path = folder.joinpath(*(parts[-1:] if skip is None else (parts[skip:] or parts)[-8:]))
        if path in saved:
            raise DataError(f"Two of the files are called {path.name}; rename one.")
        with replacing(path) as partial:
            # Anything else keeps only its name. GDAL would follow what a .vrt, .ovr, .msk or .xml file points to.
            partial.write_bytes(
                upload.getbuffer() if path.suffix.lower() in (*DATA_SUFFIXES, *SUFFIXES, ".data") else b""
            )
        saved.append(path)
    return saved
