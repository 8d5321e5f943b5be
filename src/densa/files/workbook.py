"""A sheet of a workbook, through the same header and footer rules as a text file."""

from datetime import timedelta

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
from densa.files.cells import filled_rows, holds_values
from densa.files.header import HEAD_ROWS, find_layout
from densa.files.percents import percent_cells
from densa.files.raw import Block, FileOptions, RawTable, Remarks, check_width
from densa.files.rows import RowFilter, fit_records
from densa.files.source import Source
from densa.wording import listed, warn

_OPENING_ROWS = 50


class _Percent(float):
    """The 10 of a cell that holds 0.1 and shows 10%, as the same sheet has it in CSV."""


def open_workbook(source: Source, options: FileOptions) -> RawTable:
    remarks = Remarks()
    name, first_row, values, shows_percents = _read_sheet(source, options, remarks)
    records = [(line, list(map(_as_text, row))) for line, row in enumerate(values, first_row)]
    layout = find_layout(name, filled_rows(records[:HEAD_ROWS]), options, remarks)
    split = fit_records(records[layout.first_line - first_row :], len(layout.header))
    cells, lines, _ = RowFilter(name, layout.header, remarks).data_rows(split, True, True)
    kept = [values[line - first_row] for line in lines.tolist()]
    columns = [_typed(text, [row[i] for row in kept]) for i, text in enumerate(cells)]
    if not shows_percents:
        _doubt_fractions(name, layout.header, columns)
    block = Block(pl.DataFrame(columns), lines)
    return RawTable(name, layout.header, lambda plain: iter([block]), remarks)


def _typed(text: pl.Series, values: list) -> pl.Series:
    """A number that the sheet holds as one is in no doubt, however its text could be read."""
    is_number = pl.Series(
        [type(value) in (float, int, _Percent) for value in values], dtype=pl.Boolean
    )
    typed = text.filter(~is_number & (text != ""))
    if typed.is_empty():
        return text.str.strip_suffix("%").cast(pl.Float64, strict=False)
    if typed.str.contains(r"\d,(?:\d\d?|\d{4,})\b").any():  # so that one mark fits them all
        return text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    return text


def _doubt_fractions(name: str, header: list[str], columns: list[pl.Series]) -> None:
    doubtful = [
        title or f"column_{position}"
        for position, (title, cells) in enumerate(zip(header, columns, strict=True), 1)
        if cells.cast(pl.Float64, strict=False).abs().is_between(0, 1, closed="none").any()
    ]
    if doubtful:
        warn(
            f"{name} does not say which cells are percentages, so any 10% in "
            f"{listed(doubtful)} is read as 0.1, "
            "not 10. If it has some, save it as xlsx or CSV."
        )


def _read_sheet(
    source: Source, options: FileOptions, remarks: Remarks
) -> tuple[str, int, list, bool]:
    """The sheet's name in messages, its first row in use, the cells from there on, and whether
    its percentages are known."""
    try:
        with source.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            wanted = options.sheet
            name = _first_table(book, options) if wanted is None else _named(source, book, wanted)
            sheet = book.get_sheet_by_name(name)
            if wanted is None:
                others = ", ".join(f'"{other}"' for other in book.sheet_names if other != name)
                hint = f"; --sheet chooses another: {others}" if others else ""
                remarks.said.append(f'read the sheet "{name}"{hint}')
            if sheet.start is None:
                raise DensaError(
                    f'the sheet "{name}" of {source.name} is empty. Choose another with --sheet.'
                )
            check_width(source.name, sheet.width)
            place = f'the sheet "{name}" of {source.name}' if book.sheet_names[1:] else source.name
            percents = percent_cells(stream, name)
            return place, sheet.start[0] + 1, _cells(sheet, percents or []), percents is not None
    except PasswordError:
        raise DensaError(f"{source.name} has a password. Save a copy without one.") from None
    except CalamineError:
        raise DensaError(
            f"{source.name} is a damaged workbook, or an archive that must be unpacked first."
        ) from None


def _cells(sheet: CalamineSheet, percents: list[tuple[int, int]]) -> list:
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
    """The first sheet in view, unless it is all words and one after it is larger."""
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ] or book.sheet_names
    sizes = {}
    for name in shown if len(shown) > 1 else ():
        sheet = book.get_sheet_by_name(name)
        top = [list(map(_as_text, row)) for row in sheet.to_python(nrows=_OPENING_ROWS)]
        rows = filled_rows(enumerate(top))
        has_names = any(len({*r.cells} & {*(options.expected or ())}) > r.span / 2 for r in rows)
        has_values = any(holds_values(rows[len(rows) // 2 :], i) for i in range(sheet.width))
        if has_names:
            return name
        sizes[name] = sheet.height * (sheet.width - 1)
        if has_values and sheet.width > 1:
            break
    return max(sizes, key=sizes.__getitem__, default=shown[0])


def _named(source: Source, book: CalamineWorkbook, wanted: str) -> str:
    sheets = book.sheet_names
    for sheet in sheets:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    listed = ", ".join(f'"{sheet}"' for sheet in sheets)
    raise DensaError(f'no sheet "{wanted}" in {source.name}. It has {listed}.')


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0") + ("%" if type(value) is _Percent else "")
    return str(value).upper() if isinstance(value, bool) else str(value)
