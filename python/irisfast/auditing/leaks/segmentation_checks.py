"""Tells which templates may come from a wrong segmentation, which would hide a real iris from the matcher.

A typical failure keeps the pupil and takes an edge inside the iris for the limbus. That lowers the
confidence and raises the dilation.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from irisfast.auditing.datasets import AuditDataset

MIN_CONFIDENCE = 0.5
MIN_CONFIRMED_CONFIDENCE = 0.25  # for a segmentation with a typical dilation that another image confirms

# In percent, as the quality measures are. A margin extends the range of 99% of the real images.
DILATION_MARGIN = 10.0
CONCENTRICITY_MARGIN = 8.0
_RANGE_PERCENTILES = (0.5, 99.5)
_TYPICAL_DILATION_PERCENTILE = 95

_BACKGROUND_TOLERANCE = 6  # grey levels
_MIN_BACKGROUND_BORDER_FRACTION = 0.4
_MIN_CUT_OUT_DILATION = 0.18  # a larger foreground is more than an iris
_MAX_DISC_SIZE = 0.51  # radius over the image's longer side; a frame rotated onto black exceeds it
_ARC_TOLERANCE = 0.04  # of the radius
_MIN_ARC_FRACTION = 0.25  # of the circle that encloses the foreground
_ARC_SECTOR_COUNT = 72
_MIN_COVERED_RADIUS_RATIO = 0.93


@dataclass(frozen=True)
class GeometryRange:
    """The geometry that a synthetic eye may have. The defaults serve a real set without boundaries."""

    min_dilation: float = 14.0
    max_dilation: float = 63.0
    max_typical_dilation: float = 49.0
    min_concentricity: float = 82.0


def measure_geometry_range(real: AuditDataset) -> GeometryRange:
    dilations = real.get_attribute("dilation")
    is_measured = np.isfinite(dilations) & ~(real.get_attribute("confidence") < MIN_CONFIDENCE)
    if not is_measured.any():
        return GeometryRange()
    low, high = np.percentile(dilations[is_measured], _RANGE_PERCENTILES)
    typical = np.percentile(dilations[is_measured], _TYPICAL_DILATION_PERCENTILE)
    concentricity = np.percentile(real.get_attribute("concentricity")[is_measured], _RANGE_PERCENTILES[0])
    return GeometryRange(
        low - DILATION_MARGIN, high + DILATION_MARGIN, typical, concentricity - CONCENTRICITY_MARGIN
    )


def find_low_confidence(
    dataset: AuditDataset, geometry: GeometryRange, is_confirmed: np.ndarray | bool
) -> np.ndarray:
    """Return bool (templates,): whether a segmentation's confidence is too low to rely on.

    A template `is_confirmed` if it matches another image of its set, as a wrong one seldom does.
    """
    confidences = dataset.get_attribute("confidence")
    is_typical = dataset.get_attribute("dilation") <= geometry.max_typical_dilation
    return confidences < np.where(is_confirmed & is_typical, MIN_CONFIRMED_CONFIDENCE, MIN_CONFIDENCE)


def find_atypical_geometry(dataset: AuditDataset, geometry: GeometryRange) -> np.ndarray:
    """Return bool (templates,): whether an eye's geometry is outside the range. A strip's never is."""
    dilations = dataset.get_attribute("dilation")
    is_off_centre = dataset.get_attribute("concentricity") < geometry.min_concentricity
    return (dilations < geometry.min_dilation) | (dilations > geometry.max_dilation) | is_off_centre


def is_missegmented_cut_out(image: np.ndarray, pupil: np.ndarray, limbus: np.ndarray) -> bool:
    """Return whether the image is a disc on a uniform background, and `limbus` lies inside that disc.

    The segmenter expects a bright sclera, so it cannot find the limbus of an iris on black. `pupil` and
    `limbus` are (x, y, radius).
    """
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]).astype(int)
    level = int(np.median(image[[0, 0, -1, -1], [0, -1, 0, -1]]))
    if (np.abs(border - level) <= _BACKGROUND_TOLERANCE).mean() < _MIN_BACKGROUND_BORDER_FRACTION:
        return False
    is_foreground = cv2.absdiff(image, np.full_like(image, level)) > _BACKGROUND_TOLERANCE
    foreground = cv2.morphologyEx(is_foreground.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    outlines, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return False
    points = np.concatenate(outlines)[:, 0]
    centre, radius = cv2.minEnclosingCircle(points)
    if limbus[2] >= _MIN_COVERED_RADIUS_RATIO * radius or pupil[2] < _MIN_CUT_OUT_DILATION * radius:
        return False
    if radius > _MAX_DISC_SIZE * max(image.shape):
        return False
    x, y = (points - centre).T
    arc_angles = np.arctan2(y, x)[np.hypot(x, y) > (1 - _ARC_TOLERANCE) * radius]
    sector_counts, _ = np.histogram(arc_angles, _ARC_SECTOR_COUNT, (-np.pi, np.pi))
    return bool((sector_counts > 0).mean() >= _MIN_ARC_FRACTION)
