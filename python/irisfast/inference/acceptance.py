"""The reasons for which `generate` drops a candidate identity, and the running count of each."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Self

import numpy as np

# Generation stops when a full window of consecutive candidates has fewer than MIN_KEPT_PER_WINDOW kept.
WINDOW_SIZE = 1000
MIN_KEPT_PER_WINDOW = 10


class DropReason(StrEnum):
    """Why a candidate identity is not written. The values are the keys of `Generated.dropped`."""

    NONE = ""
    NO_IRIS = "no usable iris"
    NEAR_REAL = "too near a training eye"
    DUPLICATE = "matches an earlier identity"
    INCONSISTENT = "samples do not match each other"
    NEAR_COPIES = "samples are near copies"


KEPT = DropReason.NONE


class AcceptanceStatistics:
    """Counts the kept and dropped candidates, and detects an acceptance rate that is too low."""

    def __init__(self) -> None:
        self.kept_count = 0
        self.drop_counts = Counter[str]()  # by the value of each DropReason
        self.is_rate_too_low = False
        self._window = deque[DropReason](maxlen=WINDOW_SIZE)

    def record_round(self, reasons: Iterable[DropReason], target_count: int) -> np.ndarray:
        """Count a round's candidates in order, and return the rows of those that are kept.

        Counting stops once `target_count` are kept or the rate is too low, so that the counts do not depend
        on the size of a round.
        """
        kept_rows = []
        for row, reason in enumerate(reasons):
            self._window.append(reason)
            if reason is KEPT:
                kept_rows.append(row)
                self.kept_count += 1
            else:
                self.drop_counts[reason.value] += 1
                is_window_full = len(self._window) == self._window.maxlen
                self.is_rate_too_low = is_window_full and self._window.count(KEPT) < MIN_KEPT_PER_WINDOW
            if self.is_rate_too_low or self.kept_count == target_count:
                break
        return np.array(kept_rows, int)

    def estimate_remaining_candidates(self, target_count: int) -> int:
        """Return how many more candidates give `target_count` kept ones, at the recent acceptance rate."""
        return (target_count - self.kept_count) * (len(self._window) + 1) // (self._window.count(KEPT) + 1)

    def find_dominant_reason(self) -> DropReason:
        """Return the most frequent drop reason among the recent candidates."""
        return Counter(reason for reason in self._window if reason is not KEPT).most_common(1)[0][0]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "reasons": np.array(list(self.drop_counts), str),
            "dropped": np.array(list(self.drop_counts.values()), np.int64),
            "recent": np.array([reason.value for reason in self._window], str),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], kept_count: int) -> Self:
        statistics = cls()
        statistics.kept_count = kept_count
        reasons = arrays["reasons"].tolist()
        statistics.drop_counts.update(dict(zip(reasons, arrays["dropped"].tolist(), strict=True)))
        statistics._window.extend(map(DropReason, arrays["recent"].tolist()))
        return statistics


def create_drop_reasons(count: int) -> np.ndarray:
    """Return an object array of `count` entries, each KEPT."""
    return np.array([KEPT] * count, object)  # np.full would store plain strings.


def format_drop_counts(drop_counts: Mapping[str, int]) -> str:
    """Return the total followed by the count for each reason, or "none"."""
    counts = ", ".join(f"{drop_counts[reason]:,} {reason}" for reason in DropReason if reason in drop_counts)
    return f"{sum(drop_counts.values()):,} ({counts})" if counts else "none"
