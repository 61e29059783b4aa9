"""Exclusive locks on output files and directories.

A lock is a filelock lease: a marker file that its holder touches periodically. It does not use `flock`,
which Lustre and NFS may reject or apply to one host only.
"""

import functools
import inspect
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from irisfast.errors import RunError
from irisfast.runtime.files import (
    LOCK_NAME,
    annotate_disk_full_errors,
    check_writable,
    get_hidden_path,
    is_writable,
)
from irisfast.runtime.memory import convert_memory_errors

if TYPE_CHECKING:
    from filelock import SoftFileLease

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

LEASE_SECONDS = 15.0  # A marker from another host expires after this long without a heartbeat.
HEARTBEAT_SECONDS = 0.5
POLL_SECONDS = 0.05
EMPTY_MARKER_TIMEOUT_SECONDS = 2.0
MAX_MARKER_NAME_BYTES = 200  # filelock appends a suffix to the name when it takes a lock over.

_held_locks: set[tuple[int, int, Path]] = set()  # (process ID, thread ID, marker path)


@contextmanager
def lock_output(path: str | Path) -> Iterator[None]:
    """Lock an output file or directory, which need not exist. The lock is re-entrant within a thread.

    Raises RunError if another process or thread holds the lock, and InputError if `path` is not writable.
    The lock of a killed process is taken over: at once on its host, and after LEASE_SECONDS on another.
    """
    path = Path(path)
    with ExitStack() as stack:
        for marker in _get_marker_paths(path):
            key = (os.getpid(), threading.get_ident(), marker)
            if key not in _held_locks:
                stack.enter_context(create_transient_directory(marker.parent))
                stack.enter_context(_hold_lease(marker, path))
                _held_locks.add(key)
                stack.callback(_held_locks.discard, key)
        yield


def lock_arguments(*names: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Decorate a function to hold `lock_output` on each of its path arguments `names` that is not None."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def call_locked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            with ExitStack() as stack:
                for name in names:
                    if arguments.get(name) is not None:
                        stack.enter_context(lock_output(arguments[name]))
                return function(*args, **kwargs)

        return call_locked

    return decorate


@contextmanager
def create_transient_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and on exit remove those that were created and are empty."""
    missing_paths = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in missing_paths:
                path.rmdir()


def _get_marker_paths(path: Path) -> list[Path]:
    """Return the writable marker locations: next to the output, and inside it if it is a directory.

    The first covers an output that does not exist yet. The second covers a read-only parent directory and a
    directory that is mounted under several parents.
    """
    target = Path(os.path.realpath(path))
    markers = [get_hidden_path(target, LOCK_NAME, MAX_MARKER_NAME_BYTES)]
    if target.is_dir():
        markers.append(target / LOCK_NAME)
    elif path.is_symlink():  # An atomic write replaces the link, and not its target.
        markers.append(get_hidden_path(path.parent.resolve() / path.name, LOCK_NAME, MAX_MARKER_NAME_BYTES))
    writable_markers = [marker for marker in markers if is_writable(marker.parent)]
    if not writable_markers:
        check_writable(markers[-1].parent)
    return writable_markers


@contextmanager
def _hold_lease(marker: Path, output: Path) -> Iterator[None]:
    lease = _create_lease(marker)
    try:
        with convert_memory_errors(), annotate_disk_full_errors(output):
            _acquire_lease(lease, output)
        yield
        if lease.compromise is not None and lease.compromise.reason == "owner-changed":
            raise RunError(
                f"another process took over {output} while this one was suspended: run the command again"
            )
    finally:
        lease.release()


def _create_lease(marker: Path) -> "SoftFileLease":
    from filelock import SoftFileLease  # Commands that only read do not pay for the import.

    return SoftFileLease(
        marker,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=HEARTBEAT_SECONDS,
        thread_local=False,
    )


def _acquire_lease(lease: "SoftFileLease", output: Path) -> None:
    """Acquire `lease`, or raise RunError as soon as its holder is known to be alive."""
    from filelock import Timeout

    marker = Path(lease.lock_file)
    start_time = time.monotonic()
    heartbeat_times = set()
    while True:
        with suppress(Timeout):
            lease.acquire(timeout=POLL_SECONDS, poll_interval=POLL_SECONDS / 2)
            return
        owner = lease.owner
        elapsed_seconds = time.monotonic() - start_time
        if owner is not None:
            # Opening the marker bypasses NFS's attribute cache.
            with suppress(FileNotFoundError), marker.open("rb") as file:
                heartbeat_times.add(os.fstat(file.fileno()).st_mtime_ns)
            # filelock has already removed the marker of a dead process on this host.
            is_alive_locally = owner.hostname == _get_host_id() and not _is_zombie(owner.pid)
            if is_alive_locally or len(heartbeat_times) > 1:
                raise RunError(
                    f"{output} is locked: another process or thread (PID {owner.pid} on "
                    f"{owner.hostname.partition('?')[0]}) is writing it. "
                    "Wait for it to finish, or choose another output"
                )
        elif elapsed_seconds > EMPTY_MARKER_TIMEOUT_SECONDS:
            _invalidate_empty_marker(marker)
        if elapsed_seconds > 2 * LEASE_SECONDS:
            raise RunError(
                f"{output} is locked by a stale marker that could not be removed: "
                f"delete {marker}, or choose another output"
            )


def _invalidate_empty_marker(marker: Path) -> None:
    """Let filelock take over an empty marker, which a power failure or a kill during acquisition leaves.

    filelock never expires an empty marker, but it does expire a malformed one. Deleting the marker instead
    could delete one that another process has just created.
    """
    with suppress(OSError), marker.open("r+b") as file:
        if not file.read(1):
            file.write(b"stale\n")


def _is_zombie(pid: int) -> bool:
    """Return whether `pid` was killed but not yet reaped, which filelock counts as alive."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
    return False


@functools.cache
def _get_host_id() -> str | None:
    """Return the host name as filelock records it, which includes the PID namespace."""
    with TemporaryDirectory() as directory:
        lease = _create_lease(Path(directory) / LOCK_NAME)
        with lease:
            return None if lease.owner is None else lease.owner.hostname
