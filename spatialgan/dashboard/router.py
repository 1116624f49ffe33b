"""The frame around every page."""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard.server import load_what_plotly_uses

PAGES = {
    "diagnosis": ("Diagnosis", "stethoscope"),
    "sweep": ("Response sweep", "tune"),
    "collapse": ("Collapse", "blur_on"),
    "compare": ("Compare", "compare_arrows"),
    "triage": ("Triage", "checklist"),
    "data": ("Data", "map"),
    "train": ("Train", "play_circle"),
    "generate": ("Generate", "scatter_plot"),
    "workspace": ("Workspace", "folder"),
}
BLANK = {"xaxis": {"visible": False}, "yaxis": {"visible": False}}
LOGO = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="150" height="32" viewBox="0 '
    '0 150 32"><path d="M3 27 13 22 20 13 25 4" fill="none" '
    'stroke="#2b83c6" stroke-width="3.5" stroke-linecap="round"/><text x="34" y="23" fill="#2b83c6" '
    'font-family="sans-serif" font-size="19" font-weight="700">spatialgan</text></svg>'
)


def route(folder: Path) -> None:
    st.set_page_config(page_title="spatialgan", page_icon="🏘️", layout="wide", initial_sidebar_state=260)
    st.logo(LOGO, size="large")
    pages = {
        name: st.Page(folder / f"{name}.py", title=title, icon=f":material/{icon}:")
        for name, (title, icon) in PAGES.items()
    }
    st.session_state["pages"] = pages
    # The sidebar has its own links, since Streamlit's would drop the selection from the address.
    current = st.navigation(list(pages.values()), position="hidden")
    # Navigation would fetch the page's Material icon from the web as the favicon.
    st.set_page_config(page_title=f"{current.title} · spatialgan", page_icon="🏘️")
    waiting, choices, blank = st.empty(), st.sidebar.container(), st.sidebar.empty()
    before = st.session_state.get("visit")
    if before is None:
        waiting.caption("Loading…")
        load_what_plotly_uses()
        # An empty chart makes the browser load plotly now, while the server is still busy.
        blank.plotly_chart({"data": [{}], "layout": BLANK}, height=10, config={"staticPlot": True})
    # Imported here, so that the server answers before the package has loaded.
    from spatialgan.dashboard import address, results, sidebar, state, widgets

    waiting.empty()
    page, view_before = current.url_path or "diagnosis", address.view() if before else {}
    with widgets.messages():
        here = state.begin_visit(page)
        with choices:
            sidebar.show(page, before, view_before)
        if here.share and page not in here.share.pages:
            widgets.headline("This share link does not open this page.")
        else:
            current.run()
        if here.on_demo:
            results.diagnose_ahead(here.source)
    blank.empty()
