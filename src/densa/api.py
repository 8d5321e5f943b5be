"""The public functions. They take and give estimators, and work on the `Model` inside."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from densa.errors import DensaWarning
from densa.estimators.inputs import as_rows, as_seed, as_target, fitted_model, rows_to_predict
from densa.estimators.tabular import (
    TabularClassifier,
    TabularRegressor,
    wrap_model,
)
from densa.files.saving import check_writable, write_atomically
from densa.model.tables import ReadOptions, load_table
from densa.store.model_file import load_with_settings, save_model
from densa.study.comparison import Comparison, compare_models
from densa.study.evaluation import Evaluation, evaluate_model
from densa.study.explanation import Explanation, explain_model
from densa.study.from_python import controls_of, one_row, problem_of, subject_of
from densa.study.grids import recipe_of, recipes_of
from densa.study.search import Search, search_recipes
from densa.study.tracing import Trace, trace_row

Estimator = TabularClassifier | TabularRegressor
Task = Literal["classification", "regression"]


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
    check_writable(path)
    inner = fitted_model(model, "Keep any other model with pickle or joblib.dump.")
    save_model(inner, Path(path), model.get_params())


def load(path: str | Path) -> Estimator:
    """Read a file from `save` or `densa train --out`. Loading runs no code from the file."""
    model, settings = load_with_settings(Path(path))
    estimator = wrap_model(model)
    estimator.set_params(**settings)
    return estimator


def to_onnx(model: Any, path: str | Path) -> None:
    """Write any fitted densa estimator, or a `Network`, as one ONNX graph."""
    from densa.study.export import graph_of  # Only this function needs the `onnx` extra.

    check_writable(path)
    write_atomically(path, graph_of(model).to_bytes())


def evaluate(model: Estimator, X: Any, y: Any) -> Evaluation:
    """Score a fitted estimator on labelled rows, beside a constant guess."""
    inner = fitted_model(model, "Score any other model's predictions with sklearn.metrics.")
    frame = rows_to_predict(model, X)
    return evaluate_model(inner, frame, as_target(y, frame.height, inner.task))


def search(
    X: Any,
    y: Any,
    grid: Mapping[str, Any] | None = None,
    *,
    trials: int | None = None,
    score_all: bool = False,
    task: Task | None = None,
    test_size: float = 0.2,
    class_weight: str | Mapping[Any, float] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Search:
    """Try each combination in `grid`, or `trials` of them, choose on validation rows, and test.

    `grid` gives a list of choices, or one value, for any of the estimators' settings from
    `recipe` to `members`. The result's `model` is the winner, as a fitted estimator.
    """
    seed = as_seed(random_state)
    recipes = recipes_of({} if grid is None else grid, trials, seed)
    problem = problem_of(X, y, task, test_size, seed)
    return search_recipes(problem, recipes, controls_of(n_jobs, class_weight), score_all)


def compare(
    X: Any,
    y: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    task: Task | None = None,
    folds: int = 5,
    repeats: int = 2,
    class_weight: str | Mapping[Any, float] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Comparison:
    """Cross-validate a network with these `settings` beside the classic models, for a `verdict`."""
    recipe = recipe_of({} if settings is None else settings)
    problem = problem_of(X, y, task, 0, as_seed(random_state))
    return compare_models(problem, recipe, controls_of(n_jobs, class_weight), folds, repeats)


def explain(model: Any, X: Any, y: Any, *, random_state: int | None = 0) -> Explanation:
    """Permutation importances, response curves and idle units, best taken on held-out rows.

    `model` is a fitted table estimator or MLP, or a `Network`.
    """
    subject, frame = subject_of(model, one_answer=True), as_rows(X)
    return explain_model(
        subject, frame, as_target(y, frame.height, subject.task), as_seed(random_state)
    )


def trace(
    model: Any, row: Any, label: Any = None, *, learning_rate: float = 0.1, member: int = 0
) -> Trace:
    """Every sum and activation for one raw row; with `label`, the gradients and one step.

    `model` is a fitted table estimator or MLP, or a `Network`. It is not changed.
    """
    return trace_row(subject_of(model), one_row(row), label, learning_rate, member)
