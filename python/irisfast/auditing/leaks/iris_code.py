"""The iris-code detector: each probe against every real template, at every rotation and mirrored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irisfast.auditing.calibration.real_set import MIN_LEAK_THRESHOLD
from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.leaks.findings import Findings, Reason
from irisfast.auditing.leaks.variants import ProbeSet, Variant
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.config import MatchConfig
from irisfast.matching.matcher import Matcher, ReductionResult
from irisfast.matching.peak_test import confirm_pairs, count_usable_bits, normalize_distance
from irisfast.matching.reductions import ReductionSpec

COPY_HAMMING_DISTANCE = 0.1  # of a close copy, which a template must have enough bits to show


@dataclass(frozen=True, eq=False)
class RealTemplates:
    """The real set's templates, followed by those of further irises in its files, such as later frames."""

    gallery: Gallery
    rows: np.ndarray  # int64: the real row of each template
    variants: np.ndarray  # of Variant, or None for an image as given


def collect_real_templates(
    real: AuditDataset, probe_sets: Sequence[ProbeSet], matcher: Matcher
) -> RealTemplates:
    """Add `probe_sets` to the real templates, except where the template of the same file covers them."""
    galleries = [real.gallery]
    rows = [real.template_rows]
    variants: list[Variant | None] = [None] * len(real.gallery)
    for probe_set in probe_sets:
        indices = np.flatnonzero(np.isin(probe_set.rows, real.template_rows))
        pairs = np.column_stack([indices, np.searchsorted(real.template_rows, probe_set.rows[indices])])
        distances = matcher.to_local().match_pairs(probe_set.gallery, real.gallery, pairs)["distance"]
        is_new = np.ones(len(probe_set.rows), bool)
        is_new[indices[distances <= MIN_LEAK_THRESHOLD]] = False
        galleries.append(probe_set.gallery.take(is_new))
        rows.append(probe_set.rows[is_new])
        variants += [probe_set.variant] * int(is_new.sum())
    gallery = Gallery.concatenate(galleries) if len(variants) > len(real.gallery) else real.gallery
    return RealTemplates(gallery, np.concatenate(rows), np.array(variants, object))


def has_enough_bits(gallery: Gallery, threshold: float, comparison: MatchConfig) -> np.ndarray:
    """Return bool (N,): whether a close copy of each template would be within `threshold`."""
    bit_counts = count_usable_bits(gallery)
    copy_distances = normalize_distance(COPY_HAMMING_DISTANCE, bit_counts, comparison)
    return (bit_counts >= comparison.min_bits) & (copy_distances <= threshold)


def count_probes(probe_set: ProbeSet, matcher: Matcher) -> float:
    """Return the size of a probe set, in probes that are searched as `matcher` searches."""
    is_searched_unmirrored = probe_set.variant is Variant.OTHER_MIRROR and matcher.mirror
    return len(probe_set.rows) / (2 if is_searched_unmirrored else 1)


def match_probe_set(
    findings: Findings,
    probe_set: ProbeSet,
    real_templates: RealTemplates,
    threshold: float,
    matcher: Matcher,
    nearest: ReductionResult | None = None,
) -> Findings:
    """Return `findings` with the matches of `probe_set`, where they are leaks or nearer than before.

    `nearest` is the result of the search, if it has been made already.
    """
    real = real_templates.gallery
    probes = probe_set.create_templates()
    is_mirrored = probe_set.variant is Variant.OTHER_MIRROR
    matcher = replace(matcher, mirror=False) if is_mirrored else matcher
    if nearest is None:
        nearest = matcher.reduce_pairs(
            probes, real, ReductionSpec(k=1), progress_label=f"{probe_set.variant} against real"
        )
    indices = np.flatnonzero(nearest.index[:, 0] >= 0)
    pairs = np.column_stack([indices, nearest.index[indices, 0]])
    is_clamped = nearest.distance[indices, 0] == 0
    pairs[is_clamped] = _break_ties(probes, real, pairs[is_clamped], matcher)
    matches = matcher.to_local().match_pairs(probes, real, pairs)
    matches["mirrored"] |= is_mirrored
    is_leak = confirm_pairs(probes, real, pairs, matches["distance"], threshold, matcher)

    # An image may have several probes. A leak ranks before any other match, and then the nearer one.
    rows = probe_set.rows[indices]
    ranks = matches["distance"] - is_leak
    earlier_ranks = np.nan_to_num(findings.matches["distance"], nan=np.inf) - (
        findings.reasons == Reason.MATCHED
    )
    order = np.argsort(ranks, kind="stable")
    best = order[np.unique(rows[order], return_index=True)[1]]
    best = best[ranks[best] < earlier_ranks[rows[best]]]
    rows = rows[best]

    real_indices = pairs[best, 1]
    variants = np.array([each or probe_set.variant for each in real_templates.variants[real_indices]], object)
    findings = findings.set_nearest(rows, real_templates.rows[real_indices], matches[best], variants)
    findings = findings.withhold(rows[matches["distance"][best] <= threshold], Reason.NO_PEAK)
    return findings.set_reason(rows[is_leak[best]], Reason.MATCHED)


def _break_ties(probes: Gallery, real: Gallery, pairs: np.ndarray, matcher: Matcher) -> np.ndarray:
    """Return the capture that each probe copies, among those whose normalized score is clamped to 0."""
    if not len(pairs):
        return pairs
    hamming = replace(matcher, score="hamming")
    nearest = hamming.reduce_pairs(
        probes.take(pairs[:, 0]), real, ReductionSpec(k=1), progress_label="finding the copied captures"
    )
    candidates = np.column_stack([pairs[:, 0], nearest.index[:, 0]])
    is_tied = matcher.to_local().match_pairs(probes, real, candidates)["distance"] == 0
    return np.where(is_tied[:, None], candidates, pairs)
