"""Score a model on labelled rows, beside always guessing the commonest class or the mean."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.errors import DensaError
from densa.model.model import Model
from densa.notebook import ShowsItself
from densa.scoring.metrics import (
    ClassificationScores,
    RegressionScores,
    score_classes,
    score_guess,
    score_numbers,
)
from densa.study.json_values import plain
from densa.study.labels import classes_of, number_labels, quoted
from densa.wording import warn


@dataclass(frozen=True, eq=False)
class Answers:
    """What was scored, row by row: class numbers and their probabilities, or two amounts."""

    model: Model
    frame: pl.DataFrame
    actual: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True)
class Evaluation(ShowsItself):
    """`baseline` scores the constant `guess`. `classes` is empty in regression."""

    scores: ClassificationScores | RegressionScores
    baseline: ClassificationScores | RegressionScores
    guess: Any
    answers: Answers = field(compare=False)
    classes: tuple[Any, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        figures = plain(asdict(self.scores))
        headline = [key for key in _HEADLINE if key in figures]
        baseline = {key: plain(getattr(self.baseline, key)) for key in headline}
        if self.classes:
            pairs = zip(self.classes, figures["per_class"], strict=True)
            figures["per_class"] = [{"class": label, **own} for label, own in pairs]
            figures["classes"] = list(self.classes)
        return figures | {"baseline": {"guess": self.guess, **baseline}}

    def __repr__(self) -> str:
        figures = [
            f"{key} {value:.4g}" for key, value in vars(self.scores).items() if key in _HEADLINE
        ]
        return f"<Evaluation of {self.scores.rows:,} rows: {', '.join(figures)}>"


_HEADLINE = ("accuracy", "log_loss", "kappa", "f1_weighted", "roc_auc", "rmse", "mae", "r2")


def labelled_columns(model: Model) -> tuple[Column, ...]:
    """The columns to read a labelled file by. In Python, the target came apart from the table."""
    columns, name = model.encoder.columns, model.target.name
    if any(column.is_target for column in columns):
        return columns
    labels = tuple(map(str, classes_of(model)))
    return (
        *columns,
        Column(name, "category" if labels else "number", is_target=True, labels=labels),
    )


def evaluate_model(
    model: Model, frame: pl.DataFrame, y: np.ndarray, seen: np.ndarray | None = None
) -> Evaluation:
    """The constant guess comes from the targets `seen` in training or, failing those, from `y`."""
    classify = model.task == "classification"
    outputs = model.probabilities(frame) if classify else model.predict(frame)
    return evaluate_outputs(model, frame, outputs, y, y if seen is None else seen)


def evaluate_outputs(
    model: Model, frame: pl.DataFrame, outputs: np.ndarray, y: np.ndarray, seen: np.ndarray
) -> Evaluation:
    """Score the probabilities, or the values, that the model has given already."""
    if len(y) == 0:
        raise DensaError("there are no rows to score. Give at least one with a target.")
    if model.task == "classification":
        return _evaluate_classes(model, frame, outputs, y, seen)
    y, mean = y.astype(np.float64), float(np.mean(seen.astype(np.float64)))
    baseline = score_numbers(y, np.full(len(y), mean))
    return Evaluation(score_numbers(y, outputs), baseline, mean, Answers(model, frame, y, outputs))


def _evaluate_classes(
    model: Model, frame: pl.DataFrame, probabilities: np.ndarray, y: np.ndarray, seen: np.ndarray
) -> Evaluation:
    actual, classes = number_labels(y.tolist(), classes_of(model))
    answers = Answers(model, frame, actual, padded(probabilities, classes))
    scores = score_classes(actual, model.decide(probabilities), answers.outputs)
    return beside_commonest(scores, answers, classes, seen)


def padded(probabilities: np.ndarray, classes: list[Any]) -> np.ndarray:
    """A label that the model never saw has no chance."""
    return np.pad(probabilities, [(0, 0), (0, len(classes) - probabilities.shape[1])])


def beside_commonest(
    scores: ClassificationScores, answers: Answers, classes: list[Any], seen: np.ndarray | None
) -> Evaluation:
    guide = counts = scores.confusion.sum(axis=1)
    _check_new_labels(counts, classes, classes_of(answers.model))
    if seen is not None:
        guide = np.bincount(number_labels(seen.tolist(), classes)[0], minlength=len(classes))
    baseline = score_guess(counts, guide / guide.sum())
    return Evaluation(scores, baseline, classes[guide.argmax()], answers, tuple(classes))


def _check_new_labels(counts: np.ndarray, classes: list[Any], known: list[Any]) -> None:
    new, rows = classes[len(known) :], int(counts[len(known) :].sum())
    if rows == counts.sum():
        raise DensaError(
            f"the rows to score are labelled {quoted(new)}, but the model's classes are "
            f"{quoted(known)}. Spell the labels as in training."
        )
    if rows:
        warn(f"the model never saw {quoted(new)} ({rows:,} rows); those count as errors.")
