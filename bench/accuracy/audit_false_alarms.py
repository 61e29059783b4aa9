"""Measure the audit's false-alarm rate on simulated sets without leaks.

    python -m bench.accuracy.audit_false_alarms --size 1000 --audits 100
    python -m bench.accuracy.audit_false_alarms --size 20000 --audits 1 --device cuda

No pair of a synthetic and a real image occurs in two audits. The audits get galleries without images or
attributes, so that the segmentation checks withhold no pair from the threshold.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import combinations, count, product
from math import ceil, comb
from pathlib import Path

import irisfast
from irisfast import Gallery
from irisfast.simulation import simulate_eye

from bench.common.arguments import create_parser
from bench.common.audit_outcomes import FALSE_ALARM_RATE, AuditOutcome, print_outcomes, summarise_audit
from bench.common.processes import create_process_pool

SAMPLES_PER_IDENTITY = 2
IMAGES_PER_TASK = 250
DUPLICATE_ENROLMENT_INTERVAL = 50  # identities

ENROLLED_TWICE = "enrolled-twice"
NO_LABELS = "no-labels"
OTHER_CAMERAS = "other-cameras"
CASES = ("labelled", ENROLLED_TWICE, NO_LABELS, OTHER_CAMERAS)

GalleryPair = tuple[Path, Path]  # the files of a synthetic and a real gallery


def simulate_gallery(seed: int, camera: str, image_indices: range) -> Gallery:
    """Encode simulated images. Each template is named by its index in the whole set."""
    images = [
        simulate_eye(index // SAMPLES_PER_IDENTITY, index % SAMPLES_PER_IDENTITY, seed, camera).image
        for index in image_indices
    ]
    gallery = irisfast.encode(images, threads=1, device="cpu")
    indices = [image_indices[int(name)] for name in gallery.names]
    identities: list[str | None] = [str(index // SAMPLES_PER_IDENTITY) for index in indices]
    return replace(gallery, names=list(map(str, indices)), identities=identities, attributes={})


def write_galleries(directory: Path, cameras: Sequence[str], size: int, pool: Executor) -> list[Path]:
    """Write a gallery of `size` images for each of `cameras`. No two share an identity."""
    chunks = [range(start, min(start + IMAGES_PER_TASK, size)) for start in range(0, size, IMAGES_PER_TASK)]
    pending = [
        pool.map(partial(simulate_gallery, seed, camera), chunks) for seed, camera in enumerate(cameras)
    ]
    paths = [directory / f"{seed}.iris" for seed in range(len(cameras))]
    for path, galleries in zip(paths, pending, strict=True):
        Gallery.concatenate(list(galleries)).save(path)
    return paths


def create_gallery_pairs(
    directory: Path, cases: Sequence[str], size: int, audit_count: int, pool: Executor
) -> dict[str, list[GalleryPair]]:
    """Write the fewest galleries that give each case `audit_count` pairs, with no pair used twice."""
    same_camera_cases = [case for case in cases if case != OTHER_CAMERAS]
    close_up_count = next(n for n in count(1) if comb(n, 2) >= len(same_camera_cases) * audit_count)
    varied_count = ceil(audit_count / close_up_count) if OTHER_CAMERAS in cases else 0
    paths = write_galleries(directory, ["close-up"] * close_up_count + ["varied"] * varied_count, size, pool)
    close_up_pairs = list(combinations(paths[:close_up_count], 2))
    pairs = {
        case: close_up_pairs[index :: len(same_camera_cases)] for index, case in enumerate(same_camera_cases)
    }
    pairs[OTHER_CAMERAS] = list(product(paths[close_up_count:], paths[:close_up_count]))
    return {case: pairs[case][:audit_count] for case in cases}


def add_duplicate_enrolments(real: Gallery) -> Gallery:
    """Give a new label to the first sample of one identity in DUPLICATE_ENROLMENT_INTERVAL."""
    interval = DUPLICATE_ENROLMENT_INTERVAL * SAMPLES_PER_IDENTITY
    identities = [
        f"{identity} again" if int(name) % interval == 0 else identity
        for name, identity in zip(real.names, real.identities, strict=True)
    ]
    return replace(real, identities=identities)


def run_audit(case: str, paths: GalleryPair, device: str, threads: int | None) -> AuditOutcome:
    synthetic, real = map(Gallery.open, paths)
    if case == ENROLLED_TWICE:
        real = add_duplicate_enrolments(real)
    elif case == NO_LABELS:
        synthetic = replace(synthetic, identities=[None] * len(synthetic))
        real = replace(real, identities=[None] * len(real))
    return summarise_audit(
        irisfast.audit(synthetic, real, false_alarm=FALSE_ALARM_RATE, device=device, threads=threads)
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--size", type=int, default=1000, help="number of images in each set")
    parser.add_argument("--audits", type=int, default=50, help="number of audits for each case")
    parser.add_argument("--device", default="cpu", help="with cpu, one audit runs on each core")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="rows of the table")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory, create_process_pool() as pool:
        pairs_by_case = create_gallery_pairs(
            Path(directory), options.cases, options.size, options.audits, pool
        )
        is_cpu = options.device == "cpu"
        pending = {}
        for case, pairs in pairs_by_case.items():
            audit_pair = partial(run_audit, case, device=options.device, threads=1 if is_cpu else None)
            pending[case] = pool.map(audit_pair, pairs) if is_cpu else map(audit_pair, pairs)
        print(f"{options.size:,} × {options.size:,} simulated images, nominal rate {FALSE_ALARM_RATE:.0%}")
        print_outcomes((case, list(outcomes)) for case, outcomes in pending.items())


if __name__ == "__main__":
    main()
