import numpy as np
import pytest
from irisfast.experiments.confidence_intervals import FOLD_COUNT, assign_folds, estimate_interval

SUBJECT_COUNT = 40


def simulate_rejection_rate(effect, seed_deviation, subject_deviation, trial_count=400):
    """Return the fraction of simulated experiments whose paired interval excludes zero."""
    rng = np.random.default_rng(0)
    folds = assign_folds(np.arange(SUBJECT_COUNT))
    rejection_count = 0
    for _ in range(trial_count):
        errors = (
            effect + rng.normal(0, seed_deviation, (3, 1)) + rng.normal(0, subject_deviation, SUBJECT_COUNT)
        )
        rates = np.column_stack([errors[:, folds != fold].mean(axis=1) for fold in range(-1, FOLD_COUNT)])
        interval = estimate_interval(rates, lower_bound=-1)
        rejection_count += not interval.low <= 0 <= interval.high
    return rejection_count / trial_count


@pytest.mark.parametrize(("seed_deviation", "subject_deviation"), [(0.02, 0), (0, 0.1), (0.02, 0.1)])
def test_estimate_interval_without_effect_has_nominal_rejection_rate(seed_deviation, subject_deviation):
    assert 0.02 < simulate_rejection_rate(0, seed_deviation, subject_deviation) < 0.08


def test_estimate_interval_with_effect_excludes_zero():
    assert simulate_rejection_rate(-0.1, 0.01, 0.1) > 0.95
