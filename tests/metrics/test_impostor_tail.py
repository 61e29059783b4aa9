import numpy as np
import pytest
from irisfast.metrics.impostor_tail import ImpostorTailModel, fit_tail
from irisfast.metrics.verification import Distribution
from scipy.stats import norm

DEVIATION = 0.022
ALIGNMENT_COUNT = 200
FALLBACK = ImpostorTailModel(0.41, 0.0066, fitted=False)


def sample_impostors(count, seed=0):
    """Return minima of independent normal scores, whose tail is known exactly."""
    quantiles = 1 - np.random.default_rng(seed).random(count) ** (1 / ALIGNMENT_COUNT)
    return 0.5 + DEVIATION * norm.ppf(quantiles)


def compute_true_rate(threshold):
    return ALIGNMENT_COUNT * norm.cdf((threshold - 0.5) / DEVIATION)


def fit_distances(*distances):
    all_distances = np.concatenate(distances)
    return fit_tail(Distribution.of(all_distances), len(all_distances), FALLBACK, few_eyes=True)


def test_fit_tail_on_many_pairs_gives_valid_and_tight_threshold():
    tail = fit_distances(sample_impostors(200_000))
    assert compute_true_rate(tail.anchor) == pytest.approx(0.01, rel=0.1)
    assert (
        compute_true_rate(tail.compute_threshold(1e6, 0.01))
        < 1e-8
        < compute_true_rate(tail.compute_threshold(1e6, 0.01) + 0.03)
    )
    assert tail.compute_rate(tail.compute_threshold(1e6, 0.01)) == pytest.approx(1e-8)


def test_fit_tail_on_twenty_eyes_keeps_mean_false_alarm_rate():
    thresholds = np.array(
        [fit_distances(sample_impostors(190, seed)).compute_threshold(2000, 0.01) for seed in range(200)]
    )
    assert np.minimum(2000 * compute_true_rate(thresholds), 1).mean() < 0.01
    assert thresholds.min() > 0.28


@pytest.mark.parametrize("genuine_fraction", [0.001, 0.05, 0.6])
def test_fit_tail_with_genuine_pairs_keeps_threshold(genuine_fraction):
    impostors = sample_impostors(100_000)
    genuine = np.random.default_rng(1).normal(
        0.25, 0.04, int(genuine_fraction / (1 - genuine_fraction) * len(impostors))
    )
    assert fit_distances(impostors, genuine).compute_threshold(1e6, 0.01) == pytest.approx(
        fit_distances(impostors).compute_threshold(1e6, 0.01), abs=0.002
    )


def test_fit_tail_of_shifted_distribution_shifts_anchor():
    assert fit_distances(sample_impostors(50_000) - 0.06).anchor == pytest.approx(
        fit_distances(sample_impostors(50_000)).anchor - 0.06, abs=0.002
    )


def test_fit_tail_of_one_eye_or_few_pairs_returns_fallback():
    assert fit_distances(np.random.default_rng(0).normal(0.29, 0.03, 50_000)) is FALLBACK
    assert fit_distances(sample_impostors(50)) is FALLBACK
