"""Scores of more rows than memory holds, added up a block at a time."""

import math
from collections.abc import Iterable

import numpy as np

from densa.scoring.metrics import (
    LEAST_PROBABILITY,
    ClassificationScores,
    RegressionScores,
    score_confusion,
    surprises,
)

_BINS_IN_ALL, _MOST_BINS = 1 << 22, 1 << 16
_WIDEST_ODDS = -math.log(LEAST_PROBABILITY)


class ClassPool:
    """All is exact but the ROC AUC, for which rows in one narrow bin of log-odds count as ties."""

    def __init__(self, classes: int) -> None:
        self.confusion = np.zeros((classes, classes), np.int64)
        self._surprise = 0.0
        # For each class, how the other rows and its own spread over its probability.
        self._bins = np.zeros((classes, 2, min(_BINS_IN_ALL // classes, _MOST_BINS)), np.int64)

    def add(self, actual: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        """`probabilities` may gain columns of zeros, for labels that the model never saw."""
        if new := probabilities.shape[1] - len(self.confusion):
            self.confusion = np.pad(self.confusion, (0, new))
        np.add.at(self.confusion, (actual, predicted), 1)
        self._surprise += float(surprises(actual, probabilities).sum(dtype=np.float64))
        count = self._bins.shape[2]
        for k, bins in enumerate(self._bins):
            chance = np.clip(probabilities[:, k], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            odds = np.clip(np.log(chance / (1 - chance)) / _WIDEST_ODDS, -1, 1)
            place = (odds + 1) / 2 * (count - 1)
            np.add.at(bins.reshape(-1), (actual == k) * count + place.round().astype(int), 1)

    def scores(self) -> ClassificationScores:
        counts = self.confusion.sum(axis=1)
        areas = np.full(len(counts), 0.5)
        for k, (others, own) in enumerate(self._bins):
            if own.any() and others.any():
                areas[k] = (own / own.sum()) @ (others.cumsum() - others / 2) / others.sum()
        roc_auc = float(areas @ counts / counts.sum())
        return score_confusion(self.confusion, self._surprise / counts.sum(), roc_auc)


def pool_numbers(blocks: Iterable[RegressionScores], spread: float = 0.0) -> RegressionScores:
    """`spread` is the standard deviation of all the targets, which R² needs."""
    parts = list(blocks)
    rows = sum(part.rows for part in parts)
    rmse = math.hypot(*(part.rmse * math.sqrt(part.rows / rows) for part in parts))
    mae = sum(part.mae * (part.rows / rows) for part in parts)
    return RegressionScores(rows, rmse, mae, 1 - (rmse / spread) ** 2 if spread else math.nan)
