"""Reads CSV and .xlsx manifests, as spreadsheets save them. Every cell stays text."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from irisfast.errors import InputError, get_first_line
from irisfast.io.formats.tables import unescape_cell
from irisfast.runtime.memory import convert_memory_errors

MAX_MANIFEST_BYTES = 1 << 30
MAX_MANIFEST_COLUMNS = 1000
WORKBOOK_SUFFIXES = frozenset([".xlsx", ".xlsm"])
MANIFEST_SUFFIXES = frozenset([".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES])

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20
_MARKDOWN_FENCE = "```"
_SPREADSHEET_ENCODINGS = ["utf_16", "utf_32", "cp1252"]  # besides UTF-8
_SUMMARY_LABEL = re.compile(
    r"((grand |sub)?totals?|sum|count|average|mean|summe|gesamt|totale|合计|合計)([ :(].*)?", re.IGNORECASE
)
_FILE_NAME = re.compile(r".*(\.[a-z]\w{1,3}|[/\\].*)", re.IGNORECASE)

NumberedRows = Iterator[tuple[int, list[str]]]  # each row's cells, after its line number


@convert_memory_errors()
def read_manifest(path: Path) -> dict[str, list[str]]:
    """Return the columns by lower-case name. They include `path`, which has no empty cell."""
    try:
        _check_size(path, path.stat().st_size)
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        return _collect_columns(_read_workbook_rows(path) if is_workbook else _read_csv_rows(path), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def decode_text(data: bytes) -> str:
    """Decode UTF-8, or an encoding in which spreadsheets save text. Raises InputError for any other."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        from charset_normalizer import from_bytes

        # Tables are too short and too unlike prose to choose among all code pages, or to reject as noise.
        match = from_bytes(data, cp_isolation=_SPREADSHEET_ENCODINGS, threshold=float("inf")).best()
        if match is None:
            raise InputError('not UTF-8, UTF-16 or Windows-1252 text: save it as "CSV UTF-8"') from error
        return str(match).removeprefix("\ufeff")


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_MANIFEST_BYTES:
        raise InputError(f"{path} is too large: the limit for a manifest is {MAX_MANIFEST_BYTES >> 20} MiB")


def _read_csv_rows(path: Path) -> NumberedRows:
    """Yield the header and the rows below it, split by the delimiter that shows a `path` column."""
    try:
        lines = io.StringIO(decode_text(path.read_bytes()), newline="")
    except InputError as error:
        raise InputError(f"{path} is {error}") from error
    for title_count, line in enumerate(islice(lines, _MAX_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            if not _is_header(cell.strip().strip('"') for cell in line.split(delimiter)):
                continue
            reader = csv.reader(chain([line], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                yield from ((title_count + reader.line_num, row) for row in reader)
            except csv.Error as error:
                cause = str(error).replace("unexpected end of data", "a quotation mark above is not closed")
                raise InputError(f"{path}, line {title_count + reader.line_num}: {cause}") from error
            return


def _read_workbook_rows(path: Path) -> NumberedRows:
    """Yield the header and the rows below it, from the first sheet that has a `path` column."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # Some programs record a range that is too small.
                rows = enumerate((list(map(_format_cell, row)) for row in sheet.values), start=1)
                for line_number, cells in islice(rows, _MAX_TITLE_LINES):
                    if _is_header(cells):
                        yield line_number, cells
                        yield from _fill_merged_cells(rows, _read_merged_ranges(sheet))
                        return
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on the errors of its ZIP and XML parsers.
        cause = get_first_line(error)
        raise InputError(f"{path} is not a readable workbook ({cause}): save it as .xlsx or CSV") from error


def _read_merged_ranges(sheet: Any) -> dict[int, dict[int, int]]:
    """Return the last line of each merged range, by its first line and the index of its first column."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import iterparse

    ranges: dict[int, dict[int, int]] = {}
    # Only a fully loaded sheet exposes its merged ranges, and that creates an object for every cell.
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                first_column, first_line_number, _, last_line_number = range_boundaries(element.get("ref"))
                ranges.setdefault(first_line_number, {})[first_column - 1] = last_line_number
            element.clear()
    return ranges


def _fill_merged_cells(rows: NumberedRows, ranges: dict[int, dict[int, int]]) -> NumberedRows:
    """Repeat the value of each merged range, which only its top row stores, in its other non-empty rows."""
    open_ranges: dict[int, tuple[str, int]] = {}  # the value and the last line, by column index
    for line_number, cells in rows:
        for column, last_line_number in ranges.get(line_number, {}).items():
            if column < len(cells):
                open_ranges[column] = cells[column], last_line_number
        if any(cells):
            open_ranges = {column: item for column, item in open_ranges.items() if line_number <= item[1]}
            for column, (value, _) in open_ranges.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
        yield line_number, cells


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _is_header(cells: Iterable[str]) -> bool:
    return any(cell.strip().lower() == "path" for cell in cells)


def _collect_columns(rows: NumberedRows, path: Path) -> dict[str, list[str]]:
    line_number, header_cells = next(rows, (0, []))
    if not line_number:
        raise InputError(f"{path} has no header with a `path` column, such as: path,identity")
    header = [cell.strip().lower() for cell in header_cells]
    indices = _index_columns(header, f"{path}, line {line_number}")
    columns: dict[str, list[str]] = {name: [] for name in indices}
    path_index = indices["path"]
    for line_number, row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells == [_MARKDOWN_FENCE]:
            continue
        cells += [""] * (len(header) - len(cells))
        if not _FILE_NAME.fullmatch(cells[path_index]) and _is_summary_row(cells, header, path_index, path):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line_number}: more cells than the header has columns: "
                "name every column, and quote any cell that contains the delimiter"
            )
        if not cells[path_index]:
            raise InputError(f"{path}, line {line_number}: the path is empty")
        for name, index in indices.items():
            columns[name].append(unescape_cell(cells[index]))
    return columns


def _index_columns(header: list[str], location: str) -> dict[str, int]:
    indices = {name: index for index, name in enumerate(header) if name}
    if repeated := [name for index, name in enumerate(header) if name and indices[name] != index]:
        raise InputError(f"{location}: two columns are named {repeated[0]}")
    if "path" not in indices:
        raise InputError(f"{location}: the header has no `path` column: check its quotation marks")
    if len(indices) > MAX_MANIFEST_COLUMNS:
        raise InputError(f"{location}: the limit for a manifest is {MAX_MANIFEST_COLUMNS:,} named columns")
    return indices


def _is_summary_row(cells: list[str], header: list[str], path_index: int, manifest: Path) -> bool:
    """Return whether the row is a total or a repeated header, and names no existing file."""
    is_total = _SUMMARY_LABEL.fullmatch(next(filter(None, cells)))
    if not is_total and [cell.lower() for cell in cells] != header:
        return False
    return not os.path.isfile(manifest.parent / cells[path_index])  # noqa: PTH113 (it never raises)
