"""The sidebar: the selection, the pages, adding a model, and sharing."""

import streamlit as st

from spatialgan.dashboard import access, address, widgets
from spatialgan.dashboard.model_upload import add_model
from spatialgan.dashboard.router import PAGES
from spatialgan.dashboard.sharing import share_dialog
from spatialgan.dashboard.state import Visit, visit


def show(page: str, before: Visit | None, view_before: dict[str, str]) -> None:
    """`before` is the visit that drew what is on the screen."""
    here = visit()
    datasets = {key: here.catalogue.label(key) for key in here.catalogue.datasets}
    models = widgets.with_homes(list(here.catalogue.models))
    widgets.chooser("Data set", datasets, here.data, lambda key: address.put(**here.with_data(key)), placeholder="none")
    widgets.chooser("Model", models, here.model, lambda key: address.put(**here.with_model(key)), placeholder="none")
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
