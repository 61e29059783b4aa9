"""Reads, segments and unwraps one input of a set to its polar strip."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from irisfast.encoding.codes import unwrap
from irisfast.encoding.presets import Preset
from irisfast.encoding.segmentation import MIN_STRIP_ASPECT_RATIO, SegmentationFailure, segment_polar
from irisfast.encoding.segmenters import Segmenter, check_segmenter, select_segmenter
from irisfast.encoding.user_segmentation import complete_segmentation, get_upright_boundaries
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import MISSING_FILE, ImageEntry, ImageSet
from irisfast.io.formats.contours import Contours, load_contours
from irisfast.io.formats.images import compute_content_digest, decode_image, read_image_bytes, read_mask
from irisfast.runtime.arrays import validate_array

SHAPE_SAMPLE_COUNT = 9  # images that are read to distinguish strips from eye images
FLIPS = ("columns", "rows", "both")
MIN_STRIP_COVERAGE = 1 / 16  # Below this usable fraction, no two templates have enough bits in common.


@dataclass(frozen=True)
class PreprocessingOptions:
    """The options that determine how an input is converted to a polar strip."""

    preset: Preset
    polar: bool = False
    flip: str | None = None
    segmenter: Segmenter | None = None  # None selects the built-in segmenter.

    def __post_init__(self) -> None:
        check_segmenter(self.segmenter, self.polar)
        if self.flip is not None and self.flip not in FLIPS:
            raise InputError(f"flip must be one of {', '.join(FLIPS)}, not {self.flip!r}")
        if self.flip is not None and not self.polar:
            raise InputError(
                f"flip={self.flip!r} is for polar strips: also set polar (--polar), or omit flip"
            )


@dataclass(frozen=True)
class PreprocessedImage:
    """An input that is ready to encode. For a polar input the image and mask are the strip's."""

    image: np.ndarray
    mask: np.ndarray
    contours: Contours | None  # None for a polar input
    confidence: float  # 1 if no segmentation was needed
    strip: np.ndarray
    strip_mask: np.ndarray
    digest: int


def preprocess_entry(entry: ImageEntry, preprocessing: PreprocessingOptions) -> PreprocessedImage:
    """Read, segment and unwrap `entry`. Raise InputError with the reason if it has no usable iris."""
    image, mask, digest = read_entry(entry)
    if preprocessing.polar:
        strip, strip_mask, confidence = _normalize_strip(image, mask, preprocessing)
        image = strip
        mask = strip_mask
        contours = None
    else:
        contours, mask, confidence = complete_segmentation(
            image, mask, read_contours(entry), preprocessing.segmenter
        )
        boundaries = get_upright_boundaries(contours)
        strips = unwrap(
            image[None], boundaries[None], mask[None], preprocessing.preset, device="cpu", threads=1
        )
        strip = strips.images[0]
        strip_mask = strips.masks[0]
    if np.count_nonzero(strip_mask) < MIN_STRIP_COVERAGE * strip_mask.size:
        raise InputError(SegmentationFailure.OCCLUDED.value)
    if np.ptp(strip) == 0:
        raise InputError(SegmentationFailure.BLANK.value)
    return PreprocessedImage(image, mask, contours, confidence, strip, strip_mask, digest)


def holds_strips(images: ImageSet) -> bool:
    """Return whether most of a few evenly spaced images have the shape of a strip."""
    votes = 0
    for index in range(0, len(images), -(-len(images) // SHAPE_SAMPLE_COUNT)):
        with suppress(InputError):
            height, width = images.read(index).shape
            votes += 1 if width >= MIN_STRIP_ASPECT_RATIO * height else -1
    return votes > 0


def read_entry(entry: ImageEntry) -> tuple[np.ndarray, np.ndarray | None, int]:
    """Return the image, the user-supplied mask or None, and the digest of the stored image data."""
    content = read_image_bytes(entry.image) if isinstance(entry.image, str) else entry.image
    image = decode_image(content) if isinstance(content, bytes) else np.ascontiguousarray(content)
    mask = _load_annotation(entry.mask, "mask", _load_mask)
    if mask is not None and mask.shape != image.shape:
        raise InputError(f"bad mask: it is {_format_size(mask)}, and the image is {_format_size(image)}")
    return image, mask, compute_content_digest(content)


def read_contours(entry: ImageEntry) -> Contours | None:
    return _load_annotation(entry.boundaries, "boundaries", load_contours)


def _load_annotation(source: Any, kind: str, load: Callable[[Any], Any]) -> Any:
    if isinstance(source, str) and source == MISSING_FILE:
        raise InputError(f"no {kind}: the directory has no file named like this image")
    return None if source is None else load(source)


def _load_mask(source: Any) -> np.ndarray:
    try:
        if isinstance(source, str):
            return read_mask(source)
        mask = np.asarray(source)
        return validate_array(mask > 0 if mask.dtype == np.uint8 else mask, "it", "bool", "H, W")
    except InputError as error:
        raise InputError(f"bad mask: {error}") from error


def _format_size(image: np.ndarray) -> str:
    return f"{image.shape[1]}×{image.shape[0]}"


def _normalize_strip(
    strip: np.ndarray, mask: np.ndarray | None, preprocessing: PreprocessingOptions
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the strip and its mask in the preset's orientation and size, and the confidence."""
    strip = _flip_strip(strip, preprocessing.flip)
    strip_segmenter = select_segmenter(True, [preprocessing.segmenter]) if mask is None else None
    segmentation = (strip_segmenter or segment_polar)(strip).checked()
    mask = segmentation.mask if mask is None else _flip_strip(mask, preprocessing.flip)
    shape = preprocessing.preset.strip_shape
    return (
        _resize_strip(strip, shape),
        _resize_strip(mask * np.uint8(255), shape) > 127,
        segmentation.confidence,
    )


def _flip_strip(strip: np.ndarray, flip: str | None) -> np.ndarray:
    if flip in ("rows", "both"):
        strip = strip[::-1]
    if flip in ("columns", "both"):
        strip = np.roll(strip[:, ::-1], 1, axis=1)  # column 0 stays at 3 o'clock
    return np.ascontiguousarray(strip)


def _resize_strip(strip: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    for size in [(shape[1], strip.shape[0]), shape[::-1]]:  # one axis may shrink while the other grows
        if size != strip.shape[::-1]:
            shrinks = size[0] * size[1] < strip.size
            strip = cv2.resize(strip, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    return strip
