"""Write a table as CSV, TSV, xlsx or Parquet. Text stays text in a spreadsheet."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from densa.errors import DensaError
from densa.files.saving import write_atomically
from densa.files.scratch import Spool

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384  # under the header
# A spreadsheet runs a CSV cell that starts with one of these, unless it is a bare sign or number.
_FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
_HARMLESS = r"^\s*[+-][\d.,\s%]*(?:[eE][+-]?\d+)?$"


def write_table(blocks: Iterable[pl.DataFrame], path: str | Path) -> None:
    """The blocks have the same columns, and there is at least one."""
    check_table_path(path)
    write_atomically(path, partial(_WRITERS[Path(path).suffix.lower()], blocks))


def check_table_path(path: str | Path) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise DensaError(
            f"cannot tell the format of {path}. End it in .csv, .tsv, .xlsx or .parquet."
        )


def csv_text(blocks: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[str]:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    for number, frame in enumerate(blocks):
        names = _defuse(pl.Series(frame.columns, dtype=pl.String))
        columns = [_defuse(cells.cast(pl.String)) if _is_text(cells) else cells for cells in frame]
        renamed = [column.alias(name) for column, name in zip(columns, names, strict=True)]
        yield pl.DataFrame(renamed).write_csv(separator=separator, include_header=number == 0)


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _defuse(text: pl.Series) -> pl.Series:
    text = text.alias("text")
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(runs.fill_null(False), text)


def _csv(blocks: Iterable[pl.DataFrame], stream: BinaryIO, separator: str = ",") -> None:
    stream.writelines(text.encode() for text in csv_text(blocks, separator))


def _xlsx(blocks: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    from xlsxwriter import Workbook

    parts = []
    for block in blocks:
        parts.append(block)
        if sum(map(len, parts)) > _SHEET_ROWS or block.width > _SHEET_COLUMNS:
            raise DensaError(
                f"a sheet holds at most {_SHEET_ROWS:,} rows by {_SHEET_COLUMNS:,} columns, and "
                "these do not fit. Write .csv or .parquet."
            )
    frame = pl.concat(parts)
    settings = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(stream, settings | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for position, column in enumerate(frame):
            sheet.write_string(0, position, column.name)
            write = sheet.write_string if _is_text(column) else sheet.write
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, position, value)


def _parquet(blocks: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    # Polars pulls its input from a thread of its own, where errors and Ctrl-C would go astray.
    with Spool() as spool:
        for block in blocks:
            spool.put(block)
        frames = register_io_source(lambda *_: iter(spool), schema=block.schema)
        frames.sink_parquet(stream)


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], BinaryIO], None]] = {
    "": _csv,
    ".csv": _csv,
    ".txt": _csv,
    ".tsv": partial(_csv, separator="\t"),
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
