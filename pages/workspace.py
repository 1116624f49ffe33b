"""What do I have here, and what can go?"""

import streamlit as st

from spatialgan.dashboard import entries, shares, sharing, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.workflows.quota import in_words

SECTIONS = {
    "data": "Data sets",
    "uploads": "Models and folders",
    "runs": "Runs",
    "comparisons": "Comparisons",
    "outputs": "Outputs",
    "zones": "Zones",
    "staging": "Files that were never saved as a data set",
}

here = visit()
workspace = here.workspace
kept, binned = workspace.entries(), workspace.entries("in the bin")
size = in_words(sum(entry.size() for entry in (*kept, *binned)))
quota = f" of its {in_words(workspace.limit)}" if workspace.limit else ""
widgets.headline(f"Your workspace takes {size}{quota}." if kept or binned else "Your workspace is empty.")
where = f" They are kept in {workspace.folder}." if here.may_browse else ""
st.caption(plain(f"The data sets, models, runs and outputs that you add are listed here.{where}"))
entries.offer_undo(binned)

for part, title in SECTIONS.items():
    if listed := [entry for entry in kept if entry.part == part]:
        widgets.section(title)
        for entry in listed:
            entries.row(entry)

if links := shares.shares_of(workspace.folder):
    widgets.section("Share links")
    for token, share in links.items():
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.caption(plain(" ".join(sharing.contents(share))), width="stretch")
            st.link_button("Open", sharing.link_to(token, share), type="tertiary", icon=":material/open_in_new:")
            st.button("Revoke", key=f"revoke {token}", type="tertiary", on_click=shares.revoke, args=(token,))

if binned:
    widgets.section("Bin")
    for entry in binned:
        entries.binned_row(entry)

with st.container(horizontal=True):
    if binned and st.button("Empty the bin", icon=":material/delete_forever:"):
        entries.confirm_emptying(binned)
    if (kept or binned or links) and st.button("Clear the workspace"):
        entries.confirm_clearing()
