"""Whether a table is a set of series: a row for each step of a calendar, for each of some keys."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import as_array, unnamed
from densa.encoding.columns import Column, name_words
from densa.encoding.kinds import DROPPED
from densa.training.repeats import row_keys

_FEWEST_STEPS = 8
# This share of the rows have one a step later, and at most this share of those repeat a time.
_REGULAR, _REPEATED = 0.6, 0.02
_ROWS_FOR_KEYS, _KEYS_TRIED, _MOST_KEYS, _MOST_COLUMNS = 4_000, 8, 3, 100
_MOST_MISSING = 0.05
_SPANS = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365, "yr": 365}
_TIME_WORDS = {"t", "time", "timestamp", "period", "step", "date", *_SPANS}
_BIRTH_WORDS = {"birth", "born", "dob", "birthday", "birthdate", "geburtsdatum", "naissance"}
# By unit and size: the step's name, and the steps in its cycles.
_KNOWN_STEPS: dict[tuple[str, float], tuple[str, tuple[int, ...]]] = {
    ("day", 1 / 1440): ("minute", (60, 1440)),
    ("day", 1 / 24): ("hour", (24, 168)),
    ("day", 1): ("day", (7, 365)),
    ("day", 7): ("week", (52,)),
    ("business day", 1): ("business day", (5,)),
    ("month", 1): ("month", (12,)),
    ("month", 3): ("quarter", (4,)),
    ("month", 12): ("year", ()),
}


class Step(NamedTuple):
    """`size` units. Times are days since 1970, or for the unit "number" plain numbers."""

    unit: Literal["day", "business day", "month", "number"]
    size: float

    @property
    def name(self) -> str:
        if self in _KNOWN_STEPS:
            return _KNOWN_STEPS[self][0]
        if self.unit == "number":
            return "step" if self.size == 1 else f"step of {self.size:g}"
        is_short = self.unit == "day" and self.size < 1
        return f"{self.size * 1440:g} minutes" if is_short else f"{self.size:g} {self.unit}s"

    @property
    def seasons(self) -> tuple[int, ...]:
        """The steps in each cycle of the calendar, shortest first."""
        if self in _KNOWN_STEPS:
            return _KNOWN_STEPS[self][1]
        in_a_day = round(1 / self.size) if self.unit == "day" else 0
        return (in_a_day, 7 * in_a_day) if in_a_day > 1 else ()

    def indices(self, times: np.ndarray) -> np.ndarray:
        """Whole numbers that are 1 apart for times a step apart. No time may be missing."""
        if self.unit == "month":
            times = _as_dates(times).astype("M8[M]").astype(np.int64)
        elif self.unit == "business day":
            times = np.busday_count(np.datetime64(0, "D"), _as_dates(times))
        # The margin is for rounding, which must not move a time into the step before.
        return np.asarray(np.floor(times / self.size + 1e-3), np.int64)

    def since(self, origin: float, times: np.ndarray) -> np.ndarray:
        """The nearest whole number of steps from the time `origin` to each of these."""
        unit = self._replace(size=1)
        if self.unit in ("month", "business day"):
            times, origin = unit.indices(times), unit.indices(np.array(origin)).item()
        return np.asarray(np.floor((times - origin) / self.size + 0.5), np.int64)

    def after(self, origin: float, steps: np.ndarray, like: np.ndarray) -> np.ndarray:
        """The times so many steps after `origin`. A month's day is as in most of `like`."""
        if self.unit == "business day":
            days = np.busday_offset(_as_dates(np.array(origin)), steps, "forward")
            return np.asarray(days.astype(float) + origin % 1)
        if self.unit != "month":
            return np.asarray(np.round(origin + steps * self.size, 9))
        months = _as_dates(np.array(origin)).astype("M8[M]") + steps * int(self.size)
        first, following = (own.astype("M8[D]").astype(float) for own in (months, months + 1))
        dates = _as_dates(np.unique(like))
        days = (dates - dates.astype("M8[M]")).astype(float)
        is_last = (dates + 1).astype("M8[M]") > dates.astype("M8[M]")
        day = _commonest(np.where(is_last, 30, days))
        return np.asarray(np.minimum(first + day, following - 1) + origin % 1)


class Calendar(NamedTuple):
    """`series` are the columns that together name a series: none, if there is only one."""

    time: str
    step: Step
    series: tuple[str, ...]


def times_of(cells: pl.Series) -> np.ndarray:
    """Days since 1970, or numbers, with NaN for any other cell. A row counter is read as text."""
    cells = unnamed(cells)
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        cells = cells.cast(pl.String).cast(pl.Float64, strict=False)
    elif isinstance(cells.dtype, pl.Datetime):
        cells = cells.dt.replace_time_zone(None).dt.cast_time_unit("us")
    return as_array(cells)


def possible_times(frame: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """The columns that may say when each row happened: dates, then numbers named as times."""
    dates, numbers = [], []
    for column in columns:
        if column.is_target or column.left_out == DROPPED or column.is_clock:
            continue
        words = set(name_words(column.name))
        if column.holds == "dates" and column.is_feature and not words & _BIRTH_WORDS:
            dates.append(column)
        elif column.holds in ("numbers", "names") and words & _TIME_WORDS:
            numbers += [column] * (words <= _TIME_WORDS | {"no", "nr", "num", "number", "index"})
    return [
        column
        for column in dates + numbers
        if np.isnan(times_of(frame[column.name])).mean() <= _MOST_MISSING
    ]


def find_step(times: np.ndarray, is_date: bool) -> Step | None:
    """The commonest gap between these times, in the calendar's own unit."""
    times = np.unique(times[np.isfinite(times)])
    if len(times) < 2:
        return None
    if not is_date:
        return Step("number", _commonest(np.diff(times).round(9)) or 1)
    seconds = np.round(np.diff(times) * 86_400)
    gap = max(_commonest(seconds), 1) / 86_400
    if gap >= 28 and (gap % 7 or np.any(seconds % (7 * 86_400))):
        return Step("month", _commonest(np.diff(Step("month", 1).indices(times))) or 1)
    if gap == 1 and np.ptp(times) >= 7 and np.all((np.floor(times) + 3) % 7 < 5):
        return Step("business day", 1)
    return Step("day", gap)


def find_calendar(
    frame: pl.DataFrame, columns: Sequence[Column], time: str | None = None, share: float = 1
) -> Calendar | None:
    """By the column `time`, or else by any. `frame` holds this `share` of the table's rows."""
    named = [column for column in columns if column.name == time]
    for column in named or possible_times(frame, columns):
        times = times_of(frame[column.name])
        rows = np.flatnonzero(np.isfinite(times))
        if (step := find_step(times, frame[column.name].dtype.is_temporal())) is None:
            continue
        steps = step.indices(times[rows])
        if len(np.unique(steps)) < (3 if named else _FEWEST_STEPS):
            continue
        others = [own for own in columns if own is not column]
        if step.unit == "number" and not named:  # A month that starts again each year is no time.
            others = [own for own in others if _span(own) <= _span(column)]
            if step.size % 1:
                continue
        for names in _possible_keys(frame, others, rows, steps, share):
            if _is_regular(row_keys(frame, names)[rows], steps, share):
                return Calendar(column.name, step, names)
    return None


def _possible_keys(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    rows: np.ndarray,
    steps: np.ndarray,
    share: float,
) -> Iterator[tuple[str, ...]]:
    """Sets of columns, smallest first, by which the latest of these rows are regular series."""
    yield ()
    third_last = np.unique(steps)[-3]
    is_late = steps >= min(np.sort(steps)[-_ROWS_FOR_KEYS:][0], third_last)
    rows, steps = rows[is_late], steps[is_late]
    usable = [
        column
        for column in columns
        if not column.is_target and column.left_out != DROPPED
        if column.holds in ("levels", "names", "numbers") or column.is_clock
    ]
    codes, lasting = {}, {}
    # A series is named by its id rather than by its size, though either would tell it.
    for column in sorted(usable, key=lambda own: own.holds == "numbers")[:_MOST_COLUMNS]:
        values, own = np.unique(row_keys(frame, [column.name])[rows], return_inverse=True)
        if 1 < len(values) <= len(rows) / 2:
            codes[column.name], lasting[column.name] = own, _lasting(own, steps)
    best = sorted(codes, key=lambda name: -round(lasting[name], 2))[:_KEYS_TRIED]
    for size in range(1, _MOST_KEYS + 1):
        for names in combinations(best, size):
            sizes = [int(codes[name].max()) + 1 for name in names]
            if math.prod(sizes) >= len(rows) / len(np.unique(steps)):
                keys = np.ravel_multi_index([codes[name] for name in names], sizes)
                if _is_regular(keys, steps, share):
                    yield tuple(own.name for own in columns if own.name in names)


def _span(column: Column) -> int:
    """The days in the unit that a column is named for, or 0."""
    return _SPANS.get(" ".join(name_words(column.name)), 0)


def _lasting(codes: np.ndarray, steps: np.ndarray) -> float:
    """The share of the rows that have a row of their own, with the same code, a step later."""
    places = codes * (np.ptp(steps) + 2) + steps - steps.min()
    cells, counts = np.unique(places, return_counts=True)
    return float(np.minimum(counts[1:], counts[:-1])[np.diff(cells) == 1].sum() / len(codes))


def _is_regular(keys: np.ndarray, steps: np.ndarray, share: float) -> bool:
    order = np.lexsort([steps, keys])
    gaps = np.diff(steps[order])[keys[order][1:] == keys[order][:-1]]
    in_step = np.count_nonzero(gaps == 1)
    is_dense = in_step >= _REGULAR * share * len(steps)
    return bool(is_dense and np.count_nonzero(gaps == 0) <= _REPEATED * in_step)


def _commonest(gaps: np.ndarray) -> float:
    values, counts = np.unique(gaps, return_counts=True)
    return float(values[counts.argmax()])


def _as_dates(days: np.ndarray) -> np.ndarray:
    return np.asarray(np.floor(days), np.int64).astype("M8[D]")
