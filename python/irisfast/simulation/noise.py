"""Seeded random streams and random fields."""

from enum import IntEnum
from statistics import NormalDist

import cv2
import numpy as np

from irisfast.errors import InputError

_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 256) for i in range(256)], np.float32)
_CUBIC_KERNEL_RADIUS = 2  # In grid cells.


class SimulationStream(IntEnum):
    """Identifies an independent random stream. The values determine the simulated images."""

    TEXTURE = 1
    ANATOMY = 2
    CAPTURE = 3
    SCENE = 4
    LENS = 5


def create_rng(stream: SimulationStream, seed: int, identity: int, sample: int = 0) -> np.random.Generator:
    if min(seed, identity, sample) < 0:
        raise InputError(f"seed ({seed}), identity ({identity}) and sample ({sample}) must be non-negative")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(stream), identity, sample)))


def sample_white_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return standard normal float32 noise, quantised to 256 levels: a lookup is far faster than sampling."""
    byte_count = shape[0] * shape[1]
    words = rng.bit_generator.random_raw(-(-byte_count // 8)).astype("<u8", copy=False)
    return cv2.LUT(words.view(np.uint8)[:byte_count].reshape(shape), _NORMAL_QUANTILES)


def sample_smooth_noise(
    rng: np.random.Generator, grid_shape: tuple[int, int], shape: tuple[int, ...]
) -> np.ndarray:
    """Return white noise of `grid_shape`, bicubically upsampled to `shape`."""
    return cv2.resize(
        sample_white_noise(rng, grid_shape), (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC
    )


def sample_periodic_noise(
    rng: np.random.Generator, grid_shape: tuple[int, int], shape: tuple[int, ...]
) -> np.ndarray:
    """Return smooth noise that is periodic along the width. `grid_shape[1]` must divide `shape[1]`."""
    margin = _CUBIC_KERNEL_RADIUS * shape[1] // grid_shape[1]
    grid = sample_white_noise(rng, grid_shape)
    padded = cv2.copyMakeBorder(grid, 0, 0, _CUBIC_KERNEL_RADIUS, _CUBIC_KERNEL_RADIUS, cv2.BORDER_WRAP)
    upsampled = cv2.resize(padded, (shape[1] + 2 * margin, shape[0]), interpolation=cv2.INTER_CUBIC)
    return upsampled[:, margin:-margin]
