"""The frame around every page."""

from pathlib import Path

import streamlit as st

PAGES = {
    "Diagnosis": ("diagnosis", "stethoscope"),
    "Response sweep": ("sweep", "tune"),
    "Collapse": ("collapse", "blur_on"),
    "Compare": ("compare", "compare_arrows"),
    "Triage": ("triage", "checklist"),
    "Data": ("data", "map"),
    "Train": ("train", "play_circle"),
    "Generate": ("generate", "scatter_plot"),
}
BLANK = {"xaxis": {"visible": False}, "yaxis": {"visible": False}}
LOGO = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="150" height="32" viewBox="0 '
    '0 150 32"><path d="M3 27 13 22 20 13 25 4" fill="none" '
    'stroke="#2b83c6" stroke-width="3.5" stroke-linecap="round"/><text x="34" y="23" fill="#2b83c6" '
    'font-family="sans-serif" font-size="19" font-weight="700">spatialgan</text></svg>'
)


def route(folder: Path) -> None:
    st.set_page_config(page_title="spatialgan", page_icon="🏘️", layout="wide", initial_sidebar_state=250)
    st.logo(LOGO, size="large")
    pages = {
        title: st.Page(folder / f"{name}.py", title=title, icon=f":material/{icon}:")
        for title, (name, icon) in PAGES.items()
    }
    st.session_state["pages"] = pages
    current = st.navigation(list(pages.values()))
    # Navigation would fetch the page's Material icon from the web as the favicon.
    st.set_page_config(page_title=f"{current.title} · spatialgan", page_icon="🏘️")
    waiting, choices, blank = st.empty(), st.sidebar.container(), st.sidebar.empty()
    if "visit" not in st.session_state:
        waiting.caption("Loading…")
        # An empty chart makes the browser load plotly now, while the server is still busy.
        blank.plotly_chart({"data": [{}], "layout": BLANK}, height=10, config={"staticPlot": True})
    # Imported here, so that the server answers before the package has loaded.
    from spatialgan.dashboard import results, sidebar, state, widgets

    waiting.empty()
    with widgets.messages():
        state.begin_visit()
        with choices:
            sidebar.show(current.url_path)
        current.run()
        if state.visit().on_demo:
            results.diagnose_ahead()
    blank.empty()
