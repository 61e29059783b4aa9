"""Run one step of a scaling case in the current directory. `bench.scaling.run` starts this process.

A child's peak memory starts from its parent's, and a command is timed as a whole process. The modules of
this package therefore import irisfast and NumPy only inside functions.
"""

import json
import shlex
import sys
import time
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path

from bench.common.arguments import create_parser
from bench.scaling import audit_cases, image_cases, template_cases
from bench.scaling.case import Case, Operation, Timing

CASES = {case.name: case for case in (*template_cases.CASES, *audit_cases.CASES, *image_cases.CASES)}
TIMING_FILE = "timing.json"


class Step(StrEnum):
    INPUTS = "inputs"
    WORKLOAD = "workload"
    BASELINE = "baseline"


def write_inputs(case: Case, count: int) -> None:
    """Run the case's input writers, except those that have already completed in this directory."""
    for write_input in case.inputs:
        marker = Path(f"{write_input.__name__}.done")
        if not marker.exists():
            write_input(count)
            marker.touch()


def run_command(command_line: str) -> None:
    from irisfast import cli

    sys.argv = shlex.split(command_line)
    cli.main()


def prepare_workload(case: Case, count: int, timing: Timing) -> Operation:
    if case.instrument is not None:
        case.instrument(timing)
    if isinstance(case.workload, str):
        return partial(run_command, case.workload.format(count=count))
    return case.workload(count)


def time_operation(operation: Operation, timing: Timing) -> None:
    """Write TIMING_FILE, also after the SystemExit with which a command ends."""
    start_time = time.process_time()
    try:
        operation()
    finally:
        timing.seconds = time.process_time() - start_time
        Path(TIMING_FILE).write_text(json.dumps(asdict(timing)))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("case", choices=CASES, metavar="CASE", help="the full name of a case")
    parser.add_argument("step", type=Step, choices=list(Step), help="the step to run")
    parser.add_argument("count", type=int, help="the item count")
    options = parser.parse_args()
    case = CASES[options.case]
    timing = Timing()
    if options.step is Step.INPUTS:
        time_operation(partial(write_inputs, case, options.count), timing)
    elif options.step is Step.WORKLOAD:
        time_operation(prepare_workload(case, options.count, timing), timing)
    elif case.baseline is not None:
        time_operation(case.baseline(options.count), timing)
    else:
        parser.error(f"the case {case.name!r} has no baseline")


if __name__ == "__main__":
    main()
