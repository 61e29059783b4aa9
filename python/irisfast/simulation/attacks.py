"""Presentation attacks that show a simulated identity's iris. Each capture samples its own strength."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from irisfast.errors import InputError
from irisfast.simulation import recapture
from irisfast.simulation.cameras import Camera, resolve_camera
from irisfast.simulation.noise import SimulationStream, create_rng, sample_periodic_noise
from irisfast.simulation.rendering import SimulatedEye, finalize_capture, render_eye
from irisfast.simulation.texture import (
    TEXTURE_HEIGHT,
    TEXTURE_SHAPE,
    TEXTURE_WIDTH,
    iris_texture,
    perturb_texture,
    rotate_texture,
)

LENS_PATTERN_COUNT = 6  # Lenses are mass-produced, so different identities share a pattern.
_SAMPLE_INDEX_STRIDE = 1 << 32  # Gives each attack type other random streams, and poses, than bona fide ones.
_MAX_EXPOSURE_ERROR = 0.06
_RADIUS = np.linspace(0, 1, TEXTURE_HEIGHT, dtype=np.float32)[:, None]
_SUPERSAMPLING_FACTOR = 4  # For the dots of a lens pattern.

RenderFunction = Callable[..., SimulatedEye]
# The eye that an attack shows, and the attack's grey levels before exposure.
AttackScene = tuple[SimulatedEye, np.ndarray]


def simulate_attack(
    attack: str, identity: int, sample: int, seed: int = 0, camera: Camera | str = "close-up"
) -> SimulatedEye:
    """Simulate capture number `sample` of one of ATTACKS, with the ground truth of the eye that it shows.

    The camera adjusts its exposure, so the mean brightness is close to that of a bona fide capture.
    """
    if attack not in ATTACKS:
        raise InputError(f"unknown attack {attack!r}: choose from {', '.join(ATTACKS)}")
    if sample < 0:
        raise InputError(f"sample must be non-negative, not {sample}")
    sample += _SAMPLE_INDEX_STRIDE * (1 + list(ATTACKS).index(attack))
    rng = create_rng(SimulationStream.CAPTURE, seed, identity, sample)
    texture = perturb_texture(iris_texture(identity, seed), rng)
    camera = resolve_camera(camera, rng)
    raw_camera = replace(camera, padding=0.0, tint=None, jpeg_quality=None)

    def render_texture(iris: np.ndarray, hair: bool = True, **camera_overrides: Any) -> SimulatedEye:
        return render_eye(iris, identity, sample, seed, replace(raw_camera, **camera_overrides), hair=hair)

    eye, scene = ATTACKS[attack](render_texture, texture, rng)
    exposure_error = rng.uniform(-_MAX_EXPOSURE_ERROR, _MAX_EXPOSURE_ERROR)
    target_mean = render_texture(texture).image.mean() * (1 + exposure_error)
    sensor_image = np.clip(scene * (target_mean / scene.mean()) + 0.5, 0, 255).astype(np.uint8)
    return finalize_capture(sensor_image, eye.boundaries, eye.mask, eye.rotation, camera)


def _render_print(render: RenderFunction, texture: np.ndarray, rng: np.random.Generator) -> AttackScene:
    eye = render(texture)
    return eye, recapture.recapture_print(eye, rng)


def _render_screen(render: RenderFunction, texture: np.ndarray, rng: np.random.Generator) -> AttackScene:
    eye = render(texture)
    return eye, recapture.recapture_screen(eye, rng)


def _render_lens(render: RenderFunction, texture: np.ndarray, rng: np.random.Generator) -> AttackScene:
    """Render a textured contact lens: rotated pigment dots over the outer iris, and a rim on the sclera."""
    coverage, pigment = _generate_lens_pattern(int(rng.integers(LENS_PATTERN_COUNT)))
    rotation = rng.uniform(0, 360)
    opacity = rng.uniform(0.6, 1)
    alpha = opacity * rotate_texture(coverage, rotation)
    eye = render(texture + alpha * (rotate_texture(pigment, rotation) - texture))
    limbus = eye.boundaries[1]
    rim = limbus.mean(axis=0) + (limbus - limbus.mean(axis=0)) * rng.uniform(1.12, 1.22)
    rim_layer = np.zeros(eye.image.shape, np.uint8)
    for arc in (np.roll(rim, 5, axis=0)[:11], rim[27:38]):  # The eyelids occlude the rest.
        cv2.polylines(rim_layer, [np.rint(arc).astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    return eye, eye.image * (1 - rng.uniform(0.05, 0.25) * cv2.GaussianBlur(rim_layer / 255, (0, 0), 0.8))


@lru_cache(maxsize=LENS_PATTERN_COUNT)
def _generate_lens_pattern(pattern_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two polar strips: the pigment's coverage in [0, 1], and its grey level."""
    rng = create_rng(SimulationStream.LENS, 0, pattern_index)
    spokes = sample_periodic_noise(rng, (2, int(rng.choice([32, 64]))), TEXTURE_SHAPE)
    density = np.clip((_RADIUS - rng.uniform(0.2, 0.4) + 0.1 * spokes) * 4, 0, 1)
    radial_cycles = rng.choice([9, 12, 16])
    angular_cycles = rng.choice([64, 96, 128])
    supersampled_shape = (_SUPERSAMPLING_FACTOR * TEXTURE_HEIGHT, _SUPERSAMPLING_FACTOR * TEXTURE_WIDTH)
    rows, columns = np.indices(supersampled_shape, np.float32) * (2 * np.pi / _SUPERSAMPLING_FACTOR)
    radial_wave = np.cos(rows * radial_cycles / TEXTURE_HEIGHT)
    angular_wave = np.cos(columns * angular_cycles / TEXTURE_WIDTH)
    halftone_screen = 0.5 + 0.5 * radial_wave * angular_wave
    dots = halftone_screen < 0.65 * cv2.resize(density, supersampled_shape[::-1])
    limbal_ring = np.clip((_RADIUS - rng.uniform(0.72, 0.85) + 0.03 * spokes) * 10, 0, 1)
    dot_coverage = cv2.resize(dots.astype(np.float32), TEXTURE_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    coverage = np.maximum(dot_coverage, limbal_ring)
    pigment = (rng.uniform(150, 185) if pattern_index % 2 else rng.uniform(55, 85)) + 22 * spokes
    return coverage, (pigment + limbal_ring * (rng.uniform(30, 60) - pigment)).astype(np.float32)


def _render_artificial_eye(
    render: RenderFunction, texture: np.ndarray, rng: np.random.Generator
) -> AttackScene:
    """Render a prosthesis in a mannequin: radial brush strokes, no eyelashes, and a strong highlight."""
    blurred = cv2.GaussianBlur(texture, (0, 0), sigmaX=1.5, sigmaY=rng.uniform(3, 9))
    fine_strokes = sample_periodic_noise(rng, (2, 128), TEXTURE_SHAPE)
    strokes = fine_strokes + sample_periodic_noise(rng, (2, 64), TEXTURE_SHAPE)
    halo = np.exp(-np.square((_RADIUS - rng.uniform(0.15, 0.4)) / 0.15))
    painted = blurred * (1 + rng.uniform(0.04, 0.12) * strokes + rng.uniform(-0.25, 0.3) * halo)
    eye = render(painted, hair=False, droop=(-0.1, 0.15))
    intensity = rng.uniform(30, 110)
    return eye, eye.image + intensity * recapture.render_highlight(eye, rng, width=rng.uniform(0.1, 0.25))


# The order determines each attack's random streams.
ATTACKS = {
    "print": _render_print,
    "lens": _render_lens,
    "artificial": _render_artificial_eye,
    "screen": _render_screen,
}
