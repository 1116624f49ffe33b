"""Training into a run folder, from the start or from where it was left."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.torch
import torch

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.errors import ModelError, OutputError, RunError, SpatialGanError, first_line
from spatialgan.gan.probe import probe
from spatialgan.gan.run import Plan, Run, State, Status, record_process
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.trainer import Trainer
from spatialgan.models.device import one_thread
from spatialgan.models.native import load_native, model_bytes
from spatialgan.records import Progress, no_progress
from spatialgan.storage import write_whole

LOG_EVERY = 20
SNAPSHOT_EVERY = 200
EARLY_PROBES = (1, 10, 40, 100)


def train(
    dataset: DatasetLike,
    out: str | Path,
    *,
    resume: bool = False,
    progress: Progress = no_progress,
    should_stop: Callable[[], bool] = lambda: False,
    note: str = "",
    **settings: Any,
) -> Run:
    """Train into the folder `out`. `settings` are the fields of `TrainSettings`."""
    data, run = load_dataset(dataset), Run(Path(out).expanduser())
    chosen = {key: value for key, value in settings.items() if value is not None}
    if resume and not run.exists:
        raise RunError(f"There is no run in {run.folder} to resume; check the folder's name, or leave out --resume.")
    if not resume:
        TrainSettings.checked(**chosen)
    data.require_target()
    try:
        run.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(run.folder / ".lock")
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise RunError(f"Another process is training in {run.folder}; choose another folder.") from None
    except OSError as error:
        raise OutputError(f"Cannot make the folder {run.folder}: {error.strerror}.") from error
    try:
        plan = _plan(run, data, chosen, resume, note)
        try:
            record_process(run.process_path)
            run.save_plan(plan)
            with one_thread():
                _Session(run, data, plan).go(progress, should_stop)
        except SpatialGanError as error:
            with suppress(OutputError):
                run.save_status(run.status().model_copy(update={"state": "failed", "message": str(error)}))
            raise
        finally:
            run.process_path.unlink(missing_ok=True)
            run.stop_path.unlink(missing_ok=True)
    finally:
        lock.release()
    return run


def _plan(run: Run, dataset: Dataset, chosen: dict[str, Any], resume: bool, note: str) -> Plan:
    if not resume:
        if any(not path.name.startswith(".") for path in run.folder.iterdir()):
            hint = ", or pass --resume to go on with it" if run.exists else ""
            raise RunError(f"{run.folder} is not empty; choose another folder{hint}.")
        return Plan(
            dataset=dataset.source,
            dataset_fingerprint=dataset.fingerprint,
            settings=TrainSettings.checked(**chosen),
            note=note,
        )
    plan = run.plan()
    if plan.dataset_fingerprint != dataset.fingerprint:
        raise RunError(f"{run.folder} was started on other data ({plan.dataset}), so it cannot be resumed on this.")
    stored = plan.settings.model_dump()
    for key in chosen.keys() - {"steps", "seconds"}:
        if chosen[key] != stored.get(key):
            raise RunError(
                f"{run.folder} was started with {key} = {stored.get(key)}, so it cannot go on with {chosen[key]}."
            )
    if chosen.keys() & {"steps", "seconds"}:
        stored |= {"steps": None, "seconds": None}
    settings = TrainSettings.checked(**stored | chosen)
    state = _saved_state(run)
    if not state and run.model_path.exists() and run.status().state in ("finished", "stopped"):
        raise RunError(f"{run.state_path} is missing, so the run cannot go on; train into another folder.")
    for name, wanted, done in (("steps", settings.steps, "step"), ("seconds", settings.seconds, "seconds")):
        if state and wanted and wanted != getattr(plan.settings, name) and wanted < state[done]:
            raise RunError(
                f"{run.folder} has already trained for {float(state[done]):,.6g} {name}, so it cannot end at "
                f"{wanted:,g}; ask for more, or use one of its snapshots."
            )
    return plan.model_copy(update={"settings": settings})


def _saved_state(run: Run) -> dict[str, torch.Tensor]:
    """Read rather than mapped, since Windows cannot replace a file that is mapped."""
    try:
        state = safetensors.torch.load(run.state_path.read_bytes()) if run.state_path.is_file() else {}
    except safetensors.SafetensorError as error:
        raise _damaged(run, first_line(error)) from error
    if state and not {"step", "seconds"} <= state.keys():
        raise _damaged(run, "it has no step")
    return state


def _damaged(run: Run, cause: str) -> RunError:
    return RunError(f"{run.state_path} is damaged, so the run cannot go on: {cause}.")


def is_snapshot_step(step: int) -> bool:
    """Every 200 steps, and half as often each time the run doubles past 4,000."""
    return step % (SNAPSHOT_EVERY << max(0, (step // 2001).bit_length() - 1)) == 0


class _Session:
    def __init__(self, run: Run, dataset: Dataset, plan: Plan) -> None:
        self.run, self.plan = run, plan
        state, self.earlier_seconds = _saved_state(run), 0.0
        earlier = None
        with suppress(ModelError, OSError):  # the state alone will do where the model was moved or damaged
            earlier = load_native(run.model_path) if state else None
        self.trainer = Trainer(dataset, plan.settings, earlier)
        if state:
            self.earlier_seconds = float(state.pop("seconds"))
            try:
                self.trainer.restore(state)
            except RuntimeError as error:
                raise _damaged(run, first_line(error)) from error
        self.saved_step = self.trainer.step
        run.rewind(self.trainer.step)
        self.started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started

    @property
    def share(self) -> float:
        settings = self.plan.settings
        return (
            self.trainer.step / settings.steps
            if settings.steps
            else self.seconds / (settings.seconds or 1) * (self.trainer.step > 0)
        )

    def go(self, progress: Progress, should_stop: Callable[[], bool]) -> None:
        trainer = self.trainer
        self._report("running")
        recent = defaultdict(list)
        try:
            while self.share < 1 and not (should_stop() or self.run.stop_path.exists()):
                for name, value in trainer.advance().items():
                    if not math.isfinite(value):
                        raise FloatingPointError
                    recent[name].append(value)
                if trainer.step % LOG_EVERY == 0:
                    means = {name: round(float(np.mean(values)), 4) for name, values in recent.items()}
                    self.run.log({"step": trainer.step, "seconds": round(self.seconds, 2), **means})
                    recent.clear()
                    self._report("running")
                    progress(min(self.share, 1), f"Step {trainer.step:,}")
                if trainer.step in EARLY_PROBES:
                    self._probe()
                elif is_snapshot_step(trainer.step):
                    self._save(snapshot=True)
            finished = self.share >= 1
            self._save(snapshot=False)
        except (FloatingPointError, ModelError):
            kept = (
                f"the model is the snapshot of step {self.saved_step}"
                if self.saved_step
                else "there was no snapshot yet"
            )
            self._report("diverged", f"Training diverged at step {trainer.step}; {kept}.")
            return
        self._report("finished" if finished else "stopped")

    def _report(self, state: State, message: str = "") -> None:
        self.run.save_status(Status(state=state, step=self.trainer.step, seconds=self.seconds, message=message))

    def _probe(self) -> None:
        self.run.log({"step": self.trainer.step} | probe(self.trainer.generator(), self.trainer.dataset))

    def _save(self, snapshot: bool) -> None:
        trainer = self.trainer
        if trainer.step == self.saved_step:
            return
        state = trainer.state()
        if not all(tensor.isfinite().all() for name, tensor in state.items() if not name.startswith("guard")):
            raise FloatingPointError
        self._probe()
        content = model_bytes(trainer.generator(note=self.plan.note))
        if snapshot:
            write_whole(self.run.snapshot_path(trainer.step), content)
        write_whole(self.run.model_path, content)
        # Last, so that a run never resumes from beyond its files.
        write_whole(self.run.state_path, safetensors.torch.save(state | {"seconds": torch.tensor(self.seconds)}))
        self.saved_step = trainer.step
