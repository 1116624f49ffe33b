"""Does the noise still matter?"""

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.preview import noise_by_level, target_of
from spatialgan.gan.run import Run
from spatialgan.plots.collapse import collapse_figure, mismatch_path, run_path
from spatialgan.plots.maps import sample_grid
from spatialgan.plots.shading import Shading
from spatialgan.plots.style import number
from spatialgan.workflows.compare import assemble, mismatch_runs

ANSWERS = {
    "healthy": "The noise still matters: samples for the same place differ.",
    "collapsed": "The noise has stopped mattering: samples for the same place are nearly the same.",
    "inconclusive": "The data cannot say how much the noise should matter.",
}

here = visit()
path = selection.chosen_model()
found, dataset = here.working_conditioning(), here.dataset
widgets.headline(ANSWERS[found.noise_verdict])
st.write(plain(found.noise_evidence))

diagnosis = here.diagnosis()
paths = {"this run, step by step": run_path(Run(path.parent).metrics())} if diagnosis.training else {}
swept = next(
    (runs for folder in here.made_here(here.catalogue.comparisons).values() if (runs := mismatch_runs(folder))),
    [],
)
with st.container(horizontal=True, vertical_alignment="center"):
    widgets.metric("gain", number(found.gain))
    widgets.metric("noise ratio", number(found.noise.ratio))
    widgets.metric("noise sensitivity", f"{found.noise.sensitivity:.0%}")
    hint = "Projection with ever more weight on mismatched pairs. A comparison on this data set trains these runs."
    sweeping = st.toggle("Mismatch sweep", disabled=not swept, help=hint, **address.kept("mismatch", False, bool))
if sweeping and swept:
    sweep = assemble(swept, [here.diagnosis(run.model_path) for run in swept], dataset)
    paths["rising mismatch weight"] = mismatch_path(sweep.mismatch_path)
caption = "A model that matches the data sits on the star. Points beyond the frame are drawn on its edge."
widgets.chart(collapse_figure({"this model": diagnosis}, paths), "collapse", caption)

widgets.section("Noise by level", "Across a row only the covariate changes, and down a column only the noise.")
with st.container(horizontal=True, vertical_alignment="bottom"):
    covariate, band, scene = widgets.pick_covariate(found), widgets.pick_band(dataset), widgets.pick_scene(dataset)
sampler = results.sampler_of(path)
samples, labels = noise_by_level(sampler, dataset, covariate, scene)
widgets.chart(
    sample_grid(samples, labels, Shading.of(target_of(sampler, dataset, samples), band, samples)),
    "noise-by-level",
    "In a collapsed model the rows are alike; in a flat one, the columns.",
)
