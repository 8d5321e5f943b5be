"""What a fit learns from: rows with their target and structure, and any rows to test on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed, value_sample
from densa.encoding.columns import Column, find_column, target_of
from densa.encoding.frames import fork_guarded, rows_of
from densa.encoding.kinds import are_versions, may_be_clock, may_be_date
from densa.encoding.numbers import NumberInput
from densa.encoding.suspects import warn_of_count, warn_of_leaks, warn_of_target
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.findings import Remedy, note
from densa.model.classification import Classification, find_class
from densa.model.head import Head
from densa.model.recipe import HEADS
from densa.model.regression import HEAD_OF_LOSS, Regression
from densa.training.calendars import times_of
from densa.training.constraints import for_second_class, with_directions
from densa.training.splits import (
    FEWEST_ROWS_TO_SPLIT,
    Split,
    folds,
    hold_out,
    later_splits,
    unseen_later_split,
)
from densa.training.structure import NewRows, Structure, structure_of
from densa.wording import counted, setting

FEWEST_ROWS = 5
MOST_CLASS_CODES = 20

USUAL_TEST_SIZE = 0.2
_FEWEST_TEST_ROWS, _FOLDS = 15, 5
# Folds of entities are tested until they hold so many, while their fits see at most so many rows.
_ENOUGH_ENTITIES, _MOST_ROWS_IN_FOLDS = 80, 15_000

ClassWeight = str | Mapping[Any, float] | None
SplitMode = Literal["auto", "random"]


class Examples(NamedTuple):
    """Rows and their targets. `frame` may hold the target too. No split divides a group."""

    frame: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Examples":
        weights, groups = (
            None if own is None else own[rows] for own in (self.weights, self.groups)
        )
        return Examples(rows_of(self.frame, rows), self.y[rows], weights, groups)


class Arrays(NamedTuple):
    """What a Python user passes beside the table. `y` is the `target`, if the table lacks it."""

    target: str | None = None
    y: np.ndarray | None = None
    weights: Any = None
    groups: pl.Series | None = None
    validation: Examples | None = None


class Roles(NamedTuple):
    """The names of the columns that group, order and weigh the rows, and give their exposure."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None
    exposure: str | None = None

    def applied_to(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """A test row is of a new group, and a new row has no weight, so neither is a feature."""
        for role, name in self._asdict().items():
            if name is not None and name == target_of(columns):
                raise DensaError(f'"{name}" is the target, so {setting(role)} cannot name it too.')
        reasons = {self.group: "it names the groups", self.weight: "it weighs the rows"}
        reasons[self.exposure] = "it is the exposure"
        return tuple(replace(c, left_out=reasons.get(c.name, c.left_out)) for c in columns)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows are in time order if `roles` name a time. `validation` rows are the user's own.

    Of a large table, `training` and `test` are a sample, and `table` or `test_table` gives the
    other rows.
    """

    training: Examples
    target: str
    head_type: type[Head]
    seed: int
    class_weight: ClassWeight = None
    columns: tuple[Column, ...] | None = None
    roles: Roles = Roles()  # noqa: RUF009
    validation: Examples | None = None
    test: Examples | None = None
    task_reason: str | None = None
    test_size: float = 0.0
    table: Table | None = None
    test_table: Table | None = None
    # The table's name, and what its reader said of it.
    source: str = ""
    notes: Sequence[str] = ()
    structure: Structure = Structure()  # noqa: RUF009
    new_rows: NewRows = NewRows()  # noqa: RUF009
    # If test rows were set aside, and may be learned from after the test: all the rows, and the
    # split of them for each fit that is tested.
    whole: Examples | None = None
    test_splits: tuple[Split, ...] = ()
    # What the user asked for, before any structure was found.
    given_roles: Roles = Roles()  # noqa: RUF009
    split: SplitMode = "auto"

    @cached_property
    def head(self) -> Head:
        """With its classes, but not yet scaled or calibrated."""
        y = self.training.y
        if len(y) < 2:
            raise DensaError(f"{len(y)} sample(s) is too few rows: at least 2 are needed.")
        if self.rare_level_rows is not None:
            y = np.concatenate([y, self.rare_level_rows[self.target]])
        return self.head_type.learn(self.target, y)

    @cached_property
    def values(self) -> np.ndarray:
        return self.head.values(self.training.y)

    @cached_property
    def exposure_input(self) -> NumberInput:
        """An exposure is scaled to a mean of 1."""
        name = str(self.roles.exposure)
        given = as_weights(self.training.frame[name], "exposure")
        return NumberInput(
            name, "value", 0.0, *(float(f(given)) for f in (np.mean, np.min, np.max))
        )

    def exposures(self, frame: pl.DataFrame) -> np.ndarray:
        """Scaled, or all 1 if no column has that role."""
        if (name := self.roles.exposure) is None:
            return np.ones(frame.height)
        cells = frame[find_column(name, frame.columns, "the table")]
        return as_weights(cells, "exposure") / self.exposure_input.spread

    def per_exposure(
        self, frame: pl.DataFrame, values: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With an exposure, counts become rates, and each row weighs as much as its exposure."""
        if self.roles.exposure is None:
            return values, weights
        exposures = self.exposures(frame)
        return values / exposures, weights * exposures

    @property
    def copies_per_row(self) -> float:
        """Training rows for each distinct one, if many are copies."""
        groups = self.training.groups if self.structure.copies else None
        return 1 if groups is None else len(groups) / len(np.unique(groups))

    @property
    def tests_later(self) -> bool:
        """Whether the test rows come after the training rows."""
        if self.test is None or self.structure.time not in self.test.frame.columns:
            return False
        known, tested = (self.structure.times(own.frame) for own in (self.training, self.test))
        return bool(np.mean(tested > np.nanmax(known)) > 0.5)

    @property
    def rare_level_rows(self) -> pl.DataFrame | None:
        return None if self.table is None else self.table.rare_level_rows

    @cached_property
    def weight_by_label(self) -> ClassWeight:
        """`class_weight`, checked, and keyed by the labels themselves rather than as typed."""
        given, name = self.class_weight, setting("class_weight")
        if given is None:
            return None
        labels = self.classes_for("class_weight").labels
        if isinstance(given, str) and given == "balanced":
            return given
        if not isinstance(given, Mapping):
            raise DensaError(f'{name} must be "balanced" or a weight by label, not {given!r}.')
        for label, weight in given.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
                raise DensaError(
                    f"the class weight of {label!r} must be 0 or more, not {weight!r}."
                )
        return {labels[find_class(typed, labels, name)]: given[typed] for typed in given}

    def class_weights(self, totals: np.ndarray) -> np.ndarray:
        """A weight per class, from what its rows weigh. "balanced" makes the products equal."""
        if isinstance(given := self.weight_by_label, Mapping):
            return np.array([given.get(label, 1.0) for label in self.head.labels], np.float64)
        return totals.mean() / np.where(totals > 0, totals, np.inf)

    def scoring_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """How much some rows count in a study's scores, with a mean of 1; None if all the same."""
        if (given := self.weight_by_label) is not None:
            labels, class_of_row = np.unique(y, return_inverse=True)
            if isinstance(given, Mapping):
                by_class = np.array([given.get(label, 1) for label in labels.tolist()])
            else:
                totals = np.bincount(class_of_row, weights)
                by_class = 1 / np.where(totals > 0, totals, np.inf)
            weights = by_class[class_of_row] * (1 if weights is None else weights)
        return weights / weights.mean() if weights is not None and weights.any() else None

    def classes_for(self, name: str) -> Classification:
        """The head, for a setting that only classes can have."""
        if not isinstance(self.head, Classification):
            task = setting("task", Classification.task)
            raise DensaError(
                f'{setting(name)} needs classes, but "{self.target}" is taken as an amount.'
                + (f" Add {task} if it holds class codes." if self.task_reason else "")
            )
        return self.head

    def cross_validation_splits(self, count: int, repeats: int = 1) -> list[Split]:
        """`count` folds of the training rows, cut afresh for each repeat unless in time order."""
        y, groups, stratify = self.training.y, self.training.groups, self.head_type.stratified
        rows, random = np.arange(len(y)), np.random.default_rng(self.seed)
        if self.roles.time:
            # Each stretch of time is predicted from all that came before it.
            times = as_times(self.training.frame[self.roles.time])
            splits = later_splits(times, count / (count + 1), count)
            if groups is not None:
                splits = [unseen_later_split(split, groups, random) for split in splits]
        else:
            splits = [
                Split(np.delete(rows, fold), fold)
                for _ in range(repeats)
                for fold in folds(y, count, random, stratify=stratify, groups=groups)
            ]
        if len(splits) < count or not all(len(rows) for split in splits for rows in split):
            what = "rows" if groups is None else "groups"
            raise DensaError(
                f"there are too few {what} for {count} folds. Lower {setting('folds')}."
            )
        return splits

    @fork_guarded
    def part(self, split: Split) -> Self:
        """A dataset that trains on some of the training rows, and tests on others."""
        training, test = map(self.training.take, split)
        if training.weights is not None and not training.weights.any():
            raise DensaError(
                "every row that is left to train on has a weight of 0. Give more rows a weight."
            )
        return replace(self, training=training, test=test, whole=None, test_splits=())

    def with_every_row(self) -> Self:
        """With any test rows that may be learned from among the training rows."""
        if self.whole is None:
            return self
        return replace(
            self, training=self.whole, test=None, test_size=0, whole=None, test_splits=()
        )

    def test_parts(self) -> list[Self]:
        """A dataset for each fit that the test is made of."""
        if self.whole is None or (len(self.test_splits) == 1 and self.table is None):
            return [self]
        whole = replace(self, training=self.whole, table=None)
        return list(map(whole.part, self.test_splits))


@fork_guarded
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
        notes=table.notes,
    )
    is_auto = split == "auto" and arrays.validation is None
    found = _with_structure(dataset, is_auto, to_predict)
    if directions:
        directions = for_second_class(directions, found.head, positive)
        found = replace(found, columns=with_directions(found.columns or (), directions, found.head))
    if (structure := found.structure).describe() and not roles.time and rows.groups is None:
        has_flag = structure.columns and arrays.target is None  # Python has none.
        note(
            "structure",
            f"the table has {structure.describe()}. {found.new_rows.describe(structure)}",
            *structure.columns,
            remedy=Remedy("split", "random", "ignore this") if has_flag else None,
        )

    # In a series, the time or the id may well tell the target.
    explained = (roles.time, *(found.structure.columns if found.structure.step else ()))
    features = [own for own in columns if own.is_feature and own.name not in explained]
    warn_of_leaks(frame, features, name, dataset.values, head_type.stratified)
    if head_type is Regression:
        called = f'"{name}"' if arrays.y is None else "y"
        warn_of_target(y.astype(float), called, loss, table.place)
    elif not task and frame[name].dtype.is_numeric():  # Small counts are taken for class codes.
        warn_of_count(y.astype(float), f'"{name}"')

    if test_table is None:
        return _with_test_rows(found, test_size, to_predict is not None) if test_size > 0 else found
    test = Examples(test_table.frame, test_table.frame[name].to_numpy())
    return replace(found, test=test, test_table=test_table if test_table.is_large else None)


def _with_structure(dataset: Dataset, is_auto: bool, to_predict: pl.DataFrame | None) -> Dataset:
    """With its rows ordered and grouped as the splits need them."""
    rows, roles, columns = dataset.training, dataset.roles, dataset.columns or ()
    share = 1 if dataset.table is None else len(rows.y) / dataset.table.rows
    structure, new_rows, groups = structure_of(
        rows.frame,
        dataset.values,
        columns,
        has_classes=dataset.head_type.stratified,
        time=roles.time,
        has_groups=rows.groups is not None,
        is_auto=is_auto,
        to_predict=to_predict,
        share=share,
    )
    if new_rows.are_unseen and sum(column.is_feature for column in columns) > 1:
        columns = Roles(group=structure.id).applied_to(columns)
    rows = rows if groups is None else rows._replace(groups=groups)
    if new_rows.are_later:
        roles = roles._replace(time=structure.time)
        rows = rows.take(np.argsort(as_times(rows.frame[str(roles.time)]), kind="stable"))
    return replace(
        dataset, training=rows, columns=columns, roles=roles, structure=structure, new_rows=new_rows
    )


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
    where = f'"{target.name}" in {source}'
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


def _with_test_rows(dataset: Dataset, share: float, may_fold: bool) -> Dataset:
    """If it `may_fold`, a table with too few rows or entities for a test has several."""
    rows, stratify, time = dataset.training, dataset.head_type.stratified, dataset.roles.time
    # A large table is trained on once. Unless the user asked to hold its latest rows out, that is
    # on all of it, after a test on its sample.
    is_once = dataset.table is not None and (time is None or dataset.new_rows.is_named)
    is_few = FEWEST_ROWS_TO_SPLIT <= len(rows.y) < _FEWEST_TEST_ROWS / share
    if may_fold and is_few and time is None and rows.groups is None:
        splits = dataset.cross_validation_splits(_FOLDS)
    elif may_fold and time is None and rows.groups is not None and dataset.structure.entity:
        splits = splits_of_entities(dataset, rows.groups)
    elif time is None:
        splits = [hold_out(rows.y, share, dataset.seed, stratify=stratify, groups=rows.groups)]
        if rows.groups is not None and dataset.structure.copies:
            # Copies would narrow the scores' intervals, and make luck look like skill.
            train, test = splits[0]
            splits = [Split(train, test[np.sort(np.unique(rows.groups[test], True)[1])])]
    else:
        splits = splits_in_time(dataset, share, is_single=is_once or rows.groups is not None)
        if rows.groups is not None:
            random = np.random.default_rng(dataset.seed)
            splits = [unseen_later_split(splits[0], rows.groups, random)]
    split = splits[0]
    if time is not None:
        split = split._replace(validation=np.concatenate([own.validation for own in splits]))
    training, count = rows.frame[dataset.target][split.train], len(split.validation)
    if count == 0:
        raise DensaError("no rows can be set aside for testing. Use --test-size 0 or --test FILE.")
    if len(training) < FEWEST_ROWS - 1 or (stratify and training.n_unique() == 1):
        left = "too few rows" if len(training) < FEWEST_ROWS - 1 else "only one class"
        raise DensaError(
            f"setting {count:,} test rows aside leaves {left} to train on. "
            f"Lower {setting('test_size')}."
        )
    tested = replace(dataset.part(split), test_size=share)
    return tested if is_once else replace(tested, whole=rows, test_splits=tuple(splits))


def splits_in_time(dataset: Dataset, share: float, is_single: bool = False) -> list[Split]:
    """About the latest `share` of the training rows, in stretches as long as the rows to predict
    reach ahead. If that is not known, there are two."""
    rows, horizon = dataset.training, dataset.new_rows.horizon
    times = as_times(rows.frame[str(dataset.structure.time)])
    splits = later_splits(times, share, 2, horizon)
    # The fits that are scored together must have the same classes.
    lacks_class = dataset.head.labels and len(set(rows.y[splits[0].train])) < len(set(rows.y))
    return later_splits(times, share, 1) if is_single or lacks_class else splits


def splits_of_entities(dataset: Dataset, groups: np.ndarray) -> list[Split]:
    """Some folds of the training rows, since a test on a few entities says little."""
    y, random = dataset.training.y, np.random.default_rng(dataset.seed)
    held_out = folds(y, _FOLDS, random, stratify=False, groups=groups)
    splits = [Split(np.delete(np.arange(len(y)), fold), fold) for fold in held_out if len(fold)]
    if dataset.head.labels:  # The fits that are scored together must have the same classes.
        splits = [own for own in splits if len(set(y[own.train])) == len(set(y))] or splits[:1]
    entities = np.count_nonzero(np.unique(groups, return_counts=True)[1] > 1)
    wanted = math.ceil(_FOLDS * _ENOUGH_ENTITIES / max(entities, 1))
    return splits[: max(1, min(wanted, _MOST_ROWS_IN_FOLDS // len(y)))]


def _weights(frame: pl.DataFrame, roles: Roles, arrays: Arrays) -> np.ndarray | None:
    if roles.weight is None:
        return None if arrays.weights is None else checked_weights(arrays.weights, frame.height)
    if not (weights := as_weights(frame[roles.weight])).any():
        raise DensaError(f'{setting("weight")} "{roles.weight}" is 0 in every row. Name another.')
    return weights


def checked_weights(given: Any, rows: int) -> np.ndarray:
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        advice = f" Pass X[{given!r}], and X without it." if isinstance(given, str) else ""
        raise DensaError(f"sample_weight must hold a number for each row.{advice}") from None
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise DensaError(f"sample_weight has shape {weights.shape}, but there are {rows} rows.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise DensaError("sample_weight must be finite, and no weight may be negative.")
    if not weights.any():
        raise DensaError("sample_weight is all zero: at least one weight must be above zero.")
    return weights


def as_weights(cells: pl.Series, role: str = "weight") -> np.ndarray:
    """A table's column of row weights, or of exposures, which cannot be 0."""
    numbers = unnamed(cells) if cells.dtype.is_numeric() else _as_numbers(cells)
    weights = numbers.cast(pl.Float64).to_numpy()
    is_enough, least = (
        (weights >= 0, "of 0 or more") if role == "weight" else (weights > 0, "above 0")
    )
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & is_enough))):
        cell = cells[int(wrong[0])]
        raise DensaError(
            f'{setting(role)} needs a number {least} in every row, but "{cells.name}" '
            + ("has empty cells." if cell is None else f'holds "{cell}".')
        )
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


def as_times(cells: pl.Series) -> np.ndarray:
    """Days or numbers. A row with no time counts as earlier than any, so it is never tested on."""
    return np.nan_to_num(times_of(cells), nan=-np.inf)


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


def _as_numbers(words: pl.Series) -> pl.Series:
    """A row counter is read as an identifier, which is text."""
    return unnamed(words).cast(pl.String).cast(pl.Float64, strict=False)
