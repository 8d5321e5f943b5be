"""Cells as text, and which of them mean that there is no value."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from densa.encoding.calendar import as_days

# "Na" is sodium and "None" is an answer, so case counts, and more words count among numbers.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "---", "\u2013", "\u2014", "\u2212", ".", "\\N"}
    | {"NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"}
    | {"NULL", "null", "Null", "(null)", "#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#REF!"}
    | {"#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#WERT!", "#BEZUG!", "#ZAHL!", "#N/D"}
    | {"#VALEUR!", "#VALORE!", "#VALOR!", "#¡VALOR!", "#¡DIV/0!", "#N/B", "#ERROR!"}
)
MISSING_VALUES = MISSING_WORDS | (
    {"None", "none", "NONE", "Na", "-nan", "..", "...", ":", "$-", "$ -"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
_FEW_ROWS = 500  # up to here Python is quicker than starting a Polars query
_PADDING = " \t\r\n\0\u00a0\u2007\u202f\u3000\u200b\ufeff"


def unnamed(cells: pl.Series) -> pl.Series:
    """Safe to compute with: most Series methods take a name such as "^x.*$" for a pattern.

    So do `select` and `drop`, and "*" too. `frame[name]` and `frame[names]` are literal.
    """
    return cells.alias("")


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def as_text(cells: pl.Series) -> pl.Series:
    """As a person would type them: 7, not 7.0."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        values = [None if value is None else str(value) for value in cells.to_list()]
        return pl.Series(cells.name, values, dtype=pl.String)
    return cells.cast(pl.String)


def as_array(cells: pl.Series) -> np.ndarray:
    """Numbers, or the days of dates, with NaN where one is missing."""
    dtype = cells.dtype
    if dtype.is_temporal():
        return as_days(cells)
    return (cells if dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()


def strip(text: str) -> str:
    return text.strip(_PADDING)


def without_missing(text: pl.Series, words: Iterable[str]) -> pl.Series:
    """Stripped, with null for each of `words`."""
    cell = pl.first().str.strip_chars(_PADDING)
    return text.to_frame().select(pl.when(~cell.is_in(list(words))).then(cell)).to_series()


def code_numbers(codes: Sequence[str]) -> list[float]:
    """The user's missing codes that are numbers, so that -200 also covers -200.0."""
    numbers = [code for code in codes if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", code)]
    return [float(code.replace(",", ".")) for code in numbers]


def factorize(cells: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct cells in order of appearance, and each row's index there, or -1 for null."""
    if not is_text(cells):
        cells = as_text(cells)
    if len(cells) <= _FEW_ROWS:
        index: dict[str, int] = {}
        rows = [-1 if c is None else index.setdefault(c, len(index)) for c in cells.to_list()]
        return list(index), np.array(rows, dtype=np.int32)
    if cells.dtype == pl.String:
        cells = cells.cast(pl.Categorical(pl.Categories.random()))  # hashed once, and let go
    distinct = cells.unique(maintain_order=True).drop_nulls()
    ids = distinct.to_physical().to_numpy()
    null_id = int(ids.max(initial=0)) + 1
    lookup = np.full(null_id + 1, -1, dtype=np.int32)
    lookup[ids] = np.arange(len(ids))
    row_ids = cells.to_physical().cast(pl.UInt32).fill_null(null_id)
    return distinct.to_list(), lookup.take(row_ids.to_numpy())


def any_cell(text: pl.Series, pattern: str) -> bool:
    if len(text) <= _FEW_ROWS:
        return any(map(re.compile(pattern).search, filter(None, text.to_list())))
    return bool(text.str.contains(pattern).any())


def as_floats(text: pl.Series) -> pl.Series | None:
    """None unless every cell is plainly a number, or null."""
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def spread_sample(cells: pl.Series, count: int) -> list:
    """Cells from all the way down the column."""
    if len(cells) <= _FEW_ROWS:
        present = [cell for cell in cells.to_list() if cell is not None]
        return present[:: max(1, len(present) // count)]
    return cells.drop_nulls().gather_every(max(1, cells.count() // count)).to_list()
