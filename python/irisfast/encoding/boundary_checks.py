"""Checks that the user's boundaries fit the pupil and the limbus of their image."""

import numpy as np

from irisfast.encoding.segmentation import segment_image
from irisfast.errors import InputError
from irisfast.io.formats.contours import RAY_COUNT, resample_rays

MIN_RADII = (1.0, 5.0)  # pixels, of the pupil and of the limbus
MIN_REFERENCE_CONFIDENCE = 0.5  # from which the built-in segmenter's result can reject the user's

# Intensity is compared at these multiples of a boundary's radius, and at their reciprocals.
_EDGE_SCALES = np.array([1.06, 1.12, 1.18])
_MIN_EDGE_STEP = 6  # grey levels
_MIN_EDGE_FRACTIONS = (0.8, 0.7)  # of the rays, for the pupil and for the limbus
# Eyelids cover the limbus on the other rays.
_LATERAL_RAYS = np.abs(np.cos(2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT)) > 0.85
# Manually annotated boundaries are within these tolerances of the true ones.
_CENTRE_TOLERANCE = 0.22  # limbus radii
_RADIUS_TOLERANCES = np.log([1.6, 1.35])  # log ratios, for the pupil and for the limbus
_MIN_CORRECTED_ERROR = 0.5  # tolerances; a smaller error is never attributed to a convention
_MIN_CORRECTION_GAIN = 3  # the factor by which a correction must reduce an error that is within tolerance


def check_boundaries(image: np.ndarray, boundaries: np.ndarray) -> float:
    """Return the confidence in `boundaries` (2, P, 2): 1 if they fit `image`, and 0 if nothing shows that.

    Raises InputError with the likely cause if the image's pupil and limbus are elsewhere.
    """
    boundaries = resample_rays(boundaries)
    _, radii = _measure_circles(boundaries)
    for name, radius, min_radius in zip(("pupil", "iris"), radii, MIN_RADII, strict=True):
        if radius < min_radius:
            raise InputError(
                f"bad boundaries: the {name} radius is {radius:.2g} pixels, and the minimum is "
                f"{min_radius:g}; give pixels, not fractions of the image size or millimetres"
            )
    has_edges = _detect_edges(image, boundaries)
    if all(has_edges):
        return 1.0
    reference = segment_image(image)
    corrections = _list_corrections(boundaries, image.shape)
    if reference.failure is None:
        error = _measure_error(boundaries, reference.boundaries)
        errors = {
            cause: _measure_error(points, reference.boundaries) for cause, points in corrections.items()
        }
        cause = min(errors, key=errors.__getitem__)
        if error > _MIN_CORRECTED_ERROR and errors[cause] < min(error / _MIN_CORRECTION_GAIN, 1):
            raise _build_misfit_error(cause)
        if error <= 1:
            return 1.0
        if errors[cause] <= _MIN_CORRECTED_ERROR:
            raise _build_misfit_error(cause)
    for cause, points in corrections.items():
        if _measure_error(boundaries, points) > 1 and all(_detect_edges(image, points)):
            raise _build_misfit_error(cause)
    if reference.confidence >= MIN_REFERENCE_CONFIDENCE:
        raise _build_misfit_error(
            f"they are {_format_circles(boundaries)}, and the image shows "
            f"{_format_circles(reference.boundaries)}; "
            "check for diameters, swapped x and y, and a resized or different image"
        )
    return float(has_edges[0] and reference.failure is not None)


def _build_misfit_error(cause: str) -> InputError:
    return InputError(f"bad boundaries: they do not fit the image's pupil and limbus; {cause}")


def _measure_circles(boundaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres (2, 2) and the mean radii (2,)."""
    centres = boundaries.mean(axis=1)
    return centres, np.linalg.norm(boundaries - centres[:, None], axis=2).mean(axis=1)


def _format_circles(boundaries: np.ndarray) -> str:
    circles = zip(*_measure_circles(boundaries), strict=True)
    return " and ".join(f"({x:.0f}, {y:.0f}, radius {radius:.0f})" for (x, y), radius in circles)


def _list_corrections(boundaries: np.ndarray, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return the boundaries that the user would have meant under each common mistake, by its description."""
    centres = boundaries.mean(axis=1, keepdims=True)
    _, radii = _measure_circles(boundaries)
    offsets = boundaries - centres
    swapped = centres[..., ::-1]
    flipped = centres * [1, -1] + [0, shape[0] - 1]
    return {
        "the radii look like diameters: halve them, or use pupil_diameter and iris_diameter columns": (
            centres + offsets / 2
        ),
        "the iris radius looks like a diameter": centres + offsets / [[[1]], [[2]]],
        "x and y look like the corner of a bounding box, not the centre": boundaries + radii[:, None, None],
        "x and y look swapped: x is the column and y is the row": swapped + offsets,
        "x and y look swapped, and the radii look like diameters": swapped + offsets / 2,
        "the radii look halved: check that no radius is given as a diameter": centres + 2 * offsets,
        "y seems to run upwards: it must start at the top row": flipped + offsets,
    }


def _measure_error(boundaries: np.ndarray, reference: np.ndarray) -> float:
    """Return the largest difference in a centre or a radius, as a multiple of its tolerance."""
    centres, radii = _measure_circles(boundaries)
    reference_centres, reference_radii = _measure_circles(reference)
    distance = np.linalg.norm(centres - reference_centres, axis=1).max() / reference_radii[1]
    radius_errors = np.abs(np.log(radii / reference_radii)) / _RADIUS_TOLERANCES
    return float(max(distance / _CENTRE_TOLERANCE, *radius_errors))


def _detect_edges(image: np.ndarray, boundaries: np.ndarray) -> tuple[bool, bool]:
    """Return whether the image becomes brighter outwards across the pupil boundary and the limbus."""
    centres = boundaries.mean(axis=1, keepdims=True)
    scales = np.stack([1 / _EDGE_SCALES, _EDGE_SCALES])[..., None, None, None]
    points = np.rint(centres + scales * (boundaries - centres)).astype(np.intp)  # (2, scales, 2, RAYS, 2)
    clipped = points.clip(0, [image.shape[1] - 1, image.shape[0] - 1])
    inner, outer = image[clipped[..., 1], clipped[..., 0]].mean(axis=1)
    is_edge = (outer - inner >= _MIN_EDGE_STEP) & (points == clipped).all(axis=(0, 1, 4))
    min_pupil_fraction, min_limbus_fraction = _MIN_EDGE_FRACTIONS
    return is_edge[0].mean() >= min_pupil_fraction, is_edge[1, _LATERAL_RAYS].mean() >= min_limbus_fraction
