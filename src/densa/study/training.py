"""Fit a model to a problem and score it on rows that it has not seen."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import polars as pl

from densa.encoding.cells import unnamed
from densa.errors import DensaError
from densa.files.checkpoints import Checkpoint
from densa.files.scratch import Scratch, Spool
from densa.model.fitting import Fit, fit_prepared, settle
from densa.model.model import Model
from densa.model.preparing import Prepared, prepare
from densa.model.recipe import Recipe
from densa.model.spilling import spill_rows
from densa.model.streams import Sample
from densa.notebook import ShowsItself
from densa.study.costs import CostlyMiss, Tradeoff, set_threshold
from densa.study.evaluation import Evaluation, evaluate_outputs
from densa.study.labels import find_class
from densa.study.problem import Problem, Tables
from densa.study.remainder import Remainder
from densa.study.streamed_evaluation import evaluate_blocks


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
    notes: tuple[str, ...] = ()  # from reading all of a large table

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
    *,
    tables: Tables | None = None,
    checkpoint: Checkpoint | None = None,
) -> Training:
    """Given the `tables` of the problem, this goes beyond the sample of any that is large."""
    y, (table, test) = problem.training[problem.target].to_numpy(), tables or (None, None)
    rows, notes = len(y), []
    test_blocks: Iterable[pl.DataFrame] = [] if problem.test is None else [problem.test]
    with ExitStack() as on_disk:
        witnesses = table.witnesses if isinstance(table, Sample) else None
        prepared = prepare_problem(problem, recipe, controls, witnesses)
        if isinstance(table, Sample):
            settle(prepared, recipe, controls.n_jobs)  # to refuse before the long pass
            share = problem.split.test_size if test is None else 0
            others = Remainder(problem, table, share, on_disk.enter_context(Spool()))
            scratch, weights = on_disk.enter_context(Scratch()), match_classes(problem, controls)
            prepared = spill_rows(prepared, others, scratch, weights)
            rows, test_blocks = (
                rows + others.rows_dealt,
                others.test_blocks() if share else test_blocks,
            )
            notes += [note for note in others.stream.notes if note not in table.notes]
        if isinstance(test, Sample):
            test_blocks = chain(test_blocks, test.others)

        effort = controls.time_limit, controls.n_jobs
        fit = fit_prepared(prepared, recipe, *effort, on_progress, checkpoint)
        model, tradeoff = fit.model, None
        held = fit.held_predictions, y[fit.held_rows]
        if controls.costly_miss:
            model, tradeoff = set_threshold(model, controls.costly_miss, *held)
        if problem.test is None:
            evaluation = evaluate_outputs(model, problem.training[fit.held_rows], *held, seen=y)
        else:
            evaluation = evaluate_blocks(model, test_blocks, seen=y)
    scored_on = "validation" if problem.test is None else "test"
    facts = rows, fit.rows_trained, fit.seconds, fit.interrupted
    return Training(model, *facts, scored_on, evaluation, tradeoff, tuple(notes))


def fit_problem(
    problem: Problem,
    recipe: Recipe,
    controls: Controls,
    on_progress: Callable[[float, int, float], None] | None = None,
) -> Fit:
    prepared = prepare_problem(problem, recipe, controls)
    return fit_prepared(prepared, recipe, controls.time_limit, controls.n_jobs, on_progress)


def prepare_problem(
    problem: Problem, recipe: Recipe, controls: Controls, witnesses: pl.DataFrame | None = None
) -> Prepared:
    return prepare(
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
        witnesses=witnesses,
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
    classes = unnamed(problem.training[problem.target]).unique().sort().to_list()
    if goal:
        find_class(goal.positive, classes, "--positive")
    if weights is None or isinstance(weights, str):
        return weights
    return {
        classes[find_class(typed, classes, "--class-weight")]: w for typed, w in weights.items()
    }
