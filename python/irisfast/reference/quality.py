"""Reference implementations of the pixel statistics from which the quality metrics are computed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FOCUS_KERNEL_QUADRANT = np.array(
    [[0, 1, 1, 2, 2], [1, 2, 4, 5, 5], [1, 4, 5, 3, 0], [2, 5, 3, -12, -24], [2, 5, 0, -24, -40]]
)
FOCUS_KERNEL = np.pad(_FOCUS_KERNEL_QUADRANT, (0, 4), mode="reflect")
SOBEL = np.outer([1, 2, 1], [-1, 0, 1])
SOBEL_GAIN = 8
EDGE_STRENGTH = 6 * SOBEL_GAIN
SCLERA_TO_IRIS = 0.8


def compute_eye_statistics(image: np.ndarray, mask: np.ndarray, circles: np.ndarray) -> list[float]:
    """Return the usable and total pixel counts of the iris, four medians, the entropy and the focus power.

    The medians are of the pupil, the inner iris, the outer iris and the sclera. `circles` holds the
    (x, y, radius) of the pupil and then of the iris.
    """
    (*pupil, pupil_radius), (*iris, iris_radius) = circles
    y, x = np.indices(image.shape)
    pupil_distance = np.hypot(x - pupil[0], y - pupil[1])
    iris_distance = np.hypot(x - iris[0], y - iris[1])
    middle_radius = (pupil_radius + iris_radius) / 2
    rows, columns = (
        np.clip(centre + SCLERA_TO_IRIS * (coordinate - centre) + 0.5, 0, size - 1).astype(int)
        for coordinate, centre, size in zip((y, x), iris[::-1], image.shape, strict=True)
    )
    regions = [
        pupil_distance <= 0.8 * pupil_radius,
        (pupil_distance > 1.1 * pupil_radius) & (pupil_distance <= middle_radius) & mask,
        (iris_distance > middle_radius) & (iris_distance <= 0.9 * iris_radius) & mask,
        (iris_distance > 1.1 * iris_radius) & (iris_distance <= 1.2 * iris_radius) & mask[rows, columns],
    ]
    medians = [np.median(image[region]) if region.any() else np.nan for region in regions]
    usable_count = ((pupil_distance > pupil_radius) & (iris_distance <= iris_radius) & mask).sum()
    return [
        usable_count,
        _count_ring_pixels(circles),
        *medians,
        _compute_entropy(image),
        _compute_focus_power(image),
    ]


def compute_strip_statistics(strip: np.ndarray, mask: np.ndarray) -> list[float]:
    """Return the mean gradient magnitude and the edge fraction of pixels with a usable 3×3 neighbourhood."""
    windows = sliding_window_view(_pad_strip(strip.astype(int), 2), (3, 3))
    gx, gy = (np.abs((windows * kernel).sum(axis=(2, 3))) for kernel in (SOBEL, SOBEL.T))
    padded_strength = gx + gy
    gx, gy = gx[1:-1, 1:-1], gy[1:-1, 1:-1]
    strength = padded_strength[1:-1, 1:-1]
    before = np.where(gx >= gy, padded_strength[1:-1, :-2], padded_strength[:-2, 1:-1])
    after = np.where(gx >= gy, padded_strength[1:-1, 2:], padded_strength[2:, 1:-1])
    edges = (strength >= EDGE_STRENGTH) & (strength > before) & (strength >= after)
    usable = sliding_window_view(_pad_strip(mask, 1), (3, 3)).all(axis=(2, 3))
    if not usable.any():
        return [np.nan, np.nan]
    magnitude = np.floor(16 * np.sqrt((gx**2 + gy**2).astype(np.float32)) + 0.5) / 16
    return [magnitude[usable].mean(dtype=float) / SOBEL_GAIN, edges[usable].mean()]


def _pad_strip(strip: np.ndarray, margin: int) -> np.ndarray:
    return np.pad(np.pad(strip, [(margin, margin), (0, 0)], "edge"), [(0, 0), (margin, margin)], "wrap")


def _count_ring_pixels(circles: np.ndarray) -> int:
    (pupil_x, pupil_y, pupil_radius), (iris_x, iris_y, iris_radius) = circles
    offsets = np.arange(-int(iris_radius) - 2, int(iris_radius) + 3)
    x, y = int(iris_x) + offsets, int(iris_y) + offsets[:, None]
    return (
        (np.hypot(x - pupil_x, y - pupil_y) > pupil_radius)
        & (np.hypot(x - iris_x, y - iris_y) <= iris_radius)
    ).sum()


def _compute_entropy(image: np.ndarray) -> float:
    probabilities = np.unique(image, return_counts=True)[1] / image.size
    return -(probabilities * np.log2(probabilities)).sum()


def _compute_focus_power(image: np.ndarray) -> float:
    if min(image.shape) < len(FOCUS_KERNEL):
        return 0.0
    windows = sliding_window_view(image, FOCUS_KERNEL.shape)[::4, ::4]
    return np.square((windows * FOCUS_KERNEL).sum(axis=(2, 3))).mean()
