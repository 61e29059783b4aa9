"""Further probes for an image, for the forms in which it could hold a real iris that its template misses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from irisfast.encoding.presets import Preset
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.gallery.templates import CodeShape
from irisfast.matching.peak_test import TEMPLATES_PER_CHUNK

MIN_MIRROR_COLUMN_COUNT = 3  # reversing fewer columns is a rotation
MAX_ROW_OFFSET = 2.5 / 64  # of the iris's width: code rows this close see about the same texture

CodeTransform = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Variant(StrEnum):
    REVERSED_ROWS = "reversed-rows"
    OTHER_MIRROR = "other-mirror"
    SECOND_EYE = "second-eye"
    FRAME = "frame"
    CHANNEL = "channel"
    RESEGMENTED = "resegmented"  # without the mask and boundaries that its manifest gives
    HIDDEN_FILE = "hidden-file"


@dataclass(frozen=True, eq=False)
class ProbeSet:
    """Templates of one variant. They are transformed on demand, so that only one set is in memory."""

    variant: Variant | None  # None for the images as given
    rows: np.ndarray  # int64: the dataset row of each template
    gallery: Gallery
    transform: CodeTransform | None = None

    def create_templates(self) -> Gallery:
        if self.transform is None:
            return self.gallery
        starts = range(0, len(self.gallery), TEMPLATES_PER_CHUNK)
        chunks = (self.gallery.take(slice(start, start + TEMPLATES_PER_CHUNK)) for start in starts)
        return Gallery.concatenate(
            [Gallery.from_arrays(*self.transform(*each.to_arrays())) for each in chunks]
        )


def create_mirror_probes(gallery: Gallery, rows: np.ndarray, has_native_mirror: bool) -> Iterator[ProbeSet]:
    """Yield the mirror images of codes whose bit order is unknown, under each convention.

    Mirroring reverses the columns and inverts the bits of odd-symmetric filters. The matcher assumes that
    those are the odd bits of a cell. Other encoders use the even bits or the upper half, or have none.
    """
    if gallery.shape.columns < MIN_MIRROR_COLUMN_COUNT:
        return
    for inverted_bits in _list_inversion_patterns(gallery.shape, has_native_mirror):
        yield ProbeSet(Variant.OTHER_MIRROR, rows, gallery, partial(_mirror_codes, inverted_bits))


def create_reversed_probes(gallery: Gallery, rows: np.ndarray, preset: Preset | None) -> ProbeSet:
    """Approximate the templates of row-reversed strips from the codes, for a set without its images."""
    row_count = gallery.shape.rows
    radii = (np.arange(row_count) + 0.5) / row_count if preset is None else np.array(preset.rows) + 0.5 / 64
    offsets = np.abs(1 - radii[:, None] - radii)
    transform = partial(_reorder_rows, offsets.argmin(axis=1), offsets.min(axis=1) <= MAX_ROW_OFFSET)
    return ProbeSet(Variant.REVERSED_ROWS, rows, gallery, transform)


def _list_inversion_patterns(shape: CodeShape, has_native_mirror: bool) -> list[tuple[bool, ...]]:
    bits = np.arange(shape.bits)
    is_odd = bits % 2 == 1
    patterns = [is_odd, ~is_odd, bits < 0, 2 * bits >= shape.bits]
    return list(dict.fromkeys(tuple(pattern.tolist()) for pattern in patterns))[int(has_native_mirror) :]


def _mirror_codes(
    inverted_bits: tuple[bool, ...], codes: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    column_count = codes.shape[2]
    columns = (column_count // 2 - np.arange(column_count)) % column_count
    return codes[:, :, columns] ^ np.array(inverted_bits), masks[:, :, columns]


def _reorder_rows(
    source_rows: np.ndarray, is_usable: np.ndarray, codes: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return codes[:, source_rows], masks[:, source_rows] & is_usable[:, None, None]
