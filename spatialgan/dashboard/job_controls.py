"""The status line and the buttons of a background job."""

import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.gan.run import Run, State
from spatialgan.workflows import jobs

WORDS: dict[State, str] = {
    "queued": "is waiting for its turn",
    "running": "is training",
    "finished": "has finished",
    "stopped": "was stopped",
    "interrupted": "was interrupted",
    "diverged": "diverged",
    "failed": "failed",
}


def job_controls(run: Run) -> None:
    status = run.status()
    if status.state in ("diverged", "failed"):
        st.error(plain(widgets.for_page(status.message)))
    if visit().read_only:
        return
    if status.active and st.button("Stop", icon=":material/stop:"):
        jobs.stop(run)
    if status.state in ("stopped", "interrupted", "failed") and st.button("Resume", icon=":material/play_arrow:"):
        jobs.resume(run, visit().workspace.quota)
        st.rerun()
