"""Fit a model to a problem and score it on rows that it has not seen."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.model.fitting import Fit, fit_model
from densa.model.model import Model
from densa.model.recipe import Recipe
from densa.notebook import ShowsItself
from densa.study.costs import CostlyMiss, Tradeoff, set_threshold
from densa.study.evaluation import Evaluation, evaluate_model, evaluate_outputs
from densa.study.labels import find_class
from densa.study.problem import Problem


@dataclass(frozen=True)
class Controls:
    """What shapes a fit besides its recipe. Classes are named as the user typed them."""

    time_limit: float | None = None
    n_jobs: int | None = None
    class_weight: str | Mapping[str, float] | None = None
    costly_miss: CostlyMiss | None = None


@dataclass(frozen=True)
class Training(ShowsItself):
    """`scored_on` is "test" or, with no test rows, "validation"."""

    model: Model
    rows: int
    rows_trained: int
    seconds: float
    interrupted: bool
    scored_on: str
    evaluation: Evaluation
    tradeoff: Tradeoff | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "task": self.model.task,
            "target": self.model.target.name,
            "recipe": asdict(self.model.recipe),
            "rows": self.rows,
            "parameters": self.model.parameters,
            "epochs": self.model.epochs,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "threshold": self.tradeoff.to_dict() if self.tradeoff else None,
            "test": None,
            self.scored_on: self.evaluation.to_dict(),
        }


def train_and_test(
    problem: Problem,
    recipe: Recipe,
    controls: Controls,
    on_progress: Callable[[float, int, float], None] | None = None,
    on_compile: Callable[[], None] | None = None,
) -> Training:
    y = problem.training[problem.target].to_numpy()
    fit = fit_problem(problem, recipe, controls, on_progress, on_compile)
    model, tradeoff = fit.model, None
    if controls.costly_miss:
        held = (fit.held_predictions, y[fit.held_rows])
        model, tradeoff = set_threshold(model, controls.costly_miss, *held)
    scored_on, evaluation = _score(model, fit, problem, y)
    return Training(
        model, len(y), fit.rows_trained, fit.seconds, fit.interrupted, scored_on, evaluation, tradeoff
    )


def fit_problem(
    problem: Problem,
    recipe: Recipe,
    controls: Controls,
    on_progress: Callable[[float, int, float], None] | None = None,
    on_compile: Callable[[], None] | None = None,
) -> Fit:
    return fit_model(
        problem.training,
        problem.training[problem.target].to_numpy(),
        problem.task,
        recipe,
        columns=problem.columns,
        target_name=problem.target,
        seed=problem.split.seed,
        class_weight=match_classes(problem, controls),
        groups=problem.groups,
        in_time_order=problem.split.time is not None,
        time_limit=controls.time_limit,
        n_jobs=controls.n_jobs,
        on_progress=on_progress,
        on_compile=on_compile,
    )


def match_classes(problem: Problem, controls: Controls) -> str | dict[Any, float] | None:
    """Refuse a misspelt class before training, and key the weights by the labels themselves."""
    weights, goal = controls.class_weight, controls.costly_miss
    if weights is None and goal is None:
        return None
    if problem.task != "classification":
        raise DensaError(
            f'{"--positive" if goal else "--class-weight"} needs classes, but "{problem.target}" '
            "is taken as an amount. Add --task classification if it holds class codes."
        )
    classes = problem.training[problem.target].unique().sort().to_list()
    if goal:
        find_class(goal.positive, classes, "--positive")
    if weights is None or isinstance(weights, str):
        return weights
    return {
        classes[find_class(typed, classes, "--class-weight")]: w for typed, w in weights.items()
    }


def _score(model: Model, fit: Fit, problem: Problem, y: np.ndarray) -> tuple[str, Evaluation]:
    if problem.test is not None:
        answers = problem.test[problem.target].to_numpy()
        return "test", evaluate_model(model, problem.test, answers, seen=y)
    held = problem.training[fit.held_rows], fit.held_predictions, y[fit.held_rows]
    return "validation", evaluate_outputs(model, *held, seen=y)
