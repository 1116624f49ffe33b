"""Running an external file in a child process, under limits on time and memory."""

import os
import subprocess
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from spatialgan import limits
from spatialgan.children import child_command
from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import About, Runner
from spatialgan.models.adapters.worker import receive, send
from spatialgan.models.card import Card

CELLS_PER_CALL = 2**20


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            assert pipe
            pipe.close()


class Sandbox:
    def __init__(self, path: Path, factory: str | None = None) -> None:
        command, environment = child_command("spatialgan.models.adapters.worker")
        threads = int(os.environ.get("OMP_NUM_THREADS") or min(8, os.cpu_count() or 1))
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        self.close = weakref.finalize(self, _end, self._process)
        self._lock = threading.Lock()
        self._stopped = "The model crashed the process that ran it."
        try:
            self.about = About(
                **self._ask({"open": str(path.absolute()), "factory": factory, "threads": threads})[0]["about"]
            )
        except ModelError:
            self.close()
            raise

    def _watch(self, answered: threading.Event) -> None:
        deadline = time.monotonic() + limits.MODEL_CALL_SECONDS
        with suppress(psutil.Error):
            while not answered.wait(0.05):
                if time.monotonic() > deadline:
                    self._stopped = (
                        f"The model took more than {limits.MODEL_CALL_SECONDS:g} s for one call and was stopped."
                    )
                elif psutil.Process(self._process.pid).memory_info().rss > limits.MODEL_MEMORY_BYTES:
                    self._stopped = (
                        f"The model needed more than {limits.MODEL_MEMORY_BYTES / 2**30:g} GiB and was stopped."
                    )
                else:
                    continue
                self._process.kill()

    def _ask(self, request: dict[str, Any], cells: np.ndarray | None = None) -> tuple[dict[str, Any], np.ndarray]:
        assert self._process.stdin and self._process.stdout
        with self._lock:
            answered = threading.Event()
            threading.Thread(target=self._watch, args=(answered,), daemon=True).start()
            try:
                send(self._process.stdin, request, cells)
                reply, output = receive(self._process.stdout)
            except (EOFError, OSError, ValueError):
                raise ModelError(self._stopped) from None
            finally:
                answered.set()
        if "error" in reply:
            raise (NotAGeneratorError if reply["passed_over"] else ModelError)(reply["error"])
        return reply, output

    def bind(self, card: Card) -> tuple[Runner, list[str]]:
        bound, _ = self._ask({"card": card.model_dump()})

        def run(condition: np.ndarray, seed: int, draws: int) -> np.ndarray:
            size = max(1, CELLS_PER_CALL // (draws * card.tile**2))
            parts = [
                self._ask(
                    {"runner": bound["runner"], "seed": (seed + 7919 * start) % 2**32, "draws": draws},
                    condition[start : start + size],
                )[1]
                for start in range(0, len(condition), size)
            ]
            return np.concatenate(parts, 1)

        return run, bound["assumed"]


@dataclass(frozen=True)
class ExternalNetwork:
    runner: Callable[[np.ndarray, int, int], np.ndarray]
    margin: int = 0

    def run(self, condition: np.ndarray, seed: int, draws: int, margin: int = 0) -> np.ndarray:
        return self.runner(condition, seed, draws)
