"""How good predictions are, as plain records. Classes are numbered from 0.

The tests hold these to scikit-learn's, whose import would double the time of a small job.
"""

import math
from dataclasses import dataclass

import numpy as np

Z_95 = 1.959964
# A class given no chance at all costs 34.5 rather than infinity.
LEAST_PROBABILITY = 1e-15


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


def score_classes(
    actual: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray
) -> ClassificationScores:
    """`probabilities` is (rows, classes); `predicted` differs from its argmax under a threshold."""
    confusion = np.zeros((probabilities.shape[1],) * 2, np.int64)
    np.add.at(confusion, (actual, predicted), 1)
    log_loss = float(surprises(actual, probabilities).mean(dtype=np.float64))
    return score_confusion(confusion, log_loss, _weighted_roc_auc(actual, probabilities))


def score_guess(counts: np.ndarray, shares: np.ndarray) -> ClassificationScores:
    """Of giving `shares` as every row's probabilities, where the classes have `counts` rows."""
    confusion = np.zeros((len(counts),) * 2, np.int64)
    confusion[:, shares.argmax()] = counts
    log_loss = float(counts @ -np.log(np.maximum(shares, LEAST_PROBABILITY)) / counts.sum())
    return score_confusion(confusion, log_loss, 0.5)


def surprises(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities[np.arange(len(actual)), actual], LEAST_PROBABILITY))


def score_confusion(confusion: np.ndarray, log_loss: float, roc_auc: float) -> ClassificationScores:
    right, counts, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows, classes = int(counts.sum()), len(counts)
    # A class that is never called has a precision of 0, and one that never occurs a recall of 0.
    precision, recall = right / np.maximum(called, 1), right / np.maximum(counts, 1)
    f1 = 2 * right / np.maximum(counts + called, 1)
    accuracy, by_chance = float(right.sum() / rows), float((counts / rows) @ (called / rows))
    return ClassificationScores(
        rows=rows,
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, rows),
        log_loss=log_loss,
        kappa=(accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan,
        roc_auc=roc_auc if np.count_nonzero(counts) > 1 else math.nan,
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


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike ±2 standard errors, it holds near 0 and 1."""
    pull = Z_95**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def _weighted_roc_auc(actual: np.ndarray, probabilities: np.ndarray) -> float:
    """Each class that occurs against the rest, weighted by its rows."""
    present, counts = np.unique(actual, return_counts=True)
    if len(present) < 2:
        return math.nan
    areas = [_roc_auc(actual == k, probabilities[:, k]) for k in present]
    return float(np.average(areas, weights=counts))


def _roc_auc(is_positive: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half."""
    negatives, positives = np.sort(score[~is_positive]), score[is_positive]
    below, up_to = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    return float(np.mean(below + up_to) / 2 / len(negatives))
