"""Creates the plots of an audit's report."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from irisfast.auditing.calibration.copying import CopyingTest
from irisfast.auditing.leaks.leak_test import LeakTest
from irisfast.auditing.results import Audit
from irisfast.metrics.verification import Distribution
from irisfast.reports import plots
from irisfast.reports.audit_summary import collect_quality_values
from irisfast.reports.plots import BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE, TEXT_COLOUR, VERMILION, Plot, Series

DISTANCE_LABEL = "normalized distance"
QUALITY_LABELS = {
    "quality": "overall quality",
    "usable_area": "usable iris area (%)",
    "iris_pupil_contrast": "iris–pupil contrast",
    "dilation": "dilation (%)",
    "strip_sharpness": "strip sharpness",
    "texture_density": "texture density",
}
QUALITY_BIN_COUNT = 24


def create_audit_plots(audits: Sequence[Audit]) -> list[Plot]:
    """Return the plots that have data. With several sets, the names of a set's plots end in its number."""
    test = audits[0].leak_test
    set_colours = list(zip(audits, cycle(plots.SET_COLOURS)))
    audit_plots = [
        plot
        for number, audit in enumerate(audits, 1)
        for plot in _create_set_plots(audit, f"-{number}" if len(audits) > 1 else "")
    ]
    scores = [(audit.name, audit.uniqueness.scores, colour) for audit, colour in set_colours]
    consistencies = [
        (audit.name, Distribution.of(audit.uniqueness.consistency), colour) for audit, colour in set_colours
    ]
    qualities = [
        (audit.name, collect_quality_values(audit.synthetic), colour) for audit, colour in set_colours
    ]
    if test is not None:
        scores.insert(0, ("real", test.calibration.scores, BLUE))
        consistencies.insert(0, ("real genuine pairs", test.calibration.scores.genuine, BLUE))
        qualities.insert(0, ("real", collect_quality_values(test.real), BLUE))
    consistency_series = [plots.create_cdf_series(*curve) for curve in consistencies if curve[1].pairs]
    audit_plots += [
        plots.create_det_plot(scores),
        Plot("consistency", DISTANCE_LABEL, "cumulative fraction", consistency_series),
        *(_create_quality_plot(measure, qualities) for measure in QUALITY_LABELS),
    ]
    return [plot for plot in audit_plots if plot.series]


def _create_set_plots(audit: Audit, suffix: str) -> Iterator[Plot]:
    test = audit.leak_test
    scores = audit.uniqueness.scores
    impostor_label = "synthetic impostor" if audit.uniqueness.labelled else "synthetic, all pairs"
    curves = [("synthetic genuine", scores.genuine, ORANGE), (impostor_label, scores.impostor, PURPLE)]
    thresholds = {"link": audit.uniqueness.threshold}
    if test is not None:
        curves = [
            ("real genuine", test.calibration.scores.genuine, GREEN),
            ("real impostor", test.calibration.scores.impostor, BLUE),
            *curves,
            ("synthetic against real", test.examination.distances, VERMILION),
        ]
        thresholds = {"leak": test.threshold, "release": test.release_threshold}
        yield _create_tail_plot(test, suffix)
        if test.copying is not None:
            yield _create_copying_plot(test.copying, suffix)
    yield plots.create_histogram_plot(
        f"distances{suffix}", curves, DISTANCE_LABEL, size=plots.WIDE_SIZE, vertical_lines=thresholds
    )


def _create_tail_plot(test: LeakTest, suffix: str) -> Plot:
    """Plot the measured impostor tails, and the fitted line that sets the leak threshold."""
    examination = test.examination
    curves = [
        ("real impostor", test.calibration.scores.impostor, BLUE),
        ("synthetic against real", examination.distances, VERMILION),
    ]
    if examination.holdout is not None:
        curves.append(("against holdout", examination.holdout.distances, SKY_BLUE))
    series = [plots.create_cdf_series(*curve) for curve in curves if curve[1].pairs]
    tail = min(
        examination.tails.values(),
        key=lambda tail: tail.compute_threshold(examination.comparison_count, test.false_alarm),
    )
    distances = np.array([test.threshold, tail.anchor])
    rates = np.array([tail.compute_rate(distance) for distance in distances])
    series.append(Series("extrapolation", distances, rates, TEXT_COLOUR, is_dashed=True))
    return Plot(
        f"tail{suffix}",
        DISTANCE_LABEL,
        "cumulative fraction of pairs",
        series,
        vertical_lines={"leak": test.threshold},
        x_limits=(test.threshold - 0.4 * (0.5 - test.threshold), 0.5),
        log_y_limits=(rates[0], 1),
    )


def _create_copying_plot(test: CopyingTest, suffix: str) -> Plot:
    series = [
        plots.create_cdf_series("impostors", test.impostors, BLUE),
        plots.create_cdf_series("synthetic", test.synthetic, VERMILION),
    ]
    return Plot(
        f"nearest{suffix}", "distance to the nearest real eye", "cumulative fraction of images", series
    )


def _create_quality_plot(measure: str, sets: Sequence[tuple[str, dict[str, np.ndarray], str]]) -> Plot:
    curves = [(label, values[measure], colour) for label, values, colour in sets if measure in values]
    series = []
    if curves:
        limits = np.percentile(np.concatenate([values for _, values, _ in curves]), [0.2, 99.8])
        edges = np.histogram_bin_edges(limits, QUALITY_BIN_COUNT)
        centres = edges[0] + (np.arange(-1, QUALITY_BIN_COUNT + 1) + 0.5) * (edges[1] - edges[0])
        for label, values, colour in curves:
            fractions = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] / len(values)
            series.append(Series(label, centres, np.pad(fractions, 1), colour, is_histogram=True))
    return Plot(f"quality-{measure.replace('_', '-')}", QUALITY_LABELS[measure], "", series, plots.SMALL_SIZE)
