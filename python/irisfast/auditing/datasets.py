"""One side of an audit: its templates and, where they are available, its images."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

import numpy as np

from irisfast.encoding.preprocessing import PreprocessingOptions, preprocess_entry
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageEntry, ImageSet
from irisfast.io.datasets.listing import HIDDEN_IMAGE_REASON
from irisfast.io.formats.images import compute_content_digest, decode_image, read_image_bytes
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.gallery.gallery import Failure, Gallery
from irisfast.io.provenance import get_input_order
from irisfast.runtime.executor import Executor
from irisfast.runtime.progress import Progress

IMAGES_PER_TASK = 64
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class DatasetPart:
    """One set that the user named. Its rows are its inputs in order, followed by its skipped files."""

    gallery: Gallery
    images: ImageSet | None = None  # in input order
    preprocessing: PreprocessingOptions | None = None  # how an image gave its template, if that is known
    skipped: Sequence[Failure] = ()
    prefix: str = ""  # keeps names and identities apart in a union
    holds_single_strips: bool = False  # known for a polar model's output, which spares a slow search

    def __len__(self) -> int:
        return len(self.gallery) + len(self.gallery.failures) + len(self.skipped)

    @property
    def is_polar(self) -> bool:
        return bool(self.gallery.notes.get("polar"))

    @property
    def may_hold_strips(self) -> bool:
        """Also true if our encoder recorded no boundaries, as after `encode_strips` or a concatenation."""
        gallery = self.gallery
        is_unknown = self.images is None and gallery.encoder is not None and len(gallery) > 0
        return self.is_polar or (is_unknown and "boundaries" not in gallery.attributes)

    @cached_property
    def template_indices(self) -> np.ndarray:
        """int64 (rows,): the index of each row's template, or −1."""
        return np.where(self._order < len(self.gallery), self._order, -1)

    @cached_property
    def names(self) -> list[str]:
        return self._arrange(
            self.gallery.names, [name for name, _ in (*self.gallery.failures, *self.skipped)]
        )

    @cached_property
    def identities(self) -> list[str | None]:
        return self._arrange(
            self.gallery.identities, get_failure_identities(self.gallery) + [None] * len(self.skipped)
        )

    def get_failure_reason(self, row: int) -> str:
        """Return why a row has no template."""
        index = int(self._order[row]) - len(self.gallery)
        failures = self.gallery.failures
        return (failures[index] if index < len(failures) else self.skipped[index - len(failures)]).reason

    def get_entry(self, row: int) -> ImageEntry | None:
        """Return a row's input if it is available. Of the skipped files, only hidden ones can be images."""
        if self.images is None:
            return None
        if row < len(self.images):
            return self.images.get_entry(row)
        name, reason = self.skipped[row - len(self.images)]
        return ImageEntry(name, f"{self.images.root}/{name}") if reason == HIDDEN_IMAGE_REASON else None

    def get_array_channels(self, row: int) -> list[np.ndarray]:
        """Return the further channels of a row that was given as an array."""
        channels = None if self.images is None else self.images.further_channels
        return [] if channels is None else list(map(np.ascontiguousarray, channels[row]))

    def get_boundaries(self, row: int) -> np.ndarray | None:
        return self._get_template_attribute("boundaries", row)

    def get_digest(self, row: int) -> int | None:
        """Return the digest that a row's input had when it was encoded, if that is known."""
        digest = self._get_template_attribute("digest", row)
        return None if digest is None else int(digest)

    def _get_template_attribute(self, name: str, row: int) -> np.ndarray | None:
        index = self.template_indices[row]
        values = self.gallery.attributes.get(name)
        return None if values is None or index < 0 else values[index]

    @cached_property
    def _order(self) -> np.ndarray:
        order = get_input_order(self.gallery)
        return np.concatenate([order, np.arange(len(order), len(self))])

    def _arrange(self, template_values: Sequence[Result], other_values: Sequence[Result]) -> list[Result]:
        values = [*template_values, *other_values]
        return [values[index] for index in self._order.tolist()]


@dataclass(frozen=True, eq=False)
class AuditDataset:
    """The union of one or more sets. A row is one input, and rows are in input order."""

    parts: tuple[DatasetPart, ...]

    def __len__(self) -> int:
        return self._part_starts[-1]

    @cached_property
    def gallery(self) -> Gallery:
        """The templates of all parts."""
        if len(self.parts) == 1 and not self.parts[0].prefix:
            return self.parts[0].gallery
        return Gallery.concatenate([_add_prefix(part.gallery, part.prefix) for part in self.parts])

    @cached_property
    def template_rows(self) -> np.ndarray:
        """int64 (templates,): the row of each template of `gallery`."""
        return np.flatnonzero(np.concatenate([part.template_indices >= 0 for part in self.parts]))

    @cached_property
    def names(self) -> list[str]:
        return [part.prefix + name for part in self.parts for name in part.names]

    @cached_property
    def identities(self) -> list[str | None]:
        return [identity and part.prefix + identity for part in self.parts for identity in part.identities]

    @property
    def has_strips(self) -> bool:
        return any(part.may_hold_strips for part in self.parts)

    @property
    def has_images(self) -> bool:
        return all(part.images is not None for part in self.parts)

    @property
    def skipped_count(self) -> int:
        return sum(len(part.skipped) for part in self.parts)

    def locate(self, row: int) -> tuple[DatasetPart, int]:
        """Return the part that holds `row`, and the row's index in that part."""
        index = bisect_right(self._part_starts, row) - 1
        return self.parts[index], row - self._part_starts[index]

    def get_attribute(self, name: str) -> np.ndarray:
        """Return a scalar attribute of each template, with NaN where its part lacks the attribute."""
        galleries = [part.gallery for part in self.parts]
        return np.concatenate([each.attributes.get(name, np.full(len(each), np.nan)) for each in galleries])

    def list_failures(self) -> list[Failure]:
        """Return the name and reason of each row without a template, skipped files included."""
        return [
            Failure(part.prefix + name, reason)
            for part in self.parts
            for name, reason in (*part.gallery.failures, *part.skipped)
        ]

    def read_image(self, row: int, unwrap: bool = False) -> np.ndarray | None:
        """Return a row's image, or with `unwrap` its polar strip. Return None if it cannot be read."""
        part, part_row = self.locate(row)
        entry = part.get_entry(part_row)
        if entry is None:
            return None
        with suppress(InputError):
            if not unwrap:
                return read_unchanged_image(entry, None)
            if part.preprocessing is not None:
                return preprocess_entry(entry, part.preprocessing).strip
        return None

    def map_images(
        self,
        function: Callable[[list[int], list[np.ndarray]], Result],
        rows: np.ndarray,
        title: str,
        threads: int | None,
        unwrap: bool = False,
    ) -> Iterator[Result]:
        """Yield `function(rows, images)` for blocks of the `rows` whose images can be read."""

        def process_block(block: list[int]) -> list[Result]:
            images = {row: image for row in block if (image := self.read_image(row, unwrap)) is not None}
            return [function(list(images), list(images.values()))] if images else []

        starts = range(0, len(rows), IMAGES_PER_TASK)
        blocks = [rows[start : start + IMAGES_PER_TASK].tolist() for start in starts]
        with Progress(title, len(rows), "images") as progress:
            for block, results in zip(blocks, Executor(threads).map(process_block, zip(blocks)), strict=True):
                progress.advance(len(block))
                yield from results

    @cached_property
    def _part_starts(self) -> list[int]:
        return list(accumulate(map(len, self.parts), initial=0))


def read_unchanged_image(entry: ImageEntry, digest: int | None) -> np.ndarray:
    """Return the entry's image. Raise InputError if it cannot be read, or no longer has `digest`."""
    content = read_image_bytes(entry.image) if isinstance(entry.image, str) else entry.image
    if digest is not None and compute_content_digest(content) != digest:
        raise InputError("it has changed since it was encoded, so it was not audited: encode the set again")
    return decode_image(content) if isinstance(content, bytes) else content


def _add_prefix(gallery: Gallery, prefix: str) -> Gallery:
    identities = [identity and prefix + identity for identity in gallery.identities]
    return replace(gallery, names=[prefix + name for name in gallery.names], identities=identities)
