"""Describes plots as data, so that each can be rendered as SVG and exported as CSV."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from irisfast.metrics.verification import BIN_EDGES, Distribution, Verification
from irisfast.reports.formatting import format_power_of_ten

# The Okabe-Ito palette, which is distinguishable with any common colour vision deficiency.
BLUE = "#0072b2"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"
SKY_BLUE = "#56b4e9"

TEXT_COLOUR = "#1c2430"
AXIS_COLOUR = "#6b7482"
SET_COLOURS = (VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, TEXT_COLOUR)

# Figure sizes, in inches.
WIDE_SIZE = (8.6, 3.3)
DEFAULT_SIZE = (4.2, 3.3)
SMALL_SIZE = (2.8, 1.9)

BINS_PER_BAR = 64  # gives bars of width 1/256
CURVE_RESOLUTION = 200  # steps per axis to which a curve is downsampled
MAX_LOG_TICK_INTERVALS = 7
CSV_HEADER = ("series", "x", "y")

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "irisfast",  # makes the output deterministic
    "text.parse_math": False,  # a dollar sign in a set's name is literal text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": AXIS_COLOUR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], TEXT_COLOUR),
}


@dataclass(frozen=True)
class Series:
    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str
    is_histogram: bool = False  # whether this is a histogram, with the bars' centres in x
    is_dashed: bool = False


@dataclass(frozen=True)
class Plot:
    name: str  # the stem of its files
    x_label: str
    y_label: str
    series: Sequence[Series]
    size: tuple[float, float] = DEFAULT_SIZE
    vertical_lines: dict[str, float] = field(
        default_factory=dict
    )  # labelled vertical lines, from left to right
    x_limits: tuple[float, float] | None = None
    log_x_limits: tuple[float, float] | None = None  # the limits of a logarithmic axis
    log_y_limits: tuple[float, float] | None = None

    def iterate_rows(self) -> Iterator[tuple[str, float, float | None]]:
        """Yield the rows of the CSV file: each point, and then each vertical line without a y."""
        for series in self.series:
            for x, y in zip(series.x.tolist(), series.y.tolist(), strict=True):
                yield series.label, x, y
        for label, x in self.vertical_lines.items():
            yield label, x, None

    def render_svg(self) -> str:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(_STYLE):
            figure = Figure(self.size)
            self._render_figure(figure)
            buffer = io.StringIO()
            figure.savefig(
                buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
        document = buffer.getvalue()
        return document[document.index("<svg") :]

    def _render_figure(self, figure: Any) -> None:
        # Margins are set in inches, because a layout engine would render the figure twice.
        width, height = self.size
        legend_columns = 3 if self.size == WIDE_SIZE else 2
        legend_rows = -(-len(self.series) // legend_columns)
        left = 0.62 if self.y_label else 0.15
        right = 0.15
        bottom = 0.45
        top = 0.1 + 0.18 * legend_rows
        axes = figure.add_axes(
            (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
        )
        lines = [_render_series(axes, series) for series in self.series]
        for index, (label, x) in enumerate(self.vertical_lines.items()):
            axes.axvline(x, color=TEXT_COLOUR, linewidth=0.9, linestyle=":" if index else "-")
            alignment, label_offset = ("left", 3) if index else ("right", -2)
            axes.annotate(
                label,
                (x, 1),
                (label_offset, -4),
                ("data", "axes fraction"),
                "offset points",
                rotation=90,
                va="top",
                ha=alignment,
            )
        axes.set(xlabel=self.x_label, ylabel=self.y_label, xlim=self.x_limits)
        for name, limits in (("x", self.log_x_limits), ("y", self.log_y_limits)):
            if limits is not None:
                _set_log_scale(axes, name, *limits)
        if self.log_y_limits is None:
            axes.set_ylim(bottom=0)
        if not self.y_label:
            axes.locator_params("x", nbins=4)
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)
        if legend_rows:
            labels = [series.label for series in self.series]
            axes.legend(
                lines, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=legend_columns, borderaxespad=0
            )


def _render_series(axes: Any, series: Series) -> Any:
    if series.is_histogram:
        axes.fill_between(series.x, series.y, step="mid", color=series.colour, alpha=0.13, linewidth=0)
    style = {
        "drawstyle": "steps-mid" if series.is_histogram else "default",
        "linestyle": "--" if series.is_dashed else "-",
    }
    return axes.plot(series.x, series.y, color=series.colour, linewidth=1.3, **style)[0]


def _set_log_scale(axes: Any, name: str, lower_limit: float, upper_limit: float) -> None:
    """Make the axis `name` logarithmic, with its limits rounded outwards to powers of ten."""
    min_exponent = int(np.floor(np.log10(lower_limit)))
    max_exponent = int(np.ceil(np.log10(upper_limit)))
    tick_step = max(1, -(-(max_exponent - min_exponent) // MAX_LOG_TICK_INTERVALS))
    exponents = range(max_exponent, min_exponent - 1, -tick_step)
    # The limits come first, since autoscaling warns about a curve that is zero throughout.
    axes.set(**{f"{name}lim": (10.0**min_exponent, 10.0**max_exponent)})
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_ticks(
        [10.0**exponent for exponent in exponents], [format_power_of_ten(exponent) for exponent in exponents]
    )
    axis.set_ticks([], minor=True)


def _create_histogram_series(label: str, distribution: Distribution, colour: str) -> Series:
    """Return the fraction of the pairs in each bar, with one empty bar at each end of the occupied range."""
    counts = np.pad(distribution.counts[1:].reshape(-1, BINS_PER_BAR).sum(axis=1), 1)
    counts[1] += distribution.counts[0]
    occupied_bars = np.flatnonzero(counts)
    bars = np.arange(occupied_bars[0] - 1, occupied_bars[-1] + 2)
    return Series(
        label,
        (bars - 0.5) * BIN_EDGES[BINS_PER_BAR],
        counts[bars] / distribution.pairs,
        colour,
        is_histogram=True,
    )


def create_cdf_series(label: str, distribution: Distribution, colour: str) -> Series:
    """Return the empirical cumulative distribution function of the distances, as a step curve."""
    bins = np.flatnonzero(distribution.counts)
    fractions = distribution.cumulative[bins] / distribution.pairs
    indices = _downsample_curve(np.log(fractions), fractions)
    x = np.repeat(BIN_EDGES[bins[indices]], 2)
    y = np.repeat(fractions[indices], 2)
    return Series(label, x, np.append(0, y[:-1]), colour)


def create_histogram_plot(
    name: str, curves: Sequence[tuple[str, Distribution, str]], x_label: str, **options: Any
) -> Plot:
    """Plot each (label, distribution, colour) on a logarithmic y axis, on which a single pair is visible."""
    curves = [curve for curve in curves if curve[1].pairs]
    min_fraction = 0.5 / max((distribution.pairs for _, distribution, _ in curves), default=1)
    return Plot(
        name,
        x_label,
        "fraction of pairs",
        [_create_histogram_series(*curve) for curve in curves],
        log_y_limits=(min_fraction, 1),
        **options,
    )


def create_det_plot(curves: Sequence[tuple[str, Verification, str]]) -> Plot:
    """Plot FNMR against FMR for each (label, verification, colour). A rate of zero lies outside the axes."""
    curves = [curve for curve in curves if curve[1].has_both]
    series = []
    for label, verification, colour in curves:
        fmr, fnmr = verification.rates()
        indices = _downsample_curve(*np.log(np.maximum([fmr, fnmr], 1e-30)))
        indices = np.union1d(indices, np.maximum(indices - 1, 0))  # the corner before each step
        series.append(
            Series(label + " (no errors)" * (verification.eer == 0), fmr[indices], fnmr[indices], colour)
        )
    min_fmr = 1 / max((curve[1].impostor_pairs for curve in curves), default=10)
    min_fnmr = 0.5 / max((curve[1].genuine_pairs for curve in curves), default=10)
    x_log = min(min_fmr, 0.1), 1
    y_log = min(min_fnmr, 0.1), 1
    return Plot(
        "det", "false match rate", "false non-match rate", series, log_x_limits=x_log, log_y_limits=y_log
    )


def _downsample_curve(*coordinates: np.ndarray) -> np.ndarray:
    """Return the indices at which a monotone curve has moved visibly along at least one coordinate."""
    cells = np.floor(
        [CURVE_RESOLUTION * (values - values[-1]) / (np.ptp(values) or 1) for values in coordinates]
    )
    return np.flatnonzero(np.append(True, np.diff(cells).any(axis=0)))
