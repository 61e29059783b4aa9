"""Confidence intervals that cover two sources of variance: the training seed, and the test subjects."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE_LEVEL = 0.95
FOLD_COUNT = 10


@dataclass(frozen=True)
class Estimate:
    """A mean and its confidence interval. The fields are keys of report.json."""

    mean: float  # the point estimate
    low: float  # the lower bound of the 95% confidence interval
    high: float  # its upper bound


def assign_folds(groups: np.ndarray) -> np.ndarray:
    """Return each row's jackknife fold. No group is split, so few groups give fewer than FOLD_COUNT."""
    distinct_groups, group_indices = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct_groups))[group_indices] % FOLD_COUNT


def estimate_interval(rates: np.ndarray, lower_bound: float = 0.0) -> Estimate:
    """Return the mean over the seeds, with an interval that is clipped to [`lower_bound`, 1].

    `rates` is (seeds, 1 + folds): the rate on the whole test set, and then without each fold in turn. Pass
    differences of rates for a paired interval.

    The variance is s² / seeds, plus the jackknife variance (G − 1) / G · Σ (θ₋g − θ̄)² of the mean over the
    seeds. The degrees of freedom of Student's t follow from the Welch-Satterthwaite equation.
    """
    seed_rates = rates[:, 0]
    jackknife_rates = rates[:, 1:].mean(axis=0)
    jackknife_rates = jackknife_rates[np.isfinite(jackknife_rates)]
    seed_count = len(seed_rates)
    fold_count = len(jackknife_rates)
    mean = float(seed_rates.mean())
    if min(seed_count, fold_count) < 2 or np.isnan(mean):
        return Estimate(mean, np.nan, np.nan)
    variances = np.array([seed_rates.var(ddof=1) / seed_count, jackknife_rates.var() * (fold_count - 1)])
    if not variances.any():
        return Estimate(mean, mean, mean)
    degrees_of_freedom = 1 / (np.square(variances / variances.sum()) / (seed_count - 1, fold_count - 1)).sum()
    half_width = float(stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, degrees_of_freedom) * np.sqrt(variances.sum()))
    return Estimate(mean, max(mean - half_width, lower_bound), min(mean + half_width, 1.0))
