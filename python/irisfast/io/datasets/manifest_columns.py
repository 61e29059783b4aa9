"""Interprets the columns of a manifest: file paths, identities and circles."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

from irisfast.errors import InputError
from irisfast.io.datasets.identities import append_marked_side, format_eye_identity
from irisfast.io.datasets.labels import is_missing, parse_label, parse_side, split_side, unify_side_spellings

Table = Mapping[str, list[str]]

_CIRCLE_COLUMNS = ("pupil_x", "pupil_y", "pupil_radius", "iris_x", "iris_y", "iris_radius")
_INTERPRETED_COLUMNS = frozenset(["path", "identity", "mask", "boundaries", *_CIRCLE_COLUMNS])
_SIDE_COLUMNS = ("eye", "side", "eye_side", "laterality", "which_eye", "left_right", "l_r", "lr", "od_os")
_KNOWN_SIDES = frozenset("LR012")
_COLUMN_SEPARATOR = re.compile(r"[\s./-]+")
_COLUMN_ANNOTATION = re.compile(r"[(\[][^(\[]*[)\]]$")  # as in "Eye (L/R)" and "pupil_x [px]"
# Excel saves an integer of 12 or more digits like this, which makes distinct labels equal.
_ROUNDED_INTEGER = re.compile(r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
# A thousands separator is unambiguous if it is a space or an apostrophe, or if a decimal separator follows.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)(?:[ '](?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_IMAGE_DIRECTORY_NAMES = frozenset(["images", "image", "imgs", "img"])
_SAMPLED_PATH_COUNT = 8


def select_other_columns(table: Table) -> dict[str, list[str]]:
    """Return the columns that a set carries along as text."""
    return {name: cells for name, cells in table.items() if _normalize_name(name) not in _INTERPRETED_COLUMNS}


def resolve_image_names(table: Table, root: Path) -> list[str]:
    """Return each image's path as the file system spells it, relative to `root` unless it is absolute."""
    names = [_resolve_name(cell, root) for cell in table["path"]]
    if any(os.path.lexists(join_path(root, name)) for name in names):
        return names
    subdirectory = _find_image_subdirectory(names, root)
    return (
        names if subdirectory is None else [_resolve_name(f"{subdirectory}/{name}", root) for name in names]
    )


def resolve_file_column(table: Table, column: str, root: Path) -> list[str | None] | None:
    """Return the absolute path in each cell of `column`, or None if there is no such column."""
    if column not in table:
        return None
    return [
        None if is_missing(cell) else join_path(root, _resolve_name(cell, root)) for cell in table[column]
    ]


def join_path(root: Path, name: str) -> str:
    return name if name.startswith("/") else f"{root}/{name}"


def parse_circles(table: Table, path: Path) -> list[Any] | None:
    """Return each row's (pupil, limbus), still as text: an invalid number fails only its own image."""
    columns = _normalize_column_names(table)
    if "pupil_x" not in columns and "iris_x" not in columns:
        return None
    numbers = []
    for name in _CIRCLE_COLUMNS:
        diameter_name = name.replace("radius", "diameter")
        if name in columns:
            numbers.append(list(map(_normalize_number, columns[name])))
        elif diameter_name in columns:
            numbers.append([_halve_number(_normalize_number(cell)) for cell in columns[diameter_name]])
        else:
            alternatives = " or ".join(dict.fromkeys([name, diameter_name]))
            raise InputError(f"{path} gives circles, but has no column {alternatives}")
    return [None if all(map(is_missing, row)) else (row[:3], row[3:]) for row in zip(*numbers, strict=True)]


def parse_identities(table: Table, names: Sequence[str]) -> tuple[list[str | None], str]:
    """Return each row's identity, and a description of the rule that gave it."""
    columns = _normalize_column_names(table)
    side_column = next((name for name in _SIDE_COLUMNS if _holds_sides(columns.get(name, ()))), None)
    if "identity" in table:
        identities = unify_side_spellings(_parse_label_column(table, "identity"))
        if side_column and _contains_both_sides(identities, columns[side_column]):
            rule = f"the manifest's identity and {side_column} columns"
            return _append_sides(identities, columns[side_column]), rule
        return identities, "the manifest's identity column"
    if "subject" not in table:
        return [None] * len(names), "the manifest has no identity column, nor subject and eye"
    subjects = _parse_label_column(table, "subject")
    if side_column := side_column or ("eye" if "eye" in table else None):
        pairs = zip(subjects, map(parse_label, columns[side_column]), strict=True)
        identities = [
            format_eye_identity(subject, side) if subject and side else None for subject, side in pairs
        ]
        return identities, f"the manifest's subject and {side_column} columns"
    pairs = zip(subjects, names, strict=True)
    identities = [append_marked_side(subject, name) if subject and name else None for subject, name in pairs]
    return identities, "the manifest's subject column, split by a left/right marker in the file name"


def _parse_label_column(table: Table, column: str) -> list[str | None]:
    if rounded := next(filter(_ROUNDED_INTEGER.fullmatch, table[column]), None):
        raise InputError(
            f"the manifest's {column} column has the label {rounded}, which is a long number that a "
            "spreadsheet has rounded: format the column as text, and restore the labels"
        )
    return list(map(parse_label, table[column]))


def _normalize_column_names(table: Table) -> Table:
    """Return the columns by normalised name. Of two with the same name, the shorter spelling is kept."""
    return {_normalize_name(name): table[name] for name in sorted(table, key=len, reverse=True)}


def _normalize_name(name: str) -> str:
    bare_name = _COLUMN_SEPARATOR.sub("_", _COLUMN_ANNOTATION.sub("", name).rstrip())
    if bare_name.replace("diameter", "radius") in (*_SIDE_COLUMNS, *_CIRCLE_COLUMNS):
        return bare_name
    return _COLUMN_SEPARATOR.sub("_", name)


def _holds_sides(cells: Sequence[str]) -> bool:
    """Return whether a column names a side, or has two values: 0 and 1, or words of any language."""
    values = {cell for cell in set(cells) if not is_missing(cell)}
    return any(map(parse_side, values)) or len(values) == 2


def _contains_both_sides(identities: Sequence[str | None], cells: Sequence[str]) -> bool:
    """Return whether an identity occurs with two sides, so that the identities name subjects."""
    spellings = {cell: parse_side(cell) or cell for cell in set(cells) if not is_missing(cell)}
    if len(set(spellings.values())) > 2:  # Other values, such as "both", are then not sides.
        spellings = {cell: side for cell, side in spellings.items() if side in _KNOWN_SIDES}
    sides = defaultdict(set)
    for identity, cell in set(zip(identities, cells, strict=True)):
        if identity and (side := spellings.get(cell)):
            sides[identity].add(side)
    return any(len(values) > 1 for values in sides.values())


def _append_sides(identities: Sequence[str | None], cells: Sequence[str]) -> list[str | None]:
    def append_side(identity: str | None, side: str | None) -> str | None:
        if identity is None or side is None:
            return None
        has_side = split_side(identity)[1] == (parse_side(side) or side)
        return identity if has_side else format_eye_identity(identity, side)

    return list(map(append_side, identities, map(parse_label, cells)))


def _normalize_number(cell: str) -> str:
    """Return a number in a spreadsheet's locale as text that `float` parses."""
    cell = _THOUSANDS_SEPARATOR.sub("", normalize("NFKC", cell))
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _halve_number(cell: str) -> str:
    with suppress(ValueError):
        return cell if is_missing(cell) else repr(float(cell) / 2)
    return cell


def _resolve_name(cell: str, root: Path) -> str:
    """Return the path with "/", and with each part in the Unicode form (NFC or NFD) that exists on disk."""
    name = cell.replace("\\", "/").removeprefix("./")
    if name.isascii() or os.path.lexists(join_path(root, name)):
        return name
    prefix = ""
    for part in name.split("/"):
        forms = (part, normalize("NFC", part), normalize("NFD", part))
        prefix += (
            next((form for form in forms if os.path.lexists(join_path(root, prefix + form))), part) + "/"
        )
    return prefix[:-1]


def _find_image_subdirectory(names: list[str], root: Path) -> str | None:
    """Return the subdirectory of `root` that holds most of a sample of `names`, if there is one."""
    sample = names[:: max(len(names) // _SAMPLED_PATH_COUNT, 1)]

    def holds_sample(directory: Path) -> bool:
        paths = (join_path(directory, _resolve_name(name, directory)) for name in sample)
        return 2 * sum(map(os.path.lexists, paths)) > len(sample)

    try:
        directories = [Path(entry) for entry in os.scandir(root) if entry.name[0] != "." and entry.is_dir()]
    except OSError:
        return None
    matches = sorted(directory.name for directory in directories if holds_sample(directory))
    matches = [name for name in matches if name.lower() in _IMAGE_DIRECTORY_NAMES] or matches
    if len(matches) > 1:
        raise InputError(
            f"{sample[0]} is not in {root}, but in both {matches[0]}/ and {matches[1]}/: "
            "start each path with its directory"
        )
    return matches[0] if matches else None
