"""Who is visiting, what they have chosen, and what the page shows."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

import streamlit as st

from spatialgan.dashboard import access, address, results
from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.dashboard.shares import Share, open_share
from spatialgan.dashboard.text import progress_bar
from spatialgan.dashboard.workspace import Workspace, is_samples
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import BUILT_IN
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import DataError, ModelError
from spatialgan.report.subject import Subject
from spatialgan.storage import fingerprint, workspace_folder


@dataclass(frozen=True)
class Visit:
    workspace: Workspace
    catalogue: Catalogue
    data: str  # the keys in the address, which may name nothing that is here
    model: str | None
    share: Share | None = None
    shown: dict[str, Sequence[str]] = field(default_factory=dict)  # keys by part; all that a share link will open
    dialogs: set[str] = field(default_factory=set)  # the titles of those that are open

    @property
    def read_only(self) -> bool:
        return self.share is not None

    @property
    def may_browse(self) -> bool:
        """Whether this visitor may name paths on the server's machine."""
        return not self.read_only and not access.is_served()

    @property
    def sees_observed(self) -> bool:
        return self.share is None or self.share.observed

    @property
    def source(self) -> str:
        """The chosen data set's file, or the word for a built-in one."""
        if self.data not in self.catalogue.datasets:
            raise DataError(f"There is no data set '{self.data}' here; choose one in the sidebar.")
        return self.catalogue.datasets[self.data]

    @property
    def dataset(self) -> Dataset:
        return results.dataset_of(self.source)

    @property
    def data_label(self) -> str:
        return self.catalogue.label(self.data)

    @property
    def on_demo(self) -> bool:
        return self.catalogue.datasets.get(self.data) in BUILT_IN

    def made_here(self, named: dict[str, Path]) -> dict[str, Path]:
        """Those that belong to the current data set."""
        return {key: named[key] for key in self.catalogue.at_home(named, self.data)}

    def own_first(self, keys: Sequence[str]) -> list[str]:
        """This data set's come first, and the many models inside folders last."""
        return sorted(keys, key=lambda key: (self.catalogue.is_inner(key), self.catalogue.home(key) != self.data))

    def with_model(self, model: str | None) -> dict[str, str | None]:
        """The selection that choosing this model makes: it brings its data set."""
        return {"data": self.catalogue.home(model or "") or self.data, "model": model}

    def with_data(self, data: str) -> dict[str, str | None]:
        """The selection that choosing this data set makes: it brings the model that was last open on it."""
        last = st.session_state.get("last models", {}).get(data)
        known = last in self.catalogue.models and self.catalogue.home(last) == data
        return {"data": data, "model": last if known else self.catalogue.first_model(data)}

    def model_path(self) -> Path:
        if self.model not in self.catalogue.models:
            raise ModelError(f"There is no model '{self.model}' here; choose one in the sidebar.")
        return self.catalogue.models[self.model]

    def diagnosis(self, path: Path | None = None) -> Diagnosis:
        live = results.live_diagnosis(path or self.model_path(), self.dataset)
        with progress_bar() as progress:
            return cast(Diagnosis, live.latest(progress))

    def subject(self, path: Path | None = None) -> Subject:
        path, dataset = path or self.model_path(), self.dataset
        has_samples = results.is_runnable(path) or is_samples(path)
        previews = partial(results.preview_of, path, dataset) if has_samples else None
        diagnosis = self.diagnosis(path)
        scenes = results.samples_of(path, dataset).scenes if diagnosis.from_samples and diagnosis.conditioning else ()
        return Subject(diagnosis, dataset, previews, self.sees_observed, scenes)

    def conditioning(self) -> Conditioning | None:
        """The chosen model's shape, which is ready before the rest of its diagnosis. None if it is broken."""
        live = results.live_diagnosis(self.model_path(), self.dataset)
        with progress_bar() as progress:
            result = live.latest(progress, final=False)
        return result.conditioning if isinstance(result, Diagnosis) else result

    def working_conditioning(self) -> Conditioning:
        if conditioning := self.conditioning():
            return conditioning
        raise ModelError(f"{self.diagnosis().advice.cause} The Diagnosis page has more.")


def _own_workspace() -> Workspace:
    if not access.is_served():
        return Workspace(workspace_folder())
    if not access.holds_token(st.context.cookies):
        raise DataError("This needs the server's access token; a share link opens only its own view.")
    if access.has_login():
        if not st.user.is_logged_in:
            st.title("Log in to use this dashboard.", anchor=False)
            st.button("Log in", type="primary", on_click=st.login)
            st.stop()
        identity = fingerprint(str(st.user["iss"]), str(st.user["sub"]))
    else:
        cookie = st.context.cookies.get(access.VISITOR)
        identity = fingerprint(cookie or st.session_state.setdefault("anonymous", secrets.token_hex(32)))
    return Workspace(workspace_folder() / "visitors" / identity[:32], access.quota_bytes())


def begin_visit(page: str) -> Visit:
    address.enter(page)
    share = None
    if (token := st.query_params.get("share")) is not None:
        if not (share := open_share(token)):
            raise DataError("This share link is not known here; it may have been revoked.")
        workspace = Workspace(share.owner, limit=0)
        catalogue = Catalogue.of(workspace).only(share.shown)
        if not catalogue.datasets:
            raise DataError("What this link showed has been removed.")
        if "data" not in st.query_params:
            address.put(**share.view)
    else:
        workspace = _own_workspace()
        catalogue = Catalogue.of(workspace)
    model = address.read("model")
    data = address.read("data") or catalogue.home(model or "") or next(iter(catalogue.datasets))
    model = model or catalogue.first_model(data)
    address.put(data=data, model=model)
    st.session_state.setdefault("last models", {})[data] = model
    st.session_state["visit"] = Visit(workspace, catalogue, data, model, share)
    return visit()


def visit() -> Visit:
    current: Visit = st.session_state["visit"]
    return current
