"""The results of an experiment. They name no image, directory or subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from irisfast.experiments.confidence_intervals import Estimate


class UtilityVerdict(StrEnum):
    """How an arm's EER compares with the reference arm's. The values are written to report.json."""

    LOWER_ERROR = "lower error"
    HIGHER_ERROR = "higher error"
    NOT_SIGNIFICANT = "no clear difference"


class MetricKey(NamedTuple):
    name: str  # "eer", "tar", "tdr" or "apcer"
    operating_point: float | None = None  # the FMR, FDR or BPCER
    attack: str | None = None  # the attack type of an APCER


EER = MetricKey("eer")


@dataclass(frozen=True)
class MetricResult:
    estimate: Estimate  # the mean over the seeds, with its confidence interval
    by_seed: Sequence[float]  # the value for each seed's model
    difference: Estimate | None  # from the reference outcome, paired by seed


@dataclass(frozen=True, eq=False)
class Outcome:
    """The metrics of one arm on one test set."""

    title: str  # the label in reports
    training_counts: Mapping[str, int]  # of images, by origin and domain
    test_counts: Mapping[str, int]  # likewise
    metrics: Mapping[MetricKey, MetricResult]  # the result of each metric, such as the EER
    roc: np.ndarray  # (2, P): false positive rates, and the mean true positive rate at each

    @property
    def verdict(self) -> str | None:
        """One of "lower error", "higher error" and "no clear difference", or None for the reference.

        Only the EER decides, because among many metrics some would differ by chance.
        """
        difference = self.metrics[EER].difference
        if difference is None:
            return None
        if difference.high < 0:
            return UtilityVerdict.LOWER_ERROR.value
        if difference.low > 0:
            return UtilityVerdict.HIGHER_ERROR.value
        return UtilityVerdict.NOT_SIGNIFICANT.value


@dataclass(frozen=True)
class Comparison:
    protocol: str  # the protocol's name, such as "augmented"
    title: str  # the label in reports
    outcomes: Sequence[Outcome]  # the first is the reference


@dataclass(frozen=True)
class Utility:
    """The result of `recognition_utility` and `pad_utility`."""

    task: str  # "recognition" or "pad"
    comparisons: Sequence[Comparison]  # the results of the protocols that were run
    skipped: Mapping[str, str]  # the reason for each protocol that was not applicable
    recipe: str  # the name of the recipe that was trained
    settings: Mapping[str, Any]  # the settings that define the trained models
    seeds: Sequence[int]  # one per model of an arm
    sets: Mapping[str, Mapping[str, Any]]  # counts for "train", "test", "synthetic" and "sources"
    separate_test: bool  # whether the test set was passed, and not sampled from the real set
    overlap_threshold: float  # the normalized distance within which two irises count as one subject
