"""Samples for this or another region."""

from collections import Counter
from contextlib import suppress

import streamlit as st

from spatialgan.dashboard import results, selection, widgets
from spatialgan.dashboard.output_form import earlier_outputs, output_form
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.novelty import count_novelty, describe_novelty
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS
from spatialgan.errors import SpatialGanError
from spatialgan.plots.maps import generated_maps
from spatialgan.report.findings import headline

here = visit()
path = selection.chosen_model("Generate for another region")
dataset, sampler = here.dataset, results.sampler_of(path, here.dataset)
sampler.require_fit(dataset)
cells = dataset.study.mosaic
unseen = count_novelty(sampler.card, cells, dataset.names)
area = cells.area[cells.inside].sum()
notes = describe_novelty(sampler.card, dataset, unseen, area, exact=False)
has_other_cells = bool(describe_novelty(sampler.card, dataset, Counter(), area, exact=False))
if has_other_cells or unseen.total() > DEFAULT_THRESHOLDS.unseen_class_share * area:
    widgets.headline(f"{here.data_label} is partly unlike what this model was trained for.")
else:
    is_known = all(spec.classes or spec.seen for spec in sampler.card.inputs)
    proviso = ", but for a few cells" if notes else "" if is_known else ", as far as its card says"
    widgets.headline(f"{here.data_label} is within what this model was trained for{proviso}.")
caution = st.empty()
if notes:
    st.warning("\n\n".join(map(plain, notes)), icon=":material/warning:")
with st.container(horizontal=True, vertical_alignment="bottom"):
    seed = widgets.whole_number("Seed", "seed", 0, 2**32 - 1, width=130)
    band, scene = widgets.pick_band(dataset), widgets.pick_scene(dataset)
preview = results.preview_of(path, dataset, scene, seed)
widgets.maps(
    generated_maps(dataset, preview, band),
    "preview",
    "A preview. The files draw their own noise.",
    dataset,
)
if not here.read_only:
    with widgets.messages():
        output_form(path, dataset, preview.target, seed)
    earlier_outputs()

# Last, so that generating never waits for the verdict, nor depends on a data set that can give one.
with suppress(SpatialGanError):
    if (diagnosis := here.diagnosis()).faults:
        caution.warning(
            f"{plain(headline(diagnosis))} The Diagnosis page says what to change.", icon=":material/warning:"
        )
