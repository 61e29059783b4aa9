"""The types of the arguments that name a set of images or templates."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.gallery.gallery import Gallery


class SupportsShape(Protocol):
    """A NumPy, torch or CuPy array."""

    @property
    def shape(self) -> tuple[int, ...]: ...


PathName: TypeAlias = str | os.PathLike[str]  # a file system path
# A directory, a manifest, an image file, an array of images, or an iterable of image files or arrays.
ImageSource: TypeAlias = PathName | SupportsShape | Iterable[PathName | SupportsShape] | ImageSet
# An image source, a gallery, or the path of a gallery file.
SetSource: TypeAlias = ImageSource | Gallery
# A set, or a list of sets that stands for their union.
UnionSource: TypeAlias = SetSource | Iterable[SetSource]
# Masks or boundaries: a directory of files that are named like the images, or one item per image.
AnnotationSource: TypeAlias = PathName | SupportsShape | Sequence[Any]


def is_gallery_source(source: object) -> bool:
    """Return whether `source` is a Gallery, or the path of a gallery file."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return path.suffix.lower() == ".iris" and not path.is_dir()
    return isinstance(source, Gallery)
