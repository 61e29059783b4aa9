"""The NEON kernels, cross-compiled and run under qemu. On an Arm machine the ordinary tests cover them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from irisfast import _core
from irisfast.io.gallery.templates import pack_templates
from irisfast.matching.config import create_match_config
from numpy.testing import assert_array_equal
from support.files import REPOSITORY_ROOT
from support.match_cases import CASES, make_adversarial_case, make_case

COMPILER = "aarch64-linux-gnu-g++"
EMULATOR = "qemu-aarch64"

pytestmark = [
    pytest.mark.skipif(
        not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason=f"needs {COMPILER} and {EMULATOR}"
    ),
    pytest.mark.xdist_group("neon"),
]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    build = tmp_path_factory.mktemp("arm")
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": COMPILER,
        "IRISFAST_PYTHON": "OFF",
        "IRISFAST_CUDA": "OFF",
    }
    subprocess.run(
        [
            "cmake",
            "-S",
            REPOSITORY_ROOT,
            "-B",
            build,
            *(f"-D{name}={value}" for name, value in settings.items()),
        ],
        check=True,
    )
    subprocess.run(["cmake", "--build", build, "-j2"], check=True)
    sources = Path(__file__).with_name("arm_driver.cpp"), build / "libirisfast_cpu.a"
    subprocess.run(
        [
            COMPILER,
            "-std=c++20",
            "-static",
            f"-I{REPOSITORY_ROOT / 'csrc'}",
            *sources,
            "-o",
            build / "driver",
        ],
        check=True,
    )
    return [EMULATOR, build / "driver"]


@pytest.mark.parametrize("algorithm", _core.CpuAlgorithm.__members__.values(), ids=str)
@pytest.mark.parametrize("name", [*CASES, 15, "all"])
def test_neon_distances_each_algorithm_equal_reference(driver, algorithm, name):
    probes, gallery, options, expected = make_case(name) if name in CASES else make_adversarial_case(name)
    packed_probes, shape = pack_templates(*probes)
    packed_gallery, _ = pack_templates(*gallery)
    config = create_match_config(shape, **options)
    arguments = (
        int(algorithm),
        *shape,
        int(config.score_spec.kind),
        config.min_shift,
        config.max_shift,
        config.min_bits,
        int(config.mirror),
        len(packed_probes),
        len(packed_gallery),
    )
    result = subprocess.run(
        [*driver, "match", *map(str, arguments)],
        input=packed_probes.tobytes() + packed_gallery.tobytes(),
        capture_output=True,
        check=True,
    )
    assert_array_equal(
        np.frombuffer(result.stdout, np.float32).reshape(len(packed_probes), len(packed_gallery)), expected[0]
    )


def test_neon_gabor_and_warp_kernels_equal_portable_kernels(driver):
    assert subprocess.run([*driver, "others"]).returncode == 0
