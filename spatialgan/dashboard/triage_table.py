"""The sortable table of checkpoints, and the details of the one that is ticked."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, remedy, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots.sketches import measured_sketch
from spatialgan.plots.tables import HELP
from spatialgan.storage import fingerprint
from spatialgan.workflows.exports import summary_row

ORDER = ("open", "model", "step", "verdict", "curve", "gain", "noise ratio", "failed checks", "evidence", "next action")
ROW_HEIGHT, MOST_ROWS = 40, 10


def triage_table(shown: Sequence[Diagnosis], names: Mapping[str, str]) -> None:
    openable = {path: name for name, path in visit().catalogue.models.items()}
    rows = [
        summary_row(each)
        | {
            "open": ":material/open_in_new:" if Path(each.model) in openable else None,
            "model": names[each.model].removesuffix(".safetensors").removesuffix("/model"),
            "verdict": labelled(each.verdict),
            "curve": measured_sketch(each),
        }
        for each in shown
    ]
    # Rows move as results arrive, and a click on the table as it was must not land on another model.
    key = fingerprint(*(each.model for each in shown))
    config = st.column_config
    event = st.dataframe(
        rows,
        column_order=ORDER,
        column_config={
            "open": config.ButtonColumn(
                "open", width=50, type="tertiary", help="Open its diagnosis.", key=f"open {key}"
            ),
            "step": config.NumberColumn(format="%d"),
            "curve": config.ImageColumn(help="Dashed is the data.", width=100),
            **{name: config.NumberColumn(format="%.2f", help=HELP[name]) for name in ("gain", "noise ratio")},
        },
        on_select="rerun",
        selection_mode="single-row-required",
        row_height=ROW_HEIGHT,
        height="content" if len(rows) <= MOST_ROWS else ROW_HEIGHT * (MOST_ROWS + 1),
        placeholder="–",
        key=f"rows {key}",
    )
    if click := st.session_state.get(f"open {key}"):
        address.choose("diagnosis", model=openable.get(Path(shown[click["row"]].model)))

    ticked = shown[next(iter(event["selection"]["rows"]), 0)]
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            widgets.verdict_badge(ticked.verdict)
            st.markdown(f"**{plain(names[ticked.model])}**", width="content")
            st.caption("Tick a row to see another.", width="content")
        widgets.bullets(list(dict.fromkeys([ticked.evidence[0], ticked.advice.cause, ticked.next_action])))
        with st.container(horizontal=True):
            remedy.remedy_button(ticked)
            if st.button(
                "Open its diagnosis", key=f"diagnose {ticked.model}", disabled=Path(ticked.model) not in openable
            ):
                address.choose("diagnosis", model=openable[Path(ticked.model)])
