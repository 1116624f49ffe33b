"""Does this model use its condition, and what do I change?"""

import streamlit as st

from spatialgan.dashboard import remedy, results, widgets
from spatialgan.dashboard.card_form import card_form
from spatialgan.dashboard.state import choose, visit
from spatialgan.dashboard.text import plain
from spatialgan.figures import tables
from spatialgan.figures.checks import check_figure
from spatialgan.figures.curves import response_figure
from spatialgan.figures.maps import model_maps
from spatialgan.models.loading import card_beside
from spatialgan.report.templates import shapes_table
from spatialgan.workflows.demo import EXAMPLES

here = visit()
path, dataset = here.model_path(), here.dataset
diagnosis = here.diagnosis()
found = diagnosis.conditioning

if diagnosis.draft_card and not here.read_only:
    widgets.headline("This model needs a card that says how its input was coded.")
    card_form(path)
    st.stop()

widgets.headline(diagnosis.finding)
with st.container(horizontal=True, vertical_alignment="center"):
    widgets.verdict_badge(diagnosis.verdict, "verdict: ")
    if found:
        st.caption(f"condition: {found.condition_verdict} · noise: {found.noise_verdict}", width="stretch")
    if here.on_demo and not here.read_only:
        with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right", width="content"):
            st.caption("Other examples:", width="content")
            for name in EXAMPLES:
                if st.button(name, type="tertiary", disabled=here.model_name == f"demo: {name}"):
                    choose(model=f"demo: {name}")

words, picture = st.columns([5, 6], gap="medium") if found else (st.container(), None)
with words:
    st.markdown(f"**Cause.** {plain(widgets.without_folders(diagnosis.advice.cause))}")
    st.markdown(f"**Remedy.** {plain(diagnosis.next_action)}")
    if found:
        widgets.bullets(diagnosis.evidence[:3])
    with st.container(horizontal=True):
        remedy.remedy_button(diagnosis)
        widgets.report_button(lambda: diagnosis, path)
        if not here.read_only:
            st.download_button("Model", path.read_bytes, path.name, on_click="ignore", icon=":material/download:")
            if card := card_beside(path):
                st.download_button("Card", card.read_bytes, card.name, on_click="ignore", icon=":material/download:")

if found and picture:
    with picture:
        band = widgets.pick_covariate(diagnosis, label_visibility="collapsed")
        widgets.chart(response_figure(found.covariates[band]), "response", "Means over real tiles, with 95% intervals.")
    remedy.before_and_after(diagnosis)
    widgets.section("Where it puts things")
    widgets.chart(
        model_maps(dataset, band, {"generated": results.preview_of(path, dataset)}),
        "maps",
        "One sample. Drag to zoom all the maps together.",
    )

widgets.section(
    "The four shapes", "Dashed is the data. Each solid line is one draw of the noise, swept over the covariate."
)
st.html(shapes_table(diagnosis.verdict))

if found:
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
        "The article's three tests",
        "Shown as they are defined. They can reject a good model, so the verdict does not rest on them.",
    )
    widgets.table(tables.article_rows(diagnosis))
    widgets.section("How this was measured")
    widgets.bullets([*diagnosis.evidence[3:], *diagnosis.assumptions])

if card_beside(path) and not diagnosis.training and not here.read_only:
    editor = st.expander("Edit the card", key=f"edit {results.model_stamp(path)}", on_change="rerun")
    if editor.open:
        with editor, widgets.messages():
            card_form(path)
