"""Diagnoses that fill in on a thread while a page looks at them. They go on when the visitor clicks elsewhere."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from spatialgan.diagnostics.conditioning import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import NotAGeneratorError, SpatialGanError
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, no_progress
from spatialgan.workflows.examination import Examination, PassedOver
from spatialgan.workflows.triage import Triage

SECONDS_WORTH_WORKERS = 8.0  # they take a few to start, whereas this process has everything loaded
PROGRESS_EVERY = 0.2
MOMENT = 0.5
_TWO_MODELS = threading.Semaphore(2)  # so that a slow one that was clicked away does not hold up the next
_TWO_FOLDERS = threading.Semaphore(2)
_WORKERS = threading.Lock()  # one set of them already uses every core


class LiveDiagnosis:
    def __init__(self, examination: Examination, path: Path, load: Callable[[Path], Sampler]) -> None:
        self._progress = (0.0, "Waiting for other models")
        self._conditioning: Conditioning | None = None
        self._result: Diagnosis | PassedOver | Exception | None = examination.settled(path)
        self._judged, self._done = threading.Event(), threading.Event()
        if self._result:
            self._judged.set()
            self._done.set()
        else:
            threading.Thread(target=self._work, args=(examination, path, load), daemon=True).start()

    def _work(self, examination: Examination, path: Path, load: Callable[[Path], Sampler]) -> None:
        def report(share: float, doing: str) -> None:
            self._progress = (share, doing)

        def judged(conditioning: Conditioning) -> None:
            self._conditioning = conditioning
            self._judged.set()

        try:
            with _TWO_MODELS:
                key = examination.key(path)
                self._result = examination.measure(path, report, load, judged)
                examination.remember(path, key, self._result)
        except Exception as error:  # raised again for whoever waits
            self._result = error
        self._done.set()
        self._judged.set()

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def _wait(self, event: threading.Event, progress: Progress) -> None:
        while not event.wait(PROGRESS_EVERY):
            progress(*self._progress)

    def conditioning(self, progress: Progress = no_progress) -> Conditioning | None:
        """Wait for the verdict alone. None for a broken model."""
        self._wait(self._judged, progress)
        return self.diagnosis().conditioning if self.done else self._conditioning

    def diagnosis(self, progress: Progress = no_progress) -> Diagnosis:
        self._wait(self._done, progress)
        if isinstance(self._result, PassedOver):
            raise NotAGeneratorError(self._result.reason)
        if isinstance(self._result, Exception):
            raise self._result
        assert self._result is not None
        return self._result


class LiveTriage:
    def __init__(self, examination: Examination, paths: Sequence[Path]) -> None:
        settled = {path: examination.settled(path) for path in paths}
        self._results = [result for result in settled.values() if result]
        pending = [path for path, result in settled.items() if not result]
        self.count = len(pending) + len(self.so_far().diagnoses)
        self.problem = ""
        self.done = not pending
        self._first = threading.Event()
        if pending:
            threading.Thread(target=self._work, args=(examination, pending), daemon=True).start()

    def _work(self, examination: Examination, paths: list[Path]) -> None:
        try:
            with _TWO_FOLDERS:
                times: list[float] = []  # the first also pays for reading the data
                while paths and (len(times) < 2 or times[-1] * len(paths) < SECONDS_WORTH_WORKERS):
                    started = time.perf_counter()
                    self._results += examination.each([paths.pop(0)])
                    self._first.set()
                    times.append(time.perf_counter() - started)
            if paths:
                with _WORKERS:
                    for result in examination.each(paths):
                        self._results.append(result)
        except SpatialGanError as error:
            self.problem = str(error)
        finally:
            self.done = True
            self._first.set()

    def so_far(self) -> Triage:
        return Triage.of(self._results[:])

    def wait_for_first(self) -> None:
        """Give the first diagnosis a moment, once, so that a page need not open empty."""
        if not self.so_far().diagnoses:
            self._first.wait(MOMENT)
            self._first.set()
