"""The line that names what a page shows, and what stands in for the page when the selection cannot be shown."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import streamlit as st

from spatialgan.dashboard import address, results, widgets
from spatialgan.dashboard.catalogue import example_key
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_samples, is_there
from spatialgan.workflows.demo import EXAMPLES


def name_at_top(noun: str = "", key: str | None = None) -> None:
    here = visit()
    subject = f"{noun} **{plain(here.catalogue.label(key))}** on data set" if key else "Data set"
    home = here.catalogue.home(key or "")
    away = f" (it belongs to {plain(here.catalogue.label(home))})" if home not in (None, here.data) else ""
    st.markdown(f"{subject} **{plain(here.data_label)}**{away}", width="content")


def _stop(sentence: str, way_out: str) -> NoReturn:
    widgets.headline(sentence)
    st.write(way_out)
    if not visit().read_only:
        with st.container(horizontal=True):
            widgets.link("train", "Train a model")
            widgets.link("workspace", "Open the workspace")
    st.stop()


def chosen_model(elsewhere: str = "Try it on another data set", needs_running: bool = True) -> Path:
    """Names the model at the top of the page. The page ends here if it cannot be shown: no other takes its place."""
    here = visit()
    dataset = here.dataset
    if here.model is None:
        name_at_top()
        _stop("There is no model for this data set yet.", "Train one, or use **Add a model** in the sidebar.")
    if here.model not in here.catalogue.models:
        _stop(f"There is no model '{here.model}' here.", "It may have been removed. Choose another in the sidebar.")
    here.shown["models"], path = [here.model], here.model_path()
    others = [key for key in here.catalogue.datasets if key != here.data]
    with st.container(horizontal=True, vertical_alignment="center", key="selection"):
        name_at_top("Samples" if is_samples(path) else "Model", here.model)
        if others and (
            other := st.menu_button(
                elsewhere, others, format_func=lambda key: plain(here.catalogue.label(key)), type="tertiary"
            )
        ):
            address.choose(data=other, model=here.model)
    if not is_there(path):
        _stop("This run has saved no model yet.", "The Train page shows how far it is.")
    if needs_running and not results.is_runnable(path):
        what = "These are saved samples" if is_samples(path) else "Only the diagnosis of this step was kept"
        _stop(f"{what}, and this page has to run the model.", "Add the model itself, or go to the Diagnosis page.")
    if results.missing_inputs(path, dataset.names):
        widgets.headline(f"This model does not fit {here.data_label}.")
        offer_fitting([path], here.model, model=here.model)
        if not here.read_only:
            from spatialgan.dashboard.card_form import match_inputs

            match_inputs(path, here.model)
        st.stop()
    if needs_running and not here.sees_observed and here.subject().would_leak:
        _stop("This model's samples copy the observed data.", "The link leaves those maps out, and so its samples too.")
    return path


def examples() -> None:
    """The models that ship with a built-in data set."""
    here = visit()
    if here.on_demo and not here.read_only:
        keys = {name: example_key(here.source, name) for name in EXAMPLES[here.source]}
        st.session_state[widget := f"example of {here.data}"] = next(
            (name for name in keys if keys[name] == here.model), None
        )

        def choose() -> None:
            address.put(model=keys.get(st.session_state[widget], here.model), covariate=None)

        st.caption("Examples:", width="content")
        st.pills("Examples", list(keys), key=widget, on_change=choose, label_visibility="collapsed")


def offer_fitting(paths: Sequence[Path], key: str, **choices: str) -> None:
    """For models that take covariates which this data set lacks. `key` is the model or the folder that holds them."""
    here = visit()
    missing = dict.fromkeys(name for path in paths for name in results.missing_inputs(path, here.dataset.names))
    fitting = [
        data
        for data, source in here.catalogue.datasets.items()
        if any(not results.missing_inputs(path, results.covariates_of(source)) for path in paths)
    ]
    subject = "It takes" if len(paths) == 1 else f"{len(paths)} models take"
    way_out = "" if fitting else " No data set here has them all; add one on the Data page."
    st.write(
        plain(f"{subject} {', '.join(missing)}, and {here.data_label} has {', '.join(here.dataset.names)}.{way_out}")
    )
    with st.container(horizontal=True):
        for data in fitting:
            if st.button(plain(f"Use {here.catalogue.label(data)}"), type="primary", key=f"use {data}"):
                entry = here.catalogue.entries.get(key)
                if entry and entry.part == "uploads":
                    entry.update(dataset=data)
                address.choose(**here.with_data(data) | choices)
