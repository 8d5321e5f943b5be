"""Try many recipes, choose one on validation rows, and test that one."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from densa.errors import DensaError
from densa.files.checkpoints import Checkpoint
from densa.model.recipe import Recipe
from densa.model.validation import member_splits
from densa.model.verdicts import Diverged
from densa.notebook import ShowsItself
from densa.study.grids import axes_of
from densa.study.measures import metric_for
from densa.study.problem import Problem, part_of
from densa.study.tasks import OnDone, run_tasks
from densa.study.training import Controls, Training, match_classes, train_and_test
from densa.study.trials import Bench, Trial, run_trial
from densa.wording import counted

if TYPE_CHECKING:
    from densa.estimators.tabular import TabularClassifier, TabularRegressor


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
    unlike = {"name", "members"} & set(axes)
    lesson = _with_rows_to_judge(problem) if unlike else replace(problem, test=None)
    bench = Bench(lesson, problem.test if score_all else None, controls, loss)
    with warnings.catch_warnings(action="ignore"):  # The winner's own fit will give them.
        for recipe in recipes:
            bench.settled(recipe)
    trials = _run_trials(recipes, bench, on_done, checkpoint)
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
    bench: Bench,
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
    tasks = [partial(run_trial, recipes[n]) for n in waiting]
    run_tasks(tasks, bench, bench.controls.n_jobs, finish)
    return [trials[n] for n in numbers]
