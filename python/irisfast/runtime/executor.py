"""Runs independent tasks on a thread pool or a Dask cluster, and yields their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from irisfast.errors import InputError, RunError, require_integer
from irisfast.runtime.cluster import Cluster
from irisfast.runtime.memory import convert_memory_errors
from irisfast.runtime.resources import count_available_cores

Result = TypeVar("Result")

# Pending tasks per worker: enough that no worker idles behind a slow task, and few enough to bound memory.
TASKS_PER_WORKER = 4

_thread_state = threading.local()


def get_stop_flag() -> np.ndarray:
    """Return a byte that is set to 1 when the calling thread's job is cancelled. Native calls poll it."""
    return getattr(_thread_state, "stop", np.zeros(1, np.uint8))


class Executor:
    """Runs tasks on `threads` local threads (by default one per core), or on a Dask `client`'s workers."""

    def __init__(self, threads: int | None = None, client: Any = None) -> None:
        self.threads = count_available_cores() if threads is None else require_integer(threads, "threads", 1)
        self.client = client
        self._cluster = None if client is None else Cluster(client)

    @property
    def worker_count(self) -> int:
        """The number of tasks that can run concurrently. A cluster may grow while a job runs."""
        return self.threads if self._cluster is None else max(1, self._cluster.count_threads())

    def broadcast(self, value: Any) -> Any:
        """Return a handle to pass to many tasks in place of `value`, so that a cluster receives it once."""
        return value if self._cluster is None else self._cluster.submit(_return_unchanged, value)

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> Generator[Result, None, None]:
        """Yield `function(*task)` for each task, in order. `tasks` is consumed lazily.

        For a cluster, `function` and the tasks must be picklable. Closing the generator cancels the rest.
        """
        if self._cluster is not None:
            cluster = self._cluster
            yield from self._map_in_order(
                function, tasks, cluster.submit, cluster.wait_for_result, cluster.cancel
            )
            return
        stop = np.zeros(1, np.uint8)
        with ThreadPoolExecutor(self.threads, "irisfast", setattr, (_thread_state, "stop", stop)) as pool:
            try:
                yield from self._map_in_order(function, tasks, pool.submit, Future.result, Future.cancel)
            finally:
                stop[0] = 1

    def _map_in_order(
        self,
        function: Callable[..., Result],
        tasks: Iterable[tuple],
        submit: Callable[..., Any],
        wait_for_result: Callable[[Any], Any],
        cancel: Callable[[Any], object],
    ) -> Generator[Result, None, None]:
        pending: deque[Any] = deque()
        max_pending = 1
        try:
            with convert_memory_errors():
                for task_index, task in enumerate(tasks):
                    if task_index % max_pending == 0:
                        max_pending = TASKS_PER_WORKER * self.worker_count
                    pending.append(submit(function, *task))
                    while len(pending) >= max_pending:
                        yield wait_for_result(pending.popleft())
                while pending:
                    yield wait_for_result(pending.popleft())
        finally:
            for future in pending:
                cancel(future)


def connect_to_scheduler(address: str | None) -> Any:
    """Return a Dask client of the scheduler at `address`, or None if `address` is None."""
    if address is None:
        return None
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler requires Dask: install irisfast with its [cluster] extra") from error
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot connect to a Dask scheduler at {address}: {error}") from error


def _return_unchanged(value: Any) -> Any:
    return value
