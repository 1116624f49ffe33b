"""A report's blocks on a page."""

from collections.abc import Iterable

import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.text import plain
from spatialgan.report.blocks import Beside, Block, Bullets, Command, Controls, Figure, Fold, Heading, Paragraph, Table


def draw(blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Heading(text, hint):
                widgets.section(plain(text), hint or None)
            case Paragraph(text, lead, quiet):
                words = f"**{plain(lead)}** " * bool(lead) + plain(widgets.for_page(text))
                st.caption(words) if quiet else st.markdown(words)
            case Bullets(entries) if entries:
                widgets.bullets(entries)
            case Command(text):
                st.code(text, None, wrap_lines=True)
            case Table(html) if html:
                st.html(widgets.for_page(html))
            case Figure(figure, key, caption):
                widgets.chart(figure, key, caption)
            case Beside(columns, widths):
                for place, column in zip(st.columns(widths, gap="medium"), columns, strict=True):
                    with place:
                        draw(column)
            case Fold():
                _fold(block)
            case Controls(controls):
                controls()


@st.fragment
def _fold(fold: Fold) -> None:
    expander = st.expander(plain(fold.title), key=f"fold {fold.key}", on_change="rerun")
    if expander.open:
        with expander, widgets.messages():
            draw(fold.content())
