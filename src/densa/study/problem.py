"""From a labelled table to a problem: its task, the rows to learn from and the rows to test on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column
from densa.encoding.dates import are_versions, may_be_clock, may_be_date
from densa.encoding.frames import fork_guarded
from densa.encoding.leaks import warn_of_leaks
from densa.encoding.values import value_sample
from densa.errors import DensaError
from densa.limits import MAX_CLASSES
from densa.model.tables import Table
from densa.scoring.splits import hold_out
from densa.study.labels import quoted
from densa.wording import warn

FEWEST_ROWS = 5
MOST_CLASS_CODES = 20


@dataclass(frozen=True)
class Split:
    """How to set test rows aside. `group` and `time` are names of the table's columns."""

    test_size: float = 0.2
    group: str | None = None
    time: str | None = None
    seed: int = 0


class Tables(NamedTuple):
    """What a problem was posed on. Either may be the `Sample` of a large table."""

    training: Table
    test: Table | None = None


@dataclass(frozen=True)
class Problem:
    """The frames hold the target too. `test` is None when every row is trained on."""

    columns: tuple[Column, ...]
    target: str
    task: str
    task_reason: str
    training: pl.DataFrame
    test: pl.DataFrame | None
    groups: np.ndarray | None
    split: Split


def pose(table: Table, split: Split, task: str | None = None, test: Table | None = None) -> Problem:
    """Settle the task and split the rows. A `test` table takes the place of `split.test_size`."""
    assert table.target is not None, "the table is loaded as labelled"
    target = table.frame[table.target]
    if split.time == table.target:
        raise DensaError(f'"{split.time}" is the target, so --time cannot name it too.')
    task, reason = (task, "asked") if task else infer_task(target)
    classify = task == "classification"
    _check_target(target, classify, table.name)
    warn_of_leaks(table.frame, table.columns, classify)

    frame = table.frame if split.time is None else _in_time_order(table.frame, split.time)
    groups = None if split.group is None else _group_numbers(frame[split.group])
    kept, test_rows = np.arange(frame.height), None if test is None else test.frame
    if test is None and split.test_size > 0:
        if split.time is None:
            y = frame[table.target].to_numpy()
            kept, held = hold_out(y, split.test_size, split.seed, stratify=classify, groups=groups)
        else:
            kept, held = _hold_out_latest(frame[split.time], split.test_size)
        _check_split(frame[table.target][kept], len(held), classify)
        frame, test_rows = frame[kept], frame[held]
    groups = None if groups is None else groups[kept]
    return Problem(table.columns, table.target, task, reason, frame, test_rows, groups, split)


@fork_guarded
def part_of(problem: Problem, kept: np.ndarray, held: np.ndarray) -> Problem:
    """A smaller problem that trains on some of the training rows, and tests on others."""
    groups, rows = None if problem.groups is None else problem.groups[kept], problem.training
    return replace(problem, training=rows[kept], test=rows[held], groups=groups)


def without_group_feature(table: Table, group: str) -> Table:
    """Every test row is of a new group, so the group's name could teach nothing."""
    if group == table.target:
        raise DensaError(f'"{group}" is the target, so --group cannot name it too.')
    columns = tuple(
        replace(column, left_out="it names the groups") if column.name == group else column
        for column in table.columns
    )
    return replace(table, columns=columns)


def infer_task(target: pl.Series) -> tuple[str, str]:
    """The task, and the reason for taking it to be so."""
    distinct = target.n_unique()
    if not target.dtype.is_numeric():
        _refuse_dates(target)
        return "classification", f"it holds {distinct:,} labels"
    values = unnamed(target).unique().to_numpy()
    if distinct == 2:
        return "classification", "it holds two values"
    # Codes are few, repeat, and mostly count up from 0 or 1. A score from 3 to 9 is an amount.
    counts_up = -1 <= values.min() <= 1 and values.max() <= MOST_CLASS_CODES
    repeats = 3 * distinct <= len(target)
    if np.all(values == np.round(values)) and repeats and (counts_up or distinct <= 4):
        return "classification", f"its {distinct} whole numbers look like class codes"
    return "regression", f"it holds {distinct:,} different numbers"


def _refuse_dates(target: pl.Series) -> None:
    """A target's dates are read as labels, so each day would be a class."""
    sample = value_sample(unnamed(target).cast(pl.String), ())
    dates = [cell for cell in sample if may_be_date(cell) or may_be_clock(cell)]
    if len(dates) > 0.9 * len(sample) and not are_versions(dates):
        raise DensaError(
            f'the target "{target.name}" holds dates or times, such as {dates[0]}, and densa '
            "predicts only classes and numbers. Predict a number made from them, such as days "
            "elapsed, or give --task classification to make each one a class."
        )


def _check_target(target: pl.Series, classify: bool, source: str) -> None:
    where, distinct = f'"{target.name}" in {source}', target.n_unique()
    if len(target) < FEWEST_ROWS:
        raise DensaError(
            f"too few rows in {source}: {len(target)} with a target. Training needs {FEWEST_ROWS}."
        )
    if distinct == 1:
        raise DensaError(
            f'{where} has only one {"class" if classify else "value"}, "{target[0]}", '
            "so there is nothing to learn. Check --target."
        )
    if not classify and not target.dtype.is_numeric():
        _refuse_dates(target)
        labels = quoted(unnamed(target).unique(maintain_order=True).head(3).to_list())
        raise DensaError(f"{where} holds labels ({labels}), not numbers. Drop --task regression.")
    if classify and distinct > MAX_CLASSES:
        raise DensaError(
            f"{where} has {distinct:,} classes, and the limit is {MAX_CLASSES:,}. Check --target."
        )
    if classify and distinct == len(target):
        raise DensaError(
            f"{where} has a class of its own for every row. Check --target and --task."
        )
    if classify and (lone := target.filter(unnamed(target).is_unique()).to_list()):
        warn(f"{where} has only one row of {quoted(lone)}, too few to learn or to test.")


def _check_split(training: pl.Series, test_rows: int, classify: bool) -> None:
    if test_rows == 0:
        raise DensaError("no rows can be set aside for testing. Use --test-size 0 or --test FILE.")
    if len(training) < FEWEST_ROWS - 1 or (classify and training.n_unique() == 1):
        held = "too few rows" if len(training) < FEWEST_ROWS - 1 else "only one class"
        raise DensaError(
            f"setting {test_rows:,} test rows aside leaves {held} to train on. Lower --test-size."
        )


def _group_numbers(groups: pl.Series) -> np.ndarray:
    """Rows with no group have nothing in common, so each is a group of its own."""
    numbers = unnamed(groups).cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if groups.n_unique() == 1:
        raise DensaError(f'--group "{groups.name}" has the same value in every row. Name another.')
    return np.where(numbers == 0, -np.arange(len(numbers)), numbers)


def _in_time_order(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    return frame[np.argsort(moments_of(frame[name]), kind="stable")]


def moments_of(times: pl.Series) -> np.ndarray:
    if times.null_count():
        raise DensaError(
            f'--time "{times.name}" is empty in {times.null_count():,} rows. Fill or remove them.'
        )
    moments = unnamed(times)
    if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
        moments = _as_numbers(moments)
    if moments.null_count():
        example = times.filter(moments.is_null())[0]
        raise DensaError(f'--time needs dates or numbers, but "{times.name}" holds "{example}".')
    # One block of a table may hold dates, and the next the same column with times of day.
    return (
        (moments.cast(pl.Datetime) if moments.dtype == pl.Date else moments)
        .to_physical()
        .to_numpy()
    )


def _as_numbers(words: pl.Series) -> pl.Series:
    """A row counter is read as an identifier, which is text."""
    return words.cast(pl.String).cast(pl.Float64, strict=False)


def _hold_out_latest(times: pl.Series, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut sorted rows between two moments, as near to `share` from the end as ties allow."""
    moments = moments_of(times)
    cuts = np.flatnonzero(moments[1:] != moments[:-1]) + 1
    if len(cuts) == 0:
        raise DensaError(f'--time "{times.name}" has the same value in every row. Name another.')
    cut = cuts[np.abs(cuts - (1 - share) * len(moments)).argmin()]
    return np.arange(cut), np.arange(cut, len(moments))
