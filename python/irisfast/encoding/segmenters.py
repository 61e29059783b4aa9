"""The interface of a replacement segmenter, and the selection of one for eye images or polar strips."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from irisfast.encoding.segmentation import Segmentation, segment_image
from irisfast.errors import InputError

IMAGE_TYPE_NAMES = {
    False: "eyes",
    True: "polar strips",
}  # by `polar`; a learned segmenter's stored name contains these


class Segmenter(Protocol):
    """A thread-safe callable that segments one uint8 image (H, W).

    It may have a unique `name`, and `polar`: true if it masks strips, false if it rejects them. Without
    `polar` it segments eye images, and the built-in segmenter handles strips.
    """

    def __call__(self, image: np.ndarray, /) -> Segmentation:
        """Return the boundaries and the mask of the iris in `image`."""


def get_segmenter_name(segmenter: Segmenter | None) -> str | None:
    """Return the name that galleries store for `segmenter`, or None for the built-in segmenter."""
    if segmenter is None or segmenter is segment_image:
        return None
    return getattr(segmenter, "name", None) or getattr(segmenter, "__qualname__", type(segmenter).__name__)


def select_segmenter(polar: bool, segmenters: Iterable[Segmenter | None]) -> Segmenter | None:
    """Return the segmenter for strips if `polar`, or else for eye images, or None if there is none."""
    candidates = [
        segmenter for segmenter in segmenters if segmenter is not None and _is_polar(segmenter) == polar
    ]
    if len(candidates) > 1:
        raise InputError(f"give one segmenter for {IMAGE_TYPE_NAMES[polar]}, not {len(candidates)}")
    return candidates[0] if candidates else None


def check_segmenter(segmenter: object, polar: bool | None = None) -> None:
    """Raise InputError if `segmenter` is not callable, or does not accept this type of image."""
    if segmenter is not None and not callable(segmenter):
        raise InputError(
            "segmenter must be a callable, such as irisfast.nn.segmenter.LearnedSegmenter(RUN), not "
            f"{segmenter!r}"
        )
    if polar is not None and getattr(segmenter, "polar", polar) != polar:
        remedy = "train one with --polar" if polar else "add --polar if they are strips"
        raise InputError(
            f"this segmenter is for {IMAGE_TYPE_NAMES[not polar]}, and the images are given as "
            f"{IMAGE_TYPE_NAMES[polar]}: {remedy}"
        )


def _is_polar(segmenter: Segmenter) -> bool:
    check_segmenter(segmenter)
    return bool(getattr(segmenter, "polar", False))
