"""Statistics of audits whose synthetic set holds no real eye, so that every leak is a false alarm."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from irisfast.auditing.leaks.findings import Status
from irisfast.auditing.results import Audit, Verdict
from scipy.stats import binom

from bench.common.tables import print_header, print_row

FALSE_ALARM_RATE = 0.01
COLUMNS = (
    "Case",
    "Audits",
    "False alarms (95% bound)",
    "Inconclusive",
    "Copying test failed",
    "Median threshold",
    "Minimum margin",
    "Inside release threshold",
    "Unchecked",
    "Releasable",
)


@dataclass(frozen=True)
class AuditOutcome:
    verdict: str
    threshold: float
    margin: float  # the minimum distance of a checked image, less the threshold; NaN if none was checked
    near_fraction: float  # of the checked images: those inside the release threshold
    unchecked_fraction: float  # of all images
    releasable_fraction: float  # of all images
    copying_test_failed: bool


def summarise_audit(audit: Audit) -> AuditOutcome:
    test = audit.leak_test
    assert test is not None
    is_unchecked = audit.images.status == Status.UNCHECKED
    distances = audit.images.matches["distance"][~is_unchecked]
    return AuditOutcome(
        verdict=audit.verdict,
        threshold=test.threshold,
        margin=float(np.fmin.reduce(distances, initial=np.nan)) - test.threshold,
        near_fraction=np.count_nonzero(distances <= test.release_threshold) / max(len(distances), 1),
        unchecked_fraction=float(is_unchecked.mean()),
        releasable_fraction=float(audit.images.releasable.mean()),
        copying_test_failed=test.copying is not None and not test.copying.passed,
    )


def print_outcomes(cases: Iterable[tuple[str, list[AuditOutcome]]]) -> None:
    """Print a row for each named case. Its fractions are means over the case's audits."""
    print_header(*COLUMNS)
    for name, outcomes in cases:
        verdicts = [outcome.verdict for outcome in outcomes]
        false_alarm_bound = binom.ppf(0.95, len(outcomes), FALSE_ALARM_RATE)
        print_row(
            name,
            len(outcomes),
            f"{verdicts.count(Verdict.LEAK)} ({false_alarm_bound:.0f})",
            verdicts.count(Verdict.INCONCLUSIVE),
            sum(outcome.copying_test_failed for outcome in outcomes),
            f"{np.median([outcome.threshold for outcome in outcomes]):.3f}",
            f"{np.fmin.reduce([outcome.margin for outcome in outcomes]):.3f}",
            f"{np.mean([outcome.near_fraction for outcome in outcomes]):.1%}",
            f"{np.mean([outcome.unchecked_fraction for outcome in outcomes]):.1%}",
            f"{np.mean([outcome.releasable_fraction for outcome in outcomes]):.1%}",
        )
