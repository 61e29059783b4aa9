"""Lists and labels an image set by the rules of listing version 1, to resume the runs that used them.

A run's fingerprint hashes the listed files and their labels, and the current readers find more files and
derive other labels. With these rules an unchanged set gives the stored fingerprint, and any other set does
not. They are part of the stored format, so they must not follow changes to the readers.
"""

import csv
import logging
import os
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from posixpath import basename, dirname, splitext
from typing import Any

from irisfast.io.datasets.directories import is_tagged_mask, list_files
from irisfast.io.datasets.identities import IdentityRule
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.formats.tables import unescape_cell

logger = logging.getLogger(__name__)

_IMAGE_SUFFIXES = frozenset(
    [
        ".bmp",
        ".j2k",
        ".jp2",
        ".jpeg",
        ".jpg",
        ".pbm",
        ".pgm",
        ".png",
        ".pnm",
        ".ppm",
        ".tif",
        ".tiff",
        ".webp",
    ]
)
_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_MAX_TITLE_LINES = 20
_CIRCLE_COLUMNS = ("pupil_x", "pupil_y", "pupil_radius", "iris_x", "iris_y", "iris_radius")
_PARSED_COLUMNS = ("path", "identity", "mask", "boundaries", *_CIRCLE_COLUMNS)
_IITD_STRIPS = "Normalized_Images/"
_SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
_SIDE_MARKER = re.compile(r"(?<![^\W\d_])(?:l|r|left|right)(?![^\W\d_])", re.IGNORECASE)
_CASIA_SESSION = re.compile(
    r"(?P<eye>(?:.*/)?(?P<number>\d{3}))/(?P<session>[12])/(?P=number)_(?P=session)_\d\.\w+"
)


def list_images(source: Any, masks: Any) -> ImageSet:
    """List `source`. A directory of `masks` inside it is no part of the set."""
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return _list_directory(path, Path(masks) if isinstance(masks, str | os.PathLike) else None)
        if path.suffix.lower() in _MANIFEST_SUFFIXES and (images := _list_manifest(path)):
            return images
    images = open_set(source)
    if images.identity_rule == IdentityRule.SUBDIRECTORY:
        return replace(images, identities=list(map(_parse_path_identity, images.names)))
    return images


def label_images(
    images: ImageSet, pattern: str | None, add_labels: Callable[[ImageSet], ImageSet]
) -> ImageSet:
    """Apply the identity `pattern`, and then a dataset's `add_labels`."""
    if pattern is not None:
        images = open_set(images, identity=pattern)  # Validates the pattern.
        matches = (re.search(pattern, name) for name in images.names)
        identities = [match and "/".join(filter(None, match.groups() or [match[0]])) for match in matches]
        images = replace(images, identities=[identity or None for identity in identities])
    labelled = add_labels(images)
    if labelled.identity_rule == images.identity_rule:
        return labelled
    # The top directories turned out to be domains, which are no part of an identity.
    return replace(
        labelled, identities=[_parse_path_identity(name.partition("/")[2]) for name in images.names]
    )


def _list_directory(directory: Path, masks: Path | None) -> ImageSet:
    files = list_files(directory, masks)
    if masks is not None and masks.is_dir() and masks.samefile(directory):
        files = [file for file in files if not is_tagged_mask(file)]
    image_files = [file for file in files if splitext(file)[1].lower() in _IMAGE_SUFFIXES]
    if not image_files:
        return open_set(directory)
    if other_files := sorted({*files} - {*image_files, "manifest.csv"}):
        logger.warning(
            f"this run keeps the file types that it started with, and leaves out {other_files[0]!r} "
            f"({len(other_files):,} in total). Start a new run to train on any that are images"
        )
    image_files = [file for file in image_files if not file.startswith(_IITD_STRIPS)] or image_files
    root = directory.absolute()
    names = [os.fsencode(file).decode(errors="backslashreplace") for file in image_files]
    columns = {}
    if "manifest.csv" in files and (manifest := _list_manifest(directory / "manifest.csv")):
        rows = {name: row for row, name in enumerate(manifest.names)}
        for column, cells in manifest.columns.items():
            columns[column] = [cells[rows[name]] if name in rows else "" for name in names]
    identities = list(map(_parse_path_identity, names))
    paths = [f"{root}/{file}" for file in image_files]
    return ImageSet(
        names, identities, paths, IdentityRule.SUBDIRECTORY, root, columns=columns, is_directory=True
    )


def _list_manifest(path: Path) -> ImageSet | None:
    """Return None for a manifest that version 1 rejected."""
    try:
        table = _read_table(path)
    except (OSError, UnicodeDecodeError, csv.Error):
        return None
    root = path.absolute().parent
    has_circles = all(column in table for column in _CIRCLE_COLUMNS)
    if not has_circles and table.keys() & {"pupil_x", "iris_x"}:
        return None

    def resolve_paths(column: str) -> list[str | None] | None:
        if column not in table:
            return None
        names = map(_normalize_path, table[column])
        return [(name if name.startswith("/") else f"{root}/{name}") if name else None for name in names]

    boundaries: list[Any] | None = resolve_paths("boundaries")
    if boundaries is None and has_circles:
        rows = zip(*(table[column] for column in _CIRCLE_COLUMNS), strict=True)
        boundaries = [(row[:3], row[3:]) if any(row) else None for row in rows]
    names = list(map(_normalize_path, table["path"]))
    return ImageSet(
        names,
        _parse_manifest_identities(table, names),
        resolve_paths("path") or [],
        "the manifest's columns",
        root,
        masks=resolve_paths("mask"),
        boundaries=boundaries,
        columns={name: cells for name, cells in table.items() if name not in _PARSED_COLUMNS},
    )


def _read_table(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        headers = (
            (line, delimiter)
            for line in islice(file, _MAX_TITLE_LINES)
            for delimiter in ",;\t"
            if "path" in [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
        )
        header_line, delimiter = next(headers, ("", ","))
        reader = csv.reader(
            chain([header_line], file), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header = [cell.strip().lower() for cell in next(reader)]
        rows = [[unescape_cell(cell.strip()) for cell in row] for row in reader if any(map(str.strip, row))]
    table = {
        name: [row[index] if index < len(row) else "" for row in rows]
        for index, name in enumerate(header)
        if name
    }
    has_extra_cells = any(any(row[len(header) :]) for row in rows)
    if "path" not in table or not rows or not all(table["path"]) or has_extra_cells:
        raise csv.Error("not a manifest")
    return table


def _normalize_path(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./")


def _parse_manifest_identities(table: dict[str, list[str]], names: list[str]) -> list[str | None]:
    if "identity" in table:
        return [cell or None for cell in table["identity"]]
    subjects = table.get("subject", [""] * len(names))
    if "eye" in table:
        pairs = zip(subjects, table["eye"], strict=True)
        return [_join_side(subject, side) if subject and side else None for subject, side in pairs]
    pairs = zip(subjects, names, strict=True)
    return [_join_marked_side(subject, name) if subject else None for subject, name in pairs]


def _parse_path_identity(name: str) -> str | None:
    directory = dirname(name)
    if not directory:
        return None
    if session := _CASIA_SESSION.fullmatch(name):
        return session["eye"]
    return directory if basename(directory).lower() in _SIDES else _join_marked_side(directory, name)


def _join_marked_side(subject: str, name: str) -> str:
    markers = _SIDE_MARKER.findall(splitext(basename(name))[0])
    return _join_side(subject, markers[-1]) if markers else subject


def _join_side(subject: str, side: str) -> str:
    return f"{subject}/{_SIDES.get(side.lower(), side)}"
