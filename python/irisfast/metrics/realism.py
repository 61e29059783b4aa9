"""Measures the similarity of two image sets from their features: FID, KID, precision and recall.

Every metric depends on the feature extractor, and all except KID on the sample counts, so report both too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from irisfast.errors import InputError

MANIFOLD_NEIGHBOUR_COUNT = 3  # The k of Kynkäänniemi et al., "Improved precision and recall metric" (2019).
PAIRS_PER_BLOCK = 1 << 22  # bounds the memory of a pairwise computation


class Embedder(Protocol):
    """A feature extractor. `irisfast.nn.extractors` has several implementations."""

    @property
    def name(self) -> str:
        """The name of the network and its weights in a report. It must not contain a path."""

    def __call__(self, images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Return float32 features (N, D) of N greyscale uint8 images (H, W), whose sizes may differ."""


@dataclass(frozen=True)
class Realism:
    """The realism metrics of one set. The fields are keys of an audit's report.json."""

    fid: float  # the Fréchet distance between the features of the two sets
    kid: float  # the kernel distance (squared MMD) between them
    precision: float  # the fraction of synthetic images inside the real manifold
    recall: float  # the fraction of real images inside the synthetic manifold
    synthetic_count: int  # the number of synthetic images that were measured
    real_count: int  # the number of real images that were measured


def compute_realism(synthetic: np.ndarray, real: np.ndarray) -> Realism:
    """Return all four metrics, from features (N, D) and (M, D)."""
    precision, recall = compute_precision_recall(synthetic, real)
    return Realism(
        compute_fid(synthetic, real),
        compute_kid(synthetic, real),
        precision,
        recall,
        len(synthetic),
        len(real),
    )


def compute_realism_floor(
    real: np.ndarray, identities: Sequence[str | None] | None = None, seed: int = 0
) -> Realism:
    """Return the metrics of a perfect generator, from one half of the real features against the other.

    No identity is in both halves, because a perfect generator shows new eyes.
    """
    labels = [None] * len(real) if identities is None else identities
    group_indices: dict[str | int, int] = {}
    groups = np.array(
        [group_indices.setdefault(label or row, len(group_indices)) for row, label in enumerate(labels)], int
    )
    is_first_half = np.random.default_rng(seed).permutation(len(group_indices))[groups] % 2 == 0
    return compute_realism(real[is_first_half], real[~is_first_half])


def compute_fid(synthetic: np.ndarray, real: np.ndarray) -> float:
    """Return the Fréchet distance of two fitted Gaussians: |m₁ − m₂|² + tr C₁ + tr C₂ − 2 tr (C₁C₂)^½."""
    x, y = _validate_features(synthetic, real, min_count=2)
    a = _factor_covariance(x)
    b = _factor_covariance(y)
    # With C₁ = AᵀA and C₂ = BᵀB, the roots of the eigenvalues of C₁C₂ are the singular values of ABᵀ.
    # Unlike a matrix square root, those stay exact when there are fewer samples than features.
    cross_trace = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    mean_distance = np.square(x.mean(axis=0) - y.mean(axis=0)).sum()
    return max(0.0, float(mean_distance + np.square(a).sum() + np.square(b).sum() - 2 * cross_trace))


def compute_kid(synthetic: np.ndarray, real: np.ndarray) -> float:
    """Return the unbiased squared MMD over all pairs, with k(x, y) = (x·y / D + 1)³. It can be negative."""
    x, y = _validate_features(synthetic, real, min_count=2)

    def sum_kernel(a: np.ndarray, b: np.ndarray) -> float:
        return sum(_apply_kernel(a[rows] @ b.T, a.shape[1]).sum() for rows in _iterate_blocks(len(a), len(b)))

    def compute_within_mean(a: np.ndarray) -> float:
        diagonal = _apply_kernel(np.square(a).sum(axis=1), a.shape[1]).sum()
        return (sum_kernel(a, a) - diagonal) / (len(a) * (len(a) - 1))

    return float(compute_within_mean(x) + compute_within_mean(y) - 2 * sum_kernel(x, y) / (len(x) * len(y)))


def compute_precision_recall(
    synthetic: np.ndarray, real: np.ndarray, k: int = MANIFOLD_NEIGHBOUR_COUNT
) -> tuple[float, float]:
    """Return the fraction of each set that lies inside the other's manifold.

    A manifold is the union of balls, each from a point to its `k`-th nearest neighbour.
    """
    x, y = _validate_features(synthetic, real, min_count=k + 1)
    x_radii = _compute_squared_radii(x, k)
    y_radii = _compute_squared_radii(y, k)
    is_in_real = np.zeros(len(x), bool)
    is_in_synthetic = np.zeros(len(y), bool)
    for rows, squared_distances in _iterate_squared_distances(x, y):
        is_in_real[rows] = (squared_distances <= y_radii).any(axis=1)
        is_in_synthetic |= (squared_distances <= x_radii[rows, None]).any(axis=0)
    return float(is_in_real.mean()), float(is_in_synthetic.mean())


def _validate_features(
    synthetic: np.ndarray, real: np.ndarray, min_count: int
) -> tuple[np.ndarray, np.ndarray]:
    x = np.asarray(synthetic, np.float64)
    y = np.asarray(real, np.float64)
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1]:
        raise InputError(f"features must be (N, D) and (M, D), not {x.shape} and {y.shape}")
    if min(len(x), len(y)) < min_count:
        raise InputError(
            f"this metric needs at least {min_count} images per set, not {len(x)} synthetic and {len(y)} real"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("features must be finite, but contain NaN or infinity")
    return x, y


def _factor_covariance(x: np.ndarray) -> np.ndarray:
    """Return a matrix A with at most D rows, such that AᵀA is the covariance of `x`."""
    centred = (x - x.mean(axis=0)) / np.sqrt(len(x) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(x) > x.shape[1] else centred


def _apply_kernel(products: np.ndarray, dimension_count: int) -> np.ndarray:
    base = products / dimension_count + 1
    return base * base * base


def _iterate_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    block_size = max(1, PAIRS_PER_BLOCK // column_count)
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


def _iterate_squared_distances(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    a_norms = np.square(a).sum(axis=1)
    b_norms = np.square(b).sum(axis=1)
    for rows in _iterate_blocks(len(a), len(b)):
        yield rows, a_norms[rows, None] + b_norms - 2 * (a[rows] @ b.T)


def _compute_squared_radii(a: np.ndarray, k: int) -> np.ndarray:
    """Return each point's squared distance to its `k`-th nearest neighbour. Rank 0 is the point itself."""
    return np.concatenate(
        [np.partition(block, k)[:, k].copy() for _, block in _iterate_squared_distances(a, a)]
    )
