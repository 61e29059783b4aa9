import json
import os
import subprocess
import sys

import irisfast
import pytest
from irisfast import InputError, _core
from numpy.testing import assert_array_equal, assert_equal
from support.seeded_inputs import make_random_gallery

GPU_COUNT = _core.count_devices()[0]
requires_emulated_gpu = pytest.mark.skipif(
    not GPU_COUNT or _core.get_device_name(0) != "emulated GPU",
    reason="needs the emulated GPU, which can inject faults",
)


def run_command(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, "-m", "irisfast", *arguments],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_info_with_isa_variable_uses_that_isa_or_rejects_it():
    info = json.loads(run_command("info", "--json", IRISFAST_ISA="portable").stdout)
    assert (info["isa"], info["cuda_built"], info["devices"][0]) == ("portable", _core.cuda_built, "cpu")
    result = run_command("info", IRISFAST_ISA="sse9")
    assert result.returncode == 2
    assert "IRISFAST_ISA is 'sse9', but this CPU supports only" in result.stderr


@pytest.mark.skipif(GPU_COUNT > 0, reason="needs a machine without a GPU")
def test_distances_without_gpu_rejects_cuda_and_auto_uses_cpu():
    gallery = make_random_gallery(2, 0)
    with pytest.raises(InputError, match="device 'cuda' was requested, but"):
        irisfast.distances(gallery, gallery, device="cuda")
    assert_array_equal(irisfast.distances(gallery, gallery).diagonal(), 0)


@pytest.mark.gpu
@requires_emulated_gpu
def test_search_gpu_failing_self_check_error_names_the_gpu(tmp_path):
    make_random_gallery(3, 0).save(tmp_path / "a.iris")
    result = run_command(
        "search",
        "a.iris",
        "a.iris",
        "-o",
        "out.csv",
        "--device=cuda",
        cwd=tmp_path,
        IRISFAST_EMULATED_FAULT="1",
    )
    assert result.returncode == 1
    assert "(emulated GPU) failed its self-check" in result.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.gpu
@requires_emulated_gpu
def test_matching_gpu_out_of_memory_splits_tiles_and_then_raises(monkeypatch):
    probes = make_random_gallery(600, 1, (4, 8, 4))
    gallery = make_random_gallery(700, 2, (4, 8, 4))
    for _ in range(GPU_COUNT):  # Each GPU runs its self-check before the limit applies.
        irisfast.distances(probes.take([0]), gallery.take([0]), device="cuda")
    monkeypatch.setenv("IRISFAST_EMULATED_BYTES", "900000")
    assert_array_equal(*(irisfast.distances(probes, gallery, device=device) for device in ("cuda", "cpu")))
    assert_equal(*(vars(irisfast.search(probes, gallery, 2, device=device)) for device in ("cuda", "cpu")))
    monkeypatch.setenv("IRISFAST_EMULATED_BYTES", "1000")
    with pytest.raises(MemoryError, match="Free some of the GPU's memory"):
        irisfast.search(probes, gallery, device="cuda")
