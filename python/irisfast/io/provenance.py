"""The metadata that a gallery stores about its source set, and a text summary of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.identities import describe_pattern_rule, match_identities
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.datasets.labels import find_ambiguous_labels
from irisfast.io.formats.images import compute_content_digest
from irisfast.io.gallery.failure_records import (
    IDENTITIES_KEY,
    OFFSETS_KEY,
    get_failure_offsets,
)
from irisfast.io.gallery.gallery import Failure, Gallery

_COLUMN_PREFIX = "column."
_SKIPPED_KEY = "skipped_inputs"

# Version 0.1.0 chose images by suffix, and stored only a note that counts the other files of each suffix.
_SUFFIX_COUNTS_NOTE = re.compile(r"left out files that are not named as images \((.*)\)")
_SUFFIX_COUNT = re.compile(r"(?:^|, )(\d[\d,]*) (no suffix|\.[^,]*)")
_SIDECAR_SUFFIX = re.compile(
    r"\.(txt|csv|tsv|jsonl?|xml|ya?ml|toml|ini|cfg|log|md|rst|html?|py|m|sh|xls[xmb]?|ods)"
)
_UNREAD_SUFFIX_REASON = "not read by the version that encoded this gallery: encode the set again"


def add_provenance(gallery: Gallery, images: ImageSet, reasons: Sequence[str]) -> Gallery:
    """Add names, identities, failures and manifest columns. `reasons` is "" for each encoded image.

    Attributes are numeric, so a manifest cell is stored as a digest, and the notes list its column's values.
    """
    encoded_indices = [index for index, reason in enumerate(reasons) if not reason]
    failed_indices = [index for index, reason in enumerate(reasons) if reason]
    digests = {
        _COLUMN_PREFIX + name: np.array(
            [compute_content_digest(cells[index].encode()) for index in encoded_indices], np.uint64
        )
        for name, cells in images.columns.items()
    }
    notes = {
        "identity_rule": images.identity_rule,
        "is_directory": images.is_directory,
        "left_out": list(images.notes),
        IDENTITIES_KEY: [images.identities[index] for index in failed_indices],
        OFFSETS_KEY: [index - failure_count for failure_count, index in enumerate(failed_indices)],
        _SKIPPED_KEY: [list(skipped) for skipped in images.skipped],
        "columns": {name: sorted(set(cells)) for name, cells in images.columns.items()},
    }
    return replace(
        gallery,
        names=[images.names[index] for index in encoded_indices],
        identities=[images.identities[index] for index in encoded_indices],
        failures=[Failure(images.names[index], reasons[index]) for index in failed_indices],
        attributes={**gallery.attributes, **digests},
        source=None if images.root is None else str(images.root),
        notes={**gallery.notes, **notes},
    )


def relabel_gallery(gallery: Gallery, pattern: str) -> Gallery:
    """Return the gallery with the identities that the regular expression `pattern` extracts from names."""
    identities = match_identities([*gallery.names, *(name for name, _ in gallery.failures)], pattern)
    notes = {"identity_rule": describe_pattern_rule(pattern), IDENTITIES_KEY: identities[len(gallery) :]}
    return replace(gallery, identities=identities[: len(gallery)], notes={**gallery.notes, **notes})


def manifest_column(gallery: Gallery, name: str) -> list[str] | None:
    """Return each template's cell in an extra manifest column, such as `domain`, or None if it is absent."""
    if _COLUMN_PREFIX + name not in gallery.attributes:
        return None
    cells = {compute_content_digest(cell.encode()): cell for cell in gallery.notes["columns"][name]}
    return [cells.get(digest, "") for digest in gallery.attributes[_COLUMN_PREFIX + name].tolist()]


def get_input_order(gallery: Gallery) -> np.ndarray:
    """Return the indices into [templates..., failures...] that list those rows in input order.

    Templates always keep the gallery's order, so after a reordering `take` the failures follow them.
    """
    failure_rows = len(gallery) + np.arange(len(gallery.failures))
    return np.insert(np.arange(len(gallery)), np.array(get_failure_offsets(gallery), np.intp), failure_rows)


def get_skipped_inputs(gallery: Gallery) -> list[Failure]:
    """Return the name and reason of each file of the set that could hold an iris and was not read."""
    skipped = [Failure(*skipped) for skipped in gallery.notes.get(_SKIPPED_KEY, [])]
    for note in filter(None, map(_SUFFIX_COUNTS_NOTE.fullmatch, gallery.notes.get("left_out", []))):
        for count, suffix in _SUFFIX_COUNT.findall(note[1]):
            if not _SIDECAR_SUFFIX.fullmatch(suffix):
                numbers = range(1, int(count.replace(",", "")) + 1)
                skipped += [Failure(f"({suffix} file {number})", _UNREAD_SUFFIX_REASON) for number in numbers]
    return skipped


def find_identical_files(gallery: Gallery) -> list[list[str]]:
    """Return the names in each group of byte-identical inputs."""
    digests = gallery.attributes.get("digest", np.empty(0, np.uint64))
    _, groups, sizes = np.unique(digests, return_inverse=True, return_counts=True)
    names = defaultdict(list)
    for index in np.flatnonzero(sizes[groups] > 1):
        names[groups[index]].append(gallery.names[index])
    return list(names.values())


def describe_gallery(gallery: Gallery, max_list_length: int | None = 20) -> str:
    """Return a text summary: counts, the identity rule, ignored files, identical files and failures.

    Each list is truncated to the maximum length, or is complete if that is None.
    """
    counts = Counter(gallery.identities)
    unlabelled_count = counts.pop(None, 0)
    rule = gallery.notes.get("identity_rule", "as stored in the gallery")
    failure_count = len(gallery.failures)
    lines = [
        f"{len(gallery) + failure_count:,} inputs: {len(gallery):,} templates, {failure_count:,} failed",
        f"{len(counts):,} identities ({rule})"
        + (f"; {unlabelled_count:,} templates have none" if unlabelled_count else ""),
        *gallery.notes.get("left_out", []),
    ]
    if segmenter := gallery.notes.get("segmenter"):
        lines.append(f"segmenter: {segmenter}")
    listings = {
        "ambiguous labels": [
            f"{' and '.join(group[:5])} count as different subjects; spell them alike if they are one"
            for group in find_ambiguous_labels(counts)
        ],
        "byte-identical": [
            " = ".join(group[:5]) + " = ..." * (len(group) > 5) for group in find_identical_files(gallery)
        ],
        "failed": [f"{name}: {reason}" for name, reason in gallery.failures],
        "skipped": [f"{name}: {reason}" for name, reason in get_skipped_inputs(gallery)],
    }
    for label, items in listings.items():
        shown = items[:max_list_length]
        lines += [f"{label}: {item}" for item in shown]
        if len(shown) < len(items):
            lines.append(f"{label}: and {len(items) - len(shown):,} more")
    return "\n".join(map(escape_unprintable, lines))


def require_templates(gallery: Gallery) -> None:
    """Raise InputError, with the most frequent failure reason, if the gallery has no templates."""
    if not len(gallery):
        reasons = Counter(reason for _, reason in gallery.failures).most_common(1)
        cause = "".join(f" ({count:,} of {len(gallery.failures):,}: {reason})" for reason, count in reasons)
        raise InputError(f"no input gave a template{cause}")
