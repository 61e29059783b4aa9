"""The built-in segmenter: the native core measures an image, and this module applies the thresholds."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from irisfast import _core
from irisfast.errors import InputError
from irisfast.io.formats.contours import RAY_COUNT

MIN_IMAGE_SIDE = 32  # pixels
MIN_STRIP_SHAPE = (8, 64)  # rows and columns
MAX_IMAGE_SIDE = 1 << 16
MIN_STRIP_ASPECT_RATIO = 3.5  # No eye image has so large an aspect ratio.
CAMERA_ASPECT_RATIOS = (1.1, 1.9)  # width over height; strips are square, or at least twice as wide as high
MIN_INTENSITY_RANGE = 8  # grey levels

# An image fails beyond a MIN or MAX value, and has confidence 1 from the FULL_CONFIDENCE value on.
MIN_EVIDENCE = 0.055
FULL_CONFIDENCE_EVIDENCE = 0.2
CLUTTER_PENALTY = 3.0
MIN_SMOOTHNESS = 0.25
CERTAIN_PUPIL_SUPPORT = 0.7  # Above this, weak evidence is attributed to the limbus.
MIN_LIMBUS_SUPPORT = 0.08
MIN_IRIS_RADIUS = 18.0  # pixels
MIN_USABLE_FRACTION = 0.2
FULL_CONFIDENCE_USABLE_FRACTION = 0.6
MAX_BLUR = 0.038  # a Gaussian's standard deviation, in iris radii
MAX_BLUR_WITHOUT_DETAIL = 0.025
FULL_CONFIDENCE_BLUR = 0.015
SAMPLING_BLUR = 1.0  # pixels: the blur that the pixel grid adds to a sharp edge
MIN_DETAIL_RATIO = 0.33  # the contrast of the fine texture, divided by that of all variation in the iris
MIN_TEXTURE = 0.3  # grey levels


class SegmentationFailure(StrEnum):
    """The reason why an image has no usable iris. Galleries store these texts, as "category: detail"."""

    TOO_SMALL = "too small: the image or its iris has too few pixels"
    TOO_LARGE = f"too large: a side of the image exceeds {MAX_IMAGE_SIDE} pixels"
    BLANK = "blank: the image has no contrast"
    POLAR_STRIP = "polar strip: this looks like an unwrapped iris, not an eye (use --polar)"
    NOT_A_STRIP = "not a polar strip: this looks like an eye, not an unwrapped iris (leave out --polar)"
    NO_PUPIL = "no pupil: the eye is closed, or there is no eye"
    NO_IRIS = "no iris: nothing around the pupil looks like the edge of an iris"
    OCCLUDED = "occluded: lids, lashes or reflections hide nearly all of the iris"
    BLURRED = "blurred: the iris is far out of focus"
    NO_TEXTURE = "no texture: the iris shows no pattern"


@dataclass(frozen=True)
class Segmentation:
    """The location of the iris. After a failure the mask is empty, and the boundaries are rough or zeros."""

    boundaries: np.ndarray  # float32 (2, P, 2): pupil and limbus, clockwise from 3 o'clock, as (x, y)
    mask: np.ndarray  # bool (H, W), true on usable iris
    confidence: float  # from 0 to 1
    failure: str | None = None  # the reason, or None after a success

    @staticmethod
    def failed(shape: tuple[int, ...], reason: str, boundaries: np.ndarray | None = None) -> "Segmentation":
        """Return a failed segmentation of an image of `shape`."""
        if boundaries is None:
            boundaries = np.zeros((2, RAY_COUNT, 2), np.float32)
        return Segmentation(boundaries, np.zeros(shape, bool), 0.0, str(reason))

    def checked(self) -> "Segmentation":
        """Return this segmentation, or raise InputError with its failure reason."""
        if self.failure is not None:
            raise InputError(self.failure)
        return self


def segment_image(image: np.ndarray) -> Segmentation:
    """Return the boundaries, mask and confidence of one uint8 image (H, W), or its failure reason."""
    if failure := find_shape_failure(image):
        return Segmentation.failed(image.shape, failure)
    measurements, mask = _core.segment_eye(image)
    if measurements is None:
        return Segmentation.failed(image.shape, find_contrast_failure(image) or SegmentationFailure.NO_PUPIL)
    if failure := _find_eye_failure(measurements):
        return Segmentation.failed(image.shape, failure, measurements.boundaries)
    return Segmentation(measurements.boundaries, mask, _compute_confidence(measurements))


def segment_strip(strip: np.ndarray) -> np.ndarray:
    """Return the usable-pixel mask of one uint8 polar strip (rows, columns) whose row 0 is at the pupil."""
    _check_greyscale(strip)
    if _find_strip_size_failure(strip):
        return np.zeros(strip.shape, bool)
    return _core.segment_strip(strip)[1]


def segment_polar(strip: np.ndarray) -> Segmentation:
    """Return the mask of an input that is declared polar, or its failure. The boundaries are zeros."""
    _check_greyscale(strip)
    if failure := _find_strip_failure(strip):
        return Segmentation.failed(strip.shape, failure)
    texture, mask = _core.segment_strip(strip)
    if texture < MIN_TEXTURE:
        return Segmentation.failed(strip.shape, SegmentationFailure.NO_TEXTURE)
    return Segmentation(np.zeros((2, RAY_COUNT, 2), np.float32), mask, 1.0)


def find_shape_failure(image: np.ndarray) -> SegmentationFailure | None:
    """Return the reason why an image of this shape cannot be an eye image, or None."""
    _check_greyscale(image)
    short_side, long_side = sorted(image.shape)
    if long_side > MAX_IMAGE_SIDE:
        return SegmentationFailure.TOO_LARGE
    if long_side >= MIN_STRIP_ASPECT_RATIO * short_side and short_side >= MIN_STRIP_SHAPE[0]:
        return SegmentationFailure.POLAR_STRIP
    return SegmentationFailure.TOO_SMALL if short_side < MIN_IMAGE_SIDE else None


def find_contrast_failure(image: np.ndarray) -> SegmentationFailure | None:
    return SegmentationFailure.BLANK if np.ptp(image) < MIN_INTENSITY_RANGE else None


def compute_relative_blur(blur: float, iris_radius: float) -> float:
    """Convert a Gaussian's standard deviation from pixels to iris radii, without the sampling blur."""
    return max(blur**2 - SAMPLING_BLUR**2, 0) ** 0.5 / iris_radius


def compute_coverage_confidence(usable_fraction: float) -> float:
    return float(np.interp(usable_fraction, (MIN_USABLE_FRACTION, FULL_CONFIDENCE_USABLE_FRACTION), (0, 1)))


def compute_sharpness_confidence(blur: float) -> float:
    return float(np.interp(blur, (FULL_CONFIDENCE_BLUR, MAX_BLUR), (1, 0)))


def _check_greyscale(image: np.ndarray) -> None:
    if image.ndim != 2 or image.dtype != np.uint8:
        raise InputError(f"expected one uint8 image (H, W), not {image.dtype} of shape {image.shape}")


def _find_strip_failure(strip: np.ndarray) -> SegmentationFailure | None:
    height, width = strip.shape
    if CAMERA_ASPECT_RATIOS[0] * height < width < CAMERA_ASPECT_RATIOS[1] * height:
        return SegmentationFailure.NOT_A_STRIP
    if failure := _find_strip_size_failure(strip) or find_contrast_failure(strip):
        return failure
    return SegmentationFailure.NOT_A_STRIP if segment_image(strip).failure is None else None


def _find_strip_size_failure(strip: np.ndarray) -> SegmentationFailure | None:
    if any(side < min_side for side, min_side in zip(strip.shape, MIN_STRIP_SHAPE, strict=True)):
        return SegmentationFailure.TOO_SMALL
    return SegmentationFailure.TOO_LARGE if max(strip.shape) > MAX_IMAGE_SIDE else None


def _is_blurred(measurements: "_core.EyeMeasurements") -> bool:
    """Return whether the pupil edge exceeds the blur limit, which is lower if fine texture is missing too."""
    lacks_detail = measurements.texture < MIN_DETAIL_RATIO * measurements.shading_residual
    return compute_relative_blur(measurements.blur, measurements.iris_radius) > (
        MAX_BLUR_WITHOUT_DETAIL if lacks_detail else MAX_BLUR
    )


def _compute_evidence(measurements: "_core.EyeMeasurements") -> float:
    """Score the resemblance to an eye: a uniform disc with an edge, inside a smooth annulus with an edge."""
    smoothness = max(
        1 - CLUTTER_PENALTY * measurements.shading_residual / measurements.intensity_range, MIN_SMOOTHNESS
    )
    return (
        measurements.pupil_support * measurements.pupil_uniformity * measurements.limbus_support * smoothness
    )


def _find_eye_failure(measurements: "_core.EyeMeasurements") -> SegmentationFailure | None:
    if _compute_evidence(measurements) < MIN_EVIDENCE or measurements.limbus_support < MIN_LIMBUS_SUPPORT:
        return (
            SegmentationFailure.NO_IRIS
            if measurements.pupil_support > CERTAIN_PUPIL_SUPPORT
            else SegmentationFailure.NO_PUPIL
        )
    if measurements.iris_radius < MIN_IRIS_RADIUS:
        return SegmentationFailure.TOO_SMALL
    if _is_blurred(measurements):
        return SegmentationFailure.BLURRED
    if measurements.usable_fraction < MIN_USABLE_FRACTION:
        return SegmentationFailure.OCCLUDED
    return SegmentationFailure.NO_TEXTURE if measurements.texture < MIN_TEXTURE else None


def _compute_confidence(measurements: "_core.EyeMeasurements") -> float:
    """Return the minimum of three scores, each 0 at its failure threshold and 1 at full confidence."""
    return min(
        float(np.interp(_compute_evidence(measurements), (MIN_EVIDENCE, FULL_CONFIDENCE_EVIDENCE), (0, 1))),
        compute_coverage_confidence(measurements.usable_fraction),
        compute_sharpness_confidence(compute_relative_blur(measurements.blur, measurements.iris_radius)),
    )
