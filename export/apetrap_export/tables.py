"""CSV and Excel tables. Reading tolerates any delimiter or letter case, titles and blank rows."""

import csv
import io
import logging
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from apetrap.errors import InputError
from apetrap.files import require_nonempty_file
from apetrap.storage.atomic import write_atomically

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES, MAX_TABLE_ROWS = 100_000_000, 2_000_000
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# The missing-value markers of R, pandas and Camtrap DP, plus apetrap's own "unknown".
MISSING_VALUES = frozenset(("", "-", "?", "#n/a", "n/a", "na", "nan", "none", "null", "unknown"))
_HEADER_SEARCH_ROWS = 50

_HeaderTest = Callable[[Sequence[str]], bool]


class Table(NamedTuple):
    name: str
    """The worksheet's; empty for CSV."""
    header: list[str]
    rows: dict[int, list[str]]
    """By 1-based row number. Each has the length of `header`."""


class Row(NamedTuple):
    number: int
    """1-based, as in a spreadsheet."""
    cells: dict[str, str]
    """Keyed by normalised column name."""

    def parse_float(self, column: str, table_path: Path) -> float:
        """Return NaN if the column is absent or the cell is in MISSING_VALUES."""
        cell = self.cells.get(column, "")
        number = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        try:
            return math.nan if cell.casefold() in MISSING_VALUES else float(number)
        except ValueError:
            raise InputError(
                f"{table_path}: row {self.number}: {column} is '{cell}', not a number"
            ) from None


def read_table(path: Path, *column_sets: Sequence[str]) -> list[Row]:
    """Return the rows below the first header that contains any of `column_sets` in full."""

    def is_header(cells: Sequence[str]) -> bool:
        names = set(map(normalise_column_name, cells))
        return any(map(names.issuperset, column_sets))

    if not (tables := read_tables(path, is_header, MAX_TABLE_ROWS)):
        expected = "; or ".join(", ".join(columns) for columns in column_sets)
        raise InputError(f"{path}: no header row with the columns {expected}")
    if len(tables) > 1:
        names = ", ".join(f"'{table.name}'" for table in tables)
        raise InputError(f"{path}: the worksheets {names} all have such a table; keep only one")
    header = list(map(normalise_column_name, tables[0].header))
    if duplicates := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: two columns are called {duplicates[0]}")
    rows = tables[0].rows.items()
    return [Row(number, dict(zip(header, cells, strict=True))) for number, cells in rows]


def read_tables(path: Path, is_header: _HeaderTest, max_row_count: int) -> list[Table]:
    """Return the table of a CSV file, or of each visible worksheet that has a header."""
    require_nonempty_file(path)
    _check_size(path, path.stat().st_size)
    parse = partial(_parse_table, path, is_header, max_row_count)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, parse)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: cannot read {path.suffix} files; save it as .xlsx or .csv")
    text, error_message = read_text(path), None
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            if table := parse("", reader):
                return [table]
        except csv.Error as error:
            error_message = f"{path}: line {reader.line_num}: {error}"
    if error_message:
        raise InputError(error_message)
    return []


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], encoding: str = "utf-8"
) -> None:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    # An apostrophe keeps a spreadsheet from evaluating text as a formula.
    writer.writerows(
        [
            f"'{cell}" if type(cell) is str and cell.startswith(FORMULA_PREFIXES) else cell
            for cell in row
        ]
        for row in chain([header], rows)
    )
    write_atomically(path, buffer.getvalue().encode(encoding))


def read_text(path: Path) -> str:
    _check_size(path, path.stat().st_size)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again as UTF-8") from error


def normalise_column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def _parse_table(
    path: Path, is_header: _HeaderTest, max_row_count: int, name: str, grid: Iterable[Sequence[str]]
) -> Table | None:
    stripped = ((number, list(map(str.strip, row))) for number, row in enumerate(grid, 1) if row)
    numbered = ((number, cells) for number, cells in stripped if any(cells))
    header = next((row for _, row in islice(numbered, _HEADER_SEARCH_ROWS) if is_header(row)), None)
    if header is None:
        return None
    table, names = Table(name, header, {}), list(map(normalise_column_name, header))
    for number, cells in numbered:
        if any(cells[len(header) :]) and not name:
            raise InputError(f"{path}: row {number} has more cells than the header's {len(header)}")
        header += (
            [""] * (len(cells) - len(header)) * bool(name)
        )  # a note beside a worksheet's table
        if list(map(normalise_column_name, cells[: len(names)])) != names:
            table.rows[number] = cells
        if len(table.rows) > max_row_count:
            raise InputError(f"{path}: has more than the limit of {max_row_count:,} rows")
    for cells in table.rows.values():
        cells[:] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return table


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TABLE_BYTES // 10**6} MB")


def _read_workbook(
    path: Path, parse: Callable[[str, Iterable[Sequence[str]]], Table | None]
) -> list[Table]:
    import openpyxl

    tables = []
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # one formatted cell may declare a million rows
                is_visible = sheet.sheet_state == "visible"
                if table := is_visible and parse(sheet.title, map(_format_cells, sheet.rows)):
                    tables.append(table)
                else:
                    cause = "has no such table" if is_visible else "is hidden"
                    logger.warning(f"{path}: skipped the worksheet '{sheet.title}', which {cause}")
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates arbitrary ZIP and XML errors
        raise InputError(f"{path}: not an Excel workbook, or corrupt") from error
    return tables


def _format_cells(cells: Sequence[Any]) -> list[str]:
    """Omit trailing empty cells, and a time of midnight that the cell's format does not show."""
    texts = []
    for cell in cells:
        text = "" if cell.value is None else str(cell.value)
        is_date = isinstance(cell.value, datetime) and "h" not in cell.number_format.lower()
        texts.append(text.removesuffix(" 00:00:00") if is_date else text)
    while texts and not texts[-1]:
        texts.pop()
    return texts
