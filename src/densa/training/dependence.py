"""Tests of whether rows that are close in time, or of one entity, have like targets.

They look at what an additive model of the other columns leaves, on a sample, so they cost little
beside a fit. Their thresholds are strict: a date or an id that does not matter must change nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from densa.encoding.cells import as_array, factorize, unnamed
from densa.encoding.columns import Column, name_words
from densa.encoding.kinds import DROPPED
from densa.engine.threads import one_blas_thread
from densa.training.calendars import Calendar, times_of
from densa.training.repeats import hashed, row_keys

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES = 30, 10_000, 60, 8
_BINS, _FEW_LEVELS, _STRETCHES, _FEWEST_TIMES = 8, 32, 10, 5
_CLEAR = 4.5  # standard errors
# Time matters if it explains this share of the residuals' variance, or of their products' with a
# column. In a series, it also does if values a step or a season apart correlate so much.
_DRIFT_SHARE, _LEAST_CORRELATION = 0.03, 0.15
# The residuals of one entity differ by at most this share of those of two neighbouring entities.
_WITHIN_ID, _WITHIN_ATTRIBUTES = 0.8, 0.7
# At least this share of the rows repeat an entity: by its id, and by its attributes.
_REPEATING, _REPEATING_ATTRIBUTES = 0.25, 0.45
# A common combination of values is no entity, so the mean row's may have only so many times the
# rows of the mean entity.
_UNEVEN = 2.5
_FEWEST_NAMED, _FEWEST_UNNAMED, _ANCHORS = 8, 40, 3
_ENTITY = re.compile(
    r"\w*id|member|customer|client|user|patient|subject|participant|person|student|employee"
    r"|player|athlete|driver|account|household|device|machine|sensor|unit|store|shop|site|batch|email|name"
)
_CODE = re.compile(r"\D{1,12}\d{2,}")


@dataclass(eq=False)
class Sample:
    """Some rows of a frame at random. The frame holds a `share` of its table's rows."""

    frame: pl.DataFrame
    y: np.ndarray  # amounts or class numbers
    columns: Sequence[Column]
    has_classes: bool
    share: float
    to_predict: pl.DataFrame | None

    def __post_init__(self) -> None:
        self._rows = np.random.default_rng(0).permutation(len(self.y))[:_MOST_ROWS]
        self._share = self.share * len(self._rows) / len(self.y)
        usable = [
            column
            for column in self.columns
            if column.is_feature or (column.holds == "names" and column.left_out != DROPPED)
        ]
        self._columns = sorted(usable, key=lambda own: own.holds == "numbers")[:_MOST_COLUMNS]

    def follows(self, calendar: Calendar) -> bool:
        """Whether a series' values go with those a step or a season before, or drift."""
        times = times_of(self.frame[calendar.time])
        if len(self.y) < _FEWEST_ROWS:
            ranks, values = times[self._rows].argsort().argsort(), self._units(self._rows)[:, 0]
            trend = abs(_standardised(ranks) @ _standardised(values)) / len(ranks)
            return bool(len(ranks) > 5 and trend > 0.8)
        rows = np.flatnonzero(np.isfinite(times))
        series = np.unique(row_keys(self.frame, calendar.series)[rows], return_inverse=True)[1]
        steps, values = calendar.step.indices(times[rows]), self._units(rows)
        values = values - _means(series, values)
        places = series * 2 * (np.ptp(steps) + 1) + steps
        for lag in (1, *(own for own in calendar.step.seasons if own < np.ptp(steps))):
            _, first, second = np.intersect1d(places, places + lag, return_indices=True)
            correlation = np.sum(values[first] * values[second]) / (np.sum(values**2) + 1e-12)
            correlation *= len(rows) / max(len(first), 1)
            if correlation > max(_LEAST_CORRELATION, (_CLEAR - 0.5) / np.sqrt(len(first) + 1)):
                return True
        return self.drift(calendar.time) > 0

    def drift(self, time: str) -> float:
        """The share of the residuals, or of a column's effect, that changes between stretches of
        time. It is 0 unless that is clear."""
        times = times_of(self.frame[time])[self._rows]
        if len(times) < _FEWEST_ROWS or len(np.unique(times[np.isfinite(times)])) < _FEWEST_TIMES:
            return 0
        times = np.nan_to_num(times, nan=np.nanmin(times))
        stretches = _bins(times, min(_STRETCHES, len(times) // 10))
        # A column that follows time, such as the year, would take the drift for itself.
        is_timeless = _explained(stretches, self._numbers) < 0.5
        effects = [own for own in self._effects if _explained(own, times[:, None])[0] < 0.5]
        numbers = self._numbers[:, is_timeless]
        residuals = _residuals(self._units(self._rows), numbers, effects)
        products = [residuals * own[:, None] for own in numbers.T]
        share = float(_explained(stretches, np.hstack([residuals, *products])).max())
        # Wilson and Hilferty's bound on a chi-squared statistic.
        freedom = max(int(stretches.max()), 1)
        bound = freedom * (1 - 2 / (9 * freedom) + _CLEAR * np.sqrt(2 / (9 * freedom))) ** 3
        is_clear = share * (len(times) - freedom) > bound * (1 - share)
        # A steady change shows sooner in a line than in the stretches' means.
        terms = _standardised(stretches.astype(float))[:, None] * residuals
        is_clear |= np.any(terms.sum(axis=0) ** 2 > _CLEAR**2 * np.sum(terms**2, axis=0))
        return share if is_clear and share - freedom / len(times) > _DRIFT_SHARE else 0

    def entity(self, time: str | None) -> tuple[str, ...]:
        """The id, or else the fixed attributes, of entities whose rows have like residuals."""
        if len(self._rows) < _FEWEST_ROWS:
            return ()
        codes = [(self._codes[own], own) for own in self._ids if own != time]
        ids = [(self._within(keys, self._residuals), own) for keys, own in codes]
        within, name = min(ids, default=(1, ""))
        if within < _WITHIN_ID:
            return (name,)
        within, names = min(self._attribute_sets(time), default=(1, ()))
        return () if within >= _WITHIN_ATTRIBUTES else (name,) if name in names else names

    @cached_property
    def _ids(self) -> list[str]:
        return [c.name for c in self._columns if c.name in self._codes and self._may_be_id(c)]

    def _may_be_id(self, column: Column) -> bool:
        """A town or a breed has many rows each, and is none unless new rows bring new ones."""
        codes, cells = self._codes[column.name], self.frame[column.name]
        count = int(codes.max()) + 1
        if self.to_predict is not None and column.holds == "levels":
            known, new = (row_keys(own, [column.name]) for own in (self.frame, self.to_predict))
            if np.isin(new, known).mean() < 1 - _REPEATING:
                return True
        if count < _FEWEST_NAMED or column.holds in ("dates", "words"):
            return False
        words = name_words(column.name)
        if column.holds == "names" or any(map(_ENTITY.fullmatch, words[-1:])):
            return True
        if column.holds == "numbers":
            return False
        is_coded = all(_CODE.fullmatch(str(cells[int(row)])) for row in self._rows[:10])
        return is_coded or count >= max(_FEWEST_UNNAMED, len(codes) / count)

    def _attribute_sets(self, time: str | None) -> Iterator[tuple[float, tuple[str, ...]]]:
        """Columns that repeat together more than chance would have it, with their `_within`."""
        names = [c.name for c in self._columns if c.name in self._codes and c.name != time]
        sizes = [int(self._codes[name].max()) + 1 for name in names]
        if not names or np.log(sizes).sum() < np.log(_FEWEST_UNNAMED):
            return
        # A few copies of whole rows would make any of their columns look like an entity's.
        whole = self._keys([own.name for own in self._columns if own.is_feature])
        units = self._units(self._rows)
        target = units @ np.arange(1, units.shape[1] + 1)
        rows = np.sort(np.unique(whole ^ target.view(np.uint64), return_index=True)[1])
        if len(np.unique(whole)) < (1 - _REPEATING_ATTRIBUTES) * len(whole):
            rows = np.arange(len(whole))
        codes = np.column_stack([self._codes[name][rows] for name in names])
        chance = np.array([np.sum((np.bincount(own) / len(own)) ** 2) for own in codes.T])
        enough = max(_FEWEST_ROWS, _REPEATING_ATTRIBUTES * self._share * len(rows))

        def gains(keys: np.ndarray, chosen: list[int]) -> np.ndarray:
            """How much more than by chance rows with equal keys agree in each other column."""
            order = np.argsort(keys, kind="stable")
            pairs = np.flatnonzero(np.diff(keys[order]) == 0)[:: 1 + len(keys) // 4000]
            agree = np.mean(codes[order[pairs]] == codes[order[pairs + 1]], axis=0)
            error = np.sqrt((chance * (1 - chance) + 1 / len(pairs)) / len(pairs))
            agree[chosen] = 0
            is_clear = agree - chance > _CLEAR * error
            return np.where(is_clear, agree * np.log(agree / chance + 1e-9), 0)

        anchors = [k for k in np.argsort(chance)[: 4 * _ANCHORS] if len(rows) - sizes[k] >= enough]
        first = {k: gains(codes[:, k], [k]) for k in anchors}
        for anchor in sorted(anchors, key=lambda k: -first[k].sum())[:_ANCHORS]:
            chosen, keys, gain = [anchor], codes[:, anchor], first[anchor]
            while gain.max() > 0:
                # Rows are sorted by the anchor last, so that neighbouring entities are alike.
                joined = codes[:, (best := int(gain.argmax()))] * len(rows) * 2 + keys
                values, joined = np.unique(joined, return_inverse=True)
                if len(rows) - len(values) < enough:
                    break
                chosen.append(best)
                keys, gain = joined, gains(joined, chosen)
            found = tuple(names[k] for k in sorted(chosen))
            # An additive model leaves ripples along a column that decides the target alone.
            is_alone = len(chosen) == 1 and self._within(keys, units[rows]) == 1
            if not is_alone and self._are_entities(found):
                yield self._within(keys, self._residuals[rows]), found

    def _keys(self, names: Sequence[str]) -> np.ndarray:
        return hashed((self._values[name] + 0.0 for name in names), len(self._rows))

    def _are_entities(self, names: Sequence[str]) -> bool:
        """Whether all the rows' combinations are many, repeat, and are about equally common."""
        keys = self._keys(names) if len(self._rows) == len(self.y) else row_keys(self.frame, names)
        counts = np.unique(keys, return_counts=True)[1]
        rows, typical = len(self.y), float(counts @ counts) / len(self.y)
        repeat = rows - len(counts) >= _REPEATING_ATTRIBUTES * self.share * rows
        is_many = len(counts) >= max(_FEWEST_UNNAMED, typical)
        return bool(repeat and is_many and typical <= _UNEVEN * counts.mean())

    def _within(self, keys: np.ndarray, residuals: np.ndarray) -> float:
        """How far the residuals of rows with one key differ, over those of neighbouring keys.

        It is 1 unless that is clear, and most of what sets keys apart also sets neighbours apart,
        which is not so of a smooth effect.
        """
        order = np.argsort(keys, kind="stable")
        keys, residuals = keys[order], residuals[order]
        own = np.flatnonzero(keys[1:] == keys[:-1])
        if len(own) < max(_FEWEST_ROWS / 2, _REPEATING * self._share * len(keys)):
            return 1
        others = (own + 1, (own + np.bincount(keys)[keys[own]]) % len(keys))
        within, between = (np.sum((residuals[own] - residuals[k]) ** 2, axis=1) for k in others)
        gains, of_any_two = between - within, 2 * residuals.var(axis=0).sum() - within.mean()
        is_clear = gains.mean() > max(_CLEAR * gains.std() / np.sqrt(len(own)), of_any_two / 2)
        return float(within.sum() / between.sum()) if is_clear else 1

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        """Numbers, days or level numbers, with NaN for a missing number."""
        values = {}
        for column in self._columns:
            cells = unnamed(self.frame[column.name])
            own = as_array(cells) if column.holds in ("numbers", "dates") else factorize(cells)[1]
            values[column.name] = own[self._rows]
        return values

    @cached_property
    def _codes(self) -> dict[str, np.ndarray]:
        """The ranks of the values, in columns where they repeat. A missing id is no entity."""
        codes, most = {}, len(self._rows) * (1 - _REPEATING * self._share)
        for column in self._columns:
            values = self._values[column.name]
            if column.holds in ("names", "words"):
                values = np.where(values < 0, -1 - np.arange(len(values)), values)
            if 1 < len(distinct := np.unique(values)) <= most:
                codes[column.name] = distinct.searchsorted(values)
        return codes

    @cached_property
    def _numbers(self) -> np.ndarray:
        """(rows, columns), standardised."""
        numbers = [self._values[own.name] for own in self._columns if own.holds == "numbers"]
        return _standardised(np.reshape(numbers, (-1, len(self._rows)))).T

    @cached_property
    def _effects(self) -> list[np.ndarray]:
        """Each row's bin or level in each column, and in each date's week and year."""
        effects = [_bins(own, _BINS) for own in self._numbers.T] if len(self._rows) > 400 else []
        for column in self._columns:
            values, is_id = self._values[column.name], column.name in self._ids
            if column.holds == "dates":
                days = np.nan_to_num(values)
                cycles = [own for own in (1, 7, 365.25) if np.ptp(days) > 2 * own]
                effects += [_bins(days % own, 12) for own in cycles]
            elif column.holds == "levels" and values.max() < _FEW_LEVELS and not is_id:
                effects.append(np.unique(values, return_inverse=True)[1])
        return [own for own in effects if 10 * own.max() < len(own)]

    @cached_property
    def _residuals(self) -> np.ndarray:
        return _residuals(self._units(self._rows), self._numbers, self._effects)

    def _units(self, rows: np.ndarray) -> np.ndarray:
        """The target as (rows, units): an amount, or indicators of the commonest classes."""
        y = self.y[rows]
        if not self.has_classes:
            return _standardised(y.astype(np.float64))[:, None]
        commonest = np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES]
        indicators = y[:, None] == commonest[: 1 if len(commonest) == 2 else None]
        return np.asarray(indicators - indicators.mean(axis=0))


def _residuals(y: np.ndarray, numbers: np.ndarray, effects: Sequence[np.ndarray]) -> np.ndarray:
    """Of a ridge regression on the numbers, and then of each effect's means, by backfitting."""
    numbers = numbers[:, : len(y) // 10]
    with one_blas_thread():  # Others would gain nothing here, and then spin for a while.
        gram = numbers.T @ numbers + np.eye(numbers.shape[1])
        for _ in range(2):
            y = y - numbers @ np.linalg.solve(gram, numbers.T @ y)
            for bins in effects:
                y = y - _means(bins, y)
    return y


def _standardised(values: np.ndarray) -> np.ndarray:
    """Along the last axis, with the extremes clipped, and 0 where a value is missing."""
    count = np.maximum((is_present := np.isfinite(values)).sum(axis=-1, keepdims=True), 1)
    ordered = np.sort(np.where(is_present, values, np.nan))
    ends = (np.round((count - 1) * share).astype(int) for share in (0.005, 0.995))
    low, high = (np.take_along_axis(ordered, end, axis=-1) for end in ends)
    values = np.where(is_present, values.clip(low, high) / np.fmax(-low, high).clip(1e-300), 0)
    values = (values - values.sum(axis=-1, keepdims=True) / count) * is_present
    deviations = np.sqrt(np.square(values).sum(axis=-1, keepdims=True) / count)
    return np.asarray(values / np.where(deviations > 0, deviations, 1))


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Numbered from 0, with about equally many rows each. Equal values share one."""
    cuts = np.unique(np.sort(values)[np.arange(1, count) * len(values) // count])
    bins = cuts.searchsorted(values, "right")
    return np.asarray(bins - bins.min())


def _means(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the means of the (rows, units) values in its bin."""
    counts = np.maximum(np.bincount(bins), 1)
    means = np.array([np.bincount(bins, own) / counts for own in values.T])
    return np.asarray(means.reshape(-1, len(counts)).T[bins])


def _explained(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of each column's variance that lies between the bins."""
    return np.asarray(_means(bins, values).var(axis=0) / (values.var(axis=0) + 1e-12))
