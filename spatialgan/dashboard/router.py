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


def route(folder: Path) -> None:
    # Imported here, so that the server starts listening before the package has loaded.
    from spatialgan.dashboard import sidebar, state, widgets

    st.set_page_config(page_title="spatialgan", page_icon="🏘️", layout="wide")
    pages = {
        title: st.Page(folder / f"{name}.py", title=title, icon=f":material/{icon}:")
        for title, (name, icon) in PAGES.items()
    }
    st.session_state["pages"] = pages
    current = st.navigation(list(pages.values()))
    # Navigation would fetch the page's Material icon from the web as the favicon.
    st.set_page_config(page_title=f"{current.title} · spatialgan", page_icon="🏘️")
    with widgets.messages():
        state.begin_visit()
        with st.sidebar:
            sidebar.show(current.url_path)
        current.run()
