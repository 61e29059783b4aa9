"""Lists image directories, pairs images with their mask and boundary files, and names output files."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from posixpath import basename, splitext
from unicodedata import normalize

from irisfast.errors import InputError
from irisfast.io.datasets.listing import FileKind, classify_file, get_suffix
from irisfast.runtime.files import register_outputs
from irisfast.runtime.memory import convert_memory_errors

_SYSTEM_NAMES = frozenset(
    [
        "__macosx",
        "@eadir",
        "$recycle.bin",
        "system volume information",
        "lost+found",
        "thumbs.db",
        "desktop.ini",
    ]
)
# Hidden names that hold no input: version control, AppleDouble, trash, and irisfast's own working files.
_IGNORED_HIDDEN_NAME = re.compile(
    r"\.(git|hg|svn|bzr|jj|dvc|AppleDouble|DS_Store|snapshots?|zfs)|\._.*|\.irisfast.*|\..*\.(partial|resume)"
)
# Other tools' name tags for annotation files. OSIRIS writes x_imno (the strip), x_mano, x_mask and x_para.
_MASK_TAGS = ("_mask", "-mask")
_CONTOUR_TAG = "_para"
_OSIRIS_STRIP = "_imno"
_OSIRIS_STRIP_MASK = "_mano"


@convert_memory_errors()
def list_files(
    root: Path, excluded_directory: Path | None = None, hidden_files: list[str] | None = None
) -> list[str]:
    """Return sorted paths relative to `root`, without hidden and system files. Symbolic links are followed.

    Hidden files, and the files in hidden directories, are appended to `hidden_files` if that is given.
    """
    excluded_keys = frozenset(
        _get_inode_key(directory)
        for directory in (root, excluded_directory)
        if directory and directory.is_dir()
    )
    try:
        return sorted(_walk_directory(str(root), "", excluded_keys, hidden_files))
    except OSError as error:
        raise InputError(f"cannot list {error.filename}: {error.strerror}") from error


def is_tagged_mask(name: str) -> bool:
    return splitext(name)[0].endswith((*_MASK_TAGS, _OSIRIS_STRIP_MASK))


def find_annotation_files(
    names: Sequence[str], root: Path | None, directory: Path, suffixes: Collection[str]
) -> list[str | None]:
    """Return the path of each image's mask or boundary file in `directory`, or None where it has none.

    That file has the image's relative path, with any of `suffixes` and an optional tag such as `_mask`.
    It may also be directly in `directory`, if no other image has the same base name.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    images = set(names) if root is not None and root.is_dir() and directory.samefile(root) else set()
    by_stem = defaultdict(list)
    for file in list_files(directory):
        if get_suffix(file) in suffixes and file not in images:
            by_stem[normalize("NFC", splitext(file)[0])].append(file)
    stems = [normalize("NFC", splitext(name)[0]) for name in names]
    base_names = Counter(map(basename, stems))

    def find_file(name: str, stem: str) -> str | None:
        bases = [name, stem, basename(stem)] if base_names[basename(stem)] == 1 else [name, stem]
        for candidate in (spelling for base in bases for spelling in _list_tagged_stems(base)):
            if files := by_stem.get(candidate):
                return f"{directory.absolute()}/{name if name in files else files[0]}"
        return None

    paths = [find_file(name, stem) for name, stem in zip(names, stems, strict=True)]
    if names and not any(paths):
        raise InputError(f"no file in {directory} is named like an image of the set, such as {names[0]}")
    return paths


def make_output_stems(names: Sequence[str]) -> list[str]:
    """Return for each name a unique, non-hidden path without suffix that stays inside an output directory."""
    stems = [
        "/".join(filter(None, (part.lstrip(".") for part in splitext(name)[0].split("/")))) for name in names
    ]
    counts = Counter(stem.casefold() for stem in stems)

    def append_index(stem: str, number: int) -> str:
        stem = f"{stem}~{number}"
        while stem.casefold() in counts:
            stem += "~"
        return stem

    return [
        stem if stem and counts[stem.casefold()] == 1 else append_index(stem, index)
        for index, stem in enumerate(stems)
    ]


def check_output_outside_set(output: Path, source: Path) -> None:
    """Raise InputError if the image directory `output` is inside the set at `source`."""
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} must be outside the set {source}, or its files would be read as inputs")


def claim_image_files(directory: Path, command: str, files: Collection[str]) -> None:
    """Record `command` as the owner of `files`, unless other images would be read as part of that set."""
    existing_files = list_files(directory) if directory.is_dir() else []
    unclaimed = sorted(set(existing_files).difference(files))
    if others := [file for file in unclaimed if classify_file(f"{directory}/{file}") is FileKind.IMAGE]:
        raise InputError(
            f"{directory} already holds other images, such as {others[0]}: choose another directory"
        )
    register_outputs(directory, command, files)


def _list_tagged_stems(stem: str) -> list[str]:
    if stem.endswith(_OSIRIS_STRIP):
        return [stem.removesuffix(_OSIRIS_STRIP) + _OSIRIS_STRIP_MASK, stem]
    return [stem + tag for tag in (*_MASK_TAGS, _CONTOUR_TAG, "")]


def _get_inode_key(directory: Path | os.DirEntry[str]) -> tuple[int, int]:
    status = directory.stat()
    return status.st_dev, status.st_ino


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that cannot be followed is listed as a file, and fails individually.
        return False


def _walk_directory(
    directory: str, prefix: str, excluded_keys: frozenset[tuple[int, int]], hidden_files: list[str] | None
) -> Iterator[str]:
    with os.scandir(directory) as scan:
        entries = [entry for entry in scan if entry.name.lower() not in _SYSTEM_NAMES]
    for entry in entries:
        if entry.name.startswith("."):
            if hidden_files is not None and not _IGNORED_HIDDEN_NAME.fullmatch(entry.name):
                hidden_files.extend(_list_hidden_entry(entry, prefix, excluded_keys, hidden_files))
        elif not _is_directory(entry):
            yield prefix + entry.name
        elif (key := _get_inode_key(entry)) not in excluded_keys:  # Excluding ancestors ends link cycles.
            yield from _walk_directory(
                entry.path, f"{prefix}{entry.name}/", excluded_keys | {key}, hidden_files
            )


def _list_hidden_entry(
    entry: os.DirEntry[str], prefix: str, excluded_keys: frozenset[tuple[int, int]], hidden_files: list[str]
) -> list[str]:
    """Return the files at or below `entry`, or its name with a trailing slash if it cannot be listed."""
    name = prefix + entry.name
    if not _is_directory(entry):
        return [name]
    try:
        key = _get_inode_key(entry)
        return (
            []
            if key in excluded_keys
            else list(_walk_directory(entry.path, f"{name}/", excluded_keys | {key}, hidden_files))
        )
    except OSError:
        return [f"{name}/"]
