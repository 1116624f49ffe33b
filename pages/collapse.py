"""Does the noise still matter?"""

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.preview import noise_by_level, target_of
from spatialgan.gan.run import Run
from spatialgan.plots.collapse import mismatch_path, run_path
from spatialgan.plots.maps import sample_grid
from spatialgan.plots.shading import Shading
from spatialgan.plots.style import number
from spatialgan.report import model
from spatialgan.workflows.arrangements import assemble, mismatch_runs

ANSWERS = {
    "healthy": "The noise still matters: samples for the same place differ.",
    "collapsed": "The noise has stopped mattering: samples for the same place are nearly the same.",
    "inconclusive": "The data cannot say how much the noise should matter.",
}

here = visit()
path = selection.chosen_model(needs_running=False)
conditioning, dataset = here.working_conditioning(), here.dataset
widgets.headline(ANSWERS[conditioning.noise.shape])
st.write(plain(conditioning.noise.evidence))

diagnosis = here.diagnosis()
paths = {"this run, step by step": run_path(Run(path.parent).metrics())} if diagnosis.training else {}
swept = next(filter(None, map(mismatch_runs, here.made_here(here.catalogue.comparisons).values())), [])
with st.container(horizontal=True, vertical_alignment="center"):
    widgets.metric("gain", number(conditioning.gain))
    widgets.metric("noise ratio", number(conditioning.noise.ratio))
    widgets.metric("noise sensitivity", f"{number(100 * conditioning.noise.sensitivity, 0)}%")
    hint = "Projection with ever more weight on mismatched pairs. A comparison on this data set trains these runs."
    sweeping = st.toggle("Mismatch sweep", disabled=not swept, help=hint, **address.kept("mismatch", False, bool))
if sweeping and swept:
    sweep = assemble(swept, [here.diagnosis(run.model_path) for run in swept], dataset)
    paths["rising mismatch weight"] = mismatch_path(sweep.mismatch_path)
draw([model.noise({"this model": diagnosis}, paths)])


@st.fragment
def samples_by_level() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        covariate = widgets.pick_covariate(conditioning)
        band, scene = widgets.pick_band(dataset), widgets.pick_scene(dataset)
    with widgets.messages():
        sampler = results.sampler_of(path, dataset)
        samples, labels = noise_by_level(sampler, dataset, covariate, scene)
        drawn = sample_grid(samples, labels, Shading.of(target_of(sampler, dataset, samples), band, samples))
        widgets.chart(drawn, "noise-by-level", "In a collapsed model the rows are alike; in a flat one, the columns.")


if results.is_runnable(path) and not here.subject().would_leak:
    widgets.section("Noise by level", "Across a row only the covariate changes, and down a column only the noise.")
    samples_by_level()
