"""The metrics that a user can choose, by which `search` and `compare` rank models."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from densa.errors import DensaError
from densa.model.classification import find_class, number_labels
from densa.model.head import Head
from densa.model.metrics import mean_roc_auc, row_log_losses
from densa.model.regression import Count, Median, Regression
from densa.wording import setting, shown

ACCURACIES = "accuracy", "balanced_accuracy"
_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "log_loss": "log-loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "deviance": "Poisson deviance",
}
_OF_PROBABILITIES = "roc_auc", "log_loss"
_OF_CLASSES = (*ACCURACIES, "f1", *_OF_PROBABILITIES)
_OF_AMOUNTS = {head.metric: head.score for head in (Regression, Median, Count)}
_SPELLINGS = {name.replace("_", ""): name for name in _TITLES} | {
    "auc": "roc_auc",
    "poissondeviance": "deviance",
}


class Metric(NamedTuple):
    """F1 is that of the class `positive`; with none, the mean over the classes."""

    name: str
    positive: Any = None

    @property
    def title(self) -> str:
        whose = "" if self.positive is None else f' of "{shown(str(self.positive))}"'
        return _TITLES[self.name] + whose

    @property
    def higher_is_better(self) -> bool:
        return self.name in _OF_CLASSES and self.name != "log_loss"

    @property
    def needs_probabilities(self) -> bool:
        return self.name in _OF_PROBABILITIES

    def score(
        self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None, labels: Sequence[Any]
    ) -> float:
        """`outputs` are predictions or, if this metric needs them, the `labels`' probabilities."""
        if self.name in _OF_AMOUNTS:
            return _OF_AMOUNTS[self.name](outputs, y, weights)
        actual, classes = number_labels(y.tolist(), labels)
        weights = np.ones(len(y)) if weights is None else weights
        if not self.needs_probabilities:
            confusion = np.zeros((len(classes), len(classes)))
            np.add.at(confusion, (actual, number_labels(outputs.tolist(), classes)[0]), weights)
            return self.of_confusion(confusion, classes)
        probabilities = np.pad(outputs, [(0, 0), (0, len(classes) - len(labels))])
        if self.name == "log_loss":
            return float(np.average(row_log_losses(actual, probabilities), weights=weights))
        return mean_roc_auc(actual, probabilities, weights)

    def of_soft(
        self, head: Head, soft: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> float:
        outputs = soft if self.needs_probabilities else head.predictions(soft)
        return self.score(outputs, y, weights, head.labels)

    def of_confusion(self, confusion: np.ndarray, classes: Sequence[Any]) -> float:
        right, actual, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        if self.name == "accuracy":
            return float(right.sum() / actual.sum())
        if self.name == "balanced_accuracy":
            return float(np.mean(right[actual > 0] / actual[actual > 0]))
        counts = actual + predicted
        f1 = 2 * right / np.where(counts > 0, counts, 1)
        if self.positive is None:
            return float(f1[counts > 0].mean())
        return float(f1[find_class(self.positive, classes, setting("positive"))])

    def check_rows(self, y: np.ndarray, weights: np.ndarray | None) -> None:
        """Refuse a fold on which the score would mean nothing."""
        if self.name != "roc_auc" and self.positive is None:
            return
        present = set((y if weights is None else y[weights > 0]).tolist())
        if len(present) < 2 if self.positive is None else self.positive not in present:
            raise DensaError(
                f"{self.title} needs both classes in every fold, and one is too rare for that. "
                f"Lower {setting('folds')}, or use {setting('metric', 'log_loss')}."
            )


def metric_for(head: Head, typed: object, positive: Any = None) -> Metric:
    """By default the head's own. F1 is of the class in "f1:CLASS", `positive`, or the second."""
    if typed is None:
        return Metric(head.metric)
    words, has_class, label = str(typed).partition(":")
    labels, name = head.labels, _SPELLINGS.get(re.sub(r"[-_ ]", "", words.lower()), "")
    allowed = _OF_CLASSES if labels else ["rmse", "mae", *["deviance"] * isinstance(head, Count)]
    if name not in allowed or (has_class and name != "f1"):
        advice, is_numeric = "", all(type(own) in (int, float) for own in labels)
        if name == "deviance" and is_numeric:
            advice = f" Add {setting('loss', 'poisson')} for that."
        elif name in ("rmse", "mae") and labels and is_numeric:
            advice = f" If it is an amount, add {setting('task', 'regression')}."
        raise DensaError(
            f'"{head.name}" is taken as {"classes" if labels else "an amount"}, so '
            f"{setting('metric')} must be {', '.join(allowed[:-1])} or {allowed[-1]}, "
            f'not "{shown(str(typed))}".{advice}'
        )
    positive, named_by = (label, "metric") if has_class else (positive, "positive")
    if name != "f1" or (positive is None and len(labels) > 2):
        return Metric(name)
    place = 1 if positive is None else find_class(positive, labels, setting(named_by))
    return Metric(name, labels[place])
