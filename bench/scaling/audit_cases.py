"""The scaling cases of the audit and the reports."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.scaling.case import Case, Operation
from bench.scaling.kernel_timer import extrapolate_matching
from bench.scaling.template_cases import open_gallery, write_gallery

REAL_PATH = Path("real.iris")
REAL_COUNT = 100
MAX_EXACT_COUNT = 1000  # templates: only a larger set's match with itself is extrapolated


def write_real_gallery(count: int) -> None:
    from bench.common.random_templates import create_clustered_gallery

    create_clustered_gallery(REAL_COUNT, 2).save(REAL_PATH)


def prepare_evaluation_report(count: int) -> Operation:
    from irisfast import evaluate, write_evaluation
    from irisfast.io.gallery.gallery import Failure

    failures = [Failure(f"{index}.png", "blank: no contrast") for index in range(count)]
    return partial(write_evaluation, evaluate(replace(open_gallery(REAL_PATH), failures=failures)), "failed")


CASES = [
    Case(
        f"irisfast audit, n against {REAL_COUNT}",
        "irisfast audit set.iris --real real.iris -o audit --threads 1",
        inputs=(write_gallery, write_real_gallery),
        instrument=partial(extrapolate_matching, max_exact_count=MAX_EXACT_COUNT),
    ),
    Case("write_evaluation, n failures", prepare_evaluation_report, inputs=(write_real_gallery,)),
]
