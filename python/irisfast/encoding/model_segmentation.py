"""Derives a segmentation from a model's logit maps of the usable iris, the pupil and the limbus.

The model first sees the whole image, which only locates the iris, and then a close-up window around it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from irisfast.encoding import segmentation
from irisfast.encoding.codes import unwrap
from irisfast.encoding.crops import CropWindow
from irisfast.encoding.quality import fit_circles
from irisfast.encoding.segmentation import Segmentation, SegmentationFailure
from irisfast.encoding.user_segmentation import rasterize_polygons
from irisfast.io.formats.contours import RAY_COUNT

# Maps uint8 (B, H, W) to float32 logits (B, maps, H, W). A strip has only the first map.
Predict = Callable[[np.ndarray], np.ndarray]
USABLE, PUPIL, LIMBUS = range(3)  # The last two are complete discs, including parts behind an eyelid.

EDGE_WIDTH = 0.5  # a disc's map is sigmoid(depth inside its edge / this), in the model's pixels
CLOSEUP_HALF_SIDE = 1.3  # from the centre of a close window to its side, in iris radii
CONVERGENCE_TOLERANCE = 0.1  # the maximum change of a converged window, as a fraction of its side
MAX_CLOSEUP_ITERATIONS = 3
MAX_UNCERTAINTY = 0.09  # a boundary's expected error, in iris radii
FULL_CONFIDENCE_UNCERTAINTY = 0.03

_HARMONICS = (6, 4)  # of the pupil's radius and of the limbus's
_PUPIL_WEIGHT = 0.6  # the pupil's weight in the estimated anisotropy, as in the built-in segmenter
_MAX_DILATION = 0.85
_MIN_CERTAIN_LOGIT = 2.0
_MIN_DISC_AREA = 4  # pixels
_RAY_SAMPLES = (np.arange(96) + 0.5) / 64  # along a ray, in radii of its disc
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(RAY_COUNT) / RAY_COUNT).view(float).reshape(RAY_COUNT, 2)
_SECTOR_COUNT = 16
_EDGE_RINGS = np.linspace(0.7, 1.3, 41)  # in pupil radii
_SLOPE_RINGS = slice(10, -10)  # the central half of those, where the steepest slope is searched


@dataclass(frozen=True)
class _Disc:
    centre: np.ndarray  # (x, y)
    radius: float
    shape: np.ndarray  # (2, 2): the covariance of its pixels, divided by that of a circle of equal area


def make_closeup_window(centre: np.ndarray, radius: float) -> CropWindow:
    return CropWindow(centre, np.full(2, 2 * CLOSEUP_HALF_SIDE * radius))


def segment_with_model(image: np.ndarray, predict: Predict, size: int) -> Segmentation:
    """Segment an eye image with a model whose input is `size` × `size` pixels."""
    if failure := segmentation.find_shape_failure(image) or segmentation.find_contrast_failure(image):
        return Segmentation.failed(image.shape, failure)
    window = CropWindow.from_image_shape(image.shape)
    for iteration in range(1 + MAX_CLOSEUP_ITERATIONS):
        crop = window.crop_image(image, size)
        (logits,) = predict(crop[None])
        limbus = _find_largest_disc(logits[LIMBUS])
        if limbus is None:
            return Segmentation.failed(image.shape, SegmentationFailure.NO_PUPIL)
        next_window = make_closeup_window(
            window.to_image_coordinates(limbus.centre, size), limbus.radius * window.extent[0] / size
        )
        window_change = np.abs(
            [*(next_window.centre - window.centre), *(next_window.extent - window.extent)]
        ).max()
        if iteration and window_change <= CONVERGENCE_TOLERANCE * window.extent[0]:
            return _decode_maps(image, window, _select_best_rotation(crop, logits, predict))
        window = next_window
    return Segmentation.failed(image.shape, SegmentationFailure.NO_IRIS)


def segment_strip_with_model(strip: np.ndarray, predict: Predict, shape: tuple[int, int]) -> Segmentation:
    """Segment a polar strip with a model whose input has `shape`. The boundaries are zeros."""
    if (builtin_result := segmentation.segment_polar(strip)).failure:
        return builtin_result
    logits = predict(cv2.resize(strip, shape[::-1], interpolation=cv2.INTER_AREA)[None])[0, USABLE]
    mask = cv2.resize(logits, strip.shape[::-1], interpolation=cv2.INTER_LINEAR) > 0
    if mask.mean() < segmentation.MIN_USABLE_FRACTION:
        return Segmentation.failed(strip.shape, SegmentationFailure.OCCLUDED)
    return Segmentation(
        builtin_result.boundaries, mask, segmentation.compute_coverage_confidence(float(mask.mean()))
    )


def _select_best_rotation(crop: np.ndarray, logits: np.ndarray, predict: Predict) -> np.ndarray:
    """Return the maps of the 90° rotation with the fewest uncertain pixels: models prefer upright eyes."""
    rotated_logits = predict(np.stack([np.rot90(crop, rotation) for rotation in (1, 2, 3)]))
    candidates = np.stack(
        [logits, *(np.rot90(maps, -rotation, (1, 2)) for rotation, maps in enumerate(rotated_logits, 1))]
    )
    uncertain_counts = (np.abs(candidates[:, [USABLE, LIMBUS]]) < _MIN_CERTAIN_LOGIT).sum(axis=(1, 2, 3))
    return candidates[np.argmax((candidates[:, LIMBUS] > 0).sum(axis=(1, 2)) / (1 + uncertain_counts))]


def _decode_maps(image: np.ndarray, window: CropWindow, logits: np.ndarray) -> Segmentation:
    pupil = _find_largest_disc(logits[PUPIL])
    limbus = _find_largest_disc(logits[LIMBUS])
    size = logits.shape[-1]
    if pupil is None or limbus is None:
        return Segmentation.failed(image.shape, SegmentationFailure.NO_PUPIL)
    contours, uncertainties = _trace_contours(logits[[PUPIL, LIMBUS]], (pupil, limbus))
    boundaries = window.to_image_coordinates(contours, size).astype(np.float32)
    if uncertainties[0] > MAX_UNCERTAINTY:
        return Segmentation.failed(image.shape, SegmentationFailure.NO_PUPIL, boundaries)
    pupil_extent = np.linalg.norm(pupil.centre - limbus.centre) + pupil.radius
    if uncertainties[1] > MAX_UNCERTAINTY or pupil_extent > _MAX_DILATION * limbus.radius:
        return Segmentation.failed(image.shape, SegmentationFailure.NO_IRIS, boundaries)
    usable = (
        cv2.warpAffine(logits[USABLE], window.get_affine_matrix(size), image.shape[::-1], borderValue=-1) > 0
    )
    boundary_confidence = float(
        np.interp(uncertainties.max(), (FULL_CONFIDENCE_UNCERTAINTY, MAX_UNCERTAINTY), (1, 0))
    )
    return _apply_quality_limits(
        image, boundaries, usable & rasterize_polygons(list(boundaries), image.shape), boundary_confidence
    )


def _apply_quality_limits(
    image: np.ndarray, boundaries: np.ndarray, mask: np.ndarray, boundary_confidence: float
) -> Segmentation:
    """Apply the built-in segmenter's limits, because a model also finds irises that cannot be matched."""
    strips = unwrap(image[None], boundaries[None], mask[None], device="cpu", threads=1)
    radius = fit_circles(boundaries[1])[2]
    usable_fraction = float(strips.masks.mean())
    blur = segmentation.compute_relative_blur(_estimate_edge_blur(image, boundaries[0]), radius)
    if radius < segmentation.MIN_IRIS_RADIUS:
        failure = SegmentationFailure.TOO_SMALL
    elif usable_fraction < segmentation.MIN_USABLE_FRACTION:
        failure = SegmentationFailure.OCCLUDED
    elif blur > segmentation.MAX_BLUR:
        failure = SegmentationFailure.BLURRED
    elif segmentation.segment_polar(strips.images[0]).failure:
        failure = SegmentationFailure.NO_TEXTURE
    else:
        confidence = min(
            boundary_confidence,
            segmentation.compute_coverage_confidence(usable_fraction),
            segmentation.compute_sharpness_confidence(blur),
        )
        return Segmentation(boundaries, mask, confidence)
    return Segmentation.failed(image.shape, failure, boundaries)


def _find_largest_disc(logits: np.ndarray) -> _Disc | None:
    contours, _ = cv2.findContours((logits > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    moments = max(map(cv2.moments, contours), key=lambda item: item["m00"], default=None)
    if moments is None or moments["m00"] < _MIN_DISC_AREA:
        return None
    covariance = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    radius = (moments["m00"] / np.pi) ** 0.5 + 0.5  # A contour runs through the centres of edge pixels.
    return _Disc(centre, radius, covariance / np.linalg.det(covariance) ** 0.5)


def _trace_contours(logits: np.ndarray, discs: tuple[_Disc, _Disc]) -> tuple[np.ndarray, np.ndarray]:
    """Return both contours (2, P, 2), evenly spaced before a common stretch, and their uncertainties (2,).

    Along a ray the radius is ∫ p dr. The uncertainty is ∫ |p − fitted disc| dr, minus that of a perfect map.
    """
    values, axes = np.linalg.eigh(_PUPIL_WEIGHT * discs[0].shape + (1 - _PUPIL_WEIGHT) * discs[1].shape)
    rays = _UNIT_CIRCLE @ (axes * np.sqrt(values)) @ axes.T
    contours = []
    uncertainties = []
    for logit, disc, harmonics in zip(logits, discs, _HARMONICS, strict=True):
        steps = disc.radius * _RAY_SAMPLES
        step = steps[1] - steps[0]
        positions = (disc.centre + steps[:, None, None] * rays).astype(np.float32)
        probabilities = expit(
            cv2.remap(logit, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        )
        radii = np.fft.irfft(np.fft.rfft(step * probabilities.sum(axis=0))[: harmonics + 1], RAY_COUNT)
        residual = step * np.abs(probabilities - (steps[:, None] < radii)).sum(axis=0).mean()
        contours.append(disc.centre + radii[:, None] * rays)
        uncertainties.append((residual - EDGE_WIDTH * np.log(4)) / discs[1].radius)
    return np.array(contours), np.array(uncertainties)


def _estimate_edge_blur(image: np.ndarray, pupil: np.ndarray) -> float:
    """Return the Gaussian blur s of the pupil edge in pixels: a step h has the peak slope h / (s √(2π))."""
    *centre, radius = fit_circles(pupil)
    positions = (centre + _EDGE_RINGS[:, None, None] * (pupil - centre)).astype(np.float32)
    levels = cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # Noise would increase the slope of single rays, so they are averaged by sector.
    profiles = levels.reshape(len(_EDGE_RINGS), _SECTOR_COUNT, -1).mean(axis=2)
    slopes = np.abs(np.gradient(profiles, radius * _EDGE_RINGS, axis=0)[_SLOPE_RINGS]).max(axis=0)
    height = np.median(np.abs(profiles[-1] - profiles[0]))
    return float(height / (np.sqrt(2 * np.pi) * max(np.quantile(slopes, 0.6), 1e-3)))
