"""Applying a remedy with one click, and showing what it changed."""

import json
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.model_upload import add_with_card
from spatialgan.dashboard.state import visit
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.gan.settings import TrainSettings
from spatialgan.models.native import MODEL_NAME
from spatialgan.plots.curves import response_figure
from spatialgan.storage import write_whole

ORIGIN = ".remedy-for.json"


def remember_origin(folder: Path, model_name: str | None) -> None:
    write_whole(folder / ORIGIN, json.dumps(model_name))


def remedy_button(diagnosis: Diagnosis) -> None:
    here, path = visit(), Path(diagnosis.model)
    if here.read_only:
        return
    if diagnosis.data_path_fix and st.button(
        "Apply the fix", type="primary", icon=":material/build:", key=f"fix {path}"
    ):
        stem = path.parent.name if path.name == MODEL_NAME else path.stem
        entry = add_with_card(path, diagnosis.data_path_fix.card, f"{stem} corrected")
        remember_origin(entry.path, here.catalogue.key_of(path))
        address.choose("diagnosis", model=entry.key)
    if diagnosis.advice.settings is not None and st.button(
        "Set up a run with this remedy", type="primary", icon=":material/play_arrow:", key=f"retrain {path}"
    ):
        key = here.catalogue.key_of(path)
        address.choose("train", model=key, remedy=key)


def advised_settings() -> tuple[TrainSettings, str | None]:
    """The settings that the address asks for as a model's remedy, and that model."""
    here, key = visit(), address.read("remedy")
    if key in here.catalogue.models:
        diagnosis = here.diagnosis(here.catalogue.models[key])
        if (changes := diagnosis.advice.settings) is not None:
            earlier = diagnosis.training | {"steps": diagnosis.step} if diagnosis.training else {}
            return TrainSettings.like(earlier, changes), key
    return TrainSettings(), None


def before_and_after(diagnosis: Diagnosis) -> None:
    """For a fix that is on offer, or for a model that came from a remedy."""
    here, origin = visit(), Path(diagnosis.model).with_name(ORIGIN)
    before, after = diagnosis, diagnosis.data_path_fix and diagnosis.data_path_fix.after
    if not after and origin.is_file() and (earlier := here.catalogue.models.get(json.loads(origin.read_text()))):
        before, after = here.diagnosis(earlier), diagnosis.conditioning
    if not after or not before.conditioning:
        return
    widgets.section("Before and after the remedy")
    with st.container(horizontal=True):
        widgets.verdict_badge(before.verdict, "before: ")
        widgets.verdict_badge(after.verdict, "after: ")
    leading = before.conditioning.leading
    corrected = next(each for each in after.covariates if each.name == leading.name)
    widgets.chart(response_figure(leading, corrected.response), "before-and-after")
