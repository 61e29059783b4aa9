"""Options that several commands share."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

import typer

from irisfast.errors import InputError

Value = TypeVar("Value")

DeviceOption = Annotated[str, typer.Option(help="The device to compute on: auto, cpu or cuda.")]
ThreadsOption = Annotated[int | None, typer.Option(help="The number of threads.", show_default="all cores")]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler has this address."),
]
ScoreOption = Annotated[
    str, typer.Option(help="The distance function: hamming, normalized, open-iris or osiris.")
]
ShiftsOption = Annotated[
    str | None,
    typer.Option(
        metavar="N|all",
        help="The columns to search in each direction, or all for the full circle.",
        show_default="15",
    ),
]
MirrorOption = Annotated[bool, typer.Option(help="Also compare the left-right mirror image of each probe.")]


def parse_shifts(text: str | None) -> int | str | None:
    """Convert the text of --shifts to the library's `shifts` argument."""
    return int(text) if text is not None and text.isdecimal() else text


def collect_assignments(option: str, assignments: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Return the NAME=VALUE pairs of `option` as a dictionary, and reject a name with two values."""
    values: dict[str, Value] = {}
    for name, value in assignments:
        if values.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} more than once, as {values[name]!r} and {value!r}")
    return values
