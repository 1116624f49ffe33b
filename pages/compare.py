"""Which arrangement should I use?"""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.catalogue import brief_names
from spatialgan.dashboard.job_controls import WORDS, job_controls
from spatialgan.dashboard.state import choose, visit
from spatialgan.dashboard.text import plain
from spatialgan.gan.run import Run
from spatialgan.gan.settings import DEFAULT_STEPS
from spatialgan.plots import tables
from spatialgan.plots.checks import filtering_figure
from spatialgan.plots.curves import groups_figure
from spatialgan.plots.maps import model_maps
from spatialgan.plots.training import groups_over_steps
from spatialgan.workflows import compare, jobs
from spatialgan.workflows.comparison import Comparison, Entry
from spatialgan.workflows.triage import Triage

here = visit()
dataset = here.dataset
title = st.empty()


def show(comparison: Comparison, summary: str) -> None:
    groups = comparison.groups
    if not groups:
        return
    st.write(plain(summary))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        band = widgets.pick_covariate()
        widgets.report_button(comparison)
    if findings := comparison.findings_for(dataset.names[band]):
        caption = "Means over real tiles." + " A band runs from the lowest seed to the highest." * any(
            len(seeds) > 1 for seeds in findings.values()
        )
        widgets.chart(groups_figure(findings), "comparison", caption)
    widgets.table(tables.group_rows(groups))
    firsts = {name: entries[0].diagnosis for name, entries in groups.items() if entries[0].diagnosis.conditioning}
    if firsts:
        previews = {name: results.preview_of(Path(each.model), dataset) for name, each in firsts.items()}
        widgets.maps(
            model_maps(dataset, band, previews),
            "comparison-maps",
            "One sample of each, before any mask, on one colour scale.",
            dataset,
        )
    if comparison.metrics:
        left, right = widgets.side_by_side()
        with left:
            gap = groups_over_steps(comparison.metrics, "gap", "real score − mismatched score")
            widgets.chart(gap, "gaps", "A discriminator that never sees the condition stays at exactly 0.")
        with right:
            losses = groups_over_steps(comparison.metrics, "discriminator", "discriminator's loss")
            widgets.chart(losses, "losses", "The loss alone does not show which model uses its condition.")
    if comparison.filtering:
        widgets.section("Filtering an unconditional model instead")
        widgets.chart(filtering_figure(comparison.filtering), "filtering", comparison.filtering.finding)
    widgets.section("Settings that differ")
    widgets.table([{"setting": key.replace("_", " ")} | row for key, row in comparison.differences().items()])


def picked_models() -> None:
    kept = st.session_state.get("picked")
    st.session_state["picked"] = (
        [name for name in kept if name in here.models]
        if kept is not None
        else [here.model_name] * bool(here.model_name)
    )
    names = st.multiselect("Models", list(here.models), key="picked", max_selections=6, persist_state="session")
    paths = dict(zip(brief_names(names), (here.models[name] for name in names), strict=True))
    comparison = Comparison(
        entries=tuple(
            Entry(group=name, diagnosis=here.diagnosis(path), metrics=tuple(Run(path.parent).metrics()))
            for name, path in paths.items()
        )
    )
    with title:
        widgets.headline(comparison.headline if len(names) > 1 else "Pick two or more models to put side by side.")
    show(comparison, comparison.finding)


def live_triage_of(runs: list[Run]) -> results.LiveTriage:
    return results.live_triage([run.model_path for run in runs], dataset)


def arrangements() -> None:
    folders = here.made_here(here.catalogue.comparisons)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        folder = folders[widgets.pick("Comparison", list(folders), "comparison", width=300)] if folders else None
        with st.popover("New comparison", icon=":material/add:", disabled=here.read_only):
            seeds = st.number_input("Seeds", 3, 20, compare.DEFAULT_SEEDS)
            steps = st.number_input("Steps per run", 20, 100_000, DEFAULT_STEPS, 100)
            if st.button("Train the arrangements", type="primary"):
                started = here.workspace.new_folder("comparisons", dataset.name)
                jobs.start_comparison(dataset, started, results.is_upload(dataset.source), seeds=seeds, steps=steps)
                choose(comparison=f"comparison: {started.name}")
    if folder is None:
        with title:
            widgets.headline("No arrangements have been compared on this data set yet.")
        st.write(
            "**New comparison** trains all four for equal steps, "
            "over several seeds, and fills this page in as runs finish."
        )
        return
    job = Run(folder)

    def current() -> Comparison:
        runs = compare.finished_runs(folder)
        if job.status().active:  # the job diagnoses each run itself
            return compare.assemble(runs, results.cached_diagnoses([run.model_path for run in runs], dataset), dataset)
        return compare.assemble(runs, Triage.of(live_triage_of(runs).so_far()).diagnoses, dataset)

    def is_busy() -> bool:
        return job.status().active or not live_triage_of(compare.finished_runs(folder)).done

    def draw() -> None:
        comparison = current()
        if (folder / "status.json").is_file() and job.status().state != "finished":
            with st.container(horizontal=True, vertical_alignment="center"):
                st.caption(
                    plain(f"This comparison {WORDS[job.status().state]}. {job.status().message}"),
                    width="content",
                )
                job_controls(job)
        elif is_busy():
            st.caption(f"Diagnosing the runs: {len(comparison.entries)} so far.")
        show(comparison, f"{comparison.finding} All had equal steps and no paired loss.")

    busy = is_busy()
    with title:
        widgets.headline("The comparison is filling in." if busy else current().headline)
    widgets.keep_drawing(draw, busy, is_busy, 2.0 if job.status().active else 1.0)


modes = {"Arrangements": arrangements, "My own pick": picked_models}
st.session_state.setdefault("comparing", "Arrangements")
modes[
    st.segmented_control(
        "Compare", list(modes), key="comparing", required=True, persist_state="session", label_visibility="collapsed"
    )
    or "Arrangements"
]()
