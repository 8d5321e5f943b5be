"""Settle a forecast's time, step and series, from what the user named and what the table shows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from densa.encoding.cells import as_text, unnamed
from densa.encoding.columns import Column
from densa.encoding.kinds import DROPPED
from densa.errors import DensaError
from densa.training.calendars import Calendar, find_calendar, find_step, possible_times, times_of
from densa.training.repeats import row_keys
from densa.wording import counted, listed, setting

_MOST_KEYS, _ROWS_A_SERIES = 4, 3


def time_column(frame: pl.DataFrame, columns: Sequence[Column]) -> str:
    if calendar := find_calendar(frame, columns):
        return calendar.time
    if len(possible := possible_times(frame, columns)) != 1:
        raise DensaError(f"say which column holds the dates, with {setting('time')}.")
    return possible[0].name


def calendar_of(
    frame: pl.DataFrame, columns: Sequence[Column], time: str, series: Sequence[str] | None
) -> Calendar:
    """Every row has a time. Two rows of one series and date are refused, and never added up."""
    times, is_date = times_of(frame[time]), frame[time].dtype.is_temporal()
    if (step := find_step(times, is_date)) is None:
        raise DensaError(f"{listed([time])} is the same in every row, so there is no series.")
    if series is None:
        found = find_calendar(frame, columns, time)
        series = found.series if found else _separating(frame, columns, time, ())
    _, keys, sizes = np.unique(row_keys(frame, series), return_inverse=True, return_counts=True)
    # Weekly series that start on different days would together look daily.
    own = find_step(times[keys == sizes.argmax()], is_date) or step
    # Where most dates are missing, the commonest gap is longer than the step.
    finest = step._replace(size=min(step.size, 1))
    for each in (own if sizes.max() >= 8 else step, step, finest):
        places = np.column_stack([keys, each.since(times.max(), times)])
        if not (is_repeat := pl.DataFrame(places).is_duplicated().to_numpy()).any():
            return Calendar(time, each, tuple(series))

    first = np.flatnonzero((places == places[is_repeat.argmax()]).all(axis=1))
    cells = (as_text(unnamed(frame[name][first[:1]]))[0] or "" for name in (*series, time))
    where = ", ".join(
        f"{listed([name])} {cell}" for name, cell in zip((*series, time), cells, strict=True)
    )
    advice = "Add them up first, or remove those that are repeated."
    if more := _separating(frame, columns, time, series):
        flags = " and ".join(setting("series", name) for name in more)
        advice = f"If each {listed(more)} is a series of its own, add {flags}."
    elif not series:
        advice = f"Name what tells them apart with {setting('series')}, or add them up first."
    others = int(is_repeat.sum()) - len(first)
    raise DensaError(
        f"{len(first)} rows are for the same time ({where})"
        + f", and {counted(others, 'other row')} repeat one too" * bool(others)
        + f". {advice}"
    )


def _separating(
    frame: pl.DataFrame, columns: Sequence[Column], time: str, series: Sequence[str]
) -> list[str]:
    """The columns that with `series` give each row a date of its own; none if none can."""

    def distinct(*names: str) -> int:
        return len(np.unique(row_keys(frame, [*series, *names])))

    names = [
        own.name
        for own in columns
        if own.holds in ("levels", "names", "numbers", "words") and own.left_out != DROPPED
        if not own.is_target and own.name != time and own.name not in series
    ]
    chosen: list[str] = []
    while distinct(time, *chosen) < frame.height:
        sizes = {name: distinct(*chosen, name) for name in names if name not in chosen}
        # Of those that separate as many rows, the one that makes the fewest series.
        ranks = {
            name: (distinct(time, *chosen, name) ** 2 / size**0.5, -size)
            for name, size in sizes.items()
            if size <= frame.height / _ROWS_A_SERIES
            if distinct(time, *chosen, name) > distinct(time, *chosen)
        }
        if not ranks or len(chosen) == _MOST_KEYS:
            return []
        chosen.append(max(ranks, key=ranks.__getitem__))
    return chosen
