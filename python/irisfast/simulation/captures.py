"""Captures of simulated identities: eye images, and polar strips that are generated directly."""

import cv2
import numpy as np

from irisfast.simulation.cameras import Camera
from irisfast.simulation.noise import SimulationStream, create_rng, sample_white_noise
from irisfast.simulation.rendering import SimulatedEye, render_eye
from irisfast.simulation.texture import (
    TEXTURE_HEIGHT,
    TEXTURE_SHAPE,
    TEXTURE_WIDTH,
    iris_texture,
    perturb_texture,
    rotate_texture,
)

_STRIP_CAMERA = Camera()
# The position of each strip pixel in the eye, in iris radii, at a typical dilation.
_ANGLES = np.linspace(0, 2 * np.pi, TEXTURE_WIDTH, endpoint=False, dtype=np.float32)
_RADII = np.linspace(0.4, 1, TEXTURE_HEIGHT, dtype=np.float32)[:, None]
_X = _RADII * np.cos(_ANGLES)
_Y = _RADII * np.sin(_ANGLES)
_EYELID_CURVATURE = 0.2


def simulate_eye(
    identity: int, sample: int, seed: int = 0, camera: Camera | str = "close-up", variation: float = 1.0
) -> SimulatedEye:
    """Simulate capture number `sample` of one identity. The same arguments always give the same image.

    `camera` is a Camera, a name in CAMERAS, or "varied" for a new random camera at every capture.
    `variation` scales how much the iris texture changes between captures, and so the genuine scores.
    """
    rng = create_rng(SimulationStream.CAPTURE, seed, identity, sample)
    texture = perturb_texture(iris_texture(identity, seed), rng, variation)
    return render_eye(texture, identity, sample, seed, camera)


def simulate_strip(
    identity: int, sample: int, seed: int = 0, shape: tuple[int, int] = TEXTURE_SHAPE, variation: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a capture as a uint8 polar strip and its bool mask. It matches the identity's eye images."""
    rng = create_rng(SimulationStream.CAPTURE, seed, identity, sample)
    camera = _STRIP_CAMERA
    texture = perturb_texture(iris_texture(identity, seed), rng, variation)
    strip = rotate_texture(texture, camera.roll * rng.triangular(-1, 0, 1))
    parabola = _EYELID_CURVATURE * (_X - rng.uniform(-0.25, 0.25)) ** 2
    # Signed distances from the eyelid margins, positive where the eyelid occludes the iris.
    upper_distance = parabola - (1 - rng.uniform(*camera.droop)) - _Y
    lower_distance = _Y + parabola / 2 - rng.uniform(0.85, 1.12)
    eyelid_distance = np.maximum(upper_distance, lower_distance)
    strip[eyelid_distance > 0] = camera.skin_level
    strip[(upper_distance > 0) & (upper_distance < 0.08)] = 0.25 * camera.skin_level  # The eyelash roots.
    noise = sample_white_noise(rng, TEXTURE_SHAPE)
    strip = cv2.addWeighted(strip, rng.uniform(*camera.gain), noise, camera.noise, 0, dtype=cv2.CV_8U)
    if shape != TEXTURE_SHAPE:
        strip = cv2.resize(strip, shape[::-1], interpolation=cv2.INTER_AREA)
        eyelid_distance = cv2.resize(eyelid_distance, shape[::-1], interpolation=cv2.INTER_AREA)
    return strip, eyelid_distance <= 0
