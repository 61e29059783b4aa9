"""The result of an audit, and its verdict."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.explanations import describe_limitation, list_caveats
from irisfast.auditing.identities.uniqueness import Uniqueness
from irisfast.auditing.leaks.findings import Findings, Status
from irisfast.auditing.leaks.leak_test import MAX_UNCHECKED_RATE, LeakTest, Limitation
from irisfast.auditing.realism import RealismCheck
from irisfast.auditing.set_directories import list_set_directories
from irisfast.matching.config import MatchConfig

FILTER_COLUMN = "filtered"  # of a manifest: not empty if our matcher selected or shaped the image


class Verdict(StrEnum):
    """The verdicts, worst first."""

    LEAK = "leak"
    INCONCLUSIVE = "inconclusive"
    NO_LEAK_FOUND = "no-leak-found"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`. `images` names real eyes, so `write_audit` keeps it out of the public report."""

    name: str  # the synthetic set's name in reports
    comparison: MatchConfig  # how templates were compared
    images: Findings  # a Finding for each synthetic input, in input order
    uniqueness: Uniqueness  # the duplicate and inconsistent identities of the synthetic set
    leak_test: LeakTest | None  # None without a real set
    realism: RealismCheck | None  # None unless realism was measured

    @property
    def synthetic(self) -> AuditDataset:
        """The audited set."""
        return self.images.dataset

    @property
    def threshold(self) -> float | None:
        """An image within this distance of a real one is a leak."""
        return None if self.leak_test is None else self.leak_test.threshold

    @property
    def release_threshold(self) -> float | None:
        """An image within this distance of a real one is not releasable."""
        return None if self.leak_test is None else self.leak_test.release_threshold

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of images that are "clean", a "leak" and "unchecked"."""
        counts = Counter(self.images.status.tolist())
        return {status.value: counts[status] for status in Status}

    @property
    def filtered(self) -> bool:
        """Whether the set's manifest says that this matcher selected or shaped its images."""
        columns = (part.gallery.notes.get("columns", {}) for part in self.synthetic.parts)
        return any(any(each.get(FILTER_COLUMN, [])) for each in columns)

    @property
    def verdict(self) -> str:
        """One of "leak", "no-leak-found" and "inconclusive"."""
        if self.counts[Status.LEAK]:
            return Verdict.LEAK.value
        return (Verdict.INCONCLUSIVE if self._limitations else Verdict.NO_LEAK_FOUND).value

    @property
    def reasons(self) -> list[str]:
        """Why the audit may have missed a leak. If it found none, any of these makes it inconclusive."""
        return [describe_limitation(limitation, self) for limitation in self._limitations]

    @property
    def caveats(self) -> list[str]:
        """What a reader must also know. These do not change the verdict."""
        return list(list_caveats(self))

    def list_set_directories(self) -> list[Path]:
        """Return the directories of the audited sets, in which no output may be written."""
        datasets = [self.synthetic]
        if self.leak_test is not None:
            datasets += [self.leak_test.real, *self.leak_test.holdout_datasets]
        return list_set_directories(part.gallery for dataset in datasets for part in dataset.parts)

    def __repr__(self) -> str:
        return f"Audit(verdict={self.verdict!r}, threshold={self.threshold}, counts={self.counts})"

    @property
    def _limitations(self) -> list[Limitation]:
        if self.leak_test is None:
            return [Limitation.NO_REAL_SET]
        if not len(self.images):
            return [Limitation.SYNTHETIC_EMPTY, *self.leak_test.limitations]
        if self.counts[Status.UNCHECKED] > MAX_UNCHECKED_RATE * len(self.images):
            return [Limitation.SYNTHETIC_UNCHECKED, *self.leak_test.limitations]
        return self.leak_test.limitations
