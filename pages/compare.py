"""Which arrangement should I use?"""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.catalogue import brief_names
from spatialgan.dashboard.job_controls import WORDS, job_controls
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_upload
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
top, title = st.empty(), st.empty()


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
            model_maps(dataset, band, previews, here.sees_observed),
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
    catalogue = here.catalogue
    fitting = [
        key
        for key, path in catalogue.models.items()
        if path.exists() and not results.missing_inputs(path, dataset.names)
    ]
    offered = widgets.with_homes(fitting)
    keys = [key for key in dict.fromkeys(address.read("picked", [here.model], list[str])) if key in offered][:6]
    st.session_state[widget := widgets.labelled_key("picked", offered)] = keys
    st.multiselect(
        "Models",
        list(offered),
        format_func=offered.__getitem__,
        max_selections=6,
        key=widget,
        on_change=lambda: address.put(picked=st.session_state[widget]),
    )
    here.shown["models"] = keys
    with top:
        selection.name_at_top()
    names = brief_names([catalogue.label(key) for key in keys])
    paths = dict(zip(names, (catalogue.models[key] for key in keys), strict=True))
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


def new_comparison() -> None:
    with st.form("new comparison", border=False):
        seeds = st.number_input("Seeds", 1, 20, compare.DEFAULT_SEEDS, help="With one, luck can pass for a difference.")
        steps = st.number_input("Steps per run", 1, 100_000, DEFAULT_STEPS, 100)
        pressed = st.form_submit_button("Train the arrangements", type="primary")
    if pressed:
        with here.workspace.adding("comparisons", here.data_label, here.data) as entry:
            jobs.start_comparison(
                dataset, entry.path, is_upload(dataset.source), here.workspace.quota, seeds=seeds, steps=steps
            )
        address.choose(comparison=entry.key)


def arrangements() -> None:
    folders = here.made_here(here.catalogue.comparisons)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = address.read("comparison") if address.read("comparison") in folders else next(iter(folders), None)
        if key:
            labels = {key: here.catalogue.label(key) for key in folders}
            widgets.chooser("Comparison", labels, key, lambda key: address.put(comparison=key), width=300)
        if not here.read_only:
            with st.popover("New comparison", icon=":material/add:"), widgets.messages():
                new_comparison()
    with top:
        selection.name_at_top("The runs of", key or None)
    folder = folders[key] if key else None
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
        models = (here.catalogue.key_of(Path(entry.diagnosis.model)) for entry in comparison.entries)
        here.shown.update(comparisons=[str(key)], models=list(filter(None, models)))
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
tied = address.kept("comparing", "Arrangements", fits=modes.__contains__)
modes[st.segmented_control("Compare", list(modes), required=True, label_visibility="collapsed", **tied) or ""]()
