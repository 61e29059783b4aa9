"""Images that are given as arrays."""

from typing import Any

import numpy as np

from irisfast.errors import InputError
from irisfast.io.formats.images import MAX_PIXELS
from irisfast.runtime.arrays import to_host

_CHANNEL_COUNTS = (1, 3, 4)  # No image is this narrow, so a last axis of this size holds channels.


def has_channel_axis(array: Any) -> bool:
    """Return whether `array` is one image of shape (H, W, 1), (H, W, 3) or (H, W, 4)."""
    return getattr(array, "ndim", None) == 3 and array.shape[2] in _CHANNEL_COUNTS


def extract_red_channel(image: Any) -> np.ndarray:
    """Return the first channel of an (H, W, channels) array, which is red, as it is for a file."""
    return np.ascontiguousarray(to_host(image)[..., 0])


def extract_further_channels(array: Any) -> list[np.ndarray]:
    """Return views of an image's channels after the first, except constant ones and copies of the first."""
    image = to_host(array)
    if not has_channel_axis(image):
        return []
    red, *others = np.moveaxis(image, 2, 0)
    return [channel for channel in others if np.ptp(channel) and not np.array_equal(channel, red)]


def convert_image_array(array: Any) -> np.ndarray:
    """Return one item of a batch as uint8 (H, W). Its colour channels, if it has any, must be equal."""
    image = to_host(array)
    if has_channel_axis(image):
        if (image[..., 1:3] != image[..., :1]).any():
            raise InputError(
                f"the colour channels of an image of shape {image.shape} differ: give the red channel, "
                "which is images[..., 0] for RGB and images[..., 2] for OpenCV's BGR"
            )
        image = extract_red_channel(image)
    if image.dtype != np.uint8 or image.ndim != 2:
        raise InputError(f"an image must be a uint8 array (H, W), not {image.dtype} {image.shape}")
    if not 0 < image.size <= MAX_PIXELS:
        raise InputError(f"an image must have 1 to {MAX_PIXELS:,} pixels, not {image.size:,}")
    return image
