"""The geometry of a network's images, and the conversion of images to and from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor

from irisfast.encoding.codes import unwrap
from irisfast.encoding.crops import crop_iris
from irisfast.encoding.presets import get_preset
from irisfast.encoding.segmentation import MIN_STRIP_ASPECT_RATIO, segment_image
from irisfast.errors import InputError

MIN_IMAGE_SIDE = 32
DEFAULT_STRIP_ASPECT_RATIO = 8

View = Literal["crop", "eye", "polar"]

# Maps a row index to the unprocessed training image and its boundaries, which are None for a strip.
SourceImageLoader = Callable[[int], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True)
class ImageGeometry:
    """The shape of a network's single-channel images. With `periodic`, the width axis is an angle.

    Runs store the field names.
    """

    height: int
    width: int
    periodic: bool = False

    def __post_init__(self) -> None:
        for name, side in (("size (the width)", self.width), ("height", self.height)):
            if side < MIN_IMAGE_SIDE or side.bit_count() != 1:
                raise InputError(f"{name} must be a power of two of at least {MIN_IMAGE_SIDE}, not {side}")

    @property
    def num_downsamples(self) -> int:
        """The number of 2× downsampling steps that reduce the shorter side to 4."""
        return min(self.height, self.width).bit_length() - 3

    def get_shape_at(self, level: int) -> tuple[int, int]:
        """Return (height, width) after `level` 2× downsampling steps."""
        return self.height >> level, self.width >> level


def create_geometry(polar: bool, width: int, height: int | None = None) -> ImageGeometry:
    """Create a geometry. Without `height`, eye images are square and strips have an aspect ratio of 8."""
    default_height = max(MIN_IMAGE_SIDE, width // DEFAULT_STRIP_ASPECT_RATIO) if polar else width
    return ImageGeometry(default_height if height is None else height, width, periodic=polar)


@dataclass(frozen=True)
class ViewTransform:
    """The transform between source images and a network's view of them."""

    view: View
    geometry: ImageGeometry
    aspect_ratio: float = 1.0  # Width / height of the dataset's typical image.

    def transform_image(self, image: np.ndarray, boundaries: np.ndarray | None) -> np.ndarray:
        """Crop or unwrap an image according to the view, and resize it to the network's input size.

        An image without boundaries, such as a strip, is only resized.
        """
        height, width = self.geometry.height, self.geometry.width
        if boundaries is not None and self.view == "crop":
            image = crop_iris(image, boundaries, max(height, width))
        elif boundaries is not None and self.view == "polar":
            image = _unwrap_oversampled(image, boundaries, height, width)
        return _resize_image(image, height, width)

    def restore_aspect_ratio(self, images: np.ndarray) -> np.ndarray:
        """Resize images (N, H, W) so that their irises are circular. They are checked and released so."""
        height, width = self.geometry.height, self.geometry.width
        if self.view != "polar":
            aspect = self.aspect_ratio if self.view == "eye" else 1
            height, width = max(height, round(width / aspect)), max(width, round(height * aspect))
        return np.stack([_resize_image(image, height, width) for image in images])


def locate_iris(image: np.ndarray, view: View) -> np.ndarray | None:
    """Return the iris boundaries that `view` needs.

    The result is None for a strip, if segmentation fails, or if the view needs no boundaries.
    """
    if view == "eye":
        return None
    segmentation = segment_image(image)
    return None if segmentation.failure else segmentation.boundaries


def is_strip(image: np.ndarray) -> bool:
    return image.shape[1] >= MIN_STRIP_ASPECT_RATIO * image.shape[0]


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Convert uint8 pixels to the networks' value range, [−1, 1]."""
    return pixels / 127.5 - 1


def quantize_images(images: Tensor) -> np.ndarray:
    """Convert images in [−1, 1] to a uint8 array on the host."""
    return ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8).cpu().numpy()


def _unwrap_oversampled(image: np.ndarray, boundaries: np.ndarray, height: int, width: int) -> np.ndarray:
    """Unwrap at the encoder's strip size or more, so that a smaller strip is downsampled without aliasing."""
    preset = get_preset("default")
    row_count, column_count = np.maximum(preset.strip_shape, (height, width)).tolist()
    radii = np.interp(
        (np.arange(row_count) + 0.5) / row_count * preset.strip_shape[0] - 0.5,
        np.arange(preset.strip_shape[0]),
        preset.sampling.radii,
    )
    sampling = replace(preset.sampling, radii=tuple(radii.tolist()), columns=column_count)
    strips = unwrap(image[None], boundaries[None], None, replace(preset, sampling=sampling), device="cpu")
    return strips.images[0]


def _resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if height * width < image.size else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)
