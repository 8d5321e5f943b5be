"""Where to cut a probability when a missed positive costs more than a false alarm.

A row is predicted positive when its probability is at or above the cut.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.findings import Finding
from densa.model.classification import Classification, Threshold, find_class, number_labels
from densa.model.head import Head
from densa.model.recipe import ThresholdGoal
from densa.wording import setting

Weights = np.ndarray | float
SET_BY_HAND = Finding(
    "threshold_set", "note", "its threshold was changed after training, and after any test."
)


@dataclass(frozen=True)
class Alarms:
    """What a rule does with the positive class, in rows. Any weights have a mean of 1."""

    caught: int
    missed: int
    false_alarms: int


@dataclass(frozen=True)
class Tradeoff:
    """On the validation rows: the likeliest class (`before`) against the threshold (`after`)."""

    positive: Any
    cut: float
    before: Alarms
    after: Alarms


def with_threshold(
    head: Head, goal: ThresholdGoal, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[Head, Tradeoff | None]:
    """Choose from `probabilities` that were given by members that did not train on those rows."""
    assert isinstance(head, Classification), "a fit refuses a goal for any other head"
    classes = head.labels
    positive = find_class(goal.positive, classes, setting("positive"))
    head = replace(head, named_positive=positive)
    if goal.min_recall is None and goal.miss_cost is None:
        return head, None
    is_positive = number_labels(y.tolist(), classes)[0] == positive
    if not is_positive.any():
        raise DensaError(
            f'no validation row is "{classes[positive]}", so no threshold can be chosen. '
            f"Add rows of that class, or leave out {setting('positive')}."
        )
    probability, weights = probabilities[:, positive], weights / weights.mean()
    cut = best_cut(is_positive, probability, goal, weights)
    moved = replace(head, threshold=Threshold(positive, cut))
    before, after = (
        count_alarms(is_positive, rule.decide(probabilities) == positive, weights)
        for rule in (head, moved)
    )
    return moved, Tradeoff(classes[positive], cut, before, after)


def count_alarms(is_positive: np.ndarray, predicted: np.ndarray, weights: Weights = 1.0) -> Alarms:
    cases = is_positive & predicted, is_positive & ~predicted, ~is_positive & predicted
    return Alarms(*(round(np.sum(weights * rows)) for rows in cases))


def best_cut(
    is_positive: np.ndarray, probability: np.ndarray, goal: ThresholdGoal, weights: Weights = 1.0
) -> float:
    """The cheapest, where a false alarm costs 1, among those that catch any `min_recall`."""
    cuts, caught, false_alarms = every_cut(is_positive, probability, weights)
    cost = (goal.miss_cost or 0) * (caught[-1] - caught) + false_alarms
    cost[caught / caught[-1] < (goal.min_recall or 0)] = np.inf
    return float(cuts[cost == cost.min()][-1])


def every_cut(
    is_positive: np.ndarray, probability: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts from high to low, with the positives and the negatives at or above each.

    Each lies halfway to the next lower probability, which leaves new rows a margin.
    """
    levels, level_of_row = np.unique(-probability.astype(np.float64), return_inverse=True)
    caught = np.bincount(level_of_row, weights * is_positive).cumsum()
    false_alarms = np.bincount(level_of_row, weights * ~is_positive).cumsum()
    descending = np.append(-levels, 0.0)
    return (descending[:-1] + descending[1:]) / 2, caught, false_alarms
