import errno
import os
import subprocess
import sys
import threading

import pytest
from irisfast import Gallery, RunError, search
from irisfast.io.gallery import file_format
from support.seeded_inputs import make_random_gallery


@pytest.fixture
def gallery_path(tmp_path):
    make_random_gallery(4, 0).save(tmp_path / "a.iris")
    return tmp_path / "a.iris"


def make_raiser(error):
    def raise_error(*args, **kwargs):
        raise error

    return raise_error


@pytest.mark.parametrize(
    ("error", "expected_type", "expected_text"),
    [
        (OSError(errno.ENOMEM, "Cannot allocate memory"), RunError, "^out of memory"),
        (OSError(errno.EIO, "Input/output error"), OSError, "Input/output"),
        (AttributeError("a bug"), AttributeError, "^a bug"),
        (ValueError("a bug"), ValueError, "^a bug"),
    ],
)
def test_gallery_open_other_failure_is_not_damage(
    gallery_path, monkeypatch, error, expected_type, expected_text
):
    monkeypatch.setattr(file_format, "_map_file", make_raiser(error))
    with pytest.raises(expected_type, match=expected_text):
        Gallery.open(gallery_path)


def test_search_thread_cannot_start_raises_run_error(gallery_path, monkeypatch):
    gallery = Gallery.open(gallery_path)
    monkeypatch.setattr(threading.Thread, "start", make_raiser(RuntimeError("can't start new thread")))
    with pytest.raises(RunError, match="out of memory"):
        search(gallery, gallery, device="cpu")


def run_limited(mebibytes, *arguments):
    command = ["sh", "-c", f'ulimit -c 0; ulimit -v {mebibytes << 10}; exec "$@"', "sh", sys.executable]
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    return subprocess.run(
        [*command, *arguments], capture_output=True, text=True, env=environment, timeout=120
    )


@pytest.mark.parametrize("mebibytes", [60, 250, 400, 450, 64_000])
def test_command_under_address_space_limit_succeeds_or_reports_memory(gallery_path, mebibytes):
    output = gallery_path.with_name("out.csv")
    arguments = ["search", gallery_path, gallery_path, "-o", output, "--device=cpu"]
    result = run_limited(mebibytes, "-m", "irisfast", *arguments)
    assert result.returncode == (0 if output.exists() else 1), result.stderr
    assert output.exists() or (mebibytes < 1000 and "error: out of memory" in result.stderr)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("action", "expected_status", "expected_text"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", 1, "a native library crashed"),
        ("sys.exit(3)", 3, ""),
        ("os.kill(os.getppid(), signal.SIGINT) or time.sleep(100)", 130, ""),
        ("os.kill(os.getppid(), signal.SIGKILL) or time.sleep(1000)", -9, ""),
    ],
)
def test_supervised_command_passes_on_status_and_signals(action, expected_status, expected_text):
    script = f"""
import os, signal, sys, time
from irisfast import cli
signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
cli.build_app = lambda: {action}
cli.main()
"""
    result = run_limited(64_000, "-c", script)
    assert result.returncode == expected_status
    assert expected_text in result.stderr


def test_supervised_import_without_room_for_openblas_buffer_reports_memory():
    program = """
import resource
from irisfast.runtime.memory import convert_memory_errors, supervise_limited_process
supervise_limited_process()
import scipy
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (44 << 20),) * 2)
with convert_memory_errors():
    import scipy.linalg
"""
    assert "OutOfMemoryError: out of memory" in run_limited(64_000, "-c", program).stderr
