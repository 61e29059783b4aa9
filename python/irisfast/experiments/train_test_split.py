"""Splits an experiment's images so that no test subject appears in a training image or a source."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from irisfast.errors import InputError
from irisfast.experiments.image_table import ImageTable, Role
from irisfast.experiments.subject_links import SubjectLinks
from irisfast.io.formats.tables import write_csv
from irisfast.training.datasets.splits import select_held_out_groups

logger = logging.getLogger(__name__)

MIN_TEST_SUBJECT_COUNT = 3
OVERLAP_FILE = "overlap.csv"

_ROLE_DESCRIPTIONS = {
    Role.REAL: "the training set",
    Role.SYNTHETIC: "the synthetic set",
    Role.SOURCES: "the synthetic set's sources",
}


@dataclass(frozen=True, eq=False)
class TrainTestSplit:
    table: ImageTable
    links: SubjectLinks
    is_train: np.ndarray  # bool (N,): the real training images
    is_test: np.ndarray  # bool (N,): the real test images

    @property
    def is_synthetic(self) -> np.ndarray:
        return self.table.roles == Role.SYNTHETIC

    def count_subjects(self, rows: np.ndarray) -> int:
        return len(np.unique(self.links.groups[rows]))


def validate_test_fraction(test_fraction: float) -> None:
    if not 0 < test_fraction < 1:
        raise InputError(f"test_share (--test-share) must be above 0 and below 1, not {test_fraction!r}")


def sample_split(table: ImageTable, links: SubjectLinks, test_fraction: float, seed: int) -> TrainTestSplit:
    """Sample the test set from the real subjects that are in neither the synthetic set nor its sources."""
    is_real = table.roles == Role.REAL
    groups = links.groups
    is_eligible = ~np.isin(groups, groups[~is_real])
    is_test = np.zeros(len(table), bool)
    is_test[is_real] = select_held_out_groups(
        groups[is_real], table.domains[is_real], test_fraction, seed, is_eligible[is_real]
    )
    split = TrainTestSplit(table, links, is_real & ~is_test, is_test)
    remedy = "add subjects, or increase test_share (--test-share)"
    if ineligible_count := split.count_subjects(is_real & ~is_eligible):
        remedy = (
            f"{ineligible_count:,} of the {split.count_subjects(is_real):,} real subjects are in the "
            "synthetic set or its sources. Pass a separate test set (--test), or split the set with "
            "split_set (`irisfast utility split`) and train the generator on its train.csv"
        )
    _require_test_subjects(split, remedy)
    return split


def verify_split(table: ImageTable, links: SubjectLinks, overlap_path: Path) -> TrainTestSplit:
    """Return the split with the user's test set. Any overlap is listed in `overlap_path`, and rejected."""
    split = TrainTestSplit(table, links, table.roles == Role.REAL, table.roles == Role.TEST)
    _reject_overlap(split, overlap_path)
    overlap_path.unlink(missing_ok=True)
    if shared_labels := set(table.subjects[split.is_train]) & set(table.subjects[split.is_test]) - {""}:
        logger.warning(
            "%s labels occur in both the real and the test set, with different directories and irises: "
            "they are treated as different subjects",
            f"{len(shared_labels):,}",
        )
    _require_test_subjects(split, "add subjects to the test set")
    return split


def _require_test_subjects(split: TrainTestSplit, remedy: str) -> None:
    if (subject_count := split.count_subjects(split.is_test)) < MIN_TEST_SUBJECT_COUNT:
        raise InputError(
            f"the test set needs at least {MIN_TEST_SUBJECT_COUNT} subjects, and has {subject_count}: "
            f"{remedy}"
        )


def _reject_overlap(split: TrainTestSplit, overlap_path: Path) -> None:
    table = split.table
    is_test = split.is_test
    direct_rows = sorted(
        {
            (table.names[test_row], table.roles[other_row], table.names[other_row], reason)
            for reason, pairs in split.links.pairs.items()
            for pair in pairs[is_test[pairs].sum(axis=1) == 1]
            for test_row, other_row in [pair if is_test[pair[0]] else pair[::-1]]
        }
    )
    if not direct_rows:
        return
    groups = split.links.groups
    overlaps = {role: np.isin(groups, groups[table.roles == role]) & is_test for role in _ROLE_DESCRIPTIONS}
    is_overlapping = np.logical_or.reduce(list(overlaps.values()))
    direct_names = {name for name, *_ in direct_rows}
    indirect_rows = [
        (name, "", "", "its subject overlaps")
        for name in table.names[is_overlapping]
        if name not in direct_names
    ]
    header = ("test_image", "set", "image", "reason")
    write_csv(overlap_path, header, [*direct_rows, *indirect_rows], private=True)
    sets = " and ".join(text for role, text in _ROLE_DESCRIPTIONS.items() if overlaps[role].any())
    reasons = ", ".join(reason for reason, _ in Counter(row[-1] for row in direct_rows).most_common())
    raise InputError(
        f"the test set overlaps {sets}: {is_overlapping.sum():,} test images show "
        f"{split.count_subjects(is_overlapping):,} of their subjects ({reasons}). "
        f"Remove the test images that {overlap_path} lists"
    )
