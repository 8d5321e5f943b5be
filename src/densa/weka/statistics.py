"""Weka's measures of a set of predictions. Rows count by their weights; undefined is NaN."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densa.model.metrics import area_under_roc
from densa.weka.instances import Instances


class FoldResult(NamedTuple):
    """Predictions for test rows. `prior` is the baseline of relative errors, if one is known."""

    data: Instances
    predicted: np.ndarray
    prior: np.ndarray | None


class Statistics:
    """The measures of one test, with its folds pooled."""

    def __init__(self, parts: Sequence[FoldResult]) -> None:
        self.classes = parts[0].data.header.classes
        self._with_unlabelled = actual, predicted, weights = (
            np.concatenate([part.data.actual for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate([part.data.weights for part in parts]),
        )
        known = ~np.isnan(actual)
        self.actual, self.predicted, self.weights = actual[known], predicted[known], weights[known]
        self.total, self.unknown = self.weights.sum(), weights[~known].sum()
        priors = [np.tile(p.prior, (len(p.data), 1)) for p in parts if p.prior is not None]
        self.priors = np.concatenate(priors)[known] if priors else None

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """Mean absolute and root mean squared. For classes, they average over every class."""
        targets = self.actual[:, None]
        errors = predicted - (targets == np.arange(len(self.classes)) if self.classes else targets)
        absolute, squared = (self.weights @ x.mean(axis=1) for x in (np.abs(errors), errors**2))
        return np.array([absolute / self.total, np.sqrt(squared / self.total)])

    def correlation(self) -> float:
        actual, predicted = (
            values - self.weights @ values / self.total
            for values in (self.actual, self.predicted[:, 0])
        )
        if self.total and not (np.ptp(actual) and np.ptp(predicted)):
            return 0.0
        spreads = np.sqrt(self.weights @ actual**2) * np.sqrt(self.weights @ predicted**2)
        return self.weights @ (actual * predicted) / spreads

    @cached_property
    def confusion(self) -> np.ndarray:
        """(actual, predicted)"""
        counts = np.zeros((len(self.classes), len(self.classes)))
        np.add.at(counts, (self.actual.astype(int), self.predicted.argmax(axis=1)), self.weights)
        return counts

    def kappa(self) -> float:
        confusion, total = self.confusion, self.confusion.sum()
        chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / total**2
        return (np.trace(confusion) / total - chance) / (1 - chance) if chance < 1 else 1.0

    def class_rates(self) -> dict[str, np.ndarray]:
        """The columns of the table by class."""
        confusion, true_positives = self.confusion, np.diag(self.confusion)
        actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
        others, false_positives = (_sums_of_others(counts) for counts in (actual, confusion))
        precision, recall = true_positives / predicted, true_positives / actual
        f_measure = np.where(
            precision + recall == 0, 0, 2 * precision * recall / (precision + recall)
        )
        margins = actual * others * predicted * _sums_of_others(predicted)
        true_negatives, false_negatives = others - false_positives, actual - true_positives
        covariance = true_positives * true_negatives - false_positives * false_negatives
        matthews = np.where(margins > 0, covariance / np.sqrt(margins), np.nan)
        # Weka's curves count a row of unknown class as a negative.
        all_actual, scores, weights = self._with_unlabelled
        areas = [_curve_areas(all_actual == k, scores[:, k], weights) for k in range(len(actual))]
        roc, prc = np.transpose(areas)
        return {
            "TP Rate": recall,
            "FP Rate": false_positives / others,
            "Precision": precision,
            "Recall": recall,
            "F-Measure": f_measure,
            "MCC": matthews,
            "ROC Area": roc,
            "PRC Area": prc,
        }


def _sums_of_others(counts: np.ndarray) -> np.ndarray:
    """For each class, the sum of the others' counts; of a matrix, those in its column."""
    return np.where(np.eye(len(counts)), 0, counts.reshape(len(counts), -1)).sum(axis=0)


def _curve_areas(
    is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Under the ROC and precision-recall curves. Equal probabilities make one step."""
    step = np.unique(-probabilities, return_inverse=True)[1]
    positives, negatives = (np.bincount(step, weights * x) for x in (is_positive, ~is_positive))
    true_positives, flagged = positives.cumsum(), (positives + negatives).cumsum()
    roc = area_under_roc(negatives[::-1], positives[::-1])
    return roc, positives @ np.nan_to_num(true_positives / flagged) / positives.sum()
