"""Sets that the audit's tests share. Tests that need no image use galleries of generated codes."""

from dataclasses import replace
from functools import cache

import irisfast
import pytest
from irisfast.io.formats.images import write_png
from irisfast.simulation import simulate_eye, simulate_strip
from support.synthetic_codes import make_gallery

REAL_SEED = 1
IMPOSTOR_SEED = 2
REAL_EYE_COUNT = 20


@pytest.fixture(scope="session")
def real_codes():
    """80 labelled eyes with three captures each. Template 3 * n is the first capture of eye n."""
    return make_gallery(range(80), samples=3)


@pytest.fixture(scope="session")
def impostor_codes():
    return make_gallery(range(1000, 1200), labelled=False)


@pytest.fixture(scope="session")
def code_detector(real_codes):
    return irisfast.LeakDetector(real_codes)


@pytest.fixture(scope="session")
def render_real_eye():
    """A function of an eye's number. The real set holds samples 0 and 1, so the default is a new capture."""
    return cache(lambda eye, sample=5: simulate_eye(eye, sample, REAL_SEED))


@pytest.fixture(scope="session")
def render_impostor():
    return cache(lambda eye: simulate_eye(eye, 0, IMPOSTOR_SEED).image)


@pytest.fixture(scope="session")
def render_strip():
    return cache(lambda eye, is_real=True: simulate_strip(eye, 5, REAL_SEED if is_real else IMPOSTOR_SEED)[0])


@pytest.fixture(scope="session")
def real_directory(tmp_path_factory, render_real_eye):
    directory = tmp_path_factory.mktemp("real")
    for eye in range(REAL_EYE_COUNT):
        for sample in range(2):
            write_png(directory / f"{eye:02}/{sample}.png", render_real_eye(eye, sample).image)
    return directory


@pytest.fixture(scope="session")
def real_gallery(real_directory):
    return irisfast.encode(real_directory)


@pytest.fixture(scope="session")
def real_templates(real_gallery):
    """The real set without its images, which spares each audit from reading and degrading them."""
    return replace(real_gallery, source=None)


@pytest.fixture(scope="session")
def detector(real_gallery):
    return irisfast.LeakDetector(real_gallery)
