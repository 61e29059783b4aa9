"""Square crops of an image: any window, and the iris-centred crop that generators are trained on."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

CROP_SIZE = 256
CROP_HALF_SIDE = 1.25  # from the centre to a side, in iris radii
_MAX_SUPERSAMPLING = 8


@dataclass(frozen=True)
class CropWindow:
    """An axis-aligned rectangle in image pixels. It may extend beyond the image."""

    centre: np.ndarray  # (x, y)
    extent: np.ndarray  # (width, height)

    @classmethod
    def from_image_shape(cls, shape: tuple[int, ...]) -> Self:
        """Return the smallest square that contains an image of this shape."""
        return cls((np.array(shape[::-1]) - 1) / 2, np.full(2, float(max(shape))))

    @classmethod
    def from_contour(cls, contour: np.ndarray, scale: float) -> Self:
        """Return the bounding box of a contour (P, 2), enlarged by the factor `scale`."""
        low = contour.min(axis=0)
        high = contour.max(axis=0)
        return cls((low + high) / 2, scale * (high - low).astype(float))

    def crop_image(self, image: np.ndarray, size: int) -> np.ndarray:
        """Return the window as uint8 (size, size). Beyond the image, its border pixels are replicated."""
        # Warping only interpolates, so a large window is sampled at a multiple of `size`, then averaged.
        side = size * int(np.clip(np.ceil(self.extent.max() / size), 1, _MAX_SUPERSAMPLING))
        supersampled = cv2.warpAffine(
            image,
            self.get_affine_matrix(side),
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cv2.resize(supersampled, (size, size), interpolation=cv2.INTER_AREA)

    def get_affine_matrix(self, size: int) -> np.ndarray:
        """Return the (2, 3) affine matrix from crop coordinates to image coordinates."""
        step = self.extent / size
        return np.column_stack([np.diag(step), self.centre - step * (size - 1) / 2])

    def to_image_coordinates(self, points: np.ndarray, size: int) -> np.ndarray:
        return self.centre + (points - (size - 1) / 2) * self.extent / size

    def to_crop_coordinates(self, points: np.ndarray, size: int) -> np.ndarray:
        return (size - 1) / 2 + (points - self.centre) * size / self.extent


def crop_iris(image: np.ndarray, boundaries: np.ndarray, size: int = CROP_SIZE) -> np.ndarray:
    """Return a uint8 (size, size) crop. Each axis is scaled separately, so an elliptical iris is circular."""
    return CropWindow.from_contour(boundaries[1], CROP_HALF_SIDE).crop_image(image, size)
