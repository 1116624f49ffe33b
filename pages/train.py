"""Train a model and watch its response form."""

import streamlit as st

from spatialgan.dashboard import address, selection, widgets
from spatialgan.dashboard.job_controls import WORDS, job_controls
from spatialgan.dashboard.run_form import run_form
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.gan.run import Run
from spatialgan.plots.curves import forming_figure
from spatialgan.plots.training import losses_figure, scores_figure

here = visit()
dataset = here.dataset
runs = {key: Run(folder) for key, folder in here.made_here(here.catalogue.runs).items()}
name = here.catalogue.holding(here.model, here.made_here(here.catalogue.runs)) or next(iter(runs), "")
selection.name_at_top("Model", name)
title = st.empty()

if not here.read_only:
    with st.container(border=True), widgets.messages():
        run_form()
if not runs:
    with title:
        widgets.headline(f"Nothing has been trained on {here.data_label} yet.")
    st.stop()
with st.container(horizontal=True):
    labels = {key: here.catalogue.label(key) for key in runs}
    widgets.chooser("Run", labels, name, lambda key: address.put(model=key), width=300)
    covariate = dataset.covariates[widgets.pick_covariate()]
run = runs[name]
here.shown.update(runs=[name], models=[name])
at_first = run.status()
with title:
    widgets.headline(
        f"The run '{here.catalogue.name(name)}' {WORDS['running' if at_first.active else at_first.state]}."
    )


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
            address.choose("diagnosis", model=name)
    if plan.note:
        st.caption(plain(plan.note))
    if probe := next((entry["sweeps"] for entry in metrics if "sweeps" in entry), None):
        left, right = widgets.side_by_side(probe[covariate.name]["labels"])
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


widgets.keep_drawing(draw, at_first.active, lambda: run.status().active)
