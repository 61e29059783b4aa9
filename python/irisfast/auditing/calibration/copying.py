"""The copying test: whether too many synthetic images are closer to the real set than impostors are.

It detects partial copying that is spread over many images, none of which is a leak by itself.
"""

from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
from scipy.special import betaincinv

from irisfast.auditing.calibration.real_set import ROBUST_QUANTILE, estimate_nearest_quantile
from irisfast.metrics.verification import Distribution

# For each level, the fraction of impostors that defines it, and the factor by which another camera or the
# extrapolation may raise that fraction.
LEVELS = ((0.10, 1.5), (0.01, 2.0))
CONFIDENCE = 0.99
REFERENCE_ERROR_DEVIATIONS = 1.28  # of the impostors' own sampling error, which widens each limit
# The two sides are scaled to agree at the distance that this many real eyes reach by chance, per image. It
# is close enough to the nearest distance to describe its tail, and one copied eye hardly moves it.
SCALING_EYE_COUNT = 5
MAX_SCALING_RATE = 0.1


@dataclass(frozen=True)
class NearestDistances:
    """The distance from each image of a set to its nearest real eye."""

    distances: np.ndarray  # all finite
    eye_count: float  # the number of independent observations among them
    all_pairs: Distribution  # of the same images against the whole real set

    @classmethod
    def within_one_set(
        cls, distances: np.ndarray, eye_count: int, all_pairs: Distribution
    ) -> "NearestDistances":
        """Two eyes of one set are often each other's nearest, so they count as one observation."""
        return cls(distances, eye_count / 2, all_pairs)


@dataclass(frozen=True)
class CopyingLevel:
    expected: float  # the fraction of impostors within `distance`
    distance: float
    observed: float  # the fraction of synthetic images within `distance`
    limit: float
    passed: bool  # False if `observed` is significantly above `limit`


@dataclass(frozen=True)
class CopyingTest:
    against_holdout: bool  # if False, the impostors are real eyes, each against the other real eyes
    levels: tuple[CopyingLevel, ...]
    synthetic: Distribution  # nearest distances, on the impostors' scale
    impostors: Distribution

    @property
    def passed(self) -> bool:
        return all(level.passed for level in self.levels)


def run_copying_test(
    synthetic: NearestDistances,
    impostors: NearestDistances,
    real_eye_count: int,
    tail_scale: float,
    against_holdout: bool = False,
) -> CopyingTest | None:
    """Compare the two sides at each level, or return None if either has no distances."""
    if not len(synthetic.distances) or not len(impostors.distances):
        return None
    # Blur or another camera moves all of a set's distances. Copying moves only the nearest.
    scaling_rate = min(SCALING_EYE_COUNT / real_eye_count, MAX_SCALING_RATE)
    synthetic_depth = 0.5 - synthetic.all_pairs.quantile(scaling_rate)
    impostor_depth = 0.5 - impostors.all_pairs.quantile(scaling_rate)
    scale_factor = impostor_depth / synthetic_depth if min(synthetic_depth, impostor_depth) > 0 else 1
    distances = np.clip(0.5 - (0.5 - synthetic.distances) * scale_factor, 0, 1)

    # Every level is extrapolated from ROBUST_QUANTILE, and inherits that quantile's relative error.
    relative_error = sqrt((1 - ROBUST_QUANTILE) / (ROBUST_QUANTILE * max(impostors.eye_count, 1)))
    levels = []
    for expected_rate, tolerance in LEVELS:
        distance = estimate_nearest_quantile(impostors.distances, tail_scale, expected_rate)
        observed_rate = float((distances < distance).mean())
        limit = min(expected_rate * tolerance * exp(REFERENCE_ERROR_DEVIATIONS * relative_error), 1)
        passed = _compute_lower_bound(observed_rate, synthetic.eye_count) <= limit
        levels.append(CopyingLevel(expected_rate, distance, observed_rate, limit, passed))
    return CopyingTest(
        against_holdout, tuple(levels), Distribution.of(distances), Distribution.of(impostors.distances)
    )


def _compute_lower_bound(rate: float, count: float) -> float:
    """Return the Clopper–Pearson lower confidence bound on a rate from `count` independent observations."""
    return float(betaincinv(rate * count, (1 - rate) * count + 1, 1 - CONFIDENCE)) if rate * count else 0.0
