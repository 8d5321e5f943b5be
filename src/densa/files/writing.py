"""Write a table as CSV, TSV, xlsx or Parquet. Text stays text in a spreadsheet."""

import io
from collections.abc import Callable
from pathlib import Path

import polars as pl

from densa.errors import DensaError
from densa.files.saving import write_atomically

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384  # under the header
# A spreadsheet runs a CSV cell that starts with one of these, unless it is a bare sign or number.
_FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
_HARMLESS = r"^\s*[+-][\d.,\s%]*(?:[eE][+-]?\d+)?$"


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    check_table_path(path)
    write_atomically(path, _WRITERS[Path(path).suffix.lower()](frame))


def check_table_path(path: str | Path) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise DensaError(f"cannot tell the format of {path}. End it in .csv, .xlsx or .parquet.")


def csv_text(frame: pl.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    names = _defuse(pl.Series(frame.columns, dtype=pl.String))
    columns = [_defuse(column.cast(pl.String)) if _is_text(column) else column for column in frame]
    renamed = [column.alias(name) for column, name in zip(columns, names, strict=True)]
    return pl.DataFrame(renamed).write_csv(separator=separator)


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _defuse(text: pl.Series) -> pl.Series:
    text = text.alias("text")
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(runs.fill_null(False), text)


def _xlsx(frame: pl.DataFrame) -> bytes:
    from xlsxwriter import Workbook

    if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise DensaError(
            f"{frame.height:,} rows by {frame.width:,} columns do not fit on a sheet. "
            "Write .csv or .parquet."
        )
    stream = io.BytesIO()
    settings = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(stream, settings | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for position, column in enumerate(frame):
            sheet.write_string(0, position, column.name)
            write = sheet.write_string if _is_text(column) else sheet.write
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, position, value)
    return stream.getvalue()


def _parquet(frame: pl.DataFrame) -> bytes:
    stream = io.BytesIO()
    frame.write_parquet(stream)
    return stream.getvalue()


_WRITERS: dict[str, Callable[[pl.DataFrame], bytes]] = {
    "": lambda frame: csv_text(frame).encode(),
    ".csv": lambda frame: csv_text(frame).encode(),
    ".txt": lambda frame: csv_text(frame).encode(),
    ".tsv": lambda frame: csv_text(frame, "\t").encode(),
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
