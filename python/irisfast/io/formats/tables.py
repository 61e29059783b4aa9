"""Writes CSV files with text escaped so that a spreadsheet does not evaluate it as a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from irisfast.runtime.files import atomic_write, check_replaceable

# Spreadsheets evaluate a cell that starts like this as a formula, unless an apostrophe comes first.
# Text that already has apostrophes there gets one more, so that the escaping is reversible.
_FORMULA = re.compile(r"'*[=+\-@\t\r\n\uff1d\uff0b\uff0d\uff20]")  # the last four are the full-width signs


def write_csv(
    path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]], *, private: bool = False
) -> None:
    """Write UTF-8 CSV atomically. None and NaN become empty cells. `rows` is consumed lazily."""
    options = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    with atomic_write(Path(path), "w", private=private, durable=True, **options) as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_cell, header))
        writer.writerows(map(_escape_cell, row) for row in rows)


def check_csv_output(path: Path, header: Sequence[str]) -> None:
    """Raise InputError if `path` holds anything but a table with `header`. Call it before the work."""
    first_line = ",".join(header).encode() + b"\r\n"

    def has_header(existing: Path) -> bool:
        with existing.open("rb") as file:
            return file.read(len(first_line)) == first_line

    check_replaceable(path, has_header, "an earlier table from this command")


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe with which `write_csv` escapes a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escape_cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if value != value else value
