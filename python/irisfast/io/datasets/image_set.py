"""Lists the images of a source without decoding them. `_list_source` dispatches on the input format."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.errors import InputError
from irisfast.io.datasets.directories import find_annotation_files, is_tagged_mask, list_files
from irisfast.io.datasets.identities import (
    IdentityRule,
    describe_pattern_rule,
    get_directory_identity,
    match_identities,
)
from irisfast.io.datasets.labels import unify_side_spellings
from irisfast.io.datasets.listing import (
    IITD_STRIPS_REASON,
    FileKind,
    classify_file,
    classify_files,
    get_suffix,
)
from irisfast.io.datasets.manifest_columns import (
    join_path,
    parse_circles,
    parse_identities,
    resolve_file_column,
    resolve_image_names,
    select_other_columns,
)
from irisfast.io.formats.arrays import (
    convert_image_array,
    extract_further_channels,
    extract_red_channel,
    has_channel_axis,
)
from irisfast.io.formats.contours import CONTOUR_SUFFIXES
from irisfast.io.formats.images import IMAGE_SUFFIXES, read_image
from irisfast.io.formats.manifests import MANIFEST_SUFFIXES, read_manifest
from irisfast.io.gallery.gallery import Failure
from irisfast.runtime.arrays import to_host

MANIFEST_FILE_NAME = "manifest.csv"
MISSING_FILE = ""  # the path of a mask or boundary file that is missing from the directory given for them

_DIRECTORY_MANIFESTS = (MANIFEST_FILE_NAME, "manifest.xlsx", "manifest.tsv")  # in order of precedence
_IITD_STRIPS = "Normalized_Images/"


@dataclass(frozen=True)
class ImageEntry:
    """One input of a set. Its image, mask and boundaries are each a path or the data itself."""

    name: str
    image: str | np.ndarray
    mask: str | np.ndarray | None = None
    boundaries: Any = None


@dataclass(frozen=True, repr=False)
class ImageSet:
    """The inputs of a set, as parallel sequences with one item per image."""

    names: Sequence[str]  # paths relative to the root, with "/"
    identities: Sequence[str | None]
    images: Sequence[Any] | np.ndarray  # absolute paths, or uint8 arrays
    identity_rule: str  # the source of the identities: an IdentityRule, or another description for users
    root: Path | None = None
    masks: Sequence[Any] | np.ndarray | None = None
    boundaries: Sequence[Any] | np.ndarray | None = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a manifest's other columns
    notes: tuple[str, ...] = ()  # messages for users, such as which files were ignored
    is_directory: bool = False  # whether the set is every image under `root`
    skipped: Sequence[Failure] = ()  # files that could hold an iris and are not among the images
    has_assigned_domains: bool = False  # whether the `domain` column is normalised, and counted in `notes`
    further_channels: Sequence[Sequence[np.ndarray]] | None = None  # of arrays, for an audit to examine

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[ImageEntry]:
        return map(self.get_entry, range(len(self)))

    def get_entry(self, index: int) -> ImageEntry:
        mask = None if self.masks is None else self.masks[index]
        boundaries = None if self.boundaries is None else self.boundaries[index]
        return ImageEntry(self.names[index], self.images[index], mask, boundaries)

    def read(self, index: int) -> np.ndarray:
        """Return one image as uint8 (H, W)."""
        image = self.images[index]
        return read_image(image) if isinstance(image, str) else image

    def take(self, indices: Sequence[int] | np.ndarray) -> "ImageSet":
        """Return the images at `indices`, without the notes and skipped files of the whole set."""

        def select_items(items: Any) -> Any:
            return None if items is None else [items[index] for index in indices]

        field_names = ("names", "identities", "images", "masks", "boundaries", "further_channels")
        columns = {name: select_items(cells) for name, cells in self.columns.items()}
        return replace(
            self,
            **{field_name: select_items(getattr(self, field_name)) for field_name in field_names},
            columns=columns,
            notes=(),
            skipped=(),
            has_assigned_domains=False,
        )


def open_set(
    source: Any,
    *,
    identity: str | None = None,
    masks: Any = None,
    boundaries: Any = None,
    polar: bool = False,
) -> ImageSet:
    """List a directory, a manifest, one image, a list of paths or arrays, or a uint8 array (N, H, W).

    `identity` is a regular expression that replaces the default identity rule. `masks` and `boundaries` are
    each a directory, or a sequence with one item per image.
    """
    if polar and boundaries is not None:
        raise InputError("polar strips have no boundaries: omit either polar or boundaries")
    images = _list_source(source, Path(masks).expanduser() if _is_path(masks) else None, polar)
    if identity is not None:
        identities = unify_side_spellings(match_identities(images.names, identity))
        images = replace(images, identities=identities, identity_rule=describe_pattern_rule(identity))
    if masks is not None:
        images = replace(images, masks=_resolve_annotations(images, masks, IMAGE_SUFFIXES, "masks"))
    if boundaries is not None:
        images = replace(
            images, boundaries=_resolve_annotations(images, boundaries, CONTOUR_SUFFIXES, "boundaries")
        )
    return images


def is_image_file(source: Any) -> bool:
    """Return whether `source` is the path of a single image, by its suffix or its content."""
    if not _is_path(source):
        return False
    path = Path(source).expanduser()
    return not path.is_dir() and classify_file(str(path)) is FileKind.IMAGE


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _list_source(source: Any, masks: Path | None, polar: bool) -> ImageSet:
    if isinstance(source, ImageSet):
        return source
    if not _is_path(source):
        return _list_items(source)
    path = Path(source).expanduser()
    if not os.fspath(source) or not path.exists():
        raise InputError(f"{source}: no such file or directory")
    if path.is_dir():
        return _list_directory(path, masks, polar)
    if is_image_file(path):
        return _list_paths([path])
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return _list_manifest(path)
    raise InputError(
        f"{path} is not a set: give a directory of images, a CSV or .xlsx manifest, or a .iris gallery"
    )


def _list_directory(directory: Path, masks: Path | None, polar: bool) -> ImageSet:
    hidden_files: list[str] = []
    files = list_files(directory, excluded_directory=masks, hidden_files=hidden_files)
    if masks is not None and masks.is_dir() and masks.samefile(directory):
        files = [file for file in files if not is_tagged_mask(file)]
    listing = classify_files(directory, files, hidden_files)
    names = listing.images
    skipped = listing.skipped
    manifests = (
        file for name in _DIRECTORY_MANIFESTS for file in listing.other_files if file.lower() == name
    )
    manifest = next(manifests, None)
    notes = []
    if others := Counter(get_suffix(file) or "no suffix" for file in {*listing.other_files} - {manifest}):
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(others.items())[:8])
        notes.append(f"left out files that are not images ({_escape_non_utf8(kinds)})")
    if not names:
        examples = [f"skipped {_escape_non_utf8(name)} ({reason})" for name, reason in skipped[:1]]
        raise InputError("; ".join([f"no images found in {directory}", *notes, *examples]))
    strips = [name for name in names if name.startswith(_IITD_STRIPS)]
    if not polar and 0 < len(strips) < len(names):
        notes.append(f"left out the {len(strips):,} polar strips in {_IITD_STRIPS}")
        names = [name for name in names if not name.startswith(_IITD_STRIPS)]
        skipped = [*skipped, *(Failure(name, IITD_STRIPS_REASON) for name in strips)]
    skipped = [Failure(_escape_non_utf8(name), reason) for name, reason in skipped]
    images = replace(
        _build_file_set(directory.absolute(), names), notes=tuple(notes), is_directory=True, skipped=skipped
    )
    return images if manifest is None else _apply_directory_manifest(images, directory / manifest)


def _apply_directory_manifest(images: ImageSet, manifest: Path) -> ImageSet:
    """Add the identities and other columns of a directory's own manifest, such as a record of filtering."""
    try:
        listed = _list_manifest(manifest)
    except InputError as error:
        return replace(images, notes=(*images.notes, f"left out {manifest.name}: {error}"))
    rows_by_name = {name.removeprefix(f"{images.root}/"): row for row, name in enumerate(listed.names)}
    rows = [rows_by_name.get(name) for name in images.names]
    columns = {
        column: ["" if row is None else cells[row] for row in rows]
        for column, cells in listed.columns.items()
    }
    identities = [None if row is None else listed.identities[row] for row in rows]
    images = replace(images, columns=columns)
    if unmatched := sorted(rows_by_name.keys() - set(images.names)):
        note = (
            f"{len(unmatched):,} paths in {manifest.name} match no image of the set, such as {unmatched[0]}"
        )
        images = replace(images, notes=(*images.notes, note))
    if _has_same_partition(images.identities, identities):
        return images
    # As in live/001/a.png and print/001/a.png, which are relabelled when domains are assigned.
    if "domain" in columns and _has_same_partition(
        [get_directory_identity(name.partition("/")[2]) for name in images.names], identities
    ):
        return images
    return replace(images, identities=identities, identity_rule=listed.identity_rule)


def _has_same_partition(labels: Sequence[str | None], expected: Sequence[str | None]) -> bool:
    """Return whether `labels` group the rows as `expected` does, wherever that is not None."""
    pairs = {pair for pair in zip(labels, expected, strict=True) if pair[1] is not None}
    return len(pairs) == len({label for label, _ in pairs} - {None}) == len({label for _, label in pairs})


def _build_file_set(root: Path, files: list[str]) -> ImageSet:
    names = [_escape_non_utf8(file) for file in files]
    paths = [f"{root}/{file}" for file in files]
    identities = unify_side_spellings([get_directory_identity(name) for name in names])
    return ImageSet(names, identities, paths, IdentityRule.SUBDIRECTORY, root)


def _escape_non_utf8(name: str) -> str:
    """Replace the bytes of a file name that are not UTF-8 with backslash escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _list_paths(paths: Sequence[Any]) -> ImageSet:
    # Path.resolve would follow links.
    absolute = [os.path.abspath(os.path.expanduser(path)) for path in paths]  # noqa: PTH100, PTH111
    root = os.path.commonpath({path.rpartition(os.sep)[0] or os.sep for path in absolute})
    return _build_file_set(Path(root), [path.removeprefix(root).lstrip(os.sep) for path in absolute])


def _list_items(source: Any) -> ImageSet:
    items: Any = to_host(source) if hasattr(source, "shape") else None
    if items is not None and items.dtype.kind not in "OU":
        if has_channel_axis(items):
            return _build_array_set([extract_red_channel(items)], [items])
        if items.ndim != 3 and not (items.ndim == 4 and all(map(has_channel_axis, items[:1]))):
            raise InputError(f"an array of images must have the shape (N, H, W), not {items.shape}")
    elif hasattr(source, "__iter__"):
        items = list(source)
    else:
        raise InputError(
            f"a set must be a directory, a manifest, a list of paths or an array, not {source!r}"
        )
    if not len(items):
        raise InputError("no images were given")
    if all(map(_is_path, items)):
        return _list_paths(items)
    return _build_array_set(items, items)


def _build_array_set(items: Sequence[Any], originals: Sequence[Any]) -> ImageSet:
    """Return a set of `items`, with the further channels of `originals`, which are the caller's arrays."""
    arrays = [convert_image_array(item) for item in items]
    return ImageSet(
        list(map(str, range(len(arrays)))),
        [None] * len(arrays),
        arrays,
        "arrays have none",
        further_channels=list(map(extract_further_channels, originals)),
    )


def _list_manifest(path: Path) -> ImageSet:
    table = read_manifest(path)
    root = path.absolute().parent
    if not table["path"]:
        raise InputError(f"no images found in {path}: it has a header and no rows")
    names = resolve_image_names(table, root)
    identities, rule = parse_identities(table, names)
    return ImageSet(
        names,
        identities,
        [join_path(root, name) for name in names],
        rule,
        root,
        masks=resolve_file_column(table, "mask", root),
        boundaries=resolve_file_column(table, "boundaries", root) or parse_circles(table, path),
        columns=select_other_columns(table),
    )


def _resolve_annotations(images: ImageSet, source: Any, suffixes: frozenset[str], name: str) -> Sequence[Any]:
    """Return one mask or boundary item per image, from a directory or a sequence. `name` is the parameter."""
    if _is_path(source):
        paths = find_annotation_files(images.names, images.root, Path(source).expanduser(), suffixes)
        return [path or MISSING_FILE for path in paths]
    if len(source) != len(images):
        raise InputError(f"{name} must have one item for each of {len(images):,} images, not {len(source):,}")
    return [str(Path(item).expanduser().absolute()) if _is_path(item) else item for item in source]
