"""Weka's measures of a set of predictions. Rows count by their weights; undefined is NaN."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densa.weka.instances import Instances


class Tested(NamedTuple):
    """`prior` is the constant answer that errors are relative to, if training rows are at hand."""

    data: Instances
    answers: np.ndarray
    prior: np.ndarray | None


class Errors(NamedTuple):
    absolute: float
    root_squared: float


class ClassRates(NamedTuple):
    """An array over the classes for each column of the table, in its order."""

    true_positive: np.ndarray
    false_positive: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f_measure: np.ndarray
    matthews: np.ndarray
    roc_area: np.ndarray
    prc_area: np.ndarray


class Evaluation:
    """The folds of a test, pooled."""

    def __init__(self, parts: Sequence[Tested]) -> None:
        self.classes = parts[0].data.header.classes
        self._every_row = actual, answers, weights = (
            np.concatenate([part.data.actual for part in parts]),
            np.concatenate([part.answers for part in parts]),
            np.concatenate([part.data.weights for part in parts]),
        )
        known = ~np.isnan(actual)
        self.actual, self.answers, self.weights = actual[known], answers[known], weights[known]
        self.total, self.unknown = self.weights.sum(), weights[~known].sum()
        priors = [np.tile(p.prior, (len(p.data), 1)) for p in parts if p.prior is not None]
        self.priors = np.concatenate(priors)[known] if priors else None

    def errors(self, answers: np.ndarray) -> Errors:
        """For classes, these average over the probability of every class."""
        wanted = self.actual[:, None]
        gaps = answers - (wanted == np.arange(len(self.classes)) if self.classes else wanted)
        absolute, squared = (self.weights @ x.mean(axis=1) for x in (np.abs(gaps), gaps**2))
        return Errors(absolute / self.total, np.sqrt(squared / self.total))

    def correlation(self) -> float:
        actual, predicted = (
            values - self.weights @ values / self.total
            for values in (self.actual, self.answers[:, 0])
        )
        if self.total and not (np.ptp(actual) and np.ptp(predicted)):
            return 0.0
        spreads = np.sqrt(self.weights @ actual**2) * np.sqrt(self.weights @ predicted**2)
        return self.weights @ (actual * predicted) / spreads

    def confusion(self) -> np.ndarray:
        """(actual, predicted)"""
        counts = np.zeros((len(self.classes), len(self.classes)))
        np.add.at(counts, (self.actual.astype(int), self.answers.argmax(axis=1)), self.weights)
        return counts

    def class_rates(self, confusion: np.ndarray) -> ClassRates:
        hits, actual, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
        others, false_alarms = (_without_each(counts) for counts in (actual, confusion))
        precision, recall = hits / predicted, hits / actual
        f_measure = np.where(
            precision + recall == 0, 0, 2 * precision * recall / (precision + recall)
        )
        margins = actual * others * predicted * _without_each(predicted)
        covariance = hits * (others - false_alarms) - false_alarms * (actual - hits)
        matthews = np.where(margins > 0, covariance / np.sqrt(margins), np.nan)
        # Weka's curves count a row of unknown class as a negative.
        every_actual, answers, weights = self._every_row
        areas = [_areas(every_actual == k, chances, weights) for k, chances in enumerate(answers.T)]
        return ClassRates(
            recall,
            false_alarms / others,
            precision,
            recall,
            f_measure,
            matthews,
            *np.transpose(areas),
        )


def kappa(confusion: np.ndarray) -> float:
    total = confusion.sum()
    chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / total**2
    return (np.trace(confusion) / total - chance) / (1 - chance) if chance < 1 else 1.0


def weighted_average(rates: np.ndarray, confusion: np.ndarray) -> float:
    """Over the classes that occur."""
    counts = confusion.sum(axis=1)
    return sum(rates[counts > 0] * counts[counts > 0]) / counts.sum()


def _without_each(counts: np.ndarray) -> np.ndarray:
    """For each class, the sum of the others' counts; of a matrix, those in its column."""
    return np.where(np.eye(len(counts)), 0, counts.reshape(len(counts), -1)).sum(axis=0)


def _areas(
    is_positive: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Under the ROC and precision-recall curves. Rows with equal chances make one step."""
    step = np.unique(-chances, return_inverse=True)[1]
    positives, negatives = (np.bincount(step, weights * x) for x in (is_positive, ~is_positive))
    found, raised = positives.cumsum(), (positives + negatives).cumsum()
    roc = negatives @ (found - positives / 2) / (positives.sum() * negatives.sum())
    return roc, positives @ np.nan_to_num(found / raised) / positives.sum()
