"""Builds an audit's report.json, which also fills report.html. It names no image or label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from irisfast.auditing.calibration.copying import CopyingTest
from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.identities.uniqueness import CAPACITY_THRESHOLD, Uniqueness
from irisfast.auditing.leaks.findings import Findings, Reason, Status
from irisfast.auditing.leaks.leak_test import LeakTest
from irisfast.auditing.results import Audit, Verdict
from irisfast.encoding.quality import MEASURES
from irisfast.encoding.segmentation import SegmentationFailure
from irisfast.reports.formatting import format_percent
from irisfast.reports.pages import describe_distribution, describe_settings, describe_verification

# Any other failure reason can contain a path.
_PUBLIC_CAUSES = frozenset(
    ["unreadable", "empty file", *(failure.partition(":")[0] for failure in SegmentationFailure)]
)


def summarise_audits(audits: Sequence[Audit]) -> dict[str, Any]:
    """Return one audit's summary, or several under "sets" with their worst verdict and summed counts."""
    sets = [_summarise_set(audit) for audit in audits]
    if len(sets) == 1:
        return sets[0]
    return {
        "verdict": get_worst_verdict(audits),
        "threshold": min((audit.threshold for audit in audits if audit.threshold is not None), default=None),
        "counts": {status: sum(audit.counts[status] for audit in audits) for status in audits[0].counts},
        "sets": sets,
    }


def get_worst_verdict(audits: Sequence[Audit]) -> str:
    return min((Verdict(audit.verdict) for audit in audits), key=list(Verdict).index).value


def _summarise_set(audit: Audit) -> dict[str, Any]:
    test = audit.leak_test
    reasons = audit.images.reasons.tolist()
    return {
        "name": audit.name,
        "verdict": audit.verdict,
        "sentence": _describe_verdict(audit),
        "reasons": audit.reasons,
        "caveats": audit.caveats,
        "threshold": audit.threshold,
        "release_threshold": audit.release_threshold,
        "counts": audit.counts,
        "leaks": {
            "matched": reasons.count(Reason.MATCHED),
            "same_pixels": reasons.count(Reason.SAME_PIXELS),
            "same_identity": reasons.count(Reason.SAME_IDENTITY),
            "real_eyes": _count_exposed_eyes(audit),
        },
        "releasable": int(audit.images.releasable.sum()),
        "filtered": audit.filtered,
        **(
            dict.fromkeys(["calibration", "sensitivity", "copying", "holdout", "second_opinion", "real"])
            if test is None
            else _summarise_leak_test(test)
        ),
        "synthetic": {
            **_summarise_dataset(audit.images, audit.images.status == Status.UNCHECKED),
            **describe_verification(audit.uniqueness.scores),
        },
        "uniqueness": _summarise_uniqueness(audit.uniqueness),
        "realism": None if audit.realism is None else asdict(audit.realism),
        "settings": describe_settings(audit.comparison, audit.synthetic.gallery.encoder),
    }


def _describe_verdict(audit: Audit) -> str:
    if audit.verdict == Verdict.INCONCLUSIVE:
        return "No leak was found, but this audit could have missed one."
    if audit.verdict == Verdict.NO_LEAK_FOUND:
        return f"None of the {audit.counts[Status.CLEAN]:,} checked images matches an eye of the real set."
    flagged_count = int(audit.images.is_flagged.sum())
    eye_count = _count_exposed_eyes(audit)
    mate_count = audit.counts[Status.LEAK] - flagged_count
    return (
        f"{flagged_count:,} of {len(audit.images):,} synthetic images "
        f"{'shows' if flagged_count == 1 else 'show'} "
        + ("an eye" if eye_count == 1 else f"{eye_count:,} eyes")
        + " of the real set."
        + (f" Other samples of the same identities count as leaks too: {mate_count:,}." if mate_count else "")
    )


def _count_exposed_eyes(audit: Audit) -> int:
    """Return the number of real eyes that the flagged images show."""
    if audit.leak_test is None:
        return 0
    real = audit.leak_test.real
    calibration = audit.leak_test.calibration
    eyes = dict(
        zip(real.template_rows[calibration.template_indices].tolist(), calibration.eyes.tolist(), strict=True)
    )
    eyes_by_label = dict(zip(calibration.gallery.identities, calibration.eyes.tolist(), strict=True))

    def identify_eye(row: int) -> object:
        identity = real.identities[row]
        return eyes.get(row, real.names[row] if identity is None else eyes_by_label.get(identity, identity))

    return len(set(map(identify_eye, audit.images.real_rows[audit.images.is_flagged].tolist())))


def format_audit_summary(audit: Audit) -> list[str]:
    """Return the lines that the command prints for an audit."""
    test = audit.leak_test
    lines = [
        f"{audit.verdict}: {_describe_verdict(audit)}",
        *audit.reasons,
        ", ".join(f"{count:,} {status}" for status, count in audit.counts.items())
        + f"; {int(audit.images.releasable.sum()):,} releasable",
        f"{audit.uniqueness.distinct:,} distinct identities of {audit.uniqueness.claimed:,}",
    ]
    if test is not None:
        lines.append(
            f"Leak threshold {test.threshold:.3f} for a {format_percent(test.false_alarm)} false-alarm rate, "
            f"release threshold {test.release_threshold:.3f}, sensitivity "
            f"{format_percent(test.sensitivity.rate)}"
            + (" to copies" if test.sensitivity.degraded_copies and not test.sensitivity.captures else "")
        )
    if test is not None and (opinion := test.second_opinion) is not None and opinion.copying is not None:
        level = opinion.copying.levels[-1]
        lines.append(
            f"Second matcher: {format_percent(level.observed)} of the images are within the distance that "
            f"{format_percent(level.expected)} of impostors and {format_percent(opinion.sensitivity)} of "
            "genuine captures reach"
        )
    return lines + [f"Note: {caveat}" for caveat in audit.caveats]


def collect_quality_values(dataset: AuditDataset) -> dict[str, np.ndarray]:
    """Return the finite values of each quality measure that the gallery holds."""
    values = {name: dataset.get_attribute(name) for name in MEASURES}
    return {name: column[np.isfinite(column)] for name, column in values.items() if np.isfinite(column).any()}


def _summarise_leak_test(test: LeakTest) -> dict[str, Any]:
    calibration = test.calibration
    opinion = test.second_opinion
    holdout = test.examination.holdout
    real_findings = test.examination.real_findings
    tails = {
        pairs: asdict(tail)
        | {"threshold": tail.compute_threshold(test.examination.comparison_count, test.false_alarm)}
        for pairs, tail in test.examination.tails.items()
    }
    return {
        "calibration": {
            "calibrated": calibration.thresholds.is_calibrated,
            "false_alarm": test.false_alarm,
            "comparisons": test.examination.comparison_count,
            "threshold_interval": test.threshold_interval,
            "tails": tails,
            "synthetic_against_real": describe_distribution(test.examination.distances),
        },
        "sensitivity": {"share": test.sensitivity.rate, **asdict(test.sensitivity)},
        "copying": _summarise_copying_test(test.copying),
        "second_opinion": opinion and {
            "matcher": opinion.matcher,
            "sensitivity": opinion.sensitivity,
            "copying": _summarise_copying_test(opinion.copying),
        },
        "holdout": holdout and {**vars(holdout), "distances": describe_distribution(holdout.distances)},
        "real": {
            **_summarise_dataset(real_findings, ~real_findings.releasable),
            "eyes": calibration.eye_count,
            "estimated": calibration.is_estimated,
            "suspect_labels": len(calibration.suspect_labels),
            **asdict(test.real_diversity),
            **describe_verification(calibration.scores),
        },
    }  # fmt: skip


def _summarise_copying_test(test: CopyingTest | None) -> dict[str, Any] | None:
    if test is None:
        return None
    levels = [asdict(level) for level in test.levels]
    return {"passed": test.passed, "against_holdout": test.against_holdout, "levels": levels}


def _summarise_dataset(findings: Findings, is_unchecked: np.ndarray) -> dict[str, Any]:
    dataset = findings.dataset
    gallery = dataset.gallery
    unchecked_count = int(is_unchecked.sum())
    causes = (reason.partition(":")[0] for _, reason in gallery.failures)
    template_reasons = findings.reasons[is_unchecked & (findings.reasons != Reason.NO_TEMPLATE)]
    return {
        "images": len(dataset),
        "templates": len(gallery),
        "unchecked": unchecked_count,
        "coverage": 1 - unchecked_count / max(len(dataset), 1),
        "rejection_rate": len(gallery.failures) / max(len(dataset), 1),
        "rejections": dict(Counter(cause if cause in _PUBLIC_CAUSES else "other" for cause in causes)),
        "skipped": dataset.skipped_count,
        "unchecked_templates": dict(Counter(reason.partition(":")[0] for reason in template_reasons)),
        "polar": all(part.is_polar for part in dataset.parts),
        "segmenter": gallery.notes.get("segmenter"),
        "digest": gallery.templates.digest,
        "quality": {
            name: dict(zip(("p5", "median", "p95"), np.percentile(values, [5, 50, 95]).tolist(), strict=True))
            for name, values in collect_quality_values(dataset).items()
        },
    }


def _summarise_uniqueness(uniqueness: Uniqueness) -> dict[str, Any]:
    mean_distances = uniqueness.consistency[np.isfinite(uniqueness.consistency)]
    groups = uniqueness.duplicate_groups
    return {
        "labelled": uniqueness.labelled,
        "contradicted_labels": len(uniqueness.contradicted_labels),
        "claimed_identities": uniqueness.claimed,
        "distinct_identities": uniqueness.distinct,
        "duplicate_groups": len(groups),
        "largest_group": max(map(len, groups), default=min(uniqueness.claimed, 1)),
        "threshold": uniqueness.threshold,
        "identities_with_samples": len(mean_distances),
        "inconsistent_identities": uniqueness.inconsistent,
        "consistency_limit": uniqueness.consistency_limit,
        **asdict(uniqueness.variety),
        "capacity_threshold": CAPACITY_THRESHOLD,
    }
