"""CPU timing of short operations."""

import time
import timeit
from collections.abc import Callable

ROUND_COUNT = 3


def measure_cpu_milliseconds(operation: Callable[[], object], item_count: int) -> float:
    """Return the CPU time per item in the fastest of ROUND_COUNT calls of `operation`."""
    seconds = timeit.repeat(operation, timer=time.process_time, repeat=ROUND_COUNT, number=1)
    return 1000 * min(seconds) / item_count
