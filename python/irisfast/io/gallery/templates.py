"""The packed template layout, and a sequence of templates that may be stored in many chunks.

A template is uint64 (2, planes, columns): the code, then the mask. One word holds 64 channels of one column,
channel = row × bits + bit from the lowest bit up, so that a rotation of the eye is an offset in words.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xxhash

from irisfast import _core
from irisfast.errors import InputError
from irisfast.runtime.arrays import (
    Array,
    allocate_on_device_of,
    move_to_device_of,
    to_contiguous,
    to_host,
    validate_array,
)
from irisfast.runtime.devices import get_device_stream

MAX_COLUMNS = 4096
MAX_BITS = 1 << 22  # Bit counts up to this are exact as float32.
UNPACK_BATCH_SIZE = 16  # templates; this many fit in the CPU cache


class CodeShape(NamedTuple):
    """The dimensions of an iris code: radial rows, angular columns, and bits per cell."""

    rows: int  # radial
    columns: int  # angular
    bits: int  # per cell

    @property
    def size(self) -> int:
        """The number of bits in a code."""
        return self.rows * self.columns * self.bits

    @property
    def packed(self) -> tuple[int, int, int]:
        """The shape of one packed template."""
        return 2, -(-self.rows * self.bits // 64), self.columns

    def validate(self) -> "CodeShape":
        """Return this shape, or raise InputError if the kernels do not support it."""
        if min(self) < 1 or self.columns > MAX_COLUMNS or self.size > MAX_BITS:
            raise InputError(
                f"a code must have 1 to {MAX_COLUMNS} columns and 1 to {MAX_BITS} bits, "
                f"not the shape {tuple(self)}"
            )
        return self


def pack_templates(codes: Array, masks: Array) -> tuple[Array, CodeShape]:
    """Pack bool (N, rows, columns, bits) codes and masks into templates, on the device of `codes`."""
    codes = validate_array(codes, "codes", "bool", "N, rows, columns, bits")
    masks = move_to_device_of(validate_array(masks, "masks", "bool", "N, rows, columns, bits"), codes)
    if codes.shape != masks.shape:
        raise InputError(f"codes {tuple(codes.shape)} and masks {tuple(masks.shape)} differ in shape")
    shape = CodeShape(*codes.shape[1:]).validate()
    packed = allocate_on_device_of(codes, (len(codes), *shape.packed), "uint64")
    _core.pack_templates(codes, masks, packed, get_device_stream(codes))
    return packed, shape


def unpack_templates(packed: np.ndarray, shape: CodeShape) -> tuple[np.ndarray, np.ndarray]:
    """Return the bool (N, rows, columns, bits) codes and masks of packed host templates."""
    result = np.empty((2, len(packed), *shape), bool)
    # A cell's bools are copied several times faster as one integer.
    cell_dtype = np.dtype(f"u{math.gcd(shape.bits, 8)}")
    for start in range(0, len(packed), UNPACK_BATCH_SIZE):
        words = np.ascontiguousarray(packed[start : start + UNPACK_BATCH_SIZE].transpose(1, 0, 3, 2))
        channels = np.unpackbits(words.view(np.uint8), -1, shape.rows * shape.bits, "little")
        cells = channels.view(cell_dtype).reshape(*channels.shape[:3], shape.rows, -1)
        result.view(cell_dtype)[:, start : start + UNPACK_BATCH_SIZE] = cells.swapaxes(2, 3)
    return result[0], result[1]


@dataclass(frozen=True)
class FileOrigin:
    """The location of templates in a gallery file, from which a worker maps them again."""

    reopen: Callable[[str, str, int, int], "Templates"]  # called with (path, checksum, start, stop)
    path: str
    checksum: str
    start: int = 0  # the index of the first template in the file


class Templates:
    """Packed templates in one or more consecutive chunks, such as the record batches of a mapped file."""

    def __init__(self, chunks: Iterable[Array], origin: FileOrigin | None = None) -> None:
        self.chunks = list(chunks)
        self.origin = origin
        self._offsets = np.cumsum([0, *map(len, self.chunks)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __reduce__(self) -> tuple:
        """Pickle and deep-copy the template data itself, even if it is mapped or on a GPU."""
        return _restore_templates, ([to_host(chunk) for chunk in self.chunks],)

    def slice_rows(self, start: int, stop: int) -> "Templates":
        """Return a view of the templates in [start, stop)."""
        first_chunk = min(int(np.searchsorted(self._offsets, start, "right")), len(self.chunks)) - 1
        selected = slice(first_chunk, max(int(np.searchsorted(self._offsets, stop)), first_chunk + 1))
        views = [
            chunk[max(start - offset, 0) : stop - offset]
            for chunk, offset in zip(self.chunks[selected], self._offsets[selected].tolist(), strict=False)
        ]
        origin = self.origin and replace(self.origin, start=self.origin.start + start)
        return Templates(views, origin)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return a host copy of the templates at `indices`."""
        result = np.empty((len(indices), *self.chunks[0].shape[1:]), np.uint64)
        chunk_indices = np.searchsorted(self._offsets, indices, "right") - 1
        for chunk_index in np.unique(chunk_indices):
            rows = np.flatnonzero(chunk_indices == chunk_index)
            result[rows] = to_host(self.chunks[chunk_index])[indices[rows] - self._offsets[chunk_index]]
        return result

    def to_device_of(self, target: Array) -> "Templates":
        """Return these templates in the array library and on the device of `target`."""
        moved = [move_to_device_of(chunk, target) for chunk in self.chunks]
        is_unchanged = all(new is old for new, old in zip(moved, self.chunks, strict=True))
        return self if is_unchanged else Templates(moved)

    def to_numpy(self) -> np.ndarray:
        host_chunks = [to_host(chunk) for chunk in self.chunks]
        return host_chunks[0] if len(host_chunks) == 1 else np.concatenate(host_chunks)

    @cached_property
    def digest(self) -> str:
        """A hash of the content that does not depend on the division into chunks."""
        hasher = xxhash.xxh3_128()
        for chunk in self.chunks:
            hasher.update(to_host(chunk).reshape(-1).data)
        return hasher.hexdigest()


@dataclass(frozen=True)
class MappedTemplatesHandle:
    """A handle to mapped templates that is sent to a worker. A task opens it, so an error fails that task."""

    origin: FileOrigin
    count: int

    def __len__(self) -> int:
        return self.count

    def open(self) -> Templates:
        origin = self.origin
        return origin.reopen(origin.path, origin.checksum, origin.start, origin.start + self.count)


def _restore_templates(chunks: list[np.ndarray]) -> Templates:
    """Align unpickled arrays, which may start at any byte of a message: the kernels need aligned words."""
    return Templates(to_contiguous(chunk, "uint64") for chunk in chunks)
