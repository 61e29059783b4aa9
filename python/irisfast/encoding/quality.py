"""Image quality: ten measures after ISO/IEC 29794-6, their product, and two measures of the polar strip."""

from collections.abc import Callable

import numpy as np

from irisfast import _core

EYE_MEASURES = (
    "usable_area",
    "iris_sclera_contrast",
    "iris_pupil_contrast",
    "pupil_circularity",
    "grey_scale_use",
    "iris_radius",
    "dilation",
    "concentricity",
    "margin_adequacy",
    "sharpness",
)
STRIP_MEASURES = ("strip_sharpness", "texture_density")
MEASURES = ("quality", *EYE_MEASURES, *STRIP_MEASURES)

# The minimum of each measure that does not lower the overall score. Dilation also has a maximum.
SUFFICIENT_VALUES = dict(zip(EYE_MEASURES, (70, 5, 30, 100, 6, 80, 20, 90, 80, 100), strict=True))
MAX_DILATION = 70
# These are 0 for many eyes that match well, such as most close-ups, so they can only halve the score.
_HALF_WEIGHT_MEASURES = ("margin_adequacy", "pupil_circularity")

EdgeDetector = Callable[[np.ndarray], np.ndarray]  # maps a uint8 strip (H, W) to a bool edge map

_HALF_SHARPNESS_POWER = 1_800_000
_CIRCULARITY_HARMONICS = slice(1, 17)
_MARGINS = np.array([0.6, 0.2])  # the required horizontal and vertical margins, in iris radii


def fit_circles(boundaries: np.ndarray) -> np.ndarray:
    """Return (x, y, radius) of each contour (..., P, 2): the centroid, and the mean distance from it."""
    centres = boundaries.mean(axis=-2, dtype=np.float64)
    return np.concatenate(
        [centres, _compute_radii(boundaries, centres).mean(axis=-1, keepdims=True)], axis=-1
    )


def compute_eye_statistics(image: np.ndarray, boundaries: np.ndarray, mask: np.ndarray) -> tuple[float, ...]:
    """Return the pixel statistics and the image size that `compute_eye_measures` needs."""
    pupil, iris = fit_circles(boundaries).tolist()
    return (*_core.compute_eye_statistics(image, mask, pupil, iris), *image.shape[::-1])


def compute_eye_measures(statistics: np.ndarray, boundaries: np.ndarray) -> dict[str, np.ndarray]:
    """Return the overall score and the ten measures from N images' statistics and boundaries (N, 2, P, 2)."""
    usable_count, annulus_count, pupil_level, inner_iris_level, outer_iris_level, sclera, entropy, power = (
        statistics[:, :8].T
    )
    circles = fit_circles(boundaries)
    pupil_centre = circles[:, 0, :2]
    pupil_radius = circles[:, 0, 2]
    centre = circles[:, 1, :2]
    radius = circles[:, 1, 2]
    weber_contrast = np.nan_to_num(np.abs(inner_iris_level - pupil_level) / (20 + pupil_level))
    margins = np.minimum(centre, statistics[:, 8:] - centre) - radius[:, None]
    values = (
        100 * usable_count / np.maximum(annulus_count, 1),
        _compute_sclera_contrast(pupil_level, outer_iris_level, sclera),
        100 * weber_contrast / (0.75 + weber_contrast),
        _compute_circularity(_compute_radii(boundaries[:, 0], pupil_centre)),
        entropy,
        radius,
        100 * pupil_radius / radius,
        100 * np.maximum(0, 1 - np.linalg.norm(pupil_centre - centre, axis=1) / radius),
        100 * np.clip(margins / (_MARGINS * radius[:, None]), 0, 1).min(axis=1),
        100 * power**2 / (power**2 + _HALF_SHARPNESS_POWER**2),
    )
    measures = dict(zip(EYE_MEASURES, values, strict=True))
    return {"quality": compute_overall_score(measures), **measures}


def compute_overall_score(measures: dict[str, np.ndarray]) -> np.ndarray:
    """Return 100 times the product of each measure's ratio to its sufficient value, clipped to [0, 1]."""
    ratios = {name: measures[name] / sufficient for name, sufficient in SUFFICIENT_VALUES.items()}
    ratios["constriction"] = (100 - measures["dilation"]) / (100 - MAX_DILATION)
    for name in _HALF_WEIGHT_MEASURES:
        ratios[name] = (1 + ratios[name]) / 2
    return 100 * np.clip(list(ratios.values()), 0, 1).prod(axis=0)


def compute_strip_measures(
    strip: np.ndarray, mask: np.ndarray, edge_detector: EdgeDetector | None = None
) -> tuple[float, float]:
    """Return the mean gradient magnitude and the fraction of edge pixels in the usable part of the strip."""
    sharpness, density = _core.compute_strip_statistics(strip, mask)
    if edge_detector is not None and mask.any():
        density = float(np.asarray(edge_detector(strip), bool)[mask].mean())
    return sharpness, density


def _compute_radii(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    offsets = points - centres[..., None, :]
    return np.hypot(offsets[..., 0], offsets[..., 1])


def _compute_sclera_contrast(pupil: np.ndarray, iris: np.ndarray, sclera: np.ndarray) -> np.ndarray:
    is_defined = (pupil < iris) & (pupil < sclera)  # also false where a region is fully occluded
    return np.divide(
        100 * np.abs(sclera - iris), sclera + iris - 2 * pupil, out=np.zeros_like(iris), where=is_defined
    )


def _compute_circularity(radii: np.ndarray) -> np.ndarray:
    harmonics = np.fft.fft(radii)[:, _CIRCULARITY_HARMONICS]
    return np.maximum(0, 100 - np.square(np.abs(harmonics)).sum(axis=1) / radii.shape[1])
