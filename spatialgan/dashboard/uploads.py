"""Saving uploaded files under safe names."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol, TypeVar
from xml.etree import ElementTree

from spatialgan import limits
from spatialgan.data.loading import POINT_SUFFIXES, SIDECAR_SUFFIXES
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES
from spatialgan.errors import DataError, first_line
from spatialgan.models.loading import SUFFIXES
from spatialgan.storage import write_whole
from spatialgan.workflows.quota import Quota

DATA_SUFFIXES = (*GRIDDED_SUFFIXES, *POINT_SUFFIXES, *SIDECAR_SUFFIXES, ".toml")
ZARR_NAMES = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
UNPACKED_BYTES, SIDECAR_BYTES = 20 * 10**9, 50 * 10**6
PLACE_TAGS = ("SRS", "GeoTransform", "GCPList")
BAND_TAGS = ("NoDataValue", "Scale", "Offset", "UnitType", "Description", "ColorInterp", "ColorTable", "CategoryNames")


class Upload(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def getvalue(self) -> bytes: ...


U = TypeVar("U", bound=Upload)


@dataclass(frozen=True)
class Zipped:
    archive: zipfile.ZipFile
    member: zipfile.ZipInfo
    name: str

    @property
    def size(self) -> int:
        return self.member.file_size  # no more than this is ever unpacked

    def getvalue(self) -> bytes:
        limits.require_within(self.size, limits.MODEL_BYTES, f"The size in bytes of {self.name}")
        try:
            return self.archive.read(self.member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise DataError(f"{self.name} cannot be unpacked: {first_line(error)}.") from error


def newest(uploads: Iterable[U]) -> list[U]:
    """A file that is dropped again takes the place of the earlier one."""
    return list({upload.name: upload for upload in uploads}.values())


def safe_name(name: str) -> str:
    """A file name that stays in its folder and is not hidden."""
    cleaned = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).strip(". ")
    return cleaned.encode()[-150:].decode(errors="ignore") or "unnamed"


def _in_zarr(name: str) -> bool:
    return any(parent.suffix.lower() == ".zarr" for parent in PurePosixPath(name).parents)


def _is_data(name: str) -> bool:
    return name.lower().endswith((*DATA_SUFFIXES, ".aux.xml")) or _in_zarr(name)


def unpacked(upload: Upload) -> Sequence[Upload]:
    """The files of a zipped folder. A zipped shapefile is read as it is."""
    if not upload.name.lower().endswith(".zip") or not zipfile.is_zipfile(content := io.BytesIO(upload.getvalue())):
        return [upload]
    archive = zipfile.ZipFile(content)
    members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX" not in each.filename]
    suffixes = {PurePosixPath(each.filename).suffix.lower() for each in members}
    if ".shp" in suffixes and not suffixes & set(GRIDDED_SUFFIXES):
        return [upload]
    limits.require_within(len(members), limits.FOLDER_FILES, f"The number of files in {upload.name}")
    limits.require_within(sum(each.file_size for each in members), UNPACKED_BYTES, f"{upload.name}'s unpacked size")
    loose = any("/" not in each.filename for each in members)
    return [Zipped(archive, each, f"{upload.name[:-4]}/" * loose + each.filename) for each in members]


def data_uploads(uploads: Iterable[Upload]) -> tuple[list[Upload], list[str]]:
    """Those that a data set can use, and the names of the others. A file manager's hidden files are neither."""
    files = [each for upload in uploads for each in unpacked(upload)]
    files = [each for each in files if PurePosixPath(each.name).name in ZARR_NAMES or "/." not in f"/{each.name}"]
    return [each for each in files if _is_data(each.name)], [each.name for each in files if not _is_data(each.name)]


def _own_facts(sidecar: Upload) -> bytes:
    """A raster's .aux.xml with only what describes its cells and their place. The rest can name other files."""
    limits.require_within(sidecar.size, SIDECAR_BYTES, f"The size in bytes of {sidecar.name}")
    try:
        given = ElementTree.fromstring(sidecar.getvalue())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{sidecar.name} is not valid XML ({first_line(error)}); save it again.") from error
    kept = ElementTree.Element("PAMDataset")
    kept.extend(each for each in given if each.tag in PLACE_TAGS)
    for esri in given.findall("Metadata[@domain='xml:ESRI']"):  # where ArcGIS keeps the georeferencing
        ElementTree.SubElement(kept, "Metadata", domain="xml:ESRI", format="xml").extend(esri.findall("GeodataXform"))
    for band in given.findall("PAMRasterBand"):
        own = ElementTree.SubElement(kept, "PAMRasterBand", band=band.get("band", "1"))
        own.extend(each for each in band if each.tag in BAND_TAGS)
    return ElementTree.tostring(kept, "unicode").encode()


def _content(upload: Upload, path: Path) -> bytes:
    """A file of any other sort keeps only its name: GDAL would follow what a .vrt, .ovr or .msk file points to."""
    if path.name.lower().endswith(".aux.xml"):
        return _own_facts(upload)
    readable = path.name.lower().endswith((*DATA_SUFFIXES, *SUFFIXES, ".data")) or _in_zarr(upload.name)
    return (
        upload.getvalue() if readable and path.suffix.lower() not in (".vrt", ".ovr", ".msk", ".xml", ".aux") else b""
    )


def save_uploads(uploads: Sequence[Upload], folder: Path, quota: Quota, skip: int | None = None) -> list[Path]:
    """Files keep their folders but the outer `skip` ones, or with None only their names."""
    quota.require_room(sum(upload.size for upload in uploads))
    saved: dict[Path, Upload] = {}
    for upload in uploads:
        parts = [part for part in re.split(r"[/\\]", upload.name) if part.strip(". ")] or ["unnamed"]
        parts = [part if part in ZARR_NAMES else safe_name(part) for part in parts]
        path = folder.joinpath(*(parts[-1:] if skip is None else (parts[skip:] or parts)[-12:]))
        if saved.setdefault(path, upload) is not upload:
            raise DataError(f"Two of the files are called {path.name}; rename one.")
    # Writing over a raster removes the sidecars that described the old one, so the new ones are written after it.
    for path in sorted(saved, key=lambda path: len(path.name)):
        path.parent.mkdir(parents=True, exist_ok=True)
        (write_whole if path.exists() else Path.write_bytes)(path, _content(saved[path], path))
    return list(saved)
