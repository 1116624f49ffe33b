"""The sidebar: the selection, the pages, adding a model, and sharing."""

from collections.abc import Callable, Mapping

import streamlit as st

from spatialgan.dashboard import access, address, widgets
from spatialgan.dashboard.model_upload import add_model
from spatialgan.dashboard.router import PAGES
from spatialgan.dashboard.sharing import share_dialog
from spatialgan.dashboard.state import Visit, visit


def show(page: str, before: Visit | None, view_before: dict[str, str]) -> None:
    """`before` is the visit that drew what is on the screen."""
    here = visit()
    _select("Data set", "data", list(here.catalogue.datasets), here.catalogue.label, here.with_data)
    _select("Model", "model", here.own_first(list(here.catalogue.models)), widgets.label_with_home, here.with_model)
    with st.container(gap="xxsmall", key="navigation"):
        for name in PAGES:
            if not here.share or name in here.share.pages:
                widgets.link(name, width="stretch")
    if here.read_only:
        st.info("This is a shared, read-only view.", icon=":material/visibility:")
        return
    with st.container(gap=None):
        adding = st.button("Add a model", icon=":material/upload:", type="tertiary")
        sharing = st.button("Share this view", icon=":material/link:", type="tertiary", disabled=page == "workspace")
        if access.has_login():
            st.button("Log out", icon=":material/logout:", type="tertiary", on_click=st.logout)
    if adding:
        add_model()
    elif sharing and before:
        share_dialog(before, page, view_before)


def _select(
    label: str,
    key: str,
    options: list[str],
    label_of: Callable[[str], str],
    selection: Callable[[str], Mapping[str, str | None]],
) -> None:
    def select() -> None:
        if chosen := st.session_state[key]:
            address.put(**selection(chosen))

    tied = address.kept(key, None, fits=options.__contains__)
    tied["on_change"] = select
    st.selectbox(label, options, format_func=label_of, placeholder="none", **tied)
