"""The score table and the console summary of `detect`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from irisfast.errors import escape_unprintable
from irisfast.io.formats.tables import write_csv
from irisfast.metrics.detection import Detection, list_resolvable_bpcers
from irisfast.reports.formatting import format_percent
from irisfast.runtime.locks import lock_arguments

if TYPE_CHECKING:
    from irisfast.inference.detect import Detected

SCORE_COLUMNS = ("path", "domain", "score", "attack", "note")
MAX_LISTED_FAILURES = 20


@lock_arguments("path")
def write_scores(detected: "Detected", path: Path) -> None:
    decisions = [None if np.isnan(score) else str(score > 0).lower() for score in detected.scores]
    rows = zip(detected.names, detected.domains, detected.scores, decisions, detected.notes, strict=True)
    write_csv(path, SCORE_COLUMNS, rows)


def format_detection_summary(detected: "Detected") -> list[str]:
    is_failed = np.isnan(detected.scores)
    is_flagged = detected.scores > 0
    failure_count = int(is_failed.sum())
    headline = f"{len(is_failed):,} inputs: {is_flagged.sum():,} flagged as attacks, {failure_count:,} failed"
    if unsegmented_count := sum(map(bool, detected.notes)) - failure_count:
        headline += f"; {unsegmented_count:,} are strips or show no iris, and were scored as whole images"
    lines = [headline, *detected.remarks]
    lines += [
        f"failed: {detected.names[row]}: {detected.notes[row]}"
        for row in np.flatnonzero(is_failed)[:MAX_LISTED_FAILURES]
    ]
    if failure_count > MAX_LISTED_FAILURES:
        lines.append(f"failed: and {failure_count - MAX_LISTED_FAILURES:,} more")
    domains = np.array(detected.domains)
    scored_counts = Counter(domains[~is_failed].tolist())
    flagged_counts = Counter(domains[is_flagged].tolist())
    flag_rates = [
        f"{format_percent(flagged_counts[domain] / count)} of {domain}"
        for domain, count in sorted(scored_counts.items())
        if domain
    ]
    if flag_rates:
        lines.append(f"flagged: {', '.join(flag_rates)}")
    if detected.detection is not None:
        lines += _format_error_rates(detected.detection, detected.simulated)
    return list(map(escape_unprintable, lines))


def _format_error_rates(detection: Detection, is_simulated: bool) -> list[str]:
    lines = [f"EER {format_percent(detection.eer)}{' on simulated images' if is_simulated else ''}"]
    for bpcer in list_resolvable_bpcers(detection.bona_fide.pairs):
        apcers = ", ".join(
            f"{attack} {format_percent(rate)}" for attack, rate in detection.apcer_at(bpcer).items()
        )
        lines.append(
            f"At a BPCER (FDR) of {format_percent(bpcer)}, flagging scores of at least "
            f"{detection.threshold_at(bpcer):.6g}: TDR {format_percent(detection.tdr_at(bpcer))}; APCER "
            f"{apcers}"
        )
    return lines
