"""Diagnoses that fill in behind a page."""

import threading

import psutil
import pytest

import spatialgan
from spatialgan.diagnostics import diagnosis
from spatialgan.errors import DataError
from spatialgan.workflows import ahead, live
from spatialgan.workflows.examination import Examination
from spatialgan.workflows.triage import files_in
from tests.making import wait_for


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALGAN_WORKSPACE", str(tmp_path))


def test_the_verdict_arrives_before_the_search_for_a_fix_and_is_the_final_one(town, examples, monkeypatch):
    released, find_fix = threading.Event(), diagnosis.find_fix
    monkeypatch.setattr(diagnosis, "find_fix", lambda *arguments: released.wait() and find_fix(*arguments))
    running = live.LiveDiagnosis(Examination(town), examples["inverted"], spatialgan.load_model)
    early = running.conditioning()
    assert (early.verdict, running.done) == ("inverted", False)

    def click_elsewhere(share, doing):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        running.diagnosis(click_elsewhere)
    released.set()
    found = running.diagnosis()
    assert found.conditioning == early and found.data_path_fix.change == "class order reversed"
    assert Examination(town).recall(examples["inverted"]).as_json() == found.as_json()


def test_an_error_on_the_thread_reaches_whoever_waits(town, examples):
    covariates = dict(zip(town.names, town.study.mosaic.covariates, strict=True))
    empty = spatialgan.dataset_from_arrays(covariates, 0 * town.study.mosaic.total, legends={"landuse": {}})
    with pytest.raises(DataError, match="nothing to learn"):
        live.LiveDiagnosis(Examination(empty), examples["healthy"], spatialgan.load_model).conditioning()


@pytest.mark.parametrize("worth_workers", [0, 1e9])
def test_a_live_triage_diagnoses_each_file_once_whoever_does_the_work(town, examples, monkeypatch, worth_workers):
    monkeypatch.setattr(live, "SECONDS_WORTH_WORKERS", worth_workers)
    running = live.LiveTriage(Examination(town), files_in([examples["unstable"].parent]))
    wait_for(lambda: running.done)
    assert sorted(each.step for each in running.so_far().diagnoses) == [200, 400, 600, 800, 800]
    assert running.count == 5


def test_the_shipped_models_are_diagnosed_ahead_into_this_workspace(town):
    first, before = ahead.shipped_models()[0], set(psutil.Process().children())
    assert Examination(town).recall(first) is None
    ahead.diagnose_ahead.__wrapped__()
    wait_for(lambda: Examination(town).recall(first))
    for child in set(psutil.Process().children()) - before:
        child.kill()
    assert Examination(town).recall(first).verdict == "healthy"
