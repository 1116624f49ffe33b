"""Running an external file in a child process, under limits on time and memory."""

import os
import subprocess
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from spatialgan import limits
from spatialgan.children import child_command
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import About, Binding
from spatialgan.models.adapters.worker import receive, send
from spatialgan.models.card import Card
from spatialgan.models.files import model_hash

CELLS_PER_CALL = 2**20
WATCH_SECONDS = 0.05
SPARE_SECONDS = 30.0  # a process that no other file has wanted by then ends
READINGS = 3  # of a file that keeps changing


class _Child:
    """One worker process, and the thread that stops it past its limits."""

    def __init__(self) -> None:
        command, environment = child_command("spatialgan.models.adapters.worker")
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        self.parent = os.getpid()
        self.lock = threading.Lock()
        self.stopped = "The model crashed the process that ran it."
        self.heard: float | None = None  # when it last showed life, while it owes a reply
        self.spare_since = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            while self.process.poll() is None:
                time.sleep(WATCH_SECONDS)
                if (heard := self.heard) is None:
                    if self in _spare and time.monotonic() > self.spare_since + SPARE_SECONDS:
                        with suppress(ValueError):  # it was taken meanwhile
                            _spare.remove(self)
                            self.end()
                elif time.monotonic() > heard + limits.MODEL_CALL_SECONDS:
                    self._stop(f"took more than {limits.MODEL_CALL_SECONDS:g} s for one call")
                elif process.memory_info().rss > limits.MODEL_MEMORY_BYTES:
                    self._stop(f"needed more than {limits.MODEL_MEMORY_BYTES / 2**30:g} GiB")

    def _stop(self, reason: str) -> None:
        self.stopped = f"The model {reason} and was stopped."
        self.process.kill()

    def ask(self, request: dict[str, Any], cells: np.ndarray | None = None) -> tuple[dict[str, Any], np.ndarray]:
        assert self.process.stdin and self.process.stdout
        with self.lock:
            try:
                self.heard = time.monotonic()
                send(self.process.stdin, request, cells)
                while "busy" in (answer := receive(self.process.stdout))[0]:
                    self.heard = time.monotonic()
            except BaseException as error:
                self.end()  # after an interrupt too, or the next request would get this one's reply
                if isinstance(error, EOFError | OSError | ValueError):
                    raise ModelError(self.stopped) from None
                raise
            finally:
                self.heard = None
        if "error" in answer[0]:
            raise (NotAGeneratorError if answer[0]["passed_over"] else ModelError)(answer[0]["error"])
        return answer

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()

    def release(self, reusable: bool) -> None:
        """Starting a process costs more than diagnosing a small model, so one is kept for the next file."""
        if self.parent != os.getpid():
            return
        if reusable and not _spare and self.process.poll() is None:
            with suppress(OSError):
                assert self.process.stdin
                send(self.process.stdin, {})
                self.spare_since = time.monotonic()
                _spare.append(self)
                return
        self.end()


_spare: deque[_Child] = deque()


def _child(fresh: bool) -> _Child:
    with suppress(IndexError):
        if not fresh and (child := _spare.pop()).parent == os.getpid() and child.process.poll() is None:
            return child
    return _Child()


class Sandbox:
    """One open file. The child holds a copy of its weights, so saving it again changes nothing."""

    def __init__(self, path: Path, factory: str | None = None) -> None:
        # A factory's code may have been edited since it was imported.
        self._child = _child(fresh=bool(factory))
        self._release = weakref.finalize(self, self._child.release, reusable=not factory)
        threads = int(os.environ.get("OMP_NUM_THREADS") or min(8, os.cpu_count() or 1))
        try:
            self.about, self.fingerprint = self._open(path, {"factory": factory, "threads": threads})
        except ModelError:
            self.close()
            raise

    def close(self) -> None:
        self._release()

    def _open(self, path: Path, options: dict[str, Any]) -> tuple[About, str]:
        for _ in range(READINGS):
            before = model_hash(path)
            about, _ = self.ask({"open": str(path.absolute())} | options)
            if model_hash(path) == before:
                return About(**about), before
        raise ModelError(f"{path.name} is still being written; try again when it is saved.")

    def ask(self, request: dict[str, Any], cells: np.ndarray | None = None) -> tuple[dict[str, Any], np.ndarray]:
        if not self._release.alive:
            raise ModelError("The model has been closed.")
        return self._child.ask(request, cells)

    def bind(self, card: Card) -> "SandboxRunner":
        text = card.model_dump_json()
        return SandboxRunner(self, text, Binding(**self.ask({"card": text})[0]))


@dataclass(frozen=True)
class SandboxRunner:
    """Each request carries its card, so the child keeps nothing that it cannot make again."""

    sandbox: Sandbox
    card: str
    binding: Binding

    def run(self, condition: np.ndarray, seed: int, draws: int) -> np.ndarray:
        size = max(1, CELLS_PER_CALL // (draws * condition[0, 0].size))
        parts = [
            self.sandbox.ask(
                {"card": self.card, "seed": (int(seed) + 7919 * start) % 2**32, "draws": int(draws)},
                condition[start : start + size],
            )[1]
            for start in range(0, len(condition), size)
        ]
        return np.concatenate(parts, 1) if len(parts) > 1 else parts[0]
