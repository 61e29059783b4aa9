"""The .npy files of prepared images: streamed when written, and memory-mapped when read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from irisfast.errors import InputError
from irisfast.nn.geometry import SourceImageLoader, ViewTransform
from irisfast.runtime.array_files import map_npy
from irisfast.runtime.executor import Executor
from irisfast.runtime.files import atomic_write
from irisfast.runtime.progress import Progress
from irisfast.training.settings import Settings


def write_framed_images(
    read_original: SourceImageLoader,
    count: int,
    view_transform: ViewTransform,
    path: Path,
    threads: int | None,
) -> float:
    """Stream `count` framed images to `path`, and return the originals' median aspect ratio."""

    def frame_image(row: int) -> tuple[np.ndarray, float]:
        image, boundaries = read_original(row)
        return view_transform.transform_image(image, boundaries), image.shape[1] / image.shape[0]

    aspect_ratios = []
    with open_row_writer(path) as write_row, Progress("Preparing", count, "images") as progress:
        for pixels, aspect_ratio in Executor(threads).map(frame_image, zip(range(count))):
            write_row(pixels)
            aspect_ratios.append(aspect_ratio)
            progress.advance()
    return float(np.median(aspect_ratios))


def map_framed_images(path: Path, count: int, settings: Settings) -> np.ndarray:
    images = map_npy(path)
    expected_shape = (count, settings.geometry.height, settings.geometry.width)
    if images.shape != expected_shape:
        raise InputError(f"{path.name} has the shape {images.shape}, not {expected_shape}")
    return images


@contextmanager
def open_row_writer(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends a uint8 row to a .npy file, whose header has room for any row count."""
    shape: list[int] = []

    def write_header() -> None:
        file.seek(0)
        header = {"descr": "|u1", "fortran_order": False, "shape": tuple(shape)}
        np.lib.format.write_array_header_1_0(file, header)

    def write_row(row: np.ndarray) -> None:
        if not shape:
            shape.extend((0, *row.shape))
            write_header()
        file.write(row.tobytes())
        shape[0] += 1

    with atomic_write(path, private=True) as file:
        yield write_row
        write_header()
