"""Can this be learned at all?"""

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.data_form import add_files, data_form
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.staging import draft_of
from spatialgan.dashboard.state import visit
from spatialgan.plots.checks import balance_figure, signal_figure
from spatialgan.plots.maps import data_maps
from spatialgan.plots.tables import readiness_rows
from spatialgan.report.templates import table

here = visit()
top, title = st.empty(), st.empty()
if not here.read_only:
    if draft := draft_of(here.workspace, address.read("draft")):
        with title:
            widgets.headline("Check each file's role, and save the data set.")
        data_form(draft)
        st.stop()
    with st.expander("Add your own data", icon=":material/upload:", key=f"adding {here.data}"), widgets.messages():
        add_files(None)

with top:
    selection.name_at_top()
dataset = here.dataset
with st.container(horizontal=True, vertical_alignment="bottom"):
    covariate, band, scene = widgets.pick_covariate(), widgets.pick_band(dataset), widgets.pick_scene(dataset)
maps = data_maps(dataset, covariate, scene, band, observed=here.sees_observed)
widgets.maps(maps, "data-maps", widgets.size_of(dataset), dataset)
if not dataset.target:
    with title:
        widgets.headline("This data set has no target, so it serves for generating and for sweeps.")
    st.stop()

with title, st.spinner("Testing each covariate for signal"):
    readiness = results.readiness_of(dataset)
with title:
    widgets.headline(readiness.finding)
signal = readiness.covariates[covariate]
draw([table(readiness_rows(readiness))])
left, right = widgets.side_by_side(signal.labels)
with left:
    widgets.section("Signal by cell size")
    widgets.chart(signal_figure(signal, readiness.thresholds.article_mi_nats), "signal", signal.summary)
with right:
    widgets.section("Balance")
    widgets.chart(
        balance_figure(signal, dataset.target.axis_title), "balance", "A level with little area is learned less well."
    )
widgets.section("Worth knowing")
widgets.bullets(
    [
        readiness.target_summary,
        *(f"{each.name}: {warning}" for each in readiness.covariates for warning in each.warnings),
        *readiness.warnings,
    ]
)
