"""Choosing districts for Generate, and the column of their totals. Uploaded ones stay in the workspace."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.uploads import Upload, newest, save_uploads
from spatialgan.dashboard.workspace import Entry
from spatialgan.data.loading import VECTOR_SUFFIXES
from spatialgan.data.readers.vectors import polygon_layers, read_features
from spatialgan.errors import DataError
from spatialgan.generation.zones import read_zones

NONE = ""  # the key of no zones
HINT = "Polygons of districts: a GeoPackage, GeoJSON, or a shapefile, zipped or with all its parts."


def zones_and_column(takes_totals: bool) -> tuple[Path | None, str | None]:
    """With no column, the zones serve only the audit."""
    here = visit()
    kept = {
        entry.key: entry
        for entry in here.workspace.entries()
        if entry.part == "zones" and entry.record.dataset == here.data
    }
    entry = kept.get(address.read("zones"))
    file, column = _file_of(entry) if entry else None, None
    if kept:
        labels = {NONE: "none"} | {key: each.name for key, each in kept.items()}
        widgets.chooser("Zones", labels, entry.key if entry else NONE, _choose, width=190)
    if file and takes_totals:
        hint = "Each sample meets each zone's total exactly. With none, an audit still lists the zones' sums."
        shown = {"format_func": lambda name: name or "none", "help": hint, "width": 160}
        column = widgets.pick("Column of totals", [NONE, *_columns(file)], "zone_totals", None, **shown)
    if st.button("Add zones", icon=":material/upload:"):
        _add_zones()
    return file, column or None


@widgets.dialog("Add zones")
def _add_zones() -> None:
    st.caption(HINT)
    if dropped := st.file_uploader("File of zones", accept_multiple_files=True):
        address.choose(zones=_save(newest(dropped)).key, zone_totals=None)


def _choose(key: str) -> None:
    address.put(zones=key or None, zone_totals=None)


def _save(uploads: list[Upload]) -> Entry:
    here, layers = visit(), [each.name for each in uploads if each.name.lower().endswith(VECTOR_SUFFIXES)]
    if len(layers) != 1:
        raise DataError(f"Add one file of polygons ({', '.join(VECTOR_SUFFIXES)}); these have {len(layers)}.")
    with here.workspace.adding("zones", layers[0], here.data) as entry:
        save_uploads(uploads, entry.path, here.workspace.quota)
        if len(polygon_layers(_file_of(entry))) < 2:  # of several, the column will choose one
            read_zones(_file_of(entry), None, here.dataset)
    return entry


def _file_of(entry: Entry) -> Path:
    return next(path for path in entry.path.iterdir() if path.suffix.lower() in VECTOR_SUFFIXES)


@lru_cache(maxsize=8)
def _columns(file: Path) -> list[str]:
    layers = list(polygon_layers(file).values()) or [list(read_features(file).fields.cells.columns)]
    return list(dict.fromkeys(str(name) for names in layers for name in names))
