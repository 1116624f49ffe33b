"""The sortable table of checkpoints, and the root cause of the one that is ticked."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, remedy, widgets
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.plots.tables import HELP, triage_rows
from spatialgan.report import findings
from spatialgan.report.blocks import Controls, Paragraph
from spatialgan.report.subject import Subject
from spatialgan.storage import fingerprint

ORDER = ("open", "model", "verdict", "curve", "root cause", "faults", "skill", "gain", "step")
ROW_HEIGHT, MOST_ROWS = 40, 20


def triage_table(shown: Sequence[Diagnosis], names: Mapping[str, str]) -> None:
    openable = {path: name for name, path in visit().catalogue.models.items()}
    rows = [
        row
        | {"open": ":material/open_in_new:" if Path(each.model) in openable else None, "curve": row["curve"] or None}
        | {"step": each.step, "skill": each.scores.skill, "gain": each.conditioning and each.conditioning.gain}
        | {"root cause": each.faults[0].kind if each.faults else None, "faults": len(each.faults)}
        for each, row in zip(shown, triage_rows(shown, names), strict=True)
    ]
    # Rows move as results arrive, and a click on the table as it was must not land on another model.
    key = fingerprint(*(each.model for each in shown))
    config = st.column_config
    event = st.dataframe(
        rows,
        column_order=[name for name in ORDER if name != "step" or any(each.step is not None for each in shown)],
        column_config={
            "open": config.ButtonColumn("open", width=50, type="tertiary", help="Its diagnosis.", key=f"open {key}"),
            "model": config.TextColumn(width=min(210, 20 + 7 * max(map(len, names.values())))),
            "step": config.NumberColumn(format="%d", width=55),
            "verdict": config.TextColumn(width=105),
            "curve": config.ImageColumn(help="Dashed is the data.", width=100),
            "root cause": config.TextColumn(width=115),
            "faults": config.NumberColumn(help="With those that the root cause explains.", width=55),
            **{name: config.NumberColumn(format="%.2f", help=HELP[name], width=65) for name in ("skill", "gain")},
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
    _root_cause(ticked, names[ticked.model], openable.get(Path(ticked.model)))


def _root_cause(diagnosis: Diagnosis, name: str, key: str | None) -> None:
    def buttons() -> None:
        remedy.buttons(diagnosis)
        if key and st.button("Open its diagnosis", key=f"diagnose {key}"):
            address.choose("diagnosis", model=key)

    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{plain(name)}**", width="content")
            widgets.verdict_badge(diagnosis)
            st.caption("Tick a row to see another.", width="content")
        draw([Paragraph("", findings.headline(diagnosis))])
        draw(findings.root_cause(Subject(diagnosis, visit().dataset), [Controls(buttons)]))
