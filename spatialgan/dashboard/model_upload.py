"""Adding models: each uploaded one becomes an entry of its own, with its own card."""

import glob
import shutil
from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import Upload, newest, save_uploads
from spatialgan.dashboard.workspace import Entry, Workspace, is_upload
from spatialgan.errors import ModelError
from spatialgan.models.card import Card
from spatialgan.models.loading import REFUSED_SUFFIXES, SUFFIXES, load_model, model_file, require_model_file
from spatialgan.models.native import is_native, save_model
from spatialgan.storage import write_whole
from spatialgan.workflows.triage import files_in


def is_model(name: str) -> bool:
    return Path(name).suffix.lower() in (*SUFFIXES, *REFUSED_SUFFIXES)


def likely_card(model: str, models: Sequence[str], cards: Sequence[str]) -> str | None:
    """The card of the same name, else `card.toml`, else the only card for the only model."""
    alone = cards if len(models) == len(cards) == 1 else ()
    return next((card for card in (f"{Path(model).stem}.toml", "card.toml", *alone) if card in cards), None)


def _save_upload(
    workspace: Workspace, data: str, model: Upload, card: Upload | None, others: Sequence[Upload]
) -> Entry:
    """`others` are files that a model or card may need beside it, such as a training region."""
    with workspace.adding("uploads", Path(model.name).name, data) as entry:
        path, *_ = save_uploads([model, *others], entry.path, workspace.quota)
        require_model_file(path)
        if card:
            write_whole(path.with_suffix(".toml"), card.getvalue())
    return entry


def add_with_card(path: Path, card: Card, name: str) -> Entry:
    """A copy of a model that works by itself under another card. The original is never touched."""
    here = visit()
    beside = [path, *path.parent.glob(f"{glob.escape(path.name)}.data")]
    if card.training_region:
        region = path.parent / (Path(card.training_region).name if is_upload(path) else card.training_region)
        beside += [region] * region.is_file()
        card = card.model_copy(update={"training_region": region.name})
    here.workspace.quota.require_room(sum(file.stat().st_size for file in beside))
    with here.workspace.adding("uploads", name, here.data) as entry:
        if is_native(path):
            save_model(load_model(path).with_card(card), entry.path / path.name)
        else:
            for file in beside:
                shutil.copyfile(file, entry.path / file.name)
            write_whole((entry.path / path.name).with_suffix(".toml"), card.as_toml())
    return entry


@st.dialog("Add a model", width="medium")
def add_model() -> None:
    here = visit()
    with widgets.messages():
        st.caption(
            plain(f"For {here.data_label}. Ours (.safetensors), ONNX, or PyTorch weights; a card (.toml) is optional.")
        )
        uploads = newest(st.file_uploader("Model files and their cards", accept_multiple_files=True))
        if uploads:
            _pair_and_save(uploads)
        elif typed := widgets.typed_path("Or a path on this machine", "model path"):
            require_model_file(path := model_file(typed))
            here.workspace.link(path, here.data)
            address.choose("diagnosis", model=Catalogue.of(here.workspace).key_of(path))


def _pair_and_save(uploads: Sequence[Upload]) -> None:
    here = visit()
    models = [each for each in uploads if is_model(each.name)]
    cards = {each.name: each for each in uploads if each.name.lower().endswith(".toml")}
    others = [each for each in uploads if each not in models and each.name not in cards]
    if not models:
        raise ModelError(f"None of these is a model file ({', '.join(SUFFIXES)}).")
    chosen: dict[str, str | None] = {}
    for model in models if cards else ():
        likely = likely_card(model.name, [each.name for each in models], list(cards))
        chosen[model.name] = st.selectbox(
            plain(f"Card of {model.name}"),
            [None, *cards],
            [None, *cards].index(likely),
            format_func=lambda name: name or "none",
        )
    if st.button("Add", type="primary"):
        entries = [
            _save_upload(here.workspace, here.data, model, cards.get(chosen.get(model.name) or ""), others)
            for model in models
        ]
        address.choose("diagnosis", model=entries[0].key)


@st.dialog("Add a folder", width="medium")
def add_folder() -> None:
    here = visit()
    with widgets.messages():
        label = "A folder of checkpoints, with their cards"
        uploads = newest(st.file_uploader(label, accept_multiple_files="directory"))
        tops = list(dict.fromkeys(upload.name.split("/")[0] for upload in uploads))
        if uploads and st.button(f"Triage these {len(uploads)} files", type="primary"):
            with here.workspace.adding("uploads", ", ".join(tops)[:80], here.data) as entry:
                save_uploads(uploads, entry.path, here.workspace.quota, skip=int(len(tops) == 1))
            address.choose(folder=entry.key, search=None, verdicts=None)
        if not uploads and (path := widgets.typed_path("Or a folder on this machine", "folder path")):
            files_in([path])
            address.choose(folder=here.workspace.link(path, here.data).key, search=None, verdicts=None)
