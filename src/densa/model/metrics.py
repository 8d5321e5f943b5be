"""How good predictions are, as plain records. Classes are numbered from 0.

The tests hold these to scikit-learn's, whose import would double the time of a small job.
"""

import math
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.io.scratch import Spool
from densa.network.losses import LEAST_PROBABILITY, row_log_losses, row_losses

Z_95 = 1.959964
# Standard deviations that chance passes once in 200 times.
_CLEARLY = 2.576
_BINS_IN_ALL, _MOST_BINS = 1 << 22, 1 << 16
_QUANTILES = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class ClassScore:
    """One class against the rest."""

    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class ClassificationScores:
    """`confusion[actual][predicted]` counts rows. A figure that is undefined is NaN."""

    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    log_loss: float
    kappa: float
    roc_auc: float
    precision_weighted: float
    recall_weighted: float
    f1_weighted: float
    per_class: tuple[ClassScore, ...]
    confusion: np.ndarray


@dataclass(frozen=True)
class RegressionScores:
    """R² is NaN when the target does not vary."""

    rows: int
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class MedianScores(RegressionScores):
    """The error as a percentage of the target, over rows whose target is not 0."""

    median_percentage_error: float


@dataclass(frozen=True)
class CountScores(RegressionScores):
    deviance: float


class ClassificationTotals:
    """Adds up blocks of rows. Of several blocks, the ROC AUC is approximate: rows in one narrow
    bin of log-odds count as ties."""

    def __init__(self, classes: int) -> None:
        self.confusion = np.zeros((classes, classes), np.int64)
        self._log_loss, self._blocks = 0.0, 0
        # For each class, how the other rows and its own spread over its probability.
        self._bins = np.zeros((classes, 2, min(_BINS_IN_ALL // classes, _MOST_BINS)), np.int64)

    def add(self, actual: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        """`probabilities` may gain columns of zeros, for labels that the model never saw."""
        if new := probabilities.shape[1] - len(self.confusion):
            self.confusion = np.pad(self.confusion, (0, new))
        np.add.at(self.confusion, (actual, predicted), 1)
        self._log_loss += float(row_log_losses(actual, probabilities).sum(dtype=np.float64))
        self._blocks += 1
        if self._blocks == 1:
            self._first_block = actual, probabilities
        else:
            self._add_to_bins(actual, probabilities)

    def scores(self) -> ClassificationScores:
        """Call this once."""
        counts, area = self.confusion.sum(axis=1), math.nan
        present, (actual, probabilities) = np.flatnonzero(counts), self._first_block
        if len(present) > 1 and self._blocks == 1:
            area = mean_roc_auc(actual, probabilities)
        elif len(present) > 1:
            self._add_to_bins(actual, probabilities)
            areas = np.full(len(counts), 0.5)
            for k in present[present < len(self._bins)]:
                areas[k] = area_under_roc(*self._bins[k])
            area = float(areas @ counts / counts.sum())
        return _score_confusion(self.confusion, self._log_loss / int(counts.sum()), area)

    def _add_to_bins(self, actual: np.ndarray, probabilities: np.ndarray) -> None:
        count = self._bins.shape[2]
        for k, bins in enumerate(self._bins):
            p = np.clip(probabilities[:, k], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            odds = np.clip(np.log(p / (1 - p)) / -math.log(LEAST_PROBABILITY), -1, 1)
            place = (odds + 1) / 2 * (count - 1)
            np.add.at(bins.reshape(-1), (actual == k) * count + place.round().astype(int), 1)


_Quantiles = tuple[int, np.ndarray]  # how many values there were, and their `_QUANTILES`


class _Block(NamedTuple):
    scores: RegressionScores
    means: tuple[float, float]  # of the targets, and of the exposures
    deviance: float = math.nan
    target_quantiles: _Quantiles = 0, _QUANTILES
    error_quantiles: _Quantiles = 0, _QUANTILES


class RegressionTotals:
    """Adds up blocks of rows. A constant guess can be scored only once they are all known, so the
    targets of all but the first block wait on disk. A median over several blocks is approximate."""

    def __init__(self, loss: str = "squared") -> None:
        self._loss = loss
        self._parts: list[_Block] = []
        self._later_targets = Spool()

    def add(
        self, actual: np.ndarray, predicted: np.ndarray, exposures: np.ndarray | None = None
    ) -> None:
        """A constant guess is multiplied by the `exposures`."""
        targets = actual, np.ones(len(actual)) if exposures is None else exposures
        if self._parts:
            self._later_targets.put(pl.DataFrame(targets, schema=["y", "exposure"], orient="col"))
        else:
            self._first_targets = targets
        self._parts.append(self._block(*targets, predicted))

    def scores_beside(
        self, guess: float | None
    ) -> tuple[RegressionScores, RegressionScores, float]:
        """The scores, those of always giving `guess` or else the best constant, and that guess."""

        def always(value: float, by_exposure: bool = True) -> list[_Block]:
            later = (
                (own["y"].to_numpy(), own["exposure"].to_numpy()) for own in self._later_targets
            )
            return [
                self._block(y, exposures, value * exposures**by_exposure)
                for y, exposures in chain([self._first_targets], later)
            ]

        rows, spread = [part.scores.rows for part in self._parts], 0.0
        mean, exposure = np.average([part.means for part in self._parts], 0, rows).tolist()
        if guess is None:
            quantiles = [part.target_quantiles for part in self._parts]
            guess = _pooled_median(quantiles) if self._loss == "absolute" else mean / exposure
        with self._later_targets:
            if len(self._parts) > 1:
                spread = self._pooled(always(mean, by_exposure=False), 0.0).rmse
            return self._pooled(self._parts, spread), self._pooled(always(guess), spread), guess

    def _block(self, actual: np.ndarray, exposures: np.ndarray, predicted: np.ndarray) -> _Block:
        block = _Block(score_numbers(actual, predicted), (actual.mean(), exposures.mean()))
        if self._loss == "poisson":
            return block._replace(deviance=poisson_deviance(predicted, actual))
        if self._loss == "absolute":
            errors = 100 * np.abs(predicted[actual != 0] / actual[actual != 0] - 1)
            return block._replace(
                target_quantiles=_quantiles(actual), error_quantiles=_quantiles(errors)
            )
        return block

    def _pooled(self, blocks: list[_Block], spread: float) -> RegressionScores:
        parts = [block.scores for block in blocks]
        scores = parts[0] if len(parts) == 1 else _pooled(parts, spread)
        if self._loss == "poisson":
            deviance = np.average([own.deviance for own in blocks], 0, [own.rows for own in parts])
            return CountScores(**vars(scores), deviance=float(deviance))
        if self._loss == "absolute":
            median = _pooled_median([block.error_quantiles for block in blocks])
            return MedianScores(**vars(scores), median_percentage_error=median)
        return scores


def _quantiles(values: np.ndarray) -> _Quantiles:
    return len(values), np.quantile(values, _QUANTILES) if len(values) else _QUANTILES


def _pooled_median(blocks: list[_Quantiles]) -> float:
    counts, quantiles = zip(*blocks, strict=True)
    if not any(counts):
        return math.nan
    weights = np.repeat(counts, len(_QUANTILES))
    return float(np.quantile(np.ravel(quantiles), 0.5, weights=weights, method="inverted_cdf"))


def score_guess(counts: np.ndarray, shares: np.ndarray) -> ClassificationScores:
    """Of giving `shares` as every row's probabilities, where the classes have `counts` rows."""
    confusion = np.zeros((len(counts),) * 2, np.int64)
    confusion[:, shares.argmax()] = counts
    log_loss = float(counts @ -np.log(np.maximum(shares, LEAST_PROBABILITY)) / counts.sum())
    return _score_confusion(confusion, log_loss, 0.5)


def _score_confusion(confusion: np.ndarray, log_loss: float, area: float) -> ClassificationScores:
    right, counts, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows, classes = int(counts.sum()), len(counts)
    # A class that is never predicted has a precision of 0, and one that never occurs a recall of 0.
    precision, recall = right / np.maximum(predicted, 1), right / np.maximum(counts, 1)
    f1 = 2 * right / np.maximum(counts + predicted, 1)
    accuracy, by_chance = float(right.sum() / rows), float((counts / rows) @ (predicted / rows))
    return ClassificationScores(
        rows=rows,
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, rows),
        log_loss=log_loss,
        kappa=(accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan,
        roc_auc=area if np.count_nonzero(counts) > 1 else math.nan,
        precision_weighted=float(precision @ counts / rows),
        recall_weighted=float(recall @ counts / rows),
        f1_weighted=float(f1 @ counts / rows),
        per_class=tuple(
            ClassScore(float(precision[k]), float(recall[k]), float(f1[k]), int(counts[k]))
            for k in range(classes)
        ),
        confusion=confusion,
    )


def score_numbers(actual: np.ndarray, predicted: np.ndarray) -> RegressionScores:
    # Squares of very large or very small targets would leave the range of a float.
    unit = float(np.abs(actual).max()) or 1.0
    actual, errors = actual / unit, predicted / unit - actual / unit
    squared = float(np.mean(errors**2))
    return RegressionScores(
        rows=len(actual),
        rmse=unit * math.sqrt(squared),
        mae=unit * float(np.mean(np.abs(errors))),
        r2=1 - squared / float(actual.var()) if np.ptp(actual) else math.nan,
    )


def _pooled(parts: list[RegressionScores], spread: float) -> RegressionScores:
    """`spread` is the standard deviation of all the targets, which R² needs."""
    rows = sum(part.rows for part in parts)
    rmse = math.hypot(*(part.rmse * math.sqrt(part.rows / rows) for part in parts))
    mae = sum(part.mae * (part.rows / rows) for part in parts)
    return RegressionScores(rows, rmse, mae, 1 - (rmse / spread) ** 2 if spread else math.nan)


def rmse(predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray | None = None) -> float:
    errors = predicted - actual.astype(np.float64)
    unit = np.abs(errors).max() or 1.0  # Squares of extreme errors would overflow.
    return float(unit * np.sqrt(np.average((errors / unit) ** 2, weights=weights)))


def poisson_deviance(
    predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean over rows, which is twice the Poisson loss. It is NaN if a target is negative."""
    expected = np.maximum(predicted, LEAST_PROBABILITY)[:, None]
    losses = row_losses("poisson", "exp", expected, actual[:, None])
    return 2 * float(np.average(losses, weights=weights)) if actual.min() >= 0 else math.nan


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike ±2 standard errors, it holds near 0 and 1."""
    pull = Z_95**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def mean_roc_auc(
    actual: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Of each class against the rest, weighted by its rows. NaN if there is only one class."""
    totals = np.bincount(actual, weights)
    if len(present := np.flatnonzero(totals)) < 2:
        return math.nan
    areas = [roc_auc(actual == k, probabilities[:, k], weights) for k in present]
    return float(np.average(areas, weights=totals[present]))


def roc_auc(is_positive: np.ndarray, score: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half."""
    if weights is not None:
        ranks = np.unique(score, return_inverse=True)[1]
        by_rank = (np.bincount(ranks, weights * rows) for rows in (~is_positive, is_positive))
        return area_under_roc(*by_rank)
    negatives, positives = np.sort(score[~is_positive]), score[is_positive]
    below, up_to = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    return float(np.mean(below + up_to) / 2 / len(negatives))


def area_under_roc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The same from how much each kind of row weighs at each score, in rising order."""
    below = negatives.cumsum() - negatives / 2
    return float(positives @ below / (positives.sum() * negatives.sum()))


def beats_chance(area: float, counts: np.ndarray) -> bool:
    """Whether a ROC AUC, over classes of `counts` rows, is clearly above a random ranking's."""
    counts, rows = counts[counts > 0].astype(np.float64), counts.sum()
    if len(counts) < 2:
        return False
    deviations = np.sqrt((rows + 1) / (12 * counts * (rows - counts)))  # Mann and Whitney's
    return bool(area - 0.5 > _CLEARLY * (deviations @ counts) / rows)
