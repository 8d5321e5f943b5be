"""What reading any column needs: cells as text, missing cells, and cells that do not parse."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.errors import DensaError
from densa.findings import warn
from densa.wording import by_face, counted, listed, setting, shown

T = TypeVar("T")
# A list holds one row's value, which needs no reading: a number, text, or None for missing.
Cells = pl.Series | list[Any]

# "Na" is sodium and "None" is an answer, so case counts, and more words count among numbers.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "---", "\u2013", "\u2014", "\u2212", ".", "\\N"}
    | {"NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"}
    | {"NULL", "null", "Null", "(null)", "#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#REF!"}
    | {"#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#WERT!", "#BEZUG!", "#ZAHL!", "#N/D"}
    | {"#VALEUR!", "#VALORE!", "#VALOR!", "#¡VALOR!", "#¡DIV/0!", "#N/B", "#ERROR!"}
)
MISSING_VALUES = MISSING_WORDS | (
    {"None", "none", "NONE", "Na", "-nan", "..", "...", ":"} | {"0000-00-00", "0000-00-00 00:00:00"}
)
# Days, hours, minutes and seconds: 41:07, and "-1 days +23:00:00" as pandas and Python write it.
DURATION_FORM = r"(?:(-?\d+) days?,? ?\+?)?(?:(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?))?"
_FEW_ROWS = 500  # up to here Python is quicker than starting a Polars query
_PADDING = " \t\r\n\0\u00a0\u2007\u202f\u3000\u200b\ufeff"
_WORDS_REMEMBERED = 10_000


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
        return pl.Series(cells.name, list(map(value_text, cells.to_list())), dtype=pl.String)
    return cells.cast(pl.String)


def value_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)


def as_floats(text: pl.Series) -> pl.Series | None:
    """None unless every cell is plainly a number, or null."""
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def as_array(cells: Cells) -> np.ndarray:
    """Numbers, or the days of dates, with NaN where one is missing. A time is a part of day 0."""
    if isinstance(cells, list):
        return np.array(cells, np.float64)
    dtype = cells.dtype
    if dtype.is_temporal():
        ticks_a_day = 1 if dtype == pl.Date else 86_400e9 if dtype == pl.Time else 86_400e6
        return as_array(cells.to_physical()) / ticks_a_day
    return (cells if dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()


def strip(text: str) -> str:
    return text.strip(_PADDING)


def present_text(cells: pl.Series, missing_codes: Sequence[str]) -> pl.Series:
    """Stripped, with null for each cell that means a missing number or date."""
    cell = pl.first().str.strip_chars(_PADDING)
    is_present = ~cell.is_in([*MISSING_VALUES, *missing_codes])
    return as_text(cells).to_frame().select(pl.when(is_present).then(cell)).to_series()


def code_numbers(codes: Sequence[str]) -> list[float]:
    """The user's missing codes that are numbers, so that -200 also covers -200.0."""
    numbers = [code for code in codes if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", code)]
    return [float(code.replace(",", ".")) for code in numbers]


def factorize(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The distinct cells in order of appearance, and each row's index there, or -1 for null."""
    if isinstance(cells, pl.Series):
        cells = cells if is_text(cells) else as_text(cells)
        cells = cells.to_list() if len(cells) <= _FEW_ROWS else cells
    if isinstance(cells, list):
        index: dict[str, int] = {}
        rows = [-1 if cell is None else index.setdefault(cell, len(index)) for cell in cells]
        return list(index), np.array(rows, dtype=np.int32)
    if cells.dtype == pl.String:
        cells = cells.cast(pl.Categorical(pl.Categories.random()))  # a temporary dictionary
    cells = cells.rechunk()
    physical = cells.to_physical()
    null_id = int(physical.max() or 0) + 1  # type: ignore[arg-type]
    filled = physical.cast(pl.UInt32).fill_null(null_id) if cells.has_nulls() else physical
    ids = filled.to_numpy().astype(np.intp)
    first_rows = np.full(null_id + 1, len(ids))
    np.minimum.at(first_rows, ids, np.arange(len(ids)))
    firsts = np.sort(first_rows[:-1][first_rows[:-1] < len(ids)])
    lookup = np.full(null_id + 1, -1, dtype=np.int32)
    lookup[ids[firsts]] = np.arange(len(firsts))
    return cells[firsts.astype(np.uint32)].to_list(), lookup.take(ids)


def any_cell(text: pl.Series, pattern: str) -> bool:
    if len(text) <= _FEW_ROWS:
        return any(map(re.compile(pattern).search, filter(None, text.to_list())))
    return bool(text.str.contains(pattern).any())


def commonest(cells: pl.Series, count: int) -> dict[str, int]:
    counts = as_text(unnamed(cells)).drop_nulls().alias("cell").value_counts()
    return dict(counts.sort(["count", "cell"], descending=[True, False]).head(count).rows())


def spread_sample(cells: pl.Series, count: int) -> list:
    """About `count` evenly spaced cells that are not null."""
    if len(cells) <= _FEW_ROWS:
        present = [cell for cell in cells.to_list() if cell is not None]
        return present[:: max(1, len(present) // count)]
    return cells.drop_nulls().gather_every(max(1, cells.count() // count)).to_list()


def value_sample(cells: pl.Series, missing_codes: Sequence[str]) -> list[str]:
    """Some evenly spaced cells, without those that mean a missing number or date."""
    for count in (60, 5000, len(cells)):
        stripped = map(strip, spread_sample(cells, max(1, count)))
        sample = [c for c in stripped if c not in MISSING_VALUES and c not in missing_codes]
        if len(sample) >= 10 or count >= len(cells):
            break
    return sample[:: max(1, len(sample) // 60)]


class AmbiguousSpelling(DensaError):
    """A column can be read in two ways. Another column may yet show which."""


@dataclass
class ReadState:
    """What the columns of one table share while they are read."""

    source: str = "the table"
    lines: np.ndarray | None = None
    unit: str = "row"
    separator: str | None = None
    decimal: str | None = None  # as the user gave them
    date_order: str | None = None
    decimals_seen: set[str] = field(default_factory=set)
    orders_seen: set[str] = field(default_factory=set)
    is_last_pass: bool = True  # False while other columns may yet show the spelling
    has_noted_mark: bool = False
    # Set for a table in blocks, whose invalid cells are told of after the last.
    tally: "dict[str, InvalidCells] | None" = None

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"

    def read_each(self, cells: dict[str, pl.Series], read: Callable[[str], T]) -> dict[str, T]:
        """Call `read` for each name, and put off an ambiguous column until the others are read.

        Empties `cells` as it goes, so that a table is not held as both text and values.
        """
        names, results = list(cells), {}
        for self.is_last_pass in (False, True):
            for name in list(cells):
                try:
                    results[name] = read(name)
                    del cells[name]
                except AmbiguousSpelling:
                    if self.is_last_pass:
                        raise
        return {name: results[name] for name in names}


@dataclass
class Parsed:
    """A column read as numbers or dates, with null for cells that are missing or invalid."""

    values: pl.Series
    text: pl.Series | None = None  # the cells that were not missing, if they came as text
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None
    zone: str | None = None
    warning: str | None = None  # due if the column is read this way

    @cached_property
    def invalid_rows(self) -> np.ndarray:
        """The rows whose cells could not be read."""
        if self.text is None or self.values.null_count() == self.text.null_count():
            return np.empty(0, dtype=int)
        return np.flatnonzero((self.values.is_null() & self.text.is_not_null()).to_numpy())

    def blank(self, is_missing: pl.Series | np.ndarray) -> None:
        """Make these rows missing, but not invalid."""
        rows = pl.Series(is_missing).arg_true()
        self.invalid_rows, self.values = self.invalid_rows, self.values.clone().scatter(rows, None)

    def doubt(self, as_trained: pl.Series, column: Column, setting: str) -> None:
        """Warn if a few cells overrule the spelling of training, and so change others."""
        assert self.text is not None
        changed = self.text.filter(self.values != as_trained)
        overruling = (self.values.is_not_null() & as_trained.is_null()).sum()
        if len(changed) and overruling <= max(1, len(changed) // 20):
            self.warning = (
                f'some cells of "{column.name}" are not spelled as in training, so {changed[0]} '
                f"is read their way too. If they are the odd ones, mend them or give {setting}."
            )

    def invalid_words(self) -> list[str]:
        assert self.text is not None
        return self.text.gather(self.invalid_rows).unique(maintain_order=True).to_list()

    def checked(self, column: Column, state: ReadState) -> pl.Series:
        """The values in their final type. Warns of invalid cells, and refuses infinity."""
        if self.warning or len(self.invalid_rows):
            tally = {} if state.tally is None else state.tally
            tally.setdefault(column.name, InvalidCells(column)).add(self, state)
            if state.tally is None:
                tally[column.name].warn()
        values = self.values
        if values.dtype == pl.Datetime and (values.dt.truncate("1d") == values).all():
            return values.cast(pl.Date)
        if values.dtype == pl.Float64:
            for row in np.flatnonzero(np.isinf(values.to_numpy()))[:1]:
                raise infinite_value(column.name, f"{state.place(row)} of {state.source}")
            if column.is_target:
                present = values.drop_nulls().to_numpy()
                if (present == np.floor(present)).all() and (np.abs(present) < 2**53).all():
                    return values.cast(pl.Int64)
        return values


@dataclass
class InvalidCells:
    """What is wrong with one column's cells. It adds up over the blocks of a table."""

    column: Column
    warning: str | None = None
    invalid_count: int = 0
    first_place: str = ""
    words: list[str] = field(default_factory=list)

    def add(self, parsed: Parsed, state: ReadState) -> None:
        self.warning = self.warning or parsed.warning
        if len(parsed.invalid_rows):
            self.invalid_count += len(parsed.invalid_rows)
            self.first_place = self.first_place or state.place(parsed.invalid_rows[0])
            if len(self.words) < _WORDS_REMEMBERED:
                self.words = list(dict.fromkeys(self.words + parsed.invalid_words()))

    def warn(self) -> None:
        if self.warning:
            warn("ambiguous_cells", self.warning, self.column.name, private=True)
        if self.invalid_count:
            column, one = self.column, self.invalid_count == 1
            kind = "time" if column.is_clock else "date" if column.holds == "dates" else "number"
            warn(
                "invalid_cells",
                f'"{column.name}" has {counted(self.invalid_count, "cell")} that '
                f"{f'is not a {kind}' if one else f'are not {kind}s'} "
                f"({self.first_place}: {listed(self.words)}); "
                f"{'it counts' if one else 'they count'} as missing.",
                column.name,
                private=True,
            )


def infinite_value(name: str, place: str) -> DensaError:
    advice = by_face(
        "add --missing inf",
        'replace it with None, or pass missing="inf" to read_table',
        f"use {setting('missing', 'inf')}",
    )
    return DensaError(
        f'"{shown(name)}" is infinity in {place}. Mend the cell, or have it count as missing: '
        f"{advice}."
    )
