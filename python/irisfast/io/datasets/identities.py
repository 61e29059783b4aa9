"""The rules that derive an image's identity from its name, which is its path relative to the set."""

import re
from collections.abc import Sequence
from enum import StrEnum
from unicodedata import normalize

from irisfast.errors import InputError
from irisfast.io.datasets.labels import parse_side

_SIDE_WORDS = r"l|r|os|od|(?:left|right)(?:[_ -]?eye)?"
_SIDE_DIRECTORY = re.compile(_SIDE_WORDS, re.IGNORECASE)
# A side that touches no other letter, of any script, and the digit after it: 01_L, S1001R01, left-3, 7_OD.
_MARKER = re.compile(rf"(?<![^\W\d_])(?:eye)?({_SIDE_WORDS})(?![^\W\d_])(\d?)", re.IGNORECASE)
# CASIA v1 stores an eye's two capture sessions in two directories: 001/2/001_2_4.bmp.
_CASIA_V1_NAME = re.compile(
    r"(?P<eye>(?:.*/)?(?P<number>\d{3}))/(?P<session>[12])/(?P=number)_(?P=session)_\d\.\w+"
)


class IdentityRule(StrEnum):
    """The rules that depend on the directory layout. Galleries store these values."""

    SUBDIRECTORY = "the subfolder, split by a left/right marker in the file name"
    SUBDIRECTORY_OF_DOMAIN = "the subfolder below the domain's, split by a left/right marker in the file name"


def describe_pattern_rule(pattern: str) -> str:
    return f"the pattern {pattern}"


def get_directory_identity(name: str) -> str | None:
    """Return the directory of `name`, with the side that its file name marks, or None if it has none."""
    name = normalize("NFC", name)
    directory = name.rpartition("/")[0]
    if not directory:
        return None
    if casia_match := _CASIA_V1_NAME.fullmatch(name):
        return casia_match["eye"]
    is_side = _SIDE_DIRECTORY.fullmatch(directory.rpartition("/")[2])
    return directory if is_side else append_marked_side(directory, name)


def append_marked_side(subject: str, name: str) -> str:
    """Return `subject`, with the side that the file name marks if there is one."""
    file_name = normalize("NFC", name.rpartition("/")[2])
    markers = _MARKER.findall(file_name.rpartition(".")[0] or file_name)
    if not markers:
        return subject
    side, _ = markers[0] if len(markers) == 1 else max(reversed(markers), key=_rank_marker)
    return format_eye_identity(subject, side)


def format_eye_identity(subject: str, eye: str) -> str:
    """Return the identity of one of a subject's eyes, with "L" or "R" for any spelling of a side."""
    return f"{subject}/{eye if eye in ('L', 'R') else parse_side(eye) or eye}"


def _rank_marker(marker: tuple[str, str]) -> tuple[bool, bool, bool]:
    """Rank a marker by how likely it is to be a side: in 7_L_r1, r1 numbers a repetition."""
    side, digit = marker
    return len(side) > 2, not digit or len(side) == 2, side.isupper()


def match_identities(names: Sequence[str], pattern: str) -> list[str | None]:
    """Return for each name the pattern's groups joined by "/", or else its whole match, or None."""
    try:
        compiled = re.compile(normalize("NFC", pattern))
    except re.error as error:
        raise InputError(f"the identity pattern {pattern} is not a regular expression: {error}") from error
    identities = [_join_groups(compiled.search(normalize("NFC", name))) for name in names]
    if names and not any(identities):
        raise InputError(f"the identity pattern {pattern} matches none of the names, such as {names[0]}")
    return identities


def _join_groups(match: re.Match[str] | None) -> str | None:
    if match is None:
        return None
    return "/".join(filter(None, match.groups() or [match[0]])) or None
