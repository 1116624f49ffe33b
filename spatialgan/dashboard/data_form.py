"""From uploaded files to a saved data set."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.source_form import source_row
from spatialgan.dashboard.staging import Draft
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import data_uploads, newest, save_uploads
from spatialgan.data.dataset import Dataset
from spatialgan.data.guess import is_sidecar
from spatialgan.data.loading import build_dataset, load_dataset
from spatialgan.data.spec import DatasetSpec
from spatialgan.errors import OpenQuestionError
from spatialgan.plots.maps import data_maps

FILES_HINT = (
    "Rasters and stacks (GeoTIFF, netCDF, GRIB, HDF5), arrays (.npy, .npz, .pt), pictures, points (CSV, GeoPackage, "
    "GeoJSON, zipped shapefile), legends, and a dataset file if you have one. A zipped folder is unpacked."
)


def add_files(draft: Draft | None) -> None:
    """Each drop is moved into the draft at once, where a file takes the place of an earlier one of its name."""
    here, turn = visit(), st.session_state.setdefault("drops", 0)
    left, right = st.columns(2)
    files = left.file_uploader("Your files", accept_multiple_files=True, key=f"files {turn}", help=FILES_HINT)
    folder = right.file_uploader("Or a folder: of tiles, or a Zarr store", None, "directory", key=f"folder {turn}")
    if dropped := newest([*files, *folder]):
        st.session_state["drops"] += 1
        usable, passed_over = data_uploads(dropped)
        st.session_state["passed over"] = passed_over
        entry = draft.entry if draft else here.workspace.add("staging", "My data")
        # A folder that has its own dataset file stands for the whole data set.
        whole = any(each.name.count("/") == 1 and each.name.lower().endswith(".toml") for each in usable)
        save_uploads(usable, entry.path, here.workspace.quota, skip=int(whole))
        address.choose(draft=entry.path.name)
    if not draft and (typed := widgets.typed_path("Or the path of a dataset file on this machine", f"path {turn}")):
        dataset = load_dataset(typed)
        entry = here.workspace.link(Path(dataset.source))
        entry.update(name=entry.record.name or dataset.name)
        st.session_state["drops"] += 1
        address.choose(data=entry.key, model=None)


def data_form(draft: Draft) -> None:
    with widgets.messages():
        add_files(draft)
    if passed_over := st.session_state.get("passed over"):
        st.caption(plain(f"Passed over, as not data: {', '.join(passed_over[:20])}."))
    with widgets.messages():
        draft.follow_files()
    top = st.container()  # filled last, from the rows as they then are
    given = [name for name in draft.stamps if name.lower().endswith(".toml")]
    for name in given:
        with st.container(horizontal=True, vertical_alignment="center"), widgets.messages():
            st.caption(plain(f"The dataset file {name}"), width="content")
            if st.button("Use its settings", key=f"use {name}", type="tertiary"):
                draft.use_file(name)
            st.button("Remove", key=f"remove {name}", type="tertiary", on_click=draft.remove, args=(name,))
    for number, row in enumerate(draft.rows):
        if not is_sidecar(row["path"]):
            source_row(draft, number)
    for name in filter(is_sidecar, draft.stamps):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(plain(f"{name} is read with the file that it belongs to."), width="content")
            st.button("Remove", key=f"remove {name}", type="tertiary", on_click=draft.remove, args=(name,))
    draft.store()
    with top:
        checked = None
        with widgets.messages():
            checked = _check(draft)
        _save_bar(draft, checked is not None)
    if checked:
        with widgets.messages():
            _alignment(checked)


def _save_bar(draft: Draft, ready: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draft.name = st.text_input("Name", draft.name, width=300, key=f"name {draft.version}").strip() or "My data"
        draft.store()
        saving = st.button("Save this data set", type="primary", disabled=not ready)
        if ready:
            widgets.download("Download the dataset file", draft.spec().as_toml(), "dataset.toml")
        if st.button("Discard"):
            draft.entry.remove()
            address.choose(draft=None)
    if draft.editing:
        st.caption("Runs on this data set cannot resume once it has changed. Its earlier version goes to the bin.")
    if saving:
        here = visit()
        file = draft.save(here.workspace, here.catalogue.entries.get(draft.editing or ""))
        key = next(key for key, source in Catalogue.of(here.workspace).datasets.items() if source == str(file))
        address.choose(**here.with_data(key), draft=None)


@lru_cache(maxsize=2)
def _built(spec: DatasetSpec, folder: Path, files: str) -> Dataset:
    return build_dataset(spec, folder, confined=True)


def _check(draft: Draft) -> Dataset | None:
    """Say how the data will be read. What the files leave open is asked, with a button for each answer."""
    try:
        dataset = _built(draft.spec().model_copy(update={"name": "draft"}), draft.folder, str(draft.stamps))
        if dataset.target:
            dataset.require_target()
        remarks = [widgets.size_of(dataset), *dataset.census.remarks, *dataset.notes]
    except OpenQuestionError as question:
        st.warning(plain(question.asked), icon=":material/help:")
        with st.container(horizontal=True):
            for words, value in question.choices.items():
                st.button(plain(words), on_click=draft.answer, args=(question, value))
        return None
    if not dataset.target:
        remarks.append("No file is the target, so this data set will serve only for generating and for sweeps.")
    st.info(plain(" ".join(remarks)), icon=":material/check:")
    return dataset


def _alignment(dataset: Dataset) -> None:
    with st.container(horizontal=True):
        covariate = dataset.names.index(st.selectbox("Check the alignment of", dataset.names, width=240))
        scene = widgets.pick_scene(dataset)
    widgets.maps(data_maps(dataset, covariate, scene, overlay=True), "alignment", "Drag to zoom.", dataset)
