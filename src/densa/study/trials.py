"""One trial of a search: train a recipe, and measure it on rows that it did not learn from."""

import math
import threading
import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from densa.model.fitting import Fit, fit_prepared, settle
from densa.model.model import Model
from densa.model.preparing import Prepared
from densa.model.recipe import Recipe
from densa.model.verdicts import Diverged
from densa.study.json_values import plain
from densa.study.measures import answers_for, headline_score, mean_loss
from densa.study.problem import Problem
from densa.study.tasks import Halt
from densa.study.training import Controls, match_classes, prepare_problem
from densa.training.stopping import DIVERGED


@dataclass(frozen=True)
class Trial:
    """A trial with a `failure` has no figures."""

    recipe: Recipe
    seconds: float
    parameters: int | None = None
    epochs: int | None = None
    training_loss: float = math.nan
    validation_loss: float = math.nan
    test_score: float | None = None
    failure: str | None = None

    @classmethod
    def restored(cls, kept: dict[str, Any]) -> Self:
        """From `asdict`, by way of JSON."""
        settings = kept["recipe"] | {"hidden": tuple(kept["recipe"]["hidden"])}
        return replace(cls(**kept), recipe=Recipe(**settings))

    def to_dict(self) -> dict[str, Any]:
        figures = asdict(self)
        settings = figures.pop("recipe")
        renamed = {"recipe": settings.pop("name"), "max_epochs": settings.pop("epochs")}
        return plain(renamed | settings | figures)


class Bench:
    """What the trials of a search share. Each process encodes the table once, not once a trial.

    A trial is judged by its `loss` on the `problem`'s own test rows or, with none, on those that
    its members held out. Any `test` rows are scored too.
    """

    def __init__(
        self, problem: Problem, test: pl.DataFrame | None, controls: Controls, loss: str
    ) -> None:
        self.problem, self.test, self.controls, self.loss = problem, test, controls, loss
        self._prepared: dict[tuple[str, int | None], Prepared] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, (self.problem, self.test, self.controls, self.loss)

    def prepared_for(self, recipe: Recipe) -> Prepared:
        key = recipe.name, recipe.members
        with self._lock:
            if key not in self._prepared:
                self._prepared[key] = prepare_problem(self.problem, recipe, self.controls)
            return self._prepared[key]

    def settled(self, recipe: Recipe) -> Recipe:
        """The recipe with nothing left open. One that cannot be trained is refused."""
        return settle(self.prepared_for(recipe), recipe, n_jobs=1)


def run_trial(recipe: Recipe, bench: Bench, halt: Halt) -> Trial:
    prepared, started = bench.prepared_for(recipe), time.perf_counter()
    try:
        fit = fit_prepared(prepared, recipe, bench.controls.time_limit, 1, halt)
    except Diverged:
        return Trial(bench.settled(recipe), time.perf_counter() - started, failure=DIVERGED)
    if fit.interrupted:
        raise KeyboardInterrupt
    model, seconds = fit.model, time.perf_counter() - started
    if any(history.reason == DIVERGED for history in model.histories):
        return Trial(model.recipe, seconds, failure=DIVERGED)
    tested = None if bench.test is None else _test_score(model, bench.test, bench.problem.target)
    return Trial(
        model.recipe, seconds, model.parameters, model.epochs, *_losses(fit, bench), tested
    )


def _losses(fit: Fit, bench: Bench) -> tuple[float, float]:
    """On the rows that were learned from, and on those that judge."""
    model, problem = fit.model, bench.problem
    y, answers = problem.training[problem.target].to_numpy(), answers_for(model, problem.training)
    measure = partial(
        mean_loss, model, bench.loss, class_weight=match_classes(problem, bench.controls)
    )
    if problem.test is None:
        validation_loss = measure(fit.held_predictions, y[fit.held_rows])
    else:
        held = problem.test[problem.target].to_numpy()
        validation_loss = measure(answers_for(model, problem.test), held)
    # A lone network never learned from the rows that it held out.
    learned = np.delete(np.arange(len(y)), fit.held_rows if fit.rows_trained < len(y) else [])
    learned = learned if len(learned) else fit.held_rows
    return measure(answers[learned], y[learned]), validation_loss


def _test_score(model: Model, test: pl.DataFrame, target: str) -> float:
    return headline_score(model, answers_for(model, test), test[target].to_numpy())
