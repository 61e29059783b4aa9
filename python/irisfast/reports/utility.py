"""The report of `utility`. It holds no image, path or identity, and is safe to publish."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irisfast import __version__
from irisfast.errors import escape_unprintable
from irisfast.reports import pages
from irisfast.reports.formatting import MISSING_VALUE, format_percent
from irisfast.reports.plots import BLUE, SET_COLOURS, Plot, Series
from irisfast.runtime.files import check_output_directory, register_outputs
from irisfast.runtime.locks import lock_arguments

if TYPE_CHECKING:
    from irisfast.experiments.results import Comparison, MetricKey, Outcome, Utility

# By task: the labels of the x axis, of the ROC's y axis and of the DET's y axis.
_AXIS_LABELS = {
    "recognition": ("false match rate", "true accept rate", "false non-match rate"),
    "pad": ("false detection rate (BPCER)", "true detection rate", "APCER, over all attacks"),
}
_OPERATING_POINT_NAMES = {"tar": "FMR", "tdr": "FDR", "apcer": "BPCER"}
_DET_LOWER_LIMIT = 1e-3  # of the y axis, unless a curve goes lower


def check_report_directory(directory: Path) -> None:
    """Raise InputError if the report would replace a file that `utility` did not write."""
    check_output_directory(directory, "utility", pages.REPORT_FILES)


@lock_arguments("folder")
def write_utility(utility: "Utility", folder: str | Path) -> None:
    """Write an experiment's report.html, report.json and plots/ to the directory `folder`."""
    directory = Path(folder)
    register_outputs(directory, "utility", pages.REPORT_FILES)
    plots = [
        plot
        for index, comparison in enumerate(utility.comparisons)
        for plot in _create_plots(index, comparison, utility.task)
    ]
    pages.write_report(
        directory,
        "utility.html",
        summarise_utility(utility),
        plots,
        format_rate=_format_rate,
        format_difference=_format_difference,
    )


def summarise_utility(utility: "Utility") -> dict[str, Any]:
    """Return the content of report.json."""
    from irisfast.experiments.confidence_intervals import CONFIDENCE_LEVEL

    comparisons = [
        {
            "protocol": comparison.protocol,
            "title": comparison.title,
            "arms": list(map(_describe_outcome, comparison.outcomes)),
        }
        for comparison in utility.comparisons
    ]
    return {
        "task": utility.task,
        "simulated": any(counts["simulated"] for counts in utility.sets.values()),
        "comparisons": comparisons,
        "skipped": utility.skipped,
        "sets": utility.sets,
        "separate_test": utility.separate_test,
        "overlap_threshold": utility.overlap_threshold,
        "confidence": CONFIDENCE_LEVEL,
        "seeds": utility.seeds,
        "recipe": utility.recipe,
        "settings": utility.settings,
        "version": __version__,
    }


def format_utility_summary(utility: "Utility") -> list[str]:
    summary = summarise_utility(utility)
    lines = []
    for comparison in summary["comparisons"]:
        lines.append(comparison["title"])
        for arm in comparison["arms"]:
            eer = arm["figures"][0]
            line = f"  {arm['title']}: EER {_format_rate(eer)}"
            if arm["verdict"]:
                line += f"; {_format_difference(eer['difference'])} points: {arm['verdict']}"
            lines.append(line)
    lines += [f"skipped {protocol}: {reason}" for protocol, reason in utility.skipped.items()]
    lines.append(
        f"Means over {len(utility.seeds)} seeds, with {format_percent(summary['confidence'])} confidence "
        "intervals."
    )
    if simulated_sets := [name for name, counts in utility.sets.items() if counts["simulated"]]:
        lines.append(f"Simulated images: {', '.join(simulated_sets)}.")
    return list(map(escape_unprintable, lines))


def _format_rate(estimate: dict[str, Any]) -> str:
    return _format_interval(estimate, ".2f", "%")


def _format_difference(estimate: dict[str, Any]) -> str:
    """Return a signed difference and its interval, in percentage points."""
    return _format_interval(estimate, "+.2f", "").replace("-", "−")


def _format_interval(estimate: dict[str, Any], format_spec: str, unit: str) -> str:
    values = [100 * estimate[name] for name in ("mean", "low", "high")]
    mean, low, high = (MISSING_VALUE if math.isnan(value) else format(value, format_spec) for value in values)
    return f"{mean}{unit} ({low} to {high})"


def _describe_outcome(outcome: "Outcome") -> dict[str, Any]:
    metrics = [
        {
            "title": _format_metric_title(key),
            "name": key.name,
            "at": key.operating_point,
            "attack": key.attack,
            **asdict(metric.estimate),
            "by_seed": metric.by_seed,
            "difference": metric.difference and asdict(metric.difference),
        }
        for key, metric in outcome.metrics.items()
    ]
    return {
        "title": outcome.title,
        "verdict": outcome.verdict,
        "trained_on": outcome.training_counts,
        "tested_on": outcome.test_counts,
        "figures": metrics,
    }


def _format_metric_title(key: "MetricKey") -> str:
    title = key.name.upper() + (f", {key.attack}," if key.attack else "")
    if key.operating_point is None:
        return title
    return f"{title} at {format_percent(key.operating_point)} {_OPERATING_POINT_NAMES[key.name]}"


def _create_plots(index: int, comparison: "Comparison", task: str) -> tuple[Plot, Plot]:
    """Return the ROC plot and the DET plot of a comparison."""
    x_label, roc_label, det_label = _AXIS_LABELS[task]
    rocs = [
        Series(outcome.title, outcome.roc[0], outcome.roc[1], colour)
        for outcome, colour in zip(comparison.outcomes, (BLUE, *SET_COLOURS), strict=False)
    ]
    dets = [replace(roc, y=1 - roc.y) for roc in rocs]
    x_limits = min(0.1, *(roc.x[0] for roc in rocs)), 1
    y_limits = min(det.y[det.y > 1e-9].min(initial=_DET_LOWER_LIMIT) for det in dets), 1
    return (
        Plot(f"roc-{index}", x_label, roc_label, rocs, log_x_limits=x_limits),
        Plot(f"det-{index}", x_label, det_label, dets, log_x_limits=x_limits, log_y_limits=y_limits),
    )
