"""Matches a real set against itself, and derives the thresholds from its impostor pairs."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb, log

import numpy as np

from irisfast.auditing.identities.grouping import (
    NEIGHBOUR_COUNT,
    create_audit_matcher,
    find_confirmed_links,
    group_by_eye,
)
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.matcher import Matcher
from irisfast.matching.peak_test import confirm_pairs
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.groups import label_components, list_cyclic_pairs, renumber_groups, sample_stratified
from irisfast.metrics.impostor_tail import (
    CHANCE_LINKS,
    ImpostorTailModel,
    compute_gumbel_span,
    create_default_tail,
    estimate_tail_from_rotations,
    fit_tail,
)
from irisfast.metrics.label_checks import SuspectLabels, list_suspect_labels, measure_label_agreement
from irisfast.metrics.selection import find_first_copies, select_templates
from irisfast.metrics.verification import Distribution, Verification
from irisfast.runtime.arrays import to_host

FALSE_ALARM = 0.01  # the probability that a whole audit flags any impostor
RELEASE_RATE = 0.01  # the fraction of impostor images that fall inside the release threshold
MIN_EYE_COUNT = 15
# Different captures of one eye reach this distance, so a lower leak threshold finds only copies.
MIN_LEAK_THRESHOLD = 0.2

# A real label is regrouped only on stronger evidence than a synthetic one. Regrouping the poor captures of
# one eye would hide the low sensitivity that they show.
MIN_DIRECTORY_SIZE = 8
MIN_DIRECTORY_MISMATCH_RATE = 0.75

ROBUST_QUANTILE = 0.25  # of nearest distances; label errors do not reach it, and 20 eyes determine it
NEAREST_SCALE_RATIO = 0.75  # of the fitted scale, whose overestimate would lower the release threshold
BOOTSTRAP_IMAGE_COUNT = 192
BOOTSTRAP_RESAMPLE_COUNT = 100


@dataclass(frozen=True)
class Thresholds:
    """The part of a calibration that checking an image needs. A training run stores it."""

    tail: ImpostorTailModel
    release_threshold: float  # 1% of impostor images are this close to the real set
    is_calibrated: bool  # if False, the thresholds are estimates that can show a leak but not its absence

    def compute_variant_offset(self, variant_count: float) -> float:
        """Return how much closer an impostor's nearest distance is when it has `variant_count` probes."""
        return NEAREST_SCALE_RATIO * self.tail.scale * log(variant_count)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    matcher: Matcher
    gallery: Gallery  # the real set, in which byte-identical files of one identity count once
    template_indices: np.ndarray  # int64 (N,): the index of each template in the whole real set
    eyes: np.ndarray  # int64 (N,): the eye of each template, with suspect labels merged
    is_estimated: bool  # whether some eyes were found by matching, because labels are missing or wrong
    scores: Verification
    nearest_impostor_distances: np.ndarray  # float32, one for each template that has a scored impostor
    suspect_labels: list[SuspectLabels]
    tail: ImpostorTailModel

    @cached_property
    def eye_count(self) -> int:
        return len(np.unique(self.eyes))

    @cached_property
    def thresholds(self) -> Thresholds:
        is_calibrated = self.tail.fitted and self.eye_count >= MIN_EYE_COUNT
        release_threshold = self.compute_leak_threshold(1, RELEASE_RATE)
        if is_calibrated and len(self.nearest_impostor_distances):
            quantile = estimate_nearest_quantile(
                self.nearest_impostor_distances, self.tail.scale, RELEASE_RATE
            )
            release_threshold = max(release_threshold, quantile)
        return Thresholds(self.tail, release_threshold, is_calibrated)

    def compute_leak_threshold(self, probe_count: int, false_alarm: float = FALSE_ALARM) -> float:
        """Return the distance that any of `probe_count` impostors reaches with probability `false_alarm`."""
        return self.tail.compute_threshold(probe_count * len(self.gallery), false_alarm)

    def find_matched_templates(self, is_candidate: np.ndarray) -> np.ndarray:
        """Return the candidates that match the next capture of their eye, as indices in the real set."""
        pairs = list_cyclic_pairs(self.eyes)
        pairs = pairs[is_candidate[self.template_indices[pairs[:, 0]]]]
        matcher = self.matcher.to_local()
        distances = matcher.match_pairs(self.gallery, self.gallery, pairs)["distance"]
        threshold = self.compute_leak_threshold(len(self.gallery))
        is_match = confirm_pairs(self.gallery, self.gallery, pairs, distances, threshold, matcher)
        return self.template_indices[pairs[is_match, 0]]

    def bootstrap_threshold_errors(self, pair_count: int, false_alarm: float) -> tuple[float, float]:
        """Return how far the 95% interval of a leak threshold extends below and above it."""
        thresholds = [tail.compute_threshold(pair_count, false_alarm) for tail in self._bootstrap_tails]
        sampled_eye_count = min(self.eye_count, BOOTSTRAP_IMAGE_COUNT)
        quantiles = np.quantile(thresholds, [0.025, 0.5, 0.975])
        low, median, high = quantiles * np.sqrt(sampled_eye_count / self.eye_count)
        return float(median - low), float(high - median)

    @cached_property
    def _bootstrap_tails(self) -> list[ImpostorTailModel]:
        """Tails fitted to resamples of the eyes, on a sample of the images."""
        indices = sample_stratified(self.eyes, BOOTSTRAP_IMAGE_COUNT)
        sample = self.gallery.take(indices)
        eyes = renumber_groups(self.eyes[indices])
        eye_count = int(eyes.max()) + 1
        rows, columns = np.nonzero(eyes[:, None] < eyes)
        distances = to_host(self.matcher.to_local().compute_matrix(sample, sample))[rows, columns]
        probabilities = np.full(eye_count, 1 / eye_count)
        resamples = np.random.default_rng(0).multinomial(eye_count, probabilities, BOOTSTRAP_RESAMPLE_COUNT)
        weights = (counts[eyes[rows]] * counts[eyes[columns]] for counts in resamples)
        return [fit_tail(Distribution.of(distances, each), comb(eye_count, 2), self.tail) for each in weights]


def calibrate(real: Gallery, matcher: Matcher | None = None) -> Calibration:
    """Match a real set against itself. Labels may be missing or wrong."""
    matcher = matcher or create_audit_matcher(real.shape)
    is_first_copy = find_first_copies(real, per_identity=True)
    real = _remove_directory_labels(select_templates(real, is_first_copy), matcher)
    labels = _complete_labels(real, matcher)
    spec = ReductionSpec(k=NEIGHBOUR_COUNT, histograms=True, impostors_only=True)
    neighbours = matcher.reduce_pairs(real, None, spec, (labels, labels), "real against real")
    scores = Verification.from_histograms(neighbours.genuine_histogram, neighbours.impostor_histogram)
    fallback = estimate_tail_from_rotations(real, matcher.create_config(real, real))
    tail = fit_tail(scores.impostor, comb(int(labels.max(initial=-1)) + 1, 2), fallback)

    links = find_confirmed_links(
        real, matcher, neighbours, tail.compute_threshold(scores.impostor_pairs, CHANCE_LINKS)
    )
    components = label_components(len(labels), labels[links["first"]], labels[links["second"]])
    eyes = renumber_groups(components[labels])
    impostor_distances = np.where(eyes[neighbours.index] != eyes[:, None], neighbours.distance, np.nan)
    nearest_distances = np.fmin.reduce(impostor_distances, axis=1)
    # An eye that has several labels, as in a union of capture sessions, can fill its neighbour lists.
    saturated = np.flatnonzero(np.isnan(nearest_distances) & (neighbours.index[:, -1] >= 0))
    if len(saturated):
        spec = ReductionSpec(k=1, impostors_only=True)
        nearest = matcher.reduce_pairs(
            real.take(saturated), real, spec, (eyes[saturated], eyes), "nearest impostors"
        )
        nearest_distances[saturated] = nearest.distance[:, 0]
    return Calibration(
        matcher=matcher,
        gallery=real,
        template_indices=np.flatnonzero(is_first_copy),
        eyes=eyes,
        is_estimated=None in real.identities,
        scores=scores,
        nearest_impostor_distances=nearest_distances[np.isfinite(nearest_distances)],
        suspect_labels=list_suspect_labels(real, links),
        tail=tail,
    )


def estimate_nearest_quantile(nearest_distances: np.ndarray, tail_scale: float, rate: float) -> float:
    """Extrapolate a low quantile of nearest distances, which a small set could not resolve directly."""
    span = compute_gumbel_span(ROBUST_QUANTILE, rate) * NEAREST_SCALE_RATIO * tail_scale
    return float(np.quantile(nearest_distances, ROBUST_QUANTILE)) - span


def _remove_directory_labels(real: Gallery, matcher: Matcher) -> Gallery:
    """Return `real` without the labels that hold many eyes, such as train/ and test/."""
    tail = create_default_tail(real, matcher.create_config(real, real))
    agreement = measure_label_agreement(real, matcher, tail)
    directories = np.flatnonzero(agreement.find_contradicted(MIN_DIRECTORY_SIZE, MIN_DIRECTORY_MISMATCH_RATE))
    identities = np.array(real.identities, object)
    identities[np.isin(real.labels(), directories)] = None
    return replace(real, identities=identities.tolist())


def _complete_labels(real: Gallery, matcher: Matcher) -> np.ndarray:
    """Return a label for each template. An unlabelled one takes the label of its group."""
    labels = real.labels().astype(np.int64)
    is_labelled = labels >= 0
    if is_labelled.all():
        return labels
    # Captures are upright, so the default shifts find them. A rotated copy is merged like a suspect label.
    grouping = group_by_eye(real, replace(matcher, shifts=None, mirror=False), title="grouping the real set")
    group_labels = int(labels.max()) + 1 + np.arange(grouping.eyes)
    group_labels[grouping.groups[is_labelled]] = labels[is_labelled]
    return renumber_groups(np.where(is_labelled, labels, group_labels[grouping.groups]))
