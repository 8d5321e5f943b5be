"""Whatever table a Python user passes, as a Polars frame; and a guard for Polars in a fork."""

import multiprocessing
import numbers
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.cells import value_text
from densa.encoding.columns import positional_names, unique_names
from densa.errors import DensaError
from densa.io.arrow_types import EXTENSION_TYPES, from_arrow, without_extension
from densa.io.raw_table import check_width, with_one_decimal_mark
from densa.limits import MAX_COLUMNS

_NUMPY_SCALARS = {np.float64, np.float32, np.int64, np.int32, np.bool_}
_IMPORTED_IN = os.getpid()
_SECONDS_TO_ANSWER = 3


def check_fork() -> None:
    """Raise where Polars would wait for ever for the threads that it had before a fork."""
    if _is_forked() and _probe(os.getpid()).is_alive():
        raise DensaError(
            "Polars cannot work on this table in a forked process, as it was used before "
            'the fork. Start processes with multiprocessing.get_context("spawn").'
        )


@contextmanager
def _fork_checked() -> Iterator[None]:
    check_fork()
    yield


fork_guarded = _fork_checked()  # decorates a function that needs Polars' threads


@cache
def _probe(_process: int) -> threading.Thread:
    """One small query, which ends unless Polars' threads were lost."""
    query = pl.LazyFrame({"x": [1, 1, 2]}).group_by("x").len().sort("x")
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_ANSWER)
    return thread


def rows_of(frame: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """A column at a time needs none of Polars' threads, which a forked process lacks."""
    places = pl.Series(rows, dtype=pl.get_index_type())
    return pl.DataFrame([cells[places] for cells in frame]) if _is_forked() else frame[places]


def _is_forked() -> bool:
    """multiprocessing also knows of a fork from before this module was imported."""
    return os.getpid() != _IMPORTED_IN or (
        multiprocessing.parent_process() is not None
        and multiprocessing.get_start_method(allow_none=True) == "fork"
    )


def _holds_numbers(table: Any) -> bool:
    if isinstance(table, pl.DataFrame):
        return all(dtype.is_numeric() for dtype in table.dtypes)
    with suppress(ValueError):  # Its rows differ in length.
        return np.asarray(table).dtype.kind in "iuf"
    return False


def as_frame(table: Any) -> pl.DataFrame:
    """A data frame, a 2-D array, a list of rows, or a dict of columns or of one row's values.

    Columns with no names are called column_1, column_2 and so on, and match by position.
    """
    if _is_forked() and not _holds_numbers(table):
        check_fork()
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, pl.DataFrame):
        check_width("the table", table.width)
        if any(dtype.is_object() or isinstance(dtype, EXTENSION_TYPES) for dtype in table.dtypes):
            return pl.DataFrame({cells.name: _from_polars(cells) for cells in table})
        return table
    if hasattr(type(table), "toarray"):  # One of SciPy's forms is also a dict.
        raise DensaError("sparse input is not supported here. Pass X.toarray().")
    if isinstance(table, Mapping):
        if table and all(isinstance(given, Mapping) for given in table.values()):
            raise DensaError(
                "a dict of dicts could hold rows or columns. Pass the data frame itself, or its "
                'to_dict("records").'
            )
        return _from_columns(list(table), [_from_list(_cells(given)) for given in table.values()])
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        names = dict.fromkeys(name for row in table for name in row)
        return as_frame({name: [row.get(name) for row in table] for name in names})
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        check_width("the table", len(table.columns))
        return _from_columns(list(table.columns), [_from_pandas(c) for _, c in table.items()])
    if hasattr(table, "column_names") and hasattr(table, "schema"):
        check_width("the table", len(table.columns))
        return _from_columns(table.column_names, list(map(from_arrow, table.columns)))
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns"):
        return as_frame(pl.DataFrame(table))
    return _from_rows(table)


def plain_row(table: Any) -> dict[str, Any] | None:
    """By `as_frame`'s names, the values of a table that is one row of text, numbers and None.

    None for any other table. Building a frame would take longer than predicting for one row.
    """
    is_one = isinstance(table, list) and len(table) == 1
    if is_one and isinstance(table[0], dict):
        table = table[0]
    if isinstance(table, dict):
        labels, values = list(table), list(table.values())
    elif is_one and isinstance(table[0], list | tuple):
        labels, values = list(range(len(table[0]))), list(table[0])
    elif isinstance(table, pl.DataFrame) and table.height == 1:
        # These are not plain, and Python cannot hold every date that Polars can.
        if any(dtype.is_temporal() or dtype.is_nested() for dtype in table.dtypes):
            return None
        return _if_plain(table.columns, table.row(0))
    elif hasattr(table, "iloc") and hasattr(table, "columns") and len(table) == 1:
        labels, values = table.columns.tolist(), table.iloc[0].tolist()
    elif type(table) is np.ndarray and table.shape[:-1] == (1,) and table.dtype.kind in "biufUO":
        labels, values = list(range(table.size)), table[0].tolist()
    else:
        return None
    return _if_plain(_names(labels), values)


def _if_plain(names: list[str], given: Sequence[Any]) -> dict[str, Any] | None:
    values = [value.item() if type(value) in _NUMPY_SCALARS else value for value in given]
    for position, value in enumerate(values):
        # Other text may hold half of a surrogate pair, which `_from_text` respells.
        is_text = type(value) is str and (value.isascii() or value.isprintable())
        if is_text or (type(value) in (float, int, bool) and abs(value) < 2**63):
            continue
        if not _is_missing(value):
            return None
        values[position] = None
    return dict(zip(names, values, strict=True)) if 0 < len(values) <= MAX_COLUMNS else None


def _cells(given: Any) -> list[Any]:
    """A lone value is a column of one row."""
    return list(given) if np.iterable(given) and not isinstance(given, str | bytes) else [given]


def _from_rows(table: Any) -> pl.DataFrame:
    # As objects, or NumPy would turn the numbers of a mixed list into text.
    array = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if isinstance(table, np.ma.MaskedArray):
        array = table
    if array.dtype.kind == "c":
        raise DensaError("Complex data not supported. Pass the real and imaginary parts apart.")
    if hasattr(table, "to_frame") and array.ndim == 1:
        raise DensaError("X is a single Series. For a table of one column, pass X.to_frame().")
    if (fields := array.dtype.names) and array.ndim <= 1:
        return _from_columns(fields, [_from_array(array.reshape(-1)[name]) for name in fields])
    if array.ndim != 2:
        raise DensaError(
            f"expected a table of rows of equal length, but got {array.ndim}-D data. Reshape your "
            "data with reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    check_width("the table", array.shape[1])
    return _from_columns(range(array.shape[1]), [_from_array(cells) for cells in array.T])


def _from_columns(labels: Sequence[Any], columns: list[pl.Series]) -> pl.DataFrame:
    if len({len(cells) for cells in columns}) > 1:
        raise DensaError("the columns differ in length.")
    return pl.DataFrame(dict(zip(_names(labels), columns, strict=True)))


def _names(labels: Sequence[Any]) -> list[str]:
    if list(labels) == list(range(len(labels))):
        return positional_names(len(labels))
    return unique_names([str(label) for label in labels])


def _from_pandas(cells: Any) -> pl.Series:
    """Through NumPy, because Polars' own conversion needs pyarrow."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        return _from_array(cells.to_numpy())
    if hasattr(cells.dtype, "pyarrow_dtype") or getattr(cells.dtype, "storage", "") == "pyarrow":
        return from_arrow(cells.array.__arrow_array__())
    if cells.dtype.name == "category":
        levels = _from_list(cells.cat.categories.to_numpy(dtype=object).tolist())
        codes = cells.cat.codes.to_numpy(np.int64)  # -1, for a gap, picks the last.
        return pl.Series([*map(value_text, levels), None], dtype=pl.Categorical).gather(codes)
    if (zone := getattr(cells.dtype, "tz", None)) is not None:
        instants = _from_array(cells.dt.tz_convert(None).to_numpy())
        # Polars knows only named zones. Times in any other become text, with their offsets.
        with suppress(pl.exceptions.PolarsError):
            return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    values = cells.to_numpy(dtype=object, copy=True)
    values[cells.isna().to_numpy()] = None
    return _from_list(values.tolist())


def _from_polars(cells: pl.Series) -> pl.Series:
    return _from_list(cells.to_list()) if cells.dtype.is_object() else without_extension(cells)


def _from_array(cells: np.ndarray) -> pl.Series:
    kind = cells.dtype.kind
    if cells.ndim > 1 or kind == "V":  # a field of a structured array, with parts of its own
        return _from_list(cells.tolist())
    if isinstance(cells, np.ma.MaskedArray):
        places = pl.Series(np.where(np.ma.getmaskarray(cells), np.nan, np.arange(len(cells))))
        return _from_array(cells.data).gather(places.cast(pl.Int64, strict=False))
    if kind in "mM":
        return pl.Series(cells.astype(f"{kind}8[us]"))
    if kind == "f" and cells.dtype != np.float32:
        return pl.Series(np.ascontiguousarray(cells, dtype=np.float64))
    if kind in "biuf":
        return pl.Series(np.ascontiguousarray(cells, dtype=cells.dtype.newbyteorder("=")))
    return _from_list(cells.tolist())


def _from_list(values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return _from_text(values)
    values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {bool, np.bool_}:
        return pl.Series([None if v is None else bool(v) for v in values], dtype=pl.Boolean)
    if types and types <= {timedelta, np.timedelta64}:  # NumPy counts its own as integers
        return _from_array(np.array([np.timedelta64(v).astype("m8[us]") for v in values]))
    if all(issubclass(found, numbers.Integral) for found in types):
        if all(value is None or abs(value) < 2**63 for value in values):
            return pl.Series([None if v is None else int(v) for v in values], dtype=pl.Int64)
    elif all(issubclass(found, numbers.Real) for found in types):
        return pl.Series([None if v is None else float(v) for v in values], dtype=pl.Float64)
    elif types <= {complex, np.complex128} and not any(v and v.imag for v in values):
        # A row of a frame is complex throughout if one column is.
        return pl.Series([None if v is None else v.real for v in values], dtype=pl.Float64)
    if types in ({date}, {time}):
        return pl.Series(values)
    # A mixture is read as a file's cells would be.
    is_number = pl.Series([isinstance(v, numbers.Number) for v in values])
    return with_one_decimal_mark(_from_text(list(map(value_text, values))), is_number)


def _from_text(texts: list[str | None]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # Half of a surrogate pair, as a cut-off emoji leaves.
        return _from_text(
            [text and text.encode(errors="backslashreplace").decode() for text in texts]
        )


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
