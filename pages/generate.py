"""Samples for this or another region."""

from contextlib import suppress

import streamlit as st

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.output_form import output_form
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.novelty import novelty_notes
from spatialgan.diagnostics.verdicts import VERDICTS
from spatialgan.errors import SpatialGanError
from spatialgan.plots.maps import generated_maps

here = visit()
path, title = here.model_path(), st.empty()
regions = list(here.catalogue.datasets)
with st.container(horizontal=True, vertical_alignment="bottom"):
    region = st.selectbox(
        "Region",
        regions,
        regions.index(st.session_state["data"]),
        width=280,
        help="Any data set with the model's covariates. It needs no target.",
    )
    seed = st.number_input("Seed", 0, 2**32 - 1, key="seed", persist_state="session", width=130)
dataset, generator = results.dataset_of(here.catalogue.datasets[region]), results.generator_of(path)
generator.require_fit(dataset)
notes = novelty_notes(generator.card, dataset)
with title:
    widgets.headline(f"{dataset.name} is {'partly unlike' if notes else 'within'} what this model was trained for.")
caution = st.empty()
if notes:
    st.warning("\n\n".join(map(plain, notes)), icon=":material/warning:")
widgets.maps(
    generated_maps(dataset, results.preview_of(path, dataset, seed)),
    "preview",
    "A preview. The files draw their own noise.",
    dataset,
)
if not here.read_only:
    output_form(path, dataset, seed)

# Last, so that generating never waits for the verdict, nor depends on a data set that can give one.
with suppress(SpatialGanError):
    if (found := here.conditioning()) and found.verdict not in ("healthy", "inconclusive"):
        finding = VERDICTS[found.verdict].finding
        caution.warning(f"{finding} The Diagnosis page says what to change.", icon=":material/warning:")
