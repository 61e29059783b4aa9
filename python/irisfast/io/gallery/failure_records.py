"""The notes that a gallery keeps about each failure: its identity, and its position among the templates."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from irisfast.io.gallery.fields import GalleryFields

IDENTITIES_KEY = "failure_identities"
OFFSETS_KEY = "failure_offsets"  # for each failure, the number of templates that precede it in the input


def get_failure_identities(gallery: GalleryFields) -> list[str | None]:
    """Return the identity of each failure, or None where it is unknown or the record is stale."""
    return _get_record(gallery, IDENTITIES_KEY) or [None] * len(gallery.failures)


def get_failure_offsets(gallery: GalleryFields) -> list[int]:
    """Return the number of templates that precede each failure in input order."""
    offsets = _get_record(gallery, OFFSETS_KEY)
    if offsets and all(isinstance(offset, int) and 0 <= offset <= len(gallery) for offset in offsets):
        return offsets
    return _infer_offsets(gallery.names, [name for name, _ in gallery.failures]) if gallery.failures else []


def select_failure_fields(gallery: GalleryFields, indices: np.ndarray) -> dict[str, Any]:
    """Return the `failures` and `notes` of the subset of `gallery` that has the templates at `indices`.

    A subset keeps the failures of its own identities, and a subset with every template keeps all failures.
    """
    if not gallery.failures:
        return {}
    identities = get_failure_identities(gallery)
    if len(indices) >= len(gallery) and len(np.unique(indices)) == len(gallery):
        rows = list(range(len(identities)))
    else:
        selected = {gallery.identities[index] for index in indices.tolist()} - {None}
        rows = [row for row, identity in enumerate(identities) if identity in selected] if selected else []
    if rows and (np.diff(indices) >= 0).all():
        offsets = np.searchsorted(indices, np.array(get_failure_offsets(gallery))[rows]).tolist()
    else:  # Reordered templates define a new input order, which the failures follow.
        offsets = [len(indices)] * len(rows)
    records = {IDENTITIES_KEY: [identities[row] for row in rows], OFFSETS_KEY: offsets}
    return {"failures": [gallery.failures[row] for row in rows], "notes": {**gallery.notes, **records}}


def concatenate_failure_records(galleries: Sequence[GalleryFields]) -> dict[str, list[Any]]:
    """Return the notes for the failures of `galleries` in sequence, whichever of them have such notes."""
    identities: list[str | None] = []
    offsets: list[int] = []
    template_count = 0
    for gallery in galleries:
        identities += get_failure_identities(gallery)
        offsets += [template_count + offset for offset in get_failure_offsets(gallery)]
        template_count += len(gallery)
    return {IDENTITIES_KEY: identities, OFFSETS_KEY: offsets} if offsets else {}


def _get_record(gallery: GalleryFields, key: str) -> list[Any] | None:
    record = gallery.notes.get(key)
    return record if isinstance(record, list) and len(record) == len(gallery.failures) else None


def _infer_offsets(names: list[str], failure_names: list[str]) -> list[int]:
    """Infer offsets without a record: directories are listed by name, and arrays are named by index."""
    input_count = len(names) + len(failure_names)
    is_indexed = all(name.isdecimal() for name in chain(names, failure_names))
    is_indexed = is_indexed and {*names, *failure_names} == set(map(str, range(input_count)))
    keys: list[Any] = [int(name) for name in names] if is_indexed else names
    failure_keys: list[Any] = [int(name) for name in failure_names] if is_indexed else failure_names
    if all(first <= second for first, second in chain(pairwise(keys), pairwise(failure_keys))):
        return [bisect_right(keys, key) for key in failure_keys]
    return [len(names)] * len(failure_names)
