"""Decide what one column is from its cells, or read it as what a model says that it is."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding import dates, numbers
from densa.encoding.categories import LevelMatcher, Levels, find_levels
from densa.encoding.cells import any_cell, as_floats, as_text, is_text, spread_sample, strip
from densa.encoding.columns import Column, Kind
from densa.encoding.identifiers import Place, kind_of_whole_numbers, kind_of_words, may_be_code
from densa.encoding.values import (
    Context,
    Values,
    checked,
    date_values,
    number_values,
    present_text,
    value_sample,
    without_codes,
)
from densa.wording import counted, shown

_WHY_LEFT_OUT = {
    "identifier": "it names rows rather than describing them",
    "text": "it is free text",
    "constant": "it is the same in every row",
    "empty": "it has no values",
}


class Typed(NamedTuple):
    cells: pl.Series
    column: Column


class Wishes(NamedTuple):
    """What the user, or the format, says of a column."""

    keep: bool = False
    categorical: bool = False
    declared: bool = False  # the format calls it a category


def decide(
    cells: pl.Series, column: Column, place: Place, wishes: Wishes, context: Context
) -> Typed:
    """`column` comes with its name and role, and goes back with its kind and spelling."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return Typed(cells, replace(column, kind="text", left_out="it holds lists or raw bytes"))
    may_leave_out = not (wishes.keep or wishes.categorical or column.is_target)
    if not (wishes.categorical or wishes.declared or cells.dtype == pl.Boolean):
        found = _find_values(cells, column, context)
        if found is not None:
            read, column = found
            kind = _kind_of_values(cells, read, column, place if may_leave_out else None)
            if kind == "identifier":
                return _described(as_text(cells), column, kind)
            if kind != "category":
                return _described(_settled(read, column, context), column, kind, may_leave_out)
            may_leave_out = False
    return _as_words(cells, column, place if may_leave_out else None, wishes, context)


def read_as(cells: pl.Series, column: Column, context: Context) -> pl.Series:
    """Read by the stored kind, with no fresh guess."""
    if column.left_out is not None:
        return as_text(cells) if column.kind == "identifier" else cells
    if column.kind == "category":
        levels = find_levels(cells, column.missing_codes, column.real_words)
        if not column.is_target:
            return levels.series(pl.Categorical)
        matcher = LevelMatcher(column.labels)
        names = [x if (i := matcher.find(x)) is None else column.labels[i] for x in levels.names]
        return levels._replace(names=names).series(pl.String)
    if column.kind == "date":
        return _settled(date_values(cells, column, context), column, context)
    if is_text(cells) and {str(cell).lower() for cell in cells.head(20)} & {"true", "false"}:
        cells = as_text(cells).str.replace(r"(?i)^true$", "1").str.replace(r"(?i)^false$", "0")
    read = without_codes(number_values(cells, column, context), column.missing_codes)
    return _settled(read, column, context)


def _find_values(
    cells: pl.Series, column: Column, context: Context
) -> tuple[Values, Column] | None:
    """The column as numbers or dates, if that is what nearly all of it is."""
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        column = replace(column, kind="date", is_clock=cells.dtype == pl.Time)
        return (date_values(cells, column, context), column) if not column.is_target else None
    if not is_text(cells) or (cells.dtype == pl.String and as_floats(cells) is not None):
        return _as_numbers(cells, column, context)
    sample = value_sample(cells, column.missing_codes)
    if not sample or numbers.are_addresses(sample) or dates.are_versions(sample):
        return None
    unit = None if column.is_target and len(set(sample)) < 30 else numbers.shared_unit(sample)
    if unit or any(sum(map(numbers.may_be_number, s)) >= 0.4 * len(s) for s in (sample, {*sample})):
        read, spelled = _as_numbers(cells, replace(column, unit=unit), context)
        if _few_strays(read):
            return read, spelled
    for is_clock, may_be in ((False, dates.may_be_date), (True, dates.may_be_clock)):
        if not column.is_target and sum(map(may_be, sample)) >= 0.6 * len(sample):
            spelled = replace(column, kind="date", is_clock=is_clock)
            read = date_values(cells, spelled, context)
            if _few_strays(read):
                return read, replace(spelled, date_order=read.date_order)
    return None


def _as_numbers(cells: pl.Series, column: Column, context: Context) -> tuple[Values, Column]:
    read = without_codes(number_values(cells, column, context), column.missing_codes)
    if dates.may_be_dates(read.values, column.name):
        as_dates = replace(column, kind="date")
        days = date_values(read.values, as_dates, context)
        if not len(days.strays) and not len(read.strays) and not column.is_target:
            return days, as_dates
    return read, replace(column, kind="number", decimal=read.decimal)


def _few_strays(read: Values) -> bool:
    strays = len(read.strays)
    if not strays:
        return True
    good = read.values.count()
    distinct = read.values.drop_nulls().n_unique()
    words = read.stray_words()
    if distinct <= 10:  # "3+" among 0, 1 and 2 is a category, not a slip
        share = 50 if any(re.search(r"\d", word) for word in words) else 19
        return strays <= max(1, good // share) and good >= 3 * strays
    is_measured = len(words) <= 5 or read.decimal is not None
    return len(words) <= 2 or strays <= max(2, good / 9) or (strays <= good and is_measured)


def _kind_of_values(cells: pl.Series, read: Values, column: Column, place: Place | None) -> Kind:
    """`place` is None for a column that must be used."""
    if column.kind == "date" or (place is None and not column.is_target):
        return column.kind
    is_padded = _is_padded(read)
    if place is None:
        return "category" if is_padded else "number"
    if not (is_padded or may_be_code(place, read.values)):
        return "number"
    values = read.values.drop_nulls().to_numpy()
    if len(values) < 2 or not np.isfinite(values).all() or (values != np.floor(values)).any():
        return "number"
    if values.min() >= 1e14:  # too long for a float to tell apart
        values = 1e14 + as_text(cells).filter(read.values.is_not_null()).rank("dense").to_numpy()
    return kind_of_whole_numbers(place, values, is_padded) if np.ptp(values) else "number"


def _is_padded(read: Values) -> bool:
    """Codes like 02134. Two digits are more likely an hour or a month."""
    if read.text is None or read.decimal is not None:
        return False
    return any_cell(read.text, r"^'?0\d\d+$")


def _settled(read: Values, column: Column, context: Context) -> pl.Series:
    values = checked(read, column, context)
    if values.dtype == pl.Datetime and (values.dt.truncate("1d") == values).all():
        return values.cast(pl.Date)
    if column.is_target and values.dtype == pl.Float64:
        present = values.drop_nulls().to_numpy()
        if (present == np.floor(present)).all() and (np.abs(present) < 2**53).all():
            return values.cast(pl.Int64)
    return values


def _as_words(
    cells: pl.Series, column: Column, place: Place | None, wishes: Wishes, context: Context
) -> Typed:
    if place is not None and cells.dtype == pl.String:
        # Most identifiers and prose are known without the cost of comparing their spellings.
        sample = value_sample(cells, column.missing_codes)
        if len(cells) > 5000 and len(set(sample)) > 0.9 * len(sample) > 0:
            text = present_text(cells, column.missing_codes).drop_nulls()
            kind = kind_of_words(place, sample, text.n_unique(), len(text))
            if kind != "category":
                return _described(cells, column, kind)
    levels = find_levels(cells, column.missing_codes, is_declared=wishes.declared)
    count = int(np.count_nonzero(levels.rows >= 0))
    if place is not None and len(levels.names) > 1:
        kind = kind_of_words(place, levels.names[:100], len(levels.names), count)
        if kind != "category":
            return _described(as_text(cells), column, kind)
    _note_merges(levels, column, context)
    column = replace(column, real_words=levels.real_words, decimal=None, unit=None)
    if column.is_target:
        column = replace(column, labels=tuple(levels.names))
        return _described(levels.series(pl.String), column, "category", may_leave_out=False)
    is_constant = place is not None and len(levels.names) == 1 and count == len(cells)
    return _described(
        levels.series(pl.Categorical), column, "constant" if is_constant else "category"
    )


def _note_merges(levels: Levels, column: Column, context: Context) -> None:
    if levels.merged:
        spelling, name = levels.merged[0]
        others = len(levels.merged) - 1
        more = f", and merged {counted(others, 'other spelling')}" if others else ""
        context.notes.append(
            f'in "{column.name}", read "{shown(spelling)}" as "{shown(name)}"{more}'
        )


def _described(cells: pl.Series, column: Column, kind: Kind, may_leave_out: bool = True) -> Typed:
    missing = cells.null_count()
    if kind in ("identifier", "text"):
        missing = present_text(cells, column.missing_codes).null_count()
    if missing == len(cells):
        kind = "empty"
    # One value and gaps is a tick box, which says something.
    elif kind in ("number", "date") and may_leave_out and not missing:
        is_same = cells[0] == cells[-1] and cells.min() == cells.max()
        kind = "constant" if is_same else kind
    head = cells.head(30).to_list() if missing == 0 else spread_sample(cells, 30)
    distinct = [strip(str(cell)) for cell in dict.fromkeys(head)]
    examples = [shown(cell.removesuffix(".0")) for cell in list(filter(None, distinct))[:3]]
    return Typed(
        cells,
        replace(
            column,
            kind=kind,
            missing=missing,
            examples=tuple(examples),
            left_out=_WHY_LEFT_OUT.get(kind),
        ),
    )
