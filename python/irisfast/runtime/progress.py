"""Reports progress on standard error: a bar on a terminal, or periodic lines in a log, after a delay."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

DISPLAY_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 10.0


def format_with_si_prefix(count: float) -> str:
    """Format `count` with three significant digits, such as 1234567 as '1.23 M'."""
    for factor, prefix in ((1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")):
        if count >= factor:
            return f"{count / factor:.3g}{prefix}"
    return f"{count:.3g}"


class Progress:
    """Counts `unit`s up to `total`. The `initial_count` of a resumed job is excluded from the rate."""

    def __init__(self, label: str, total: int, unit: str, initial_count: int = 0) -> None:
        self._label = label
        self._total = total
        self._unit = unit
        self._initial_count = initial_count
        self._count = initial_count
        self._start_time = time.monotonic()
        self._last_log_time = self._start_time
        self._bar: Any = None
        self._task_id: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, count: int = 1) -> None:
        self._count += count
        now = time.monotonic()
        if now - self._start_time < DISPLAY_DELAY_SECONDS:
            return
        if sys.stderr.isatty():
            self._update_bar(self._format_status(now))
        elif now - self._last_log_time >= LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            print(self._format_status(now), file=sys.stderr, flush=True)

    def _format_status(self, now: float) -> str:
        rate = max(self._count - self._initial_count, 1) / (now - self._start_time)
        remaining_time = timedelta(seconds=round(max(self._total - self._count, 0) / rate))
        fraction = self._count / max(self._total, 1)
        rate_text = f"{format_with_si_prefix(rate)} {self._unit}/s"
        return f"{self._label}: {fraction:.0%}, {rate_text}, {remaining_time} remaining"

    def _update_bar(self, status: str) -> None:
        if self._bar is None:
            from rich import console, progress

            columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task_id = self._bar.add_task(status, total=self._total)
            self._bar.start()
        self._bar.update(self._task_id, completed=self._count, description=status)
