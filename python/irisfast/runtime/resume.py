"""Checkpoints, from which an interrupted command resumes.

A command wraps its work in `keep_progress(output)`. Each long job inside the block then has a `Checkpoint`,
keyed by everything that its result depends on, so that a job with changed inputs or settings restarts.
"""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from irisfast import __version__
from irisfast.errors import InputError
from irisfast.runtime.array_files import read_npz
from irisfast.runtime.files import atomic_write, create_private_directory, get_hidden_path, is_writable
from irisfast.runtime.locks import lock_output

logger = logging.getLogger(__name__)

MIN_SAVE_INTERVAL_SECONDS = 2.0
MAX_SAVE_TIME_FRACTION = 0.02
MIN_RETAINED_WORK_SECONDS = 60.0

_ARRAY_COUNT_KEY = "array_count"  # A zip file has a checksum for each member, but none for the member list.
_checkpoint_directory: ContextVar[Path | None] = ContextVar("irisfast_checkpoint_directory", default=None)


@contextmanager
def keep_progress(output: str | Path) -> Iterator[Path]:
    """Lock `output`, and yield a hidden private directory that holds checkpoints until the block ends.

    After Ctrl-C or an exception the checkpoints are removed too, unless the block ran for over a minute or
    they come from an earlier run.
    """
    target = Path(output).resolve()
    directory = get_hidden_path(target, ".resume")
    if target.is_dir() and not is_writable(target.parent):
        directory = target / ".irisfast.resume"
    with lock_output(output), _use_checkpoint_directory(directory):
        yield directory


@contextmanager
def _use_checkpoint_directory(directory: Path) -> Iterator[None]:
    is_resumed = directory.exists()
    start_time = time.monotonic()
    owner_pid = os.getpid()
    should_retain = False
    token = _checkpoint_directory.set(directory)
    try:
        yield
    except BaseException:
        should_retain = is_resumed or time.monotonic() - start_time > MIN_RETAINED_WORK_SECONDS
        raise
    finally:
        _checkpoint_directory.reset(token)
        if os.getpid() == owner_pid:  # A forked child that calls sys.exit also leaves the block.
            if not should_retain:
                shutil.rmtree(directory, ignore_errors=True)
            elif directory.exists():
                logger.warning("checkpoints are kept in %s: run the same command again to resume", directory)


def get_checkpoint_directory() -> Path | None:
    """Return the directory of the enclosing `keep_progress` block. Only `ExecutionOptions` calls this."""
    return _checkpoint_directory.get()


class Checkpoint:
    """The saved arrays of one job, in one or more numbered parts. Without a `directory` it saves nothing.

    `fingerprint` is any value whose repr identifies the job's inputs and settings.
    """

    def __init__(self, directory: Path | None, fingerprint: object) -> None:
        self._directory = directory
        self._key = hashlib.sha256(repr((__version__, fingerprint)).encode()).hexdigest()[:32]
        self._next_save_time = time.monotonic() + MIN_SAVE_INTERVAL_SECONDS

    @property
    def is_due(self) -> bool:
        """Whether the save interval has elapsed since the last save."""
        return self._directory is not None and time.monotonic() >= self._next_save_time

    def load(self, part: int = 0) -> dict[str, np.ndarray] | None:
        """Return the saved arrays of `part`, or None if its file is missing or corrupt."""
        if self._directory is None:
            return None
        try:
            arrays = read_npz(self._directory / f"{self._key}-{part}.npz")
        except (FileNotFoundError, InputError):
            return None
        return arrays if arrays.pop(_ARRAY_COUNT_KEY, None) == len(arrays) else None

    def save(self, arrays: Mapping[str, np.ndarray], part: int = 0) -> None:
        if self._directory is None:
            return
        start_time = time.monotonic()
        path = create_private_directory(self._directory) / f"{self._key}-{part}.npz"
        with atomic_write(path, private=True) as file:
            np.savez(file, **arrays, **{_ARRAY_COUNT_KEY: len(arrays)})  # type: ignore[arg-type]
        now = time.monotonic()
        interval = max(MIN_SAVE_INTERVAL_SECONDS, (now - start_time) / MAX_SAVE_TIME_FRACTION)
        self._next_save_time = now + interval
