"""Applying a remedy with one click, and remembering which model it was for."""

import json
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, results
from spatialgan.dashboard.model_files import add_with_card, keep_card
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.data_path.fix import DataPathFix
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS
from spatialgan.gan.settings import TrainSettings
from spatialgan.storage import write_whole
from spatialgan.workflows.history import model_name

ORIGIN = ".remedy-for.json"
ARRANGEMENTS = {
    "It never saw the condition": "generator-only",
    "The condition was stacked on its input": "concat",
    "Through a projection": "projection",
}


def remember_origin(folder: Path, model: str | None) -> None:
    write_whole(folder / ORIGIN, json.dumps(model))


def origin_of(diagnosis: Diagnosis) -> Diagnosis | None:
    """The diagnosis of the model that this one was meant to mend."""
    here, origin = visit(), Path(diagnosis.model).with_name(ORIGIN)
    earlier = here.catalogue.models.get(json.loads(origin.read_text())) if origin.is_file() else None
    return here.diagnosis(earlier) if earlier and earlier.is_file() else None


def buttons(diagnosis: Diagnosis) -> None:
    here, path = visit(), Path(diagnosis.model)
    if here.read_only or not results.is_runnable(path):
        return
    if diagnosis.data_path_fix:
        _offer_fix(path, diagnosis.data_path_fix)
    elif diagnosis.faults and diagnosis.faults[0].kind in CONDITION_FAULTS and results.is_external(path):
        _ask_arrangement(path, diagnosis)
    if diagnosis.advice.settings is not None and st.button(
        "Set up a run with this remedy", type="primary", icon=":material/play_arrow:", key=f"retrain {path}"
    ):
        key = here.catalogue.key_of(path)
        address.choose("train", model=key, remedy=key)


def _offer_fix(path: Path, fix: DataPathFix) -> None:
    cards = {fix.words: fix.card} | dict(zip(fix.alternatives, fix.alternative_cards, strict=True))
    chosen = fix.words
    if len(cards) > 1:
        label = "The data cannot choose between these. Which matches your training code?"
        chosen = st.radio(label, list(cards), format_func=plain, key=f"which fix {path}")
    if st.button("Apply the fix", type="primary", icon=":material/build:", key=f"fix {path}"):
        entry = add_with_card(path, cards[chosen], f"{Path(model_name(str(path))).stem} corrected")
        remember_origin(entry.path, visit().catalogue.key_of(path))
        address.choose("diagnosis", model=entry.key)


def _ask_arrangement(path: Path, diagnosis: Diagnosis) -> None:
    """The cause of a wrong response hangs on it, and no checkpoint says."""
    card = diagnosis.card
    if card is None or card.arrangement or card.family not in (None, "gan"):
        return
    question = "How did its discriminator get the condition? The answer narrows the cause."
    if answer := st.radio(question, list(ARRANGEMENTS), None, key=f"arrangement {path}"):
        address.choose(model=keep_card(path, card.model_copy(update={"arrangement": ARRANGEMENTS[answer]})))


def advised_settings() -> tuple[TrainSettings, str | None]:
    """The settings that the address asks for as a model's remedy, and that model."""
    here, key = visit(), address.read("remedy")
    if key in here.catalogue.models:
        diagnosis = here.diagnosis(here.catalogue.models[key])
        if (changes := diagnosis.advice.settings) is not None:
            earlier = diagnosis.training | {"steps": diagnosis.step} if diagnosis.training else {}
            return TrainSettings.like(earlier, changes), key
    return TrainSettings(), None
