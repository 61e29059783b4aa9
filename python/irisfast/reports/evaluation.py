"""Writes the report of `evaluate`."""

from pathlib import Path
from typing import Any

from irisfast.io.formats.tables import write_csv
from irisfast.metrics.evaluation import Evaluation
from irisfast.metrics.label_checks import SuspectLabels
from irisfast.metrics.verification import BIN_WIDTH
from irisfast.reports import pages
from irisfast.reports.formatting import format_decimal, format_percent
from irisfast.reports.plots import BLUE, GREEN, create_det_plot, create_histogram_plot
from irisfast.runtime.files import check_output_directory, register_outputs
from irisfast.runtime.locks import lock_arguments

COMMAND = "evaluate"
FAILURES_FILE = "failures.csv"
IDENTICAL_FILES_FILE = "identical-files.csv"
SUSPECT_LABELS_FILE = "suspect-labels.csv"
OUTPUT_NAMES = (*pages.REPORT_FILES, FAILURES_FILE, IDENTICAL_FILES_FILE, SUSPECT_LABELS_FILE)
# These bound the size of report.json and report.html. The CSV files list everything.
MAX_LISTED_ITEMS = 200
MAX_LISTED_GROUP_SIZE = 10


def check_report_directory(directory: Path) -> None:
    check_output_directory(directory, COMMAND, OUTPUT_NAMES)


@lock_arguments("folder")
def write_evaluation(evaluation: Evaluation, folder: str | Path) -> None:
    """Write report.html, report.json, plots/ and the tables of failures, copies and suspect labels."""

    def write_tables(staging_directory: Path) -> None:
        groups = enumerate(evaluation.identical_files, 1)
        identical_rows = ((number, name) for number, names in groups for name in names)
        write_csv(staging_directory / IDENTICAL_FILES_FILE, ("group", "path"), identical_rows)
        write_csv(staging_directory / FAILURES_FILE, ("path", "reason"), evaluation.failures)
        write_csv(staging_directory / SUSPECT_LABELS_FILE, SuspectLabels._fields, evaluation.suspect_labels)

    directory = Path(folder)
    register_outputs(directory, COMMAND, OUTPUT_NAMES)
    curves = [("genuine", evaluation.genuine, GREEN), ("impostor", evaluation.impostor, BLUE)]
    plots = [
        create_histogram_plot("distances", curves, f"{evaluation.comparison.score} distance"),
        create_det_plot([("all pairs", evaluation, BLUE)]),
    ]
    pages.write_report(directory, "evaluation.html", summarise_evaluation(evaluation), plots, write_tables)


def summarise_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    """Return the content of report.json."""
    return {
        **pages.describe_verification(evaluation),
        "failed": evaluation.failed,
        "eer_with_failures": evaluation.eer_with_failures,
        "templates": evaluation.templates,
        "identities": evaluation.identities,
        "unlabelled": evaluation.unlabelled,
        "copies": evaluation.copies,
        "suspect_labels": len(evaluation.suspect_labels),
        "contradicted_labels": len(evaluation.contradicted_labels),
        "genuine_mismatch_rate": evaluation.genuine_mismatch_rate,
        "label_warnings": evaluation.label_warnings,
        "resolution": BIN_WIDTH,
        "settings": pages.describe_settings(evaluation.comparison, evaluation.encoder),
        "segmenter": evaluation.segmenter,
        "identical_files": [
            names[:MAX_LISTED_GROUP_SIZE] for names in evaluation.identical_files[:MAX_LISTED_ITEMS]
        ],
        "failures": [failure._asdict() for failure in evaluation.failures[:MAX_LISTED_ITEMS]],
    }


def format_evaluation_summary(evaluation: Evaluation) -> list[str]:
    """Return the lines that the command prints for an evaluation."""
    excluded_counts = {
        "templates without an identity": evaluation.unlabelled,
        "byte-identical copies": evaluation.copies,
        "pairs with too few bits in common": evaluation.genuine.unscored + evaluation.impostor.unscored,
    }
    points = pages.describe_verification(evaluation)["operating_points"]
    return [
        f"{evaluation.genuine_pairs:,} genuine and {evaluation.impostor_pairs:,} impostor pairs",
        *(f"excluded: {count:,} {description}" for description, count in excluded_counts.items() if count),
        f"EER {format_percent(evaluation.eer)}, d′ {format_decimal(evaluation.d_prime, 2)}; "
        f"{evaluation.failed:,} failed; "
        f"EER with failures counted {format_percent(evaluation.eer_with_failures)}",
        *(f"FNMR {format_percent(point['fnmr'])} at FMR {format_percent(point['fmr'])}" for point in points),
    ]
