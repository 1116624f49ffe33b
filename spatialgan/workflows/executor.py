"""The one place where jobs fan out: to local processes, or to a Dask cluster."""

import ctypes
import platform
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeVar

import loky

from spatialgan.data.dataset import Dataset
from spatialgan.errors import RunError, first_line

T = TypeVar("T")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# glibc would hand each window's arrays back to the system, and faulting them in again costs as much as the arithmetic.
MMAP_BYTES, TRIM_BYTES = 32 * 2**20, 128 * 2**20
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(MMAP_BYTES), "MALLOC_TRIM_THRESHOLD_": str(TRIM_BYTES)}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
MOST_LOCAL_WORKERS = 8
RESTARTS = 2
STARTING_SECONDS = 3.0  # about what a worker spends on its imports and on reading the data


def _keep_memory() -> None:
    """The same for a process that already runs. Dask starts its workers with the opposite setting."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((M_MMAP_THRESHOLD, MMAP_BYTES), (M_TRIM_THRESHOLD, TRIM_BYTES)):
            ctypes.CDLL(None).mallopt(setting, value)


@lru_cache(maxsize=2)
def shared(dataset: Dataset) -> Dataset:
    """The first equal data set that this worker saw, whose cells are already read."""
    return dataset


@dataclass(frozen=True)
class Workers:
    """`count` local processes (by default one a core), or the Dask cluster at `scheduler`."""

    count: int | None = None  # of local processes; by default, as many as pay off
    scheduler: str | None = None  # the address of a Dask cluster to use instead

    def run(
        self, function: Callable[..., T], jobs: Sequence[tuple], ordered: bool = False, seconds_each: float = 0.0
    ) -> Iterator[tuple[int, T]]:
        """Yield each job's position and result, as they finish unless `ordered`. A dead worker's jobs are run again.

        Jobs run in this process until workers are worth starting. `seconds_each` is a guess at one job's time, for
        callers that have one; the jobs done here then correct it.
        """
        left = dict(enumerate(jobs))
        for index, job in enumerate(jobs):
            if self._worth_starting(len(left), seconds_each):
                yield from self._spread(function, left, ordered)
                return
            started = perf_counter()
            result = function(*job)
            seconds = perf_counter() - started
            if index or seconds > 2 * STARTING_SECONDS:  # the first job also pays for imports
                seconds_each = seconds
            del left[index]
            yield index, result

    def _processes(self, jobs: int) -> int:
        return min(self.count or min(loky.cpu_count(), MOST_LOCAL_WORKERS), jobs)

    def _worth_starting(self, jobs: int, seconds_each: float) -> bool:
        """Workers that were asked for always are; others, when they would save more time than they take to start."""
        processes = self._processes(jobs)
        saved = jobs * seconds_each * (1 - 1 / processes)
        return bool(self.scheduler) or (processes > 1 and (bool(self.count) or saved > STARTING_SECONDS))

    def _spread(self, function: Callable[..., T], left: dict[int, tuple], ordered: bool) -> Iterator[tuple[int, T]]:
        for _ in range(RESTARTS + 1):
            try:
                with self._executor(self._processes(len(left))) as (executor, slots):
                    for index, result in _drain(executor, function, dict(left), 2 * slots, ordered):
                        del left[index]
                        yield index, result
                return
            except BrokenExecutor:
                continue
        raise RunError("Worker processes keep dying, most likely for lack of memory; try --workers 1.")

    @contextmanager
    def _executor(self, count: int) -> Iterator[tuple[Executor, int]]:
        if not self.scheduler:
            pool = loky.ProcessPoolExecutor(count, env=ONE_THREAD | KEEP_MEMORY)
            try:
                yield pool, count
            finally:
                pool.shutdown(kill_workers=True)
            return
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise RunError("A scheduler needs Dask; install spatialgan with its 'dask' extra.") from None
        try:
            client = Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(f"There is no Dask scheduler at {self.scheduler}: {first_line(error)}.") from error
        with client:
            client.run(_keep_memory, on_error="ignore")
            try:
                yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
            except KilledWorker as error:
                raise BrokenExecutor from error


def _drain(
    executor: Executor, function: Callable[..., T], jobs: dict[int, tuple], ahead: int, ordered: bool
) -> Iterator[tuple[int, T]]:
    """Only a few jobs are in flight, so finished windows never pile up in memory."""
    waiting = deque(jobs.items())
    running: dict[Future[Any], int] = {}
    while waiting or running:
        while waiting and len(running) < ahead:
            index, job = waiting.popleft()
            running[executor.submit(function, *job)] = index
        done = next(iter(running if ordered else wait(running, return_when=FIRST_COMPLETED).done))
        yield running.pop(done), done.result()
