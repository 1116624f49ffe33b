import os
from pathlib import Path

import pytest
from hypothesis import settings

import spatialgan
from spatialgan.workflows.demo import example_runs

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def workspace(tmp_path_factory):
    os.environ["SPATIALGAN_WORKSPACE"] = str(tmp_path_factory.mktemp("workspace"))
    os.environ["SPATIALGAN_DIAGNOSE_AHEAD"] = "0"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real data sets and checkpoints are not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def town():
    return spatialgan.load_dataset("demo")


@pytest.fixture(scope="session")
def examples():
    return {name: run.model_path for name, run in example_runs().items()}
