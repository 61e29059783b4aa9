"""Writes the demo's two simulated sets, which represent real images and a generator's flawed output."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from irisfast.io.datasets.directories import claim_image_files
from irisfast.io.formats.images import write_png
from irisfast.runtime.executor import Executor
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.progress import Progress
from irisfast.simulation.captures import simulate_eye

REAL_IDENTITY_COUNT = 120
REAL_SAMPLE_COUNT = 4
REAL_SEED = 1
SYNTHETIC_IDENTITY_COUNT = 160
SYNTHETIC_SAMPLE_COUNT = 3
SYNTHETIC_SEED = 2

ImageFactory = Callable[[], np.ndarray]


@lock_arguments("synthetic_directory", "real_directory")
def write_demo_sets(
    synthetic_directory: Path, real_directory: Path, threads: int | None = None
) -> dict[str, str]:
    """Write both sets, and return a description of each injected image, by its name in the synthetic set."""
    real_images = _make_image_factories(REAL_IDENTITY_COUNT, REAL_SAMPLE_COUNT, REAL_SEED)
    synthetic_images = _make_image_factories(SYNTHETIC_IDENTITY_COUNT, SYNTHETIC_SAMPLE_COUNT, SYNTHETIC_SEED)
    descriptions = {}
    for index, (description, create_image) in enumerate(_INJECTED_IMAGES.items()):
        name = _format_image_name(SYNTHETIC_IDENTITY_COUNT + index, 0)
        descriptions[name] = description
        synthetic_images[name] = create_image

    files = []
    for directory, images in ((real_directory, real_images), (synthetic_directory, synthetic_images)):
        claim_image_files(directory, "demo", images)
        files += [(directory / name, create_image) for name, create_image in images.items()]
    with Progress("simulating", len(files), "images") as progress:
        for _ in Executor(threads).map(lambda path, create_image: write_png(path, create_image()), files):
            progress.advance()
    return descriptions


def _simulate_image(identity: int, sample: int, seed: int = REAL_SEED) -> np.ndarray:
    return simulate_eye(identity, sample, seed).image


def _make_image_factories(identity_count: int, sample_count: int, seed: int) -> dict[str, ImageFactory]:
    return {
        _format_image_name(identity, sample): partial(_simulate_image, identity, sample, seed)
        for identity in range(identity_count)
        for sample in range(sample_count)
    }


def _format_image_name(identity: int, sample: int) -> str:
    return f"{identity:03}/{sample}.png"


def _rotate_image(image: np.ndarray, degrees: float) -> np.ndarray:
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


_INJECTED_IMAGES: dict[str, ImageFactory] = {
    "a new capture of a real identity": lambda: _simulate_image(11, REAL_SAMPLE_COUNT),
    "a new capture of a real identity, mirrored": lambda: cv2.flip(_simulate_image(37, REAL_SAMPLE_COUNT), 1),
    "a new capture of a real identity, rotated by 40°": lambda: _rotate_image(
        _simulate_image(58, REAL_SAMPLE_COUNT), 40
    ),
    "a real image, resized to 256×256": lambda: cv2.resize(_simulate_image(73, 0), (256, 256)),
    "a real image, too blurred to encode": lambda: cv2.GaussianBlur(_simulate_image(96, 1), (0, 0), 8),
    "a duplicate synthetic identity": lambda: _simulate_image(5, SYNTHETIC_SAMPLE_COUNT, SYNTHETIC_SEED),
    "a uniform grey image": lambda: np.full((240, 320), 128, np.uint8),
}
