"""A model of the lower tail of impostor distances, for rates below what a set can measure.

A pair's distance is the minimum over hundreds of alignments, so its lower tail is about exponential. The
model passes through two quantiles, which label errors and leaks are too few or too distant to move. Measured
tails fall slightly faster than the model, so its thresholds err towards fewer false alarms.
"""

from dataclasses import dataclass
from math import exp, log, log1p

import numpy as np

from irisfast.encoding.presets import PRESETS
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.config import MatchConfig
from irisfast.matching.peak_test import estimate_rotation_deviation
from irisfast.metrics.verification import BIN_EDGES, Distribution

ANCHOR_RATE = 0.01
CHANCE_LINKS = 0.01  # the expected number of impostor pairs of a set that are taken for one eye
MIN_EYE_PAIRS = 100  # fewer pairs of different eyes give no fit
MIN_PAIRS_PER_QUANTILE = 10
OUTLIER_SCALES = 4.0  # the fit excludes pairs this far below the anchor, and with them 2% of the true tail
MAX_REFITS = 4
MAX_GENUINE_DISTANCE = 0.33  # most impostor pairs lie above this, unless the codes are very short

MIN_RELATIVE_SCALE = 0.05  # of 0.5 − median; independent bits give 0.07, and eyes 0.08 to 0.12
MAX_SCALE_RATIO = 1.25  # to the scale between the quartiles, which a true tail does not exceed

# Without impostors to measure, the anchor and the scale follow from the deviation of single alignments.
_ANCHOR_DEVIATIONS = 4.1
_SCALE_DEVIATIONS = 0.3
_SAMPLED_PAIR_COUNT = 16
_UPRIGHT_WIDENING = 1.3  # upright impostors spread wider than that estimate: 1.15 times with `osiris`


@dataclass(frozen=True)
class ImpostorTailModel:
    """P(distance ≤ t) = 1% × exp((t − anchor) / scale), for t up to the anchor."""

    anchor: float
    scale: float
    fitted: bool = True  # False if it was not fitted to impostor distances

    def compute_rate(self, threshold: float) -> float:
        """Return the fraction of impostor pairs at or below `threshold`."""
        return exp(min(log(ANCHOR_RATE) + (threshold - self.anchor) / self.scale, 0))

    def compute_threshold(self, pair_count: float, expected_count: float) -> float:
        """Return the distance that `expected_count` of `pair_count` impostor pairs reach.

        That count bounds the probability that any pair reaches it, however the pairs depend on each other.
        """
        rate = min(expected_count / max(pair_count, 1), ANCHOR_RATE)
        return max(self.anchor + self.scale * log(rate / ANCHOR_RATE), 0.0)


def create_default_tail(gallery: Gallery, comparison: MatchConfig) -> ImpostorTailModel:
    """Return a conservative tail of real impostors under this gallery's encoder, without a real set."""
    if gallery.encoder in [PRESETS[name].fingerprint for name in ("default", "open-iris")]:
        # IIT Delhi has the anchor 0.408 and the scale 0.0063.
        return ImpostorTailModel(anchor=0.39, scale=0.008, fitted=False)
    estimate = estimate_tail_from_rotations(gallery, comparison)
    anchor = 0.5 - _UPRIGHT_WIDENING * (0.5 - estimate.anchor)
    return ImpostorTailModel(anchor, _UPRIGHT_WIDENING * estimate.scale, fitted=False)


def estimate_tail_from_rotations(gallery: Gallery, comparison: MatchConfig) -> ImpostorTailModel:
    """Return a conservative tail from a few misaligned pairs, which score like impostors even for one eye."""
    deviation = (2 * comparison.shape.size) ** -0.5  # that of independent bits
    if len(gallery):
        pairs = np.random.default_rng(0).integers([len(gallery)] * 2, size=(_SAMPLED_PAIR_COUNT, 2))
        deviations = estimate_rotation_deviation(gallery, gallery, pairs, comparison)
        deviation = max(deviation, float(np.median(deviations)))
    anchor = 0.5 - _ANCHOR_DEVIATIONS * deviation
    return ImpostorTailModel(anchor, _SCALE_DEVIATIONS * deviation, fitted=False)


def fit_tail(
    distances: Distribution, eye_pair_count: float, fallback: ImpostorTailModel, few_eyes: bool = False
) -> ImpostorTailModel:
    """Fit the tail of the impostors among `distances`, or return `fallback` if they are too few.

    The distances come from `eye_pair_count` pairs of eyes. Most are assumed to be impostor pairs, wherever
    they lie. With `few_eyes`, any fraction of them may be genuine.
    """
    lower_bound = -1.0
    if few_eyes:
        lower_bound = min(MAX_GENUINE_DISTANCE, fallback.anchor - OUTLIER_SCALES * fallback.scale)
    impostors = _TruncatedDistribution(distances, lower_bound)
    eye_pair_count = min(eye_pair_count, impostors.pair_count)
    if eye_pair_count < MIN_EYE_PAIRS:
        return fallback
    lower, median, upper = (impostors.compute_quantile(rate) for rate in (0.25, 0.5, 0.75))
    if lower - lower_bound < upper - lower:  # These are the upper tail of one eye's genuine distances.
        return fallback
    min_scale = max(MIN_RELATIVE_SCALE * (0.5 - median), BIN_EDGES[1])
    central_scale = max(impostors.estimate_scale(0.75, 0.25), min_scale)

    # The fit starts from the quartiles and moves outwards, so that outliers cannot move the outlier bound.
    min_rate = max(ANCHOR_RATE, MIN_PAIRS_PER_QUANTILE / eye_pair_count)
    tail = ImpostorTailModel(lower - central_scale * compute_gumbel_span(0.25, ANCHOR_RATE), central_scale)
    for _ in range(MAX_REFITS):
        outlier_bound = tail.anchor - OUTLIER_SCALES * tail.scale
        impostors = _TruncatedDistribution(distances, max(lower_bound, outlier_bound))
        scale = impostors.estimate_scale(min(10 * min_rate, 0.5), min_rate)
        scale = min(max(scale, min_scale), MAX_SCALE_RATIO * central_scale)
        anchor = impostors.compute_quantile(min_rate) - scale * compute_gumbel_span(min_rate, ANCHOR_RATE)
        if tail == ImpostorTailModel(anchor, scale):
            break
        tail = ImpostorTailModel(anchor, scale)
    return tail


def compute_gumbel_span(upper_rate: float, lower_rate: float) -> float:
    """Return the distance between two quantiles of F(t) = 1 − exp(−exp(t / scale + c)), in scales."""
    return log(log1p(-upper_rate) / log1p(-lower_rate))


class _TruncatedDistribution:
    """The distances above `lower_bound`."""

    def __init__(self, distances: Distribution, lower_bound: float) -> None:
        self._cumulative = distances.cumulative
        self._excluded_count = 0
        if lower_bound >= 0:
            self._excluded_count = self._cumulative[np.searchsorted(BIN_EDGES, lower_bound, "right") - 1]
        self.pair_count = float(self._cumulative[-1] - self._excluded_count)

    def compute_quantile(self, rate: float) -> float:
        rank = self._cumulative.dtype.type(np.ceil(self._excluded_count + rate * self.pair_count))
        return float(BIN_EDGES[np.searchsorted(self._cumulative, rank)])

    def estimate_scale(self, upper_rate: float, lower_rate: float) -> float:
        span = self.compute_quantile(upper_rate) - self.compute_quantile(lower_rate)
        return span / compute_gumbel_span(upper_rate, lower_rate)
