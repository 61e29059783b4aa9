"""Alterations of real images that imitate how other cameras and pipelines differ from a clean close-up.

Each takes an image, its boundaries and a random generator, from which every call samples new parameters.
"""

from collections.abc import Callable

import cv2
import numpy as np

Rng = np.random.Generator
Alteration = Callable[[np.ndarray, np.ndarray, Rng], np.ndarray]


def _to_uint8(levels: np.ndarray | float) -> np.ndarray:
    return np.clip(np.rint(levels), 0, 255).astype(np.uint8)


def _fit_circle(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centroid of a contour, and its mean radius."""
    centre = points.mean(axis=0)
    return centre, float(np.linalg.norm(points - centre, axis=1).mean())


def _create_pixel_grid(image: np.ndarray) -> np.ndarray:
    """Return the (x, y) of each pixel, as (H, W, 2)."""
    return np.moveaxis(np.indices(image.shape)[::-1], 0, -1).copy()


def _measure_iris_level(image: np.ndarray, boundaries: np.ndarray) -> float:
    inner_iris = 0.7 * boundaries[0] + 0.3 * boundaries[1]
    x, y = np.clip(inner_iris, 0, np.subtract(image.shape[::-1], 1)).astype(int).T
    return max(float(np.median(image[y, x])), 1)


def _resize_image(image: np.ndarray, x_scale: float, y_scale: float) -> np.ndarray:
    interpolation = cv2.INTER_AREA if max(x_scale, y_scale) <= 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=x_scale, fy=y_scale, interpolation=interpolation)


def _add_noise(image: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    return _to_uint8(image + sigma * rng.standard_normal(image.shape, dtype=np.float32))


def _add_reflections(image: np.ndarray, centres: np.ndarray, radius: float) -> np.ndarray:
    light = np.zeros(image.shape, np.float32)
    for x, y in centres:
        cv2.circle(light, (round(x), round(y)), round(radius), 330, -1)
    return _to_uint8(image + cv2.GaussianBlur(light, (0, 0), 1.2))


def keep_unaltered(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    return image


def rescale_image(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    scale = 2 ** rng.uniform(-1, 1)
    return _resize_image(image, scale, scale)


def embed_in_frame(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Embed the image anywhere in a black or grey 640×480 frame; the iris is 20 to 50% of its height."""
    scale = rng.uniform(96, 240) / (2 * _fit_circle(boundaries[1])[1])
    scaled = _resize_image(image, scale, scale)[:480, :640]
    frame = np.full((480, 640), rng.choice([0, 128]), np.uint8)
    top, left = (rng.integers(slack + 1) for slack in np.subtract(frame.shape, scaled.shape))
    frame[top : top + scaled.shape[0], left : left + scaled.shape[1]] = scaled
    return frame


def reduce_contrast(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    return _to_uint8(image * rng.uniform(0.3, 0.5) + rng.uniform(70, 120))


def brighten_pupil(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Raise the pupil to between 40 and 70% of the iris's grey level."""
    pupil = cv2.fillPoly(np.zeros_like(image), [np.rint(boundaries[0]).astype(np.int32)], 1)
    level = _measure_iris_level(image, boundaries) * rng.uniform(0.4, 0.7)
    return np.maximum(image, _to_uint8(level * cv2.dilate(pupil, np.ones((5, 5)))))


def clip_shadows(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Clip at 50 to 75% of the iris's grey level, so that pupil, lashes and crypts merge."""
    return np.maximum(image, _to_uint8(_measure_iris_level(image, boundaries) * rng.uniform(0.5, 0.75)))


def reduce_limbus_contrast(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Dim and blur the eye until the sclera is barely brighter than the iris, and add bright skin."""
    tone_curve = np.interp(
        np.arange(256), (0, _measure_iris_level(image, boundaries), 255), (15, 60, rng.uniform(90, 120))
    )
    skin_level = rng.uniform(170, 250)
    dim = cv2.copyMakeBorder(tone_curve[image], 40, 40, 0, 0, cv2.BORDER_CONSTANT, value=skin_level)
    return _add_noise(cv2.GaussianBlur(dim, (0, 0), 1.3), 1.5, rng)


def add_long_lashes(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Add an eyelid that covers the iris to about the top of the pupil, with lashes that point down."""
    centre, pupil_radius = _fit_circle(boundaries[0])
    radius = _fit_circle(boundaries[1])[1]
    x = np.linspace(-1.8, 1.8, 70) * radius
    edge = centre + np.stack([x, 0.2 * x**2 / radius - pupil_radius * rng.uniform(0.7, 1.5)], axis=1)
    lid = np.rint([*edge, (edge[-1, 0], -1), (edge[0, 0], -1)]).astype(np.int32)
    result = cv2.fillPoly(image.copy(), [lid], float(np.quantile(image, 0.8)))
    roots = edge + rng.normal(0, 0.02 * radius, edge.shape)
    tips = roots + radius * rng.uniform((-0.1, 0.05), (0.1, 0.35), edge.shape) + np.outer(x, (0.08, 0))
    lashes = np.rint([roots, tips]).swapaxes(0, 1).astype(np.int32)
    cv2.polylines(result, list(lashes.copy()), False, 15, max(1, round(radius / 60)), cv2.LINE_AA)
    return _add_noise(cv2.GaussianBlur(result, (0, 0), 1), 2, rng)


def dilate_pupil(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Warp the iris radially, so that the pupil's radius is 18 to 68% of the iris's."""
    centre, pupil_radius = _fit_circle(boundaries[0])
    radius = _fit_circle(boundaries[1])[1]
    offsets = _create_pixel_grid(image) - centre
    distances = np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-6
    max_distance = distances.max() + radius
    source_distances = np.interp(
        distances,
        (0, rng.uniform(0.18, 0.68) * radius, radius, max_distance),
        (0, pupil_radius, radius, max_distance),
    )
    source_points = (centre + offsets * source_distances / distances).astype(np.float32)
    return cv2.remap(image, source_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def foreshorten_image(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Project the eye as if the camera were up to 35° off its axis, in any direction."""
    angle = rng.uniform(0, np.pi)
    axis = np.array([np.cos(angle), np.sin(angle)])
    linear = np.eye(2) - (1 - np.cos(np.radians(rng.uniform(0, 35)))) * np.outer(axis, axis)
    centre = _fit_circle(boundaries[1])[0]
    return cv2.warpAffine(image, np.column_stack([linear, centre - linear @ centre]), image.shape[::-1])


def add_led_cluster(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Add a ring of 4 to 8 reflections, in the pupil or across its edge."""
    centre, radius = _fit_circle(boundaries[0])
    count = rng.integers(4, 9)
    angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(count) / count
    ring = rng.uniform(0.35, 0.65) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return _add_reflections(
        image, centre + radius * (ring + rng.uniform(-0.4, 0.4, 2)), rng.uniform(0.08, 0.13) * radius
    )


def rotate_image(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Rotate by a random angle, inside a black square that contains the whole image."""
    height, width = image.shape
    side = round(np.hypot(height, width))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 1)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def add_vignette(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Blacken the image outside a circular aperture, whose edge is sharp or soft."""
    centre, radius = _fit_circle(boundaries[1])
    distances = np.linalg.norm(_create_pixel_grid(image) - centre, axis=-1) / radius
    edge = rng.uniform(1.3, 1.7)
    softness = rng.choice([0.01, 0.4])
    return _to_uint8(image * np.interp(distances, (edge - softness, edge + softness), (1, 0)))


def resize_to_square(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Resize to 256×256 with probability 0.5, so that resized images are also matched with originals."""
    return cv2.resize(image, (256, 256)) if rng.random() < 0.5 else image


def crop_to_iris(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Return a 128×128 crop centred on the iris, whose diameter is 80 to 95% of the side."""
    centre, radius = _fit_circle(boundaries[1])
    side = round(2 * radius / rng.uniform(0.8, 0.95))
    crop = cv2.getRectSubPix(image, (side, side), centre.tolist())
    return cv2.resize(crop, (128, 128), interpolation=cv2.INTER_AREA)


def blur_image(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.01, 0.03) * _fit_circle(boundaries[1])[1])


def compress_jpeg(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 50))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))


def _add_shading(image: np.ndarray, rng: Rng) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape), indexing="ij", sparse=True)
    light = 1 + rng.uniform(-0.35, 0.35) * x + rng.uniform(-0.2, 0.2) * y - 0.25 * (x * x + y * y)
    return _to_uint8(image * np.maximum(light, 0))


def _add_spectacles(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    centre, radius = _fit_circle(boundaries[1])
    rim_centre = np.rint(centre + radius * rng.uniform(-0.3, 0.3, 2)).astype(int).tolist()
    axes = round(2.4 * radius), round(1.5 * radius)
    with_rim = cv2.ellipse(image.copy(), rim_centre, axes, 0, 0, 360, 15, round(0.2 * radius) + 1)
    return _add_reflections(
        with_rim, centre + radius * rng.uniform(-1.3, 1.3, (2, 2)), rng.uniform(0.1, 0.25) * radius
    )


def simulate_poor_camera(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    """Darken the iris, halve its size, and add a grey pupil, reflections, shading, blur and noise.

    A third of the images also get spectacles.
    """
    image = add_led_cluster(_to_uint8(255 * (image / 255) ** rng.uniform(1.5, 2.2)), boundaries, rng)
    margin = image.shape[0] // 4
    # The mirrored lids and lashes imitate an eyebrow and a cheek.
    image = cv2.copyMakeBorder(image, margin // 2, margin // 2, 0, 0, cv2.BORDER_REFLECT)
    image = np.pad(image, margin, constant_values=int(np.median(image)))
    if rng.random() < 1 / 3:
        image = _add_spectacles(image, boundaries + np.array([margin, margin + margin // 2]), rng)
    image = cv2.GaussianBlur(
        _resize_image(_add_shading(image, rng), 0.55, 0.55), (0, 0), rng.uniform(0.5, 1.1)
    )
    return _add_noise(0.8 * image + rng.uniform(20, 45), 2.5, rng)


ALTERATIONS: dict[str, Alteration] = {
    "unaltered": keep_unaltered,
    "rescaled": rescale_image,
    "framed": embed_in_frame,
    "washed-out": reduce_contrast,
    "grey-pupil": brighten_pupil,
    "led-cluster": add_led_cluster,
    "turned": rotate_image,
    "dark-corners": add_vignette,
    "squashed": resize_to_square,
    "cropped": crop_to_iris,
    "blurred": blur_image,
    "compressed": compress_jpeg,
    "dilated": dilate_pupil,
    "oblique": foreshorten_image,
    "clipped-shadows": clip_shadows,
    "faint-limbus": reduce_limbus_contrast,
    "long-lashes": add_long_lashes,
    "poor-camera": simulate_poor_camera,
}
