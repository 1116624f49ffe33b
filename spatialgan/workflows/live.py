"""Work that fills in on a thread while a page looks at it. It goes on when the visitor clicks elsewhere."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from spatialgan.records import Progress, no_progress

T = TypeVar("T")
PROGRESS_EVERY = 0.2


class Live(Generic[T]):
    """`work(publish, progress)` publishes results as it has them. It starts when it gets one of the `turns`."""

    def __init__(self, work: Callable[[Callable[[T], None], Progress], None], turns: threading.Semaphore) -> None:
        self.results: list[T] = []
        self.progress = (0.0, "Waiting for other models")
        self.error: Exception | None = None
        self.done = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, args=(work, turns), daemon=True).start()

    def _work(self, work: Callable[[Callable[[T], None], Progress], None], turns: threading.Semaphore) -> None:
        try:
            with turns:
                work(self._publish, self._report)
        except Exception as error:  # raised again for whoever waits
            self.error = error
        with self._changed:
            self.done = True
            self._changed.notify_all()

    def _publish(self, result: T) -> None:
        with self._changed:
            self.results.append(result)
            self._changed.notify_all()

    def _report(self, share: float, doing: str) -> None:
        self.progress = (share, doing)

    def so_far(self, seconds: float = 0.0) -> list[T]:
        """What has been published, after waiting at most this long for the end."""
        with self._changed:
            self._changed.wait_for(lambda: self.done, seconds)
        if self.error:
            raise self.error
        return self.results[:]

    def latest(self, progress: Progress = no_progress, final: bool = True) -> T:
        """Wait for the last result or, unless `final`, for any."""
        while True:
            with self._changed:
                if self._changed.wait_for(lambda: self.done or (self.results and not final), PROGRESS_EVERY):
                    return self.so_far()[-1]
            progress(*self.progress)
