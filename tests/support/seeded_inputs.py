"""Seeded inputs that several test files share."""

import numpy as np
from irisfast import Gallery

DEFAULT_SHAPE = (16, 256, 4)


def make_random_codes(count, seed, shape=DEFAULT_SHAPE, density=(0.3, 1.0)):
    """Return random codes, and masks whose density differs between templates."""
    rng = np.random.default_rng(seed)
    usable_fraction = rng.uniform(*density, (count, 1, 1, 1))
    codes = rng.random((count, *shape), np.float32) < 0.5
    masks = rng.random((count, *shape), np.float32) < usable_fraction
    return codes, masks


def make_random_gallery(count, seed, shape=DEFAULT_SHAPE, **options):
    return Gallery.from_arrays(*make_random_codes(count, seed, shape), **options)


def make_adversarial_codes(shape=DEFAULT_SHAPE):
    """Return codes and masks that drive the transform's sums and both bit counts to their extremes."""
    rng = np.random.default_rng(7)
    columns = np.arange(shape[1])[None, :, None]
    full = np.ones(shape, bool)
    noise = rng.random(shape) < 0.5
    codes = [full, ~full, noise, ~noise, np.roll(noise, 5, 1)]
    codes += [full & (columns // period % 2 == 0) for period in (1, 2, 16, shape[1] // 2)]
    # Equal channels make all 64 products of a frequency equal, which maximises their sum.
    codes += [full & (rng.random(columns.shape) < 0.5) for _ in range(3)]
    # With full masks, d is on both sides of n − p and of p, where its residue becomes ambiguous.
    order = rng.permutation(noise.size).reshape(shape)
    codes += [noise ^ (order < flip_count) for flip_count in (5631, 5632, 10752, 10753)]
    masks = [
        full,
        ~full,
        full & (columns < shape[1] // 2),
        full & (columns % 2 == 0),
        order < 1024,
        order < 13000,
    ]
    return np.repeat(codes, len(masks), axis=0), np.array(masks * len(codes))


def make_warp_inputs(batch_size, function_count, centre_count, dimension, scale, dtype="float32"):
    """Return the arguments of rbf_shift, with unpaired centres, and then a gradient of its result."""
    rng = np.random.default_rng(batch_size)

    def sample_normal(*shape):
        return rng.standard_normal(shape).astype(dtype)

    scales = (scale * rng.uniform(0.98, 1.02, (function_count, centre_count))).astype(dtype)
    centres = 0.15 * sample_normal(function_count, centre_count, dimension)
    index = rng.integers(function_count, size=batch_size)
    return (
        sample_normal(batch_size, dimension),
        centres,
        sample_normal(function_count, centre_count),
        scales,
        index,
        sample_normal(batch_size),
        sample_normal(batch_size, dimension),
    )


def make_eye_inputs(count, point_count=64, height=90, width=120):
    """Return noise images, perturbed circles that extend beyond the image, and masks with an eyelid."""
    rng = np.random.default_rng(count)
    images = rng.integers(90, 150, (count, height, width), np.uint8)
    images[:, height // 2 : height // 2 + 3, ::9] = 255
    unit_circle = np.exp(2j * np.pi * np.arange(point_count) / point_count)
    radii = height * np.array([0.15, 0.52])[:, None] * rng.uniform(0.98, 1.02, (count, 2, point_count))
    contours = complex(width, height) / 2 + radii * unit_circle
    masks = np.ones(images.shape, bool)
    masks[:, : height // 6] = False
    return images, np.stack([contours.real, contours.imag], -1).astype(np.float32), masks
