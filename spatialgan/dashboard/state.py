"""Who is visiting, and what they have chosen."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, cast

import streamlit as st

from spatialgan.dashboard import results
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.server import COOKIE
from spatialgan.dashboard.shares import open_share
from spatialgan.dashboard.text import progress_bar
from spatialgan.dashboard.workspace import Workspace
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DEMO
from spatialgan.diagnostics.conditioning import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import ModelError
from spatialgan.storage import fingerprint, workspace_folder

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The widgets that make up a view, which a share link restores.
VIEW_KEYS = (
    "data",
    "model",
    "covariate",
    "level",
    "noise",
    "tile",
    "sweep mode",
    "strokes",
    "comparing",
    "comparison",
    "picked",
    "folder",
    "verdicts",
    "search",
    "run",
    "mismatch sweep",
    "seed",
)


@dataclass(frozen=True)
class Visit:
    workspace: Workspace
    catalogue: Catalogue
    read_only: bool
    may_browse: bool  # may name paths on the server's machine

    @property
    def source(self) -> str:
        """The chosen data set's file, or the word for the town."""
        return self.catalogue.datasets[st.session_state["data"]]

    @property
    def dataset(self) -> Dataset:
        return results.dataset_of(self.source)

    @property
    def on_demo(self) -> bool:
        return self.source == DEMO

    def offered(self, named: dict[str, Path]) -> dict[str, Path]:
        """What was trained on this data set comes first, and on another last. The town's models stay with the town."""

        def distance(name: str) -> int:
            trained_on = self.catalogue.trained_on.get(name.split("/")[0])
            if name.startswith("demo: examples") or trained_on == self.source:
                return 0
            return 1 if trained_on is None else 2

        return {
            name: named[name] for name in sorted(named, key=distance) if self.on_demo or not name.startswith("demo: ")
        }

    def made_here(self, named: dict[str, Path]) -> dict[str, Path]:
        """Those runs or comparisons that were trained on the current data set."""
        return {name: folder for name, folder in named.items() if self.catalogue.trained_on[name] == self.source}

    @property
    def models(self) -> dict[str, Path]:
        return self.offered(self.catalogue.models)

    @property
    def model_name(self) -> str | None:
        name: str | None = st.session_state.get("model")
        return name if name in self.models else None

    def model_path(self) -> Path:
        """The chosen model; with none, the page ends here by saying how to get one."""
        if self.model_name is None:
            st.title("There is no model for this data set yet.")
            st.write("Train one in seconds, or add your own under **Add a model** in the sidebar.")
            st.page_link(page("Train"), label="Train a model", icon=":material/arrow_forward:")
            st.stop()
        return self.models[self.model_name]

    def diagnosis(self, path: Path | None = None) -> Diagnosis:
        live = results.live_diagnosis(path or self.model_path(), self.dataset)
        with progress_bar() as progress:
            return cast(Diagnosis, live.latest(progress))

    def conditioning(self) -> Conditioning | None:
        """The chosen model's verdict, which is ready before the rest of its diagnosis. None if it is broken."""
        live = results.live_diagnosis(self.model_path(), self.dataset)
        with progress_bar() as progress:
            result = live.latest(progress, final=False)
        return result.conditioning if isinstance(result, Diagnosis) else result

    def working_conditioning(self) -> Conditioning:
        if found := self.conditioning():
            return found
        raise ModelError(f"{self.diagnosis().advice.cause} The Diagnosis page has more.")

    def name_of(self, path: Path) -> str | None:
        return next((name for name, known in self.workspace.catalogue().models.items() if known == path), None)


def is_shared() -> bool:
    return bool(os.environ.get("SPATIALGAN_SHARED")) or st.get_option("server.address") not in LOOPBACK


def begin_visit() -> Visit:
    state = st.session_state
    folder = workspace_folder()
    if is_shared():
        identity = st.context.cookies.get(COOKIE) or state.setdefault("anonymous", secrets.token_hex(32))
        folder = folder / "visitors" / fingerprint(identity)[:32]
    workspace = Workspace(folder)
    if token := st.query_params.get("share") or state.get("share"):
        catalogue, view = open_share(token)
        if state.get("share") != token:
            state.update(view | {"share": token})
        if st.query_params.get("share") != token:
            st.query_params["share"] = token
    else:
        catalogue = workspace.catalogue()
    state.update(state.pop("chosen", {}))
    state["visit"] = Visit(workspace, catalogue, read_only=bool(token), may_browse=not token and not is_shared())
    return visit()


def visit() -> Visit:
    current: Visit = st.session_state["visit"]
    return current


def page(title: str) -> Any:
    return st.session_state["pages"][title]


def choose(then: str | None = None, **choices: Any) -> NoReturn:
    """Set widgets before they are next drawn, and go to the page `then` or draw this one again."""
    st.session_state["chosen"] = choices
    if then:
        st.switch_page(page(then))
    st.rerun()
