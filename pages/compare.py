"""Which arrangement should I use?"""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.catalogue import brief_names
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.job_controls import WORDS, job_controls
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_there, is_upload
from spatialgan.gan.run import Run
from spatialgan.gan.settings import DEFAULT_STEPS
from spatialgan.models.native import MODEL_NAME
from spatialgan.plots import tables
from spatialgan.report import several
from spatialgan.report.templates import table
from spatialgan.workflows import arrangements, jobs
from spatialgan.workflows.comparison import Comparison, Entry
from spatialgan.workflows.triage import Triage

FILLING = "The comparison is filling in."

here = visit()
dataset = here.dataset
top, title = st.empty(), st.empty()


def show(comparison: Comparison, summary: str, name: str) -> None:
    groups = comparison.groups
    if not groups:
        return
    st.caption(summary)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        covariate, band, scene = widgets.pick_covariate(), widgets.pick_band(dataset), widgets.pick_scene(dataset)
        widgets.report_button(comparison, name)
    draw([*several.curves(comparison, dataset, dataset.names[covariate]), table(tables.group_rows(groups))])
    firsts = {group: here.subject(Path(entries[0].diagnosis.model)) for group, entries in groups.items()}
    draw([*several.side_by_side(firsts, covariate, band, scene), *several.training(comparison)])


def picked_models() -> None:
    catalogue = here.catalogue
    fitting = [
        key
        for key, path in catalogue.models.items()
        if is_there(path) and not results.missing_inputs(path, dataset.names)
    ]
    offered = widgets.with_homes(fitting)
    at_first = catalogue.at_home(catalogue.notes, here.data) if shows_examples else [here.model]
    keys = [key for key in dict.fromkeys(address.read("picked", at_first, list[str])) if key in offered][:6]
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

    def waiting() -> list[str]:
        return [name for name, path in paths.items() if not results.live_diagnosis(path, dataset).done]

    def current() -> Comparison:
        unfinished = waiting()
        return Comparison(
            entries=tuple(
                Entry(
                    group=name,
                    diagnosis=here.diagnosis(path),
                    metrics=tuple(Run(path.parent).metrics() if path.name == MODEL_NAME else ()),
                )
                for name, path in paths.items()
                if name not in unfinished
            )
        )

    def fill() -> None:
        if unfinished := waiting():
            st.caption(plain(f"Still being diagnosed: {', '.join(unfinished)}."))
        show(current(), "All are judged on the same data, with the same seed.", f"Comparison of {len(names)} models")

    for live in [results.live_diagnosis(path, dataset) for path in paths.values()]:
        live.so_far(results.GLANCE)
    busy = bool(waiting())
    with title:
        if len(names) < 2:
            widgets.headline("Pick two or more models to put side by side.")
        else:
            widgets.headline(FILLING if busy else current().headline)
    widgets.keep_drawing(fill, busy, lambda: bool(waiting()))


def live_triage_of(runs: list[Run]) -> results.LiveTriage:
    return results.live_triage([run.model_path for run in runs], dataset)


@widgets.dialog("New comparison")
def new_comparison() -> None:
    with st.form("new comparison", border=False, enter_to_submit=False):
        seeds = st.number_input(
            "Seeds", 1, 20, arrangements.DEFAULT_SEEDS, help="With one, luck can pass for a difference."
        )
        steps = st.number_input("Steps per run", 1, 100_000, DEFAULT_STEPS, 100)
        pressed = st.form_submit_button("Train the arrangements", type="primary")
    if pressed:
        with here.workspace.adding("comparisons", here.data_label, here.data) as entry:
            jobs.start_comparison(
                dataset, entry.path, is_upload(dataset.source), here.workspace.quota, seeds=seeds, steps=steps
            )
        address.choose(comparison=entry.key)


def trained_arrangements() -> None:
    folders = here.made_here(here.catalogue.comparisons)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = address.read("comparison") if address.read("comparison") in folders else next(iter(folders), None)
        if key:
            labels = {key: here.catalogue.label(key) for key in folders}
            widgets.chooser("Comparison", labels, key, lambda key: address.put(comparison=key), width=300)
        if not here.read_only and st.button("New comparison", icon=":material/add:"):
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
        runs = arrangements.finished_runs(folder)
        if job.status().active:  # the job diagnoses each run itself
            return arrangements.assemble(
                runs, results.cached_diagnoses([run.model_path for run in runs], dataset), dataset
            )
        return arrangements.assemble(runs, Triage.of(live_triage_of(runs).so_far()).diagnoses, dataset)

    def is_busy() -> bool:
        return job.status().active or not live_triage_of(arrangements.finished_runs(folder)).done

    def fill() -> None:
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
        show(
            comparison, "All were trained for equal steps, by their discriminator alone.", "Comparison of arrangements"
        )

    busy = is_busy()
    with title:
        widgets.headline(FILLING if busy else current().headline)
    widgets.keep_drawing(fill, busy, is_busy, 2.0 if job.status().active else 1.0)


modes = {"Arrangements": trained_arrangements, "My own pick": picked_models}
# A built-in data set with no comparison of arrangements opens on its examples.
shows_examples = here.on_demo and not here.made_here(here.catalogue.comparisons)
first = "My own pick" if shows_examples else "Arrangements"
tied = address.kept("comparing", first, fits=modes.__contains__)
modes[st.segmented_control("Compare", list(modes), required=True, label_visibility="collapsed", **tied) or ""]()
