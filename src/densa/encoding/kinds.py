"""The kind of each column: inferring it from the name and cells, and the class that handles it."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import polars as pl

from densa.encoding.categories import CategoryKind, find_levels
from densa.encoding.cells import (
    MISSING_VALUES,
    Parsed,
    ReadState,
    any_cell,
    as_floats,
    as_text,
    is_text,
    present_text,
    spread_sample,
    strip,
    unnamed,
    value_sample,
)
from densa.encoding.checks import warn_of_missing_codes
from densa.encoding.columns import Column, Kind, known_by_name, name_words, positional_names
from densa.encoding.dates import (
    ANY_DATE,
    DATE_PARTS,
    DAY_NUMBER,
    TIME_OF_DAY,
    DateKind,
    parse_dates,
)
from densa.encoding.numbers import (
    DURATION,
    MONTH_AND_YEAR,
    Inputs,
    NumberKind,
    Scaling,
    are_addresses,
    is_past_a_day,
    may_be_number,
    parse_numbers,
    shared_unit,
    shows_point,
)
from densa.encoding.text import SAYS_NOTHING, words_per_cell
from densa.errors import DensaError
from densa.findings import muted, warn
from densa.wording import listed, shown

DROPPED = "it was dropped"
_WHY_LEFT_OUT = {
    "identifier": "it names rows rather than describing them",
    "constant": "it is the same in every row",
    "empty": "it has no values",
}
_ID_WORDS = {"id", "ids", "uuid", "guid", "identifier", "pid", "uid", "rowid", "isbn", "ssn"}
_ID_ENDING = re.compile(
    r"(?:customer|cust|user|client|patient|order|product|item|passenger|employee|emp|student|loan"
    r"|account|record|case|sample|subject|transaction|member|session|object|store)id"
)
# An identifier of one of these is a category as soon as it repeats.
_THING_WORDS = re.compile(r"(?:store|shop|branch|product|item|sku|brand|seller|merchant)(?:id)?")
_PERSON_WORDS = (
    {"customer", "client", "user", "patient", "passenger", "employee", "student", "member"}
    | {"person", "contact", "owner", "first", "middle", "last", "full", "given", "family"}
    | {"surname", "fullname", "email"}
)
# Mean words in a cell. Under a bare "name", two or so are a person's.
_PROSE, _PHRASE, _PHRASE_IN_NAME, _WORDED_LEVEL = 3.5, 1.8, 2.4, 1.5
_FEWEST_WORDED_LEVELS = 100
_INDEX_NAME = re.compile(
    r"unnamed: ?\d+|__index_level_\d+__|index|idx|row[ ._]?(?:names?|number|num|no)?|#|no\.?|nr\.?"
    r"|(?:s|sl|sr|serial)[ ._]*no\.?|\.\.\.1"
)
_PRINTED_OBJECT = re.compile(r"[\[({].*(?:[,:].*|[ j].*[\])…])$|<.* (?:object|at)")
_SERIAL_WORDS = {"no", "nr", "num", "number", "code", "key", "serial", "ref", "phone", "account"}
_POSTAL_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "fips"}
_MEASURE_WORDS = (
    {"x", "t", "n", "time", "age", "size", "level", "dose", "rank", "count", "experience"}
    | {"second", "minute", "hour", "day", "week", "month", "year"}
    | {"seconds", "minutes", "hours", "days", "weeks", "months", "years"}
)
_DATE_WORDS = {"date", "datetime", "timestamp", "dob", "datum", "fecha"}
_NOT_KNOWN = re.compile(
    r"(?i)\W*(?:unk\w*|missing|pending|refused|declined|error|tb[acd]|n\W?[ad]|not? .+)?\W*"
)
_PADDED = r"^'?0\d\d+$"
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, as a spreadsheet counts

_Typed = tuple[pl.Series, Column]  # a column's typed values, and what is known of it


class ColumnKind(Protocol):
    """How the columns of one kind are read, and how their inputs are learned."""

    def read(self, cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
        """Typed values, from cells in any spelling."""

    def needs_reading(self, cells: pl.Series, column: Column) -> bool:
        """False if these cells can be learned from and encoded as they are."""

    def learn(self, cells: pl.Series, column: Column, scaling: Scaling) -> Inputs:
        """The network's inputs for this column, from its training rows."""


class _NoInputs:
    """Text's inputs are learned from the target instead: see `training/target/text.py`."""

    def read(self, cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
        """An identifier is text too, to be written beside predictions."""
        return as_text(cells) if column.kind == "identifier" or not column.left_out else cells

    def needs_reading(self, cells: pl.Series, column: Column) -> bool:
        return cells.dtype != pl.String

    def learn(self, cells: pl.Series, column: Column, scaling: Scaling) -> Inputs:
        return [], []


_KINDS: dict[Kind, ColumnKind] = {
    "number": NumberKind(),
    "date": DateKind(),
    "category": CategoryKind(),
    "text": _NoInputs(),
}
# By their names, the inputs that are functions of a column's values.
NUMBER_PARTS = {**DATE_PARTS}


def kind_of(column: Column) -> ColumnKind:
    return _KINDS[column.kind] if column.left_out is None else _NoInputs()


def read_as(cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
    """Read by the stored kind, without inferring it again."""
    return kind_of(column).read(cells, column, state)


@dataclass(frozen=True)
class ColumnOptions:
    """What the user, and the format, say about the columns."""

    target: str | None = None
    drop: Collection[str] = ()
    keep: Collection[str] = ()
    categorical: Collection[str] = ()
    text: Collection[str] = ()
    declared: Collection[str] = ()
    unnamed: Collection[str] = ()
    missing_codes: tuple[str, ...] = ()
    rows: int = 0  # of the whole table, if the cells are only a sample
    # Its types were chosen: a declared category is used whatever its name, with no levels merged,
    # and numbers are amounts unless their name says that they are codes.
    is_frame: bool = False
    known: Sequence[Column] = ()  # an older model's, whose kinds hold unless overridden

    def read_as_typed(self, names: Sequence[str]) -> set[str]:
        """The columns whose spelling counts, even if they look like numbers."""
        known = known_by_name(names, self.known).items()
        codes = (name for name, own in known if own.is_feature and own.holds in ("levels", "words"))
        return {*self.categorical, *self.text, *codes}


class _Place:
    """What a column's name, and its position among the table's `names`, say of its being a code."""

    def __init__(self, column: Column, names: list[str], choices: ColumnOptions) -> None:
        self.name, self.rows = column.name if column.named else "", choices.rows
        self.words = words = name_words(self.name)
        first, last = (words[0], words[-1]) if words else ("", "")
        self.says_id = bool({first, last} & _ID_WORDS or _ID_ENDING.fullmatch(last))
        self.is_serial, self.is_postal = last in _SERIAL_WORDS, not _POSTAL_WORDS.isdisjoint(words)
        # The only column that could be a feature is one, even if it counts 1, 2, 3.
        self.has_others = len(names) - (choices.target is not None) > 1
        self.is_first = self.has_others and column.name == names[0]
        # A row index, as pandas and R write one.
        is_blank_corner = self.is_first and not self.name and len(choices.unnamed) < len(names)
        self.is_index = is_blank_corner or bool(_INDEX_NAME.fullmatch(self.name.lower()))
        self.is_frame = choices.is_frame

    def is_id(self, distinct: int, count: int) -> bool:
        """Whether it is named as an identifier, and has too few rows a value to be a category."""
        rows_each = 2 if any(map(_THING_WORDS.fullmatch, self.words)) else 5
        return self.says_id and (distinct >= 0.9 * count or distinct > max(50, count / rows_each))


def describe_frame(frame: pl.DataFrame, quietly: bool = False) -> tuple[pl.DataFrame, list[Column]]:
    """Infer the kinds of a Python user's columns and type them, and warn of what that loses."""
    cells = {column.name: unnamed(column) for column in frame}
    declared = {name for name in cells if cells[name].dtype in (pl.Categorical, pl.Enum)}
    choices = ColumnOptions(declared=declared, is_frame=True)
    if frame.columns == positional_names(frame.width):
        # Whoever builds an array of numbers has chosen the features already.
        numeric = {name for name in cells if cells[name].dtype.is_numeric()}
        choices = replace(choices, keep=numeric, unnamed=set(cells))
    with muted() if quietly else nullcontext():
        frame, columns = infer_columns(cells, choices, ReadState())
        if any(column.is_feature for column in columns):  # or else an error says so
            warn_of_left_out(columns)
        if not quietly:
            warn_of_missing_codes(frame, columns)
    return frame, columns


def warn_of_left_out(columns: list[Column]) -> None:
    for why in dict.fromkeys(column.left_out for column in columns if column.left_out):
        names = [column.name for column in columns if column.left_out == why]
        advice = (why == _WHY_LEFT_OUT["identifier"]) * (
            " To learn from it, give it the category type or, if it holds amounts, a numeric type "
            "and a name unlike id or index."
        )
        each = ", each" if len(names) > 1 else ""
        warn("left_out", f"left out {listed(names, 12)}{each} because {why}.{advice}", *names)


def infer_columns(
    cells: dict[str, pl.Series], choices: ColumnOptions, state: ReadState
) -> tuple[pl.DataFrame, list[Column]]:
    """The typed table and its columns. Empties `cells`."""
    names, codes = list(cells), choices.missing_codes
    known = known_by_name(names, choices.known)
    named_by_user = {choices.target, *choices.keep, *choices.categorical, *choices.text}

    def infer(name: str) -> _Typed:
        named, is_target = name not in choices.unnamed, name == choices.target
        column = Column(name, "empty", is_target=is_target, named=named, missing_codes=codes)
        older = None if name in named_by_user else known.get(name)
        if name in choices.drop or (older and older.left_out == DROPPED):
            return _infer_dropped(cells[name], column, names, choices, state)
        if older and older.left_out == _WHY_LEFT_OUT["identifier"]:
            return _described(as_text(cells[name]), column, "identifier")
        if older and (older.is_feature or older.left_out == SAYS_NOTHING):
            column = replace(older, name=name, left_out=None, direction=0, missing_codes=codes)
            values = read_as(cells[name], column, state)
            return _described(values, column, older.kind, may_leave_out=False)
        return _infer(cells[name], column, names, choices, state)

    typed = state.read_each(cells, infer)
    frame = pl.DataFrame({name: values for name, (values, _) in typed.items()})
    return frame, [column for _, column in typed.values()]


def _infer(
    cells: pl.Series, column: Column, names: list[str], choices: ColumnOptions, state: ReadState
) -> _Typed:
    """`column` comes with its name and role, and goes back with its kind and spelling."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return cells, replace(column, kind="text", left_out="it holds lists or raw bytes")
    if column.name in choices.text:
        return _described(as_text(cells), column, "text", may_leave_out=False)
    is_categorical = column.name in choices.categorical
    may_leave_out = not (column.name in choices.keep or is_categorical or column.is_target)
    is_category = is_categorical or column.name in choices.declared or cells.dtype == pl.Boolean
    if may_leave_out and not is_category and (typed := _as_measurements(cells, column, state)):
        return typed
    place = _Place(column, names, choices) if may_leave_out else None
    if not is_category and (found := _find_values(cells, column, state)):
        parsed, column = found
        kind = _kind_of_values(cells, parsed, column, place)
        if kind == "identifier":
            return _described(as_text(cells), column, kind)
        if kind != "category":
            return _described(parsed.checked(column, state), column, kind, may_leave_out)
        place = None
    return _as_words(cells, column, place, choices)


def _as_measurements(cells: pl.Series, column: Column, state: ReadState) -> _Typed | None:
    """A quick way for the commonest column of a wide table: small fractions, with none missing.

    Those are no dates, codes or constants, so the other tests would come to the same.
    """
    dtype = cells.dtype
    if dtype not in (pl.String, pl.Float64) or column.missing_codes or state.decimal == ",":
        return None
    texts, is_text = cells.head(6).to_list(), dtype == pl.String
    if not any(cell is not None and shows_point(str(cell)) for cell in texts):
        return None
    values = cells.cast(pl.Float64, strict=False) if is_text else cells
    if values.null_count() or not math.isfinite(values.sum()):
        return None
    head = list(dict.fromkeys(map(float, texts)))
    if len(head) < 3 or max(map(abs, head)) >= _SERIAL_DAYS[0] or all(map(float.is_integer, head)):
        return None
    if not is_text and _are_months(cells, column):
        return None
    state.decimals_seen.update("." * is_text)
    examples = tuple(str(value).removesuffix(".0") for value in head[:3])
    decimal = "." if is_text else None
    return values, replace(column, kind="number", decimal=decimal, examples=examples)


def _infer_dropped(
    cells: pl.Series, column: Column, names: list[str], choices: ColumnOptions, state: ReadState
) -> _Typed:
    """A dropped column gives no note, warning or error."""
    quiet = replace(state, tally=None, is_last_pass=True)
    choices = replace(choices, keep=(), categorical=(), text=(), declared=())
    try:
        with muted():
            cells, column = _infer(cells, column, names, choices, quiet)
    except DensaError:
        cells, column = as_text(cells), replace(column, kind="text")
    return cells, replace(column, left_out=DROPPED)


def _find_values(
    cells: pl.Series, column: Column, state: ReadState
) -> tuple[Parsed, Column] | None:
    """The column as numbers or dates, if that is what nearly all of it is."""
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        column = replace(column, is_clock=cells.dtype == pl.Time)
        return None if column.is_target else _as_dates(cells, column, state)
    if not column.is_target and _are_months(cells, column):
        parsed, spelled = _as_dates(cells, column, state)
        if not len(parsed.invalid_rows):
            return parsed, spelled
    if cells.dtype == pl.Duration:
        column = replace(column, unit=DURATION)
    if not is_text(cells) or (cells.dtype == pl.String and as_floats(cells) is not None):
        return _as_numbers(cells, column, state)
    sample = value_sample(cells, column.missing_codes)
    if not sample or are_addresses(sample) or are_versions(sample):
        return None
    if not column.is_target and _are_dates_and_day_numbers(cells, sample):
        parsed, spelled = _as_dates(cells, column, state)
        if _mostly_parsed(parsed):
            return parsed, spelled
    unit = None if column.is_target and len(set(sample)) < 30 else shared_unit(sample)
    if unit or any(sum(map(may_be_number, s)) >= 0.4 * len(s) for s in (sample, {*sample})):
        parsed, spelled = _as_numbers(cells, replace(column, unit=unit), state)
        if _mostly_parsed(parsed) and not (column.is_target and _has_worded_class(parsed)):
            return parsed, spelled
    for is_clock, may_be in ((False, may_be_date), (True, may_be_clock)):
        if not column.is_target and sum(map(may_be, sample)) >= 0.6 * len(sample):
            parsed, spelled = _as_dates(cells, replace(column, is_clock=is_clock), state)
            if is_clock and sum(map(is_past_a_day, parsed.invalid_words())) > 1:
                parsed, spelled = _as_numbers(cells, replace(column, unit=DURATION), state)
            if _mostly_parsed(parsed):
                return parsed, spelled
    return None


def _as_dates(cells: pl.Series, column: Column, state: ReadState) -> tuple[Parsed, Column]:
    parsed = parse_dates(cells, column, state)
    column = replace(column, kind="date", date_order=parsed.date_order)
    return parsed, replace(column, last_year=parsed.last_year, zone=parsed.zone)


def _are_dates_and_day_numbers(cells: pl.Series, sample: list[str]) -> bool:
    """As where some cells of a spreadsheet have lost their format. One date may be a slip."""
    others = [cell for cell in sample if not re.match(DAY_NUMBER, cell)]
    if len(others) == len(sample) or sum(not may_be_date(c) for c in others) > len(sample) / 10:
        return False
    text = as_text(cells)
    return sum(map(may_be_date, spread_sample(text.filter(~text.str.contains(DAY_NUMBER)), 60))) > 1


def _are_months(cells: pl.Series, column: Column) -> bool:
    """03.2024, and the float 3.2024. Not a rate that stays between 1.19 and 1.21."""
    if not (is_text(cells) or cells.dtype == pl.Float64):
        return False
    for sample in (cells.head(3).to_list(), None):  # The first cells rule out most columns.
        texts = {
            f"{cell:.4f}" if isinstance(cell, float) and cell == round(cell, 4) else str(cell)
            for cell in sample or spread_sample(cells, 60)
            if cell is not None and cell == cell
        }
        texts = set(map(strip, texts)) - MISSING_VALUES - set(column.missing_codes)
        if not all(map(MONTH_AND_YEAR.fullmatch, texts)):
            return False
    months = {text.partition(".")[0] for text in texts}
    years = {text.partition(".")[2] for text in texts}
    return any(month[0] == "0" for month in months) or (len(months) >= 6 and years != {"2000"})


def _as_numbers(cells: pl.Series, column: Column, state: ReadState) -> tuple[Parsed, Column]:
    parsed = parse_numbers(cells, column, state)
    if _may_be_date_numbers(parsed.values, column.name):
        days, as_dates = _as_dates(parsed.values, column, state)
        if not len(days.invalid_rows) and not len(parsed.invalid_rows) and not column.is_target:
            return days, as_dates
    return parsed, replace(column, kind="number", decimal=parsed.decimal)


def _mostly_parsed(parsed: Parsed) -> bool:
    invalid = len(parsed.invalid_rows)
    if not invalid:
        return True
    good = parsed.values.count()
    distinct = parsed.values.drop_nulls().n_unique()
    words = parsed.invalid_words()
    if distinct <= 10:  # "3+" among 0, 1 and 2 is a category, not a typing error
        share = 50 if any(re.search(r"\d", word) for word in words) else 19
        return invalid <= max(1, good // share) and good >= 3 * invalid
    is_measured = len(words) <= 5 or parsed.decimal is not None
    return len(words) <= 2 or invalid <= max(2, good / 9) or (invalid <= good and is_measured)


def _has_worded_class(parsed: Parsed) -> bool:
    """Such as U among 2, 3 and 5: a word in many rows, beside a few codes."""
    count = len(parsed.invalid_rows)
    if count < max(5, len(parsed.values) / 100) or parsed.values.drop_nulls().n_unique() > 10:
        return False
    words = parsed.invalid_words()
    return count >= 5 * len(words) and not all(map(_NOT_KNOWN.fullmatch, words))


def may_be_date(cell: str) -> bool:
    """A cheap test, so that other columns are not parsed as dates."""
    if not 6 <= len(cell) <= 80 or not re.search(r"\d\d", cell):
        return False
    return re.match(ANY_DATE, " ".join(cell.lower().split())) is not None


def may_be_clock(cell: str) -> bool:
    return bool(re.match(r"\d\d?(:\d\d|\.\d\d\.)", cell) and re.match(TIME_OF_DAY, cell.lower()))


def are_versions(sample: list[str]) -> bool:
    """Versions like 1.4.10. Dates with points would have some day past the 12th."""
    return all(re.fullmatch(r"(?:\d|1[0-2])\.\d\d?\.\d\d?", cell) for cell in sample) and any(
        re.search(r"(?:^|\.)[1-9]\.", cell) for cell in sample
    )


def _may_be_date_numbers(numbers: pl.Series, name: str) -> bool:
    """20240131 and 20240131120000; and 45322, where the name says that it is a date."""
    opening = [number for number in numbers.head(50).to_list() if number is not None]
    words, ranges = set(name_words(name)), [(19e6, 21e6), (19e12, 21e12)]
    if words == {"day"} or (words & _DATE_WORDS and "to" not in words):  # not "sales to date"
        ranges.append(_SERIAL_DAYS)
    elif words & {"id", "no", "number"}:
        return False
    return bool(opening) and any(low < min(opening) and max(opening) < high for low, high in ranges)


def _kind_of_values(cells: pl.Series, parsed: Parsed, column: Column, place: _Place | None) -> Kind:
    """`place` is None for a column that must be used."""
    if column.kind == "date" or (place is None and not column.is_target):
        return column.kind
    # Codes like 02134. Two digits are more likely an hour or a month.
    is_padded = parsed.text is not None and not parsed.decimal and any_cell(parsed.text, _PADDED)
    if place is None:
        return "category" if is_padded else "number"
    if not (is_padded or _may_be_code(place, cells, parsed.values)):
        return "number"
    values = parsed.values.drop_nulls().to_numpy()
    if len(values) < 2 or not np.isfinite(values).all() or (values != np.floor(values)).any():
        return "number"
    if values.min() >= 1e14:  # too long for a float to tell apart
        values = 1e14 + as_text(cells).filter(parsed.values.is_not_null()).rank("dense").to_numpy()
    return _kind_of_whole_numbers(place, values, is_padded) if np.ptp(values) else "number"


def _may_be_code(place: _Place, cells: pl.Series, numbers: pl.Series) -> bool:
    """A cheap test, so that most columns skip `_kind_of_whole_numbers`."""
    if place.says_id or place.is_serial or place.is_postal or place.is_index:
        return True
    if not place.has_others or len(numbers) < 2 or (place.is_frame and cells.dtype.is_numeric()):
        return False
    first, last = numbers[0] or 0, numbers[-1] or 0
    return place.is_first or first >= 1e14 or last - first == (place.rows or len(numbers)) - 1 >= 19


def _kind_of_whole_numbers(place: _Place, values: np.ndarray, is_padded: bool) -> Kind:
    """`values` has none missing. `is_padded` says that some were written with leading zeros."""
    if place.is_postal:
        return "category"
    is_serial, is_long = place.is_serial, values.min() >= 1e14
    count, distinct = len(values), 1 + int(np.count_nonzero(np.diff(np.sort(values))))
    if place.says_id or is_padded:
        is_many = distinct >= 0.9 * count or place.is_id(distinct, count)
        return "identifier" if is_many else "category"
    if place.is_index and distinct == count:
        return "identifier"
    if is_serial and values.min() >= 1e6 and distinct < 0.9 * count:
        return "category"  # Repeated telephone or account numbers, which a range would reveal.
    if count < 10 or distinct < 0.9 * count or _MEASURE_WORDS & set(place.words):
        return "number"
    counts_rows = distinct == count and np.ptp(values) < 1.1 * (place.rows or count)
    # 1, 1001 and 5000 start counters; 18 and 2001 start ages and years.
    if counts_rows and (is_serial or values.min() in (0, 1, 101, 1001) or values.min() >= 3000):
        return "identifier"
    is_large = np.median(values) >= (1e4 if is_serial else 1e5)
    is_key = is_serial or (place.is_first and not place.name)
    return "identifier" if is_long or (is_large and is_key) else "number"


def _as_words(
    cells: pl.Series, column: Column, place: _Place | None, choices: ColumnOptions
) -> _Typed:
    """As a category or, given a `place`, perhaps as an identifier, text or a constant."""
    if place is not None and cells.dtype == pl.String:
        # Most identifiers and prose are known without the cost of comparing their spellings.
        sample = value_sample(cells, column.missing_codes)
        if len(cells) > 5000 and len(set(sample)) > 0.9 * len(sample) > 0:
            text = present_text(cells, column.missing_codes).drop_nulls()
            if found := _as_free_words(column, place, sample, text.n_unique(), len(text)):
                return _described(cells, found, found.kind)
    is_declared = column.name in choices.declared
    is_exact = is_declared and choices.is_frame
    levels = find_levels(cells, column.missing_codes, is_declared=is_declared)
    if is_exact and levels.merged:
        column = replace(column, is_exact=True)
        levels = find_levels(cells, column.missing_codes, levels.real_words, is_exact=True)
    count = int(np.count_nonzero(levels.rows >= 0))
    distinct, sample = len(levels.names), levels.names[:: max(1, len(levels.names) // 100)]
    may_be_free = distinct > 1 and not is_exact
    if place and may_be_free and (found := _as_free_words(column, place, sample, distinct, count)):
        return _described(as_text(cells), found, found.kind)
    advice = ". To keep levels apart, give it the category type."
    levels.tell_of_merges(column.name, advice * choices.is_frame)
    column = replace(column, real_words=levels.real_words, decimal=None, unit=None)
    if column.is_target:
        column = replace(column, labels=tuple(levels.names))
        return _described(levels.series(pl.String), column, "category", may_leave_out=False)
    if distinct > _FEWEST_WORDED_LEVELS and column.name not in choices.categorical:
        column = replace(column, has_words=words_per_cell(sample) >= _WORDED_LEVEL)
    is_constant = place is not None and distinct == 1 and count == len(cells)
    kind: Kind = "constant" if is_constant else "category"
    return _described(levels.series(pl.Categorical), column, kind)


def _as_free_words(
    column: Column, place: _Place, sample: list[str], distinct: int, count: int
) -> Column | None:
    """As an identifier or as text. None if its cells repeat as a category's do."""
    words = place.words
    if place.is_id(distinct, count) or (place.is_index and distinct == count):
        return replace(column, kind="identifier")
    if count < 10 or distinct <= count / 2:
        return None
    length, tokens = words_per_cell(sample), sum(len(cell.split()) for cell in sample)
    is_prose = length > _PROSE or (length >= 1 and tokens > _PROSE * len(sample))
    if is_prose and "name" not in words and distinct > 10:
        return replace(column, kind="text")
    if distinct < 0.9 * count:
        return None
    is_person = bool(_PERSON_WORDS.intersection(words[-2:] if "name" in words else words[-1:]))
    if is_person or length < (_PHRASE_IN_NAME if words == ["name"] else _PHRASE):
        return replace(column, kind="identifier")
    return replace(column, kind="text", names_rows=True)


def _described(cells: pl.Series, column: Column, kind: Kind, may_leave_out: bool = True) -> _Typed:
    """With the column's final kind, its count of missing cells, and examples."""
    missing = cells.null_count()
    if kind in ("identifier", "text"):
        missing = present_text(cells, column.missing_codes).null_count()
    if missing == len(cells):
        kind = "empty"
    # A column of one value and missing cells is a tick box, not a constant.
    elif kind in ("number", "date") and may_leave_out and not missing:
        is_same = cells[0] == cells[-1] and cells.min() == cells.max()
        kind = "constant" if is_same else kind
    head = cells.head(30).to_list() if missing == 0 else spread_sample(cells, 30)
    distinct = [strip(str(cell)) for cell in dict.fromkeys(head)]
    firsts = list(filter(None, distinct))[:3]
    examples = tuple(shown(re.sub(r"^(-?\d+)\.0$", r"\1", cell)) for cell in firsts)
    left_out = _WHY_LEFT_OUT.get(kind)
    is_free = may_leave_out and kind in ("identifier", "text")
    if is_free and all(map(_PRINTED_OBJECT.match, examples)):
        left_out = "it holds lists or other objects"
    return cells, replace(column, kind=kind, missing=missing, examples=examples, left_out=left_out)
