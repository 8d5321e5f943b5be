"""Where to cut a probability when a missed positive costs more than a false alarm.

A row is called positive when its probability is at or above the cut.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Alarms:
    """What a rule does with the positive class."""

    caught: int
    missed: int
    false_alarms: int


def count_alarms(is_positive: np.ndarray, called: np.ndarray) -> Alarms:
    return Alarms(
        caught=int(np.sum(is_positive & called)),
        missed=int(np.sum(is_positive & ~called)),
        false_alarms=int(np.sum(~is_positive & called)),
    )


def cut_for_recall(is_positive: np.ndarray, probability: np.ndarray, recall: float) -> float:
    """The cut with the fewest false alarms that catches at least this share of the positives."""
    cuts, caught, false_alarms = _every_cut(is_positive, probability)
    fewest = false_alarms[caught / caught[-1] >= recall].min()
    return float(cuts[false_alarms == fewest][-1])


def cut_for_cost(is_positive: np.ndarray, probability: np.ndarray, miss_cost: float) -> float:
    """The cheapest cut, when a miss costs `miss_cost` and a false alarm costs 1."""
    cuts, caught, false_alarms = _every_cut(is_positive, probability)
    cost = miss_cost * (caught[-1] - caught) + false_alarms
    return float(cuts[cost == cost.min()][-1])


def _every_cut(
    is_positive: np.ndarray, probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts from high to low, with the positives and the negatives at or above each.

    Each lies halfway to the next lower probability, which leaves new rows a margin.
    """
    levels, level_of_row = np.unique(-probability.astype(np.float64), return_inverse=True)
    caught = np.bincount(level_of_row, weights=is_positive).cumsum()
    false_alarms = np.bincount(level_of_row, weights=~is_positive).cumsum()
    descending = np.append(-levels, 0.0)
    return (descending[:-1] + descending[1:]) / 2, caught, false_alarms
