"""Time an audit of simulated eyes: from images to report, and from galleries relative to bare matching.

    python -m bench.speed.audit                                  the protocol of Yadav's thesis
    python -m bench.speed.audit --synthetic 2003 --real 1401 --repeats 3

Bare matching is one nearest-neighbour pass over the same pairs: each set against itself, and the two sets.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import irisfast
import numpy as np
from irisfast import Gallery
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.io.formats.images import write_png
from irisfast.matching.reductions import ReductionSpec
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.resources import count_available_cores
from irisfast.simulation import simulate_eye

from bench.common.arguments import create_parser
from bench.common.processes import SUCCESS_STATUSES, create_process_pool
from bench.common.tables import print_header, print_row

SAMPLES_PER_IDENTITY = 5


def write_image(directory: Path, seed: int, index: int) -> None:
    identity, sample = divmod(index, SAMPLES_PER_IDENTITY)
    write_png(directory / f"{identity}/{sample}.png", simulate_eye(identity, sample, seed).image)


def measure_seconds(operation: Callable[[], object]) -> np.ndarray:
    """Return the wall-clock time, and the CPU time of all threads and child processes."""
    start_times = np.array(os.times())
    operation()
    *cpu_seconds, wall_seconds = np.array(os.times()) - start_times
    return np.array([wall_seconds, sum(cpu_seconds)])


def run_audit_command(synthetic_directory: Path, real_directory: Path, device: str) -> None:
    command = [sys.executable, "-m", "irisfast", "audit", str(synthetic_directory)]
    command += ["--real", str(real_directory), "-o", str(real_directory.with_name("report"))]
    exit_status = subprocess.run([*command, "--device", device], check=False).returncode
    if exit_status not in SUCCESS_STATUSES:
        sys.exit(f"irisfast audit exited with status {exit_status}")


def time_galleries(synthetic: Gallery, real: Gallery, device: str, repeat_count: int) -> None:
    matcher = create_audit_matcher(real.shape, ExecutionOptions(device))
    # The first call calibrates the detector, and initialises CUDA.
    detector = irisfast.LeakDetector(real, device=device)
    detector.check_images(synthetic.take(slice(SAMPLES_PER_IDENTITY)))

    def match_all_pairs() -> None:
        for probes, gallery in (synthetic, None), (real, None), (synthetic, real):
            matcher.reduce_pairs(probes, gallery, ReductionSpec(k=1))

    operations: dict[str, Callable[[], object]] = {
        "bare matching": match_all_pairs,
        "audit of galleries": partial(
            irisfast.audit, replace(synthetic, source=None), replace(real, source=None), device=device
        ),
        "audit of galleries with their images": partial(irisfast.audit, synthetic, real, device=device),
        "calibrated LeakDetector, with the images": partial(detector.check_images, synthetic),
    }
    rounds = [list(map(measure_seconds, operations.values())) for _ in range(repeat_count)]
    min_seconds = np.min(rounds, axis=0)
    print_header("Operation", "Wall-clock time", "CPU time")
    for name, seconds, ratios in zip(operations, min_seconds, min_seconds / min_seconds[0], strict=True):
        print_row(name, *map("{:.2f} s, {:.2f}x".format, seconds, ratios))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--synthetic", type=int, default=20_000, help="number of synthetic images")
    parser.add_argument("--real", type=int, default=14_000, help="number of real images")
    parser.add_argument("--device", default="cpu", help="auto, cpu or cuda")
    parser.add_argument(
        "--repeats",
        type=int,
        default=1,
        help="rounds from galleries, of which the fastest counts; 0 skips them",
    )
    options = parser.parse_args()
    print(
        f"{options.synthetic:,} against {options.real:,} images, on {options.device} "
        f"with {count_available_cores()} cores",
        flush=True,
    )

    with tempfile.TemporaryDirectory() as directory:
        synthetic_directory = Path(directory, "synthetic")
        real_directory = Path(directory, "real")
        with create_process_pool() as pool:
            list(
                pool.map(partial(write_image, synthetic_directory, 0), range(options.synthetic), chunksize=50)
            )
            list(pool.map(partial(write_image, real_directory, 1), range(options.real), chunksize=50))

        wall_seconds, cpu_seconds = measure_seconds(
            partial(run_audit_command, synthetic_directory, real_directory, options.device)
        )
        print(
            f"irisfast audit, images to report: {wall_seconds:.1f} s ({cpu_seconds:.1f} s of CPU)", flush=True
        )
        if options.repeats:
            synthetic = irisfast.encode(synthetic_directory)
            time_galleries(synthetic, irisfast.encode(real_directory), options.device, options.repeats)


if __name__ == "__main__":
    main()
