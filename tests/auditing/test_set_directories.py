"""A report or a kept set may not be written inside an audited set."""

import irisfast
import pytest
from irisfast.io.formats.images import write_png
from support.commands import run_cli
from support.files import read_tree


@pytest.fixture
def workspace(tmp_path, render_impostor, monkeypatch):
    """The working directory. It holds the set `synthetic`, the set `other`, and a link out of the first."""
    for eye, name in enumerate(["synthetic/a/0.png", "synthetic/b/0.png", "other/a/0.png"]):
        write_png(tmp_path / name, render_impostor(eye))
    for name in ("list.csv", "manifest.csv"):
        (tmp_path / name).write_text("path\nsynthetic/a/0.png\nsynthetic/b/0.png\n")
    (tmp_path / "synthetic/manifest.csv").write_text("path\na/0.png\n")
    (tmp_path / "outside").mkdir()
    (tmp_path / "synthetic/link").symlink_to(tmp_path / "outside")
    (tmp_path / "alias").symlink_to(tmp_path / "synthetic")
    irisfast.encode(tmp_path / "synthetic").save(tmp_path / "set.iris")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        "synthetic -o synthetic",
        "synthetic -o synthetic/a/report",
        "synthetic -o alias/report",
        "alias -o synthetic/report",
        "synthetic -o synthetic/link/report",
        "synthetic/manifest.csv -o synthetic/report",
        "list.csv -o synthetic/report",
        "set.iris -o synthetic/report",
        "other synthetic -o synthetic/report",
        "other --real other --real synthetic -o synthetic/report",
        "other --real other --holdout synthetic -o synthetic/report",
        "synthetic --real other -o report --keep synthetic/kept",
        "list.csv --real other -o report --keep synthetic/kept",
        "synthetic --real other -o kept/report --keep kept",
    ],
)
def test_audit_command_with_output_inside_set_exits_2_and_writes_nothing(workspace, arguments, capsys):
    files = read_tree(workspace)
    assert run_cli("audit", *arguments.split()) == 2
    assert ("apart from" if "--keep" in arguments else "inside the set") in capsys.readouterr().err
    assert read_tree(workspace) == files


@pytest.mark.parametrize(
    "source", ["synthetic", "list.csv", "set.iris", ["synthetic/a/0.png", "synthetic/b/0.png"]], ids=str
)
def test_write_audit_inside_set_raises_input_error(workspace, source):
    with pytest.raises(irisfast.InputError, match="inside the set"):
        irisfast.write_audit(irisfast.audit(source), "synthetic/report")
    assert not (workspace / "synthetic/report").exists()


def test_write_audit_inside_kept_set_raises_input_error(workspace, real_templates):
    audit = irisfast.audit("synthetic", real_templates)
    irisfast.write_kept(audit, "kept")
    with pytest.raises(irisfast.InputError, match="inside the set"):
        irisfast.write_audit(audit, "kept/report")
    assert not (workspace / "kept/report").exists()


def test_audit_command_with_manifest_in_working_directory_writes_report_there(workspace):
    assert run_cli("audit", "manifest.csv", "--real", "other", "-o", "report") == 4
    assert (workspace / "report/report.json").exists()
