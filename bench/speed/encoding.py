"""Measure the CPU time from image to template on one thread, relative to the installed peers.

python -m bench.speed.encoding [--images DATASET] [--osiris PROGRAM OSIRISPARAM] [--open-iris PYTHON]
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import irisfast
import numpy as np
from irisfast.encoding.segmentation import segment_image
from irisfast.io.datasets.image_set import open_set
from irisfast.simulation import simulate_eye

from bench.common.arguments import create_parser
from bench.common.image_sets import segment_images
from bench.common.timing import measure_cpu_milliseconds
from bench.speed import open_iris_stages

OPEN_IRIS_IMAGE_COUNT = 10
OSIRIS_IMAGE_HEIGHT = 240  # the diameter limits in `time_osiris` suit close-ups of this height


def load_images(dataset: str | None, count: int) -> np.ndarray:
    """Return up to `count` evenly spaced images of `dataset`, or simulated ones if it is None."""
    if dataset is None:
        return np.array([simulate_eye(identity, 0).image for identity in range(count)])
    images = open_set(dataset)
    indices = np.unique(np.linspace(0, len(images) - 1, count).astype(int))
    return np.array([images.read(index) for index in indices])


def save_images(images: np.ndarray, directory: Path) -> list[Path]:
    paths = [directory / f"{index}.pgm" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    return paths


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_osiris(program: str, parameter_directory: str, paths: Sequence[Path], height: int) -> float:
    """Return OSIRIS's milliseconds per image to read, segment, unwrap and encode. It saves nothing."""
    directory = paths[0].parent
    scale = height / OSIRIS_IMAGE_HEIGHT
    (directory / "list.txt").write_text("\n".join(path.name for path in paths))
    if not (directory / "parameters").exists():
        (directory / "parameters").symlink_to(Path(parameter_directory).resolve())
    settings = {
        **{f"Process {stage}": "yes" for stage in ("segmentation", "normalization", "encoding")},
        "Load List of images": "list.txt",
        "Load original images": "./",
        "Load Gabor filters": "parameters/filters.txt",
        "Load Application points": "parameters/points.txt",
        "Minimum diameter for pupil": round(50 * scale),
        "Maximum diameter for pupil": round(130 * scale),
        "Minimum diameter for iris": round(160 * scale),
        "Maximum diameter for iris": round(230 * scale),
    }
    (directory / "process.ini").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
    start_time = get_child_cpu_seconds()
    output = subprocess.run([program, directory], check=True, capture_output=True, text=True).stdout
    if f"{len(paths)} / {len(paths)}" not in output:
        raise RuntimeError(f"OSIRIS did not process all {len(paths)} images:\n{output[-500:]}")
    return 1000 * (get_child_cpu_seconds() - start_time) / len(paths)


def time_open_iris(interpreter: str, arrays: Sequence[np.ndarray], directory: Path) -> float:
    """Return the milliseconds per image that open-iris takes for these images, boundaries and masks."""
    path = directory / "segmented.npz"
    np.savez(path, *(array[:OPEN_IRIS_IMAGE_COUNT] for array in arrays))
    command = [interpreter, open_iris_stages.__file__, str(path)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def print_timing(
    label: str, milliseconds: float, peer: str = "", peer_milliseconds: float | None = None
) -> None:
    line = f"  {label:38}{milliseconds:6.2f} ms"
    if peer_milliseconds is not None:
        line += f"   {peer} {peer_milliseconds:.1f} ms, {peer_milliseconds / milliseconds:.0f}x"
    print(line, flush=True)


def time_stages(images: np.ndarray, directory: Path, options: argparse.Namespace) -> None:
    count, height, width = images.shape
    print(f"{width}x{height}, {count} images")
    segmentations = segment_images(images)
    boundaries = np.array([segmentation.boundaries for segmentation in segmentations])
    masks = np.array([segmentation.mask for segmentation in segmentations])
    paths = save_images(images, directory)
    print_timing("segment", measure_cpu_milliseconds(lambda: list(map(segment_image, images)), count))

    open_iris_milliseconds = None
    if options.open_iris:
        open_iris_milliseconds = time_open_iris(options.open_iris, [images, boundaries, masks], directory)
    for preset in ("default", "open-iris"):
        encode = partial(
            irisfast.encode_segmented, images, boundaries, masks, preset, device="cpu", threads=1
        )
        milliseconds = measure_cpu_milliseconds(encode, count)
        print_timing(f"unwrap and encode, {preset}", milliseconds, "open-iris", open_iris_milliseconds)

    milliseconds = measure_cpu_milliseconds(partial(irisfast.encode, paths, device="cpu", threads=1), count)
    osiris_milliseconds = None
    if options.osiris:
        program, parameter_directory = options.osiris
        osiris_milliseconds = time_osiris(program, parameter_directory, paths, height)
    print_timing("file to template, with quality", milliseconds, "OSIRIS", osiris_milliseconds)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--images", help="a set of close-ups of one size; None simulates them")
    parser.add_argument("--count", type=int, default=200, help="number of images")
    parser.add_argument("--osiris", nargs=2, metavar=("PROGRAM", "OSIRISPARAM"), help="OSIRIS v4.1")
    parser.add_argument("--open-iris", metavar="PYTHON", help="an interpreter that has open-iris 1.11")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    images = load_images(options.images, options.count)
    enlarged_images = np.array([cv2.resize(image, None, fx=2, fy=2) for image in images])
    with tempfile.TemporaryDirectory() as directory:
        for batch in (images, enlarged_images):
            time_stages(batch, Path(directory), options)


if __name__ == "__main__":
    main()
