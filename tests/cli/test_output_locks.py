"""Each command runs in a second process while this one holds the lock of its output."""

import errno
import fcntl
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from irisfast import RunError
from irisfast.runtime.locks import lock_output
from irisfast.simulation.sets import write_simulated_set
from support.interruption import run_in_child
from support.seeded_inputs import make_random_gallery

# Each command and its locked output. The lock is taken before any input is read, so none need be valid.
COMMANDS = {
    "simulate -o out": "out",
    "simulate -o other --truth out": "out",
    "encode eyes -o out.iris": "out.iris",
    "encode eyes -o other.iris --export out": "out",
    "inspect eyes -o out": "out",
    "quality eyes -o out.csv": "out.csv",
    "search eyes eyes -o out.csv": "out.csv",
    "dedupe eyes -o out.csv": "out.csv",
    "convert eyes.jsonl out.iris": "out.iris",
    "convert eyes.iris out.jsonl": "out.jsonl",
    "evaluate eyes -o out": "out",
    "audit eyes --real real -o out": "out",
    "detect run eyes -o out.csv": "out.csv",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_command_with_locked_output_exits_with_1_and_writes_nothing(tmp_path, command):
    input_directories = {tmp_path / "eyes", tmp_path / "real"}
    for directory in input_directories:
        directory.mkdir()
    with lock_output(tmp_path / COMMANDS[command]):
        result = run_in_child(command.split(), tmp_path)
    assert result.status == 1
    assert f"{COMMANDS[command]} is locked" in result.stderr
    assert set(tmp_path.rglob("*")) == input_directories


def call_while_locked(output, function, /, *args, **kwargs):
    with lock_output(output), ThreadPoolExecutor(1) as pool:
        pool.submit(function, *args, **kwargs).result()


def test_gallery_save_without_flock_locks_and_saves(tmp_path, monkeypatch):
    def reject_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", reject_flock)
    gallery = make_random_gallery(2, 0)
    path = tmp_path / "a.iris"
    with pytest.raises(RunError, match="is locked"):
        call_while_locked(path, gallery.save, path)
    gallery.save(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["generate", "translate", "split_set", "pad_utility", "recognition_utility"])
def test_torch_writer_with_locked_output_raises(tmp_path, name):
    pytest.importorskip("accelerate")
    from irisfast import experiments, training

    arguments = {
        "generate": {"run": "run", "identities": 1},
        "translate": {"run": "run", "images": "eyes"},
        "split_set": {"images": "eyes"},
    }.get(name, {"real": "eyes", "synthetic": "eyes", "sources": []})
    function = getattr(training, name, None) or getattr(experiments, name)
    with pytest.raises(RunError, match="is locked"):
        call_while_locked(tmp_path / "out", function, output=tmp_path / "out", **arguments)


def test_encode_gallery_inside_new_export_directory_keeps_it_private(tmp_path):
    write_simulated_set(tmp_path / "eyes", 1, 1)
    assert run_in_child(["encode", "eyes", "-o", "out/eyes.iris", "--export", "out"], tmp_path).status == 0
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o700
