"""A table of series as arrays on one calendar: a row for each series, and a place for each date."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import as_array, as_text, commonest, unnamed
from densa.encoding.columns import Column
from densa.errors import DensaError
from densa.training.calendars import Calendar, Step, times_of
from densa.training.repeats import row_keys
from densa.training.structure import numbered
from densa.wording import listed

# Older dates are left out of a panel that would be larger than this.
_MOST_CELLS, _FEWEST_PLACES = 40_000_000, 100
_MOST_COLUMNS, _MOST_LEVELS = 24, 8
# A day of the week, say, is never open if the table has none of it and so many of each other.
_ROWS_FOR_CLOSED = 6
_LONGEST_UNNAMED_SEASON, _MONTHS_FOR_WEEKDAYS = 400, 36


@dataclass(frozen=True, eq=False)
class Panel:
    """`values` reach to the last date that has one. `known` and `calendar` go on past that."""

    values: np.ndarray  # (series, length), with NaN in the gaps
    known: np.ndarray  # (series, places, columns) of what is known ahead
    past: np.ndarray  # (series, length, columns) of what is not
    attributes: list[pl.Series]  # of each series
    calendar: list[np.ndarray]  # each place's phase in some cycles
    seasons: tuple[int, ...]
    season: int  # of the seasonal naive guess; 0 if there is none
    is_median: bool

    @property
    def length(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def last_known(self) -> np.ndarray:
        """The place of each series' latest value up to each place; -1 before its first."""
        places = np.where(np.isnan(self.values), -1, np.arange(self.length, dtype=np.int32))
        return np.maximum.accumulate(places, axis=1)

    @cached_property
    def common(self) -> np.ndarray:
        """The series' total as an index, which does not jump as one starts or has a gap."""
        index, (totals, indices) = np.full(self.length, np.nan), np.zeros((2, len(self.values)))
        for place, values in enumerate(np.abs(self.values.T)):
            present = ~np.isnan(values)
            if (old := present & (totals > 0) & (indices > 0)).any():
                index[place] = values[old].sum() / (totals[old] / indices[old]).sum()
            elif np.nansum(values) > 0:
                index[place] = 1
            if index[place] > 0:
                totals[present] += values[present]
                indices[present] += index[place]
        return index

    @cached_property
    def first_negative(self) -> np.ndarray:
        is_negative = self.values < 0
        return np.where(is_negative.any(axis=1), is_negative.argmax(axis=1), self.length)


class Layout(NamedTuple):
    """How a panel stands for its table. A row with no time, or left out, has the place -1."""

    keys: pl.DataFrame  # of each series
    times: pl.Series  # of each place
    series: np.ndarray  # of each row
    places: np.ndarray
    known: list[str]
    past: list[str]


def panel_of(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    y: np.ndarray,
    calendar: Calendar,
    horizon: int,
    is_median: bool = False,
) -> tuple[Panel, Layout]:
    """Every row has a time. The places reach `horizon` past the last value, and to every row."""
    series = numbered(row_keys(frame, calendar.series))
    firsts, has_value = np.unique(series, return_index=True)[1], ~np.isnan(y)
    times = times_of(frame[calendar.time])
    last = float(times[has_value].max())
    steps = calendar.step.since(last, times)
    _check_dates(frame[calendar.time], steps, has_value)

    is_future, features = steps > 0, [own for own in columns if own.is_feature]
    attributes, known, past = [], {}, {}
    for column in features:
        cells = unnamed(frame[column.name])
        # Given a series' name, a network learns its past surprises by heart.
        is_name = column.name in (calendar.time, *calendar.series)
        if is_name or column.holds not in ("numbers", "levels"):
            continue
        codes, is_given = row_keys(frame, [column.name]), cells.is_not_null().to_numpy()
        if (codes == codes[firsts][series])[is_given].all():
            attributes.append(cells.gather(firsts))
        elif _is_known_ahead(cells, has_value, is_future):
            known[column.name] = _as_numbers(cells, has_value)
        else:
            past[column.name] = _as_numbers(cells, has_value)
    known, past = _first_columns(known), _first_columns(past)

    width = 1 + sum(len(own) for own in (known | past).values())
    longest = max(_MOST_CELLS // (len(firsts) * width), _FEWEST_PLACES)
    slots, seasons = _open_slots(calendar.step, steps, -longest, horizon)
    places = np.where(steps >= slots[0], slots.searchsorted(steps), -1)
    length = int(slots.searchsorted(0)) + 1

    def arranged(by_row: list[np.ndarray], end: int, dtype: type = np.float32) -> np.ndarray:
        cells: np.ndarray = np.full((len(firsts), end, len(by_row)), np.nan, dtype)
        rows = np.flatnonzero((places >= 0) & (places < end))
        for at, own in enumerate(by_row):
            cells[series[rows], places[rows], at] = own[rows]
        return cells

    values = arranged([y], length, np.float64)[..., 0]
    if calendar.step.unit == "number":
        seasons = _seasons_in(values)
    seasons = tuple(period for period in seasons if 1 < period < length)
    dates = calendar.step.after(last, slots, times)
    short = [period for period in seasons if period < 200] or [0]
    ahead = arranged([own for group in known.values() for own in group], len(slots))
    if calendar.step == Step("month", 1) and length >= _MONTHS_FOR_WEEKDAYS:
        ahead = np.dstack([ahead, np.tile(_extra_weekdays(dates), (len(values), 1))])
    panel = Panel(
        values,
        ahead,
        arranged([own for group in past.values() for own in group], length),
        [cells.alias(f"attribute {at}") for at, cells in enumerate(attributes)],
        _phases(calendar.step, dates, seasons, length),
        seasons,
        short[-1],
        is_median,
    )
    keys = pl.DataFrame([frame[name].gather(firsts) for name in calendar.series])
    typed = _like(frame[calendar.time], dates)
    return panel, Layout(keys, typed, series, places, [*known], [*past])


def _check_dates(cells: pl.Series, steps: np.ndarray, has_value: np.ndarray) -> None:
    """A mistyped year would become the origin of every forecast, or the end of a vast calendar."""
    dates = np.unique(steps)
    gaps, known = np.diff(dates), np.unique(steps[has_value])
    for at in np.flatnonzero(gaps > np.maximum(dates[:-1] - dates[0], 20)):
        if np.mean(steps > dates[at]) < 0.02 or dates[at] >= known[-1]:
            stray, before = (cells[int(np.argmax(steps == dates[i]))] for i in (at + 1, at))
            raise DensaError(
                f"{listed([cells.name])} leaps from {before} to {stray}. "
                "Correct or remove the rows after the leap."
            )


def _is_known_ahead(cells: pl.Series, has_value: np.ndarray, is_future: np.ndarray) -> bool:
    """A formula makes 0 of a blank, so a column that is 0 only in the future is not known."""
    future, before = cells.filter(is_future), cells.filter(has_value)
    if cells.dtype.is_numeric() and not (future != 0).any() and (before != 0).all():
        return False
    return future.count() > 0 and future.count() / len(future) > before.count() / len(before) / 10


def _as_numbers(cells: pl.Series, has_value: np.ndarray) -> list[np.ndarray]:
    """A category has an indicator for each of its commonest levels but the first. A blank is a
    level only if the past has one."""
    if cells.dtype.is_numeric():
        return [as_array(cells)]
    text = as_text(cells).fill_null("")
    _, *levels = commonest(text.filter(has_value), _MOST_LEVELS)
    is_unknown = (text == "").to_numpy() & (not cells.filter(has_value).has_nulls())
    return [np.where(is_unknown, np.nan, (text == level).to_numpy()) for level in levels]


def _first_columns(groups: dict[str, list[np.ndarray]]) -> dict[str, list[np.ndarray]]:
    ends = np.cumsum([len(group) for group in groups.values()])
    return {
        name: groups[name] for name, end in zip(groups, ends, strict=True) if end <= _MOST_COLUMNS
    }


def _open_slots(
    step: Step, steps: np.ndarray, earliest: int, horizon: int
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The steps from the last value that get a place, and the seasons in places.

    Hours, days or months at which the table never has a row are closed, and are not forecast.
    """
    cycle = max((own for own in step.seasons if own < 200 or step.size < 1), default=1)
    is_open = np.bincount(steps % cycle, minlength=cycle) > 0
    if len(steps) < _ROWS_FOR_CLOSED * is_open.sum() or np.ptp(steps) < 2 * cycle:
        is_open[:] = True
    cycles = -(-horizon // int(is_open.sum()))
    slots = np.arange(steps[steps >= earliest].min(), max(steps.max(), cycles * cycle) + 1)
    slots = slots[is_open[slots % cycle]]
    end = max(slots.searchsorted(0) + horizon, slots.searchsorted(steps.max()))
    seasons = (
        round(own * is_open.mean()) if own > cycle else len(set(np.flatnonzero(is_open) % own))
        for own in step.seasons
    )
    return slots[: end + 1], tuple(dict.fromkeys(seasons))


def _seasons_in(values: np.ndarray) -> tuple[int, ...]:
    """Where no calendar gives them: the lags at which the series' changes repeat."""
    changes = np.diff(values[:500], axis=1)
    counts = np.isfinite(changes).sum(axis=1, keepdims=True)
    changes = np.nan_to_num(changes - np.nansum(changes, 1, keepdims=True) / np.maximum(counts, 1))
    changes /= np.abs(changes).max(axis=1, keepdims=True, initial=0) + 1e-300
    length, seasons = changes.shape[1], []
    periods = np.arange(2, min(_LONGEST_UNNAMED_SEASON, length // 2) + 1)
    for _ in range(2 if len(periods) else 0):
        total = (changes**2).sum(axis=1)
        gains = []
        for period in periods:
            # Akaike's criterion, with a stricter penalty, for a mean in each phase.
            left = ((changes - _phase_means(changes, period)) ** 2).sum(axis=1)
            own = counts[:, 0] * np.log((total + 1e-9) / (left + 1e-9)) - 2.5 * period - 8
            gains.append(own[counts[:, 0] >= 2 * period].clip(0).sum() - len(changes) / 2)
        if max(gains) <= 0:
            break
        # A multiple of a season fits about as well as the season.
        is_close = (periods[np.argmax(gains)] % periods == 0) & (np.array(gains) > 0.8 * max(gains))
        seasons.append(int(periods[is_close.argmax()]))
        changes = changes - _phase_means(changes, seasons[-1])
    return tuple(sorted(set(seasons)))


def _phase_means(values: np.ndarray, period: int) -> np.ndarray:
    phases = np.arange(values.shape[1]) % period
    cycles = np.pad(values, [(0, 0), (0, -len(phases) % period)]).reshape(len(values), -1, period)
    return np.asarray((cycles.sum(axis=1) / np.bincount(phases))[:, phases])


def _phases(step: Step, dates: np.ndarray, seasons: Sequence[int], length: int) -> list[np.ndarray]:
    if step.unit in ("number", "month"):
        return [np.arange(len(dates)) % period for period in seasons]
    days = np.floor(dates).astype(np.int64).astype("M8[D]")
    phases = [dates % 1] * (step.size < 1) + [np.floor(dates + 3) % 7] * (step.size < 7)
    # A phase that the history has seen only once would be learned as that date's own noise.
    span = dates[length - 1] - dates[0]
    for unit, least in (("M8[M]", 180), ("M8[Y]", 550)):
        phases += [(days - days.astype(unit)).astype(float)] * bool(span > least)
    return phases


def _extra_weekdays(dates: np.ndarray) -> np.ndarray:
    """Of each date's month, over five in seven of its days. Most trade goes by them."""
    months = np.floor(dates).astype(np.int64).astype("M8[D]").astype("M8[M]")
    first, following = months.astype("M8[D]"), (months + 1).astype("M8[D]")
    extra = np.busday_count(first, following) - (following - first).astype(int) * 5 / 7
    return np.asarray(extra, np.float32)


def _like(cells: pl.Series, times: np.ndarray) -> pl.Series:
    """Days since 1970, or numbers, in the type of the table's column."""
    if not cells.dtype.is_temporal():
        return pl.Series(cells.name, times.astype(np.int64) if (times % 1 == 0).all() else times)
    instants = (np.round(times * 86_400) * 1e6).astype(np.int64)
    return pl.Series(cells.name, instants).cast(pl.Datetime("us")).cast(cells.dtype)
