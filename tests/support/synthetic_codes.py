"""Galleries of synthetic codes with known identities, for statistical tests that need no images."""

import numpy as np
from irisfast import Gallery
from scipy.ndimage import gaussian_filter

SHAPE = (16, 256, 4)
SMOOTHING_SIGMA = (2.0, 3.0)  # rows and columns: gives about the impostor distribution of real codes


def make_responses(identities, seed=0):
    """Return the filter responses whose signs are the codes of the integer `identities`."""
    noise = [
        np.random.default_rng([seed, identity]).standard_normal(SHAPE, np.float32) for identity in identities
    ]
    return gaussian_filter(np.array(noise), SMOOTHING_SIGMA, axes=(1, 2), mode="wrap")


def make_captures(identities, flip_rate=0.15, seed=0):
    """Return a code with randomly flipped bits, and a mask with an eyelid, for each of `identities`."""
    rng = np.random.default_rng([seed, len(identities), *identities[:4]])
    unique_identities, inverse = np.unique(identities, return_inverse=True)
    codes = (make_responses(unique_identities.tolist()) > 0)[inverse]
    codes ^= rng.random(codes.shape, np.float32) < flip_rate
    masks = np.ones_like(codes)
    for mask, width in zip(masks, rng.integers(10, 50, len(masks)), strict=True):
        mask[:, 192 - width : 192 + width] = False
    return codes, masks


def make_gallery(identities, samples=1, labelled=True, flip_rate=0.15, seed=0):
    identities = np.repeat(list(identities), samples).tolist()
    return Gallery.from_arrays(
        *make_captures(identities, flip_rate, seed), identities=identities if labelled else None
    )
