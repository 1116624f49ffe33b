"""Train a model and watch its response form."""

from typing import Any, get_args

import streamlit as st

from spatialgan.dashboard import remedy, results, widgets
from spatialgan.dashboard.jobs import WORDS, job_controls
from spatialgan.dashboard.state import choose, visit
from spatialgan.dashboard.text import plain
from spatialgan.figures.curves import forming_figure
from spatialgan.figures.training import losses_figure, scores_figure
from spatialgan.models.card import Arrangement
from spatialgan.training.run import Run
from spatialgan.training.settings import DEFAULT_MISMATCH_WEIGHT, DEFAULT_PAIRED_WEIGHT, DEFAULT_STEPS, TrainSettings
from spatialgan.workflows import background

here = visit()
dataset = here.dataset
title = st.empty()


def new_run() -> None:
    start, origin = st.session_state.get("advised", (TrainSettings(), None))
    if origin:
        st.info(f"These settings are the remedy for {plain(origin)}.", icon=":material/build:")
    settings: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Run name", "remedy" if origin else dataset.name, width=200)
        hint = "Where the condition enters: the generator alone, both networks' inputs, or the discriminator's score."
        settings["arrangement"] = st.selectbox(
            "Arrangement", get_args(Arrangement), get_args(Arrangement).index(start.arrangement), help=hint, width=170
        )
        settings["steps"] = st.number_input("Steps", 1, 1_000_000, start.steps or DEFAULT_STEPS, 100, width=140)
        blind, same = settings["arrangement"] == "generator-only", settings["arrangement"] == start.arrangement
        with st.popover("More settings"):
            hint = "How much the discriminator is trained to reject real patches under another patch's condition."
            mismatch = start.mismatch_weight if same else DEFAULT_MISMATCH_WEIGHT * (not blind)
            settings["mismatch_weight"] = st.number_input(
                "Mismatch weight", 0.0, 1000.0, mismatch, 0.25, help=hint, disabled=blind
            )
            hint = (
                "The weight of a loss that compares output and data cell by cell. At 0 the discriminator alone teaches."
            )
            settings["paired_weight"] = st.number_input(
                "Paired weight",
                0.0,
                1e4,
                start.paired_weight if same else DEFAULT_PAIRED_WEIGHT * (not blind),
                10.0,
                help=hint,
            )
            settings["paired_loss"] = st.selectbox("Paired loss", ("likelihood", "l1"), int(start.paired_loss == "l1"))
            settings["projection"] = st.selectbox(
                "Projection", ("per-cell", "pooled"), int(start.projection == "pooled")
            )
            settings["holdout"] = st.slider("Ground held out", 0.0, 0.5, start.holdout, 0.01, format="percent")
            settings["seed"] = st.number_input("Seed", 0, 2**32 - 1, start.seed)
        if st.button("Start training", type="primary", icon=":material/play_arrow:"):
            folder = here.workspace.new_folder("runs", name)
            if origin:
                remedy.remember_origin(folder, origin)
            background.start_run(dataset, folder, results.is_upload(dataset.source), **settings)
            st.session_state.pop("advised", None)
            choose(run=f"run: {folder.name}")


if not here.read_only:
    with st.container(border=True), widgets.messages():
        new_run()
runs = {name: Run(folder) for name, folder in here.made_here(here.catalogue.runs).items()}
if not runs:
    with title:
        widgets.headline(f"Nothing has been trained on {dataset.name} yet.")
    st.stop()
with st.container(horizontal=True):
    name = widgets.pick("Run", list(runs), "run", width=300)
    covariate = dataset.covariates[widgets.pick_covariate()]
run = runs[name]
with title:
    widgets.headline(f"The run '{run.folder.name}' {WORDS['running' if run.status().active else run.status().state]}.")


def draw() -> None:
    status, plan, metrics = run.status(), run.plan(), run.metrics()
    with st.container(horizontal=True, vertical_alignment="center"):
        words = (
            "Waiting for its turn" if status.state == "queued" else f"Step {status.step:,} after {status.seconds:.0f} s"
        )
        st.progress(min(1.0, status.step / (plan.settings.steps or max(status.step, 1))), words)
        job_controls(run)
        if run.model_path.is_file() and st.button(
            "Open its diagnosis", type="secondary" if status.active else "primary"
        ):
            choose("Diagnosis", model=name)
    if plan.note:
        st.caption(plain(plan.note))
    left, right = st.columns(2)
    if any("sweeps" in entry for entry in metrics):
        with left:
            widgets.chart(
                forming_figure(metrics, covariate.name, covariate.categorical),
                "forming",
                "The fixed-noise sweep. Earlier steps are fainter.",
            )
        with right:
            widgets.chart(losses_figure(metrics), "losses", "Losses can settle whether or not the condition is used.")
    if any("real" in entry for entry in metrics):
        widgets.chart(
            scores_figure(metrics),
            "scores",
            "If mismatched pairs score like real ones, the discriminator does not see the condition.",
        )


widgets.keep_drawing(draw, lambda: run.status().active)
