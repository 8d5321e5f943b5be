"""A sheet of a workbook, through the same header and footer rules as a text file."""

from datetime import timedelta

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from densa.errors import DensaError
from densa.files.cells import filled_rows
from densa.files.header import HEAD_ROWS, find_layout
from densa.files.raw import Block, FileOptions, RawTable, Remarks, check_width
from densa.files.rows import RowFilter, fit_records
from densa.files.source import Source


def open_workbook(source: Source, options: FileOptions) -> RawTable:
    remarks = Remarks()
    first_row, values = _read_sheet(source, options.sheet, remarks)
    records = [(line, list(map(_as_text, row))) for line, row in enumerate(values, first_row)]
    layout = find_layout(source.name, filled_rows(records[:HEAD_ROWS]), options, remarks)
    split = fit_records(records[layout.first_line - first_row :], len(layout.header))
    cells, lines, _ = RowFilter(source.name, layout.header, remarks).data_rows(split, True, True)
    # A number that the sheet holds as one is in no doubt, however its text could be read.
    kept = [values[line - first_row] for line in lines.tolist()]
    numbers = [
        column.cast(pl.Float64, strict=False)
        for position, column in enumerate(cells)
        if all(type(row[position]) in (float, int) or row[position] == "" for row in kept)
    ]
    block = Block(cells.with_columns(numbers), lines)
    return RawTable(source.name, layout.header, lambda plain: iter([block]), remarks)


def _read_sheet(source: Source, wanted: str | None, remarks: Remarks) -> tuple[int, list[list]]:
    """The number of the first row in use, and the cells from there on."""
    try:
        with source.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            name = _choose_sheet(source.name, book, wanted)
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
            return sheet.start[0] + 1, sheet.to_python()
    except PasswordError:
        raise DensaError(f"{source.name} has a password. Save a copy without one.") from None
    except CalamineError:
        raise DensaError(
            f"{source.name} is a damaged workbook, or an archive that must be unpacked first."
        ) from None


def _choose_sheet(name: str, book: CalamineWorkbook, wanted: str | None) -> str:
    sheets = book.sheet_names
    if wanted is None:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        return (shown or sheets)[0]
    for sheet in sheets:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    listed = ", ".join(f'"{sheet}"' for sheet in sheets)
    raise DensaError(f'no sheet "{wanted}" in {name}. It has {listed}.')


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).upper() if isinstance(value, bool) else str(value)
