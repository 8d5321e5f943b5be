"""Fit one model to one fold, and score and time it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from densa.encoding.encoder import learn_encoder
from densa.model.recipe import Recipe
from densa.model.validation import Split
from densa.study.measures import ClassWeight, rmse, row_weights
from densa.study.problem import Problem, part_of
from densa.study.rivals import matrix_of
from densa.study.tasks import Halt
from densa.study.training import Controls, fit_problem

# The training score is taken on at most this many rows.
_ENOUGH_ROWS = 2_000

Predictor = Callable[[pl.DataFrame], np.ndarray]


class Outcome(NamedTuple):
    score: float
    training_score: float
    seconds: float
    predict_seconds: float


class Contest(NamedTuple):
    """What every fit of a comparison shares. Class weights hold for fitting and for scoring."""

    problem: Problem
    folds: Sequence[Split]
    controls: Controls
    class_weight: ClassWeight


def network_on_fold(recipe: Recipe, seed: int, fold: int, contest: Contest, halt: Halt) -> Outcome:
    def fit(part: Problem) -> Predictor:
        seeded = replace(part, split=replace(part.split, seed=seed))
        fitted = fit_problem(seeded, recipe, contest.controls, halt)
        if fitted.interrupted:
            raise KeyboardInterrupt
        return fitted.model.predict

    return _outcome(contest, fold, fit)


def rival_on_fold(rival: Any, fold: int, contest: Contest, _halt: Halt) -> Outcome | str:
    """The outcome, or why there is none."""
    try:
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return _outcome(contest, fold, partial(_fit_rival, clone(rival), contest.class_weight))
    except ValueError as error:
        return f"it could not be fitted: {str(error).splitlines()[0]}"


def _fit_rival(rival: Any, class_weight: ClassWeight, part: Problem) -> Predictor:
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
    weighs = has_fit_parameter(rival, "sample_weight")
    weights = {"sample_weight": row_weights(y, class_weight)} if weighs else {}
    rival.fit(encode(part.training), numbers, **weights)
    return lambda frame: labels[rival.predict(encode(frame))]


def _no_inputs(frame: pl.DataFrame) -> np.ndarray:
    return np.empty((frame.height, 0))


def _outcome(contest: Contest, fold: int, fit: Callable[[Problem], Predictor]) -> Outcome:
    part = part_of(contest.problem, *contest.folds[fold])
    assert part.test is not None
    started = time.perf_counter()
    predict = fit(part)
    fitted = time.perf_counter()
    predictions = predict(part.test)
    predicted = time.perf_counter()
    seen = part.training.sample(min(_ENOUGH_ROWS, part.training.height), seed=0)
    return Outcome(
        _score(contest, predictions, part.test),
        _score(contest, predict(seen), seen),
        fitted - started,
        predicted - fitted,
    )


def _score(contest: Contest, predictions: np.ndarray, rows: pl.DataFrame) -> float:
    y = rows[contest.problem.target].to_numpy()
    if not _classifies(contest.problem):
        return rmse(predictions, y)
    return float(np.average(predictions == y, weights=row_weights(y, contest.class_weight)))


def _classifies(problem: Problem) -> bool:
    return problem.task == "classification"


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
