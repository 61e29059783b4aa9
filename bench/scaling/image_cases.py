"""The scaling cases that start from images. The files are hard links to DISTINCT_COUNT simulated images."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from bench.scaling.case import Case, Operation, Timing, replace_function

if TYPE_CHECKING:
    import numpy as np

EYES_DIRECTORY = Path("eyes")
STRIPS_DIRECTORY = Path("strips")
DISTINCT_COUNT = 200
FILES_PER_DIRECTORY = 10
DISTINCT_ARRAY_COUNT = 10
SEED = 77
ENCODED_BLOCK_COUNT = 40  # of an extrapolated `encode`


class EyeArrays(NamedTuple):
    images: "np.ndarray"
    boundaries: "np.ndarray"
    masks: "np.ndarray"
    strips: "np.ndarray"


def get_image_path(directory: Path, index: int) -> Path:
    return directory / f"{index // FILES_PER_DIRECTORY:05}" / f"{index}.png"


def write_linked_set(directory: Path, count: int, simulate_image: "Callable[[int], np.ndarray]") -> None:
    import cv2

    for index in range(count):
        path = get_image_path(directory, index)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if index < DISTINCT_COUNT:
            cv2.imwrite(str(path), simulate_image(index))
        else:
            path.hardlink_to(get_image_path(directory, index % DISTINCT_COUNT))


def write_eyes(count: int) -> None:
    from irisfast.simulation import simulate_eye

    write_linked_set(EYES_DIRECTORY, count, lambda index: simulate_eye(index, 0, SEED, "varied").image)


def write_strips(count: int) -> None:
    from irisfast.simulation import simulate_strip

    write_linked_set(STRIPS_DIRECTORY, count, lambda index: simulate_strip(index, 0, SEED)[0])


def create_arrays(count: int) -> EyeArrays:
    """Return DISTINCT_ARRAY_COUNT simulated eyes, repeated up to `count`."""
    import numpy as np
    from irisfast import unwrap
    from irisfast.simulation import simulate_eye

    eyes = [simulate_eye(index, 0, SEED) for index in range(DISTINCT_ARRAY_COUNT)]
    images = np.array([eye.image for eye in eyes])
    boundaries = np.array([eye.boundaries for eye in eyes])
    masks = np.array([eye.mask for eye in eyes])
    strips = unwrap(images, boundaries, masks).images
    indices = np.arange(count) % DISTINCT_ARRAY_COUNT
    return EyeArrays(images[indices], boundaries[indices], masks[indices], strips[indices])


def extrapolate_encoding(timing: Timing) -> None:
    """Shorten a single-threaded `encode`. Every file is still listed and stat-ed, and every result written.

    Only the first ENCODED_BLOCK_COUNT blocks are encoded. Later ones repeat the first block's result, and are
    charged the mean time of those.
    """
    from irisfast.encoding import pipeline
    from irisfast.encoding.blocks import Columns, EncodingSpec, encode_block
    from irisfast.io.datasets.image_set import ImageEntry

    block_seconds: list[float] = []
    results_by_size: dict[int, Columns] = {}

    def encode_or_skip_block(
        spec: EncodingSpec, entries: Sequence[ImageEntry], stems: Sequence[str]
    ) -> Columns:
        if len(block_seconds) >= ENCODED_BLOCK_COUNT and len(entries) in results_by_size:
            timing.skipped_seconds += fmean(block_seconds)
            timing.is_extrapolated = True
            return dict(results_by_size[len(entries)])
        start_time = time.thread_time()
        columns = encode_block(spec, entries, stems)
        block_seconds.append(time.thread_time() - start_time)
        results_by_size.setdefault(len(entries), dict(columns))
        return columns

    replace_function(pipeline, encode_block, encode_or_skip_block)


def prepare_segment(count: int) -> Operation:
    from irisfast import segment

    return partial(segment, EYES_DIRECTORY)


def prepare_encode(count: int) -> Operation:
    from irisfast import encode

    return partial(encode, create_arrays(count).images)


def prepare_unwrap(count: int) -> Operation:
    from irisfast import unwrap

    arrays = create_arrays(count)
    return partial(unwrap, arrays.images, arrays.boundaries, arrays.masks)


def prepare_encode_strips(count: int) -> Operation:
    from irisfast import encode_strips

    return partial(encode_strips, create_arrays(count).strips)


def prepare_file_segmentation(directory: Path, count: int) -> Operation:
    """Decode each file, and run only the native segmenter on it."""
    import cv2
    import numpy as np
    from irisfast import _core

    kernel = _core.segment_strip if directory == STRIPS_DIRECTORY else _core.segment_eye
    paths = [str(get_image_path(directory, index)) for index in range(count)]

    def segment_files() -> None:
        for path in paths:
            kernel(np.asarray(cv2.imread(path, cv2.IMREAD_GRAYSCALE)))

    return segment_files


def prepare_array_segmentation(count: int) -> Operation:
    from irisfast import _core

    images = create_arrays(count).images
    return lambda: list(map(_core.segment_eye, images))


def prepare_eye_copy(count: int) -> Operation:
    arrays = create_arrays(count)
    return lambda: (arrays.images.copy(), arrays.masks.copy())


def prepare_strip_copy(count: int) -> Operation:
    return create_arrays(count).strips.copy


_create_eye_case = partial(
    Case,
    inputs=(write_eyes,),
    baseline=partial(prepare_file_segmentation, EYES_DIRECTORY),
    max_baseline_count=DISTINCT_COUNT,
)

CASES = [
    _create_eye_case(
        "irisfast encode", "irisfast encode eyes -o eyes.iris --threads 1", instrument=extrapolate_encoding
    ),
    Case(
        "irisfast encode --polar",
        "irisfast encode strips -o strips.iris --polar --threads 1",
        inputs=(write_strips,),
        baseline=partial(prepare_file_segmentation, STRIPS_DIRECTORY),
        instrument=extrapolate_encoding,
        max_count=20_000,
        max_baseline_count=DISTINCT_COUNT,
    ),
    _create_eye_case(
        "irisfast quality",
        "irisfast quality eyes -o quality.csv --threads 1",
        instrument=extrapolate_encoding,
    ),
    _create_eye_case("irisfast inspect", "irisfast inspect eyes -o pictures", max_count=300),
    Case(
        "irisfast compare", "irisfast compare eyes/00000/0.png eyes/00000/1.png", (write_eyes,), max_count=2
    ),
    Case(
        "irisfast simulate", "irisfast simulate -o simulated --identities {count} --samples 1", max_count=1000
    ),
    _create_eye_case("segment, files", prepare_segment, max_count=1000),
    Case("encode, arrays", prepare_encode, baseline=prepare_array_segmentation, max_count=1000),
    Case("unwrap", prepare_unwrap, baseline=prepare_eye_copy, max_count=5000),
    Case("encode_strips", prepare_encode_strips, baseline=prepare_strip_copy, max_count=5000),
]
