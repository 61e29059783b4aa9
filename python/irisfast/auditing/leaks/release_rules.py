"""Extends each image's finding to its identity, and withholds what must not be released."""

import numpy as np

from irisfast.auditing.identities.uniqueness import Uniqueness
from irisfast.auditing.leaks.findings import Findings, Reason, Status


def apply_identity_rules(findings: Findings, uniqueness: Uniqueness, release_threshold: float) -> Findings:
    """Flag every sample of a leaking identity, and withhold the mates of near images and all duplicates."""
    is_leak = findings.status == Status.LEAK
    is_near = is_leak | (findings.reasons == Reason.IN_HOLDOUT)
    is_near |= (findings.matches["distance"] <= release_threshold) & (findings.reasons != Reason.NO_PEAK)
    shares_identity = _spread_by_label(findings, is_leak, uniqueness.contradicted_labels)
    findings = findings.set_reason(shares_identity & ~is_leak, Reason.SAME_IDENTITY)

    rows = findings.dataset.template_rows
    is_near |= shares_identity
    is_near[rows] = np.isin(uniqueness.groups, uniqueness.groups[is_near[rows]])
    # A small label that matching contradicts may still hold poor captures of one eye.
    is_near |= _spread_by_label(findings, is_near, uniqueness.directory_labels)
    findings = findings.withhold(is_near, Reason.MATE_NEAR_REAL)
    return findings.withhold(rows[_find_duplicates(uniqueness, findings.releasable[rows])], Reason.DUPLICATE)


def _spread_by_label(
    findings: Findings, is_selected: np.ndarray, ignored_labels: frozenset[str]
) -> np.ndarray:
    """Return bool (rows,): whether a row has the label of a selected row."""
    identities = findings.dataset.identities
    labels = {identities[row] for row in np.flatnonzero(is_selected)} - {None} - ignored_labels
    return np.array([identity in labels for identity in identities], bool)


def _find_duplicates(uniqueness: Uniqueness, is_releasable: np.ndarray) -> np.ndarray:
    """Return bool (templates,): whether a template or its unit shows an eye that another unit owns.

    An eye belongs to the first unit that mostly shows it and still has a releasable image.
    """
    units = uniqueness.units
    groups = uniqueness.groups
    owners = np.full(len(groups), -1)
    releasable_units = np.unique(units[is_releasable])
    eyes, first_indices = np.unique(uniqueness.unit_groups[releasable_units], return_index=True)
    owners[eyes] = releasable_units[first_indices]
    return (owners[uniqueness.unit_groups[units]] != units) | (
        (owners[groups] >= 0) & (owners[groups] != units)
    )
