"""How good predictions are, as plain records. Classes are numbered from 0."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import metrics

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
    rows, classes = probabilities.shape
    labels = np.arange(classes)
    with warnings.catch_warnings(action="ignore"):  # about the figures that come back as NaN
        confusion = metrics.confusion_matrix(actual, predicted, labels=labels)
        kappa = metrics.cohen_kappa_score(actual, predicted)
        precision, recall, f1, counts = metrics.precision_recall_fscore_support(
            actual, predicted, labels=labels, zero_division=0
        )
    accuracy = float(np.mean(actual == predicted))
    chance_of_truth = np.maximum(probabilities[np.arange(rows), actual], LEAST_PROBABILITY)
    return ClassificationScores(
        rows=rows,
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, rows),
        log_loss=float(-np.log(chance_of_truth).mean(dtype=np.float64)),
        kappa=float(kappa),
        roc_auc=_weighted_roc_auc(actual, probabilities),
        precision_weighted=float(precision @ counts / rows),
        recall_weighted=float(recall @ counts / rows),
        f1_weighted=float(f1 @ counts / rows),
        per_class=tuple(
            ClassScore(float(precision[k]), float(recall[k]), float(f1[k]), int(counts[k]))
            for k in labels
        ),
        confusion=confusion,
    )


def score_numbers(actual: np.ndarray, predicted: np.ndarray) -> RegressionScores:
    # Squares of very large or very small targets would leave the range of a float.
    unit = float(np.abs(actual).max()) or 1.0
    actual, predicted = actual / unit, predicted / unit
    return RegressionScores(
        rows=len(actual),
        rmse=unit * float(metrics.root_mean_squared_error(actual, predicted)),
        mae=unit * float(metrics.mean_absolute_error(actual, predicted)),
        r2=float(metrics.r2_score(actual, predicted)) if np.ptp(actual) else math.nan,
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
    areas = [metrics.roc_auc_score(actual == k, probabilities[:, k]) for k in present]
    return float(np.average(areas, weights=counts))
