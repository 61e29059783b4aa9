"""Assigns each image a domain: bona fide, or a presentation attack type."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.identities import IdentityRule, get_directory_identity
from irisfast.io.datasets.image_set import ImageSet

DOMAIN_COLUMN = "domain"
SIMULATED_COLUMN = "simulated"
DIGEST_COLUMN = "source_digest"  # `translate` records the digest of each source image's pixels in it.
BONA_FIDE = "bona-fide"
MAX_DOMAIN_COUNT = 64


def assign_domains(images: ImageSet) -> ImageSet:
    """Return the set with a `domain` column: the manifest's, or else the top-level directory. "" is unknown.

    A domain's directory is not part of an identity, so live/001/a.png and print/001/a.png are one eye.
    The last of the notes states the rule and the counts.
    """
    if images.has_assigned_domains:
        return images
    top_directories = [_get_top_directory(name) for name in images.names]
    if DOMAIN_COLUMN in images.columns:
        cells = images.columns[DOMAIN_COLUMN]
        rule = "the manifest's domain column"
    else:
        cells = top_directories
        rule = "the top-level directory"
        _check_domain_directories(top_directories)
    spellings: dict[str, str] = {}
    domains = [spellings.setdefault(normalize("NFKC", cell).casefold(), cell) for cell in cells]
    if len(spellings.keys() - {""}) > MAX_DOMAIN_COUNT:
        raise InputError(
            f"a set can have at most {MAX_DOMAIN_COUNT} domains, but {rule} gives {len(spellings):,}"
        )
    if (
        images.identity_rule == IdentityRule.SUBDIRECTORY
        and any(top_directories)
        and all(map(_matches_domain, top_directories, domains))
    ):
        identities = [get_directory_identity(name.partition("/")[2]) for name in images.names]
        images = replace(images, identities=identities, identity_rule=IdentityRule.SUBDIRECTORY_OF_DOMAIN)
    note = f"domains by {rule}: {format_domain_counts(domains)}"
    columns = {**images.columns, DOMAIN_COLUMN: domains}
    return replace(images, columns=columns, notes=(*images.notes, note), has_assigned_domains=True)


def index_domains(cells: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each cell's int64 index into the sorted domain names (−1 if it is empty), and those names."""
    names = tuple(sorted(set(cells) - {""}))
    indices = {name: index for index, name in enumerate(names)}
    return np.array([indices.get(cell, -1) for cell in cells], np.int64), names


def format_domain_counts(cells: Sequence[str]) -> str:
    counts = sorted(Counter(cells).items())
    return escape_unprintable(", ".join(f"{count:,} {name or 'without one'}" for name, count in counts))


def is_simulated(images: ImageSet) -> bool:
    """Return whether the manifest states that any of the images come from the simulator."""
    return any(cell.lower() == "true" for cell in images.columns.get(SIMULATED_COLUMN, ()))


def _get_top_directory(name: str) -> str:
    top_directory, slash, _ = name.partition("/")
    return top_directory if slash and top_directory != ".." else ""


def _matches_domain(top_directory: str, domain: str) -> bool:
    return not top_directory or not domain or top_directory.casefold() == domain.casefold()


def _check_domain_directories(top_directories: Sequence[str]) -> None:
    directories = sorted(set(top_directories) - {""})
    if len(directories) > MAX_DOMAIN_COUNT or (
        directories and all(directory.isdigit() for directory in directories)
    ):
        raise InputError(
            f"the top-level directories, such as {escape_unprintable(directories[0])}, look like identities "
            "and not like domains: give a manifest with a `domain` column, or a directory for each domain, "
            "as in print/001/a.png"
        )
