"""Write a table as CSV, TSV, xlsx or Parquet. Text stays text in a spreadsheet."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from densa.errors import DensaError
from densa.io.files import Sink, write_atomically
from densa.io.scratch import Spool
from densa.wording import shown

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384  # under the header
_CELL_CHARACTERS, _CELL_DIGITS = 32_767, 15
_CHUNK_BYTES = 1 << 20
# A spreadsheet runs a CSV cell that starts with one of these, unless it is only signs, or an amount
# with any currency or unit: -$133.00, -EUR 5, -12,5 kg.
_FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
_SIGNED_NUMBER = (
    r"^\s*[+-](?:[-+\s]*|\s*(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3} |\p{L}{1,3}\.|\p{L}{1,2} )?\s*[.,]?\d"
    r"[\d.,:'\u2019\s]*(?:[eE][+-]?\d+)?(?:[A-Z]{0,2}\p{Sc}|%|[\p{L}°][\p{L}/.]*[23²³]?)?\s*)$"
)
# Text that a number holds exactly: no leading zero, and no more digits than a sheet keeps.
_NUMBER = r"^-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]?\d\d?)?$"
_NO_VALUE = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A"]
_DATES = {r"^\d{4}-\d\d-\d\d$": pl.Date, r"^\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?$": pl.Datetime}

Blocks = Iterable[pl.DataFrame]


def write_table(blocks: Blocks, path: str | Path, separator: str = ",") -> None:
    """There is at least one block, and all have the same columns."""
    write_atomically(path, partial(table_writer(path, separator), blocks))


def table_writer(path: str | Path, separator: str = ",") -> Callable[[Blocks, BinaryIO], None]:
    """The `separator` is for .csv."""
    match Path(path).suffix.lower():
        case "" | ".txt":
            return partial(_csv, ",", False)
        case ".csv":
            return partial(_csv, separator, True)
        case ".tsv":
            return partial(_csv, "\t", True)
        case ".xlsx":
            return _xlsx
        case ".parquet":
            return _parquet
    raise DensaError(f"cannot tell the format of {path}. End it in .csv, .tsv, .xlsx or .parquet.")


def separator_like(given: str | None) -> str:
    """A spreadsheet that saves CSV with semicolons expects them too."""
    return ";" if given == ";" else ","


def has_types(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".parquet")


def restored(cells: pl.Series, typed: bool) -> pl.Series:
    """A whole column of a text file or a sheet, to be written to another file.

    Whole numbers lose their ".0". For a `typed` format, plain numbers and dates cease to be text.
    """
    if cells.dtype == pl.String:
        cells = cells.replace("", None)
        text = cells.str.strip_chars().replace(_NO_VALUE, None)
        if not typed or not text.count():
            return cells
        if text.str.contains(r",(?:\d\d?|\d{4,})$").any() and not text.str.contains(r"\.").any():
            text = text.str.replace(",", ".", literal=True)
        if text.str.contains(_NUMBER).all():
            return text.cast(pl.Float64 if text.str.contains("[.eE]").any() else pl.Int64)
        for pattern, dtype in _DATES.items():
            if text.str.contains(pattern).all():
                times = (text + " 00:00:00").str.head(19).str.to_datetime("%F %T", strict=False)
                return times.cast(dtype) if times.count() == text.count() else cells
    elif cells.dtype == pl.Float64 and ((cells == cells.floor()) & (cells.abs() < 2**53)).all():
        return cells.cast(pl.Int64)
    return cells


def csv_text(blocks: Blocks, separator: str = ",") -> Iterator[str]:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    for number, frame in enumerate(map(_flat, blocks)):
        names = escaped(pl.Series(frame.columns, dtype=pl.String))
        columns = [escaped(cells.cast(pl.String)) if _is_text(cells) else cells for cells in frame]
        renamed = [column.alias(name) for column, name in zip(columns, names, strict=True)]
        yield pl.DataFrame(renamed).write_csv(separator=separator, include_header=number == 0)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With text for the types that no cell of a sheet can hold."""

    def flat(cells: pl.Series) -> pl.Series:
        if not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration)):
            return cells
        text = [None if value is None else str(value) for value in cells.to_list()]
        return pl.Series(cells.name, text, pl.String)

    return pl.DataFrame(list(map(flat, frame)))


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def escaped(text: pl.Series) -> pl.Series:
    text = text.alias("text")
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(runs.fill_null(False), text)


def _csv(separator: str, for_excel: bool, blocks: Blocks, stream: BinaryIO) -> None:
    """Excel reads UTF-8 only after a byte order mark. ASCII needs none, so it gets none."""
    may_need_mark = for_excel and stream.readable()  # A pipe goes to a program, not to Excel.
    for text in csv_text(blocks, separator):
        if may_need_mark and not text.isascii():
            _prepend(codecs.BOM_UTF8, stream)
            may_need_mark = False
        stream.write(text.encode())


def _prepend(prefix: bytes, stream: BinaryIO) -> None:
    """Move the content along, last chunk first, and leave the position at its end."""
    for start in reversed(range(0, end := stream.tell(), _CHUNK_BYTES)):
        stream.seek(start)
        chunk = stream.read(min(_CHUNK_BYTES, end - start))
        stream.seek(start + len(prefix))
        stream.write(chunk)
    stream.seek(0)
    stream.write(prefix)
    stream.seek(0, io.SEEK_END)


def _xlsx(blocks: Blocks, stream: BinaryIO) -> None:
    from xlsxwriter import Workbook

    parts = []
    for block in map(_flat, blocks):
        parts.append(block)
        if sum(map(len, parts)) > _SHEET_ROWS or block.width > _SHEET_COLUMNS:
            raise DensaError(
                f"a sheet holds at most {_SHEET_ROWS:,} rows by {_SHEET_COLUMNS:,} columns, and "
                "these do not fit. Write .csv or .parquet."
            )
    switches = ["in_memory", "nan_inf_to_errors", "remove_timezone", "use_zip64"]
    settings = dict.fromkeys(switches, True)
    # Zipped in memory: after a failed write, xlsxwriter leaves its archive open.
    zipped = io.BytesIO()
    book = Workbook(zipped, settings | {"default_date_format": "yyyy-mm-dd hh:mm:ss"})
    sheet, day = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
    for position, column in enumerate(pl.concat(parts)):
        name, column = column.name, column.alias("")  # Polars would take "^x.*$" for a pattern.
        is_long = _is_text(column) and (column.cast(str).str.len_chars() > _CELL_CHARACTERS).any()
        if is_long or len(name) > _CELL_CHARACTERS:
            raise DensaError(
                f"a sheet's cell holds at most {_CELL_CHARACTERS:,} characters, and column "
                f'"{shown(name)}" has a longer one. Write .csv or .parquet.'
            )
        sheet.write_string(0, position, name)
        if column.dtype.is_integer() and (column.cast(float).abs() >= 10**_CELL_DIGITS).any():
            column = column.cast(pl.String)  # As numbers, they would be rounded.
        write = sheet.write_string if _is_text(column) else sheet.write
        style = day if column.dtype == pl.Date else None
        for row, value in enumerate(column, 1):
            if value is not None:
                write(row, position, value, style)
    book.close()
    stream.write(zipped.getbuffer())


def _parquet(blocks: Blocks, stream: BinaryIO) -> None:
    # Polars pulls its input from a thread of its own, where errors and Ctrl-C would be lost.
    with Spool() as spool:
        for block in blocks:
            spool.put(block)
        frames = register_io_source(lambda *_: iter(spool), schema=block.schema)
        # Polars would report a failed write as a fault in the Parquet format.
        sink = Sink(stream)
        frames.sink_parquet(cast(BinaryIO, sink))
    if sink.error:
        raise sink.error
