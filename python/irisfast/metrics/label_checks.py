"""Checks of identity labels against matching: one eye under two labels, and many eyes under one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.matcher import Matcher
from irisfast.metrics.groups import list_cyclic_pairs
from irisfast.metrics.impostor_tail import ImpostorTailModel

LINK = np.dtype([("first", np.int64), ("second", np.int64), ("distance", np.float32)])

# A label is contradicted if it has this many samples, and this fraction of its pairs scores like impostors.
MIN_LABEL_SIZE = 4
MIN_LABEL_MISMATCH_RATE = 0.6
# All labels are contradicted likewise. Labels that merge left and right eyes give a rate above 0.5.
MIN_SET_PAIR_COUNT = 8
MIN_SET_MISMATCH_RATE = 0.4


class SuspectLabels(NamedTuple):
    """Two identities whose images match as one eye."""

    identity_a: str
    identity_b: str
    distance: float


@dataclass(frozen=True, eq=False)
class LabelAgreement:
    """The result of matching each template with one other template of its label. Arrays are per label."""

    pair_counts: np.ndarray
    mismatch_counts: np.ndarray  # pairs that are no closer than 1% of impostor pairs are

    @property
    def is_set_contradicted(self) -> bool:
        pair_count = self.pair_counts.sum()
        mismatch_count = self.mismatch_counts.sum()
        return bool(pair_count >= MIN_SET_PAIR_COUNT and mismatch_count > MIN_SET_MISMATCH_RATE * pair_count)

    def find_contradicted(
        self, min_size: int = MIN_LABEL_SIZE, min_mismatch_rate: float = MIN_LABEL_MISMATCH_RATE
    ) -> np.ndarray:
        """Return bool (labels,): whether a label's own pairs show that it holds several eyes."""
        return (self.pair_counts >= min_size) & (self.mismatch_counts > min_mismatch_rate * self.pair_counts)


def measure_label_agreement(gallery: Gallery, matcher: Matcher, tail: ImpostorTailModel) -> LabelAgreement:
    """Match as many genuine pairs as there are labelled templates. `matcher` has the normalized score."""
    labels = gallery.labels()
    label_count = int(labels.max(initial=-1)) + 1
    # Consecutive files of a directory that holds many eyes often show the same one.
    pairs = list_cyclic_pairs(labels, shuffle=True)
    distances = matcher.to_local().match_pairs(gallery, gallery, pairs)["distance"]
    pair_labels = labels[pairs[:, 0]]
    return LabelAgreement(
        np.bincount(pair_labels[np.isfinite(distances)], minlength=label_count),
        np.bincount(pair_labels[distances > tail.anchor], minlength=label_count),
    )


def create_links(pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return LINK records of (L, 2) `pairs`, nearest first."""
    links = np.empty(len(pairs), LINK)
    links["first"], links["second"] = pairs.T
    links["distance"] = distances
    return links[np.argsort(distances, kind="stable")]


def list_suspect_labels(gallery: Gallery, links: np.ndarray) -> list[SuspectLabels]:
    """Return each pair of different identities that `links` join, with its smallest distance."""
    distances: dict[tuple[str, str], float] = {}
    for first, second, distance in links.tolist():
        identity_a = gallery.identities[first]
        identity_b = gallery.identities[second]
        if identity_a is not None and identity_b is not None and identity_a != identity_b:
            distances.setdefault((min(identity_a, identity_b), max(identity_a, identity_b)), distance)
    return [SuspectLabels(*identities, distance) for identities, distance in distances.items()]
