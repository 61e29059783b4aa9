"""Selects the bona fide domains of a set. Every other domain is a presentation attack type."""

import re
from collections.abc import Iterable
from dataclasses import replace

from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.domains import BONA_FIDE, DOMAIN_COLUMN, assign_domains
from irisfast.io.datasets.image_set import ImageSet

DEFAULT_NAMES = ("bona-fide", "live", "real", "genuine", "authentic")

_DEFAULT_NAME_PATTERN = "|".join(name.replace("-", r"[\W_]?") for name in DEFAULT_NAMES)
_DEFAULT_NAME_WORD = re.compile(rf"(?<![a-z])(?:{_DEFAULT_NAME_PATTERN})(?![a-z])", re.IGNORECASE)


def find_bona_fide(domains: Iterable[str], selection: str | None = None) -> set[str]:
    """Return the `domains` in the comma-separated `selection`, ignoring case, or else in DEFAULT_NAMES."""
    names = sorted(set(domains) - {""})
    if selection is not None:
        requested = {part.strip().casefold(): part.strip() for part in selection.split(",")}
        if missing := sorted(requested.keys() - {name.casefold() for name in names}):
            raise InputError(
                f"no domain is called {requested[missing[0]]!r}: there are {_format_names(names)}"
            )
        return {name for name in names if name.casefold() in requested}
    matches = {name for name in names if _DEFAULT_NAME_WORD.fullmatch(name)}
    if ambiguous := [name for name in names if name not in matches and _DEFAULT_NAME_WORD.search(name)]:
        raise InputError(
            f"it is not clear whether {escape_unprintable(ambiguous[0])} is bona fide: "
            f"{_format_remedy(names)}"
        )
    return matches


def require_bona_fide(domains: Iterable[str], selection: str | None = None) -> set[str]:
    """Return the result of `find_bona_fide`, or raise InputError if it is empty."""
    names = sorted(set(domains) - {""})
    if not names:
        raise InputError(
            "this set has no domains: give a directory for each, as in live/001/a.png and print/001/a.png, "
            "or a manifest with a `domain` column"
        )
    if matches := find_bona_fide(names, selection):
        return matches
    raise InputError(f"no domain is called {' or '.join(DEFAULT_NAMES)}: {_format_remedy(names)}")


def assign_optional_domains(images: ImageSet, default_domain: str = BONA_FIDE) -> ImageSet:
    """Assign domains, or one default domain if the set is flat or has only per-identity directories."""
    try:
        labelled = assign_domains(images)
        if any(labelled.columns[DOMAIN_COLUMN]):
            return labelled
    except InputError:
        if DOMAIN_COLUMN in images.columns:
            raise
    return replace(images, columns={**images.columns, DOMAIN_COLUMN: [default_domain] * len(images)})


def _format_remedy(names: list[str]) -> str:
    return (
        f"say which of {_format_names(names)} are bona fide, with --bona-fide NAME,NAME "
        "(for `irisfast train`, --set bona_fide=NAME,NAME)"
    )


def _format_names(names: list[str]) -> str:
    return escape_unprintable(", ".join(names)) or "none"
