"""Can this be learned at all?"""

import streamlit as st

from spatialgan.dashboard import results, selection, widgets
from spatialgan.dashboard.data_form import data_form
from spatialgan.dashboard.state import visit
from spatialgan.plots.checks import balance_figure, signal_figure
from spatialgan.plots.maps import data_maps
from spatialgan.plots.tables import readiness_rows

here = visit()
top, title = st.empty(), st.empty()
if not here.read_only:
    with st.expander("Add your own data", icon=":material/upload:", key=f"adding {here.data}"), widgets.messages():
        data_form()

with top:
    selection.name_at_top()
dataset = here.dataset
band = widgets.pick_covariate()
size = f"{here.data_label}: {dataset.grid.height:,} × {dataset.grid.width:,} cells of {dataset.grid.length(1)}."
widgets.maps(data_maps(dataset, band, observed=here.sees_observed), "data-maps", size, dataset)
if not dataset.target:
    with title:
        widgets.headline("This data set has no target, so it serves for generating and for sweeps.")
    st.stop()

with title, st.spinner("Testing each covariate for signal"):
    readiness = results.readiness_of(dataset)
with title:
    widgets.headline(readiness.finding)
signal = readiness.covariates[band]
widgets.table(readiness_rows(readiness))
left, right = widgets.side_by_side(signal.labels)
with left:
    widgets.section("Signal by cell size")
    widgets.chart(signal_figure(signal, readiness.thresholds.article_mi_nats), "signal", signal.summary)
with right:
    widgets.section("Balance")
    widgets.chart(balance_figure(signal), "balance", "A level with little area is learned less well.")
widgets.section("Worth knowing")
total = f"The target adds up to {readiness.target_total:,.0f} over {readiness.valid_cells:,} cells."
widgets.bullets(
    [
        total,
        *(f"{each.name}: {warning}" for each in readiness.covariates for warning in each.warnings),
        *readiness.warnings,
    ]
)
