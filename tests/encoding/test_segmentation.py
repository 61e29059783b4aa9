"""The segmenter against the simulator's ground truth."""

from dataclasses import replace
from functools import cache

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.encoding.filter_bank import make_bands
from irisfast.encoding.presets import get_preset
from irisfast.encoding.segmentation import segment_image, segment_strip
from irisfast.simulation import CAMERAS, Camera, simulate_eye, simulate_strip

IDENTITIES = range(6)
TEST_CAMERAS = {
    **CAMERAS,
    "crop": Camera(128, 128, iris_size=(0.85, 0.95), off_centre=0),
    "any angle": Camera(320, 320, iris_size=(0.5, 0.6), roll=180, droop=(0.2, 0.45)),
    "narrow pupil": Camera(dilation=(0.18, 0.2)),
    "wide pupil": Camera(dilation=(0.66, 0.7), droop=(0, 0.2)),
    "large": Camera(1600, 1200, iris_size=(0.5, 0.6), blur=(1.5, 2.5)),
}


@cache
def get_eye(identity, camera_name="close-up"):
    return simulate_eye(identity, 0, camera=TEST_CAMERAS[camera_name])


def compute_radius(points):
    return np.linalg.norm(points - points.mean(axis=0), axis=1).mean()


def compute_boundary_errors(actual, truth):
    """Return the mean point-to-point error of the pupil and of the limbus, in iris radii."""
    return np.linalg.norm(actual - truth, axis=2).mean(axis=1) / compute_radius(truth[1])


@pytest.mark.parametrize("camera_name", TEST_CAMERAS)
def test_segment_image_any_camera_matches_ground_truth(camera_name):
    for identity in IDENTITIES:
        eye = get_eye(identity, camera_name)
        actual = segment_image(eye.image)
        assert actual.failure is None
        assert actual.confidence > 0.3
        assert (actual.boundaries.dtype, actual.mask.dtype) == (np.float32, bool)
        pupil_error, limbus_error = compute_boundary_errors(actual.boundaries, eye.boundaries)
        assert pupil_error < 0.025
        assert limbus_error < 0.05
        overlap = (actual.mask & eye.mask).sum()
        assert overlap > 0.9 * actual.mask.sum()
        assert overlap > 0.75 * eye.mask.sum()


def test_segment_random_cameras_fails_for_at_most_two_percent():
    eyes = [simulate_eye(identity, 0, seed=1, camera="varied") for identity in range(100)]
    actual = irisfast.segment([eye.image for eye in eyes])
    is_inaccurate = [
        compute_boundary_errors(result.boundaries, eye.boundaries).max() > 0.08
        for result, eye in zip(actual, eyes, strict=True)
    ]
    assert (
        sum(
            is_wrong or result.failure is not None
            for is_wrong, result in zip(is_inaccurate, actual, strict=True)
        )
        <= 2
    )
    assert all(
        result.confidence < 0.5 for is_wrong, result in zip(is_inaccurate, actual, strict=True) if is_wrong
    )


def rotate_image(image, degrees):
    padded = cv2.copyMakeBorder(image, 80, 80, 40, 40, cv2.BORDER_CONSTANT)
    return cv2.warpAffine(padded, cv2.getRotationMatrix2D((200, 200), degrees, 1), (400, 400))


TRANSFORMS = {
    "anisotropic": lambda image: cv2.resize(image, (256, 256)),
    "anisotropic and small": lambda image: cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA),
    "widened": lambda image: cv2.resize(image, (427, 240)),
    "halved": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "tripled": lambda image: cv2.resize(image, None, fx=3, fy=3),
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 2.5),
    "compressed": lambda image: cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], 0
    ),
    "low contrast": lambda image: image // 4 + 130,
    "padded": lambda image: np.pad(image, ((500, 160), (80, 800))),
    "mirrored": np.fliplr,
    "rotated 180": lambda image: image[::-1, ::-1],
    "rotated 90": np.rot90,
    "rotated 52": lambda image: rotate_image(image, 52),
}


@pytest.mark.parametrize("transform_name", TRANSFORMS)
def test_encode_transformed_copy_matches_only_its_original(transform_name):
    originals = [get_eye(identity).image for identity in IDENTITIES]
    copies = irisfast.encode([TRANSFORMS[transform_name](image) for image in originals], threads=1)
    assert not copies.failures
    scores = irisfast.distances(copies, irisfast.encode(originals, threads=1), "all", mirror=True)
    assert scores.diagonal().max() < 0.2
    assert scores[~np.eye(len(scores), dtype=bool)].min() > 0.38


def test_segment_image_reflections_and_eyelashes_are_masked():
    eye = simulate_eye(0, 0, camera=Camera(droop=(0.3, 0.3)))
    pupil, limbus = eye.boundaries
    image = eye.image.copy()
    glint = np.rint((pupil[8] + limbus[8]) / 2).astype(int)
    root, tip = np.rint([limbus[41], 0.8 * pupil[39] + 0.2 * limbus[39]]).astype(int)
    cv2.circle(image, glint.tolist(), 5, 255, -1)
    cv2.line(image, root.tolist(), tip.tolist(), 25, 2)
    covered = (image != eye.image) & segment_image(eye.image).mask
    assert covered.sum() > 120
    assert segment_image(image).mask[covered].mean() < 0.1


def test_segment_image_blur_or_eyelid_lowers_confidence():
    image = get_eye(0).image
    by_blur = [segment_image(cv2.GaussianBlur(image, (0, 0), sigma)).confidence for sigma in (0.5, 2.5, 3.3)]
    assert by_blur[0] > by_blur[1] > by_blur[2]
    drooping = simulate_eye(0, 0, camera=replace(Camera(), droop=(0.85, 0.85)))
    assert segment_image(drooping.image).confidence < by_blur[0] - 0.1


@pytest.mark.parametrize("shape", [(64, 512), (48, 432), (128, 1024), (32, 256)])
@pytest.mark.parametrize("shift_fraction", [0, 0.3])
def test_segment_strip_any_size_or_shift_finds_occlusions(shape, shift_fraction):
    for identity in IDENTITIES:
        strip, truth = (
            np.roll(array, round(shift_fraction * shape[1]), 1)
            for array in simulate_strip(identity, 0, shape=shape)
        )
        mask = segment_strip(strip)
        assert mask[truth].mean() > 0.88
        assert (mask & ~truth).mean() < 0.01


def test_segment_strip_region_outside_image_alone_is_masked():
    strip, truth = simulate_strip(0, 0)
    strip[16:, 300:470] = 0
    mask = segment_strip(strip)
    assert not mask[17:, 301:469].any()
    assert mask[:, :256][truth[:, :256]].mean() > 0.88


def test_default_preset_filters_fit_int8_and_are_symmetric():
    preset = get_preset("default")
    assert preset.shape == (16, 256, 4)
    for band in make_bands(preset, preset.strip_shape[0]):
        even, odd = band.taps
        assert np.abs(band.taps).max() <= 127
        assert not even.sum(axis=1).any()
        np.testing.assert_array_equal(even, even[:, ::-1])
        np.testing.assert_array_equal(odd, -odd[:, ::-1])
