"""In-memory image sets, and their altered copies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import irisfast
import numpy as np
from irisfast.encoding.segmentation import Segmentation
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.images import compute_content_digest

from bench.common.alterations import ALTERATIONS


def load_distinct_images(images: ImageSet) -> ImageSet:
    """Read a set into memory without its duplicates, which would count as genuine pairs once altered."""
    arrays = {}  # by index
    digests = set()
    for index in range(len(images)):
        try:
            image = images.read(index)
        except irisfast.InputError as error:
            print(f"skipped {images.names[index]}: {error}")
            continue
        if (digest := compute_content_digest(image)) not in digests:
            digests.add(digest)
            arrays[index] = image
    if not arrays:
        raise irisfast.InputError(f"none of the {len(images):,} images could be read")
    names = [images.names[index] for index in arrays]
    identities = [images.identities[index] for index in arrays]
    return ImageSet(names, identities, list(arrays.values()), images.identity_rule)


def segment_images(images: ImageSet | np.ndarray) -> list[Segmentation]:
    return cast(list[Segmentation], irisfast.segment(images))


def alter_images(images: ImageSet, segmentations: Sequence[Segmentation], alteration_name: str) -> ImageSet:
    """Alter each image of an in-memory set, except those whose segmentation failed and gave no boundaries."""
    alter = ALTERATIONS[alteration_name]
    arrays = [
        image if segmentation.failure else alter(image, segmentation.boundaries, np.random.default_rng(index))
        for index, (image, segmentation) in enumerate(zip(images.images, segmentations, strict=True))
    ]
    return replace(images, images=arrays)


def get_shifts(alteration_name: str) -> str | None:
    """Return the `shifts` that matching needs after an alteration."""
    return "all" if alteration_name == "turned" else None
