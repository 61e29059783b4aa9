"""Measure the CPU time per item of each stage around the encoder, on simulated eyes and one thread.

python -m bench.speed.encoding_stages [--count 200]
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import irisfast
from irisfast import Gallery
from irisfast.encoding import quality
from irisfast.io.formats.images import compute_content_digest, decode_image, read_image_bytes
from irisfast.io.formats.open_iris import read_templates, write_templates
from irisfast.simulation import iris_texture, simulate_eye, simulate_strip

from bench.common.arguments import create_parser
from bench.common.timing import measure_cpu_milliseconds

TEMPLATE_COPY_COUNT = 50  # templates per image, for the much faster open-iris reader and writer


def time_stage(label: str, item_count: int, operation: Callable[[], object]) -> None:
    print(f"{label:44}{measure_cpu_milliseconds(operation, item_count):8.3f} ms", flush=True)


def load_files(paths: Sequence[Path]) -> None:
    for path in paths:
        content = read_image_bytes(path)
        decode_image(content)
        compute_content_digest(content)


def time_camera(camera: str, count: int, directory: Path) -> Gallery:
    """Time the stages whose cost depends on the image size, and return the images' templates."""
    eyes = [simulate_eye(identity, 0, camera=camera) for identity in range(count)]
    strips = irisfast.unwrap(
        [eye.image for eye in eyes], [eye.boundaries for eye in eyes], [eye.mask for eye in eyes]
    )
    height, width = eyes[0].image.shape
    size = f"{width}x{height}"

    def simulate_captures() -> None:
        for sample in range(count):
            simulate_eye(0, sample, camera=camera)

    def measure_quality() -> None:
        for eye, strip, mask in zip(eyes, strips.images, strips.masks, strict=True):
            quality.compute_eye_statistics(eye.image, eye.boundaries, eye.mask)
            quality.compute_strip_measures(strip, mask)

    time_stage(f"{size}: simulate a capture", count, simulate_captures)
    time_stage(f"{size}: quality", count, measure_quality)
    for suffix in ("bmp", "png"):
        paths = [directory / f"{index}.{suffix}" for index in range(count)]
        for path, eye in zip(paths, eyes, strict=True):
            cv2.imwrite(str(path), eye.image)
        time_stage(f"{size}: read, decode and digest a {suffix}", count, partial(load_files, paths))
        time_stage(
            f"{size}: encode a {suffix}, end to end", count, partial(irisfast.encode, paths, threads=1)
        )
    return irisfast.encode(paths)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--count", type=int, default=200, help="number of images")
    count = parser.parse_args().count
    cv2.setNumThreads(1)
    time_stage("simulate an identity's texture", count, lambda: list(map(iris_texture, range(count))))
    time_stage("simulate a strip", count, lambda: [simulate_strip(0, sample) for sample in range(count)])
    with tempfile.TemporaryDirectory() as directory:
        time_camera("vga", count, Path(directory))
        gallery = Gallery.concatenate([time_camera("close-up", count, Path(directory))] * TEMPLATE_COPY_COUNT)
        path = Path(directory, "templates.jsonl")
        time_stage("write an open-iris template", len(gallery), partial(write_templates, gallery, path))
        time_stage("read an open-iris template", len(gallery), partial(read_templates, path))


if __name__ == "__main__":
    main()
