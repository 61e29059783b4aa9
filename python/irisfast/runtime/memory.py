"""Reports memory exhaustion as one error, whichever library detects it."""

import errno
import mmap
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from irisfast.errors import RunError, get_first_line

# Libraries that have no exception type for a failed allocation, by the messages that they use.
_ALLOCATION_MESSAGES = (
    "can't start new thread",  # CPython
    "can't allocate",  # CPython's locks, and PyTorch
    "failed to map segment",  # the dynamic loader
    "cannot map zero-fill pages",
    "Cannot allocate memory",  # strerror(ENOMEM)
    "Insufficient memory",  # OpenCV
    "bad_alloc",  # C++
    "Failed to launch worker thread",  # Arrow
)
_CRASH_STATUSES = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, 127)  # The loader aborts with 127.
_PR_SET_PDEATHSIG = 1
_OPENBLAS_PACKAGES = ("scipy.linalg", "scipy.special")
_OPENBLAS_LOAD_BYTES = 96 << 20  # the library, its dependencies and its first buffer


class OutOfMemoryError(RunError, MemoryError):
    """An allocation, a mapping or the start of a thread failed."""


class _OpenBlasImportGuard:
    """Fails an import that has no room for SciPy's OpenBLAS, which would retry its allocation for ever."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _OPENBLAS_PACKAGES:
            mmap.mmap(-1, _OPENBLAS_LOAD_BYTES, flags=mmap.MAP_PRIVATE).close()


def find_allocation_failure(error: BaseException | None) -> BaseException | None:
    """Return the innermost exception in the chain of `error` that reports a failed allocation."""
    if error is None:
        return None
    if cause := find_allocation_failure(error.__cause__):
        return cause
    if isinstance(error, OSError) and error.errno is not None:
        return error if error.errno == errno.ENOMEM else None
    # The message of a ValueError, such as InputError, may quote the user's text.
    has_message = not isinstance(error, ValueError) and any(
        text in str(error) for text in _ALLOCATION_MESSAGES
    )
    return error if isinstance(error, MemoryError) or has_message else None


@contextmanager
def convert_memory_errors() -> Iterator[None]:
    """Raise OutOfMemoryError in place of any library's report of a failed allocation."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except Exception as error:
        cause = find_allocation_failure(error)
        if not isinstance(cause, Exception):
            raise
        raise OutOfMemoryError(_format_message(get_first_line(cause))) from error


def get_address_space_limit() -> int | None:
    """Return the lower of `ulimit -v` and `ulimit -d` in bytes, or None if neither is set."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def supervise_limited_process() -> None:
    """Under an address-space limit, continue in a child process, and report its crash as out of memory.

    OpenBLAS and other native libraries crash when an allocation fails while they load, which Python cannot
    catch. Only the child returns. Once NumPy is loaded threads may be running, so nothing is forked.
    """
    if sys.platform != "linux" or "numpy" in sys.modules or get_address_space_limit() is None:
        return
    import ctypes

    # OpenBLAS reserves a buffer for each core as it loads, and raises SIGINT if a thread cannot start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signals = {signal.SIGINT, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # An inherited SIG_IGN would discard the child's status.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    child_pid = os.fork()
    if child_pid == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        sys.meta_path.insert(0, _OpenBlasImportGuard())
        return
    while not (wait_result := os.waitpid(child_pid, os.WNOHANG))[0]:
        signal_info = signal.sigwaitinfo(signals)
        if (
            signal_info.si_signo == signal.SIGINT and signal_info.si_pid
        ):  # A terminal signals the child itself.
            os.kill(child_pid, signal.SIGINT)
    status = os.waitstatus_to_exitcode(wait_result[1])
    if status in _CRASH_STATUSES:
        raise OutOfMemoryError(_format_message("a native library crashed, probably on a failed allocation"))
    sys.exit(status if status >= 0 else 128 - status)


def _format_message(detail: str) -> str:
    limit = get_address_space_limit()
    if limit is None:
        return f"out of memory ({detail}): allow the process more memory, or use fewer threads"
    return (
        f"out of memory ({detail}). The address space is limited to {limit >> 20:,} MiB, which includes "
        "libraries and mapped galleries: raise `ulimit -v` or `ulimit -d`, or use fewer threads"
    )
