"""Making a read-only link to what is on the page."""

from collections.abc import Sequence
from urllib.parse import urlsplit

import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.router import PAGES
from spatialgan.dashboard.shares import Share
from spatialgan.dashboard.state import Visit

MODEL_PAGES = ("diagnosis", "sweep", "collapse")


def share_of(here: Visit, page: str, view: dict[str, str], observed: bool) -> Share:
    """`here` is the visit that drew the page, and `view` the part of the address that the page used."""
    models = here.shown.get("models", ())
    keys: dict[str, Sequence[str]] = {"datasets": [here.data], **here.shown}
    shown = {part: {key: here.catalogue.label(key) for key in named} for part, named in keys.items()}
    model = here.model if here.model in models else next(iter(models), None)
    return Share(
        owner=here.workspace.folder,
        shown=shown,
        view=view | {"model": model},
        pages=tuple(dict.fromkeys([page, *(MODEL_PAGES if models else ())])),
        observed=observed,
    )


def link_to(token: str, share: Share) -> str:
    url = urlsplit(st.context.url or "")
    base = f"{url.scheme}://{url.netloc}/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")
    return f"{base}/{share.pages[0].removeprefix('diagnosis')}?share={token}"


def contents(share: Share) -> list[str]:
    models = list(share.shown.get("models", {}).values())
    return [
        f"Pages: {', '.join(PAGES[page][0] for page in share.pages)}.",
        f"Data set: {', '.join(share.shown['datasets'].values())}, with maps of its covariates"
        + (" and of the observed data." if share.observed else " and averages of the observed data."),
        *(f"Training curves and results of {label}." for label in share.shown.get("comparisons", {}).values()),
        f"Results and samples of {len(models)} model{'s' * (len(models) > 1)}: {'; '.join(models)}."
        if models
        else "No model.",
    ]


@widgets.dialog("Share this view")
def share_dialog(here: Visit, page: str, view: dict[str, str]) -> None:
    hint = "They can be sensitive, so they are left out unless you ask."
    share = share_of(here, page, view, st.checkbox("Include maps of the observed data", help=hint))
    st.write("Anyone who has the link and can reach this server can read this, and nothing else:")
    widgets.bullets(contents(share))
    if st.button("Make a read-only link", type="primary"):
        with widgets.messages():
            st.code(link_to(share.save(), share), None, wrap_lines=True)
            st.caption("Revoke it on the Workspace page.")
