"""Classifies the files of a directory as images, sidecars or skipped inputs."""

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from posixpath import splitext

from irisfast.io.formats.images import IMAGE_SUFFIXES, has_image_header
from irisfast.io.gallery.gallery import Failure
from irisfast.runtime.memory import convert_memory_errors

HIDDEN_IMAGE_REASON = "hidden: its name or a directory's starts with a dot; rename it to have it read"
UNSUPPORTED_FILE_CAUSE = "unsupported file type"
IITD_STRIPS_REASON = "IIT Delhi polar strips: give Normalized_Images as a set of its own to have them read"

# Types that can hold images, even where their first bytes look like text.
_CONTAINER_SUFFIXES = frozenset(
    [
        *(".heic", ".heif", ".jxl", ".exr", ".hdr", ".dcm", ".dicom", ".nii", ".raw", ".dng", ".cr2", ".nef"),
        *(".npy", ".npz", ".pt", ".pth", ".pkl", ".safetensors", ".h5", ".hdf5", ".mat", ".bin", ".mdb"),
        *(".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".tfrecord", ".tfrecords"),
        *(".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".wmv", ".svg", ".eps", ".ps", ".pdf"),
    ]
)
_SPREADSHEET_SUFFIXES = frozenset([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"])
_TEXT_SAMPLE_BYTES = 1024
_CONTROL_BYTE = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]")
_TEXT_IMAGE_HEADER = re.compile(rb"P[1-6]\s|/\* XPM|\s*#define")


class FileKind(Enum):
    IMAGE = auto()
    SIDECAR = auto()  # plain text or a spreadsheet
    UNSUPPORTED = auto()  # may hold an iris, but is not a decodable image


@dataclass(frozen=True)
class DirectoryListing:
    """Sorted paths relative to the directory."""

    images: list[str]
    other_files: list[str]  # visible files that are not images, skipped or not
    skipped: list[Failure]


def get_suffix(name: str) -> str:
    return splitext(name)[1].lower()


def classify_file(path: str) -> FileKind:
    """Classify a file by its suffix if that is an image's, and otherwise by its content."""
    suffix = get_suffix(path)
    if suffix in IMAGE_SUFFIXES:
        return FileKind.IMAGE
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a permission error)
        return FileKind.UNSUPPORTED
    try:
        with convert_memory_errors(), Path(path).open("rb") as file:
            sample = file.read(_TEXT_SAMPLE_BYTES)
    except OSError:
        return FileKind.UNSUPPORTED
    is_text = sample.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or not _CONTROL_BYTE.search(sample)
    if (not is_text or _TEXT_IMAGE_HEADER.match(sample)) and has_image_header(path):
        return FileKind.IMAGE
    if suffix in _SPREADSHEET_SUFFIXES or (is_text and suffix not in _CONTAINER_SUFFIXES):
        return FileKind.SIDECAR
    return FileKind.UNSUPPORTED


def classify_files(root: Path, files: list[str], hidden_files: list[str]) -> DirectoryListing:
    """Classify the visible and the hidden files of `root`, which are given as relative paths."""
    images = []
    other_files = []
    skipped = []
    for name in files:
        kind = FileKind.IMAGE if get_suffix(name) in IMAGE_SUFFIXES else classify_file(f"{root}/{name}")
        if kind is FileKind.IMAGE:
            images.append(name)
            continue
        other_files.append(name)
        if kind is FileKind.UNSUPPORTED:
            skipped.append(
                Failure(name, f"{UNSUPPORTED_FILE_CAUSE}: not a readable image; convert it to PNG")
            )
    skipped += [
        Failure(name, HIDDEN_IMAGE_REASON)
        for name in hidden_files
        if name.endswith("/")  # a directory that cannot be listed
        or get_suffix(name) in _CONTAINER_SUFFIXES
        or classify_file(f"{root}/{name}") is FileKind.IMAGE
    ]
    return DirectoryListing(images, other_files, sorted(skipped))
