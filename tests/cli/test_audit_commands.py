"""The commands `audit`, `dedupe` and `demo`, from images to output files."""

import errno
import json
import os
import re
import shutil
import stat
import subprocess

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.io.formats.images import read_image, write_png
from irisfast.simulation import simulate_eye
from irisfast.simulation.sets import write_simulated_set
from support.commands import run_cli
from support.files import read_csv, read_tree

MARKUP_NAME = "<img src=x onerror=document.title=1><b id=injected>$\\frac{{7*7}}$\"'"
SECRET = "subject-secret"
CLUSTER_TASKS = ("encode_block", "inspect_block", "match_tile")
NOISE = np.random.default_rng(0).integers(0, 255, (30, 40), np.uint8)


@pytest.fixture(scope="module")
def real_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp(f"{SECRET}-real")
    for eye in range(20):
        for sample in range(2):
            write_png(directory / f"{SECRET}{eye}/{sample}.png", simulate_eye(eye, sample, 1).image)
    write_png(directory / f"{SECRET}-again/{MARKUP_NAME}.png", simulate_eye(3, 2, 1).image)
    write_png(directory / f"{SECRET}0/no-eye.png", cv2.resize(NOISE, (320, 240)))
    return directory


@pytest.fixture(scope="module")
def synthetic_directory(tmp_path_factory, real_directory):
    directory = tmp_path_factory.mktemp("synthetic")
    write_simulated_set(directory, 12, 2, seed=2)
    plants = {
        f"{MARKUP_NAME}.png": simulate_eye(5, 7, 1).image[:, ::-1],
        "=blurred.png": cv2.GaussianBlur(read_image(real_directory / f"{SECRET}8/0.png"), (0, 0), 9)[::-1],
        "no-eye.png": cv2.resize(NOISE, (256, 256)),
        "duplicate.png": simulate_eye(4, 9, 2).image[:, ::-1],
    }
    for name, image in plants.items():
        write_png(directory / name, np.ascontiguousarray(image))
    (directory / "truncated.png").write_bytes(b"\x89PNG")
    return directory


@pytest.fixture(scope="module")
def report_directory(synthetic_directory, real_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    input_files = read_tree(synthetic_directory)
    options = ["--real", real_directory, "-o", directory, "--keep", directory / "kept"]
    assert run_cli("audit", synthetic_directory, *options) == 3
    assert read_tree(synthetic_directory) == input_files
    return directory


@pytest.fixture(scope="module")
def comparison_directory(report_directory, synthetic_directory, real_directory, tmp_path_factory):
    """The report of two sets: the synthetic one, and what was kept of it."""
    directory = tmp_path_factory.mktemp("comparison")
    options = ["--name", MARKUP_NAME, "--name", "_kept", "--real", real_directory, "-o", directory]
    assert run_cli("audit", synthetic_directory, report_directory / "kept", *options) == 3
    return directory


def read_report(directory):
    return json.loads((directory / "report.json").read_text())


def test_audit_with_planted_leaks_reports_each_status(report_directory):
    rows = {row["path"]: row for row in read_csv(report_directory / "private/images.csv")}
    leaked_identities = {
        path: row["nearest_real"].partition("/")[0] for path, row in rows.items() if row["status"] == "leak"
    }
    assert leaked_identities == {
        f"{MARKUP_NAME}.png": f"{SECRET}5",
        "'=blurred.png": f"{SECRET}8",
        "no-eye.png": f"{SECRET}0",
    }
    assert rows[f"{MARKUP_NAME}.png"]["mirrored"] == "True"
    assert rows["truncated.png"]["status"] == "unchecked"
    assert rows["truncated.png"]["reason"]
    report = read_report(report_directory)
    assert (report["verdict"], report["counts"]) == ("leak", {"clean": 25, "leak": 3, "unchecked": 1})
    assert report["sensitivity"]["degraded_copies"]["leak"] > 0.9
    (suspect,) = read_csv(report_directory / "private/suspect-labels.csv")
    assert {suspect["identity_a"], suspect["identity_b"]} == {f"{SECRET}3", f"{SECRET}-again"}


def test_audit_public_files_contain_no_name_or_image(report_directory, synthetic_directory):
    private_texts = (SECRET, str(synthetic_directory.parent), "data:image", "<image", ".png")
    for path in [*report_directory.glob("report.*"), *(report_directory / "plots").iterdir()]:
        content = path.read_text(encoding="utf-8")
        assert not any(text in content for text in private_texts)
    private_directory = report_directory / "private"
    for path in [private_directory, *private_directory.iterdir()]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    assert (private_directory / ".gitignore").read_text() == "*\n"


def test_audit_of_kept_set_passes_with_filter_caveat(report_directory, real_directory, tmp_path):
    kept_directory = report_directory / "kept"
    names = {row["path"] for row in read_csv(kept_directory / "manifest.csv")}
    assert names == {path.relative_to(kept_directory).as_posix() for path in kept_directory.rglob("*.png")}
    assert len(names) >= 20
    assert all("/" in name for name in names)
    assert run_cli("audit", kept_directory, "--real", real_directory, "-o", tmp_path) == 0
    assert "that pass is no evidence" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_audit_with_repeated_real_and_keep_column_uses_all(
    report_directory, synthetic_directory, real_directory, tmp_path
):
    """It replaces an earlier kept set, which has more images."""
    kept_directory = shutil.copytree(report_directory / "kept", tmp_path / "kept")
    paths = [synthetic_directory / name for name in (f"{MARKUP_NAME}.png", "0001/00.png", "0002/00.png")]
    for index, path in enumerate(paths):
        write_png(tmp_path / f"few/{index}.png", read_image(path))
    (tmp_path / "few/manifest.csv").write_text(
        "path,seed,step,source\n0.png,0,3,x\n1.png,1,4,y\n2.png,2,5,z\n"
    )
    options = ["--real", real_directory, "--real", synthetic_directory / "0001", "-o", tmp_path / "report"]
    options += ["--keep", kept_directory, "--keep-column", "seed", "--keep-column", "step"]
    assert run_cli("audit", tmp_path / "few", *options) == 3
    (row,) = read_csv(kept_directory / "manifest.csv")
    assert [row.get(name) for name in ("path", "seed", "step", "source")] == ["2.png", "2", "5", None]
    assert [path.name for path in kept_directory.rglob("*.png")] == ["2.png"]


def test_audit_of_galleries_equals_audit_of_directories(
    report_directory, synthetic_directory, real_directory, tmp_path
):
    irisfast.encode(synthetic_directory).save(tmp_path / "a.iris")
    irisfast.encode(real_directory).save(tmp_path / "b.iris")
    assert run_cli("audit", tmp_path / "a.iris", "--real", tmp_path / "b.iris", "-o", tmp_path) == 3
    for name in ("private/images.csv", "report.json"):
        assert (tmp_path / name).read_bytes() == (report_directory / name).read_bytes()


def test_audit_of_several_sets_reports_each(comparison_directory):
    assert [each["verdict"] for each in read_report(comparison_directory)["sets"]] == [
        "leak",
        "no-leak-found",
    ]
    rows = read_csv(comparison_directory / "private/images.csv")
    assert {row["set"] for row in rows} == {MARKUP_NAME, "_kept"}


@pytest.mark.parametrize("page", ["report.html", "private/review.html"])
def test_audit_page_in_browser_shows_markup_names_as_text(comparison_directory, page, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("needs Chromium")
    disabled_features = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path}"]
    flags += [f"--disable-{feature}" for feature in disabled_features]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", (comparison_directory / page).as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "&lt;b id=injected&gt;$\\frac{{7*7}}$" in dom
    assert 'id="injected"' not in dom
    assert "<script" not in dom
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="([^"]*)"', dom))


def test_audit_without_real_set_counts_identities_and_replaces_report(
    report_directory, synthetic_directory, tmp_path
):
    output_directory = shutil.copytree(report_directory, tmp_path / "output")
    assert run_cli("audit", synthetic_directory, "-o", output_directory) == 4
    assert read_report(output_directory)["uniqueness"]["distinct_identities"] == 13
    assert not (output_directory / "plots/tail.svg").exists()


def test_audit_on_full_disk_keeps_earlier_report(
    report_directory, synthetic_directory, tmp_path, monkeypatch
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    output_directory = shutil.copytree(report_directory, tmp_path / "output")
    earlier_files = read_tree(output_directory)
    monkeypatch.setattr("irisfast.reports.audit.list_review_pairs", raise_disk_full)
    assert run_cli("audit", synthetic_directory / "0001", "-o", output_directory) == 1
    assert read_tree(output_directory) == earlier_files


def test_audit_over_user_report_exits_2_and_keeps_it(synthetic_directory, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert run_cli("audit", synthetic_directory, "-o", tmp_path) == 2
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("option", ["--real", "--holdout", "--keep-column"])
def test_audit_with_missing_input_exits_2_and_writes_nothing(
    synthetic_directory, real_directory, option, tmp_path, capsys
):
    options = ["--real", real_directory, option, tmp_path / "absent", "--keep", tmp_path / "kept"]
    assert run_cli("audit", synthetic_directory, *options, "-o", tmp_path / "output") == 2
    assert "absent" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_audit_on_cluster_runs_there_and_gives_same_report(
    report_directory, synthetic_directory, real_directory, tmp_path
):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def count_tasks():
            prefixes = cluster.scheduler.task_prefixes
            return np.array(
                [prefixes[name].state_counts["memory"] if name in prefixes else 0 for name in CLUSTER_TASKS]
            )

        irisfast.write_audit(irisfast.audit(synthetic_directory, real_directory, client=client), tmp_path)
        audit_counts = count_tasks()
        irisfast.evaluate(real_directory, client=client)
        evaluate_counts = count_tasks() - audit_counts
    assert (tmp_path / "report.json").read_bytes() == (report_directory / "report.json").read_bytes()
    assert audit_counts.all()
    assert audit_counts[-1] >= 3  # Each set against itself, and one against the other.
    assert evaluate_counts[-1] >= 1


def test_dedupe_with_mirrored_capture_groups_it_with_its_eye(synthetic_directory, tmp_path):
    assert run_cli("dedupe", synthetic_directory, "-o", tmp_path / "groups.csv") == 0
    groups = {row["path"]: row["group"] for row in read_csv(tmp_path / "groups.csv")}
    members = {path for path, group in groups.items() if group == groups["duplicate.png"]}
    assert members == {"0004/00.png", "0004/01.png", "duplicate.png"}
    assert len(set(groups.values())) == 12


def test_demo_finds_planted_leaks(tmp_path, capsys):
    assert run_cli("demo", "-o", tmp_path) == 0
    report = read_report(tmp_path)
    assert (report["counts"]["leak"], report["uniqueness"]["duplicate_groups"]) == (5, 1)
    assert str(tmp_path / "report.html") in capsys.readouterr().out
