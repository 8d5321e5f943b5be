"""Read a sheet of a workbook, through the same header and footer rules as a text file."""

import re
import struct
import zlib
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from densa.errors import DensaError
from densa.findings import Remedy, note, warn
from densa.io.formula_files import calculated_columns
from densa.io.header import HEAD_ROWS, find_header, is_value_column, text_rows
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    OddRows,
    Origin,
    RawTable,
    check_width,
    with_one_decimal_mark,
)
from densa.io.row_filter import RowFilter, pad_records
from densa.io.workbook_parts import Marks, sheet_marks, whole_format
from densa.wording import file_name, listed, setting

_SAMPLE_ROWS = 50
_FEWEST_SWAPPED = 8  # distinct dates
_TYPED_DATE = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}\b")
_ODS_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
# What the libraries raise for a damaged workbook.
_DAMAGE: tuple[type[Exception], ...] = (CalamineError, BadZipFile, zlib.error, struct.error)
_DAMAGE += (ParseError, ExpatError, OSError, EOFError, LookupError, ValueError, RuntimeError)


@dataclass(frozen=True)
class SheetOrigin(Origin):
    header_line: int | None
    sheet: str
    left: int  # the table's first column, from 0


class _Sheet(NamedTuple):
    title: str
    name: str  # in messages
    start: tuple[int, int]  # of the cells in use
    values: list
    marks: Marks


class _Percent(float):
    """The 10 of a cell that holds 0.1 and shows 10%, as the same sheet has it in CSV."""


_NUMBERS = (float, int, _Percent, timedelta)


def open_workbook(source: ByteSource, options: FileOptions) -> RawTable:
    odd_rows = OddRows()
    sheet = _read_sheet(source, options)
    name, first_row, values = sheet.name, sheet.start[0] + 1, sheet.values
    records = [(line, list(map(_as_text, row))) for line, row in enumerate(values, first_row)]
    header = find_header(name, text_rows(records[:HEAD_ROWS]), options, odd_rows)
    padded = pad_records(records[header.first_data_line - first_row :], len(header.names))
    row_filter = RowFilter(name, header.names, odd_rows, lambda: [padded.block])
    cells, lines, _ = row_filter.data_rows(padded, True, True)
    kept = [values[line - first_row] for line in lines.tolist()]
    columns = [
        _typed(text, [row[at] for row in kept], header.names[at]) for at, text in enumerate(cells)
    ]
    _warn_of_formulas(source.name, sheet, header.names, columns, set(lines.tolist()))
    block = CellBlock(pl.DataFrame(columns), lines)
    origin = SheetOrigin(source, header.line, sheet.title, sheet.start[1])
    calculated = partial(
        calculated_columns, source, sheet.title, origin.left, lines, sheet.marks.compiled
    )
    return RawTable(
        name,
        header.names,
        lambda _: iter([block]),
        odd_rows,
        origin=origin,
        calculated_from=calculated,
    )


def _typed(text: pl.Series, given: list[Any], name: str) -> pl.Series:
    """A cell that the sheet stores as a number stays one, however its text could be read."""
    values = _with_durations(given)
    if _are_swapped(values):
        values = [v.replace(month=v.day, day=v.month) if isinstance(v, date) else v for v in values]
        note(
            "dates_swapped",
            f'swapped day and month in the dates of "{name or int(text.name) + 1}" that the '
            "spreadsheet had converted, as it left all those past the 12th as text",
            name,
        )
    text = text if values is given else pl.Series(text.name, map(_as_text, values))
    is_number = pl.Series([type(v) in _NUMBERS for v in values], dtype=pl.Boolean)
    if text.filter(~is_number & (text != "")).is_empty():
        return text.str.strip_suffix("%").cast(pl.Float64, strict=False)
    return with_one_decimal_mark(text, is_number)


def _with_durations(values: list[Any]) -> list[Any]:
    """Of a column: ods gives a duration of under a day as a time, and any other as text."""
    is_written = any(type(v) is str and v.startswith(("PT", "-PT")) for v in values)
    if not (is_written or timedelta in map(type, values)):
        return values

    def as_duration(value: object) -> object:
        if isinstance(value, time):
            return datetime.combine(date.min, value) - datetime.min
        if isinstance(value, str) and (parts := _ODS_DURATION.fullmatch(value)):
            hours, minutes, seconds = (float(parts[1] + part) for part in parts.groups()[1:])
            return timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return value

    return list(map(as_duration, values))


def _are_swapped(values: list[Any]) -> bool:
    """Whether dates were pasted into a spreadsheet that takes day and month in the other order.

    It makes a wrong date of each whose day is up to 12, and leaves the others as text.
    """
    taken = {(v.year, v.month, v.day) for v in values if isinstance(v, date)}
    if not taken or max(day for _, _, day in taken) > 12:
        return False
    left = {found for v in values if isinstance(v, str) and (found := _TYPED_DATE.match(v))}
    days = {found[0]: max(int(found[1]), int(found[2])) for found in left}
    is_enough = len(taken) + len(days) >= _FEWEST_SWAPPED and 4 * len(days) >= len(taken)
    return is_enough and min(days.values()) > 12


def _warn_of_formulas(
    source: str, sheet: _Sheet, header: list[str], columns: list[pl.Series], lines: set[int]
) -> None:
    left = sheet.start[1]
    positions = {column - left for row, column in sheet.marks.uncalculated if row + 1 in lines}
    names = [
        title or f"column_{at + 1}"
        for at, (title, cells) in enumerate(zip(header, columns, strict=True))
        # Zeros among other results were calculated.
        if at in positions
        and (cells.dtype == pl.String or cells.has_nulls() or not cells.abs().max())
    ]
    if names:
        warn(
            "uncalculated",
            f"the formulas in {listed(names)} of {file_name(source)} were never calculated, so "
            "they read as empty or 0. Open the file in a spreadsheet program, and save it.",
            *names,
        )


def _read_sheet(source: ByteSource, options: FileOptions) -> _Sheet:
    if source.is_packed:  # A workbook is read out of order, so it is unpacked first.
        source = ByteSource(source.name, source.read())
    if source.is_packed:
        raise DensaError(f"{source.name} holds another archive. Unpack it first.")
    try:
        with source.open() as stream:
            form = whole_format(stream)
        with source.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            wanted, sheets = options.sheet, book.sheet_names
            name = _first_table(book, options) if wanted is None else _find(wanted, sheets, source)
            sheet = book.get_sheet_by_name(name, load_merged_cells=form != "ods")
            others = [other for other in sheets if other != name]
            if options.sheet is None and others:
                message = f'read the sheet "{name}", not {listed(others, len(others))}.'
                note("sheet", message, remedy=Remedy("sheet", None, "choose another"))
            if sheet.start is None:
                raise DensaError(
                    f'the sheet "{name}" of {source.name} is empty. '
                    f"Choose another with {setting('sheet')}."
                )
            check_width(source.name, sheet.width)
            place = f'the sheet "{name}" of {source.name}' if others else source.name
            marks = sheet_marks(stream, form, name, sheets.index(name))
            if form != "ods":
                marks = marks._replace(merged=sheet.merged_cell_ranges)
            return _Sheet(name, place, sheet.start, _cells(sheet, marks), marks)
    except PasswordError:
        raise DensaError(f"{source.name} has a password. Save a copy without one.") from None
    except DensaError:
        raise
    except _DAMAGE as error:
        if str(error).startswith("Cell limit"):
            raise DensaError(
                f"a sheet of {source.name} spans too many cells to read. Delete any stray cell "
                "far from the table (Ctrl+End finds it), or save the table as CSV."
            ) from None
        raise DensaError(f"{source.name} is a damaged workbook, or another kind of file.") from None


def _cells(sheet: CalamineSheet, marks: Marks) -> list:
    """Percentages are as shown, and a cell merged down a column belongs to each of its rows."""
    values: list = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for line, column in marks.percents:
        if 0 <= line - top < len(values) and 0 <= column - left < len(values[0]):
            value = values[line - top][column - left]
            if type(value) in (float, int):
                values[line - top][column - left] = _Percent(f"{value * 100:.15g}")
    for (first, column), (last, last_column) in marks.merged:
        rows = values[first - top : last - top + 1] if first >= top else []
        for row in rows[1:] if left <= column == last_column < left + sheet.width else ():
            row[column - left] = rows[0][column - left]
    return values


def _first_table(book: CalamineWorkbook, options: FileOptions) -> str:
    """The first visible sheet, unless it is all words and one after it is larger."""
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ] or book.sheet_names
    sizes, expected = {}, set(options.expected or ())
    for name in shown if len(shown) > 1 else ():
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        top = [list(map(_as_text, row)) for row in sheet.to_python(nrows=_SAMPLE_ROWS)]
        rows = text_rows(enumerate(top))
        if any(len(expected.intersection(row.cells)) > row.used_width / 2 for row in rows):
            return name
        sizes[name] = sheet.height * (sheet.width - 1)
        later = rows[len(rows) // 2 :]
        if sheet.width > 1 and any(is_value_column(later, i) for i in range(sheet.width)):
            break
    return max(sizes, key=sizes.__getitem__, default=shown[0])


def _find(wanted: str, sheets: list[str], source: ByteSource) -> str:
    """By name or, failing that, by 1-based position."""
    for sheet in sheets:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise DensaError(f'no sheet "{wanted}" in {source.name}. It has {listed(sheets, len(sheets))}.')


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0") + ("%" if type(value) is _Percent else "")
    return str(value).upper() if isinstance(value, bool) else str(value)
