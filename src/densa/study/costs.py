"""Move a classifier's threshold so that it misses fewer of one class, and count the price."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.model.model import Model, Threshold
from densa.scoring.thresholds import Alarms, count_alarms, cut_for_cost, cut_for_recall
from densa.study.labels import classes_of, find_class, number_labels


@dataclass(frozen=True)
class CostlyMiss:
    """Catch `min_recall` of the class `positive`, or count a miss as `miss_cost` false alarms."""

    positive: str
    min_recall: float | None = None
    miss_cost: float | None = None

    def __post_init__(self) -> None:
        if (self.min_recall is None) == (self.miss_cost is None):
            raise DensaError("--positive needs one of --min-recall and --miss-cost.")
        if self.min_recall is not None and not 0 < self.min_recall <= 1:
            raise DensaError(
                f"--min-recall is a share above 0 and at most 1, such as 0.98, "
                f"not {self.min_recall:g}."
            )
        if self.miss_cost is not None and not 0 < self.miss_cost < math.inf:
            raise DensaError(f"--miss-cost must be above 0, such as 10, not {self.miss_cost:g}.")


@dataclass(frozen=True)
class Tradeoff:
    """On the validation rows: the likeliest class (`before`) against the threshold (`after`)."""

    positive: Any
    cut: float
    before: Alarms
    after: Alarms

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def set_threshold(
    model: Model, goal: CostlyMiss, probabilities: np.ndarray, y: np.ndarray
) -> tuple[Model, Tradeoff]:
    """Choose from `probabilities` that were given by members that did not train on those rows."""
    classes = classes_of(model)
    positive = find_class(goal.positive, classes, "--positive")
    is_positive = number_labels(y.tolist(), classes)[0] == positive
    if not is_positive.any():
        raise DensaError(
            f'no validation row is "{classes[positive]}", so no threshold can be chosen. '
            "Add rows of that class, or leave out --positive."
        )
    if goal.min_recall is not None:
        cut = cut_for_recall(is_positive, probabilities[:, positive], goal.min_recall)
    else:
        cut = cut_for_cost(is_positive, probabilities[:, positive], goal.miss_cost or 1)
    cautious = replace(model, threshold=Threshold(positive, cut))
    before, after = (
        count_alarms(is_positive, rule.decide(probabilities) == positive)
        for rule in (model, cautious)
    )
    return cautious, Tradeoff(classes[positive], cut, before, after)
