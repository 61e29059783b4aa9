"""The set-level results of a leak test, and the conditions under which it could have missed a leak."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from irisfast.auditing.calibration.copying import CopyingTest
from irisfast.auditing.calibration.real_set import MIN_LEAK_THRESHOLD, Calibration
from irisfast.auditing.calibration.sensitivity import Sensitivity
from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.identities.uniqueness import Diversity, measure_diversity
from irisfast.auditing.leaks.examination import Examination
from irisfast.auditing.leaks.findings import Reason
from irisfast.auditing.leaks.secondary_matcher import SecondOpinion
from irisfast.io.gallery.gallery import Failure

MAX_UNCHECKED_RATE = 0.05
MIN_SENSITIVITY = 0.8


class Limitation(Enum):
    """A condition that makes an audit without leaks inconclusive."""

    NO_REAL_SET = auto()
    SYNTHETIC_EMPTY = auto()
    SYNTHETIC_UNCHECKED = auto()
    REAL_UNCHECKED = auto()
    TOO_FEW_EYES = auto()
    COLLAPSED_THRESHOLD = auto()
    UNKNOWN_SENSITIVITY = auto()
    LOW_SENSITIVITY = auto()
    HOLDOUT_MATCH = auto()
    COPYING = auto()
    SECONDARY_COPYING = auto()


@dataclass(frozen=True, eq=False, repr=False)
class LeakTest:
    """The comparison of a synthetic set with the real set, with its calibration and sensitivity."""

    real: AuditDataset
    holdout_datasets: list[AuditDataset]  # empty without a holdout
    calibration: Calibration
    false_alarm: float
    examination: Examination
    sensitivity: Sensitivity
    copying: CopyingTest | None
    second_opinion: SecondOpinion | None

    @property
    def threshold(self) -> float:
        return self.examination.threshold

    @property
    def release_threshold(self) -> float:
        return self.examination.release_threshold

    @cached_property
    def threshold_interval(self) -> tuple[float, float] | None:
        """The 95% interval of the leak threshold, from resampling real eyes."""
        if not self.calibration.thresholds.is_calibrated:
            return None
        below, above = self.calibration.bootstrap_threshold_errors(
            self.examination.comparison_count, self.false_alarm
        )
        return self.threshold - below, self.threshold + above

    @cached_property
    def real_diversity(self) -> Diversity:
        calibration = self.calibration
        return measure_diversity(calibration.gallery, calibration.eyes, calibration.tail, calibration.matcher)

    @property
    def real_unchecked_count(self) -> int:
        return int((~self.examination.real_findings.releasable).sum())

    def list_real_failures(self) -> list[Failure]:
        """Return the name and reason of each unchecked real input, and of each holdout input that failed."""
        findings = self.examination.real_findings
        unchecked = (findings[row] for row in np.flatnonzero(~findings.releasable).tolist())
        failures = [Failure(finding.path, finding.reason) for finding in unchecked]
        for holdout in self.holdout_datasets:
            failures += [Failure(name, f"{reason} (holdout)") for name, reason in holdout.list_failures()]
        return failures

    @cached_property
    def unprotected_count(self) -> int:
        """The number of unchecked real images whose identity has no checked image either."""
        is_checked = self.examination.real_findings.releasable
        identities = self.real.identities
        # The calibration has dropped the labels that hold many eyes.
        eye_labels = set(self.calibration.gallery.identities) - {None}
        protected = {identities[row] for row in np.flatnonzero(is_checked)} & eye_labels
        is_partly_covered = np.isin(
            self.examination.real_findings.reasons,
            [Reason.MULTIPLE_EYES, Reason.EYE_IN_STRIP, Reason.MULTIPLE_FRAMES],
        )
        return sum(
            identities[row] not in protected or bool(is_partly_covered[row])
            for row in np.flatnonzero(~is_checked)
        )

    @cached_property
    def limitations(self) -> list[Limitation]:
        sensitivity = self.sensitivity.rate
        is_calibrated = self.calibration.thresholds.is_calibrated
        holdout = self.examination.holdout
        secondary_copying = None if self.second_opinion is None else self.second_opinion.copying
        conditions = {
            Limitation.REAL_UNCHECKED: self.real_unchecked_count > MAX_UNCHECKED_RATE * len(self.real),
            Limitation.TOO_FEW_EYES: not is_calibrated,
            Limitation.COLLAPSED_THRESHOLD: is_calibrated and self.threshold < MIN_LEAK_THRESHOLD,
            Limitation.UNKNOWN_SENSITIVITY: sensitivity is None,
            Limitation.LOW_SENSITIVITY: sensitivity is not None and sensitivity < MIN_SENSITIVITY,
            Limitation.HOLDOUT_MATCH: holdout is not None and holdout.matches > 0,
            Limitation.COPYING: self.copying is not None and not self.copying.passed,
            Limitation.SECONDARY_COPYING: secondary_copying is not None and not secondary_copying.passed,
        }
        return [limitation for limitation, applies in conditions.items() if applies]

    @property
    def is_valid(self) -> bool:
        """Whether a clean finding can be trusted. If not, no image is releasable."""
        # A holdout match is withheld by itself, and a real eye is protected by any of its images.
        ignored = {Limitation.HOLDOUT_MATCH}
        if self.unprotected_count <= MAX_UNCHECKED_RATE * len(self.real):
            ignored.add(Limitation.REAL_UNCHECKED)
        return ignored.issuperset(self.limitations)
