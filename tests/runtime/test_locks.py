import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from irisfast import RunError
from irisfast.runtime import locks
from irisfast.runtime.locks import lock_output
from irisfast.runtime.resume import keep_progress

HOLDER_SCRIPT = """
import errno, fcntl, socket, sys
from irisfast.runtime import locks

def reject_flock(*arguments):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = fcntl.lockf = reject_flock
path, host_name, lease_seconds = sys.argv[1:]
locks.LEASE_SECONDS = float(lease_seconds)
if host_name:
    socket.gethostname = lambda: host_name
with locks.lock_output(path):
    print("locked", flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_holder(path, host_name=""):
    """Yield a process that holds the lock of `path` on a file system without flock."""
    command = [sys.executable, "-c", HOLDER_SCRIPT, path, host_name, str(locks.LEASE_SECONDS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"locked\n"
            yield process
        finally:
            process.kill()


def acquire_and_release(path):
    with lock_output(path):
        pass


@pytest.mark.parametrize("host_name", ["", "node2"])
def test_lock_output_held_by_live_process_raises(tmp_path, host_name):
    with start_holder(tmp_path / "out", host_name) as process:
        with pytest.raises(RunError, match=f"out is locked.*PID {process.pid} on {host_name}"):
            acquire_and_release(tmp_path / "out")
        acquire_and_release(tmp_path / "other")


def test_lock_output_held_by_suspended_local_process_raises(tmp_path):
    with start_holder(tmp_path / "out") as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(RunError, match="is locked"):
            acquire_and_release(tmp_path / "out")


@pytest.mark.parametrize("host_name", ["", "node2"])
def test_lock_output_after_holder_is_killed_takes_over(tmp_path, monkeypatch, host_name):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.8)
    (tmp_path / "out").mkdir()
    with start_holder(tmp_path / "out", host_name) as process:
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # A zombie holds no lock either.
        acquire_and_release(tmp_path / "out")
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


@pytest.mark.parametrize("spelling", ["out", "link", "out/../out", "link/."])
def test_lock_output_other_spelling_is_reentrant_and_excludes_other_threads(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("out")
    with lock_output(tmp_path / "out"), ThreadPoolExecutor(1) as pool:
        acquire_and_release(spelling)
        with pytest.raises(RunError, match="is locked"):
            pool.submit(acquire_and_release, spelling).result()


def test_lock_output_without_writes_leaves_nothing(tmp_path):
    acquire_and_release(tmp_path / "a" / "b" / ("é" * 127))
    assert not list(tmp_path.iterdir())


def test_keep_progress_on_locked_output_keeps_the_holders_checkpoints(tmp_path):
    checkpoint = tmp_path / ".out.resume" / "block.npz"
    checkpoint.parent.mkdir()
    checkpoint.touch()
    with start_holder(tmp_path / "out"), pytest.raises(RunError), keep_progress(tmp_path / "out"):
        pass
    assert checkpoint.exists()


def test_lock_output_empty_marker_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "EMPTY_MARKER_TIMEOUT_SECONDS", 0)
    (tmp_path / ".out.irisfast-lock").touch()
    acquire_and_release(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_lock_output_unremovable_marker_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)
    monkeypatch.setattr(locks, "_invalidate_empty_marker", lambda marker: None)  # as for another user's file
    (tmp_path / ".out.irisfast-lock").touch()
    with pytest.raises(RunError, match=r"delete .*/\.out\.irisfast-lock"):
        acquire_and_release(tmp_path / "out")


def test_lock_output_long_name_of_killed_holder_is_taken_over(tmp_path):
    path = tmp_path / ("a" * 240)
    with start_holder(path):
        pass
    acquire_and_release(path)
    assert not list(tmp_path.iterdir())


def test_keep_progress_forked_child_exits_parent_keeps_lock_and_checkpoints(tmp_path):
    script = """
import os, sys
from irisfast.runtime.resume import keep_progress
with keep_progress("out") as directory:
    directory.mkdir()
    if os.fork() == 0:
        sys.exit()
    os.wait()
    print(*sorted(os.listdir()))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == [".out.irisfast-lock", ".out.resume"], result.stderr


@pytest.mark.parametrize("is_resumed", [False, True])
def test_keep_progress_early_error_retains_only_checkpoints_of_an_earlier_run(tmp_path, caplog, is_resumed):
    if is_resumed:
        (tmp_path / ".out.resume").mkdir()
    with pytest.raises(KeyError), keep_progress(tmp_path / "out") as directory:
        directory.mkdir(exist_ok=True)
        raise KeyError
    assert directory.exists() == is_resumed
    assert (f"kept in {directory}" in caplog.text) == is_resumed
