"""Detects images that hold several samples: grids of eyes, rows of eyes, and stacked strips."""

from collections.abc import Iterator
from contextlib import suppress
from math import isqrt

import cv2
import numpy as np

from irisfast.encoding.preprocessing import PreprocessedImage, PreprocessingOptions, preprocess_entry
from irisfast.encoding.presets import Preset
from irisfast.encoding.quality import fit_circles
from irisfast.encoding.segmentation import MIN_IRIS_RADIUS
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageEntry

ERASED_RADIUS_RATIO = 1.05  # to the limbus's radius
MIN_TILE_ASPECT = 3  # of the overlapping tiles in which a strip is searched for an eye
SEAM_BAND = (0.3, 0.7)  # of a strip's height; a stack of any number of strips has a seam in it
MIN_SEAM_RATIO = 2.5  # of a seam's step to the steps between other rows
_STEP_PERCENTILE = 90


def try_prepare_eye(entry: ImageEntry, preprocessing: PreprocessingOptions) -> Iterator[PreprocessedImage]:
    """Yield the entry's eye, or nothing if it has no usable iris."""
    with suppress(InputError):
        yield preprocess_entry(entry, preprocessing)


def find_second_eye(
    image: np.ndarray, limbus: np.ndarray, preprocessing: PreprocessingOptions
) -> Iterator[PreprocessedImage]:
    """Erase the segmented iris, and yield an eye that the segmenter then finds elsewhere."""
    centre = np.rint(limbus[:2]).astype(int).tolist()
    erased = cv2.circle(
        image.copy(), centre, round(ERASED_RADIUS_RATIO * limbus[2]), cv2.mean(image), cv2.FILLED
    )
    for eye in try_prepare_eye(ImageEntry("", erased), preprocessing):
        assert eye.contours is not None
        distance = np.linalg.norm(fit_circles(eye.contours.boundaries)[0, :2] - limbus[:2])
        if distance > limbus[2]:
            yield eye


def find_eye_in_strip(image: np.ndarray, preset: Preset) -> Iterator[PreprocessedImage]:
    """Yield an eye that an image with the shape of a strip shows, as a row of samples does.

    The segmenter rejects that shape, so the image is cut into tiles, which are stacked. They overlap by the
    image's height, so that one of them holds each iris whole.
    """
    height, width = image.shape
    tile_width = max(MIN_TILE_ASPECT * height, height + isqrt(height * width))
    if width <= tile_width or height < 2 * MIN_IRIS_RADIUS:
        return
    starts = [*range(0, width - tile_width, tile_width - height), width - tile_width]
    tiles = np.vstack([image[:, start : start + tile_width] for start in starts])
    yield from try_prepare_eye(ImageEntry("", tiles), PreprocessingOptions(preset))


def has_horizontal_seam(strip: np.ndarray) -> bool:
    """Return whether the texture breaks along a whole row, as it does between two stacked strips."""
    steps = np.median(cv2.absdiff(strip[1:], strip[:-1]), axis=1)
    start, stop = (round(fraction * len(steps)) for fraction in SEAM_BAND)
    return bool(steps[start:stop].max() > MIN_SEAM_RATIO * max(np.percentile(steps, _STEP_PERCENTILE), 1))
