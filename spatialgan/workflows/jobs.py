"""Jobs in low-priority processes, which outlive the page and the server. Runs and comparisons queue for the machine."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import filelock
import psutil

from spatialgan.children import child_command
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import load_dataset
from spatialgan.errors import RunError, SpatialGanError
from spatialgan.gan.run import Plan, Run, Status, record_process
from spatialgan.gan.settings import TrainSettings
from spatialgan.records import no_progress
from spatialgan.storage import workspace_folder, write_whole
from spatialgan.workflows.quota import Quota

REQUEST = ".request.json"
NICENESS = 10


def detach(module: str, *arguments: str, log: IO[bytes] | int = subprocess.DEVNULL) -> int:
    """Start a module that gives way to the pages and that Ctrl-C in the terminal does not reach. Returns its pid."""
    command, environment = child_command(module, *arguments)
    options: dict[str, Any] = {"env": environment, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    if sys.platform == "win32":  # which ignores start_new_session
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        child = subprocess.Popen(command, creationflags=flags | subprocess.BELOW_NORMAL_PRIORITY_CLASS, **options)
    else:
        child = subprocess.Popen(command, start_new_session=True, **options)
        os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + NICENESS)
    threading.Thread(target=child.wait, daemon=True).start()  # or it would linger as a zombie
    return child.pid


def diagnose_ahead(folders: list[Path], dataset: str) -> int:
    """Fill the cache before a visitor asks, by running the command itself."""
    return detach("spatialgan", "diagnose", *map(str, folders), "--data", dataset, "--workers", "1", "--json")


def start_run(dataset: Dataset, folder: Path, confined: bool, quota: Quota | None = None, **settings: Any) -> Run:
    run = Run(folder)
    dataset.require_target()
    run.save_plan(
        Plan(
            dataset=dataset.source, dataset_fingerprint=dataset.fingerprint, settings=TrainSettings.checked(**settings)
        )
    )
    return _launch(run, {"dataset": dataset.source, "confined": confined}, quota)


def start_comparison(dataset: Dataset, folder: Path, confined: bool, quota: Quota | None = None, **options: Any) -> Run:
    """The comparison's folder has a status like a run's."""
    dataset.require_target()
    return _launch(Run(folder), {"dataset": dataset.source, "confined": confined, "compare": options}, quota)


def dataset_behind(folder: Path) -> str | None:
    """The data set of a run or a comparison, also before it has started."""
    with suppress(OSError, ValueError, KeyError):
        for record in chain(folder.glob(REQUEST), folder.rglob("settings.json")):
            return str(json.loads(record.read_bytes())["dataset"])
    return None


def resume(run: Run, quota: Quota | None = None) -> Run:
    if run.status().active:
        raise RunError(f"{run.folder.name} is still going.")
    return _launch(run, json.loads((run.folder / REQUEST).read_text()), quota)


def stop(run: Run) -> None:
    """A run stops after its step. A comparison's processes are ended; its runs resume from their snapshots."""
    status = run.status()
    if status.active and run.exists:
        run.request_stop()
    elif status.active:
        with suppress(psutil.Error):
            leader = psutil.Process(json.loads(run.process_path.read_text())[0])
            for process in [leader, *leader.children(recursive=True)]:
                process.kill()
        run.save_status(status.model_copy(update={"state": "stopped"}))


def _launch(run: Run, request: dict[str, Any], quota: Quota | None) -> Run:
    quota = quota or Quota(folder=run.folder)
    quota.require_room()
    write_whole(run.folder / REQUEST, json.dumps(request | {"quota": quota.as_json()}))
    run.stop_path.unlink(missing_ok=True)
    run.save_status(run.status().model_copy(update={"state": "queued", "message": ""}))
    with (run.folder / ".log").open("ab") as log:
        pid = detach(__name__, str(run.folder), log=log)
    record_process(run.process_path, pid)
    return run


@contextmanager
def _turn(run: Run) -> Iterator[bool]:
    """Wait for a free slot, leaving a core to the dashboard. Yields False if the job is stopped first."""
    (workspace_folder() / "queue").mkdir(parents=True, exist_ok=True)
    count = int(os.environ.get("SPATIALGAN_JOBS") or (os.cpu_count() or 1) // 2)
    slots = [filelock.FileLock(workspace_folder() / "queue" / f"slot-{number}") for number in range(max(1, count))]
    while not run.stop_path.exists() and run.folder.exists():
        for slot in slots:
            try:
                slot.acquire(timeout=0.2 / len(slots))
            except filelock.Timeout:
                continue
            try:
                yield True
            finally:
                slot.release()
            return
    yield False


def _work(run: Run) -> None:
    request = json.loads((run.folder / REQUEST).read_text())
    with _turn(run) as reached:
        if not reached:
            if run.folder.exists():
                run.save_status(run.status().model_copy(update={"state": "stopped"}))
            return
        dataset = load_dataset(request["dataset"], request["confined"])
        quota = Quota.model_validate(request["quota"])
        if "compare" in request:
            from spatialgan.workflows.arrangements import compare

            compare(
                dataset,
                run.folder,
                progress=quota.guarding(lambda _, doing: run.save_status(Status(state="running", message=doing))),
                **request["compare"],
            )
            run.save_status(Status(state="finished"))
        else:
            from spatialgan.gan.loop import train

            train(dataset, run.folder, resume=True, progress=quota.guarding(no_progress))


if __name__ == "__main__":
    job = Run(Path(sys.argv[1]))
    try:
        _work(job)
    except SpatialGanError as error:
        job.save_status(job.status().model_copy(update={"state": "failed", "message": str(error)}))
