"""The scaling benchmark's worker processes, and the instrumentation that patches the library."""

import subprocess
import sys

import irisfast
import numpy as np
import pytest
from irisfast import _core
from irisfast.encoding import pipeline
from irisfast.matching import scheduler, tile_shapes
from irisfast.simulation import simulate_eye

from bench.common.random_templates import create_clustered_gallery
from bench.scaling import image_cases, run
from bench.scaling.case import Case, Timing
from bench.scaling.kernel_timer import extrapolate_matching
from bench.scaling.worker import CASES, Step


@pytest.fixture
def timing():
    """Yield a Timing for instrumentation, and afterwards restore the functions that it replaced."""
    namespaces = {module: dict(vars(module)) for module in (_core, pipeline, scheduler)}
    yield Timing()
    for module, namespace in namespaces.items():
        vars(module).update(namespace)


def test_run_case_matching_command_prints_every_column(tmp_path, capsys):
    run.run_case(CASES["irisfast search, 10 in n"], 8, tmp_path)
    name, count, *measurements = capsys.readouterr().out.strip("| \n").split(" | ")
    assert (name, count) == ("`irisfast search, 10 in n`", "8")
    assert len(measurements) == 3 and all(measurements)
    assert (tmp_path / "few.csv").exists()


def test_run_worker_failed_step_exits_with_case_name(tmp_path):
    with pytest.raises(SystemExit, match="workload step of 'unlisted' with 1 items exited with status 2"):
        run.run_worker(Case("unlisted", "irisfast info"), Step.WORKLOAD, 1, tmp_path)


def test_run_import_loads_neither_irisfast_nor_numpy():
    program = "import sys, bench.scaling.run; print(sorted({'irisfast', 'numpy'} & set(sys.modules)))"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=run.REPOSITORY_ROOT, text=True)
    assert output == "[]\n"


def test_extrapolate_matching_skipped_tiles_keep_mates(timing, monkeypatch):
    monkeypatch.setattr(tile_shapes, "CPU_TILE_SHAPE", (64, 64))
    gallery = create_clustered_gallery(250, 0)
    expected = irisfast.search(gallery, gallery, device="cpu", threads=1)
    extrapolate_matching(timing)
    actual = irisfast.search(gallery, gallery, device="cpu", threads=1)
    assert timing.is_extrapolated
    assert np.array_equal(actual.index, expected.index)


def test_extrapolate_matching_distance_matrix_stays_exact(timing, monkeypatch):
    monkeypatch.setattr(tile_shapes, "CPU_TILE_SHAPE", (64, 64))
    gallery = create_clustered_gallery(250, 0)
    expected = irisfast.distances(gallery, gallery, device="cpu", threads=1)
    extrapolate_matching(timing)
    assert np.array_equal(irisfast.distances(gallery, gallery, device="cpu", threads=1), expected)


def test_extrapolate_encoding_skipped_blocks_keep_template_count(timing, monkeypatch):
    monkeypatch.setattr(image_cases, "ENCODED_BLOCK_COUNT", 1)
    image_cases.extrapolate_encoding(timing)
    assert len(irisfast.encode([simulate_eye(0, 0).image] * 16, device="cpu", threads=1)) == 16
    assert timing.is_extrapolated
