"""Read a column as numbers or as dates, in the spelling that its cells and its table show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from densa.encoding import dates, numbers
from densa.encoding.cells import (
    MISSING_VALUES,
    any_cell,
    as_floats,
    as_text,
    code_numbers,
    spread_sample,
    strip,
    without_missing,
)
from densa.encoding.columns import Column
from densa.errors import DensaError
from densa.wording import counted, listed, shown, warn

_WORDS_REMEMBERED = 10_000


@dataclass
class Trouble:
    """What is wrong with one column's cells. It adds up over the blocks of a table."""

    column: Column
    doubt: str | None = None
    strays: int = 0
    first_place: str = ""
    words: list[str] = field(default_factory=list)

    def add(self, read: "Values", context: "Context") -> None:
        self.doubt = self.doubt or read.doubt
        if len(read.strays):
            self.strays += len(read.strays)
            self.first_place = self.first_place or context.place(read.strays[0])
            if len(self.words) < _WORDS_REMEMBERED:
                self.words = list(dict.fromkeys(self.words + read.stray_words()))

    def warn(self) -> None:
        if self.doubt:
            warn(self.doubt)
        if self.strays:
            column, one = self.column, self.strays == 1
            kind = "time" if column.is_clock else "date" if column.kind == "date" else "number"
            warn(
                f'"{column.name}" has {counted(self.strays, "cell")} that '
                f"{f'is not a {kind}' if one else f'are not {kind}s'} "
                f"({self.first_place}: {listed(self.words)}); "
                f"{'it counts' if one else 'they count'} as missing."
            )


@dataclass
class Context:
    """What the columns of one table share."""

    source: str = "the table"
    lines: np.ndarray | None = None
    unit: str = "row"
    separator: str | None = None
    decimal: str | None = None  # as the user gave them
    date_order: str | None = None
    decimals_seen: set[str] = field(default_factory=set)
    orders_seen: set[str] = field(default_factory=set)
    settling: bool = True  # False while columns that may show the spelling are still unread
    is_quiet: bool = False  # for a second reading, whose warnings the user has had
    notes: list[str] = field(default_factory=list)
    held: dict[str, Trouble] | None = None  # if set, warnings wait here for the last block

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"


class Undecided(DensaError):
    """A column can be read in two ways. Another column may yet show which."""


@dataclass
class Values:
    """A column read as numbers or dates, with null for both missing cells and strays."""

    values: pl.Series
    text: pl.Series | None = None  # the cells that were not missing, if they came as text
    decimal: str | None = None
    date_order: str | None = None
    doubt: str | None = None  # a warning that is due if the column is read this way

    @cached_property
    def strays(self) -> np.ndarray:
        """The rows whose cells could not be read."""
        if self.text is None or self.values.null_count() == self.text.null_count():
            return np.empty(0, dtype=int)
        return np.flatnonzero((self.values.is_null() & self.text.is_not_null()).to_numpy())

    def stray_words(self) -> list[str]:
        assert self.text is not None
        return self.text.gather(self.strays).unique(maintain_order=True).to_list()


def present_text(cells: pl.Series, missing_codes: Sequence[str]) -> pl.Series:
    return without_missing(as_text(cells), [*MISSING_VALUES, *missing_codes])


def number_values(cells: pl.Series, column: Column, context: Context) -> Values:
    """`column` gives the name and whatever is known of the spelling."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return Values(cells.cast(pl.Float64), decimal=column.decimal)
    if cells.dtype == pl.Duration:
        return Values(cells.dt.total_microseconds() / 1e6)
    text = as_text(cells)
    plain = as_floats(text)
    if plain is None:
        text = present_text(text, column.missing_codes)
        plain = as_floats(text)
    if column.unit == numbers.DURATION and plain is None:
        return Values(numbers.read_durations(text), text)
    if plain is not None and context.decimal != ",":
        if any(map(numbers.shows_point, text.head(50).to_list())):
            context.decimals_seen.add(".")
            return Values(plain, text, ".")
        if not any_cell(text, r"\."):
            return Values(plain, text)
    digits = numbers.bare_digits(text, column.unit)
    marks = numbers.find_marks(digits)
    decimal, doubt = context.decimal or marks.decimal, None
    if decimal is None and marks.doubtful is not None:
        decimal, doubt = _settle_decimal(marks.doubtful, column, context)
    values = numbers.read_numbers(digits, decimal or ".")
    if marks.decimal and values.null_count() - text.null_count() < len(text) / 10:
        context.decimals_seen.add(marks.decimal)
    return Values(values, text, decimal, doubt=doubt)


def _settle_decimal(cell: str, column: Column, context: Context) -> tuple[str, str | None]:
    """The mark for a column in which every marked cell is like 1,234, and any warning."""
    written = "," if "," in cell else "."
    question = (
        f'"{column.name}" in {context.source} has numbers like {cell}, where the '
        f"{'comma' if written == ',' else 'point'} could mark thousands or decimals."
    )
    if not context.settling:
        raise Undecided(question)
    if len(context.decimals_seen) == 1:
        (decimal,) = context.decimals_seen
        if "," in (written, decimal) and not any("--decimal" in note for note in context.notes):
            role = "decimals" if written == decimal else "thousands"
            context.notes.append(
                f'took the mark in {cell} ("{column.name}") for {role}, as other columns suggest; '
                "--decimal says otherwise"
            )
        return decimal, None
    usual = {";": ",", ",": "."}.get(context.separator or ",")
    if column.decimal is not None and (column.decimal == usual or usual is None):
        return column.decimal, None
    if written == "." and (usual != "," or column.decimal == "."):
        return ".", None
    if usual == ".":
        return ".", f'{question} They are read as thousands; --decimal "," says otherwise.'
    raise Undecided(f'{question} Name the decimal mark: --decimal "." or --decimal ",".')


def date_values(cells: pl.Series, column: Column, context: Context) -> Values:
    if cells.dtype == pl.Datetime:
        moments = cells.dt.replace_time_zone(None).dt.cast_time_unit("us")
        return Values(moments.dt.time() if column.is_clock else moments)
    if cells.dtype == (pl.Time if column.is_clock else pl.Date):
        return Values(cells)
    text = present_text(cells, column.missing_codes)
    if column.is_clock:
        return Values(dates.read_clocks(text), text)
    orders, doubtful = dates.possible_orders(text)
    order = context.date_order or (orders[0] if len(orders) == 1 else None)
    if len(orders) == 1 and column.date_order is not None and context.date_order is None:
        # The stored order stands unless these cells rule it out.
        stored = dates.read_dates(text, column.date_order)
        if stored.null_count() <= dates.read_dates(text, orders[0]).null_count():
            return Values(stored, text, date_order=column.date_order)
    if order is None and doubtful is not None:
        order = _settle_order(doubtful, column, context)
    elif len(orders) == 1:
        context.orders_seen.add(orders[0])
    return Values(dates.read_dates(text, order or "dmy"), text, date_order=order)


def _settle_order(cell: str, column: Column, context: Context) -> str:
    if context.settling and len(context.orders_seen) == 1:
        return next(iter(context.orders_seen))
    if context.settling and column.date_order is not None:
        return column.date_order
    raise Undecided(
        f'"{column.name}" in {context.source} has dates like {cell}, and none shows whether the '
        "day or the month is first. Say which with --date-order dmy or --date-order mdy."
    )


def checked(read: Values, column: Column, context: Context) -> pl.Series:
    """The values to use, once the user has heard what is wrong with them."""
    if (read.doubt or len(read.strays)) and not context.is_quiet:
        held = {} if context.held is None else context.held
        held.setdefault(column.name, Trouble(column)).add(read, context)
        if context.held is None:
            held[column.name].warn()
    if read.values.dtype != pl.Float64:
        return read.values
    values = read.values.to_numpy()
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise infinite_value(column.name, f"{context.place(row)} of {context.source}")
    return read.values


def without_codes(read: Values, missing_codes: Sequence[str]) -> Values:
    """Null for NaN and for the user's codes."""
    values = read.values.to_numpy()
    absent = np.isnan(values)
    codes = code_numbers(missing_codes)
    codes += [float(code) for code in missing_codes if re.fullmatch(r"(?i)-?inf(inity)?", code)]
    if codes:
        absent |= np.isin(values, codes)
    if np.count_nonzero(absent) == read.values.null_count():
        return read
    strays = read.strays
    read.values = pl.Series(np.where(absent, np.nan, values), nan_to_null=True)
    read.strays = strays
    return read


def infinite_value(name: str, place: str) -> DensaError:
    return DensaError(
        f'"{shown(name)}" is infinity in {place}. Mend the cell, or have it count as missing '
        "with --missing inf."
    )


def value_sample(cells: pl.Series, missing_codes: Sequence[str]) -> list[str]:
    """Some cells from all the way down, leaving out those that are missing among values."""
    for count in (60, 5000, len(cells)):
        stripped = map(strip, spread_sample(cells, max(1, count)))
        sample = [c for c in stripped if c not in MISSING_VALUES and c not in missing_codes]
        if len(sample) >= 10 or count >= len(cells):
            break
    return sample[:: max(1, len(sample) // 60)]
