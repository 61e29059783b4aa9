"""Submits tasks to a Dask cluster, and raises RunError when the cluster cannot finish them."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from irisfast.errors import InputError, RunError, get_first_line

WORKER_TIMEOUT_VARIABLE = "IRISFAST_WORKER_TIMEOUT"
WORKER_TIMEOUT_SECONDS = 30.0
QUEUED_WORKER_TIMEOUT_SECONDS = 24 * 3600.0  # While the client's cluster manager has requested workers.
POLL_SECONDS = 1.0


class Cluster:
    """A Dask `client` whose failures are RunErrors. An exception of a task itself is raised unchanged."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._worker_timeout = _read_worker_timeout()

    def count_threads(self) -> int:
        with self._convert_connection_errors():
            return sum(self._client.nthreads().values())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._convert_connection_errors():
            return self._client.submit(function, *arguments, pure=False)

    def wait_for_result(self, future: Any) -> Any:
        from distributed import KilledWorker

        last_worker_time = time.monotonic()
        while True:
            with self._convert_connection_errors(), suppress(TimeoutError):
                error = future.exception(timeout=POLL_SECONDS)
                if future.cancelled():
                    raise CancelledError("a task was cancelled")
                if error is None:
                    return future.result()
                break
            if self.count_threads():
                last_worker_time = time.monotonic()
            else:
                self._check_worker_timeout(time.monotonic() - last_worker_time)
        if isinstance(error, KilledWorker):
            raise RunError(
                "Dask workers died repeatedly while running one task: check their logs, and allow each "
                "thread more memory"
            ) from error
        raise error

    def cancel(self, future: Any) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                future.cancel()

    def _check_worker_timeout(self, elapsed_seconds: float) -> None:
        is_queued = bool(getattr(self._client.cluster, "requested", ()))
        timeout = QUEUED_WORKER_TIMEOUT_SECONDS if is_queued else WORKER_TIMEOUT_SECONDS
        if self._worker_timeout is not None:
            timeout = self._worker_timeout
        if elapsed_seconds >= timeout:
            raise RunError(
                f"the Dask cluster has had no workers for {timeout:g} seconds: start some, or set "
                f"{WORKER_TIMEOUT_VARIABLE} to the seconds to wait for queued workers"
            )

    @contextmanager
    def _convert_connection_errors(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError(f"the client is {self._client.status}")
            yield
        except Exception as error:  # A closed client raises plain Exception.
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise RunError(
                f"the connection to the Dask scheduler was lost ({get_first_line(error)}): "
                "restart the cluster, and run the command again"
            ) from error


def _read_worker_timeout() -> float | None:
    text = os.environ.get(WORKER_TIMEOUT_VARIABLE)
    if not text:
        return None
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise InputError(f"{WORKER_TIMEOUT_VARIABLE} must be at least 0 seconds or 'inf', not {text!r}")
