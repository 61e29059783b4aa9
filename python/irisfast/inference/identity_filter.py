"""Keeps an identity only if its samples match each other, and none matches an identity kept earlier."""

from dataclasses import replace

import numpy as np

from irisfast.inference.acceptance import KEPT, DropReason, create_drop_reasons
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.matcher import Matcher
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.impostor_tail import CHANCE_LINKS, ImpostorTailModel
from irisfast.runtime.arrays import to_host

MIN_SAMPLE_HAMMING_DISTANCE = 0.05  # two samples that are closer than this are near copies


class IdentityFilter:
    """The identity filter for a set of `image_count` images, with `sample_count` per identity.

    `tail` models the impostor distances of the real set. In every gallery that is passed to a method, the
    samples of one identity are consecutive.
    """

    def __init__(
        self, matcher: Matcher, tail: ImpostorTailModel, image_count: int, sample_count: int
    ) -> None:
        self.link_threshold = tail.compute_threshold(image_count * (image_count - 1) / 2, CHANCE_LINKS)
        self._matcher = matcher
        self._sample_count = sample_count
        self._kept_templates: Gallery | None = None

    def filter_identities(self, templates: Gallery) -> np.ndarray:
        """Return the DropReason of each identity, and add the kept ones to the filter."""
        reasons = self._check_consistency(templates)
        consistent_rows = np.flatnonzero(reasons == KEPT)
        if len(consistent_rows):
            is_unique = self._find_unique(self._take_identities(templates, consistent_rows))
            reasons[consistent_rows[~is_unique]] = DropReason.DUPLICATE
            self.add_templates(self._take_identities(templates, np.flatnonzero(reasons == KEPT)))
        return reasons

    def add_templates(self, templates: Gallery) -> None:
        """Add identities without checking them."""
        if len(templates):
            added = replace(templates, attributes={})
            kept = self._kept_templates
            self._kept_templates = added if kept is None else Gallery.concatenate([kept, added])

    def _take_identities(self, templates: Gallery, identity_rows: np.ndarray) -> Gallery:
        indices = identity_rows[:, None] * self._sample_count + np.arange(self._sample_count)
        return templates.take(indices.ravel())

    def _check_consistency(self, templates: Gallery) -> np.ndarray:
        """Compare each identity's samples as users do: unmirrored, and within the default rotation range."""
        identity_count = len(templates) // self._sample_count
        reasons = create_drop_reasons(identity_count)
        if self._sample_count > 1:
            sample_pairs = np.column_stack(np.triu_indices(self._sample_count, 1))
            first_indices = self._sample_count * np.arange(identity_count)
            pairs = (first_indices[:, None, None] + sample_pairs).reshape(-1, 2)
            normalized, hamming = (
                replace(self._matcher, score=score, shifts=None, mirror=False)
                .match_pairs(templates, templates, pairs)["distance"]
                .reshape(identity_count, -1)
                for score in (self._matcher.score, "hamming")
            )
            reasons[(hamming < MIN_SAMPLE_HAMMING_DISTANCE).any(axis=1)] = DropReason.NEAR_COPIES
            reasons[~(normalized <= self.link_threshold).all(axis=1)] = DropReason.INCONSISTENT
        return reasons

    def _find_unique(self, candidates: Gallery) -> np.ndarray:
        """Return bool (identities,): whether it matches no kept identity and no earlier unique candidate."""
        sample_count = self._sample_count
        identity_count = len(candidates) // sample_count
        is_unique = np.ones(identity_count, bool)
        if self._kept_templates is not None:
            nearest_distances = self._matcher.reduce_pairs(
                candidates, self._kept_templates, ReductionSpec(k=1)
            ).distance
            is_unique[np.flatnonzero(nearest_distances <= self.link_threshold) // sample_count] = False
        is_match = to_host(self._matcher.compute_matrix(candidates, candidates)) <= self.link_threshold
        is_linked = is_match.reshape(identity_count, sample_count, identity_count, -1).max(axis=(1, 3))
        for row in np.flatnonzero(np.tril(is_linked, -1).any(axis=1)):
            is_unique[row] &= not (is_linked[row, :row] & is_unique[:row]).any()
        return is_unique
