"""What a Python user passes, in the forms that the studies take."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from densa.encoding.categories import warn_of_spellings
from densa.encoding.cells import unnamed
from densa.encoding.columns import Column
from densa.encoding.encoder import describe_frame
from densa.encoding.frames import as_frame, fork_guarded
from densa.errors import DensaError
from densa.estimators.inputs import as_rows, as_target, fitted_model, target_name
from densa.estimators.mlp import MLPClassifier, MLPRegressor
from densa.estimators.perceptron import Perceptron
from densa.estimators.tabular import TabularClassifier, TabularRegressor
from densa.model.tables import Table
from densa.network.network import Network
from densa.study.problem import Problem, Split, infer_task, pose
from densa.study.subjects import Bare, Subject, bare
from densa.study.training import Controls


@fork_guarded
def problem_of(X: Any, y: Any, task: str | None, test_size: float, seed: int) -> Problem:
    if task not in (None, "classification", "regression"):
        raise DensaError(f"task must be classification or regression, not {task!r}.")
    if not (isinstance(test_size, Real) and 0 <= float(test_size) < 1):
        raise DensaError(f"test_size is a share from 0 to below 1, such as 0.2, not {test_size!r}.")
    frame, columns = describe_frame(as_rows(X))
    name, values = target_name(y, frame.columns), as_target(y, frame.height, None)
    target = as_frame(np.reshape(values, (-1, 1))).to_series().alias(name)
    task = task or infer_task(target)[0]
    if target.dtype == pl.String:
        warn_of_spellings(unnamed(target).unique().to_list())
    columns.append(Column(name, "number" if task == "regression" else "category", is_target=True))
    table = Table("the table", frame.with_columns(target), tuple(columns), ())
    return pose(table, Split(test_size, seed=seed), task)


def controls_of(n_jobs: int | None, class_weight: Any) -> Controls:
    if not (isinstance(class_weight, Mapping) or class_weight in (None, "balanced")):
        raise DensaError(
            f'class_weight must be "balanced" or a weight by label, not {class_weight!r}.'
        )
    return Controls(n_jobs=n_jobs, class_weight=class_weight)


def subject_of(model: Any, one_answer: bool = False) -> Subject:
    """With `one_answer`, the model must give one class or one number for a row."""
    if isinstance(model, TabularClassifier | TabularRegressor):
        return fitted_model(model)
    if isinstance(model, Pipeline):
        raise DensaError(
            "for a Pipeline, pass model[-1], with the rows of model[:-1].transform(X)."
        )
    if isinstance(model, Perceptron):
        raise DensaError(
            "a Perceptron has no layers or gradients to study. Its weights are coef_ and "
            "intercept_, and decision_function(X) gives its sums."
        )
    if not isinstance(model, Network | MLPClassifier | MLPRegressor):
        raise DensaError(
            f"expected a densa table estimator, MLP or Network, not {type(model).__name__}."
        )
    subject = bare(model) if isinstance(model, Network) else _mlp(model)
    outputs = subject.network.layers[-1].fan_out
    if one_answer and not subject.classes and outputs > 1:
        raise DensaError(f"this takes a model with one target, and this one has {outputs}.")
    return subject


def one_row(row: Any) -> pl.DataFrame:
    """From a flat list or array, a dict, a pandas Series or a table of one row."""
    if isinstance(row, str):
        raise DensaError(f"a row is a list or a dict of its values, not the text {row[:40]!r}.")
    if isinstance(row, Real):
        row = [row]
    if hasattr(row, "iloc") and row.ndim == 1:
        row = row.to_dict()
    if isinstance(row, Mapping):
        return as_rows([row])
    is_flat = isinstance(row, list | tuple) and not any(isinstance(cell, Mapping) for cell in row)
    is_flat = (is_flat or hasattr(row, "dtype")) and np.asarray(row, object).ndim == 1
    return as_rows([list(row)] if is_flat else row)


def _mlp(model: MLPClassifier | MLPRegressor) -> Bare:
    network, names = model.network_, tuple(getattr(model, "feature_names_in_", ()))
    picks_one = isinstance(model, MLPClassifier) and len(model.classes_) > 1
    picks_one = picks_one and bool(bare(network).classes)
    return Bare(network, tuple(np.asarray(model.classes_).tolist()) if picks_one else (), names)
