"""The definition of a scaling case, and the means to instrument the library while one runs."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

Operation = Callable[[], object]
Setup = Callable[[int], Operation]  # untimed: takes the item count, and returns the operation to time
InputWriter = Callable[[int], None]  # takes the item count, and writes files in the current directory


@dataclass
class Timing:
    """The CPU times of one worker process, which instrumentation updates while the operation runs."""

    seconds: float = 0.0
    kernel_seconds: float | None = None  # inside the matching kernels, if they are instrumented
    skipped_seconds: float = 0.0  # the estimated cost of the work that instrumentation skipped
    is_extrapolated: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    workload: str | Setup  # a string is an `irisfast` command line, in which {count} is the item count
    inputs: tuple[InputWriter, ...] = ()  # each runs once for all the cases that list it
    baseline: Setup | None = None  # a lower bound on the work, such as reading the input once
    instrument: Callable[[Timing], None] | None = None  # runs untimed, before `workload`
    max_count: int | None = None  # caps the item count, for work that does not grow or is too slow
    max_baseline_count: int | None = None  # the baseline runs on at most this many, and is scaled up linearly


def replace_function(
    module: ModuleType, original: Callable[..., Any], replacement: Callable[..., Any]
) -> None:
    """Make `module` call `replacement` in place of `original`, for the rest of this process."""
    if getattr(module, original.__name__, None) is not original:
        raise AttributeError(f"{module.__name__} does not refer to {original.__name__} by that name")
    setattr(module, original.__name__, replacement)
