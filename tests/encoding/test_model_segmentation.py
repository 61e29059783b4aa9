"""Segmentation from logit maps, with a fake model that computes exact maps from the ground truth."""

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.encoding.crops import CropWindow
from irisfast.encoding.model_segmentation import EDGE_WIDTH, segment_strip_with_model, segment_with_model
from irisfast.encoding.quality import fit_circles
from irisfast.encoding.segmentation import SegmentationFailure
from irisfast.encoding.user_segmentation import rasterize_polygons
from irisfast.simulation import CAMERAS, Camera, simulate_eye, simulate_strip

SIZE = 128


@pytest.fixture
def segment(monkeypatch):
    """A function that segments an eye from its ground-truth maps, after applying `perturb` to them."""
    windows = []
    cut = CropWindow.crop_image
    monkeypatch.setattr(
        CropWindow, "crop_image", lambda self, *rest: windows.append(self) or cut(self, *rest)
    )

    def compute_signed_distance(contour):
        offsets = np.stack(np.indices((SIZE, SIZE))[::-1], axis=-1) - contour.mean(axis=0)
        points, pixels = (array @ [1, 1j] for array in (contour - contour.mean(axis=0), offsets))
        return np.interp(np.angle(pixels), np.angle(points), np.abs(points), period=2 * np.pi) - np.abs(
            pixels
        )

    def segment(eye, image=None, perturb=lambda maps: maps, logit_scales=(1, 1, 1, 1)):
        def predict(crops):
            usable = cut(windows[-1], eye.mask * np.uint8(255), SIZE) - 127.5
            discs = [
                compute_signed_distance(contour) / EDGE_WIDTH
                for contour in windows[-1].to_crop_coordinates(eye.boundaries, SIZE)
            ]
            maps = perturb(np.array([usable, *discs], np.float32))
            rotations = [0] if len(crops) == 1 else [1, 2, 3]
            return np.stack(
                [
                    np.rot90(maps, rotation, (1, 2)) * np.float32(logit_scales[rotation])
                    for rotation in rotations
                ]
            )

        return segment_with_model(eye.image if image is None else image, predict, SIZE)

    return segment


@pytest.mark.parametrize("camera", CAMERAS)
def test_segment_with_model_exact_maps_give_ground_truth(segment, camera):
    eye = simulate_eye(1, 0, camera=camera)
    actual = segment(eye)
    assert actual.failure is None and actual.confidence > 0.5
    errors = np.linalg.norm(actual.boundaries - eye.boundaries, axis=2) / fit_circles(eye.boundaries)[1, 2]
    assert errors.mean() < 0.008
    assert (actual.mask & eye.mask).sum() > 0.97 * (actual.mask | eye.mask).sum()
    assert not actual.mask[~rasterize_polygons(list(actual.boundaries), eye.mask.shape)].any()


EYE = simulate_eye(0, 0)
ANNULUS = rasterize_polygons(list(EYE.boundaries), EYE.mask.shape)


@pytest.mark.parametrize(
    ("image", "perturb", "failure"),
    [
        (EYE.image, lambda maps: maps - 1000, SegmentationFailure.NO_PUPIL),
        (EYE.image, lambda maps: maps - np.float32([[[0]], [[1000]], [[0]]]), SegmentationFailure.NO_PUPIL),
        (EYE.image, lambda maps: maps * np.float32([[[1]], [[1]], [[0.05]]]), SegmentationFailure.NO_IRIS),
        (EYE.image, lambda maps: maps[[0, 2, 2]], SegmentationFailure.NO_IRIS),
        (EYE.image, lambda maps: maps - np.float32([[[1000]], [[0]], [[0]]]), SegmentationFailure.OCCLUDED),
        (cv2.GaussianBlur(EYE.image, (0, 0), 6), np.copy, SegmentationFailure.BLURRED),
        (np.where(ANNULUS, np.uint8(120), EYE.image), np.copy, SegmentationFailure.NO_TEXTURE),
        (np.zeros_like(EYE.image), np.copy, SegmentationFailure.BLANK),
        (simulate_strip(0, 0)[0], np.copy, SegmentationFailure.POLAR_STRIP),
    ],
)
def test_segment_with_model_uncertain_maps_or_unusable_iris_fails(segment, image, perturb, failure):
    actual = segment(EYE, image, perturb)
    assert (actual.failure, actual.confidence, actual.mask.any()) == (failure, 0, False)


@pytest.mark.parametrize("logit_scales", [(1, 0, 0, 0), (0.05, 1, 0, 0.05), (0.05, 0, 0, 1)])
def test_segment_with_model_most_certain_rotation_is_selected(segment, logit_scales):
    assert np.allclose(segment(EYE, logit_scales=logit_scales).boundaries, segment(EYE).boundaries, atol=0.01)


def test_segment_with_model_small_iris_fails(segment):
    assert (
        segment(simulate_eye(0, 0, camera=Camera(64, 48, iris_size=(0.6, 0.6)))).failure
        == SegmentationFailure.TOO_SMALL
    )


def test_segment_strip_with_model_mask_has_input_size():
    strip, mask = simulate_strip(0, 0, shape=(48, 432))
    logits = cv2.resize(mask - np.float32(0.5), (256, 32), interpolation=cv2.INTER_AREA)[None, None]
    assert (segment_strip_with_model(strip, lambda _: logits, (32, 256)).mask == mask).mean() > 0.99
    assert (
        segment_strip_with_model(strip, lambda _: logits - 1, (32, 256)).failure
        == SegmentationFailure.OCCLUDED
    )
    assert (
        segment_strip_with_model(EYE.image, lambda _: logits, (32, 256)).failure
        == SegmentationFailure.NOT_A_STRIP
    )


def test_segmenter_argument_path_is_rejected():
    for function in (irisfast.segment, irisfast.encode):
        with pytest.raises(irisfast.InputError, match="LearnedSegmenter"):
            function([EYE.image], segmenter="run")
