"""Find a dataset's structure, and order and group its rows as the splits then need them."""

from dataclasses import replace

import numpy as np
import polars as pl

from densa.encoding.frames import rows_of
from densa.training.calendars import find_calendar, possible_times
from densa.training.dataset import Dataset, Roles, as_times
from densa.training.dependence import Sample
from densa.training.repeats import has_copies, row_keys
from densa.training.structure import NewRows, Structure, numbered

# So many series with so few rows each are more like visits of people, of whom new ones will come.
_MANY_SERIES, _SHORT_SERIES = 30, 12
# Shares of the rows to predict: too few to test for, and so many that the others do not count.
_FEW, _NEARLY_ALL = 0.05, 0.9


def with_structure(dataset: Dataset, is_auto: bool, to_predict: pl.DataFrame | None) -> Dataset:
    """A time or groups that the user named stand. Unless `is_auto`, only copies are looked for."""
    rows, roles, columns = dataset.training, dataset.roles, dataset.columns or ()
    frame, y, time = rows.frame, dataset.values, roles.time
    share = 1 if dataset.table is None else len(y) / dataset.table.rows
    features = [column.name for column in columns if column.is_feature]
    copies, distinct = None, frame
    if not time and rows.groups is None and has_copies(frame, y, features, share):
        copies = row_keys(frame, features)
        firsts = np.sort(np.unique(copies, return_index=True)[1])
        distinct, y = rows_of(frame, firsts), y[firsts]
        if to_predict is not None and np.isin(row_keys(to_predict, features), copies).mean() > 0.5:
            copies = None

    structure = Structure(time)
    if time and (calendar := find_calendar(frame, columns, time, share)):
        structure = Structure(*calendar)
    if is_auto and rows.groups is None:
        sample = Sample(distinct, y, columns, dataset.head_type.stratified, share, to_predict)
        structure = _with_entity(structure if time else _find_time(sample), sample)
    if (keys := structure.keys(frame)) is not None:
        structure = replace(structure, count=len(np.unique(keys)))

    new_rows, groups = _expected(structure, frame, to_predict)
    if time:
        new_rows = new_rows._replace(are_later=True, may_be_later=False, is_named=True)
    if copies is not None and groups is None and not new_rows.are_later:
        structure, groups = replace(structure, copies=True), numbered(copies)
    if new_rows.are_unseen and len(features) > 1:
        columns = Roles(group=structure.id).applied_to(columns)
    rows = rows if groups is None else rows._replace(groups=groups)
    if new_rows.are_later:
        roles = roles._replace(time=structure.time)
        rows = rows.take(np.argsort(as_times(frame[str(roles.time)]), kind="stable"))
    return replace(
        dataset, training=rows, columns=columns, roles=roles, structure=structure, new_rows=new_rows
    )


def _find_time(sample: Sample) -> Structure:
    """A number such as a year is a time only in a series, or if the rows to predict are later."""
    frame, calendar = sample.frame, find_calendar(sample.frame, sample.columns, share=sample.share)
    if calendar and sample.follows(calendar):
        return Structure(*calendar)
    possible = possible_times(frame, sample.columns)
    names = [column.name for column in possible if column.holds == "dates"]
    if (new := sample.to_predict) is not None:
        ahead = {own.name: _ahead(Structure(own.name), frame, new) for own in possible}
        names = [name for name in ahead if np.mean(ahead[name] > 0) > 0.5] or names
    drift, name = max(((sample.drift(own), own) for own in names[:5]), default=(0, ""))
    return Structure(name if drift else None)


def _with_entity(structure: Structure, sample: Sample) -> Structure:
    if structure.step is None:
        return replace(structure, entity=sample.entity(structure.time))
    count = len(np.unique(row_keys(sample.frame, structure.series)))
    is_short = count >= _MANY_SERIES and sample.frame.height < _SHORT_SERIES * sample.share * count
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
