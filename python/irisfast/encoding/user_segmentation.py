"""Completes a user-supplied segmentation: masks from boundaries, the reverse, and open-iris's geometry."""

import math
from dataclasses import replace

import cv2
import numpy as np

from irisfast.encoding.boundary_checks import check_boundaries
from irisfast.encoding.codes import Strips, unwrap
from irisfast.encoding.presets import get_preset
from irisfast.encoding.segmentation import Segmentation, SegmentationFailure, segment_image, segment_strip
from irisfast.encoding.segmenters import Segmenter
from irisfast.io.formats.contours import Contours, load_contours, resample_rays
from irisfast.runtime.arrays import validate_array

_LOCALIZATION_FAILURES = (
    SegmentationFailure.NO_PUPIL,
    SegmentationFailure.NO_IRIS,
    SegmentationFailure.OCCLUDED,
)
_MIN_MASK_AGREEMENT = 0.9  # the fraction of a user's mask that must be inside the detected boundaries
_DILATION_RANGE = (0.1, 0.8)  # the ratios of hole radius to outer radius at which the hole can be a pupil
_MAX_CENTRE_OFFSET = 0.3  # as a fraction of the outer radius
_EDGE_SEARCH_RADII = (1.3, 1.15, 1.08)  # pupil radii within which an edge belongs to the pupil, per fit


def complete_segmentation(
    image: np.ndarray, mask: np.ndarray | None, contours: Contours | None, segmenter: Segmenter | None = None
) -> tuple[Contours, np.ndarray, float]:
    """Return the boundaries, the mask and the confidence, computing whichever the user did not supply."""
    if contours is None:
        segmentation = (segmenter or segment_image)(image)
        if (
            mask is not None
            and contradicts_segmentation(mask, segmentation)
            and (circles := fit_circles_to_mask(mask))
        ):
            return circles, mask, 1.0
        return (
            Contours(segmentation.checked().boundaries),
            segmentation.mask if mask is None else mask,
            segmentation.confidence,
        )
    if contours.eyeball is not None:
        visible = compute_visible_mask(contours, image.shape)
        return contours, visible if mask is None else visible & mask, 1.0
    confidence = check_boundaries(image, contours.boundaries)
    return contours, compute_usable_mask(image, contours.boundaries) if mask is None else mask, confidence


def contradicts_segmentation(mask: np.ndarray, segmentation: Segmentation) -> bool:
    """Return whether the user's mask locates the iris where the segmenter did not find it."""
    if segmentation.failure is not None:
        return segmentation.failure in _LOCALIZATION_FAILURES
    return (
        not mask.any()
        or rasterize_polygons(list(segmentation.boundaries), mask.shape)[mask].mean() < _MIN_MASK_AGREEMENT
    )


def unwrap_open_iris(
    image: np.ndarray,
    pupil: np.ndarray,
    iris: np.ndarray,
    eyeball: np.ndarray,
    noise_mask: np.ndarray,
    angle: float = 0.0,
) -> Strips:
    """Reproduce open-iris's strip (1, 128, P) and its mask bit for bit, from that library's geometry.

    The contours are its extrapolated (P, 2) arrays, the noise mask is true on noise, the angle in radians.
    """
    boundaries = validate_array([pupil, iris], "the pupil and iris contours", "float32", "2, P, 2")
    contours = Contours(boundaries, validate_array(eyeball, "eyeball", "float32", "K, 2"), angle)
    image = validate_array(image, "image", "uint8", "H, W")
    noise_free = ~validate_array(noise_mask, "noise_mask", "bool", "H, W")
    preset = get_preset("open-iris")
    preset = replace(preset, sampling=replace(preset.sampling, columns=boundaries.shape[1]))
    mask = compute_visible_mask(contours, noise_free.shape) & noise_free
    return unwrap(image[None], get_upright_boundaries(contours)[None], mask[None], preset, device="cpu")


def get_upright_boundaries(contours: Contours) -> np.ndarray:
    """Return the boundaries rolled to start at the point nearest to the rotated eye's 3 o'clock."""
    point_count = contours.boundaries.shape[1]
    shift = round(math.degrees(contours.angle) * point_count / 360)
    return np.roll(contours.boundaries, -shift, axis=1) if shift else contours.boundaries


def compute_visible_mask(contours: Contours, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask inside limbus and eyeball. As in open-iris it includes the pupil, which strips omit."""
    assert contours.eyeball is not None
    return rasterize_polygons([contours.boundaries[1]], shape) & rasterize_polygons([contours.eyeball], shape)


def compute_usable_mask(image: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Return the usable pixels between `boundaries`, by mapping the strip's occlusions back to the image."""
    strips = unwrap(image[None], boundaries[None], device="cpu")
    usable = segment_strip(strips.images[0]) & strips.masks[0]
    # Each pixel of the strip becomes a cell, so that regions which meet at its seam leave no gap.
    occluded = cv2.dilate(np.pad(~usable, (0, 1)).view(np.uint8), np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(occluded, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    rows, columns = usable.shape
    pupil, limbus = resample_rays(boundaries, columns)
    polygons = []
    for contour in contours:
        ray = contour[:, 0, 0] % columns
        radial_fraction = contour[:, 0, 1:] / rows
        polygons.append((1 - radial_fraction) * pupil[ray] + radial_fraction * limbus[ray])
    return rasterize_polygons([pupil, limbus], image.shape) & ~rasterize_polygons(polygons, image.shape)


def fit_circles_to_mask(mask: np.ndarray) -> Contours | None:
    """Return the circles of an annular mask's hole and outer edge, or None if the mask is not annular."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # removes noise
    contours, _ = cv2.findContours(opened, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    edge = np.concatenate(contours)[:, 0]
    centre, radius = cv2.minEnclosingCircle(edge)
    # The largest gap is the pupil, or the part of it below an eyelid. Its edge determines the full circle.
    gaps = rasterize_polygons([cv2.convexHull(edge)], mask.shape) & (opened == 0)
    _, pupil_radius, _, deepest = cv2.minMaxLoc(cv2.distanceTransform(gaps.view(np.uint8), cv2.DIST_L2, 5))
    pupil_centre = np.array(deepest, float)
    for search_radius in _EDGE_SEARCH_RADII:
        pupil_edge = edge[np.linalg.norm(edge - pupil_centre, axis=1) <= search_radius * pupil_radius].astype(
            float
        )
        if len(pupil_edge) < 3:
            return None
        # |p|² = 2 c·p + (r² − |c|²) is linear in the unknowns.
        fit = np.linalg.lstsq(
            np.column_stack([2 * pupil_edge, np.ones(len(pupil_edge))]), (pupil_edge**2).sum(axis=1)
        )[0]
        pupil_centre = fit[:2]
        pupil_radius = float(np.linalg.norm(pupil_edge - fit[:2], axis=1).mean())
    is_centred = np.linalg.norm(pupil_centre - centre) <= _MAX_CENTRE_OFFSET * radius
    if not (is_centred and _DILATION_RANGE[0] * radius < pupil_radius < _DILATION_RANGE[1] * radius):
        return None
    return load_contours([(*pupil_centre, pupil_radius - 0.5), (*centre, radius)])


def rasterize_polygons(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of pixels inside an odd number of the polygons, or on the edge of one."""
    raster = np.zeros(shape, np.uint8)
    if polygons:
        cv2.fillPoly(raster, [np.rint(polygon).astype(np.int32) for polygon in polygons], 1)
    return raster.view(bool)
