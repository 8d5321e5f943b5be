"""How a table's rows hang together: in time, as series, as repeated entities, or as copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.frames import rows_of
from densa.training.calendars import Step, find_calendar, possible_times, times_of
from densa.training.dependence import Sample
from densa.training.repeats import has_copies, row_keys
from densa.wording import listed

# So many series with so few rows each are more like visits of people, of whom new ones will come.
_MANY_SERIES, _SHORT_SERIES = 30, 12
# Shares of the rows to predict: too few to test for, and so many that the others do not count.
_FEW, _NEARLY_ALL = 0.05, 0.9


@dataclass(frozen=True)
class Structure:
    """Only what matters to the target, or was named. With a `step`, the table is a set of series.

    `series` and `entity` are the columns that together name one, and `count` is how many there are.
    """

    time: str | None = None
    step: Step | None = None
    series: tuple[str, ...] = ()
    entity: tuple[str, ...] = ()
    count: int = 0
    copies: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*filter(None, [self.time]), *self.series, *self.entity]))

    @property
    def id(self) -> str | None:
        """The column that alone names a row's series or entity, if one does."""
        names = self.series or self.entity
        return names[0] if len(names) == 1 else None

    @property
    def has_long_series(self) -> bool:
        return self.step is not None and not self.entity

    def keys(self, frame: pl.DataFrame) -> np.ndarray | None:
        """A hash of each row's series or entity, if there are several and the frame shows it."""
        names = self.series or self.entity
        return row_keys(frame, names) if names and set(names) <= set(frame.columns) else None

    def times(self, frame: pl.DataFrame) -> np.ndarray:
        """Days since 1970 or plain numbers, with NaN where there is none."""
        return times_of(frame[str(self.time)])

    def describe(self) -> str:
        """One phrase, which is empty for a table of independent rows."""
        parts, time = [], listed([self.time or ""])
        if self.step:
            each = f" for each of {self.count:,} series ({listed(self.series)})" * bool(self.series)
            parts.append(f"a row every {self.step.name} in {time}{each}")
        elif self.time:
            parts.append(f"rows that change with the time in {time}")
        if self.entity and self.entity != self.series:
            values = "values" if len(self.entity) == 1 else "combinations"
            parts.append(
                f"several rows for each of {self.count:,} {values} of {listed(self.entity)}"
            )
        if self.copies:
            parts.append("many rows that are copies of others")
        return ", and ".join(parts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "step": self.step and self.step.name,
            "series": list(self.series),
            "entity": list(self.entity),
            "copies": self.copies,
        }


class NewRows(NamedTuple):
    """The rows that will be predicted. The test imitates what they are, and further tests are of
    what they may be. `horizon` is how far later they reach, if that is known."""

    are_later: bool = False
    are_unseen: bool = False
    may_be_later: bool = False
    may_be_unseen: bool = False
    horizon: float | None = None
    is_named: bool = False  # The user named the time.

    def describe(self, structure: Structure) -> str:
        kinds = ["later rows"] * (self.are_later or self.may_be_later)
        kinds += ["new ones"] * (self.are_unseen or self.may_be_unseen)
        also = "" if self.are_later or self.are_unseen else "also "
        if kinds:
            return f"densa {also}tests on {' and on '.join(kinds)}."
        if structure.copies:
            return "Copies stay on one side of every split, and a test row counts once."
        return "The rows to predict lie among the known ones, so densa tests at random."


def structure_of(
    frame: pl.DataFrame,
    y: np.ndarray,
    columns: Sequence[Column],
    *,
    has_classes: bool,
    time: str | None,
    has_groups: bool,
    is_auto: bool,
    to_predict: pl.DataFrame | None,
    share: float,
) -> tuple[Structure, NewRows, np.ndarray | None]:
    """The structure, the rows to expect, and any groups that splits must keep whole for that.

    `y` holds amounts or class numbers, and the frame a `share` of the table's rows. A `time` or
    groups that the user named stand. Unless `is_auto`, only copies are looked for.
    """
    features = [column.name for column in columns if column.is_feature]
    copies, distinct = None, frame
    if not (time or has_groups) and has_copies(frame, y, features, share):
        copies = row_keys(frame, features)
        firsts = np.sort(np.unique(copies, return_index=True)[1])
        distinct, y = rows_of(frame, firsts), y[firsts]
        if to_predict is not None and np.isin(row_keys(to_predict, features), copies).mean() > 0.5:
            copies = None

    structure = Structure(time)
    if time and (calendar := find_calendar(frame, columns, time, share)):
        structure = Structure(*calendar)
    if is_auto and not has_groups:
        sample = Sample(distinct, y, columns, has_classes, share, to_predict)
        structure = structure if time else _find_time(sample, distinct, columns, to_predict, share)
        structure = _with_entity(structure, sample, distinct, share)
    if (keys := structure.keys(frame)) is not None:
        structure = replace(structure, count=len(np.unique(keys)))

    new_rows, groups = _expected(structure, frame, to_predict)
    if time:
        new_rows = new_rows._replace(are_later=True, may_be_later=False, is_named=True)
    if copies is not None and groups is None and not new_rows.are_later:
        return replace(structure, copies=True), new_rows, numbered(copies)
    return structure, new_rows, groups


def _find_time(
    sample: Sample,
    frame: pl.DataFrame,
    columns: Sequence[Column],
    to_predict: pl.DataFrame | None,
    share: float,
) -> Structure:
    """A number such as a year is a time only in a series, or if the rows to predict are later."""
    if (calendar := find_calendar(frame, columns, share=share)) and sample.follows(calendar):
        return Structure(*calendar)
    possible = possible_times(frame, columns)
    names = [column.name for column in possible if column.holds == "dates"]
    if to_predict is not None:
        ahead = {own.name: _ahead(Structure(own.name), frame, to_predict) for own in possible}
        names = [name for name in ahead if np.mean(ahead[name] > 0) > 0.5] or names
    drift, name = max(((sample.drift(own), own) for own in names[:5]), default=(0, ""))
    return Structure(name if drift else None)


def _with_entity(
    structure: Structure, sample: Sample, frame: pl.DataFrame, share: float
) -> Structure:
    if structure.step is None:
        return replace(structure, entity=sample.entity(structure.time))
    count = len(np.unique(row_keys(frame, structure.series)))
    is_short = count >= _MANY_SERIES and frame.height < _SHORT_SERIES * share * count
    return replace(structure, entity=structure.series) if is_short else structure


def _expected(
    structure: Structure, frame: pl.DataFrame, to_predict: pl.DataFrame | None
) -> tuple[NewRows, np.ndarray | None]:
    """With groups for splits to hold out as many rows of unseen entities as will be predicted."""
    if to_predict is None:
        is_series = structure.step is not None
        may_be_later = bool(structure.time) and not is_series
        return NewRows(is_series, False, may_be_later, bool(structure.entity)), None
    ahead = _ahead(structure, frame, to_predict) if structure.time else np.zeros(1)
    later, unseen, groups = float(np.mean(ahead > 0)), 0.0, None
    known, new = structure.keys(frame), structure.keys(to_predict)
    if known is not None and new is not None:
        entities = numbered(known)
        # Rows held out at random are unseen too, where they are their entity's only one.
        alone = np.mean(np.bincount(entities)[entities] == 1)
        unseen = float((np.mean(~np.isin(new, known)) - alone) / (1 - alone))
        # Later rows bring their own share of new entities.
        if unseen > (_NEARLY_ALL if later >= 0.5 else _FEW):
            draws = np.random.default_rng(0).random(structure.count)[entities]
            is_whole = draws < (1 if unseen > _NEARLY_ALL else unseen)
            groups = np.where(is_whole, entities, -1 - np.arange(len(entities)))
    horizon = float(np.quantile(ahead[ahead > 0], 0.98, method="higher")) if later else None
    may_be = _FEW < later < 0.5, _FEW < unseen <= _NEARLY_ALL
    return NewRows(later >= 0.5, unseen > _NEARLY_ALL, *may_be, horizon), groups


def _ahead(structure: Structure, frame: pl.DataFrame, to_predict: pl.DataFrame) -> np.ndarray:
    """How far each row to predict lies after the last known one: of its series, if it has one."""
    known, times = structure.times(frame), structure.times(to_predict)
    keys = numbered(
        np.concatenate([row_keys(own, structure.series) for own in (frame, to_predict)])
    )
    last = np.full(keys.max() + 1, np.nan)
    np.fmax.at(last, keys[: len(known)], known)
    return np.asarray(times - np.nan_to_num(last, nan=np.nanmax(known))[keys[len(known) :]])


def numbered(keys: np.ndarray) -> np.ndarray:
    """From 0 in order of appearance, so that nothing depends on the hashes."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[numbers])
