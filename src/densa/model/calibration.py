"""Make probabilities as sure as they deserve to be, going by rows that a member never saw."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from densa.model.model import answers_from
from densa.scoring.metrics import surprises

# Few rows can be all right by luck, which must not make the model certain.
_COLDEST, _HOTTEST = 0.25, 3.0


def fit_temperature(
    sums: np.ndarray, output: str, classes: np.ndarray, weights: np.ndarray | None
) -> float:
    """The divisor of the output sums that gives the least log-loss."""

    def loss(log_temperature: float) -> float:
        chances = answers_from(sums, output, math.exp(log_temperature))
        return float(np.average(surprises(classes, chances), weights=weights))

    bounds = math.log(_COLDEST), math.log(_HOTTEST)
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x)
