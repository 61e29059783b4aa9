"""Opens the sets of an audit, and encodes them all with one preset."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from irisfast.auditing.datasets import AuditDataset, DatasetPart
from irisfast.encoding.pipeline import encode, encode_set
from irisfast.encoding.preprocessing import PreprocessingOptions, holds_strips
from irisfast.encoding.presets import Preset, find_preset, get_preset
from irisfast.encoding.segmenters import Segmenter, get_segmenter_name, select_segmenter
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.datasets.listing import IITD_STRIPS_REASON
from irisfast.io.formats.arrays import has_channel_axis
from irisfast.io.formats.images import compute_content_digest, read_image_bytes
from irisfast.io.formats.manifests import MANIFEST_SUFFIXES
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.provenance import get_skipped_inputs
from irisfast.io.sources import SetSource, UnionSource, is_gallery_source
from irisfast.runtime.devices import count_devices
from irisfast.runtime.options import ExecutionOptions

SAMPLED_IMAGE_COUNT = 9  # images that are compared with a gallery's digests


@dataclass(frozen=True)
class DatasetOptions:
    """A set or a list of sets, with the options of `encode` that apply to it."""

    source: UnionSource | AuditDataset
    identity: str | None = None
    polar: bool = False  # images with the shape of a strip are read as strips in any case
    flip: str | None = None
    keep_repeats: bool = False  # whether a set that is listed twice has rows for both, as results need


@dataclass(frozen=True)
class _OpenedSet:
    content: Gallery | ImageSet
    polar: bool
    flip: str | None
    prefix: str


def load_datasets(
    requests: Sequence[DatasetOptions],
    execution: ExecutionOptions,
    preset: str | Preset | None = None,
    segmenter: Segmenter | Sequence[Segmenter | None] | None = None,
    require_segmenters: bool = False,
) -> list[AuditDataset]:
    """Return a dataset for each request. Every set is listed and checked before any is encoded.

    The default `preset` is that of the first gallery among the sets. With `require_segmenters`, a segmenter
    that no set needs is an error.
    """
    loaded = [request.source for request in requests if isinstance(request.source, AuditDataset)]
    if len(loaded) == len(requests):
        return loaded
    if execution.client is None:
        count_devices(execution.device, prefer_gpu=False)
    segmenters: Any = segmenter if isinstance(segmenter, list | tuple) else [segmenter]
    opened_unions = [_open_union(request) for request in requests]
    opened_sets = [opened for union in opened_unions for opened in union]
    encoder = _choose_preset([opened.content for opened in opened_sets], preset)

    def create_preprocessing(opened: _OpenedSet) -> PreprocessingOptions:
        return PreprocessingOptions(
            encoder, opened.polar, opened.flip, select_segmenter(opened.polar, segmenters)
        )

    used_segmenters = {
        opened.content.notes.get("segmenter")
        if isinstance(opened.content, Gallery)
        else get_segmenter_name(create_preprocessing(opened).segmenter)
        for opened in opened_sets
    }
    unused_segmenters = set(map(get_segmenter_name, segmenters)) - {None, *used_segmenters}
    if require_segmenters and unused_segmenters:
        raise InputError(f"no set has images for the segmenter {unused_segmenters.pop()}: leave it out")

    def load_parts(opened: _OpenedSet) -> list[DatasetPart]:
        part = load_part(opened.content, create_preprocessing(opened), execution)
        part = replace(part, prefix=opened.prefix)
        return _add_skipped_strips(part, select_segmenter(True, segmenters), execution)

    return [
        AuditDataset(tuple(part for each in union for part in load_parts(each))) for union in opened_unions
    ]


def load_part(
    content: Gallery | ImageSet, preprocessing: PreprocessingOptions, execution: ExecutionOptions
) -> DatasetPart:
    """Encode a set, or find the images of a gallery."""
    if isinstance(content, ImageSet):
        return DatasetPart(
            encode_set(content, preprocessing, execution), content, preprocessing, content.skipped
        )
    part = DatasetPart(content, skipped=get_skipped_inputs(content))
    if content.source is None or not _has_source_images(content, Path(content.source)):
        return part
    root = Path(content.source)
    input_count = len(part) - len(part.skipped)
    names = part.names[:input_count]
    images = ImageSet(names, part.identities[:input_count], [str(root / name) for name in names], "", root)
    preset = find_preset(content.encoder)
    if preset is None:
        return replace(part, images=images)
    preprocessing = replace(
        preprocessing, preset=preset, flip=content.notes.get("flip") if part.is_polar else None
    )
    return replace(part, images=images, preprocessing=preprocessing)


def name_sets(sources: Sequence[SetSource]) -> list[str]:
    """Return a unique name for each set: that of its directory or file, or else its position."""
    paths = [
        Path(source).expanduser() if isinstance(source, str | os.PathLike) else None for source in sources
    ]
    stems = ["set" if path is None else path.resolve().name if path.is_dir() else path.stem for path in paths]
    numbered_names = [f"{stem} {number}" for number, stem in enumerate(stems, 1)]
    return [
        name if stems.count(stem) > 1 or stem in numbered_names else stem
        for stem, name in zip(stems, numbered_names, strict=True)
    ]


def _open_union(request: DatasetOptions) -> list[_OpenedSet]:
    sources = _split_union(request.source)
    if not request.keep_repeats:
        sources = list({_identify_set(source): source for source in sources}.values())
    prefixes = [f"{name}/" for name in name_sets(sources)] if len(sources) > 1 else [""]
    opened_sets = []
    for source, prefix in zip(sources, prefixes, strict=True):
        content: Gallery | ImageSet
        if is_gallery_source(source):
            content = encode(source, identity=request.identity, flip=request.flip)
            polar = bool(content.notes.get("polar"))
        else:
            content = open_set(source, identity=request.identity, polar=request.polar)
            polar = request.polar or holds_strips(content)
        opened_sets.append(_OpenedSet(content, polar, request.flip, prefix))
    return opened_sets


def _split_union(source: Any) -> list[Any]:
    """Return the sets that `source` names, in order. Consecutive single images of a list are one set."""
    if isinstance(source, str | ImageSet) or hasattr(source, "shape") or not isinstance(source, Iterable):
        return [source]
    sets: list[Any] = []
    for is_set, group in groupby(source, _is_set):
        items = list(group)
        sets += items if is_set else [items]
    return sets or [[]]  # `open_set` reports an empty list.


def _identify_set(source: SetSource) -> Path | int:
    return Path(source).expanduser().resolve() if isinstance(source, str | os.PathLike) else id(source)


def _is_set(item: Any) -> bool:
    """Return whether an item of a list is a whole set, as opposed to one image."""
    if isinstance(item, str | os.PathLike):
        path = Path(item).expanduser()
        # A missing path without a suffix is a mistyped directory, which must be an error.
        is_missing_directory = not path.suffix and not path.exists()
        return path.suffix.lower() in (*MANIFEST_SUFFIXES, ".iris") or path.is_dir() or is_missing_directory
    if hasattr(item, "ndim"):
        return item.ndim > 2 and not has_channel_axis(item)
    return isinstance(item, Gallery | ImageSet | list | tuple)


def _choose_preset(contents: Sequence[Gallery | ImageSet], preset: str | Preset | None) -> Preset:
    """Return the preset for the image sets. Raise InputError if any two sets cannot be matched."""
    galleries = [content for content in contents if isinstance(content, Gallery)]
    if preset is None:
        preset = next(filter(None, (find_preset(gallery.encoder) for gallery in galleries)), "default")
    preset = get_preset(preset)
    if len(galleries) < len(contents):
        galleries.append(Gallery.from_packed([], preset.shape, encoder=preset.fingerprint))
    for gallery in galleries:
        for other in galleries:
            gallery.check_fits(other)
    return preset


def _add_skipped_strips(
    part: DatasetPart, segmenter: Segmenter | None, execution: ExecutionOptions
) -> list[DatasetPart]:
    """Return `part`, and as a second part the strips that IIT Delhi's layout keeps next to its eyes."""
    names = [name for name, reason in part.skipped if reason == IITD_STRIPS_REASON]
    if not names or part.images is None or part.preprocessing is None:
        return [part]
    root = part.images.root
    identities: list[str | None] = [name.rpartition("_")[0] or None for name in names]  # 001_1.bmp
    strips = ImageSet(names, identities, [f"{root}/{name}" for name in names], "the strip's file name", root)
    strip_part = load_part(
        strips, PreprocessingOptions(part.preprocessing.preset, True, None, segmenter), execution
    )
    skipped = [failure for failure in part.skipped if failure.reason != IITD_STRIPS_REASON]
    return [replace(part, skipped=skipped), replace(strip_part, prefix=part.prefix)]


def _has_source_images(gallery: Gallery, root: Path) -> bool:
    """Return whether `root` holds the gallery's images, and not a later set with the same names."""
    digests = gallery.attributes.get("digest", ())
    names = gallery.names if len(gallery) else [name for name, _ in gallery.failures]
    for index, name in enumerate(names[:SAMPLED_IMAGE_COUNT]):
        with suppress(InputError):
            content = read_image_bytes(root / name)
            if not len(digests) or compute_content_digest(content) == int(digests[index]):
                return True
    return False
