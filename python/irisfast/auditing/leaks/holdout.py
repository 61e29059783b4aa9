"""The holdout: real eyes that the generator never saw, which serve as a negative control."""

from dataclasses import dataclass

import numpy as np

from irisfast.auditing.calibration.copying import NearestDistances
from irisfast.auditing.calibration.real_set import Calibration
from irisfast.auditing.datasets import AuditDataset
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.peak_test import find_confirmed_matches
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.label_checks import measure_label_agreement
from irisfast.metrics.selection import select_templates
from irisfast.metrics.verification import Distribution


@dataclass(frozen=True, eq=False)
class Holdout:
    dataset: AuditDataset
    gallery: Gallery  # without the eyes that are in the real set too
    nearest: NearestDistances


@dataclass(frozen=True)
class HoldoutCheck:
    """The result of matching a synthetic set against the holdout. No image should match."""

    templates: int
    in_real_set: int  # templates that are excluded because they match the real set
    failed: int  # inputs that gave no template
    distances: Distribution
    matches: int  # otherwise clean images within the leak threshold


def prepare_holdout(dataset: AuditDataset, calibration: Calibration) -> Holdout:
    """Match the holdout against the real set, and exclude the eyes that are in both."""
    gallery = dataset.gallery
    real = calibration.gallery
    matcher = calibration.matcher
    nearest = matcher.reduce_pairs(
        gallery, real, ReductionSpec(k=1, histograms=True), progress_label="holdout against real"
    )
    is_seen = find_confirmed_matches(
        gallery, real, nearest, calibration.compute_leak_threshold(len(gallery)), matcher
    )
    labels = gallery.labels()
    is_contradicted = measure_label_agreement(gallery, matcher, calibration.tail).find_contradicted()
    is_labelled = (labels >= 0) & ~np.isin(labels, np.flatnonzero(is_contradicted))
    is_unseen = ~is_seen & ~np.isin(labels, labels[is_seen & is_labelled])
    # Unlabelled eyes are assumed to have as many images each as the real ones.
    unlabelled_eye_count = (is_unseen & ~is_labelled).sum() * calibration.eye_count / max(len(real), 1)
    eye_count = len(np.unique(labels[is_unseen & is_labelled])) + float(unlabelled_eye_count)
    distances = nearest.distance[is_unseen & (nearest.index[:, 0] >= 0), 0]
    all_pairs = Distribution.from_histogram(nearest.impostor_histogram)
    return Holdout(
        dataset, select_templates(gallery, is_unseen), NearestDistances(distances, eye_count, all_pairs)
    )
