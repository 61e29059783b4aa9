"""Writes an audit's files: a report to publish, and a private directory with the per-image results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from irisfast.auditing.calibration.copying import CONFIDENCE
from irisfast.auditing.calibration.real_set import MIN_EYE_COUNT, MIN_LEAK_THRESHOLD, RELEASE_RATE
from irisfast.auditing.leaks.findings import Finding
from irisfast.auditing.leaks.leak_test import MAX_UNCHECKED_RATE, MIN_SENSITIVITY
from irisfast.auditing.release import is_release_directory
from irisfast.auditing.results import Audit
from irisfast.auditing.set_directories import list_enclosing_directories
from irisfast.errors import InputError
from irisfast.io.formats.tables import write_csv
from irisfast.matching.peak_test import MIN_PEAK
from irisfast.metrics.impostor_tail import CHANCE_LINKS
from irisfast.metrics.label_checks import SuspectLabels
from irisfast.reports import pages
from irisfast.reports.audit_plots import create_audit_plots
from irisfast.reports.audit_summary import summarise_audits
from irisfast.reports.review import list_review_pairs
from irisfast.runtime.files import check_output_directory, create_private_directory, register_outputs
from irisfast.runtime.locks import lock_output

COMMAND = "audit"
PRIVATE_DIRECTORY = "private"
OUTPUT_NAMES = (*pages.REPORT_FILES, PRIVATE_DIRECTORY)
IDENTITIES_HEADER = ("identity", "samples", "eye", "identities_of_eye", "mean_distance", "consistent")
SECOND_OPINION_HEADER = ("path", "nearest_real", "distance")
# The constants that the methods section states.
LIMITS = {
    "release_rate": RELEASE_RATE,
    "min_peak": MIN_PEAK,
    "max_unchecked_rate": MAX_UNCHECKED_RATE,
    "min_eye_count": MIN_EYE_COUNT,
    "min_leak_threshold": MIN_LEAK_THRESHOLD,
    "min_sensitivity": MIN_SENSITIVITY,
    "copying_confidence": CONFIDENCE,
    "chance_links": CHANCE_LINKS,
}

TableRows = Iterator[Sequence[object]]


def check_report_directory(directory: Path, set_directories: Iterable[Path] = ()) -> None:
    """Reject a directory that holds a user's files, or lies inside an audited set or a kept set."""
    enclosing_directories = list_enclosing_directories(directory)
    for set_directory in (*set_directories, *filter(is_release_directory, enclosing_directories)):
        if set_directory in enclosing_directories:
            raise InputError(
                "the report names and shows real eyes, so it may not be written inside the set "
                f"{set_directory}: choose an output directory outside it"
            )
    check_output_directory(directory, COMMAND, OUTPUT_NAMES)


def write_audit(audits: Audit | Sequence[Audit], folder: str | Path) -> None:
    """Write report.html, report.json, plots/ and private/, for one audit or for several of one real set."""
    audits = [audits] if isinstance(audits, Audit) else audits
    if not audits:
        raise InputError("audits is empty: give at least one result of `audit`")
    directory = Path(folder).expanduser()
    check_report_directory(directory, [path for audit in audits for path in audit.list_set_directories()])
    summary = summarise_audits(audits)
    plots = create_audit_plots(audits)
    with lock_output(directory):
        register_outputs(directory, COMMAND, OUTPUT_NAMES)
        create_private_directory(directory / PRIVATE_DIRECTORY)
        write_private_files = partial(_write_private_files, audits)
        sets = summary.get("sets", [summary])
        pages.write_report(
            directory, "audit.html", summary, plots, write_private_files, sets=sets, limits=LIMITS
        )


def _write_private_files(audits: Sequence[Audit], report_directory: Path) -> None:
    directory = report_directory / PRIVATE_DIRECTORY
    test = audits[0].leak_test
    _write_table(directory / "images.csv", Finding._fields, audits, _list_image_rows)
    _write_table(directory / "identities.csv", IDENTITIES_HEADER, audits, _list_identity_rows)
    suspect_labels = [] if test is None else test.calibration.suspect_labels
    suspect_rows = [(first, second, np.float32(distance)) for first, second, distance in suspect_labels]
    write_csv(directory / "suspect-labels.csv", SuspectLabels._fields, suspect_rows, private=True)
    failures = [] if test is None else test.list_real_failures()
    write_csv(directory / "real-failures.csv", ("path", "reason"), failures, private=True)
    if test is not None and test.second_opinion is not None:
        _write_table(
            directory / "second-opinion.csv", SECOND_OPINION_HEADER, audits, _list_second_opinion_rows
        )
    review = pages.render_template(
        "review.html", sets=[(audit, list_review_pairs(audit)) for audit in audits]
    )
    pages.write_text(directory / "review.html", review, private=True)


def _write_table(
    path: Path, header: Sequence[str], audits: Sequence[Audit], list_rows: Callable[[Audit], TableRows]
) -> None:
    """Write the rows of every audit. With several audits, a last column names each row's set."""
    if len(audits) == 1:
        write_csv(path, header, list_rows(audits[0]), private=True)
    else:
        rows = ([*row, audit.name] for audit in audits for row in list_rows(audit))
        write_csv(path, [*header, "set"], rows, private=True)


def _list_image_rows(audit: Audit) -> TableRows:
    distance_index = Finding._fields.index("distance")
    for finding, distance in zip(audit.images, audit.images.matches["distance"], strict=True):
        cells: list[object] = list(finding)
        cells[distance_index] = distance  # A float32 prints with fewer digits.
        yield cells


def _list_second_opinion_rows(audit: Audit) -> TableRows:
    """Yield each image's nearest real image under the secondary matcher, nearest first."""
    opinion = audit.leak_test and audit.leak_test.second_opinion
    for name, real_name, distance in sorted(opinion.nearest if opinion else [], key=lambda row: row[2]):
        yield name, real_name, np.float32(distance)


def _list_identity_rows(audit: Audit) -> TableRows:
    """Yield a row for each identity, and for each image that has none."""
    uniqueness = audit.uniqueness
    gallery = audit.synthetic.gallery
    _, first_indices, sample_counts = np.unique(uniqueness.units, return_index=True, return_counts=True)
    identity_counts = np.bincount(uniqueness.unit_groups)
    units = zip(first_indices, sample_counts, uniqueness.unit_groups, uniqueness.consistency, strict=True)
    for index, sample_count, eye, mean_distance in units:
        label = gallery.identities[index]
        name = gallery.names[index] if label is None or label in uniqueness.contradicted_labels else label
        is_consistent = (
            None if np.isnan(mean_distance) else bool(mean_distance <= uniqueness.consistency_limit)
        )
        yield name, sample_count, eye + 1, identity_counts[eye], np.float32(mean_distance), is_consistent
