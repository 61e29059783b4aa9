"""Finds the directories that the sets of an audit occupy, which its outputs must stay out of."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME, ImageSet, open_set
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.sources import is_gallery_source

MAX_IMAGE_DEPTH = 3  # below the common directory of listed images, as in SUBJECT/SIDE/FILE


def list_set_directories(sets: Iterable[Path | Gallery]) -> list[Path]:
    """Return the resolved directories of `sets`.

    A set that only lists files occupies their common directory, and the directory of its manifest.csv. If
    such a directory holds another of the sets too, it is a working directory and is not returned.
    """
    locations = [_locate_set(each) for each in sets]
    directories = []
    for index, (candidates, is_directory) in enumerate(locations):
        other_directories = [
            path for other, _ in locations[:index] + locations[index + 1 :] for path in other
        ]
        directories += [
            candidate
            for candidate in candidates
            if is_directory or not any(path.is_relative_to(candidate) for path in other_directories)
        ]
    return directories


def list_enclosing_directories(path: Path) -> set[Path]:
    """Return `path` and each directory that contains it, directly or through a symbolic link, resolved."""
    absolute_path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving would hide the links)
    return {*path.resolve().parents, *(each.resolve() for each in (absolute_path, *absolute_path.parents))}


def _locate_set(source: Path | Gallery) -> tuple[list[Path], bool]:
    """Return the directories that a set may occupy, and whether it is a directory itself."""
    content: Gallery | ImageSet
    if isinstance(source, Gallery):
        content = source
    elif source.is_dir():
        return [source.resolve()], True
    else:
        content = Gallery.open(source) if is_gallery_source(source) else open_set(source)
    root = content.source if isinstance(content, Gallery) else content.root
    if root is None:
        return [], False
    root = Path(root)
    if isinstance(content, Gallery) and content.notes.get("is_directory"):
        return [root.resolve()], True
    candidates = _find_common_directory(root, content.names)
    if (root / MANIFEST_FILE_NAME).exists():
        candidates.append(root.resolve())
    return candidates, False


def _find_common_directory(root: Path, names: Sequence[str]) -> list[Path]:
    """Return the directory of the images `names`, unless there is only one image or they are scattered."""
    if len(names) < 2:
        return []
    parents = {os.path.normpath(root / parent) for parent in {name.rpartition("/")[0] for name in names}}
    common = Path(os.path.commonpath(parents))
    depth = max(len(Path(parent).parts) for parent in parents) - len(common.parts) + 1
    return [common.resolve()] if depth <= MAX_IMAGE_DEPTH and common.name else []
