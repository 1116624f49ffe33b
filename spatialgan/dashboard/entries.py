"""The rows of the Workspace page, and the dialogs that rename, edit and remove one entry."""

from collections.abc import Sequence

import streamlit as st

from spatialgan.dashboard import address, shares, widgets
from spatialgan.dashboard.catalogue import TOWN, Catalogue
from spatialgan.dashboard.output_form import downloads
from spatialgan.dashboard.staging import reopen
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import Entry
from spatialgan.workflows.quota import in_words


def _key(entry: Entry) -> str:
    known = visit().catalogue.entries.items()
    return next((key for key, other in known if other.record_path == entry.record_path), entry.key)


def _describe(entry: Entry) -> None:
    catalogue = visit().catalogue
    home = catalogue.home(_key(entry))
    facts = [
        f"linked from {entry.path}" if entry.linked else in_words(entry.size()),
        f"on {catalogue.label(home)}" if home else "",
    ]
    st.markdown(f"**{plain(entry.name)}** :gray[· {plain(' · '.join(filter(None, facts)))}]", width="stretch")


def row(entry: Entry) -> None:
    key = _key(entry)
    with st.container(horizontal=True, vertical_alignment="center", border=True, key=f"entry {key}"):
        _describe(entry)
        if entry.part == "outputs":
            downloads(entry, type="tertiary")
        if st.button("Open", key=f"open {key}", type="tertiary", icon=":material/open_in_new:"):
            _open(entry, key)
        if st.button("Rename or edit", key=f"edit {key}", type="tertiary", icon=":material/edit:"):
            _edit(entry, key)
        if st.button("Remove", key=f"remove {key}", type="tertiary", icon=":material/delete:"):
            _confirm_removing(entry, key)


def _open(entry: Entry, key: str) -> None:
    here = visit()
    at_home = here.with_data(here.catalogue.home(key) or here.data)
    if entry.part == "data":
        address.choose("data", **here.with_data(key))
    if entry.part == "staging":
        address.choose("data", draft=entry.path.name)
    if entry.part == "outputs":
        address.choose("generate", **at_home | {"model": entry.record.details.get("model")})
    if entry.part == "zones":
        address.choose("generate", **at_home, zones=key)
    if entry.part == "comparisons":
        address.choose("compare", **at_home, comparison=key, comparing=None)
    if key in here.catalogue.models:
        address.choose("train" if entry.part == "runs" else "diagnosis", **here.with_model(key))
    address.choose("triage", **at_home, folder=key)


@widgets.dialog("Rename or edit")
def _edit(entry: Entry, key: str) -> None:
    here = visit()
    name, home = st.text_input("Name", entry.name), here.catalogue.home(key)
    if entry.part == "uploads":
        options = list(here.catalogue.datasets)
        home = st.selectbox("Its data set", options, options.index(home) if home else None, here.catalogue.label)
    with widgets.messages(), st.container(horizontal=True):
        if st.button("Save", type="primary"):
            here.workspace.rename(entry, name)
            entry.update(dataset=home)
            st.rerun()
        if entry.part == "data" and not entry.linked and st.button("Change its files and settings"):
            address.choose("data", **here.with_data(key), draft=reopen(here.workspace, entry, key).path.name)
        if entry.part == "uploads" and key in here.catalogue.models and st.button("Edit its card"):
            address.choose("diagnosis", **here.with_model(key), card=True)


@widgets.dialog("Remove this?")
def _confirm_removing(entry: Entry, key: str) -> None:
    here = visit()
    fate = "The link goes to the bin, and your files stay where they are" if entry.linked else "It goes to the bin"
    _describe(entry)
    st.write(f"{fate}. You can bring it back until the bin is emptied.")
    belonging = {here.catalogue.entries[each].label for each in here.catalogue.at_home(here.catalogue.entries, key)}
    if entry.part == "data" and belonging:
        st.write(plain(f"These stay, without a data set: {'; '.join(sorted(belonging))}."))
    with widgets.messages():
        if st.button("Move to the bin", type="primary"):
            entry.remove()
            st.session_state["removed"] = entry.record_path
            left = Catalogue.of(here.workspace)
            data = here.data if here.data in left.datasets else TOWN
            address.choose(data=data, model=here.model if data == here.data and here.model in left.models else None)


def offer_undo(binned: Sequence[Entry]) -> None:
    for entry in binned:
        if entry.record_path == st.session_state.get("removed"):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.info(plain(f"'{entry.name}' is in the bin."), icon=":material/delete:")
                st.button("Undo", icon=":material/undo:", on_click=entry.restore)


def binned_row(entry: Entry) -> None:
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"{plain(entry.label)} :gray[· {in_words(entry.size())}]", width="stretch")
        st.button(
            "Bring back",
            key=f"restore {entry.record_path}",
            type="tertiary",
            icon=":material/undo:",
            on_click=entry.restore,
        )


@widgets.dialog("Empty the bin?")
def confirm_emptying(binned: Sequence[Entry]) -> None:
    widgets.bullets([f"{entry.label} ({in_words(entry.size())})" for entry in binned])
    with widgets.messages():
        if st.button("Delete them for good", type="primary"):
            still = {entry.record_path for entry in visit().workspace.entries("in the bin")}  # in another tab too
            for entry in binned:
                if entry.record_path in still:
                    entry.delete()
            st.rerun()


@widgets.dialog("Clear the workspace?")
def confirm_clearing() -> None:
    workspace = visit().workspace
    st.write("Everything on this page is deleted, and every share link is revoked. This cannot be undone.")
    with widgets.messages():
        if st.button("Delete them all for good", type="primary"):
            workspace.clear()
            for token in shares.shares_of(workspace.folder):
                shares.revoke(token)
            address.choose(data=TOWN, model=None)
