"""Fit one model to one fold, and score and time it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from threadpoolctl import ThreadpoolController

from densa.encoding.encoder import learn_encoder
from densa.model.recipe import Recipe
from densa.model.validation import Split
from densa.study.measures import rmse
from densa.study.problem import Problem, part_of
from densa.study.rivals import matrix_of
from densa.study.training import Controls, fit_problem

# The training score is taken on at most this many rows.
_ENOUGH_ROWS = 2_000

Predictor = Callable[[pl.DataFrame], np.ndarray]


class Outcome(NamedTuple):
    score: float
    training_score: float
    seconds: float
    predict_seconds: float


def network_on_fold(
    problem: Problem, fold: Split, recipe: Recipe, controls: Controls, seed: int
) -> Outcome:
    seeded = replace(problem, split=replace(problem.split, seed=seed))
    return _contest(part_of(seeded, *fold), partial(_fit_network, recipe, controls))


def rival_on_fold(problem: Problem, fold: Split, rival: Any) -> Outcome | str:
    """The outcome, or why there is none."""
    try:
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return _contest(part_of(problem, *fold), partial(_fit_rival, clone(rival)))
    except ValueError as error:
        return f"it could not be fitted: {str(error).splitlines()[0]}"


def _fit_network(recipe: Recipe, controls: Controls, part: Problem) -> Predictor:
    fit = fit_problem(part, recipe, controls)
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit.model.predict


def _fit_rival(rival: Any, part: Problem) -> Predictor:
    encode: Predictor = _no_inputs
    if not isinstance(rival, DummyClassifier | DummyRegressor):
        encoder = learn_encoder(part.training, scaling="standard", columns=part.columns)
        encode = partial(matrix_of, encoder)
    y = part.training[part.target].to_numpy()
    if not _classifies(part):
        rival.fit(encode(part.training), y)
        return lambda frame: rival.predict(encode(frame))
    # Numbered, as scikit-learn would take labels such as 0.5 for amounts.
    labels, numbers = np.unique(y, return_inverse=True)
    rival.fit(encode(part.training), numbers)
    return lambda frame: labels[rival.predict(encode(frame))]


def _no_inputs(frame: pl.DataFrame) -> np.ndarray:
    return np.empty((frame.height, 0))


def _contest(part: Problem, fit: Callable[[Problem], Predictor]) -> Outcome:
    assert part.test is not None
    started = time.perf_counter()
    predict = fit(part)
    fitted = time.perf_counter()
    predictions = predict(part.test)
    predicted = time.perf_counter()
    seen = part.training.sample(min(_ENOUGH_ROWS, part.training.height), seed=0)
    return Outcome(
        _score(part, predictions, part.test),
        _score(part, predict(seen), seen),
        fitted - started,
        predicted - fitted,
    )


def _score(part: Problem, predictions: np.ndarray, rows: pl.DataFrame) -> float:
    y = rows[part.target].to_numpy()
    return float(np.mean(predictions == y)) if _classifies(part) else rmse(predictions, y)


def _classifies(problem: Problem) -> bool:
    return problem.task == "classification"


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
