"""Runs only the segmentation stage, on one image or on a set."""

from contextlib import closing
from pathlib import Path
from typing import Any, overload

from irisfast.encoding.segmentation import Segmentation, segment_image
from irisfast.encoding.segmenters import Segmenter, check_segmenter
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageSet, is_image_file, open_set
from irisfast.io.formats.arrays import extract_red_channel, has_channel_axis
from irisfast.io.formats.images import read_image
from irisfast.io.sources import ImageSource, PathName, SupportsShape
from irisfast.runtime.arrays import to_host
from irisfast.runtime.executor import Executor
from irisfast.runtime.progress import Progress


@overload
def segment(
    source: ImageSet | list[Any] | tuple[Any, ...],
    *,
    segmenter: Segmenter | None = None,
    threads: int | None = None,
) -> list[Segmentation]: ...


# Whether a path or an array is one image or a set is known only at run time. With Any, no cast is needed.
@overload
def segment(
    source: PathName | SupportsShape, *, segmenter: Segmenter | None = None, threads: int | None = None
) -> Segmentation | Any: ...


@overload
def segment(
    source: ImageSource, *, segmenter: Segmenter | None = None, threads: int | None = None
) -> Segmentation | list[Segmentation]: ...


def segment(
    source: Any, *, segmenter: Segmenter | None = None, threads: int | None = None
) -> Segmentation | list[Segmentation]:
    """Return the boundaries, mask, confidence and failure of a uint8 array (H, W) or an image file.

    A set (a directory, a manifest, a list of paths or arrays, or an array (N, H, W)) gives a list in input
    order, in which an unreadable file is a failed segmentation.
    """
    check_segmenter(segmenter)
    executor = Executor(threads)
    run_segmenter = segmenter or segment_image
    if getattr(source, "ndim", None) == 2:
        return run_segmenter(to_host(source))
    if has_channel_axis(source):
        return run_segmenter(extract_red_channel(source))
    if is_image_file(source):
        return run_segmenter(read_image(Path(source).expanduser()))
    images = open_set(source)

    def segment_input(index: int) -> Segmentation:
        try:
            image = images.read(index)
        except InputError as error:
            return Segmentation.failed((0, 0), str(error))
        return run_segmenter(image)

    results = []
    with (
        Progress("Segmenting", len(images), "images") as progress,
        closing(executor.map(segment_input, ((index,) for index in range(len(images))))) as segmentations,
    ):
        for result in segmentations:
            results.append(result)
            progress.advance()
    return results
