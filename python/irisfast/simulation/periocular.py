"""Renders what surrounds and occludes the iris: eyelids, skin, hair, specular reflections and spectacles.

A layer is a uint8 alpha image, in which 255 is full coverage.
"""

import cv2
import numpy as np

from irisfast.simulation.cameras import Camera
from irisfast.simulation.geometry import Anatomy, EyelidMargins, EyePose
from irisfast.simulation.noise import sample_smooth_noise

_SUBPIXEL_BITS = 4
_SHADING_DOWNSCALE = 4  # Shading is smooth, so it is rendered at a lower resolution.
_HAIR_CURVE_T = np.linspace(0, 1, 4)[:, None]  # The curve parameter at each vertex of a hair.


def render_fissure_layer(eyelids: EyelidMargins, pose: EyePose, shape: tuple[int, int]) -> np.ndarray:
    """Render the palpebral fissure, which is the region between the eyelids."""
    layer = np.zeros(shape, np.uint8)
    polygon = _to_fixed_point(pose.transform_points(np.concatenate([eyelids.upper, eyelids.lower[::-1]])))
    cv2.fillPoly(layer, [polygon], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return layer


def render_shading(
    eyelids: EyelidMargins, pose: EyePose, camera: Camera, rng: np.random.Generator
) -> np.ndarray:
    """Return each pixel's illumination, about 1: eyelid shadows and creases, a gradient, and vignetting."""
    shape = (-(-camera.height // _SHADING_DOWNSCALE), -(-camera.width // _SHADING_DOWNSCALE))
    shadow = np.zeros(shape, np.uint8)
    crease = eyelids.upper * (1.08, 1.1) - (0, rng.uniform(0.35, 0.55))
    for curve, alpha, width in [(crease, 75, 0.05), (eyelids.lower, 50, 0.04), (eyelids.upper, 105, 0.1)]:
        points = pose.transform_points(curve[None]) / _SHADING_DOWNSCALE
        _draw_polylines(shadow, points, alpha, width * pose.radius / _SHADING_DOWNSCALE)
    sigma = 0.05 * pose.radius / _SHADING_DOWNSCALE
    illumination: np.ndarray = 1 - cv2.GaussianBlur(shadow / np.float32(255), (0, 0), sigma)
    y = np.linspace(-1, 1, shape[0])[:, None]
    x = np.linspace(-1, 1, shape[1])
    illumination *= 1 - camera.vignette * ((x**2 + y**2) / 2) ** 1.5
    illumination *= 1 + rng.uniform(-0.1, 0.1) * x + 0.025 * sample_smooth_noise(rng, (5, 6), shape)
    return cv2.resize(illumination, (camera.width, camera.height), interpolation=cv2.INTER_LINEAR)


def render_skin(pose: EyePose, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Return the grey levels of skin with fine, mostly horizontal wrinkles."""
    shape = (camera.height, camera.width)
    cell_height = max(2.0, 0.025 * pose.radius)
    grid_shape = (int(shape[0] / cell_height) + 1, int(shape[1] / (2.5 * cell_height)) + 1)
    return camera.skin_level * (1 + 0.028 * sample_smooth_noise(rng, grid_shape, shape))


def render_hair_layer(
    anatomy: Anatomy, eyelids: EyelidMargins, pose: EyePose, shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Render the eyebrow, the upper and lower eyelashes, and the upper eyelid's margin."""
    layer = np.zeros(shape, np.uint8)
    count = anatomy.eyelash_count
    length = anatomy.eyelash_length
    eyebrow_curve = eyelids.upper * (1.3, 0.6) - (0, rng.uniform(1.7, 2.1))
    eyebrow = _sample_hairs(eyebrow_curve, 260, 0.45, (1.0, -0.4), 0.16, rng)
    lower = _sample_hairs(eyelids.lower + np.array([0, 0.13]), count // 3, 0.7 * length, (0, 1), 0.02, rng)
    upper = _sample_hairs(eyelids.upper - (0, 0.04), count, length, (0, -1), 0.025, rng)
    downward_count = int(rng.integers(count // 5))
    downward = _sample_hairs(eyelids.upper - (0, 0.06), downward_count, 0.8 * length, (0, 1), 0.02, rng)
    for hairs, alpha in [(eyebrow, 150), (lower, 170), (upper, 215), (downward, 200)]:
        points = pose.transform_points(hairs)
        _draw_polylines(layer, points, int(alpha * min(1, 0.4 + pose.radius / 130)), 0.01 * pose.radius)
    _draw_polylines(layer, pose.transform_points(eyelids.upper[None] - (0, 0.02)), 190, 0.035 * pose.radius)
    return layer


def render_specular_layer(pose: EyePose, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Render the reflections of the camera's LEDs on the cornea near the pupil, and on any spectacles."""
    layer = np.zeros((camera.height, camera.width), np.uint8)
    unit_roots = np.exp(2j * np.pi * np.arange(8) / 8)
    positions, radius, max_offset = {
        "spot": (np.array([0.08j]), 0.04, 0.12),
        "pair": (np.array([-0.17 + 0.15j, 0.17 + 0.15j]), 0.045, 0.2),
        "cluster": (0.075 * unit_roots[::2] + 0.25 + 0.1j, 0.04, 0.2),
        "ring": (0.21 * unit_roots, 0.036, 0.06),
    }[camera.lights]
    centres = np.stack([positions.real, positions.imag], axis=-1) + rng.uniform(-max_offset, max_offset, 2)
    for centre in centres:
        _fill_polygon(layer, pose.transform_points(centre + radius * _make_unit_circle(12)))
    if camera.spectacles:
        angle = rng.uniform(0, 2 * np.pi)
        centre = rng.uniform(1.0, 1.8) * np.array([np.cos(angle), np.sin(angle)])
        _fill_polygon(
            layer, pose.transform_points(centre + rng.uniform(0.15, 0.4, 2) * _make_unit_circle(24))
        )
    return layer


def render_spectacle_layer(pose: EyePose, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Render the rim of a spectacle frame, as a superellipse."""
    layer = np.zeros(shape, np.uint8)
    circle = _make_unit_circle(48)
    rim = np.sign(circle) * np.abs(circle) ** 0.6 * rng.uniform((3.0, 1.7), (3.8, 2.2))
    _draw_polylines(
        layer, pose.transform_points(rim[None] + rng.uniform(-0.3, 0.3, 2)), 220, 0.2 * pose.radius
    )
    return layer


def _sample_hairs(
    root_curve: np.ndarray,
    count: int,
    length: float,
    mean_direction: tuple[float, float],
    root_std: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return curved hairs (count, vertices, 2) that start on `root_curve` and diverge towards its ends."""
    direction_x, direction_y = mean_direction
    root_t = rng.uniform(-0.9, 0.9, count)
    curve_t = np.linspace(-1, 1, len(root_curve))
    roots = np.stack([np.interp(root_t, curve_t, coordinates) for coordinates in root_curve.T], axis=-1)
    roots += rng.normal(0, root_std, (count, 2))
    tangent_x = direction_x + 0.7 * root_t + rng.normal(0, 0.22, count)
    tangents = np.stack([tangent_x, np.full(count, direction_y)], axis=-1)
    curvature_x = 0.5 * root_t + rng.normal(0, 0.25, count)
    curvatures = np.stack([curvature_x, np.full(count, -0.3 * direction_y)], axis=-1)
    lengths = length * rng.uniform(0.45, 1.1, (count, 1, 1))
    offsets = tangents[:, None] * _HAIR_CURVE_T + curvatures[:, None] * _HAIR_CURVE_T**2
    return roots[:, None] + lengths * offsets


def _make_unit_circle(segment_count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, segment_count + 1)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def _draw_polylines(layer: np.ndarray, polylines: np.ndarray, alpha: int, width: float) -> None:
    thickness = max(1, round(width))
    cv2.polylines(
        layer, list(_to_fixed_point(polylines)), False, alpha, thickness, cv2.LINE_AA, _SUBPIXEL_BITS
    )


def _fill_polygon(layer: np.ndarray, polygon: np.ndarray) -> None:
    cv2.fillConvexPoly(layer, _to_fixed_point(polygon), 255, cv2.LINE_AA, _SUBPIXEL_BITS)
