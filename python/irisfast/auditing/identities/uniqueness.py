"""The number of distinct identities in a synthetic set, and the consistency of each."""

from dataclasses import dataclass
from math import comb, log, log1p, sqrt

import numpy as np

from irisfast.auditing.calibration.real_set import MIN_EYE_COUNT, Calibration
from irisfast.auditing.identities.grouping import group_by_eye
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.matcher import Matcher
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.groups import (
    list_cyclic_pairs,
    list_duplicate_groups,
    renumber_groups,
    sample_stratified,
)
from irisfast.metrics.impostor_tail import ImpostorTailModel, create_default_tail
from irisfast.metrics.label_checks import MIN_LABEL_SIZE, measure_label_agreement
from irisfast.metrics.verification import Distribution, Verification

CONSISTENCY_QUANTILE = 0.99  # of real genuine distances, which bounds a consistent identity's mean distance
CAPACITY_THRESHOLD = 0.35  # fixed, so that the capacities of different sets are comparable
MAX_DIVERSITY_EYES = 400


@dataclass(frozen=True)
class Diversity:
    """Statistics of a set's impostor pairs. Each is NaN if the set has too few eyes."""

    degrees_of_freedom: float
    capacity: float  # the number of identities at which a chance match has probability 1/2


@dataclass(frozen=True, eq=False, repr=False)
class Uniqueness:
    """The identities of a synthetic set. A unit is a labelled identity, or an image that has none."""

    labelled: bool  # whether any label was accepted as an identity
    units: np.ndarray  # int64 (N,): the unit of each template
    groups: np.ndarray  # int64 (N,): the eye of each template, by matching alone
    unit_groups: np.ndarray  # int64 (units,): the eye that most of a unit's templates show
    consistency: np.ndarray  # (units,): the mean distance between a unit's samples; NaN for one sample
    consistency_limit: float  # the highest mean distance of a consistent unit
    threshold: float  # two images at or below this distance are one eye
    scores: Verification  # the genuine and impostor distances within the set
    variety: Diversity  # the statistics of its impostor pairs
    contradicted_labels: frozenset[str]  # labels that hold several eyes, and are not used as identities
    directory_labels: frozenset[str]  # those of them that have enough samples to rule out poor captures

    @property
    def claimed(self) -> int:
        """The number of units."""
        return len(self.unit_groups)

    @property
    def distinct(self) -> int:
        """The number of distinct identities."""
        return len(np.unique(self.unit_groups))

    @property
    def duplicate_groups(self) -> list[np.ndarray]:
        """The units of each eye that more than one unit shows."""
        return list_duplicate_groups(self.unit_groups)

    @property
    def inconsistent(self) -> int:
        """The number of units whose mean distance exceeds `consistency_limit`."""
        return int((self.consistency > self.consistency_limit).sum())

    def __repr__(self) -> str:
        return (
            f"Uniqueness(claimed={self.claimed}, distinct={self.distinct}, inconsistent={self.inconsistent})"
        )


def measure_uniqueness(gallery: Gallery, matcher: Matcher, calibration: Calibration | None) -> Uniqueness:
    if calibration is not None and calibration.thresholds.is_calibrated:
        real_tail = calibration.thresholds.tail
    else:
        real_tail = create_default_tail(gallery, matcher.create_config(gallery, gallery))
    grouping = group_by_eye(gallery, matcher, title="synthetic against synthetic", real_tail=real_tail)

    agreement = measure_label_agreement(gallery, matcher, real_tail)
    is_contradicted = agreement.find_contradicted()
    if agreement.is_set_contradicted:
        is_contradicted |= agreement.mismatch_counts > 0
    is_directory = is_contradicted & (agreement.pair_counts >= MIN_LABEL_SIZE)
    label_names = np.array(
        list(dict.fromkeys(name for name in gallery.identities if name is not None)), object
    )
    labels = gallery.labels()
    has_identity = (labels >= 0) & ~np.isin(labels, np.flatnonzero(is_contradicted))
    units = renumber_groups(np.where(has_identity, labels, len(label_names) + np.arange(len(labels))))
    unit_groups = _find_majority_groups(units, grouping.groups)

    scores = grouping.scores
    if not has_identity.any():
        scores = Verification(Distribution.of(np.empty(0)), scores.genuine + scores.impostor)
    duplicate_pair_count = sum(comb(size, 2) for size in np.bincount(unit_groups).tolist())
    duplicate_rate = duplicate_pair_count / max(comb(len(unit_groups), 2), 1)
    consistency_limit = grouping.threshold
    if calibration is not None and calibration.scores.genuine_pairs:
        consistency_limit = min(consistency_limit, calibration.scores.genuine.quantile(CONSISTENCY_QUANTILE))
    return Uniqueness(
        labelled=bool(has_identity.any()),
        units=units,
        groups=grouping.groups,
        unit_groups=unit_groups,
        consistency=_measure_consistency(gallery, units, matcher),
        consistency_limit=consistency_limit,
        threshold=grouping.threshold,
        scores=scores,
        variety=measure_diversity(gallery, grouping.groups, grouping.tail, matcher, duplicate_rate),
        contradicted_labels=frozenset(label_names[is_contradicted]),
        directory_labels=frozenset(label_names[is_directory]),
    )


def measure_diversity(
    gallery: Gallery, eyes: np.ndarray, tail: ImpostorTailModel, matcher: Matcher, duplicate_rate: float = 0.0
) -> Diversity:
    """Measure a set's impostor pairs. `duplicate_rate` is the fraction of identity pairs that are one eye."""
    sample = gallery.take(sample_stratified(eyes, MAX_DIVERSITY_EYES, max_per_group=1))
    if len(sample) < MIN_EYE_COUNT:
        return Diversity(np.nan, compute_capacity(duplicate_rate))
    unrotated = Matcher("hamming", 0, execution=matcher.execution.to_local())
    impostors = Distribution.from_histogram(
        unrotated.reduce_pairs(sample, None, ReductionSpec(histograms=True)).impostor_histogram
    )
    # Daugman's N = p(1 − p) / σ² is the number of independent bits that would have this variance.
    degrees_of_freedom = np.nan
    if impostors.deviation:
        degrees_of_freedom = impostors.mean * (1 - impostors.mean) / impostors.deviation**2
    return Diversity(
        degrees_of_freedom, compute_capacity(tail.compute_rate(CAPACITY_THRESHOLD) + duplicate_rate)
    )


def compute_capacity(match_rate: float) -> float:
    """Return the G at which 1 − (1 − match_rate)^(G(G − 1)/2) is 1/2."""
    if not 0 < match_rate < 1:
        return 1.0 if match_rate >= 1 else np.nan
    return 0.5 + sqrt(0.25 + 2 * log(0.5) / log1p(-match_rate))


def _find_majority_groups(units: np.ndarray, groups: np.ndarray) -> np.ndarray:
    keys, counts = np.unique(units * len(groups) + groups, return_counts=True)
    key_units, key_groups = np.divmod(keys[np.argsort(-counts, kind="stable")], max(len(groups), 1))
    return key_groups[np.unique(key_units, return_index=True)[1]]


def _measure_consistency(gallery: Gallery, units: np.ndarray, matcher: Matcher) -> np.ndarray:
    """Return each unit's mean distance from one sample to the next, which takes one pair per image."""
    pairs = list_cyclic_pairs(units)
    distances = np.nan_to_num(matcher.to_local().match_pairs(gallery, gallery, pairs)["distance"], nan=0.5)
    pair_units = units[pairs[:, 0]]
    unit_count = int(units.max(initial=-1)) + 1
    with np.errstate(invalid="ignore"):
        return np.bincount(pair_units, distances, unit_count) / np.bincount(pair_units, minlength=unit_count)
