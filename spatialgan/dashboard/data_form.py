"""From uploaded files to a saved data set."""

import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import DATA_SUFFIXES, safe_name, save_uploads
from spatialgan.data.dataset import Dataset
from spatialgan.data.guess import Guess, Role, guess_roles, legend_for
from spatialgan.data.loading import SIDECAR_SUFFIXES, build_dataset, load_dataset
from spatialgan.data.spec import DatasetSpec, Kind
from spatialgan.errors import DataError
from spatialgan.parsing import read_toml, validated
from spatialgan.plots.maps import data_maps
from spatialgan.storage import write_whole

NONE = "(none)"


def data_form() -> None:
    here = visit()
    turn = st.session_state.setdefault("data uploads", 0)
    hint = (
        "Rasters (GeoTIFF, ASCII grid, netCDF), points (CSV, GeoPackage, GeoJSON, "
        "zipped shapefile), legends, and a dataset file if you have one."
    )
    uploads = st.file_uploader("Your files", accept_multiple_files=True, key=f"data upload {turn}", help=hint)
    if not uploads and (
        typed := widgets.typed_path("Or the path of a dataset file on this machine", f"data path {turn}")
    ):
        path = Path(load_dataset(typed).source)
        here.workspace.link(path)
        st.session_state["data uploads"] += 1
        address.choose(data=str(path))
    usable = [upload for upload in uploads if Path(safe_name(upload.name)).suffix.lower() in DATA_SUFFIXES]
    if len(usable) < len(uploads):
        st.caption(
            plain(f"Passed over, as not data: {', '.join(each.name for each in uploads if each not in usable)}.")
        )
    if not usable:
        return
    identities, folder = st.session_state.get("staged", (None, None))
    if identities != [upload.file_id for upload in usable] or not folder.is_dir():
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        folder = here.workspace.add("staging", "My data").path
        save_uploads(usable, folder, here.workspace.quota)
        st.session_state["staged"] = ([upload.file_id for upload in usable], folder)

    given = sorted((path.name for path in folder.glob("*.toml")), key=lambda name: name != "dataset.toml")
    source = st.selectbox("Settings", [*given, "Choose them here"]) if given else None
    spec = read_toml(folder / source, DatasetSpec, DataError) if source in given else _spec_from_form(folder)
    dataset = _built(spec, folder)
    band = dataset.names.index(st.selectbox("Check the alignment of", dataset.names, width=240))
    size = f"{dataset.grid.height:,} × {dataset.grid.width:,} cells of {dataset.grid.length(1)}."
    widgets.maps(
        data_maps(dataset, band, overlay=True),
        "alignment",
        " ".join([size, *dataset.census.remarks, *dataset.notes]),
        dataset,
    )
    if dataset.target:
        dataset.require_target()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        spec = spec.model_copy(update={"name": st.text_input("Name", spec.name or "My data", width=300) or "My data"})
        if st.button("Save this data set", type="primary"):
            home = here.workspace.add("data", str(spec.name)).path
            shutil.copytree(folder, home, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            write_whole(home / "dataset.toml", spec.as_toml())
            shutil.rmtree(folder)
            st.session_state["data uploads"] += 1
            address.choose(data=home.name)
        widgets.download("Download the dataset file", spec.as_toml(), "dataset.toml")


@lru_cache(maxsize=2)
def _built(spec: DatasetSpec, folder: Path) -> Dataset:
    return build_dataset(spec, folder, confined=True)


@lru_cache(maxsize=8)
def _guesses(folder: Path) -> list[Guess]:
    return guess_roles(
        [path for path in folder.glob("[!.]*") if path.suffix.lower() not in (*SIDECAR_SUFFIXES, ".toml")]
    )


def _spec_from_form(folder: Path) -> DatasetSpec:
    st.caption("Each file's role is a guess. Change any that is wrong.")
    guesses = _guesses(folder)
    spec: dict[str, Any] = {"covariates": []}
    for guess in guesses:
        key = str(guess.path)
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.markdown(f"**{plain(guess.path.name)}**", width=190)
            if guess.problem:
                st.warning(plain(guess.problem))
                continue
            role = st.selectbox("Role", get_args(Role), get_args(Role).index(guess.role), key=f"role {key}", width=130)
            part: dict[str, Any] = {"path": guess.path.name}
            if guess.variables and role != "unused":
                part["variable"] = st.selectbox("Variable", guess.variables, key=f"variable {key}", width=130)
            if role == "covariate":
                spec["covariates"] += _covariates(guess, guesses, part)
            elif role in ("target", "forbidden", "region"):
                if role in spec:
                    raise DataError(
                        f"Both {spec[role]['path']} and {guess.path.name} are marked as the {role}; choose one."
                    )
                spec[role] = part | (_point_options(guess) if role == "target" and not guess.is_raster else {})
    if not spec["covariates"]:
        raise DataError("Mark at least one raster as a covariate.")
    classified = [each["name"] for each in spec["covariates"] if each["kind"] == "categorical"]
    if classified and "forbidden" not in spec:
        dataset = _built(validated(DatasetSpec, spec, "The form", DataError), folder)
        band, scene = dataset.names.index(classified[0]), dataset.study.mosaic
        codes = sorted(set(scene.covariates[band][scene.inside].astype(int).tolist()))
        label = f"Classes of {plain(classified[0])} where nothing may be generated"
        if classes := st.multiselect(label, codes, format_func=dataset.covariates[band].label):
            spec["forbidden"] = {"covariate": classified[0], "classes": classes}
    return validated(DatasetSpec, spec, "The form", DataError)


def _covariates(guess: Guess, guesses: list[Guess], part: dict[str, Any]) -> list[dict[str, Any]]:
    key = str(guess.path)
    part["kind"] = st.selectbox("Kind", get_args(Kind), get_args(Kind).index(guess.kind), key=f"kind {key}", width=140)
    name = st.text_input("Covariate name", guess.path.stem, key=f"name {key}", width=150)
    legends = [each.path for each in guesses if each.role == "legend"]
    if part["kind"] == "categorical" and legends:
        alone = sum(each.role == "covariate" and each.kind == "categorical" for each in guesses) == 1
        names, likely = [NONE, *(legend.name for legend in legends)], legend_for(guess.path, legends, alone)
        legend = st.selectbox(
            "Legend", names, names.index(likely.name) if likely else 0, key=f"legend {key}", width=180
        )
        part["legend"] = None if legend == NONE else legend
    hint = "Say so only if it is public data, or a derivative that was audited for leaks."
    part["provenance"] = st.selectbox(
        "Declared", ("public", "audited"), None, placeholder="no", key=f"declared {key}", help=hint, width=120
    )
    if guess.bands == 1:
        return [part | {"name": name}]
    bands = st.multiselect("Bands", range(1, guess.bands + 1), [1], key=f"bands {key}", width=200)
    return [part | {"name": f"{name} {band}", "band": band} for band in bands]


def _point_options(guess: Guess) -> dict[str, Any]:
    options, key = guess.options or {}, str(guess.path)
    chosen: dict[str, Any] = {}
    for name in ("x", "y", "weight", "category") if options else ("weight", "category"):
        index = guess.columns.index(options[name]) if options.get(name) else None
        chosen[name] = st.selectbox(
            name.capitalize(), guess.columns, index, placeholder="none", key=f"{name} {key}", width=120
        )
    chosen["crs"] = (
        st.text_input("CRS", options.get("crs") or "", placeholder="as the covariate", key=f"crs {key}", width=140)
        or None
    )
    chosen["cell_size"] = st.number_input(
        "Cell size", 0.0, value=None, format="%g", placeholder="auto", key=f"size {key}", width=150
    )
    if options:
        chosen["decimal"] = st.selectbox(
            "Decimal mark", (".", ","), None, placeholder="detect", key=f"decimal {key}", width=110
        )
    return chosen
