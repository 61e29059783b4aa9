"""Lists and labels the set that `train` was given."""

import os
from pathlib import Path
from typing import Any

from irisfast.encoding.pipeline import encode
from irisfast.errors import InputError
from irisfast.io.datasets.domains import DOMAIN_COLUMN
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.provenance import manifest_column
from irisfast.io.sources import SetSource, is_gallery_source
from irisfast.training.datasets import version_1_listing
from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.run_directory import RunDirectory


def open_training_set(
    source: SetSource,
    run: RunDirectory,
    data_type: type[PreparedDataset],
    identity: str | None = None,
    masks: Any = None,
    boundaries: Any = None,
    listing_version: int | None = None,
) -> ImageSet:
    """List any set as images, with the labels of `data_type`. A gallery gives the files that it came from."""
    if isinstance(source, str | os.PathLike) and run.path.resolve().is_relative_to(Path(source).resolve()):
        raise InputError("the run must be outside the set, or its samples would be read as real images")
    if is_gallery_source(source):
        source = _list_gallery_images(source)
    if listing_version == 1:
        images = open_set(version_1_listing.list_images(source, masks), masks=masks, boundaries=boundaries)
        return version_1_listing.label_images(images, identity, data_type.add_labels)
    return data_type.add_labels(open_set(source, identity=identity, masks=masks, boundaries=boundaries))


def _list_gallery_images(source: SetSource) -> ImageSet:
    gallery = encode(source)
    if gallery.source is None or not Path(gallery.source).is_dir():
        raise InputError(f"training needs images, and this gallery's directory ({gallery.source}) is missing")
    root = Path(gallery.source)
    paths = [str(root / name) for name in gallery.names]
    domains = manifest_column(gallery, DOMAIN_COLUMN)
    columns = {} if domains is None else {DOMAIN_COLUMN: domains}
    rule = gallery.notes.get("identity_rule", "as stored in the gallery")
    notes = tuple(f"left out {name}, which has no template in the gallery" for name, _ in gallery.failures)
    return ImageSet(gallery.names, gallery.identities, paths, rule, root, columns=columns, notes=notes)
