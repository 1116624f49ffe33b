"""Work behind the pages: on a thread, in workers, and in detached processes."""

import itertools
import os
import threading

import psutil
import pytest

from spatialgan.errors import DataError
from spatialgan.workflows import executor, jobs
from spatialgan.workflows.diagnoser import Diagnoser
from spatialgan.workflows.executor import Workers
from spatialgan.workflows.live import Live
from tests.making import wait_for


def test_an_early_result_shows_while_the_work_goes_on_through_a_click_elsewhere():
    released = threading.Event()

    def work(publish, progress):
        publish("early")
        released.wait()
        publish("final")

    def click_elsewhere(share, doing):
        raise InterruptedError

    live = Live(work, threading.Semaphore())
    assert (live.latest(final=False), live.done) == ("early", False)
    with pytest.raises(InterruptedError):
        live.latest(click_elsewhere)
    released.set()
    assert (live.latest(), live.so_far()) == ("final", ["early", "final"])


def test_an_error_on_the_thread_reaches_whoever_waits():
    def work(publish, progress):
        raise DataError("nothing to learn")

    with pytest.raises(DataError, match="nothing to learn"):
        Live(work, threading.Semaphore()).latest()


@pytest.mark.parametrize(
    ("workers", "seconds", "guess", "done_here"),
    [
        (Workers(), 0.1, 0, 10),
        (Workers(), 2, 0, 2),
        (Workers(), 60, 0, 1),
        (Workers(), 60, 60, 0),
        (Workers(2), 0.1, 0, 0),
        (Workers(1), 60, 60, 10),
    ],
)
def test_workers_start_when_asked_for_or_when_they_save_time(monkeypatch, workers, seconds, guess, done_here):
    monkeypatch.setattr(executor, "perf_counter", itertools.count(0, seconds).__next__)
    monkeypatch.setattr(executor.loky, "cpu_count", lambda: 2)
    places = dict(workers.run(os.getpid, [()] * 10, seconds_each=guess))
    assert [places[job] == os.getpid() for job in range(10)] == [job < done_here for job in range(10)]


def test_models_are_diagnosed_ahead_into_this_workspace_at_low_priority(town, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALGAN_WORKSPACE", str(tmp_path))
    child = psutil.Process(jobs.diagnose_ahead([examples["flat"].parent], "demo"))
    assert child.nice() > psutil.Process().nice() and os.getsid(child.pid) != os.getsid(0)
    wait_for(lambda: not child.is_running())
    assert Diagnoser(town).recall(examples["flat"]).verdict == "flat"
