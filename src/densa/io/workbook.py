"""Read a sheet of a workbook, through the same header and footer rules as a text file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol

from densa.errors import DensaError
from densa.findings import warn
from densa.io.header import HEAD_ROWS, find_header, is_value_column, text_rows
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    Origin,
    RawTable,
    Remarks,
    check_width,
)
from densa.io.row_filter import RowFilter, pad_records
from densa.wording import listed, setting

_SAMPLE_ROWS = 50
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')  # a % in one of these scales nothing
_STYLED_CELL = r"""<(?:\w+:)?c(?=[^>]*\ss=["'](?:{})["'])(?:[^>]*\sr=["'](\w+))?"""
# A formula with no result, or with the 0 that some programs write in its place.
_BARE_FORMULA = (
    r"""<(?:\w+:)?c\s(?![^>]*\bt=["']str)[^>]*?\br=["'](\w+)[^>]*>\s*<(?:\w+:)?f\b[^>]*>"""
    r"(?:[^<]*</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v>{}</(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)

Places = list[tuple[int, int]]  # the row and column of each of some cells, from 0


@dataclass(frozen=True)
class SheetOrigin(Origin):
    header_line: int | None
    sheet: str
    left: int  # the table's first column, from 0
    names: list[str]


class _Sheet(NamedTuple):
    title: str
    name: str  # in messages
    start: tuple[int, int]  # of the cells in use
    values: list
    knows_percents: bool
    uncalculated: Places


class _Percent(float):
    """The 10 of a cell that holds 0.1 and shows 10%, as the same sheet has it in CSV."""


def open_workbook(source: ByteSource, options: FileOptions) -> RawTable:
    remarks = Remarks()
    sheet = _read_sheet(source, options, remarks)
    name, first_row, values = sheet.name, sheet.start[0] + 1, sheet.values
    records = [(line, list(map(_as_text, row))) for line, row in enumerate(values, first_row)]
    header = find_header(name, text_rows(records[:HEAD_ROWS]), options, remarks)
    padded = pad_records(records[header.first_data_line - first_row :], len(header.names))
    cells, lines, _ = RowFilter(name, header.names, remarks).data_rows(padded, True, True)
    kept = [values[line - first_row] for line in lines.tolist()]
    columns = [_typed(text, [row[i] for row in kept]) for i, text in enumerate(cells)]
    _warn_of_formulas(sheet, header.names, columns, set(lines.tolist()))
    if not sheet.knows_percents:
        _warn_of_percentages(name, header.names, columns)
    block = CellBlock(pl.DataFrame(columns), lines)
    origin = SheetOrigin(source, header.line, sheet.title, sheet.start[1], header.names)
    return RawTable(name, header.names, lambda _: iter([block]), remarks, origin=origin)


def _typed(text: pl.Series, values: list) -> pl.Series:
    """A cell that the sheet stores as a number stays one, however its text could be read."""
    is_number = pl.Series([type(v) in (float, int, _Percent) for v in values], dtype=pl.Boolean)
    strings = text.filter(~is_number & (text != ""))
    if strings.is_empty():
        return text.str.strip_suffix("%").cast(pl.Float64, strict=False)
    if strings.str.contains(r"\d,(?:\d\d?|\d{4,})\b").any():  # One decimal mark for the column.
        return text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    return text


def _warn_of_percentages(name: str, header: list[str], columns: list[pl.Series]) -> None:
    doubtful = [
        title or f"column_{position}"
        for position, (title, cells) in enumerate(zip(header, columns, strict=True), 1)
        if cells.cast(pl.Float64, strict=False).abs().is_between(0, 1, closed="none").any()
    ]
    if doubtful:
        warn(
            "percentages",
            f"{name} does not say which cells are percentages, so any 10% in {listed(doubtful)} "
            "is read as 0.1, not 10. If it has some, save it as xlsx or CSV.",
            *doubtful,
        )


def _warn_of_formulas(
    sheet: _Sheet, header: list[str], columns: list[pl.Series], lines: set[int]
) -> None:
    positions = {column - sheet.start[1] for row, column in sheet.uncalculated if row + 1 in lines}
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
            f"the formulas in {listed(names)} of {sheet.name} were never calculated, so they read "
            "as empty or 0. Open the file in a spreadsheet program, and save it.",
            *names,
        )


def _read_sheet(source: ByteSource, options: FileOptions, remarks: Remarks) -> _Sheet:
    if source.is_packed:  # A workbook is read out of order, so it is unpacked first.
        source = ByteSource(source.name, source.read())
    if source.is_packed:
        raise DensaError(f"{source.name} holds another archive. Unpack it first.")
    try:
        with source.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            name = _choose_sheet(source.name, book, options)
            sheet = book.get_sheet_by_name(name)
            if options.sheet is None:
                others = _quoted(other for other in book.sheet_names if other != name)
                hint = f"; {setting('sheet')} chooses another: {others}" if others else ""
                remarks.notes.append(f'read the sheet "{name}"{hint}')
            if sheet.start is None:
                raise DensaError(
                    f'the sheet "{name}" of {source.name} is empty. '
                    f"Choose another with {setting('sheet')}."
                )
            check_width(source.name, sheet.width)
            place = f'the sheet "{name}" of {source.name}' if book.sheet_names[1:] else source.name
            percents, uncalculated = _marked_cells(stream, name)
            values = _cells(sheet, percents or [])
            return _Sheet(name, place, sheet.start, values, percents is not None, uncalculated)
    except PasswordError:
        raise DensaError(f"{source.name} has a password. Save a copy without one.") from None
    except CalamineError as error:
        if str(error).startswith("Cell limit"):
            raise DensaError(
                f"a sheet of {source.name} spans too many cells to read. Delete any stray cell "
                "far from the table (Ctrl+End finds it), or save the table as CSV."
            ) from None
        raise DensaError(f"{source.name} is a damaged workbook, or another kind of file.") from None


def _cells(sheet: CalamineSheet, percents: Places) -> list:
    """Percentages are as shown, and a cell merged down a column belongs to each of its rows."""
    values: list = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for line, column in percents:
        if 0 <= line - top < len(values) and 0 <= column - left < len(values[0]):
            value = values[line - top][column - left]
            if type(value) in (float, int):
                values[line - top][column - left] = _Percent(f"{value * 100:.15g}")
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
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
        sheet = book.get_sheet_by_name(name)
        top = [list(map(_as_text, row)) for row in sheet.to_python(nrows=_SAMPLE_ROWS)]
        rows = text_rows(enumerate(top))
        if any(len(expected.intersection(row.cells)) > row.used_width / 2 for row in rows):
            return name
        sizes[name] = sheet.height * (sheet.width - 1)
        later = rows[len(rows) // 2 :]
        if sheet.width > 1 and any(is_value_column(later, i) for i in range(sheet.width)):
            break
    return max(sizes, key=sizes.__getitem__, default=shown[0])


def _choose_sheet(name: str, book: CalamineWorkbook, options: FileOptions) -> str:
    wanted, sheets = options.sheet, book.sheet_names
    if wanted is None:
        return _first_table(book, options)
    for sheet in sheets:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise DensaError(f'no sheet "{wanted}" in {name}. It has {_quoted(sheets)}.')


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0") + ("%" if type(value) is _Percent else "")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _marked_cells(stream: BinaryIO, sheet: str) -> tuple[Places | None, Places]:
    """The cells shown as percentages, and the formulas with no result; calamine gives only values.

    The first is None if the workbook does not say, as xls and ods do not.
    """
    percents, formulas = [], []
    try:
        with ZipFile(stream) as book:
            styles = percent_styles(book)
            zero = "0?" if b"fullCalcOnLoad" in book.read("xl/workbook.xml") else ""
            # By patterns, as parsing the XML would take several times as long as calamine does.
            for xml in _whole_rows(book, sheet_path(book, sheet)):
                if styles:
                    percents += re.findall(_STYLED_CELL.format("|".join(styles)), xml)
                if "f>" in xml:
                    formulas += re.findall(_BARE_FORMULA.format(zero), xml)
    except (BadZipFile, KeyError, ParseError):
        return None, []
    known = list(map(xl_cell_to_rowcol, percents)) if all(percents) else None
    return known, list(map(xl_cell_to_rowcol, formulas))


def percent_styles(book: ZipFile) -> list[str]:
    if "xl/styles.xml" not in book.namelist():
        return []
    styles = fromstring(book.read("xl/styles.xml"))
    custom = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
    formats = _BUILT_IN_FORMATS | custom
    codes = [formats.get(xf.get("numFmtId"), "") for xf in styles.iterfind("{*}cellXfs/*")]
    return [str(style) for style, code in enumerate(codes) if "%" in _LITERAL.sub("", code)]


def sheet_path(book: ZipFile, name: str) -> str:
    sheets = fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    link = {sheet.get("name"): _relationship_id(sheet) for sheet in sheets}[name]
    links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _relationship_id(sheet: Element) -> str:
    return {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]


def _whole_rows(book: ZipFile, path: str) -> Iterator[str]:
    rest = ""
    with book.open(path) as stream:
        while chunk := stream.read(1 << 22):
            rows, _, rest = (rest + chunk.decode("latin-1")).rpartition("row>")
            yield rows
