"""Try many recipes, choose one on validation rows, and test that one."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.wording import counted
from densa.errors import DensaError
from densa.files.checkpoints import Checkpoint
from densa.model.model import Model
from densa.model.recipe import Recipe
from densa.model.validation import member_splits
from densa.model.verdicts import Diverged
from densa.notebook import ShowsItself
from densa.study.grids import axes_of
from densa.study.json_values import plain
from densa.study.measures import answers_for, headline_score, mean_loss, metric_for
from densa.study.problem import Problem, part_of
from densa.study.tasks import Halt, OnDone, run_tasks
from densa.study.training import Controls, Training, fit_problem, match_classes, train_and_test
from densa.training.stopping import DIVERGED

if TYPE_CHECKING:
    from densa.estimators.tabular import TabularClassifier, TabularRegressor


@dataclass(frozen=True)
class Trial:
    """A trial with a `failure` has no figures, and in its recipe only what the user gave."""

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
        layers = kept["recipe"]["hidden"]
        settings = kept["recipe"] | {"hidden": None if layers is None else tuple(layers)}
        return cls(**kept | {"recipe": Recipe(**settings)})

    def to_dict(self) -> dict[str, Any]:
        figures = asdict(self)
        settings = figures.pop("recipe")
        renamed = {"recipe": settings.pop("name"), "max_epochs": settings.pop("epochs")}
        return plain(renamed | settings | figures)


@dataclass(frozen=True)
class Search(ShowsItself):
    """`trials` are ranked by their validation `loss`; `metric` is that of their test scores.

    `axes` are the recipes' fields that vary, and `training` is the winner's.
    """

    trials: tuple[Trial, ...]
    axes: tuple[str, ...]
    loss: str
    metric: str
    seconds: float
    training: Training

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def model(self) -> "TabularClassifier | TabularRegressor":
        """The winner as an estimator. Only this loads scikit-learn."""
        from densa.estimators.tabular import wrap_model

        return wrap_model(self.training.model)

    def to_dict(self) -> dict[str, Any]:
        return {
            "trials": [trial.to_dict() for trial in self.trials],
            "best": self.best.to_dict(),
            "loss": self.loss,
            "metric": self.metric,
            "seconds": self.seconds,
            "test": None,
            self.training.scored_on: self.training.evaluation.to_dict(),
        }

    def __repr__(self) -> str:
        winner = [f"{axis}={getattr(self.best.recipe, axis)!r}" for axis in self.axes]
        winner.append(f"validation {self.loss} {self.best.validation_loss:.4g}")
        return f"<Search of {counted(len(self.trials), 'trial')}, best: {', '.join(winner)}>"


class _Shared(NamedTuple):
    """What every trial needs. A trial is judged on the `lesson`'s own test rows or, with none,
    on those that its members held out. `test` is for `score_all`."""

    lesson: Problem
    test: pl.DataFrame | None
    controls: Controls
    loss: str


def search_recipes(
    problem: Problem,
    recipes: Sequence[Recipe],
    controls: Controls,
    score_all: bool = False,
    on_done: OnDone | None = None,
    checkpoint: Checkpoint | None = None,
) -> Search:
    """Trials keep no weights. The winner is trained once more, just as `train` would."""
    if score_all and problem.test is None:
        raise DensaError("--score-all needs test rows. Raise --test-size above 0, or give --test.")
    started, axes, loss = time.perf_counter(), axes_of(recipes), _common_loss(problem, recipes)
    match_classes(problem, controls)
    # Networks validate on the same rows only if there are equally many of them.
    lesson = (
        _with_rows_to_judge(problem)
        if {"name", "members"} & set(axes)
        else replace(problem, test=None)
    )
    shared = _Shared(lesson, problem.test if score_all else None, replace(controls, n_jobs=1), loss)
    trials = _run_trials(recipes, shared, controls.n_jobs, on_done, checkpoint)
    trials.sort(key=lambda trial: math.inf if trial.failure else trial.validation_loss)
    if trials[0].failure:
        raise Diverged("training diverged in every trial. Try lower learning rates.")
    training = train_and_test(problem, trials[0].recipe, controls)
    if training.interrupted:
        raise KeyboardInterrupt
    seconds = time.perf_counter() - started
    return Search(tuple(trials), axes, loss, metric_for(problem.task), seconds, training)


def _common_loss(problem: Problem, recipes: Sequence[Recipe]) -> str:
    if problem.task == "regression":
        return "RMSE"
    return "squared error" if all(r.loss == "squared" for r in recipes) else "log-loss"


def _with_rows_to_judge(problem: Problem) -> Problem:
    (split,) = member_splits(
        problem.training[problem.target].to_numpy(),
        1,
        np.random.default_rng(problem.split.seed),
        classes=problem.task == "classification",
        groups=problem.groups,
        in_time_order=problem.split.time is not None,
    )
    return part_of(problem, *split)


def _run_trials(
    recipes: Sequence[Recipe],
    shared: _Shared,
    n_jobs: int | None,
    on_done: OnDone | None,
    checkpoint: Checkpoint | None,
) -> list[Trial]:
    """In the recipes' order. Those that the checkpoint holds are not run again."""
    numbers = range(len(recipes))
    kept = {n: checkpoint.read(f"trial-{n}") for n in numbers} if checkpoint else {}
    trials = {n: Trial.restored(part) for n, part in kept.items() if part}
    waiting = [n for n in numbers if n not in trials]

    def finish(place: int, trial: Trial) -> None:
        trials[waiting[place]] = trial
        if checkpoint:
            checkpoint.keep(f"trial-{waiting[place]}", asdict(trial))
        if on_done:
            on_done(len(trials), len(recipes))

    if on_done:
        on_done(len(trials), len(recipes))
    run_tasks([partial(_run_trial, recipes[n]) for n in waiting], shared, n_jobs, finish)
    return [trials[n] for n in numbers]


def _run_trial(recipe: Recipe, shared: _Shared, halt: Halt) -> Trial:
    (lesson, test, controls, loss), started = shared, time.perf_counter()
    try:
        fit = fit_problem(lesson, recipe, controls, halt)
    except Diverged:
        return Trial(recipe, time.perf_counter() - started, failure=DIVERGED)
    if fit.interrupted:
        raise KeyboardInterrupt
    model, seconds = fit.model, time.perf_counter() - started
    if any(history.reason == DIVERGED for history in model.histories):
        return Trial(recipe, seconds, failure=DIVERGED)

    y, answers = lesson.training[lesson.target].to_numpy(), answers_for(model, lesson.training)
    measure = partial(mean_loss, model, loss, class_weight=match_classes(lesson, controls))
    if lesson.test is None:
        validation_loss = measure(fit.held_predictions, y[fit.held_rows])
    else:
        held = lesson.test[lesson.target].to_numpy()
        validation_loss = measure(answers_for(model, lesson.test), held)
    # A lone network never learned from the rows that it held out.
    learned = np.delete(np.arange(len(y)), fit.held_rows if fit.rows_trained < len(y) else [])
    learned = learned if len(learned) else fit.held_rows
    return Trial(
        model.recipe,
        seconds,
        model.parameters,
        model.epochs,
        measure(answers[learned], y[learned]),
        validation_loss,
        None if test is None else _test_score(model, test, lesson.target),
    )


def _test_score(model: Model, test: pl.DataFrame, target: str) -> float:
    return headline_score(model, answers_for(model, test), test[target].to_numpy())
