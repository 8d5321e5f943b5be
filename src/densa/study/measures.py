"""One figure for a model's answers, where a study needs many and a whole evaluation is too slow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from densa.model.model import Model
from densa.scoring.metrics import surprises
from densa.study.evaluation import padded
from densa.study.labels import classes_of, number_labels

ClassWeight = str | Mapping[Any, float] | None


def metric_for(task: str) -> str:
    return "accuracy" if task == "classification" else "rmse"


def answers_for(model: Any, frame: pl.DataFrame) -> np.ndarray:
    """(rows, classes) probabilities, or a value for each row."""
    return model.probabilities(frame) if model.task == "classification" else model.predict(frame)


def headline_score(model: Model, answers: np.ndarray, y: np.ndarray) -> float:
    if model.task == "regression":
        return rmse(answers, y)
    actual, _ = number_labels(y.tolist(), classes_of(model))
    return float(np.mean(model.decide(answers) == actual))


def mean_loss(
    model: Model,
    loss: str,
    answers: np.ndarray,
    y: np.ndarray,
    class_weight: ClassWeight,
) -> float:
    """`loss` is "RMSE", "log-loss" or "squared error". Classes count as they did in training."""
    if loss == "RMSE":
        return rmse(answers, y)
    actual, classes = number_labels(y.tolist(), classes_of(model))
    chances = padded(answers, classes)
    if loss == "log-loss":
        losses = surprises(actual, chances)
    else:
        # Half the squared error of the output units, of which two classes share one.
        errors = (chances**2).sum(axis=1) - 2 * chances[np.arange(len(y)), actual] + 1
        losses = errors / (4 if answers.shape[1] == 2 else 2)
    return float(np.average(losses, weights=row_weights(y, class_weight)))


def row_weights(y: np.ndarray, class_weight: ClassWeight) -> np.ndarray | None:
    """How much each row counts, with a mean of 1; or None, where all count the same."""
    if class_weight is None:
        return None
    labels, class_of_row, counts = np.unique(y, return_inverse=True, return_counts=True)
    if isinstance(class_weight, str):
        weights = 1 / counts[class_of_row]
    else:
        weights = np.array([class_weight.get(own, 1) for own in labels.tolist()])[class_of_row]
    return weights / weights.mean() if weights.any() else None


def rmse(values: np.ndarray, y: np.ndarray) -> float:
    errors = values - y.astype(np.float64)
    unit = np.abs(errors).max() or 1.0  # Squares of extreme errors would overflow.
    return float(unit * np.sqrt(np.mean((errors / unit) ** 2)))
