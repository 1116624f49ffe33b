"""Does this model use its condition, and what do I change?"""

import streamlit as st

from spatialgan.dashboard import address, remedy, results, selection, widgets
from spatialgan.dashboard.card_form import card_form
from spatialgan.dashboard.catalogue import example_key
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.verdicts import VERDICTS
from spatialgan.models.loading import card_beside
from spatialgan.plots import tables
from spatialgan.plots.checks import check_figure
from spatialgan.plots.curves import response_figure
from spatialgan.plots.maps import model_maps
from spatialgan.report.templates import shapes_table
from spatialgan.workflows.demo import EXAMPLES

here = visit()
path, dataset = selection.chosen_model(), here.dataset
title = st.empty()
found = here.conditioning()
if not found and here.diagnosis().draft_card and not here.read_only:
    with title:
        widgets.headline("This model needs a card that says how its input was coded.")
    card_form(path)
    st.stop()

verdict = found.verdict if found else "broken"
if not results.live_diagnosis(path, dataset).done:
    with title:
        widgets.headline(VERDICTS[verdict].finding)
with st.container(horizontal=True, vertical_alignment="center"):
    widgets.verdict_badge(verdict, "verdict: ")
    if found:
        st.caption(f"condition: {found.condition_verdict} · noise: {found.noise_verdict}", width="stretch")
    if here.on_demo and not here.read_only:
        with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right", width="content"):
            st.caption("Try an example:", width="content")
            for name in EXAMPLES[here.source]:
                if st.button(name, type="tertiary", disabled=here.model == example_key(here.source, name)):
                    address.choose(model=example_key(here.source, name))

words, picture = st.columns([5, 6], gap="medium") if found else (st.container(), None)
if found and picture:
    with picture:
        band = widgets.pick_covariate(found, label_visibility="collapsed")
        caption = "A model that uses its condition follows the dashed line. Bands are 95% intervals."
        widgets.chart(response_figure(found.covariates[band]), "response", caption)
with words:
    diagnosis = here.diagnosis()
    st.markdown(f"**Cause.** {plain(widgets.without_folders(diagnosis.advice.cause))}")
    st.markdown(f"**Remedy.** {plain(diagnosis.next_action)}")
    if found:
        widgets.bullets(diagnosis.evidence[:3])
    with st.container(horizontal=True):
        remedy.remedy_button(diagnosis)
        widgets.report_button(diagnosis, path if diagnosis.conditioning else None)
        if not here.read_only:
            widgets.download("Model", path.read_bytes, path.name)
            if card := card_beside(path):
                widgets.download("Card", card.read_bytes, card.name)
with title:
    widgets.headline(diagnosis.finding)
if diagnosis.verdict != verdict:  # it broke down after its verdict stood
    st.rerun()

remedy.before_and_after(diagnosis)
widgets.section("The four shapes of failure")
st.html(shapes_table(verdict))

if found:
    widgets.section("Where it puts things")
    maps = model_maps(dataset, band, {"generated": results.preview_of(path, dataset)}, here.sees_observed)
    widgets.maps(maps, "maps", "One sample. Drag to zoom all the maps together.", dataset)

    widgets.section("Other checks", "These stand apart from the verdict, which is about conditioning alone.")
    widgets.table(tables.check_rows(diagnosis.checks))
    if drawn := {
        check.name: check
        for check in sorted(diagnosis.checks, key=lambda check: check.passed is not False)
        if check.labels
    }:
        shown = st.segmented_control("Show the evidence for", list(drawn), default=next(iter(drawn)), required=True)
        widgets.chart(check_figure(drawn[shown]), "check", drawn[shown].summary)

    widgets.section("By covariate")
    widgets.table(tables.covariate_rows(found))
    if rare := tables.rare_class_rows(found):
        widgets.section("Rare classes")
        widgets.table(rare)
    widgets.section(
        "The published method's three tests",
        "As defined in 'Conditioning a Spatial GAN on a Covariate Raster'. "
        "They can fail a good model and pass a bad one, so the verdict does not rest on them.",
    )
    widgets.table(tables.article_rows(diagnosis))
    widgets.section("How this was measured")
    widgets.bullets([*diagnosis.evidence[3:], *diagnosis.assumptions])

if card_beside(path) and not diagnosis.training and not here.read_only:
    editor = st.expander("Edit the card", **address.kept("card", False, bool))
    if editor.open:
        with editor, widgets.messages():
            card_form(path)
