"""Reports each pytest benchmark in pairs per second, and as a ratio to a peer from the same run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

_RATES_KEY = pytest.StashKey[dict[str, dict[str, float]]]()


@dataclass(frozen=True)
class RateRecorder:
    benchmark: Any  # the fixture of pytest-benchmark
    rates: dict[str, dict[str, float]]  # pairs per second, by group and label

    def measure_rate(
        self, group: str, label: str, pair_count: int, operation: Callable[[], object], rounds: int = 3
    ) -> None:
        """Record the rate in the fastest of `rounds` calls. Ratios are to the first label of each `group`."""
        self.benchmark.group = group
        self.benchmark.pedantic(operation, rounds=rounds)
        if self.benchmark.disabled:
            return
        rate = pair_count / self.benchmark.stats.stats.min
        self.benchmark.extra_info["pairs_per_second"] = rate
        self.rates.setdefault(group, {})[label] = rate


@pytest.fixture
def recorder(benchmark: Any, pytestconfig: pytest.Config) -> RateRecorder:
    return RateRecorder(benchmark, pytestconfig.stash.setdefault(_RATES_KEY, {}))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for group, rates in config.stash.get(_RATES_KEY, {}).items():
        terminalreporter.section(group)
        baseline_rate = next(iter(rates.values()))
        for label, rate in rates.items():
            terminalreporter.write_line(
                f"{label:52} {rate / 1e6:7.2f} M pairs/s {rate / baseline_rate:6.2f}x"
            )
