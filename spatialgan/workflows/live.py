"""A triage that fills in on a thread while a page looks at it."""

import threading
from collections.abc import Sequence
from pathlib import Path

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import SpatialGanError
from spatialgan.workflows.triage import Examination, PassedOver, Triage

_ONE_AT_A_TIME = threading.Lock()  # each triage already uses every core


class LiveTriage:
    def __init__(self, examination: Examination, paths: Sequence[Path]) -> None:
        self.count = len(paths)
        self.problem = ""
        self._results: list[Diagnosis | PassedOver] = []
        pending = []
        for path in paths:
            if known := examination.settled(path):
                self._results.append(known)
            else:
                pending.append(path)
        self.done = not pending
        if pending:
            threading.Thread(target=self._work, args=(examination, pending), daemon=True).start()

    def _work(self, examination: Examination, paths: Sequence[Path]) -> None:
        try:
            with _ONE_AT_A_TIME:
                for result in examination.each(paths):
                    self._results.append(result)
        except SpatialGanError as error:
            self.problem = str(error)
        finally:
            self.done = True

    @property
    def arrived(self) -> int:
        return len(self._results)

    def so_far(self) -> Triage:
        return Triage.of(self._results[:])
