"""The sidebar: the current data set and model, adding a model, sharing, and the workspace."""

from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.shares import save_share
from spatialgan.dashboard.state import VIEW_KEYS, choose, visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import save_uploads
from spatialgan.errors import ModelError
from spatialgan.models.loading import REFUSED_SUFFIXES, SUFFIXES, model_file, require_model_file
from spatialgan.workflows.demo import FIRST_EXAMPLE

FOLDER_KEYS = {"compare": ("comparison", "comparisons"), "triage": ("folder", "folders"), "train": ("run", "runs")}


def show(page_path: str) -> None:
    here = visit()
    data = widgets.pick("Data set", list(here.catalogue.datasets), "data")
    if st.session_state.setdefault("data before", data) != data and here.models:
        st.session_state["model"] = _model_names()[0]
    st.session_state["data before"] = data
    if here.models:
        widgets.pick("Model", _model_names(), "model")
    if here.read_only:
        st.info("This is a shared, read-only view.", icon=":material/visibility:")
        return
    with st.expander("Add a model", icon=":material/upload:"), widgets.messages():
        _add_model()
    with st.expander("Share this view", icon=":material/link:"), widgets.messages():
        _share(page_path)
    panel = st.expander("Workspace", icon=":material/folder:", key="workspace", on_change="rerun")
    if panel.open:
        with panel, widgets.messages():
            _workspace()


def _model_names() -> list[str]:
    """The first is the default, which the URL leaves out. Snapshots come last."""
    return sorted(visit().models, key=lambda name: (name != f"demo: {FIRST_EXAMPLE}", "/" in name))


def _add_model() -> None:
    here = visit()
    turn = st.session_state.setdefault("model uploads", 0)
    hint = (
        "Ours (.safetensors), ONNX, or pix2pix weights. Add an external "
        "model's .toml card too, or fill in a form afterwards."
    )
    uploads = st.file_uploader(
        "Model file and its card", accept_multiple_files=True, key=f"model upload {turn}", help=hint
    )
    if uploads and st.button("Add", type="primary"):
        models = [upload for upload in uploads if Path(upload.name).suffix.lower() in (*SUFFIXES, *REFUSED_SUFFIXES)]
        if not models:
            raise ModelError(f"None of these is a model file ({', '.join(SUFFIXES)}).")
        saved = save_uploads(uploads, here.workspace.new_folder("uploads", Path(models[0].name).name))
        model, cards = saved[uploads.index(models[0])], [path for path in saved if path.suffix.lower() == ".toml"]
        require_model_file(model)
        if len(cards) == 1:
            cards[0].rename(cards[0].with_name("card.toml"))
        st.session_state["model uploads"] += 1
        choose("Diagnosis", model=here.name_of(model))
    if typed := widgets.typed_path("Or a path on this machine", f"model path {turn}"):
        path = model_file(typed)
        require_model_file(path)
        here.workspace.link(path)
        st.session_state["model uploads"] += 1
        choose("Diagnosis", model=here.name_of(path))


def _share(page_path: str) -> None:
    st.caption(
        "Anyone who has the link and can reach this server sees this data set, with its maps, and the models on show."
    )
    if not st.button("Make a read-only link"):
        return
    here = visit()
    everything, state = here.catalogue, st.session_state
    view = {key: state[key] for key in VIEW_KEYS if key in state}
    parts: dict[str, dict[str, Path]] = {"folders": {}, "comparisons": {}, "runs": {}}
    picking = page_path == "compare" and view.get("comparing") != "Arrangements"
    if page_path in FOLDER_KEYS and not picking:
        key, part = FOLDER_KEYS[page_path]
        parts[part] = {name: folder for name, folder in getattr(everything, part).items() if name == view.get(key)}
    folders = [folder for named in parts.values() for folder in named.values()]
    named = [view.get("model"), *(view.get("picked", ()) if picking else ())]
    models = {
        name: path
        for name, path in everything.models.items()
        if name in named or any(map(path.is_relative_to, folders))
    }
    view["picked"] = [name for name in view.get("picked", ()) if name in models]
    token = save_share(
        here.workspace.folder, Catalogue({view["data"]: everything.datasets[view["data"]]}, models, **parts), view
    )
    address = urlsplit(st.context.url or "")
    base = f"{address.scheme}://{address.netloc}/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")
    st.code(f"{base}/{page_path}?share={token}", None, wrap_lines=True)


def _workspace() -> None:
    here = visit()
    where = f" in {here.workspace.folder}" if here.may_browse else ""
    st.caption(plain(f"Your uploads, runs and outputs take {here.workspace.size() / 2**20:,.1f} MB{where}."))
    if here.may_browse:
        st.caption("Start with `--workspace FOLDER` to use another.")
    if st.button("Clear the workspace", disabled=not st.checkbox("Delete them all for good")):
        here.workspace.clear()
        st.session_state.clear()
        st.rerun()
