"""Generates an identity's iris texture as a polar strip, and its variation between captures.

Row 0 is the pupil boundary and the last row the limbus. Column 0 is at 3 o'clock, and columns run clockwise.
Every feature that varies with the angle is sampled independently for each identity.
"""

from functools import lru_cache

import cv2
import numpy as np

from irisfast.simulation.noise import SimulationStream, create_rng, sample_periodic_noise

TEXTURE_HEIGHT = 64
TEXTURE_WIDTH = 512
TEXTURE_SHAPE = (TEXTURE_HEIGHT, TEXTURE_WIDTH)

_ROW_INDEX, _COLUMN_INDEX = np.indices(TEXTURE_SHAPE, np.float32)
_RADIUS = _ROW_INDEX / (TEXTURE_HEIGHT - 1)

# The elastic deformation between captures at the default variation, in strip pixels.
_RADIAL_DISPLACEMENT = 1.3
_ANGULAR_DISPLACEMENT = 1.1
# Additive noise from the tear film and from ambient reflections on the cornea, in grey levels.
_FINE_NOISE_AMPLITUDE = 4.2
_COARSE_NOISE_AMPLITUDE = 4.2


@lru_cache(maxsize=64)
def iris_texture(identity: int, seed: int = 0) -> np.ndarray:
    """Return an identity's iris texture in grey levels, as a read-only float32 (64, 512) polar strip."""
    rng = create_rng(SimulationStream.TEXTURE, seed, identity)
    collarette = _sample_collarette(rng)
    collarette_distance = _RADIUS - collarette
    pupillary_zone = np.clip(0.5 - 8 * collarette_distance, 0, 1)
    modulation = (
        _sample_fibres(rng) * (0.055 + 0.06 * pupillary_zone)
        + 0.055 * sample_periodic_noise(rng, (20, 128), TEXTURE_SHAPE)
        + 0.045 * sample_periodic_noise(rng, (12, 64), TEXTURE_SHAPE)
        + 0.035 * sample_periodic_noise(rng, (7, 32), TEXTURE_SHAPE)
        + 0.12 * _compute_ridge_profile(collarette_distance, 0.05)
        + _sample_crypts(rng, collarette)
        + _sample_furrows(rng)
    )
    modulation *= rng.uniform(0.85, 1.2) * (1.1 - 0.5 * _RADIUS**2)
    pupillary_ruff = _compute_ridge_profile(_RADIUS[:, :1], 0.05)
    limbal_ring = _compute_ridge_profile(1 - _RADIUS[:, :1], 0.16)
    gain = (
        1
        - rng.uniform(0, 0.12) * pupillary_zone
        - 0.35 * pupillary_ruff
        - rng.uniform(0.05, 0.2) * limbal_ring
    )
    texture = np.clip(rng.uniform(100, 135) * gain * (1 + modulation), 0, 255).astype(np.float32)
    texture.flags.writeable = False
    return texture


def perturb_texture(texture: np.ndarray, rng: np.random.Generator, variation: float = 1.0) -> np.ndarray:
    """Apply one capture's elastic deformation and noise. Real tissue deviates from the rubber sheet model."""
    strength = variation * rng.uniform(0.8, 1.25)
    row_offsets = strength * _RADIAL_DISPLACEMENT * sample_periodic_noise(rng, (3, 8), TEXTURE_SHAPE)
    column_offsets = strength * _ANGULAR_DISPLACEMENT * sample_periodic_noise(rng, (3, 16), TEXTURE_SHAPE)
    fine_noise = _FINE_NOISE_AMPLITUDE * sample_periodic_noise(rng, (16, 128), TEXTURE_SHAPE)
    coarse_noise = _COARSE_NOISE_AMPLITUDE * sample_periodic_noise(rng, (10, 64), TEXTURE_SHAPE)
    rows = np.clip(_ROW_INDEX + row_offsets, 0, TEXTURE_HEIGHT - 1)
    return _remap_periodic(texture, rows, _COLUMN_INDEX + column_offsets) + strength * (
        fine_noise + coarse_noise
    )


def rotate_texture(texture: np.ndarray, degrees: float) -> np.ndarray:
    """Return the texture of the eye after a clockwise rotation."""
    return _remap_periodic(texture, _ROW_INDEX, _COLUMN_INDEX - degrees * TEXTURE_WIDTH / 360)


def _remap_periodic(strip: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return cv2.remap(strip, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _compute_ridge_profile(distance: np.ndarray, half_width: float) -> np.ndarray:
    return np.maximum(1 - np.square(distance / half_width), 0) ** 2


def _sample_row_noise(rng: np.random.Generator, cell_count: int) -> np.ndarray:
    return sample_periodic_noise(rng, (1, cell_count), (1, TEXTURE_WIDTH))


def _sample_collarette(rng: np.random.Generator) -> np.ndarray:
    """Return the radius (1, TEXTURE_WIDTH) of the zigzag ridge between the pupillary and ciliary zones."""
    zigzag = 0.03 * _sample_row_noise(rng, 8) + 0.035 * _sample_row_noise(rng, 64)
    return rng.uniform(0.24, 0.4) + zigzag


def _sample_fibres(rng: np.random.Generator) -> np.ndarray:
    """Return radial streaks with a random angular displacement."""
    fine_streaks = 0.8 * sample_periodic_noise(rng, (7, 256), TEXTURE_SHAPE)
    coarse_streaks = 0.6 * sample_periodic_noise(rng, (5, 128), TEXTURE_SHAPE)
    column_offsets = 1.5 * sample_periodic_noise(rng, (6, 32), TEXTURE_SHAPE)
    return _remap_periodic(fine_streaks + coarse_streaks, _ROW_INDEX, _COLUMN_INDEX + column_offsets)


def _sample_crypts(rng: np.random.Generator, collarette: np.ndarray) -> np.ndarray:
    """Return dark ellipses with bright rims, most of them near the collarette."""
    count = int(rng.integers(25, 80))
    columns = rng.integers(0, TEXTURE_WIDTH, count)
    rows = TEXTURE_HEIGHT * (collarette[0, columns] + rng.exponential(0.17, count) - 0.1)
    sizes = rng.uniform((1.5, 3), (7, 11), (count, 2))
    angles = rng.normal(0, 12, count)
    depths = rng.uniform(90, 255, count)
    margin = 8
    layer = np.zeros((TEXTURE_HEIGHT, TEXTURE_WIDTH + 2 * margin), np.uint8)
    for x, y, size, angle, depth in zip(columns + margin, rows, sizes.tolist(), angles, depths, strict=True):
        cv2.ellipse(layer, ((float(x), y), size, angle), depth, cv2.FILLED)
    layer[:, margin : 2 * margin] |= layer[:, -margin:]
    layer[:, -2 * margin : -margin] |= layer[:, :margin]
    padded = cv2.copyMakeBorder(layer[:, margin:-margin], 0, 0, margin, margin, cv2.BORDER_WRAP)
    crypts = padded / np.float32(255)
    modulation = 0.3 * cv2.GaussianBlur(crypts, (9, 9), 2) - 0.55 * cv2.GaussianBlur(crypts, (3, 3), 0.7)
    return modulation[:, margin:-margin]


def _sample_furrows(rng: np.random.Generator) -> np.ndarray:
    """Return discontinuous contraction furrows in the outer iris."""
    modulation = np.zeros(TEXTURE_SHAPE, np.float32)
    for radius in rng.uniform(0.62, 0.9, rng.integers(1, 4)).tolist():
        depth = 0.12 * np.clip(_sample_row_noise(rng, 16), 0, 1)
        modulation += depth * _compute_ridge_profile(
            _RADIUS - radius - 0.015 * _sample_row_noise(rng, 8), 0.03
        )
    return modulation
