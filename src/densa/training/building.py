"""The one builder of a dataset, with every check of its rows, for every face."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed, value_sample
from densa.encoding.checks import warn_of_count, warn_of_leaks, warn_of_rare_classes, warn_of_target
from densa.encoding.kinds import are_versions, may_be_clock, may_be_date
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.findings import Remedy, note
from densa.model.classification import Classification
from densa.model.head import Head
from densa.model.recipe import HEADS
from densa.model.regression import HEAD_OF_LOSS, Regression
from densa.training.calendars import times_of
from densa.training.constraints import for_second_class, with_directions
from densa.training.dataset import (
    ClassWeight,
    Dataset,
    Examples,
    Roles,
    SplitMode,
    as_weights,
    checked_weights,
)
from densa.training.holdouts import FEWEST_ROWS, with_test_rows
from densa.training.structure_search import with_structure
from densa.wording import by_face, counted, file_name, setting

MOST_CLASS_CODES = 20


class Arrays(NamedTuple):
    """What a Python user passes beside the table. `y` is the `target`, if the table lacks it."""

    target: str | None = None
    y: np.ndarray | None = None
    weights: Any = None
    groups: pl.Series | None = None
    validation: Examples | None = None


def dataset_of_table(
    table: Table,
    test_table: Table | None = None,
    *,
    task: str | None = None,
    loss: str | None = None,
    roles: Roles = Roles(),  # noqa: B008
    class_weight: ClassWeight = None,
    test_size: float = 0.0,
    seed: int = 0,
    split: SplitMode = "auto",
    to_predict: pl.DataFrame | None = None,
    arrays: Arrays = Arrays(),  # noqa: B008
    directions: Mapping[str, int] | None = None,
    positive: Any = None,
) -> Dataset:
    """The one way to a dataset: check the target, find the structure, and set test rows aside.

    The test imitates the rows `to_predict`, if those are known.
    """
    frame, columns = table.frame, roles.applied_to(table.columns)
    task = task or (Regression.task if loss in HEAD_OF_LOSS else None)
    name, y = arrays.target or str(table.target), arrays.y
    head_type, reason = (HEADS[task], "asked") if task else infer_task(frame[name])
    if y is None:
        _check_target(frame[name], head_type, table.name)
        y = frame[name].to_numpy()
    rows = Examples(frame, y, _weights(frame, roles, arrays), _groups(frame, roles, arrays))
    if roles.time:
        _check_times(frame[roles.time])
    dataset = Dataset(
        rows,
        name,
        head_type,
        seed,
        class_weight,
        columns,
        roles,
        arrays.validation,
        task_reason=reason if arrays.y is None else None,
        table=table if table.is_large else None,
        source=table.name,
        given_roles=roles,
        split=split,
    )
    if directions:
        directions = for_second_class(directions, dataset.head, positive)
        dataset = replace(dataset, columns=with_directions(columns, directions, dataset.head))
    share, may_fold = test_size * (test_table is None), to_predict is not None
    found = with_structure(dataset, split == "auto" and arrays.validation is None, to_predict)
    try:
        found = with_test_rows(found, share, may_fold)
    except DensaError:  # Such as if the earlier rows are all of one class.
        found = with_test_rows(with_structure(dataset, False, None), share, may_fold)
    if (structure := found.structure).describe() and not roles.time and rows.groups is None:
        has_flag = structure.columns and arrays.target is None  # Python has none.
        note(
            "structure",
            f"the table has {structure.describe()}. {found.new_rows.describe(structure)}",
            *structure.columns,
            remedy=Remedy("split", "random", "ignore this") if has_flag else None,
        )

    if found.structure.has_long_series and head_type is Regression and to_predict is None:
        tool = by_face("`densa forecast`", "`densa.forecast`", "Forecast")
        message = f"for the next dates of a series, use {tool}, which goes by its latest values."
        note("forecast", message, *found.structure.columns)

    # In a series, the time or the id may well tell the target.
    explained = (roles.time, *(structure.columns if structure.step else ()))
    features = [own for own in columns if own.is_feature and own.name not in explained]
    warn_of_leaks(frame, features, name, dataset.values, head_type.stratified)
    called = f'"{name}"' if arrays.y is None else "y"
    if head_type is Regression:
        warn_of_target(y.astype(float), called, loss, table.place)
    else:
        where = f"{called} in {file_name(table.name)}" if arrays.y is None else called
        warn_of_rare_classes(dataset.values, dataset.head.labels, where)
        if not task and frame[name].dtype.is_numeric():  # Small counts are taken for class codes.
            warn_of_count(y.astype(float), called)

    if test_table is None:
        return found
    frame = test_table.frame
    weights = as_weights(frame[str(roles.weight)]) if roles.weight in frame.columns else None
    test = Examples(frame, frame[name].to_numpy(), weights)
    return replace(found, test=test, test_table=test_table if test_table.is_large else None)


def infer_task(target: pl.Series) -> tuple[type[Head], str]:
    """The task's head, and the reason for taking it to be so."""
    distinct = target.n_unique()
    if not target.dtype.is_numeric():
        _refuse_dates(target)
        return Classification, f"it holds {distinct:,} labels"
    values = unnamed(target).unique().to_numpy()
    if distinct == 2:
        return Classification, "it holds two values"
    # Codes are few, repeat, and mostly count up from 0 or 1. A score from 3 to 9 is an amount.
    counts_up = -1 <= values.min() <= 1 and values.max() <= MOST_CLASS_CODES
    repeats = 3 * distinct <= len(target)
    if np.all(values == np.round(values)) and repeats and (counts_up or distinct <= 4):
        return Classification, f"its {distinct} whole numbers look like class codes"
    return Regression, f"it holds {distinct:,} different numbers"


def _refuse_dates(target: pl.Series) -> None:
    """A target's dates are read as labels, so each day would be a class."""
    sample = value_sample(unnamed(target).cast(pl.String), ())
    dates = [cell for cell in sample if may_be_date(cell) or may_be_clock(cell)]
    if len(dates) > 0.9 * len(sample) and not are_versions(dates):
        raise DensaError(
            f'the target "{target.name}" holds dates or times, such as {dates[0]}, and densa '
            "predicts only classes and numbers. Predict a number made from them, such as days "
            f"elapsed, or give {setting('task', Classification.task)} to make each one a class."
        )


def _check_target(target: pl.Series, head_type: type[Head], source: str) -> None:
    where = f'"{target.name}" in {file_name(source)}'
    if len(target) < FEWEST_ROWS:
        raise DensaError(
            f"too few rows in {source}: {len(target)} with a target. Training needs {FEWEST_ROWS}."
        )
    if target.n_unique() == 1:
        raise DensaError(
            f'{where} has only one {"class" if head_type.stratified else "value"}, "{target[0]}", '
            f"so there is nothing to learn. Check {setting('target')}."
        )
    if head_type.column_kind == "number" and not target.dtype.is_numeric():
        _refuse_dates(target)
    head_type.check_column(target, where)


def _weights(frame: pl.DataFrame, roles: Roles, arrays: Arrays) -> np.ndarray | None:
    if roles.weight is None:
        return None if arrays.weights is None else checked_weights(arrays.weights, frame.height)
    if not (weights := as_weights(frame[roles.weight])).any():
        raise DensaError(f'{setting("weight")} "{roles.weight}" is 0 in every row. Name another.')
    return weights


def _groups(frame: pl.DataFrame, roles: Roles, arrays: Arrays) -> np.ndarray | None:
    """Rows with no group have nothing in common, so each is a group of its own."""
    if (groups := arrays.groups if roles.group is None else frame[roles.group]) is None:
        return None
    numbers = unnamed(groups).cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if groups.n_unique() == 1:
        named = f'{setting("group")} "{groups.name}"' if groups.name else "groups"
        raise DensaError(f"{named} has the same value in every row. Name another.")
    return np.where(numbers == 0, -np.arange(len(numbers)), numbers)


def _check_times(cells: pl.Series) -> None:
    name, times = f'{setting("time")} "{cells.name}"', unnamed(cells)
    if empty := (times.fill_nan(None) if times.dtype.is_float() else times).null_count():
        raise DensaError(f"{name} is empty in {counted(empty, 'row')}. Fill or remove them.")
    if len(wrong := np.flatnonzero(np.isnan(numbers := times_of(cells)))):
        raise DensaError(
            f'{setting("time")} needs dates or numbers, but "{cells.name}" holds '
            f'"{cells[int(wrong[0])]}".'
        )
    if np.ptp(numbers) == 0:
        raise DensaError(f"{name} has the same value in every row. Name another.")
