"""`evaluate`: verification error rates over all pairs of a labelled set."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import comb
from typing import Unpack

import numpy as np

from irisfast.encoding.pipeline import load_gallery
from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.labels import find_ambiguous_labels
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.gallery.gallery import Failure, Gallery
from irisfast.io.provenance import find_identical_files, require_templates
from irisfast.io.sources import SetSource
from irisfast.matching.config import MatchConfig, Shifts
from irisfast.matching.matcher import Matcher, Options, ReductionResult
from irisfast.matching.peak_test import confirm_pairs
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.impostor_tail import CHANCE_LINKS, create_default_tail
from irisfast.metrics.label_checks import (
    SuspectLabels,
    create_links,
    list_suspect_labels,
    measure_label_agreement,
)
from irisfast.metrics.selection import find_first_copies, select_templates
from irisfast.metrics.verification import Verification

MAX_MISMATCH_RATE = 0.1  # of genuine pairs that score like impostors; above it the labels are suspect
MAX_LISTED_LABELS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Verification):
    """Error rates over the distinct, labelled images that gave a template."""

    eer_with_failures: float  # a pair without a template or without a distance counts as not matched
    templates: int  # the number that were compared
    identities: int  # the number of identities among those templates
    unlabelled: int  # templates excluded because they have no identity
    copies: int  # templates excluded because their file is byte-identical to an earlier one
    identical_files: list[list[str]]  # the names in each group of byte-identical inputs
    failures: list[Failure]  # the inputs that gave no template
    comparison: MatchConfig  # how templates were compared
    encoder: str | None  # the encoder's fingerprint; None for codes of unknown origin
    segmenter: str | None  # None for the built-in one
    suspect_labels: list[SuspectLabels]  # pairs of identities whose images match as one eye
    contradicted_labels: list[str]  # identities whose images mostly do not match each other
    ambiguous_labels: list[list[str]]  # spellings, such as 007 and 7, that may be one subject
    genuine_mismatch_rate: float  # the fraction of genuine pairs that score like impostor pairs

    @property
    def failed(self) -> int:
        """The number of failures to enrol."""
        return len(self.failures)

    @property
    def label_warnings(self) -> list[str]:
        """The disagreements between labels and scores, each of which inflates the error rates."""
        warnings = []
        if self.genuine_mismatch_rate > MAX_MISMATCH_RATE or self.contradicted_labels:
            examples = f" Labels in which most pairs do: {_format_labels(self.contradicted_labels)}."
            warnings.append(
                f"The labels and the scores disagree: about {self.genuine_mismatch_rate:.1%} of the genuine "
                "pairs score like impostor pairs. A label may hold several eyes, such as a person's left "
                "and right, or the images may be of low quality." + examples * bool(self.contradicted_labels)
            )
        if self.suspect_labels:
            pairs = [f"{first} and {second}" for first, second, _ in self.suspect_labels]
            warnings.append(f"Suspect labels, whose images match as one eye: {_format_labels(pairs)}.")
        if self.ambiguous_labels:
            spellings = [" and ".join(group) for group in self.ambiguous_labels]
            warnings.append(
                f"These spellings count as different subjects: {_format_labels(spellings)}. "
                "Use one spelling if they are the same subject."
            )
        return warnings

    def __repr__(self) -> str:
        return (
            f"Evaluation(eer={self.eer:.3g}, d_prime={self.d_prime:.3g}, genuine_pairs={self.genuine_pairs}, "
            f"impostor_pairs={self.impostor_pairs}, failed={self.failed})"
        )


def evaluate(
    gallery: SetSource,
    shifts: Shifts = None,
    score: str = "hamming",
    **options: Unpack[Options],
) -> Evaluation:
    """Match each pair of a Gallery, or of anything that `encode` takes, once. The options are `search`'s.

    A template without an identity is in no pair, and byte-identical files count as one image. If the labels
    and the scores disagree, the result's `label_warnings` are logged.
    """
    matcher = Matcher.from_call(score, shifts, **options)
    evaluation = compute_evaluation(load_gallery(gallery, matcher.execution), matcher)
    for warning in evaluation.label_warnings:
        logger.warning("%s", escape_unprintable(warning))
    return evaluation


def compute_evaluation(gallery: Gallery, matcher: Matcher) -> Evaluation:
    """Return the result of `evaluate`, without logging its warnings."""
    comparison = matcher.create_config(gallery, gallery)
    require_templates(gallery)
    is_labelled = gallery.labels() >= 0
    selected = select_templates(gallery, find_first_copies(gallery, is_candidate=is_labelled))
    _check_identities(selected)

    labels = selected.labels()
    spec = ReductionSpec(k=1, histograms=True, impostors_only=True)
    result = matcher.reduce_pairs(selected, None, spec, (labels, labels))
    scores = Verification.from_histograms(result.genuine_histogram, result.impostor_histogram)
    genuine_count, impostor_count = _count_pairs([*selected.identities, *get_failure_identities(gallery)])
    normalized_matcher = replace(matcher.to_local(), score="normalized")
    tail = create_default_tail(selected, normalized_matcher.create_config(selected, selected))
    agreement = measure_label_agreement(selected, normalized_matcher, tail)
    label_names = list(dict.fromkeys(filter(None, selected.identities)))
    link_threshold = tail.compute_threshold(impostor_count, CHANCE_LINKS)
    suspect_labels = [
        *list_suspect_labels(gallery, _link_identical_files(gallery)),
        *_find_suspect_labels(selected, result, normalized_matcher, link_threshold),
    ]
    return Evaluation(
        scores.genuine,
        scores.impostor,
        eer_with_failures=scores.eer_with(
            genuine_count - scores.genuine_pairs, impostor_count - scores.impostor_pairs
        ),
        templates=len(selected),
        identities=int(labels.max()) + 1,
        unlabelled=int((~is_labelled).sum()),
        copies=int(is_labelled.sum()) - len(selected),
        identical_files=find_identical_files(gallery),
        failures=gallery.failures,
        comparison=comparison,
        encoder=gallery.encoder,
        segmenter=gallery.notes.get("segmenter"),
        # The dictionary keeps the smallest distance of each pair of identities.
        suspect_labels=sorted(
            {pair[:2]: pair for pair in reversed(suspect_labels)}.values(), key=lambda pair: pair.distance
        ),
        contradicted_labels=[label_names[label] for label in np.flatnonzero(agreement.find_contradicted())],
        ambiguous_labels=find_ambiguous_labels(label_names),
        genuine_mismatch_rate=float(agreement.mismatch_counts.sum() / max(agreement.pair_counts.sum(), 1)),
    )


def _link_identical_files(gallery: Gallery) -> np.ndarray:
    """Return LINK records from each file to its first byte-identical copy, which alone is matched."""
    digests = gallery.attributes.get("digest", np.empty(0, np.uint64))
    _, first_indices, groups = np.unique(digests, return_index=True, return_inverse=True)
    pairs = np.column_stack([first_indices[groups], np.arange(len(digests))])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return create_links(pairs, np.zeros(len(pairs)))


def _find_suspect_labels(
    gallery: Gallery, impostors: ReductionResult, matcher: Matcher, threshold: float
) -> list[SuspectLabels]:
    """Apply the audit's link test to each template's nearest impostor."""
    indices = np.flatnonzero(impostors.index[:, 0] >= 0)
    pairs = np.column_stack([indices, impostors.index[indices, 0]])
    distances = matcher.match_pairs(gallery, gallery, pairs)["distance"]
    is_link = confirm_pairs(gallery, gallery, pairs, distances, threshold, matcher)
    return list_suspect_labels(gallery, create_links(pairs[is_link], distances[is_link]))


def _format_labels(labels: list[str]) -> str:
    omitted_count = len(labels) - MAX_LISTED_LABELS
    return "; ".join(labels[:MAX_LISTED_LABELS]) + (
        f"; and {omitted_count:,} more" if omitted_count > 0 else ""
    )


def _count_pairs(identities: Iterable[str | None]) -> tuple[int, int]:
    """Return the numbers of genuine and of impostor pairs among images with these identities."""
    sample_counts = Counter(identity for identity in identities if identity is not None)
    genuine_count = sum(comb(count, 2) for count in sample_counts.values())
    return genuine_count, comb(sample_counts.total(), 2) - genuine_count


def _check_identities(gallery: Gallery) -> None:
    genuine_count, impostor_count = _count_pairs(gallery.identities)
    if genuine_count and impostor_count:
        return
    if not len(gallery):
        cause = "no template has an identity"
    elif not genuine_count:
        cause = "no identity has two different images, so there are no genuine pairs"
    else:
        cause = "all templates have one identity, so there are no impostor pairs"
    raise InputError(
        f"{cause}: give each eye a subdirectory, or label the images with a manifest's identity column or "
        "the identity pattern of `encode` (--identity)"
    )
