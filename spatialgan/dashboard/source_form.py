"""One row of the data form: a file, its role, and the keys that the role takes."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import streamlit as st

from spatialgan import limits
from spatialgan.dashboard.staging import Draft, section_of
from spatialgan.dashboard.text import plain
from spatialgan.data.guess import Contents, Role, contents_of
from spatialgan.data.loading import build_dataset
from spatialgan.data.spec import DatasetSpec, Kind
from spatialgan.data.targets import TargetKind
from spatialgan.errors import DataError
from spatialgan.parsing import validated

ROLES = {
    "grid": ("target", "covariate", "forbidden", "region", "unused"),
    "table": ("target", "legend", "unused"),
    "legend": ("legend", "unused"),
    "points": ("target", "unused"),
    "polygons": ("region", "forbidden", "unused"),
}


class Fields:
    """Widgets that start from a row's values and write back to it."""

    def __init__(self, row: dict[str, Any], key: str) -> None:
        self.row, self.key = row, key

    def choice(self, label: str, name: str, options: Sequence[Any], none: str | None = None, **more: Any) -> None:
        """`none` is the word for leaving the key out, where it may be."""
        listed = [*([None] if none else []), *options]
        index = listed.index(self.row.get(name)) if self.row.get(name) in listed else 0
        more.setdefault("width", 135)
        self.row[name] = st.selectbox(
            label,
            listed,
            index,
            lambda value: str(none if value is None else value),
            key=f"{name} {self.key} {listed}",
            **more,
        )

    def text(self, label: str, name: str, **more: Any) -> None:
        more.setdefault("width", 150)
        typed = st.text_input(label, str(self.row.get(name) or ""), key=f"{name} {self.key}", **more)
        self.row[name] = typed.strip() or None


@lru_cache(maxsize=128)
def _contents(folder: Path, source: str, variable: str | None, stamp: str) -> Contents:
    return contents_of(folder, source, variable)


def _describe(contents: Contents) -> str:
    if not (about := contents.about):
        return ""
    counts = {"scenes": len(about.scenes.labels), "bands": len(about.bands)}
    several = [f"{count:,} {noun}" for noun, count in counts.items() if count > 1]
    return ", ".join([f"{about.grid.height:,} × {about.grid.width:,}", *several])


def source_row(draft: Draft, number: int) -> None:
    row = draft.rows[number]
    fields, source = Fields(row, f"{number} {draft.version}"), row["path"]
    contents = _contents(draft.folder, source, row.get("variable"), draft.stamps.get(source) or str(draft.stamps))
    with st.container(horizontal=True, vertical_alignment="bottom", border=True, key=f"source {number}"):
        st.markdown(f"**{plain(source)}**  \n:gray[{_describe(contents) or '&nbsp;'}]", width=190)
        if contents.sort == "other":
            st.warning(plain(contents.problem or "This file is not used."), width=420)
        else:
            fields.choice("Role", "role", ROLES.get(contents.sort, get_args(Role)))
        if row["role"] != "unused" and contents.sort == "grid":
            _grid_fields(draft, fields, contents)
        elif row["role"] == "target" and contents.sort != "other":
            _point_fields(fields, contents)
        if contents.sort == "grid":
            hint = "Use this file once more, for another variable, band or half."
            again = {"key": f"again {fields.key}", "on_click": draft.repeat, "args": (number,)}
            st.button("", icon=":material/add:", help=hint, type="tertiary", **again)  # type: ignore[arg-type]
        st.button("Remove", key=f"remove {fields.key}", type="tertiary", on_click=draft.remove_row, args=(number,))
        if contents.problem and contents.sort == "grid":
            st.warning(plain(contents.problem))


def _grid_fields(draft: Draft, fields: Fields, contents: Contents) -> None:
    row, about = fields.row, contents.about
    if len(contents.variables) > 1:
        fields.choice("Variable", "variable", contents.variables)
    if row["role"] == "covariate":
        row["name"] = row.get("name") or Path(row["path"]).stem
        row["kind"] = row.get("kind") or ("categorical" if contents.classified else "continuous")
        fields.text("Covariate name", "name")
        fields.choice("Kind", "kind", get_args(Kind))
    elif row["role"] == "target":
        fields.choice("Kind", "kind", get_args(TargetKind), "infer it")
    if about and len(about.bands) > 1:
        fields.choice("Band", "band", range(1, len(about.bands) + 1), "all", width=90)
    if about and (about.picture or row.get("half")):
        fields.choice("Half", "half", ("left", "right", "top", "bottom"), "whole", width=105)
    if row.get("kind") == "categorical" and row["role"] in ("covariate", "target"):
        if legends := [other["path"] for other in draft.rows if other["role"] == "legend"]:
            fields.choice("Legend", "legend", legends, "none", width=180)
        if row["role"] == "covariate":
            _forbidden_classes(draft, fields)
    with st.popover("More"):
        fields.text(
            "Value that marks no data",
            "nodata",
            placeholder="as the file says",
            width=220,
            help="A number, or none if every value is real.",
        )
        if row["role"] in ("covariate", "target"):
            fields.text("Units", "units", placeholder="as the file says", width=220)
        if row["role"] == "covariate":
            hint = "Say so only if it is public data, or a derivative that was audited for leaks."
            fields.choice("Declared", "provenance", ("public", "audited"), "no", help=hint, width=220)


@lru_cache(maxsize=16)
def _classes(spec: DatasetSpec, folder: Path, files: str) -> dict[int, str]:
    dataset = build_dataset(spec, folder, confined=True)
    cells = dataset.study.mosaic.covariates[0]
    codes = np.unique(cells[np.isfinite(cells)])[: limits.CLASSES].astype(int).tolist()
    return {code: dataset.covariates[0].label(code) for code in codes}


def _forbidden_classes(draft: Draft, fields: Fields) -> None:
    row = fields.row
    if not row.get("forbids") and any(other["role"] == "forbidden" for other in draft.rows):
        return
    try:
        alone = {"covariates": [section_of(row, draft.legends) | {"name": "classes"}]}
        classes = _classes(validated(DatasetSpec, alone, "", DataError), draft.folder, str(draft.stamps))
    except DataError:
        return  # the check below the rows says what is wrong
    chosen = row.get("forbids") or []
    # With its options' words in the key, since a legend changes them.
    row["forbids"] = st.multiselect(
        "Forbidden classes",
        list(dict.fromkeys([*classes, *chosen])),
        chosen,
        lambda code: classes.get(code, f"class {code}"),
        key=f"forbids {fields.key} {classes}",
        placeholder="none",
        help="Where nothing may be generated.",
        width=200,
    )


def _point_fields(fields: Fields, contents: Contents) -> None:
    row = fields.row
    for name in ("x", "y", "weight", "category")[0 if contents.sort == "table" else 2 :]:
        # A dataset file may spell a column in another case, which the reader accepts.
        columns = list(dict.fromkeys([*contents.columns, *filter(None, [row.get(name)])]))
        fields.choice(name.capitalize(), name, columns, "none", width=120)
    fields.text("CRS", "crs", placeholder="as the covariate")
    row["cell_size"] = (
        st.number_input(
            "Cell size",
            0.0,
            value=row.get("cell_size"),
            format="%g",
            placeholder="auto",
            key=f"size {fields.key}",
            width=130,
        )
        or None
    )
    if contents.sort == "table":
        fields.choice("Decimal mark", "decimal", (".", ","), "detect", width=110)
