"""Adding models: each uploaded one becomes an entry of its own, with its own card."""

import re
from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.catalogue import Catalogue, ensembles_in
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import Upload, data_uploads, newest, save_uploads, unpacked
from spatialgan.dashboard.workspace import SAMPLES, Entry, Workspace, is_samples
from spatialgan.data.dataset import Dataset
from spatialgan.data.readers import pictures
from spatialgan.data.sample_files import GENERATED
from spatialgan.data.samples import SAMPLE_SUFFIXES, open_samples
from spatialgan.errors import DataError, ModelError
from spatialgan.models.loading import REFUSED_SUFFIXES, SUFFIXES, model_file, require_model_file
from spatialgan.storage import write_whole
from spatialgan.workflows.triage import files_in

HINTS = {
    "A model": "Ours (.safetensors), ONNX, or PyTorch weights. With no card (.toml), one is guessed from the data.",
    "Saved samples": "netCDF, Zarr, GeoTIFF, pictures, or an array of (member, [scene,] [band,] row, column).",
}


def is_model(name: str) -> bool:
    return Path(name).suffix.lower() in (*SUFFIXES, *REFUSED_SUFFIXES)


def likely_card(model: str, models: Sequence[str], cards: Sequence[str]) -> str | None:
    """The card of the same name, else `card.toml`, else the only card for the only model."""
    names = f"{Path(model).stem}.toml", "card.toml"
    alone = cards if len(models) == len(cards) == 1 else ()
    return next(
        (card for card in (*(Path(model).with_name(name).as_posix() for name in names), *alone) if card in cards), None
    )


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


@widgets.dialog("Add a model", width="medium")
def add_model() -> None:
    here = visit()
    what = st.segmented_control("Add", list(HINTS), default="A model", required=True, label_visibility="collapsed")
    st.caption(plain(f"For {here.data_label}. {HINTS[what]}"))
    with widgets.messages():
        label = "Model files and their cards" if what == "A model" else "Files of samples"
        dropped = st.file_uploader(label, accept_multiple_files=True)
        if what != "A model":
            dropped += st.file_uploader("Or a folder: a Zarr store, or a picture for each scene", None, "directory")
        uploads = newest(each for upload in dropped for each in unpacked(upload))
        if uploads and what == "A model":
            _pair_and_save(uploads)
        elif uploads:
            _offer_samples(uploads)
        elif typed := widgets.typed_path("Or a path on this machine", "model path"):
            path = model_file(typed) if what == "A model" else typed
            require_model_file(path) if what == "A model" else _require_linkable(path)
            here.workspace.link(path, here.data)
            address.choose("diagnosis", model=Catalogue.of(here.workspace).key_of(path))


def _require_linkable(path: Path) -> None:
    if not is_samples(path):
        way_out = f"name its tiles, as in {path.name}/*.png" if path.is_dir() else "upload it instead"
        raise DataError(f"{path.name} would be taken for a model, or is no file of samples; {way_out}.")
    open_samples(path, visit().dataset)


def _offer_samples(uploads: Sequence[Upload]) -> None:
    here = visit()
    if st.button("Add", type="primary"):
        entry = save_samples(here.workspace, uploads, here.data, here.dataset)
        if entry.key not in Catalogue.of(here.workspace).models:
            address.choose("triage", folder=entry.key, search=None, verdicts=None)
        address.choose("diagnosis", model=entry.key)


def save_samples(workspace: Workspace, uploads: Sequence[Upload], data: str, dataset: Dataset) -> Entry:
    """Several ensembles stay together, so that they can be triaged."""
    tops = list(dict.fromkeys(upload.name.split("/")[0] for upload in uploads))
    with workspace.adding("uploads", tops[0] + f" and {len(tops) - 1} more" * (len(tops) > 1), data) as entry:
        folder = entry.path / SAMPLES
        are_tiles = len(tops) == len(uploads) > 1 and all(top.lower().endswith(pictures.SUFFIXES) for top in tops)
        save_uploads(data_uploads(uploads)[0], folder / "tiles" if are_tiles else folder, workspace.quota, skip=0)
        ensembles = ensembles_in(folder) if folder.is_dir() else {}
        if not ensembles:
            raise DataError(f"{tops[0]} holds no samples ({', '.join((*SAMPLE_SUFFIXES, *pictures.SUFFIXES))}).")
        # pix2pix saves each tile's input and truth beside its sample.
        series = [path for path in ensembles if "*" in path.name]
        generated = [path for path in series if re.search(GENERATED, path.name, re.IGNORECASE)]
        for path, files in ensembles.items():
            if generated and path in series and path not in generated:
                for file in files:
                    file.unlink()
            else:
                open_samples(path, dataset)
    return entry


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


@widgets.dialog("Add a folder", width="medium")
def add_folder() -> None:
    here = visit()
    with widgets.messages():
        label = "A folder of checkpoints with their cards, or one that Monitor wrote"
        uploads = newest(st.file_uploader(label, accept_multiple_files="directory"))
        tops = list(dict.fromkeys(upload.name.split("/")[0] for upload in uploads))
        if uploads and st.button(f"Triage these {len(uploads)} files", type="primary"):
            with here.workspace.adding("uploads", ", ".join(tops)[:80], here.data) as entry:
                save_uploads(uploads, entry.path, here.workspace.quota, skip=int(len(tops) == 1))
            address.choose(folder=entry.key, search=None, verdicts=None)
        if not uploads and (path := widgets.typed_path("Or a folder on this machine", "folder path")):
            files_in([path])
            address.choose(folder=here.workspace.link(path, here.data).key, search=None, verdicts=None)
