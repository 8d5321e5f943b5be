"""The public functions. They take and give estimators, and work on the `Model` inside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from densa.analysis.comparison import Comparison, compare_models
from densa.analysis.explanation import Explanation, explain_model
from densa.analysis.forecasting import Forecast, forecast_table
from densa.analysis.guesses import Labelled
from densa.analysis.monitoring import Batch, Monitoring, monitor
from densa.analysis.search import Search, loss_for_task, recipes_of, search_recipes
from densa.analysis.shapley import Reasons, reasons_for
from densa.analysis.tracing import Trace, trace_row
from densa.encoding.columns import find_column
from densa.encoding.frames import fork_guarded
from densa.encoding.kinds import describe_frame
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table, load_table
from densa.errors import DensaError
from densa.estimators.conversion import graph_of, last_step, model_of, step_outputs
from densa.estimators.inputs import as_groups, as_rows, as_seed, as_target, dataset_of_inputs
from densa.estimators.mlp import MLPClassifier, MLPRegressor
from densa.estimators.tabular import TabularEstimator, fitted_model, rows_to_predict, wrap_model
from densa.findings import carries_findings, muted
from densa.io.files import MODEL, check_writable, write_atomically
from densa.model.file import load_with_settings, save_model
from densa.model.intervals import checked_level
from densa.model.model import Model
from densa.model.recipe import recipe_of
from densa.network.network import Network
from densa.training.dataset import checked_weights
from densa.training.fit import FitOptions

Task = Literal["classification", "regression"]


def read_table(
    source: str | Path,
    like: TabularEstimator | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    missing: Sequence[str | float] | str | float = (),
) -> pl.DataFrame:
    """Read a table in any format that the commands take, or `sample:NAME`, as they do.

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
    return load_table(source, options, like=columns).frame


def save(model: TabularEstimator, path: str | Path) -> None:
    """Write a fitted estimator to one file. A failed write leaves an older file whole."""
    check_writable(path, kind=MODEL)
    inner = fitted_model(model, "Keep any other model with pickle or joblib.dump.")
    save_model(inner, Path(path), model.get_params())


def load(path: str | Path) -> TabularEstimator:
    """Read a file from `save` or `densa train --out`. Loading runs no code from the file."""
    return wrap_model(*load_with_settings(Path(path)))


def to_onnx(model: object, path: str | Path, *, confidence_level: float | None = None) -> None:
    """Write any fitted densa estimator, or a `Network`, as one ONNX graph.

    With a `confidence_level`, a `TabularRegressor`'s graph also gives the bounds `low` and `high`.
    """
    check_writable(path)
    if confidence_level is not None:
        confidence_level = checked_level(confidence_level, "confidence_level")
    write_atomically(path, graph_of(model, confidence_level).to_bytes())


@carries_findings
def evaluate(
    model: Any, X: Any, y: Any, *, by: Any = None, against: Any = None, sample_weight: Any = None
) -> Monitoring:
    """Score a model on labelled rows, and check it for decay and drift since its training.

    `model` is as for `explain`. `by` names a column of X, or holds a value for each row, and each
    value is scored apart. `against` is another model, or its file, for a paired test on these rows.
    """
    (inner, settings, rows), rival, for_rival = _to_score(model, X, y), None, None
    if sample_weight is not None:
        rows = rows._replace(weights=checked_weights(sample_weight, len(rows.y)))
    if against is not None:
        other = load(against) if isinstance(against, str | Path) else against
        with muted():
            rival, _, for_rival = _to_score(other, X, y)
        for_rival = for_rival._replace(weights=rows.weights)
    cells = None if by is None else _cells_to_group_by(by, X, len(rows.y))
    return fork_guarded(monitor)(inner, settings, [Batch(rows, cells, for_rival)], rival)


def _to_score(model: Any, X: Any, y: Any) -> tuple[Model, Mapping[str, Any], Labelled]:
    model, X = last_step(model, X)
    if not (is_bare := isinstance(model, MLPClassifier | MLPRegressor | Network)):
        fitted_model(model, "Score any other model's predictions with sklearn.metrics.")
    (inner, frame), estimates = _model_and_rows(model, X), None
    if is_bare:
        estimates = inner.predict_estimates(frame := inner.encoder.features(frame))
    rows = Labelled(frame, as_target(y, frame.height, type(inner.head)), estimates=estimates)
    return inner, {} if is_bare else model.get_params(), rows


def _model_and_rows(model: object, X: Any) -> tuple[Model, pl.DataFrame]:
    model, X = last_step(model, X)
    inner = model_of(model)
    if not inner.head.labels and (outputs := inner.members[0].output_layer.fan_out) > 1:
        raise DensaError(f"this takes a model with one target, and this one has {outputs}.")
    return inner, rows_to_predict(model, X) if isinstance(model, TabularEstimator) else as_rows(X)


def _cells_to_group_by(by: Any, X: Any, rows: int) -> pl.Series:
    if isinstance(by, str):
        frame = as_rows(X)
        return frame[find_column(by, frame.columns, "X")]
    if np.shape(by) != (rows,):
        raise DensaError(
            f"`by` names a column of X, or holds a value for each of its {rows:,} rows."
        )
    return as_groups(by, rows).alias(str(getattr(by, "name", None) or "group"))


@carries_findings
def search(
    X: Any,
    y: Any,
    grid: Mapping[str, Any] | None = None,
    *,
    trials: int | None = None,
    folds: int | None = None,
    metric: str | None = None,
    score_all: bool = False,
    task: Task | None = None,
    test_size: float = 0.2,
    class_weight: str | Mapping[Any, float] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: str | None = None,
    exposure: str | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Search:
    """Try each combination in `grid`, or `trials` of them, choose on validation rows, and test.

    `grid` gives a list of choices, or one value, for any of the estimators' settings from
    `recipe` to `members`. Trials are cross-validated on `folds` parts: by default 5 on a small
    table, and otherwise 1, a single split. They are ranked by their loss, or by a `metric` such
    as "roc_auc", "f1" or "mae". The result's `model` is the winner, as an estimator that has
    learned from every row. `sample_weight`, `groups` and `time` are as for an estimator's `fit`.
    """
    seed = as_seed(random_state)
    recipes = recipes_of({} if grid is None else grid, trials, seed)
    dataset = dataset_of_inputs(
        X,
        y,
        task=task,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        exposure=exposure,
        test_size=test_size,
        loss=loss_for_task(recipes),
        class_weight=class_weight,
        seed=seed,
    )
    options = FitOptions(n_jobs=n_jobs)
    return search_recipes(dataset, recipes, options, folds, score_all, metric=metric, refit=True)


@carries_findings
def compare(
    X: Any,
    y: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    task: Task | None = None,
    folds: int = 5,
    repeats: int = 2,
    metric: str | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: str | None = None,
    exposure: str | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Comparison:
    """Cross-validate a network with these `settings` beside the classic models, for a `verdict`."""
    recipe = recipe_of({} if settings is None else settings)
    dataset = dataset_of_inputs(
        X,
        y,
        task=task,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        exposure=exposure,
        loss=recipe.loss,
        class_weight=class_weight,
        seed=as_seed(random_state),
    )
    return compare_models(dataset, recipe, FitOptions(n_jobs=n_jobs), folds, repeats, metric=metric)


@carries_findings
def explain(model: object, X: Any, y: Any, *, random_state: int | None = 0) -> Explanation:
    """Permutation importances, response curves and idle units, best taken on held-out rows.

    `model` is a fitted table estimator or MLP, a Pipeline that ends in one, or a `Network`.
    """
    inner, frame = _model_and_rows(model, X)
    targets = as_target(y, frame.height, type(inner.head))
    return explain_model(inner, frame, targets, as_seed(random_state))


@carries_findings
def forecast(
    table: Any,
    target: str,
    time: str | None = None,
    horizon: int | None = None,
    series: str | Sequence[str] | None = None,
    *,
    loss: Literal["squared", "absolute"] = "squared",
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Forecast:
    """Forecast the next `horizon` dates of each series in a data frame, with ranges and a backtest.

    Future rows with a blank target give what is known ahead. What is not named is worked out. The
    result's `predictions` are the mean, or with `loss="absolute"` the median.
    """
    if loss not in ("squared", "absolute"):
        raise DensaError(f'loss must be "squared" or "absolute", not {loss!r}.')
    names = [series] if isinstance(series, str) else None if series is None else list(series)
    # pandas often holds the time and the series in its index.
    if hasattr(table, "reset_index") and any(table.index.names):
        table = table.reset_index(drop=table.index.name in getattr(table, "columns", ()))
    given = as_rows(table)
    frame, columns = describe_frame(given, quietly=True)
    target = find_column(target, frame.columns, "the table")
    columns = [replace(own, is_target=own.name == target) for own in columns]
    typed = Table("the table", frame, tuple(columns))
    settings = recipe_of({"recipe": "tuned", "loss": loss}), FitOptions(n_jobs=n_jobs)
    seed = as_seed(random_state)
    return forecast_table(typed, time, names, horizon, *settings, seed, as_given=given)


def reasons(model: object, X: Any, label: Any = None) -> Reasons:
    """Each row's Shapley values by column, which add up from a base to its prediction.

    For a classifier they add up to the probability of `label`: by default the positive or second
    class of two, and of more, each row's predicted class. `model` is as for `explain`.
    """
    names, found = step_outputs(model), reasons_for(*_model_and_rows(model, X), label)
    return replace(found, columns=names) if len(names) == len(found.columns) else found


@carries_findings
def trace(
    model: object, row: Any, label: Any = None, *, learning_rate: float = 0.1, member: int = 0
) -> Trace:
    """Every sum and activation for one raw row; with `label`, the gradients and one step.

    `model` is a fitted table estimator or MLP, or a `Network`. It is not changed.
    """
    model, row = last_step(model, row)
    return trace_row(model_of(model), _one_row(row), label, learning_rate, member)


def _one_row(row: Any) -> pl.DataFrame:
    """From a flat list or array, a dict, a pandas Series or a table of one row."""
    if isinstance(row, str):
        raise DensaError(f"a row is a list or a dict of its values, not the text {row[:40]!r}.")
    if hasattr(row, "iloc") and row.ndim == 1:
        row = row.to_dict()
    if isinstance(row, Real | Mapping):
        return as_rows([[row] if isinstance(row, Real) else row])
    is_flat = isinstance(row, list | tuple) and not any(isinstance(cell, Mapping) for cell in row)
    is_flat = (is_flat or hasattr(row, "dtype")) and np.asarray(row, object).ndim == 1
    return as_rows([list(row)] if is_flat else row)
