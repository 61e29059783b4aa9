"""Distances and error rates of a matcher whose features are unit vectors."""

from collections.abc import Iterator

import numpy as np

from irisfast.metrics.verification import Distribution, Verification
from irisfast.runtime.arrays import Array

PAIRS_PER_BLOCK = 1 << 22


def compute_feature_distances(probes: Array, references: Array) -> Array:
    """Return (1 − cos) / 2 between unit vectors (N, D) and (M, D): 0 if equal, about 0.5 for impostors."""
    return ((1 - probes @ references.T) / 2).clip(0, 1)


def iterate_distance_blocks(
    probes: np.ndarray, references: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of row indices of `probes`, each with its distances to all `references`."""
    block_size = max(1, PAIRS_PER_BLOCK // max(len(references), 1))
    for start in range(0, len(probes), block_size):
        rows = np.arange(start, min(start + block_size, len(probes)))
        yield rows, compute_feature_distances(probes[rows], references)


def verify_features(features: np.ndarray, labels: np.ndarray) -> Verification:
    """Count the genuine and impostor distances of all pairs of `features` (N, D). Label −1 is unknown."""
    genuine = Distribution.of(np.empty(0))
    impostor = Distribution.of(np.empty(0))
    for rows, distances in iterate_distance_blocks(features, features):
        probe_labels = labels[rows, None]
        is_counted = (rows[:, None] < np.arange(len(labels))) & (probe_labels >= 0) & (labels >= 0)
        genuine += Distribution.of(distances[is_counted & (probe_labels == labels)])
        impostor += Distribution.of(distances[is_counted & (probe_labels != labels)])
    return Verification(genuine, impostor)
