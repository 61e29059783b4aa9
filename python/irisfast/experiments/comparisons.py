"""Describes which trained models an experiment compares, and computes each comparison from their outputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from irisfast.experiments.confidence_intervals import assign_folds, estimate_interval
from irisfast.experiments.results import Comparison, MetricKey, MetricResult, Outcome
from irisfast.experiments.train_test_split import TrainTestSplit
from irisfast.metrics.verification import Verification

ROC_POINT_COUNT = 120

# Computes the metrics and the ROC curve from a model's outputs and the test images' labels.
MetricFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[dict[MetricKey, float], Verification]]


@dataclass(frozen=True, eq=False)
class Arm:
    """One training set, on which a model is trained for each seed."""

    name: str  # of its directory
    rows: np.ndarray  # of the image table
    domains: Sequence[str] | None = None  # a detector's training labels


@dataclass(frozen=True, eq=False)
class Trial:
    """One arm, evaluated on one labelling of the test images."""

    title: str
    arm: Arm
    labels: np.ndarray  # the identity or domain of each test image, or "" to exclude it


@dataclass(frozen=True)
class ComparisonPlan:
    protocol: str
    title: str
    trials: Sequence[Trial]  # the first is the reference


class ArmComparator:
    """Computes metrics with paired intervals on the rows `test_rows` of the split's table.

    `load_outputs` returns an arm's outputs for those rows, one array per seed.
    """

    def __init__(
        self,
        split: TrainTestSplit,
        test_rows: np.ndarray,
        compute_metrics: MetricFunction,
        load_outputs: Callable[[Arm], Sequence[np.ndarray]],
    ) -> None:
        self._split = split
        self._test_rows = test_rows
        self._compute_metrics = compute_metrics
        self._load_outputs = load_outputs
        self._folds = np.zeros(len(test_rows), int)
        is_synthetic = split.is_synthetic[test_rows]
        for stratum in (is_synthetic, ~is_synthetic):  # Stratified, so that each fold has both.
            self._folds[stratum] = assign_folds(split.links.groups[test_rows[stratum]])

    def compare_trials(self, plan: ComparisonPlan) -> Comparison:
        outcomes = []
        reference_rates: dict[MetricKey, np.ndarray] = {}
        for trial in plan.trials:
            rates_by_metric, roc = self._evaluate_trial(trial)
            metrics = {
                key: _summarise_rates(rates, reference_rates.get(key))
                for key, rates in rates_by_metric.items()
            }
            reference_rates = reference_rates or rates_by_metric
            is_tested = trial.labels != ""
            test_domains = None if trial.arm.domains is None else trial.labels[is_tested].tolist()
            training_counts = self._count_images(trial.arm.rows, trial.arm.domains)
            test_counts = self._count_images(self._test_rows[is_tested], test_domains)
            outcomes.append(Outcome(trial.title, training_counts, test_counts, metrics, roc))
        return Comparison(plan.protocol, plan.title, outcomes)

    def _evaluate_trial(self, trial: Trial) -> tuple[dict[MetricKey, np.ndarray], np.ndarray]:
        """Return each metric's rates in the layout that `estimate_interval` takes, and the mean ROC curve."""
        jackknife_labels = [
            np.where(self._folds == fold, "", trial.labels) for fold in np.unique(self._folds)
        ]
        metrics_by_seed = []
        rocs = []
        for outputs in self._load_outputs(trial.arm):
            metrics, curve = self._compute_metrics(outputs, trial.labels)
            jackknife_metrics = (self._compute_metrics(outputs, labels)[0] for labels in jackknife_labels)
            metrics_by_seed.append([metrics, *jackknife_metrics])
            fmrs = np.geomspace(1 / curve.impostor_pairs, 1, ROC_POINT_COUNT)
            rocs.append(np.array([fmrs, [1 - curve.fnmr_at(fmr) for fmr in fmrs]]))
        rates_by_metric = {
            key: np.array([[values.get(key, np.nan) for values in row] for row in metrics_by_seed])
            for key in metrics
        }
        return rates_by_metric, np.mean(rocs, axis=0)

    def _count_images(self, rows: np.ndarray, domains: Sequence[str] | None) -> dict[str, int]:
        origins = np.where(self._split.is_synthetic[rows], "synthetic", "real").tolist()
        categories = origins if domains is None else map(" ".join, zip(origins, domains, strict=True))
        return dict(sorted(Counter(categories).items()))


def _summarise_rates(rates: np.ndarray, reference_rates: np.ndarray | None) -> MetricResult:
    difference = None
    if reference_rates is not None:
        difference = estimate_interval(rates - reference_rates, lower_bound=-1)
    return MetricResult(estimate_interval(rates), rates[:, 0].tolist(), difference)
