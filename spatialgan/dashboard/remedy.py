"""Applying a remedy with one click, and showing what it changed."""

import json
import shutil
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.state import choose, visit
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.gan.settings import TrainSettings
from spatialgan.models.native import MODEL_NAME
from spatialgan.plots.curves import response_figure
from spatialgan.storage import write_whole
from spatialgan.workflows.correction import corrected_suffix, save_corrected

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
        folder = here.workspace.new_folder("uploads", f"{stem} corrected")
        save_corrected(diagnosis, (folder / path.name).with_suffix(corrected_suffix(diagnosis)))
        if not (folder / path.name).exists():
            shutil.copyfile(path, folder / path.name)
            if (
                diagnosis.card
                and (region := diagnosis.card.training_region)
                and (path.parent / Path(region).name).is_file()
            ):
                shutil.copy(path.parent / Path(region).name, folder)
        remember_origin(folder, here.name_of(path))
        choose("Diagnosis", model=here.name_of(folder / path.name))
    if diagnosis.advice.settings is not None and st.button(
        "Set up a run with this remedy", type="primary", icon=":material/play_arrow:", key=f"retrain {path}"
    ):
        settings = TrainSettings.like(
            diagnosis.training | {"steps": diagnosis.step} if diagnosis.training else {}, diagnosis.advice.settings
        )
        choose("Train", advised=(settings, here.name_of(path)))


def before_and_after(diagnosis: Diagnosis) -> None:
    """For a fix that is on offer, or for a model that came from a remedy."""
    here, origin = visit(), Path(diagnosis.model).with_name(ORIGIN)
    before, after = diagnosis, diagnosis.data_path_fix and diagnosis.data_path_fix.after
    if not after and origin.is_file() and (earlier := here.models.get(json.loads(origin.read_text()))):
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
