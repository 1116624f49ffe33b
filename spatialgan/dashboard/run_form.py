"""The settings of a new run, filled in with a remedy if one was chosen."""

from typing import Any, get_args

import streamlit as st

from spatialgan.dashboard import address, remedy
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_upload
from spatialgan.gan.settings import DEFAULT_STEPS, TrainSettings
from spatialgan.models.card import Arrangement
from spatialgan.workflows import jobs


def run_form() -> None:
    here = visit()
    dataset = here.dataset
    start, origin = remedy.advised_settings()
    if origin:
        st.info(f"These settings are the remedy for {plain(here.catalogue.label(origin))}.", icon=":material/build:")
    settings: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Run name", "remedy" if origin else here.data_label, width=170)
        hint = "Where the condition enters: the generator alone, both networks' inputs, or the discriminator's score."
        settings["arrangement"] = st.selectbox(
            "Arrangement", get_args(Arrangement), get_args(Arrangement).index(start.arrangement), help=hint, width=150
        )
        settings["steps"] = st.number_input("Steps", 1, 1_000_000, start.steps or DEFAULT_STEPS, 100, width=140)
        blind, same = settings["arrangement"] == "generator-only", settings["arrangement"] == start.arrangement
        weights = start if same else TrainSettings(arrangement=settings["arrangement"])
        with st.popover("More settings"):
            hint = "How much the discriminator is trained to reject real patches under another patch's condition."
            settings["mismatch_weight"] = st.number_input(
                "Mismatch weight", 0.0, 1000.0, weights.mismatch_weight, 0.25, help=hint, disabled=blind
            )
            hint = (
                "The weight of a loss that compares output and data cell by cell. At 0 the discriminator alone teaches."
            )
            settings["paired_weight"] = st.number_input(
                "Paired weight",
                0.0,
                1e4,
                weights.paired_weight,
                10.0,
                help=hint,
            )
            settings["paired_loss"] = st.selectbox("Paired loss", ("likelihood", "l1"), int(start.paired_loss == "l1"))
            settings["projection"] = st.selectbox(
                "Projection", ("per-cell", "pooled"), int(start.projection == "pooled")
            )
            if len(dataset.scenes) > 1:
                hint = "They learn what the covariates leave out, but the model then runs only on this grid."
                settings["places"] = st.checkbox("Weights of each cell's own", start.places, help=hint)
            settings["holdout"] = st.slider("Area held out", 0.0, 0.5, start.holdout, 0.01, format="percent")
            settings["seed"] = st.number_input("Seed", 0, 2**32 - 1, start.seed)
        if st.button("Start training", type="primary", icon=":material/play_arrow:"):
            with here.workspace.adding("runs", name, here.data) as entry:
                if origin:
                    remedy.remember_origin(entry.path, origin)
                jobs.start_run(dataset, entry.path, is_upload(dataset.source), here.workspace.quota, **settings)
            address.choose(model=entry.key, remedy=None)
