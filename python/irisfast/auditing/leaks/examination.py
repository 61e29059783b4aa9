"""Runs every detector on each image of a set. Nothing here depends on an image's identity."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from irisfast.auditing.calibration.real_set import Thresholds
from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.identities.uniqueness import Uniqueness
from irisfast.auditing.leaks.findings import Findings, Reason
from irisfast.auditing.leaks.holdout import Holdout, HoldoutCheck
from irisfast.auditing.leaks.inspection import Inspection, inspect_synthetic_images
from irisfast.auditing.leaks.iris_code import RealTemplates, count_probes, has_enough_bits, match_probe_set
from irisfast.auditing.leaks.pixels import PixelIndex
from irisfast.auditing.leaks.segmentation_checks import (
    GeometryRange,
    find_atypical_geometry,
    find_low_confidence,
)
from irisfast.auditing.leaks.variants import ProbeSet, create_mirror_probes
from irisfast.matching.matcher import Matcher, ReductionResult
from irisfast.matching.peak_test import find_confirmed_matches
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.impostor_tail import ImpostorTailModel, fit_tail
from irisfast.metrics.selection import find_first_copies
from irisfast.metrics.verification import Distribution


@dataclass(frozen=True, eq=False)
class RealReference:
    """What the detectors know of the real set."""

    real: AuditDataset
    templates: RealTemplates
    real_findings: Findings  # releasable where the template covers the image
    eye_count: int
    thresholds: Thresholds
    geometry: GeometryRange
    pixel_index: PixelIndex
    holdout: Holdout | None


@dataclass(frozen=True, eq=False, repr=False)
class Examination:
    findings: Findings
    real_findings: Findings  # releasable where a copy of the real image would be flagged
    comparison_count: int
    distances: Distribution  # of the images as given, against the real set
    tails: dict[str, ImpostorTailModel]  # by the pairs that each was fitted to
    threshold: float  # the lowest that those tails give
    release_threshold: float
    variant_offset: float  # by which further probes lower an impostor's nearest distance
    holdout: HoldoutCheck | None


def examine_dataset(
    dataset: AuditDataset,
    reference: RealReference,
    matcher: Matcher,
    false_alarm: float,
    uniqueness: Uniqueness | None = None,
    set_size: int | None = None,
) -> Examination:
    """Return a finding for each image, and the thresholds that were applied.

    A batch of a larger set gives `set_size`, since the leak threshold depends on the number of comparisons.
    With `uniqueness`, the set's own impostor distances can lower that threshold.
    """
    real = reference.templates.gallery
    thresholds = reference.thresholds
    probes = dataset.gallery
    inspection = inspect_synthetic_images(dataset, reference.real, matcher.execution)
    probe_sets = list(inspection.probe_sets)
    if len(probes) and any(part.gallery.encoder is None for part in (*dataset.parts, *reference.real.parts)):
        probe_sets += create_mirror_probes(probes, dataset.template_rows, matcher.mirror)
    probes_per_image = 1 + sum(count_probes(each, matcher) for each in probe_sets) / max(len(probes), 1)
    comparison_count = ceil((set_size or max(len(probes), 1)) * probes_per_image * len(real))

    spec = ReductionSpec(k=1, histograms=True)
    nearest = matcher.reduce_pairs(probes, real, spec, progress_label="synthetic against real")
    distances = Distribution.from_histogram(nearest.impostor_histogram)
    tails = {"real": thresholds.tail}
    eye_count = 0 if uniqueness is None else len(np.unique(uniqueness.groups))
    if uniqueness is not None:
        # The null distribution must describe these pairs, which can lie apart from the real impostor pairs.
        eye_pair_count = eye_count * reference.eye_count
        tails["synthetic"] = fit_tail(
            distances, eye_pair_count, thresholds.tail, not thresholds.is_calibrated
        )
    if (holdout := reference.holdout) is not None:
        control = matcher.reduce_pairs(
            probes, holdout.gallery, spec, progress_label="synthetic against holdout"
        )
        eye_pair_count = ceil(eye_count * holdout.nearest.eye_count)
        tails["holdout"] = fit_tail(
            Distribution.from_histogram(control.impostor_histogram), eye_pair_count, thresholds.tail
        )
    threshold = min(tail.compute_threshold(comparison_count, false_alarm) for tail in tails.values())
    variant_offset = thresholds.compute_variant_offset(probes_per_image)
    release_threshold = max(thresholds.release_threshold - variant_offset, threshold)

    findings = _find_examinable_images(dataset, reference, inspection, uniqueness)
    comparison = matcher.create_config(probes, real)
    if len(real):
        has_bits = has_enough_bits(probes, threshold, comparison)
        findings = findings.withhold(
            dataset.template_rows[~has_bits | (nearest.index[:, 0] < 0)], Reason.TOO_FEW_BITS
        )
        findings = match_probe_set(
            findings,
            ProbeSet(None, dataset.template_rows, probes),
            reference.templates,
            threshold,
            matcher,
            nearest,
        )
        for probe_set in probe_sets:
            findings = match_probe_set(findings, probe_set, reference.templates, threshold, matcher)
    real_has_bits = has_enough_bits(reference.real.gallery, threshold, comparison)
    real_findings = reference.real_findings.withhold(
        reference.real.template_rows[~real_has_bits], Reason.TOO_FEW_BITS
    )
    findings = reference.pixel_index.flag_copies(findings, real_findings)

    holdout_check = None
    if holdout is not None:
        findings, holdout_check = _check_holdout(findings, holdout, control, threshold, matcher)
    findings = findings.withhold(findings.matches["distance"] <= release_threshold, Reason.NEAR_REAL)
    return Examination(
        findings,
        real_findings,
        comparison_count,
        distances,
        tails,
        threshold,
        release_threshold,
        variant_offset,
        holdout_check,
    )


def _find_examinable_images(
    dataset: AuditDataset, reference: RealReference, inspection: Inspection, uniqueness: Uniqueness | None
) -> Findings:
    """Return findings in which an image is releasable if its template covers it, before any matching."""
    findings = Findings.create_unchecked(dataset, reference.real)
    if not len(reference.real.gallery):
        return findings
    rows = dataset.template_rows
    is_confirmed: np.ndarray | bool = False
    if uniqueness is not None:
        distinct_counts = np.bincount(uniqueness.groups, find_first_copies(dataset.gallery))
        is_confirmed = distinct_counts[uniqueness.groups] > 1
    findings.reasons[rows] = inspection.reasons[rows]
    findings = findings.withhold(
        rows[find_low_confidence(dataset, reference.geometry, is_confirmed)], Reason.LOW_CONFIDENCE
    )
    return findings.withhold(
        rows[find_atypical_geometry(dataset, reference.geometry)], Reason.ATYPICAL_GEOMETRY
    )


def _check_holdout(
    findings: Findings, holdout: Holdout, nearest: ReductionResult, threshold: float, matcher: Matcher
) -> tuple[Findings, HoldoutCheck]:
    dataset = findings.dataset
    is_match = find_confirmed_matches(dataset.gallery, holdout.gallery, nearest, threshold, matcher)
    findings = findings.withhold(dataset.template_rows[is_match], Reason.IN_HOLDOUT)
    template_count = len(holdout.dataset.gallery)
    return findings, HoldoutCheck(
        templates=template_count,
        in_real_set=template_count - len(holdout.gallery),
        failed=len(holdout.dataset) - template_count,
        distances=Distribution.from_histogram(nearest.impostor_histogram),
        matches=int((findings.reasons == Reason.IN_HOLDOUT).sum()),
    )
