"""Diagnosing the town's shipped models into the cache at low priority, before a visitor asks for them."""

import subprocess
from functools import cache
from pathlib import Path

from spatialgan.children import give_way, start_child
from spatialgan.data.loading import DEMO, load_dataset
from spatialgan.workflows import demo
from spatialgan.workflows.compare import finished_runs
from spatialgan.workflows.examination import Examination


def shipped_models() -> list[Path]:
    compared = [run.model_path for run in finished_runs(demo.FOLDER / "comparison")]
    return [*compared, *sorted((demo.FOLDER / "examples").rglob("*.safetensors"))]


@cache
def diagnose_ahead() -> None:
    """Once for each server, and only if the cache lacks some."""
    if not all(map(Examination(load_dataset(DEMO)).recall, shipped_models())):
        start_child(__name__, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    give_way()
    for path in shipped_models():  # one at a time, so that whatever a page has diagnosed meanwhile is skipped
        list(Examination(load_dataset(DEMO)).each([path]))
