import numpy as np
import pytest
from irisfast import InputError, RunError
from irisfast.runtime.files import OWNER_FILE, atomic_write, check_replaceable, register_outputs
from irisfast.runtime.resume import Checkpoint, keep_progress
from numpy.testing import assert_equal


def test_atomic_write_after_exception_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_atomic_write_concurrent_writers_first_raises_and_second_wins(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(RunError, match="another process"), atomic_write(path) as first:
        first.write(b"first")
        with atomic_write(path) as second:
            second.write(b"second")
    assert path.read_text() == "second"


def test_register_outputs_file_of_user_or_other_command_raises(tmp_path):
    (tmp_path / "user-file").write_text("")
    register_outputs(tmp_path, "audit", ["report"])
    (tmp_path / "report").write_text("")
    register_outputs(tmp_path, "audit", ["report"])
    for command, name in (("audit", "user-file"), ("evaluate", "report")):
        with pytest.raises(InputError, match="was not written by"):
            register_outputs(tmp_path, command, [name])


def write_text(path, text):
    with atomic_write(path, "w") as file:
        file.write(text)


def test_atomic_write_maximum_name_length_succeeds(tmp_path):
    write_text(tmp_path / ("é" * 127), "text")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["text"]


def test_check_replaceable_symlink_or_file_as_parent_raises(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "link").symlink_to("empty")
    (tmp_path / "dangling").symlink_to("nothing")
    check_replaceable(tmp_path / "empty", lambda _: False, "a report")
    for name, message in {
        "link": "not a report",
        "dangling": "not a report",
        "empty/a/b": "is a file",
    }.items():
        with pytest.raises(InputError, match=message):
            check_replaceable(tmp_path / name, lambda _: False, "a report")


def test_register_outputs_corrupt_owner_file_owns_nothing(tmp_path):
    register_outputs(tmp_path, "audit", ["report"])
    (tmp_path / "report").touch()
    (tmp_path / OWNER_FILE).write_text("{")
    with pytest.raises(InputError, match="was not written by"):
        register_outputs(tmp_path, "audit", ["report"])


def test_checkpoint_load_corrupt_file_returns_exact_arrays_or_none(tmp_path):
    arrays = {"first": np.arange(3), "second": np.ones(2)}
    with keep_progress(tmp_path / "out") as directory:
        checkpoint = Checkpoint(directory, "job")
        checkpoint.save(arrays)
        assert_equal(checkpoint.load(), arrays)
        (path,) = tmp_path.glob(".out.resume/*.npz")
        valid_bytes = path.read_bytes()
        for offset in range(len(valid_bytes)):
            path.write_bytes(
                valid_bytes[:offset] + bytes([valid_bytes[offset] ^ 0x81]) + valid_bytes[offset + 1 :]
            )
            if (loaded := checkpoint.load()) is not None:
                assert_equal(loaded, arrays)
