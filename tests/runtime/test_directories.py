import json
import shutil

import pytest
from irisfast import InputError, RunError
from irisfast.runtime.directories import atomic_directory


def write_files(directory, names, text):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def publish_files(directory, names, text, command="utility"):
    with atomic_directory(directory, command, "report.json") as staging_directory:
        write_files(staging_directory, ["report.json", *names], text)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".irisfast")
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_atomic_directory_over_earlier_output_removes_only_its_stale_files(tmp_path):
    publish_files(tmp_path, ["a/1", "b/c/2"], "old")
    write_files(tmp_path, ["a/notes"], "user")
    publish_files(tmp_path, ["a/3"], "new")
    assert read_files(tmp_path) == {"report.json": "new", "a/3": "new", "a/notes": "user"}
    assert not (tmp_path / "b").exists()
    write_files(tmp_path, ["a/1"], "user")
    with pytest.raises(InputError, match="a/1 was not written by"):
        publish_files(tmp_path, ["a/1"], "newer")
    assert read_files(tmp_path) == {"report.json": "new", "a/3": "new", "a/notes": "user", "a/1": "user"}


def test_atomic_directory_over_released_report_removes_listed_files_and_keeps_split(tmp_path):
    directory = tmp_path / "out"
    write_files(directory, ["report.json", "plots/old.svg", "train.csv", "../outside"], "old")
    owners = dict.fromkeys(["report.json", "plots", "train.csv"], "utility")
    (directory / ".irisfast").write_text(json.dumps(owners))
    (directory / ".report.files").write_text("report.json\nplots/old.svg\n../outside")
    publish_files(directory, ["plots/new.svg"], "new")
    assert read_files(directory) == {"report.json": "new", "plots/new.svg": "new", "train.csv": "old"}
    assert (tmp_path / "outside").exists()


def test_atomic_directory_after_error_changes_nothing(tmp_path):
    publish_files(tmp_path / "earlier", [], "old")
    for name in ("earlier", "new/directory"):
        with pytest.raises(KeyError), atomic_directory(tmp_path / name, "utility", "report.json") as staged:
            write_files(staged, ["report.json"], "new")
            raise KeyError
    assert read_files(tmp_path) == {"earlier/report.json": "old"}
    assert not (tmp_path / "new").exists()


def test_atomic_directory_deleted_while_staging_raises_and_publishes_nothing(tmp_path):
    directory = tmp_path / "out"
    with (
        pytest.raises(RunError, match="was deleted while"),
        atomic_directory(directory, "utility", "report.json") as staging_directory,
    ):
        write_files(staging_directory, ["first"], "new")
        shutil.rmtree(directory)
        write_files(staging_directory, ["second", "report.json"], "new")
    assert read_files(tmp_path) == {}


def test_atomic_directory_superseded_writer_leaves_the_new_writers_files_intact(tmp_path):
    """The lock is re-entrant, so a second block behaves like a process that took over an expired lease."""
    superseded_block = atomic_directory(tmp_path, "utility", "report.json")
    superseded_directory = superseded_block.__enter__()
    with atomic_directory(tmp_path, "utility", "report.json") as staging_directory:
        write_files(staging_directory, ["report.json"], "new")
        write_files(superseded_directory, ["report.json", "other"], "superseded")
        with pytest.raises(RunError, match="was deleted while"):
            superseded_block.__exit__(None, None, None)
    assert read_files(tmp_path) == {"report.json": "new"}
