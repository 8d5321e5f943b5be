"""The public functions. They take and give estimators, and work on the `Model` inside."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from densa.errors import DensaWarning
from densa.estimators.inputs import as_target, fitted_model, rows_to_predict
from densa.estimators.tabular import (
    TabularClassifier,
    TabularRegressor,
    wrap_model,
)
from densa.model.tables import ReadOptions, load_table
from densa.store.model_file import load_model, save_model
from densa.study.evaluation import Evaluation, evaluate_model

Estimator = TabularClassifier | TabularRegressor


def read_table(
    source: str | Path,
    like: Estimator | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    missing: Sequence[str | float] | str | float = (),
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx, Parquet or ARFF file, or `sample:NAME`, as the commands do.

    With `like`, a fitted model, its columns are read as they were in training. The other
    arguments are the commands' reading flags, needed only where a file is ambiguous.
    """
    codes = [missing] if isinstance(missing, str | int | float) else missing
    options = ReadOptions(
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header=header,
        decimal=decimal,
        date_order=date_order,
        missing=tuple(map(str, codes)),
    )
    columns = None if like is None else fitted_model(like).encoder.columns
    table = load_table(source, options, like=columns)
    for note in table.notes:
        warnings.warn(note, DensaWarning, stacklevel=2)
    return table.frame


def save(model: Estimator, path: str | Path) -> None:
    """Write a fitted estimator to one file. A failed write leaves an older file whole."""
    save_model(fitted_model(model), Path(path))


def load(path: str | Path) -> Estimator:
    """Read a file from `save` or `densa train --out`. Loading runs no code from the file."""
    return wrap_model(load_model(Path(path)))


def evaluate(model: Estimator, X: Any, y: Any) -> Evaluation:
    """Score a fitted estimator on labelled rows, beside a constant guess."""
    inner = fitted_model(model)
    frame = rows_to_predict(model, X)
    return evaluate_model(inner, frame, as_target(y, frame.height, inner.task))
