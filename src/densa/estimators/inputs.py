"""What Python users pass, checked in scikit-learn's words, as frames, arrays and datasets."""

from collections.abc import Hashable, Mapping
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d

from densa.encoding.categories import warn_of_spellings
from densa.encoding.columns import Column, find_column
from densa.encoding.frames import as_frame, check_fork
from densa.encoding.kinds import describe_frame
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.findings import warn
from densa.model.head import Head
from densa.model.recipe import HEADS
from densa.model.regression import HEAD_OF_LOSS, Regression
from densa.training.building import Arrays, dataset_of_table, infer_task
from densa.training.dataset import Dataset, Examples, Roles

_NOT_IN_NUMPY = ("Int128", "UInt128", "run_end_encoded", "month_day_nano", "extension<")


def as_rows(X: Any) -> pl.DataFrame:
    frame = as_frame(X)
    if frame.width == 0:
        shape = np.shape(X)
        raise DensaError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return frame


def as_target(y: Any, rows: int, head: type[Head] | None) -> np.ndarray:
    """With no `head` yet, labels and amounts are both let through."""
    if y is None:
        raise DensaError("fitting or scoring requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise DensaError(
            f"y holds the target's values, not its name. Pass X[{y!r}], and X without it."
        )
    y = _as_labels(y)
    if len(y) != rows:
        raise DensaError(f"X has {rows:,} rows but y has {len(y):,}. Give one target for each row.")
    if missing := _missing_rows(y):
        raise DensaError(
            f"y is missing or NaN in {len(missing):,} rows, the first at index {missing[0]}. "
            "Leave those rows out."
        )
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise DensaError(f"y holds infinity at index {np.isinf(y).argmax()}. Leave that row out.")
    if head is None:
        return y
    return head.check_y(_in_seconds(y) if head.column_kind == "number" else y)


def _as_labels(given: Any) -> np.ndarray:
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        given = np.array(given.tolist(), object)
    elif str(getattr(given, "dtype", "")).startswith(_NOT_IN_NUMPY):
        given = np.fromiter(given, object)
    if (given := np.asarray(given)).ndim == 2 and given.shape[1] > 1:
        raise DensaError(
            f"y should be a 1d array, but it has {given.shape[1]} columns. For several targets, "
            "wrap the estimator in scikit-learn's MultiOutputRegressor or MultiOutputClassifier."
        )
    if given.dtype.kind == "c":
        raise DensaError("Complex data not supported. Give y as real numbers, or as labels.")
    y = column_or_1d(given, warn=True)
    if y.dtype.kind in "mM" and np.datetime_data(y.dtype)[0] == "ns":
        return y.astype(f"{y.dtype.kind}8[us]")  # Python would get nanoseconds as plain integers.
    if y.dtype == np.longdouble:
        return y.astype(np.float64)
    # Once it has held a gap, a column of truth values or whole numbers stays one of objects.
    types = set(map(type, y)) if y.dtype == object else set()
    if not all(issubclass(found, Hashable) for found in types):
        raise DensaError("y holds lists, sets or dicts. Give one target for each row.")
    if types in ({np.datetime64}, {np.timedelta64}):
        return _as_labels(np.array(y.tolist()))
    return np.array(y.tolist()) if types in ({bool}, {np.bool_}, {int}) else y


def _in_seconds(y: np.ndarray) -> np.ndarray:
    """Durations, and dates since 1970. Any other values stay as they are."""
    if y.dtype == object and len(y) and isinstance(y[0], timedelta):
        y = y.astype("m8[us]")
    elif y.dtype == object and len(y) and all(isinstance(value, date) for value in y):
        y = np.array([_in_utc(value) for value in y], "M8[us]")
    if y.dtype.kind not in "mM":
        return y
    what, since = ("durations", "") if y.dtype.kind == "m" else ("dates", " since 1970")
    warn("time_target", f"y holds {what}, which are taken as seconds{since}.")
    return y.astype(f"{y.dtype.kind}8[us]").astype(np.int64) / 1e6


def _in_utc(moment: date) -> date:
    if isinstance(moment, datetime) and moment.tzinfo:
        return moment.astimezone(UTC).replace(tzinfo=None)
    return moment


def target_name(y: Any, taken: list[str]) -> str:
    """`densa evaluate` looks for a column of this name."""
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "target"
    while name in taken:
        name += "_"
    return name


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def as_groups(groups: Any, rows: int) -> pl.Series:
    if isinstance(groups, str):
        raise DensaError(
            f"groups holds each row's group, not a name. Pass X[{groups!r}], and X without it."
        )
    labels = np.atleast_1d(np.asarray(groups))
    if labels.size != len(labels):
        raise DensaError(
            "groups holds one value for each row. For groups of several columns, number their "
            'combinations, as pandas does with X.groupby(["a", "b"]).ngroup().'
        )
    if len(labels) != rows:
        raise DensaError(f"X has {rows:,} rows but groups has {len(labels):,}. Give one for each.")
    cells = _as_column(labels).alias("")
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def _named_column(frame: pl.DataFrame, name: Any, role: str) -> str | None:
    if name is None:
        return None
    if not isinstance(name, str):
        raise DensaError(
            f"{role} is the name of a column of X, as text. Make X a data frame that holds that "
            "column, and pass its name."
        )
    return find_column(name, frame.columns, "X")


def _directions(given: Any, names: list[str]) -> dict[str, int]:
    """From `monotonic_cst`: a direction for each column, or for some by name."""
    if not isinstance(given, Mapping):
        if np.shape(given) != (len(names),):
            raise DensaError(
                f"monotonic_cst has shape {np.shape(given)}, but X has {len(names)} features. "
                "Give -1, 0 or 1 for each, or a dict by column name."
            )
        given = dict(zip(names, given, strict=True))
    for name, direction in given.items():
        if not (isinstance(direction, Real) and direction in (-1, 0, 1)):
            raise DensaError(
                f'monotonic_cst must be -1, 0 or 1, but is {direction!r} for "{name}".'
            )
        if str(name).isdecimal() and str(name) not in names:  # Positions count from 0 or from 1.
            raise DensaError(
                f"monotonic_cst names {name!r}, which is no column's name. "
                "Give a list, with -1, 0 or 1 for each column."
            )
    return {find_column(str(name), names, "X"): int(given[name]) for name in given}


def dataset_of_inputs(
    X: Any,
    y: Any,
    head: type[Head] | None = None,
    *,
    task: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: str | None = None,
    exposure: str | None = None,
    validation: Examples | None = None,
    test_size: float = 0,
    monotonic_cst: Any = None,
    **settings: Any,
) -> Dataset:
    """`settings` are those of `dataset_of_table`.

    An estimator has a `head`, and its labels may be any objects. A study has none: it reads `y` as
    a command reads a column, and scores rows that hold it.
    """
    if task not in (None, *HEADS):
        raise DensaError(f"task must be classification or regression, not {task!r}.")
    if not (isinstance(test_size, Real) and 0 <= float(test_size) < 1):
        raise DensaError(f"test_size is a share from 0 to below 1, such as 0.2, not {test_size!r}.")
    if not (head and isinstance(X, np.ndarray) and X.dtype.kind == "f" and groups is time is None):
        check_fork()
    frame = as_rows(X)
    name, targets = target_name(y, frame.columns), as_target(y, frame.height, head)
    if frame.height < 2:
        raise DensaError(f"{frame.height} sample(s) is too few rows: at least 2 are needed.")
    if targets.dtype.kind in "OU":
        warn_of_spellings(set(targets.tolist()))
    groups = None if groups is None else as_groups(groups, frame.height)
    named = {"time": time, "exposure": exposure}
    roles = Roles(**{role: _named_column(frame, own, role) for role, own in named.items()})
    frame, columns = describe_frame(frame)
    if monotonic_cst is not None:
        settings["directions"] = _directions(monotonic_cst, frame.columns)
    arrays = Arrays(name, targets, sample_weight, groups, validation)
    if head is None:
        target, arrays = _as_column(targets).alias(name), arrays._replace(y=None)
        task = task or (Regression.task if settings.get("loss") in HEAD_OF_LOSS else None)
        head = HEADS[task] if task else infer_task(target)[0]
        frame = frame.with_columns(target)
        columns.append(Column(name, head.column_kind, is_target=True))
    table = Table("the table", frame, tuple(columns))
    return dataset_of_table(
        table, task=head.task, roles=roles, test_size=test_size, arrays=arrays, **settings
    )


def _as_column(values: np.ndarray) -> pl.Series:
    return as_frame(np.reshape(values, (-1, 1))).to_series()


def _missing_rows(y: np.ndarray) -> list[int]:
    if y.dtype.kind != "O":
        return np.flatnonzero(y != y).tolist()
    # pandas' NA is neither equal nor unequal to itself.
    return [row for row, label in enumerate(y) if label is None or str(label == label) != "True"]
