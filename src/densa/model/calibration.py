"""Make probabilities as sure as they deserve to be, going by rows that a member never saw."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from densa.model.model import answers_from
from densa.scoring.metrics import surprises

_COLDEST, _HOTTEST = 0.25, 3.0
# Few rows can be all right by luck, which must not make the model certain. So the temperature's
# logarithm has a normal prior about 0 with this deviation, which many rows outweigh.
_PRIOR_DEVIATION = 0.2


def fit_temperature(
    sums: np.ndarray, output: str, classes: np.ndarray, weights: np.ndarray | None
) -> float:
    """The divisor of the output sums that gives the least log-loss, with the prior's penalty."""

    def loss(log_temperature: float) -> float:
        chances = answers_from(sums, output, math.exp(log_temperature))
        penalty = (log_temperature / _PRIOR_DEVIATION) ** 2 / 2 / len(classes)
        return float(np.average(surprises(classes, chances), weights=weights)) + penalty

    bounds = math.log(_COLDEST), math.log(_HOTTEST)
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x)
