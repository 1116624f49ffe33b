"""Does this model use its condition, and what do I change?"""

import streamlit as st

from spatialgan.dashboard import address, card_form, remedy, results, selection, widgets
from spatialgan.dashboard.drawing import draw
from spatialgan.dashboard.model_files import model_download
from spatialgan.dashboard.state import visit
from spatialgan.plots.curves import response_figure
from spatialgan.plots.maps import data_maps
from spatialgan.report import findings, model
from spatialgan.report.blocks import Controls, Heading, Paragraph
from spatialgan.workflows.monitor import is_saved_diagnosis

here = visit()
path, dataset = selection.chosen_model(needs_running=False), here.dataset
title, early = st.empty(), st.empty()
live = results.live_diagnosis(path, dataset)
live.so_far(results.GLANCE)
if not live.done:  # each picture comes as soon as it can: the data needs no model, and the curve no verdict
    with title:
        widgets.headline("Looking for faults…")
    with early.container():
        maps = data_maps(dataset, 0, observed=here.sees_observed)
        widgets.maps(maps, "early-maps", "The data that the model is being judged against.", dataset)
    if (first := here.conditioning()) and not live.done:
        with early.container():
            widgets.chart(response_figure(dataset, first.leading), "early", "The main response, over real tiles.")
subject = here.subject()
diagnosis, conditioning = subject.diagnosis, subject.diagnosis.conditioning
early.empty()
if not conditioning and not here.read_only and card_form.is_wanted(path):
    with title:
        widgets.headline("This model needs a card that says how its input was coded.")
    card_form.card_form(path, diagnosis.guess)
    st.stop()

with title:
    widgets.headline(findings.headline(diagnosis))
with st.container(horizontal=True, vertical_alignment="center"):
    widgets.verdict_badge(diagnosis)
    selection.examples()
if is_saved_diagnosis(path):
    draw([Paragraph(diagnosis.assumptions[0], quiet=True)] if conditioning else [])
earlier = remedy.origin_of(diagnosis)
draw(findings.root_cause(subject, [Controls(lambda: remedy.buttons(diagnosis))]))
if diagnosis.card and diagnosis.card.guessed:
    card_form.offer_guess(path, diagnosis.guess)
if note := here.catalogue.notes.get(here.model or ""):
    st.caption(f"How this example was made: {note[0].lower()}{note[1:]}")
draw(model.after_root_cause(subject, earlier))
with st.container(horizontal=True):
    widgets.report_button(diagnosis, here.catalogue.name(here.model or ""), earlier)
    if not here.read_only:
        model_download(path)
draw(model.shapes(diagnosis))


@st.fragment
def response_and_maps() -> None:
    assert conditioning
    with st.container(horizontal=True, vertical_alignment="bottom"):
        covariate = widgets.pick_covariate(conditioning)
        band, scene = widgets.pick_band(dataset), widgets.pick_scene(dataset, subject.scenes)
    with widgets.messages():
        draw([model.response(subject, model.use_of(conditioning, dataset, covariate, band))])
        draw(model.maps(subject, covariate, band, scene))


if conditioning:
    draw([Heading("Response and maps")])
    response_and_maps()
    draw([*model.scores(diagnosis), *model.details(diagnosis)])

if results.is_external(path) and not here.read_only:
    editor = st.expander("Edit the card", **address.kept("card", False, bool))
    if editor.open:
        with editor, widgets.messages():
            card_form.card_form(path, diagnosis.guess)
