"""Which of my checkpoints failed, when and why?"""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.catalogue import diagnosable
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.model_upload import add_folder
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.triage_table import triage_table
from spatialgan.diagnostics.verdicts import VERDICTS, labelled
from spatialgan.gan.run import Run
from spatialgan.models.loading import card_beside
from spatialgan.report import several
from spatialgan.workflows.exports import diagnoses_csv, diagnoses_json
from spatialgan.workflows.history import model_names, short_names
from spatialgan.workflows.triage import Triage

RUN_FILES = ("settings.json", "status.json", "metrics.jsonl", "trainer.state")

here = visit()
dataset, catalogue = here.dataset, here.catalogue
folders = widgets.with_homes(list(catalogue.folders))
own = here.made_here(catalogue.folders)
chosen = address.read("folder") or catalogue.holding(here.model, own) or next(iter(own), None)
selection.name_at_top("Folder", chosen if chosen in folders else None)
title = st.empty()


def choose_folder(key: str) -> None:
    home = catalogue.home(key) or here.data
    address.put(**here.with_data(home) if home != here.data else {}, folder=key)


with st.container(horizontal=True, vertical_alignment="bottom"):
    widgets.chooser("Folder", folders, chosen, choose_folder, width=260)
    tied = address.kept("verdicts", [], list[str], lambda verdicts: set(verdicts) <= set(VERDICTS))
    wanted = st.multiselect("Verdicts", list(VERDICTS), format_func=labelled, placeholder="all", width=180, **tied)
    search = st.text_input("Name contains", width=150, **address.kept("search", "")) or ""
    if not here.read_only and st.button("Add a folder", icon=":material/drive_folder_upload:"):
        add_folder()
if chosen is None or chosen not in folders:
    with title:
        widgets.headline(
            f"There is no folder '{chosen}' here."
            if chosen
            else "Add a folder of checkpoints to see which ones failed."
        )
    st.stop()

# A guest gets the rows that were shared, and learns nothing else about the folder.
paths = list(catalogue.models.values()) if here.read_only else diagnosable(catalogue.folders[chosen])
cards = {card_beside(path) for path in paths if path.suffix.lower() != ".toml"}
# What our own runs keep beside their models is no news to anyone.
logs = {path for path in paths if path.name in RUN_FILES and Run(path.parent).exists}
misfits = [path for path in paths if results.missing_inputs(path, dataset.names)]
if misfits:
    selection.offer_fitting(misfits, chosen, folder=chosen)
    if len(misfits) == sum(map(bool, map(results.card_of, paths))):
        with title:
            widgets.headline(f"These checkpoints do not fit {here.data_label}.")
        st.stop()

live = results.live_triage([path for path in paths if path not in {*cards, *logs, *misfits}], dataset)
busy = not live.done
with title:
    widgets.headline("The checkpoints are being diagnosed." if busy else Triage.of(live.so_far()).finding)


def fill() -> None:
    triage = Triage.of(live.so_far())
    if not live.done:
        st.progress(min(1.0, live.progress[0]), f"{len(triage.diagnoses)} diagnosed so far")
    names, files = model_names(triage.diagnoses), short_names([each.model for each in triage.diagnoses])
    shown = [
        each
        for each in triage.diagnoses
        if each.verdict in (wanted or VERDICTS) and search.lower() in names[each.model].lower()
    ]
    keys = {path: key for key, path in catalogue.models.items()}
    here.shown.update(
        folders=[str(chosen)], models=[keys[path] for each in shown if (path := Path(each.model)) in keys]
    )
    if shown:
        triage_table(shown, names)
    draw(several.by_step(shown))
    named = [each.model_copy(update={"model": files[each.model]}) for each in shown]
    with st.container(horizontal=True):
        widgets.download("Table as CSV", lambda: diagnoses_csv(named), "triage.csv")
        widgets.download("Results as JSON", lambda: diagnoses_json(named), "triage.json")
        widgets.report_button(Triage.of(shown), catalogue.name(str(chosen)))
    if triage.passed_over:
        with st.expander(f"Passed over: {len(triage.passed_over)} file{'s' * (len(triage.passed_over) > 1)}"):
            widgets.bullets([each.reason for each in triage.passed_over[:200]])


widgets.keep_drawing(fill, busy, lambda: not live.done)
