"""A model's result in the measure that its user chose, and whether it clearly beats a guess."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from densa.analysis.scoring import Metric
from densa.model.classification import Classification, number_labels
from densa.model.head import Head, Scored
from densa.model.metrics import ClassificationScores, beats_chance, wilson_interval
from densa.model.thresholds import Alarms


@dataclass(frozen=True)
class Headline:
    """`baseline` is the `measure` for the best constant. `guess` is that constant, if a class.

    Cost and recall are of the class `positive`. Their `guess` is whether to call every row that,
    and `goal` is what a miss costs or the recall that was asked for.
    """

    measure: str
    value: float
    baseline: float
    beats_guess: bool
    guess: Any = None
    positive: Any = None
    goal: float | None = None
    alarms: Alarms | None = None


def headline_of(
    scored: Scored, head: Head, settings: Mapping[str, Any], metric: Metric | None = None
) -> Headline | None:
    """`settings` are an estimator's. None if they and the `metric` leave the usual measure."""
    scores, weights = scored.scores, settings.get("class_weight")
    if not isinstance(head, Classification):
        return _of_amounts(scored, metric.name) if metric and metric.name != head.metric else None
    assert isinstance(scores, ClassificationScores)
    if np.count_nonzero(counts := scores.confusion.sum(axis=1)) < 2:
        return None
    if head.threshold and counts[head.threshold.positive]:
        return _of_threshold(scores.confusion, scored.classes, head.threshold.positive, settings)
    if metric and metric.name not in ("accuracy", "balanced_accuracy"):
        return _of_classes(scored, metric)
    if isinstance(weights, Mapping) and not (metric and metric.name == "balanced_accuracy"):
        shares = counts * _by_class(weights, scored.classes)
        return _of_recalls("weighted_accuracy", scored, shares) if shares.any() else None
    if weights == "balanced" or (metric and metric.name == "balanced_accuracy"):
        return _of_recalls("balanced_accuracy", scored, np.sign(counts))
    return None


def _by_class(weights: Mapping[Any, float], classes: Sequence[Any]) -> np.ndarray:
    places, known = number_labels(list(weights), classes)
    by_class = np.ones(len(known))
    by_class[places] = list(weights.values())
    return by_class[: len(classes)]


def _of_amounts(scored: Scored, name: str) -> Headline:
    value, baseline = getattr(scored.scores, name), getattr(scored.baseline, name)
    return Headline(name, value, baseline, value < baseline)


def _of_classes(scored: Scored, metric: Metric) -> Headline:
    scores, classes = scored.scores, scored.classes
    assert isinstance(scores, ClassificationScores)
    counts = scores.confusion.sum(axis=1)
    if metric.name == "roc_auc":
        return Headline(metric.name, scores.roc_auc, 0.5, beats_chance(scores.roc_auc, counts))
    if metric.name == "log_loss":
        return _of_amounts(scored, metric.name)
    guess = counts.argmax() if metric.positive is None else classes.index(metric.positive)
    constant = np.zeros_like(scores.confusion)
    constant[:, guess] = counts
    value, baseline = (metric.of_confusion(own, classes) for own in (scores.confusion, constant))
    return Headline(metric.name, value, baseline, value > baseline, classes[guess], metric.positive)


def _of_recalls(name: str, scored: Scored, shares: np.ndarray) -> Headline:
    assert isinstance(scored.scores, ClassificationScores)
    shares = shares / shares.sum()
    value, low = _mean_recall(scored.scores.confusion, shares)
    best = float(shares.max())
    return Headline(name, value, best, low > best, scored.classes[shares.argmax()])


def _of_threshold(
    confusion: np.ndarray, classes: Sequence[Any], k: int, settings: Mapping[str, Any]
) -> Headline:
    caught, positives = int(confusion[k, k]), int(confusion[k].sum())
    negatives = int(confusion.sum()) - positives
    alarms = Alarms(caught, positives - caught, int(confusion[:, k].sum()) - caught)
    two_way = np.array(
        [[caught, alarms.missed], [alarms.false_alarms, negatives - alarms.false_alarms]]
    )
    if (miss_cost := settings.get("miss_cost")) is None:
        is_clear = _mean_recall(two_way, np.array([0.5, 0.5]))[1] > 0.5
        goal = settings.get("min_recall")
        return Headline("recall", caught / positives, 1.0, is_clear, True, classes[k], goal, alarms)
    # The cost of calling no row positive, and of calling every row so.
    stakes = np.array([float(miss_cost) * positives, negatives])
    cost = float(miss_cost) * alarms.missed + alarms.false_alarms
    highest = stakes.sum() * (1 - _mean_recall(two_way, stakes / stakes.sum())[1])
    least, calls_all = float(stakes.min()), bool(stakes.argmin())
    is_clear = bool(highest < least)
    return Headline("cost", cost, least, is_clear, calls_all, classes[k], float(miss_cost), alarms)


def _mean_recall(confusion: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """The classes' recalls weighted by `shares`, and the low end of its 95% interval.

    That end combines the classes' Wilson intervals, by Newcombe's method of squaring and adding.
    """
    present = np.flatnonzero(shares)
    counts = confusion.sum(axis=1)[present]
    recalls = confusion.diagonal()[present] / counts
    lows = [wilson_interval(*pair)[0] for pair in zip(recalls, counts, strict=True)]
    mean = float(shares[present] @ recalls)
    return mean, mean - math.hypot(*(shares[present] * (recalls - lows)))
