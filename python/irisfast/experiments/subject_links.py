"""Finds the images of an experiment that show the same subject, across sets and labels."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from irisfast.auditing.calibration.real_set import calibrate
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.experiments.image_table import ImageTable, Role
from irisfast.matching.matcher import Matcher
from irisfast.matching.peak_test import MAX_COPY_HAMMING_DISTANCE, find_confirmed_matches
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.groups import label_components
from irisfast.runtime.options import ExecutionOptions

FALSE_LINK_PROBABILITY = 0.001  # that the matcher links any impostor pair


class LinkReason(StrEnum):
    """The evidence that two images show one subject. The values are written to overlap.csv."""

    LABEL = "the same label"
    CONTENT = "the same content"
    TRANSLATION = "made from it"
    IRIS = "a matching iris"


@dataclass(frozen=True, eq=False)
class SubjectLinks:
    groups: np.ndarray  # (N,): the connected component of each row of the table
    pairs: Mapping[LinkReason, np.ndarray]  # (L, 2): linked rows
    threshold: float  # the normalized distance within which irises are linked


def find_subject_links(
    table: ImageTable, is_attack: np.ndarray, is_searched: np.ndarray, execution: ExecutionOptions
) -> SubjectLinks:
    """Link rows by label, content and iris. Each iris is matched against the rows that `is_searched` marks.

    Textured lenses are mass-produced and match across subjects, so two rows that `is_attack` marks are linked
    by iris only if they are near copies.
    """
    pairs = {
        LinkReason.LABEL: _link_equal_keys(
            _scope_subjects(table.set_roots, table), _scope_subjects(table.directories, table)
        ),
        LinkReason.CONTENT: _link_equal_keys(table.pixel_digests, table.file_digests),
        LinkReason.TRANSLATION: _link_translations(table),
        LinkReason.IRIS: np.empty((0, 2), np.int64),
    }
    is_probe = table.has_template
    matcher = create_audit_matcher(table.gallery.shape, execution)
    real = table.take_templates(is_probe & ~is_attack & (table.roles == Role.REAL))
    copy_rows, original_rows = pairs[LinkReason.CONTENT].T
    is_probe[copy_rows[is_probe[original_rows]]] = False  # A copy is linked through its original.
    reference_rows = np.flatnonzero(is_probe & is_searched & ~is_attack)
    attack_rows = np.flatnonzero(is_probe & is_attack)
    pair_count = int(is_probe.sum()) * len(reference_rows)
    threshold = calibrate(real, matcher).tail.compute_threshold(pair_count, FALSE_LINK_PROBABILITY)
    _add_iris_links(table, pairs, np.flatnonzero(is_probe), reference_rows, matcher, threshold)
    copy_matcher = replace(matcher, score="hamming")
    _add_iris_links(table, pairs, attack_rows, attack_rows, copy_matcher, MAX_COPY_HAMMING_DISTANCE)
    return SubjectLinks(_label_groups(table, pairs), pairs, threshold)


def _add_iris_links(
    table: ImageTable,
    pairs: dict[LinkReason, np.ndarray],
    probe_rows: np.ndarray,
    reference_rows: np.ndarray,
    matcher: Matcher,
    threshold: float,
) -> None:
    """Link each probe to its nearest match in another group, and repeat for the probes that had one."""
    references = table.take_templates(reference_rows)
    spec = ReductionSpec(k=1, impostors_only=True)
    while len(probe_rows) and len(reference_rows):
        groups = _label_groups(table, pairs)
        probes = table.take_templates(probe_rows)
        labels = groups[probe_rows], groups[reference_rows]
        nearest = matcher.reduce_pairs(probes, references, spec, labels, "checking for overlap")
        is_match = find_confirmed_matches(probes, references, nearest, threshold, matcher)
        probe_rows = probe_rows[is_match]
        new_pairs = np.column_stack([probe_rows, reference_rows[nearest.index[is_match, 0]]])
        pairs[LinkReason.IRIS] = np.concatenate([pairs[LinkReason.IRIS], new_pairs])


def _scope_subjects(scopes: np.ndarray, table: ImageTable) -> list[Hashable]:
    """Qualify each subject label by its set or directory, since unrelated sets each have a subject 001."""
    return [
        (scope, subject) if scope and subject else None
        for scope, subject in zip(scopes, table.subjects, strict=True)
    ]


def _link_equal_keys(*key_columns: Iterable[Hashable]) -> np.ndarray:
    """Pair each row that repeats a key of a column with the first row that has it. Empty keys never match."""
    pairs = []
    for keys in key_columns:
        first_rows: dict[Hashable, int] = {}
        pairs += [(row, first_rows.setdefault(key, row)) for row, key in enumerate(keys) if key]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], np.int64).reshape(-1, 2)


def _link_translations(table: ImageTable) -> np.ndarray:
    rows = {digest: row for row, digest in enumerate(table.pixel_digests) if digest}
    pairs = [(row, rows[digest]) for row, digest in enumerate(table.source_digests) if digest in rows]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _label_groups(table: ImageTable, pairs: Mapping[LinkReason, np.ndarray]) -> np.ndarray:
    return label_components(len(table), *np.concatenate(list(pairs.values())).T)
