"""Simulates photographing an eye image on paper or on a screen. Results are floating-point grey levels."""

import cv2
import numpy as np

from irisfast.simulation.noise import sample_smooth_noise, sample_white_noise
from irisfast.simulation.rendering import SimulatedEye

_PUPIL_CUTOUT_PROBABILITY = 0.5  # A cut-out in a print shows a live pupil and its reflection.


def recapture_print(eye: SimulatedEye, rng: np.random.Generator) -> np.ndarray:
    """Render a halftone on fibrous paper. Grey levels lie between those of the ink and of the paper."""
    shape = eye.image.shape
    radius = _measure_iris_radius(eye)
    tone = np.clip(eye.image / np.float32(np.percentile(eye.image, 97) + 10), 0, 1) ** rng.uniform(0.9, 1.4)
    period = max(2.5, radius * rng.uniform(0.035, 0.08))
    angle = np.pi / 4 + rng.normal(0, 0.15)
    halftone_screen = 0.5 + 0.25 * _render_crossed_gratings(shape, period, angle)
    dots = np.clip(0.5 + 4 * (tone - halftone_screen), 0, 1)
    tone += rng.uniform(0.35, 0.9) * (dots - tone)
    fibres = sample_smooth_noise(rng, (shape[0] // 5 + 1, shape[1] // 3 + 1), shape)
    paper_gain = 1 + rng.uniform(0.015, 0.05) * fibres + 0.03 * sample_smooth_noise(rng, (4, 5), shape)
    ink_level = rng.uniform(35, 80)
    scene = (ink_level + (215 - ink_level) * tone) * paper_gain
    if rng.random() < _PUPIL_CUTOUT_PROBABILITY:
        scene = _cut_out_pupil(scene, eye, rng)
    return _add_blur_and_noise(scene, eye, period * rng.uniform(0.16, 0.3), rng)


def recapture_screen(eye: SimulatedEye, rng: np.random.Generator) -> np.ndarray:
    """Render a display's pixel grid, its moiré with the sensor's grid, its refresh banding, and glare."""
    shape = eye.image.shape
    radius = _measure_iris_radius(eye)
    pitch = max(2.2, radius * rng.uniform(0.025, 0.045))
    angle = rng.normal(0, 0.03)
    downsampled = cv2.resize(eye.image, None, fx=1 / pitch, fy=1 / pitch, interpolation=cv2.INTER_AREA)
    tone = (cv2.resize(downsampled, shape[::-1]) / np.float32(255)) ** rng.uniform(0.9, 1.4)
    grid = _render_crossed_gratings(shape, pitch, angle)
    moire_phase = 1.5 * sample_smooth_noise(rng, (3, 3), shape)
    moire = _render_grating(shape, radius * rng.uniform(0.14, 0.35), rng.uniform(0, np.pi), moire_phase)
    banding = _render_grating(shape, radius * rng.uniform(0.8, 2), np.pi / 2, rng.uniform(0, 2 * np.pi))
    gain = (
        1 + rng.uniform(0.04, 0.12) * grid + rng.uniform(0.04, 0.14) * moire + rng.uniform(0, 0.07) * banding
    )
    black_level = rng.uniform(10, 35)
    glare = rng.uniform(0, 45) * render_highlight(eye, rng, width=1.0)
    return _add_blur_and_noise((black_level + 220 * tone) * gain + glare, eye, rng.uniform(0.4, 0.8), rng)


def render_highlight(eye: SimulatedEye, rng: np.random.Generator, width: float) -> np.ndarray:
    """Render an elliptical Gaussian reflection near the iris, in [0, 1]. `width` is in iris radii."""
    radius = _measure_iris_radius(eye)
    direction = np.exp(2j * np.pi * rng.random())
    y, x = np.indices(eye.image.shape, np.float32)
    centre = complex(*eye.boundaries[1].mean(axis=0)) + radius * rng.uniform(0.45, 0.8) * direction
    offset = (x + 1j * y - centre) / (direction * radius * width)
    return np.exp(-(offset.real**2) - (offset.imag / 2) ** 2)


def _cut_out_pupil(scene: np.ndarray, eye: SimulatedEye, rng: np.random.Generator) -> np.ndarray:
    """Show the live pupil through an irregular polygon with a bright paper edge."""
    pupil = eye.boundaries[0, ::4]
    vertices = pupil.mean(axis=0) + (pupil - pupil.mean(axis=0)) * rng.uniform(0.78, 0.98, (len(pupil), 1))
    polygons = [np.rint(vertices).astype(np.int32)]
    hole_layer = np.zeros(scene.shape, np.uint8)
    edge_layer = cv2.polylines(hole_layer.copy(), polygons, True, int(rng.integers(60, 200)), 2, cv2.LINE_AA)
    cv2.fillPoly(hole_layer, polygons, 255, cv2.LINE_AA)
    scene = scene + (215 - scene) * (edge_layer / 255)
    return scene + (eye.image - scene) * (hole_layer / 255)


def _add_blur_and_noise(
    scene: np.ndarray, eye: SimulatedEye, sigma: float, rng: np.random.Generator
) -> np.ndarray:
    return cv2.GaussianBlur(scene, (0, 0), sigma) + eye.camera.noise * sample_white_noise(rng, scene.shape)


def _render_grating(
    shape: tuple[int, ...], period: float, angle: float, phase: float | np.ndarray = 0.0
) -> np.ndarray:
    y, x = np.ogrid[: shape[0], : shape[1]]
    spatial_phase = (x * np.cos(angle) + y * np.sin(angle)) * (2 * np.pi / period)
    return np.cos(spatial_phase + phase, dtype=np.float32)


def _render_crossed_gratings(shape: tuple[int, ...], period: float, angle: float) -> np.ndarray:
    return _render_grating(shape, period, angle) + _render_grating(shape, period, angle + np.pi / 2)


def _measure_iris_radius(eye: SimulatedEye) -> float:
    return float(np.ptp(eye.boundaries[1, :, 1])) / 2
