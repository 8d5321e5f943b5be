"""What a fit learns from: rows with their target, weights and groups, and any rows to test on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed, value_sample
from densa.encoding.columns import Column, find_column, target_of
from densa.encoding.frames import fork_guarded
from densa.encoding.kinds import are_versions, may_be_clock, may_be_date
from densa.encoding.numbers import NumberInput
from densa.encoding.suspects import warn_of_count, warn_of_leaks, warn_of_target
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.model.classification import Classification, find_class
from densa.model.head import Head
from densa.model.recipe import HEADS
from densa.model.regression import HEAD_OF_LOSS, Regression
from densa.training.repeats import groups_of_copies
from densa.training.splits import Split, folds, hold_out, hold_out_latest
from densa.wording import counted, setting

FEWEST_ROWS = 5
MOST_CLASS_CODES = 20

ClassWeight = str | Mapping[Any, float] | None


class Examples(NamedTuple):
    """Rows and their targets. `frame` may hold the target too."""

    frame: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Examples":
        weights, groups = (
            None if own is None else own[rows] for own in (self.weights, self.groups)
        )
        return Examples(self.frame[rows], self.y[rows], weights, groups)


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

    Without `columns`, their kinds are decided from the training rows. Of a large table, `training`
    and `test` are a sample, and `table` or `test_table` gives the other rows.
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
    # Encoded forms, which the trials of a search share. They are made again after pickling.
    encodings: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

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
    def groups_copies(self) -> bool:
        """Whether a table's copied rows were made groups, for want of any named by the user."""
        return self.training.groups is not None and bool(self.source) and not self.roles.group

    @property
    def copies_per_row(self) -> float:
        """Training rows for each distinct one, if `groups_copies`."""
        groups = self.training.groups if self.groups_copies else None
        return 1 if groups is None else len(groups) / len(np.unique(groups))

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
            stretches = np.array_split(rows, count + 1)[1:]
            splits = [Split(rows[: fold.min(initial=len(y))], fold) for fold in stretches]
        else:
            splits = [
                Split(np.delete(rows, fold), fold)
                for _ in range(repeats)
                for fold in folds(y, count, random, stratify=stratify, groups=groups)
            ]
        if not all(len(split.validation) for split in splits):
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
        return replace(self, training=training, test=test)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"encodings": {}}


def checked_examples(
    frame: pl.DataFrame,
    y: np.ndarray,
    weights: Any = None,
    groups: pl.Series | None = None,
    times: pl.Series | None = None,
) -> Examples:
    """With the weights checked, the groups numbered, and the rows in order of any times."""
    if groups is not None and times is not None:
        raise DensaError("groups and time split the rows differently. Give one of them.")
    examples = Examples(
        frame,
        y,
        None if weights is None else checked_weights(weights, len(y)),
        None if groups is None else _group_numbers(groups),
    )
    return examples if times is None else examples.take(np.argsort(as_times(times), kind="stable"))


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
) -> Dataset:
    """Infer the task of a labelled table, and set test rows aside unless given some."""
    name, frame = str(table.target), table.frame
    columns = roles.applied_to(table.columns)
    task = task or (Regression.task if loss in HEAD_OF_LOSS else None)
    head_type, reason = (HEADS[task], "asked") if task else infer_task(frame[name])
    _check_target(frame[name], head_type, table.name)
    warn_of_leaks(frame, columns, head_type.stratified)
    if head_type is Regression:
        warn_of_target(frame[name].to_numpy().astype(float), f'"{name}"', loss, table.place)
    elif not task and frame[name].dtype.is_numeric():  # Small counts are taken for class codes.
        warn_of_count(frame[name].to_numpy().astype(float), f'"{name}"')

    groups, times, weights, _ = (None if role is None else frame[role] for role in roles)
    numbers = None if weights is None else as_weights(weights)
    if numbers is not None and not numbers.any():
        raise DensaError(f'{setting("weight")} "{roles.weight}" is 0 in every row. Name another.')
    examples = checked_examples(frame, frame[name].to_numpy(), numbers, groups, times)
    if groups is None and times is None and not table.is_large:
        examples = examples._replace(groups=groups_of_copies(frame, examples.y, columns))
    dataset = Dataset(
        examples,
        name,
        head_type,
        seed,
        class_weight,
        columns,
        roles,
        task_reason=reason,
        table=table if table.is_large else None,
        source=table.name,
        notes=table.notes,
    )
    if test_table is None:
        return _with_test_rows(dataset, test_size) if test_size > 0 else dataset
    test = Examples(test_table.frame, test_table.frame[name].to_numpy())
    return replace(dataset, test=test, test_table=test_table if test_table.is_large else None)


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


def _with_test_rows(dataset: Dataset, share: float) -> Dataset:
    rows, stratify, time = dataset.training, dataset.head_type.stratified, dataset.roles.time
    if time is None:
        split = hold_out(rows.y, share, dataset.seed, stratify=stratify, groups=rows.groups)
        if rows.groups is not None and dataset.groups_copies:
            # Copies would narrow the scores' intervals, and make luck look like skill.
            firsts = np.unique(rows.groups[split.validation], return_index=True)[1]
            split = split._replace(validation=split.validation[np.sort(firsts)])
    elif np.ptp(times := as_times(rows.frame[time])) > 0:
        split = hold_out_latest(times, share)
    else:
        raise DensaError(
            f'{setting("time")} "{time}" has the same value in every row. Name another.'
        )
    training, count = rows.frame[dataset.target][split.train], len(split.validation)
    if count == 0:
        raise DensaError("no rows can be set aside for testing. Use --test-size 0 or --test FILE.")
    if len(training) < FEWEST_ROWS - 1 or (stratify and training.n_unique() == 1):
        left = "too few rows" if len(training) < FEWEST_ROWS - 1 else "only one class"
        raise DensaError(
            f"setting {count:,} test rows aside leaves {left} to train on. "
            f"Lower {setting('test_size')}."
        )
    return replace(dataset.part(split), test_size=share)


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


def _group_numbers(groups: pl.Series) -> np.ndarray:
    """Rows with no group have nothing in common, so each is a group of its own."""
    numbers = unnamed(groups).cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if groups.n_unique() == 1:
        named = f'{setting("group")} "{groups.name}"' if groups.name else "groups"
        raise DensaError(f"{named} has the same value in every row. Name another.")
    return np.where(numbers == 0, -np.arange(len(numbers)), numbers)


def as_times(cells: pl.Series) -> np.ndarray:
    """A column of dates or numbers, as numbers in the same order."""
    name, times = setting("time"), unnamed(cells)
    if empty := (times.fill_nan(None) if times.dtype.is_float() else times).null_count():
        rows = counted(empty, "row")
        raise DensaError(f'{name} "{cells.name}" is empty in {rows}. Fill or remove them.')
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        times = _as_numbers(times)
    if times.null_count():
        example = cells.filter(times.is_null())[0]
        raise DensaError(f'{name} needs dates or numbers, but "{cells.name}" holds "{example}".')
    # One block of a table may hold dates, and the next the same column with times of day.
    return (times.cast(pl.Datetime) if times.dtype == pl.Date else times).to_physical().to_numpy()


def _as_numbers(words: pl.Series) -> pl.Series:
    """A row counter is read as an identifier, which is text."""
    return unnamed(words).cast(pl.String).cast(pl.Float64, strict=False)
