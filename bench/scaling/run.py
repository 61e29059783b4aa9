"""Measure the CPU time and peak memory of every command and public function, against a baseline.

    python -m bench.scaling.run                        every case, with 10 and with 200,000 items
    python -m bench.scaling.run search --counts 5000   the cases whose name contains a word

The cases are defined in bench/scaling/*_cases.py. Each runs in its own process, in a scratch directory.
The baseline is a lower bound on the work: the time inside the matching kernels, or that of an operation such
as reading the input once. Times with ≈ are extrapolated.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.common.arguments import create_parser
from bench.common.processes import SUCCESS_STATUSES
from bench.common.tables import print_header, print_row
from bench.scaling import worker
from bench.scaling.case import Case, Timing
from bench.scaling.worker import CASES, TIMING_FILE, Step

REPOSITORY_ROOT = Path(__file__).parents[2]
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    process_seconds: float  # user and system CPU time of the whole process
    peak_megabytes: float


def run_worker(case: Case, step: Step, count: int, directory: Path) -> Measurement:
    python_path = os.pathsep.join(filter(None, [str(REPOSITORY_ROOT), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-m", worker.__name__, case.name, step, str(count)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": python_path},
        stdout=subprocess.DEVNULL,
    ) as process:
        _, wait_status, usage = os.wait4(process.pid, 0)
    if (exit_status := os.waitstatus_to_exitcode(wait_status)) not in SUCCESS_STATUSES:
        sys.exit(f"the {step} step of {case.name!r} with {count:,} items exited with status {exit_status}")
    timing = Timing(**json.loads((directory / TIMING_FILE).read_text()))
    return Measurement(timing, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MAXRSS_UNIT_BYTES / 1e6)


def run_case(case: Case, count: int, directory: Path) -> None:
    """Print the case's row. A command is timed as a whole process, and a function from after its setup."""
    directory.mkdir(parents=True, exist_ok=True)
    if case.inputs:
        run_worker(case, Step.INPUTS, count, directory)
    measurement = run_worker(case, Step.WORKLOAD, count, directory)
    timing = measurement.timing
    seconds = measurement.process_seconds if isinstance(case.workload, str) else timing.seconds
    baseline_seconds = timing.kernel_seconds
    if case.baseline is not None:
        baseline_count = min(count, case.max_baseline_count or count)
        baseline = run_worker(case, Step.BASELINE, baseline_count, directory)
        baseline_seconds = baseline.timing.seconds * count / baseline_count
    prefix = "≈ " if timing.is_extrapolated else ""
    print_row(
        f"`{case.name}`",
        f"{count:,}",
        f"{prefix}{seconds + timing.skipped_seconds:,.3f}",
        "" if baseline_seconds is None else f"{prefix}{baseline_seconds:,.3f}",
        f"{measurement.peak_megabytes:,.0f}",
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name contains one of these")
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 200_000], help="item counts")
    parser.add_argument("--scratch", type=Path, help="a directory that keeps the inputs for the next run")
    options = parser.parse_args()
    cases = [case for name, case in CASES.items() if any(word in name for word in options.words or [""])]
    if not cases:
        parser.error(f"no case's name contains any of {options.words}; the names are {list(CASES)}")
    print_header("Case", "Items", "CPU seconds", "Baseline", "Peak MB")
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch_directory = options.scratch or Path(temporary_directory)
        for case in cases:
            for count in dict.fromkeys(min(count, case.max_count or count) for count in options.counts):
                run_case(case, count, scratch_directory / str(count))


if __name__ == "__main__":
    main()
