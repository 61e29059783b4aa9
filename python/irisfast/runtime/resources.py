"""The cores and memory that this process may use, which SLURM or a container may limit through cgroups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from irisfast.errors import InputError

CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
MAX_RESULT_MEMORY_FRACTION = 3 / 4
_MAX_UNCHECKED_BYTES = 1 << 24  # Reading the limits would slow a small call down.


def count_available_cores() -> int:
    """Return the number of cores that the affinity mask and the cgroups' CPU quotas allow."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([core_count, *_read_cpu_quotas()])


def get_memory_limit() -> int:
    """Return the minimum of the physical memory and the cgroups' memory limits, in bytes."""
    limits = [*_read_cgroup_values("", "memory.max"), *_read_cgroup_values("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def check_memory(byte_count: int, description: str, remedy: str) -> None:
    """Raise InputError if a result of `byte_count` bytes cannot fit. Call it before the allocation."""
    if byte_count <= _MAX_UNCHECKED_BYTES:
        return
    limit = get_memory_limit()
    if byte_count > MAX_RESULT_MEMORY_FRACTION * limit:
        raise InputError(
            f"{description} needs {byte_count / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:.1f} GB: {remedy}"
        )


@cache
def _read_cpu_quotas() -> list[int]:
    quotas = [
        *_read_cgroup_values("", "cpu.max"),
        *_read_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return [math.ceil(quota / period) for quota, period in quotas if quota > 0]


def _read_cgroup_values(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for this process's cgroup and each ancestor that sets a limit.

    cgroup v2 has one hierarchy, whose `controller` is "". cgroup v1 has one hierarchy for each controller.
    """
    for line in CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if CGROUP_MEMBERSHIP_FILE.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            cgroup = Path(path.lstrip("/"))
            for directory in (cgroup, *cgroup.parents):
                with suppress(OSError, ValueError):  # The file is missing, or contains "max".
                    texts = [(CGROUP_ROOT / controller / directory / name).read_text() for name in file_names]
                    yield [int(word) for text in texts for word in text.split()]
