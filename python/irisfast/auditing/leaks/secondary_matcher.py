"""The copying test under a secondary matcher, which shares no filter or code with the iris code.

A deep matcher's impostor distances spread too widely for a threshold that none of millions of pairs reaches
by chance. It therefore flags no single image, and only names each image's nearest real one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from irisfast.auditing.calibration.copying import CopyingTest, NearestDistances, run_copying_test
from irisfast.auditing.calibration.real_set import Calibration
from irisfast.auditing.datasets import AuditDataset
from irisfast.errors import InputError
from irisfast.metrics.features import iterate_distance_blocks
from irisfast.metrics.impostor_tail import ANCHOR_RATE, compute_gumbel_span
from irisfast.metrics.verification import Distribution

_SCALE_RATE = 0.1  # with ANCHOR_RATE, the quantiles of the impostor pairs that give their tail's scale


class FeatureMatcher(Protocol):
    """A matcher that compares feature vectors, such as `irisfast.nn.matcher.DeepMatcher`."""

    @property
    def name(self) -> str:
        """Identifies the network and its weights in a report. It must not contain a path."""

    def embed(self, images: Sequence[np.ndarray], boundaries: Sequence[np.ndarray | None]) -> np.ndarray:
        """Return unit vectors (N, D) of eyes, or of strips, whose boundaries are None."""


@dataclass(frozen=True, eq=False, repr=False)
class SecondOpinion:
    matcher: str
    copying: CopyingTest | None  # None if the real set has too few eyes, or the synthetic one no template
    sensitivity: float | None  # the fraction of real images that have a mate within the last level
    nearest: list[tuple[str, str, float]]  # each synthetic image, its nearest real one, and their distance


@dataclass(frozen=True, eq=False)
class SecondaryEvaluator:
    """Extracts the real set's features once, for any number of synthetic sets."""

    matcher: FeatureMatcher
    real: AuditDataset
    calibration: Calibration

    def evaluate(self, synthetic: AuditDataset, eye_count: int) -> SecondOpinion:
        """`eye_count` is the number of distinct eyes in the synthetic set."""
        names = synthetic.gallery.names
        real_names = self.calibration.gallery.names
        if not names or not real_names:
            return SecondOpinion(self.matcher.name, None, None, [])
        indices = np.empty(len(names), np.int64)
        distances = np.empty(len(names), np.float32)
        all_pairs = Distribution.of(distances[:0])
        features = self._extract_features(synthetic, synthetic.template_rows)
        for rows, block in iterate_distance_blocks(features, self._real_features):
            indices[rows] = block.argmin(axis=1)
            distances[rows] = block.min(axis=1)
            all_pairs += Distribution.of(block)
        nearest = list(zip(names, (real_names[index] for index in indices), distances.tolist(), strict=True))
        if not self.calibration.thresholds.is_calibrated:
            return SecondOpinion(self.matcher.name, None, None, nearest)
        impostors, mate_distances = self._real_neighbours
        span = impostors.all_pairs.quantile(_SCALE_RATE) - impostors.all_pairs.quantile(ANCHOR_RATE)
        copying = run_copying_test(
            NearestDistances(distances, eye_count, all_pairs),
            impostors,
            self.calibration.eye_count,
            span / compute_gumbel_span(_SCALE_RATE, ANCHOR_RATE),
        )
        sensitivity = None
        if copying is not None and len(mate_distances):
            sensitivity = float(np.mean(mate_distances < copying.levels[-1].distance))
        return SecondOpinion(self.matcher.name, copying, sensitivity, nearest)

    @cached_property
    def _real_features(self) -> np.ndarray:
        return self._extract_features(self.real, self.real.template_rows[self.calibration.template_indices])

    @cached_property
    def _real_neighbours(self) -> tuple[NearestDistances, np.ndarray]:
        """Each real image's distance to its nearest impostor, and to its nearest mate."""
        eyes = self.calibration.eyes
        impostor_distances, mate_distances = np.empty((2, len(eyes)), np.float32)
        all_pairs = Distribution.of(impostor_distances[:0])
        for rows, block in iterate_distance_blocks(self._real_features, self._real_features):
            is_genuine = eyes[rows, None] == eyes
            all_pairs += Distribution.of(block[~is_genuine])
            block[np.arange(len(rows)), rows] = np.inf
            impostor_distances[rows] = block.min(axis=1, where=~is_genuine, initial=np.inf)
            mate_distances[rows] = block.min(axis=1, where=is_genuine, initial=np.inf)
        impostors = NearestDistances.within_one_set(impostor_distances, self.calibration.eye_count, all_pairs)
        return impostors, mate_distances[np.isfinite(mate_distances)]

    def _extract_features(self, dataset: AuditDataset, rows: np.ndarray) -> np.ndarray:
        def embed_block(block_rows: list[int], images: list[np.ndarray]) -> np.ndarray:
            boundaries = []
            for index, row in enumerate(block_rows):
                part, part_row = dataset.locate(row)
                boundaries.append(part.get_boundaries(part_row))
                if part.is_polar and (strip := dataset.read_image(row, unwrap=True)) is not None:
                    images[index] = strip
            return self.matcher.embed(images, boundaries)

        # The network has its own threads, so one thread feeds it.
        blocks = list(
            dataset.map_images(embed_block, rows, "extracting the secondary matcher's features", threads=1)
        )
        if sum(map(len, blocks)) < len(rows):
            raise InputError(
                "a second matcher needs the images of both sets, and some of them cannot be read"
            )
        return np.concatenate(blocks)
