"""Images without a usable iris, unusual inputs, and the public `segment`."""

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.encoding.segmentation import SegmentationFailure, segment_image, segment_polar, segment_strip
from irisfast.simulation import Camera, simulate_eye, simulate_strip

EYE = simulate_eye(0, 0).image
STRIP = simulate_strip(0, 0)[0]


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def make_discs(*levels_and_radii):
    image = np.full((240, 320), 190, np.uint8)
    for level, radius in levels_and_radii:
        cv2.circle(image, (160, 120), radius, level, -1)
    return image + make_noise(image.shape) // 64


@pytest.mark.parametrize(
    ("image", "failure"),
    [
        (np.zeros((240, 320), np.uint8), SegmentationFailure.BLANK),
        (np.full((240, 320), 255, np.uint8), SegmentationFailure.BLANK),
        (make_noise((240, 320)), SegmentationFailure.NO_PUPIL),
        (np.tile(np.arange(256, dtype=np.uint8), (200, 1)), SegmentationFailure.NO_PUPIL),
        (simulate_eye(0, 0, camera=Camera(droop=(1.7, 1.7))).image, SegmentationFailure.NO_PUPIL),
        (make_discs((10, 40)), SegmentationFailure.NO_IRIS),
        (make_discs((100, 90), (10, 35)), SegmentationFailure.NO_TEXTURE),
        (cv2.GaussianBlur(EYE, (0, 0), 6), SegmentationFailure.BLURRED),
        (cv2.resize(EYE, (48, 36), interpolation=cv2.INTER_AREA), SegmentationFailure.TOO_SMALL),
        (EYE[:1, :1], SegmentationFailure.TOO_SMALL),
        (EYE[:0], SegmentationFailure.TOO_SMALL),
        (np.zeros((40, 70_000), np.uint8), SegmentationFailure.TOO_LARGE),
        (STRIP, SegmentationFailure.POLAR_STRIP),
        (STRIP.T, SegmentationFailure.POLAR_STRIP),
    ],
)
def test_segment_image_unusable_image_gives_reason_and_empty_mask(image, failure):
    actual = segment_image(image)
    assert actual.failure == failure
    assert actual.confidence == 0
    assert actual.mask.shape == image.shape
    assert not actual.mask.any()


def test_segment_image_smooth_noise_fails():
    for seed in range(60):
        smooth_noise = cv2.GaussianBlur(
            make_noise((240, 320), seed).astype(np.float32), (0, 0), 1.5 + seed / 4
        )
        assert segment_image(cv2.normalize(smooth_noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)).failure


@pytest.mark.parametrize(
    ("image", "failure"),
    [
        (STRIP, None),
        (cv2.resize(STRIP, (256, 256)), None),
        (EYE, SegmentationFailure.NOT_A_STRIP),
        (np.full((64, 512), 90, np.uint8), SegmentationFailure.BLANK),
        (make_noise((64, 512)) // 4 + 90, SegmentationFailure.NO_TEXTURE),
        (STRIP[:4], SegmentationFailure.TOO_SMALL),
    ],
)
def test_segment_polar_non_strip_gives_reason(image, failure):
    assert segment_polar(image).failure == failure


def test_segment_image_any_crop_or_size_gives_valid_result():
    rng = np.random.default_rng(0)
    for _ in range(300):
        top, left = rng.integers(0, (200, 280))
        crop = EYE[top : top + rng.integers(1, 240), left : left + rng.integers(1, 320)]
        image = cv2.resize(crop, np.exp(rng.uniform(0, 6, 2)).astype(int).tolist())
        actual = segment_image(image)
        assert actual.mask.shape == segment_strip(image).shape == image.shape
        assert np.isfinite(actual.boundaries).all()
        assert (actual.failure is None) == actual.mask.any()


@pytest.mark.parametrize("image", [EYE.astype(np.float32), np.dstack([EYE] * 3), EYE[0]])
@pytest.mark.parametrize("function", [segment_image, segment_strip])
def test_segment_image_and_strip_wrong_array_type_is_rejected(function, image):
    with pytest.raises(irisfast.InputError, match="uint8"):
        function(image)


def assert_same_segmentation(actual, expected):
    np.testing.assert_array_equal(actual.boundaries, expected.boundaries)
    np.testing.assert_array_equal(actual.mask, expected.mask)
    assert (actual.confidence, actual.failure) == (expected.confidence, expected.failure)


def test_segment_any_threads_or_memory_layout_gives_same_result():
    images = np.array([simulate_eye(0, sample).image for sample in range(8)])
    for actual, image in zip(irisfast.segment(images, threads=4), images, strict=True):
        assert_same_segmentation(actual, irisfast.segment(np.asfortranarray(image)))


def test_segment_unreadable_file_fails_only_itself(tmp_path):
    (tmp_path / "a.png").write_bytes(b"not an image")
    cv2.imwrite(str(tmp_path / "b.png"), EYE)
    failed, segmented = irisfast.segment(tmp_path)
    assert failed.failure.startswith("unreadable")
    assert_same_segmentation(segmented, segment_image(EYE))
    assert_same_segmentation(irisfast.segment(tmp_path / "b.png"), segmented)
    with pytest.raises(irisfast.InputError, match="unreadable"):
        irisfast.segment(tmp_path / "a.png")
