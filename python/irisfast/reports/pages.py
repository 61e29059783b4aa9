"""Writes a report's summary and plots as HTML, JSON, SVG and CSV, and builds the summaries' common parts."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from irisfast import __version__
from irisfast.errors import escape_unprintable
from irisfast.io.formats.tables import write_csv
from irisfast.matching.config import MatchConfig
from irisfast.metrics.verification import Distribution, Verification
from irisfast.reports.formatting import format_approximate, format_decimal, format_percent, format_significant
from irisfast.reports.plots import CSV_HEADER, Plot
from irisfast.runtime.directories import atomic_directory
from irisfast.runtime.files import atomic_write, read_owners

REPORT_FILES = ("report.html", "report.json", "plots")
REPORTED_FMRS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def describe_distribution(distribution: Distribution) -> dict[str, Any]:
    return {
        "pairs": distribution.pairs,
        "unscored": distribution.unscored,
        "mean": distribution.mean,
        "deviation": distribution.deviation,
        "least": distribution.quantile(0),
        "median": distribution.quantile(0.5),
        "most": distribution.quantile(1),
    }


def describe_verification(verification: Verification) -> dict[str, Any]:
    """Return the error rates, at only those FMRs that the number of impostor pairs can resolve."""
    fmrs = [fmr for fmr in REPORTED_FMRS if verification.has_both and fmr * verification.impostor_pairs >= 1]
    return {
        "eer": verification.eer,
        "eer_threshold": verification.eer_threshold,
        "d_prime": verification.d_prime,
        "genuine_pairs": verification.genuine_pairs,
        "impostor_pairs": verification.impostor_pairs,
        "operating_points": [
            {"fmr": fmr, "fnmr": verification.fnmr_at(fmr), "threshold": verification.threshold_at(fmr)}
            for fmr in fmrs
        ],
        "genuine": describe_distribution(verification.genuine),
        "impostor": describe_distribution(verification.impostor),
    }


def describe_settings(comparison: MatchConfig, encoder: str | None) -> dict[str, Any]:
    searches_all_shifts = comparison.max_shift - comparison.min_shift + 1 == comparison.shape.columns
    return {
        "version": __version__,
        "encoder": encoder,
        "code_shape": list(comparison.shape),
        "score": comparison.score,
        "shifts": "all" if searches_all_shifts else comparison.max_shift,
        "mirror": comparison.mirror,
        "alignments": comparison.alignment_count,
        "min_bits": comparison.min_bits,
    }


def write_report(
    directory: Path,
    template_name: str,
    summary: Mapping[str, Any],
    plots: Sequence[Plot],
    write_extra_files: Callable[[Path], None] = lambda directory: None,
    **context: Any,
) -> None:
    """Write REPORT_FILES to `directory`, which the caller has claimed.

    `write_extra_files` receives the staging directory, and its files are published with the report.
    """
    svgs = {plot.name: plot.render_svg() for plot in plots}
    inline_svgs = {name: Markup(svg) for name, svg in svgs.items()}  # Matplotlib has escaped their text.
    with atomic_directory(directory, read_owners(directory)["report.json"], "report.json") as staging:
        for plot in plots:
            write_text(staging / "plots" / f"{plot.name}.svg", svgs[plot.name])
            write_csv(staging / "plots" / f"{plot.name}.csv", CSV_HEADER, plot.iterate_rows())
        write_text(
            staging / "report.html",
            render_template(template_name, report=summary, plots=inline_svgs, **context),
        )
        write_text(
            staging / "report.json", json.dumps(_convert_for_json(summary), indent=2, allow_nan=False) + "\n"
        )
        write_extra_files(staging)


def render_template(template_name: str, **context: Any) -> str:
    return _get_environment().get_template(template_name).render(context)


def write_text(path: Path, text: str, private: bool = False) -> None:
    with atomic_write(path, private=private) as file:
        file.write(text.encode(errors="backslashreplace"))


def _convert_for_json(value: Any) -> Any:
    """Return `value` with NumPy scalars as Python ones, and with None for NaN and infinity."""
    if isinstance(value, Mapping):
        return {key: _convert_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_for_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("irisfast.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": format_percent,
        "decimal": format_decimal,
        "approximate": format_approximate,
        "significant": format_significant,
        "printable": escape_unprintable,
        "integer": lambda value: format_decimal(value, 0),
    }
    return environment
