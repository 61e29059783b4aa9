"""Samples uint8 images from a generator, and tiles images into a grid."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from irisfast.nn.geometry import ImageGeometry, quantize_images
from irisfast.training.random_streams import RandomStream
from irisfast.training.settings import derive_seed

BATCH_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 21}  # A CPU is fastest while the feature maps fit its cache.
MAX_BATCH_SIZE = 256

ImageSampler = Callable[[nn.Module, int, torch.Generator], Tensor]  # takes a generator, a count and an RNG


def compute_batch_size(generator: nn.Module, geometry: ImageGeometry) -> int:
    """Return the number of images to sample at a time on the generator's device."""
    pixel_count = BATCH_PIXELS[next(generator.parameters()).device.type]
    return min(MAX_BATCH_SIZE, max(1, pixel_count // (geometry.height * geometry.width)))


def create_noise_rng(seed: int, batch_index: int = 0) -> torch.Generator:
    """Return a CPU random generator, so that every device gets the same noise."""
    return torch.Generator().manual_seed(derive_seed(seed, RandomStream.SAMPLING_NOISE, batch_index))


def sample_batches(
    sample_images: ImageSampler, generator: nn.Module, geometry: ImageGeometry, seed: int
) -> Iterator[np.ndarray]:
    """Yield batches (B, H, W) endlessly. B is fixed, so no image depends on how many are taken."""
    count = compute_batch_size(generator, geometry)
    rng = create_noise_rng(seed)
    while True:
        with torch.inference_mode():
            pixels = quantize_images(sample_images(generator, count, rng)[:, 0])
        yield pixels


def take_images(batches: Iterator[np.ndarray], count: int) -> np.ndarray:
    """Return the next `count` images, rounded up to whole batches."""
    taken = [next(batches)]
    while len(taken) * len(taken[0]) < count:
        taken.append(next(batches))
    return np.concatenate(taken)


def tile_images(images: np.ndarray, column_count: int | None = None) -> np.ndarray:
    """Return a grid of images (N, H, W) with white borders: by default 4 eyes or 2 strips in each row."""
    _, height, width = images.shape
    column_count = column_count or (2 if width > 2 * height else 4)
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)), constant_values=255)
    return np.block([list(row) for row in padded.reshape(-1, column_count, *padded.shape[1:])])
