"""Which of my checkpoints failed, when and why?"""

import streamlit as st

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.state import choose, visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.triage_table import triage_table
from spatialgan.dashboard.uploads import save_uploads
from spatialgan.diagnostics.verdicts import VERDICTS, labelled
from spatialgan.plots.training import history_figure
from spatialgan.workflows.exports import diagnoses_csv, diagnoses_json
from spatialgan.workflows.history import histories, short_names
from spatialgan.workflows.triage import Triage, files_in

here = visit()
dataset, folders = here.dataset, here.offered(here.catalogue.folders)
title = st.empty()


def add_folder() -> None:
    turn = st.session_state.setdefault("folder uploads", 0)
    uploads = st.file_uploader(
        "A folder of checkpoints, with their cards", accept_multiple_files="directory", key=f"folder upload {turn}"
    )
    if uploads and st.button(f"Triage these {len(uploads)} files", type="primary"):
        folder = here.workspace.new_folder("uploads", uploads[0].name.split("/")[0])
        save_uploads(uploads, folder, keep_folders=True)
        st.session_state["folder uploads"] += 1
        choose(folder=f"upload: {folder.name}")
    if path := widgets.typed_path("Or a folder on this machine", f"folder path {turn}"):
        files_in([path])
        here.workspace.link(path)
        st.session_state["folder uploads"] += 1
        choose(folder=str(path))


with st.container(horizontal=True, vertical_alignment="bottom"):
    chosen = widgets.pick("Folder", list(folders), "folder", width=230) if folders else None
    wanted = st.multiselect(
        "Verdicts",
        list(VERDICTS),
        format_func=labelled,
        key="verdicts",
        placeholder="all",
        persist_state="session",
        width=180,
    )
    search = st.text_input("Name contains", key="search", persist_state="session", width=150)
if not here.read_only:
    with (
        st.expander(
            "Add a folder", expanded=not folders, icon=":material/drive_folder_upload:", key=f"adding {chosen}"
        ),
        widgets.messages(),
    ):
        add_folder()
if chosen is None:
    with title:
        widgets.headline("Drop in a folder of checkpoints to see which ones failed.")
    st.stop()

live = results.live_triage(files_in([folders[chosen]]), dataset)
busy = not live.done
with title:
    widgets.headline("The checkpoints are being diagnosed." if busy else Triage.of(live.so_far()).finding)


def draw() -> None:
    found = Triage.of(live.so_far())
    if not live.done:
        st.progress(live.progress[0], f"{len(found.diagnoses)} diagnosed so far")
    names = short_names([each.model for each in found.diagnoses])
    shown = [
        each
        for each in found.diagnoses
        if each.verdict in (wanted or VERDICTS) and search.lower() in names[each.model].lower()
    ]
    if shown:
        triage_table(shown, names)
    for number, history in enumerate(histories(found.diagnoses)):
        widgets.section(f"Verdict by step: {plain(history.name)}")
        st.write(plain(history.finding))
        widgets.chart(history_figure(history), f"history-{number}")
    named = [each.model_copy(update={"model": names[each.model]}) for each in shown]
    with st.container(horizontal=True):
        widgets.download("Table as CSV", lambda: diagnoses_csv(named), "triage.csv")
        widgets.download("Results as JSON", lambda: diagnoses_json(named), "triage.json")
        widgets.report_button(found)
    if found.passed_over:
        with st.expander(f"Passed over: {len(found.passed_over)} files"):
            widgets.bullets([each.reason for each in found.passed_over[:200]])


widgets.keep_drawing(draw, busy, lambda: not live.done)
