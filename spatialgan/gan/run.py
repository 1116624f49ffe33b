"""A run folder: settings, status, metrics, snapshots and the model."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil
from pydantic import ValidationError

from spatialgan.errors import OutputError, RunError, first_line
from spatialgan.gan.settings import TrainSettings
from spatialgan.models.native import MODEL_NAME
from spatialgan.records import Result
from spatialgan.storage import remove_abandoned, write_whole

FORMAT_VERSION = 1
State = Literal["queued", "running", "finished", "stopped", "interrupted", "diverged", "failed"]


class Plan(Result):
    format_version: int = FORMAT_VERSION
    dataset: str
    dataset_fingerprint: str
    settings: TrainSettings
    note: str = ""


class Status(Result):
    state: State
    step: int = 0
    seconds: float = 0.0
    message: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


def record_process(path: Path, pid: int | None = None) -> None:
    process = psutil.Process(pid)
    write_whole(path, json.dumps([process.pid, process.create_time()]))


def process_is_alive(path: Path) -> bool:
    """Its start time tells the recorded process from a later one with the same number."""
    try:
        pid, started = json.loads(path.read_text())
        process = psutil.Process(pid)
        return bool(abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except (OSError, ValueError, psutil.Error):
        return False


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL_NAME

    @property
    def state_path(self) -> Path:
        return self.folder / "trainer.state"

    @property
    def process_path(self) -> Path:
        return self.folder / ".process"

    @property
    def stop_path(self) -> Path:
        return self.folder / ".stop"

    @property
    def exists(self) -> bool:
        return (self.folder / "settings.json").is_file()

    def snapshot_path(self, step: int) -> Path:
        return self.folder / "snapshots" / f"step-{step:07d}.safetensors"

    def snapshots(self) -> list[Path]:
        return sorted(self.folder.glob("snapshots/step-*.safetensors"))

    def plan(self) -> Plan:
        try:
            stored = json.loads((self.folder / "settings.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise RunError(
                    f"{self.folder} has format version {stored['format_version']}; upgrade spatialgan to open it."
                )
            return Plan.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RunError(f"{self.folder} is not a run folder: {first_line(error)}.") from error

    def save_plan(self, plan: Plan) -> None:
        write_whole(self.folder / "settings.json", plan.model_dump_json(indent=2))

    def status(self) -> Status:
        """The true state: a run whose process has gone is interrupted, whatever it last wrote."""
        alive = process_is_alive(self.process_path)
        status = Status(state="queued")
        with suppress(OSError, ValidationError):
            status = Status.model_validate_json((self.folder / "status.json").read_bytes())
        return status.model_copy(update={"state": "interrupted"}) if status.active and not alive else status

    def save_status(self, status: Status) -> None:
        write_whole(self.folder / "status.json", status.model_dump_json())

    def request_stop(self) -> None:
        self.stop_path.touch()

    def metrics(self) -> list[dict[str, Any]]:
        """One entry a whole line; a kill can leave half of the last."""
        path = self.folder / "metrics.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.is_file() else []

    def log(self, entry: dict[str, Any]) -> None:
        try:
            with (self.folder / "metrics.jsonl").open("a") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as error:
            raise OutputError(f"Cannot write to {self.folder}: {os.strerror(error.errno or 0)}.") from error

    def rewind(self, step: int) -> None:
        """Drop the metrics of steps that will be taken again, and what a kill left half-written."""
        kept = (json.dumps(entry) + "\n" for entry in self.metrics() if entry["step"] <= step)
        write_whole(self.folder / "metrics.jsonl", "".join(kept))
        for folder in (self.folder, self.snapshot_path(0).parent):
            remove_abandoned(folder)


def runs_in(folder: Path) -> list[Run]:
    return [Run(settings.parent) for settings in sorted(folder.rglob("settings.json"))]
