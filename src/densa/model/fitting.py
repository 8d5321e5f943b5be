"""Fit a model to a prepared table: train the members, check them and calibrate."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from densa.engine.learner import compile_for
from densa.engine.threads import cores_allowed
from densa.errors import DensaError
from densa.files.checkpoints import Checkpoint
from densa.model.calibration import fit_temperature
from densa.model.lessons import Lesson
from densa.model.members import Course, Member, OnProgress
from densa.model.model import Model, answers_from, output_sums
from densa.model.preparing import METHODS, Prepared, only_for_classes, prepare
from densa.model.recipe import Recipe, positive_number
from densa.model.targets import Classes
from densa.model.validation import Split
from densa.model.verdicts import check_time, check_training
from densa.network.checks import check_sizes
from densa.wording import warn

# Calibration comes after the deadline, so under a time limit it takes a sample of the outputs.
_MOST_TIMED_SUMS = 1_000_000


@dataclass(frozen=True, eq=False)
class Fit:
    """`held_predictions` are probabilities or values for the `held_rows`, each made by members
    that did not train on it, unless the table was too small to split. A user's own validation rows
    are numbered on from the last row.
    `seconds` leaves out any time spent compiling."""

    model: Model
    held_rows: np.ndarray
    held_predictions: np.ndarray
    rows_trained: int
    seconds: float
    interrupted: bool


def fit_model(
    frame: pl.DataFrame,
    y: Any,
    task: str,
    recipe: Recipe,
    *,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    on_progress: OnProgress | None = None,
    **about_rows: Any,
) -> Fit:
    """`prepare`, which takes `about_rows`, and then `fit_prepared`."""
    prepared = prepare(frame, y, task, recipe, **about_rows)
    return fit_prepared(prepared, recipe, time_limit, n_jobs, on_progress)


def settle(prepared: Prepared, recipe: Recipe, n_jobs: int | None) -> Any:
    """The recipe with nothing left open, unless it cannot be trained on this table."""
    method, shape, members = METHODS[recipe.name], prepared.shape, len(prepared.seeds)
    if recipe.loss == "log" and not shape.classes:
        raise only_for_classes("log-loss", prepared.target.name)
    recipe = method.settle(recipe.with_defaults(members=members), shape)
    check_sizes(method.sizes(recipe, shape), copies=min(cores_for(n_jobs), members) + members // 8)
    return recipe


def fit_prepared(
    prepared: Prepared,
    recipe: Recipe,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    on_progress: OnProgress | None = None,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """After Ctrl-C this returns the best model so far, marked as interrupted."""
    began, method = time.monotonic() - prepared.seconds, METHODS[recipe.name]
    time_limit = positive_number("the time limit", time_limit)
    recipe, shape = settle(prepared, recipe, n_jobs), prepared.shape
    rows, target = prepared.rows, prepared.target

    began -= time.monotonic()
    compile_for(rows.dtype)
    began += time.monotonic()
    deadline = time_limit and began + time_limit
    if time_limit and prepared.seconds > time_limit / 2:
        warn(
            f"encoding the table took {prepared.seconds:.2g} s of the time limit of "
            f"{time_limit:g} s, so the fit may overrun it. Allow more time, or use fewer columns."
        )
    course = Course(method, recipe, cores_for(n_jobs), deadline, on_progress, checkpoint)
    members = course.run(
        [
            Lesson(shape, rows, *split, i, prepared.seeds[i], prepared.spill)
            for i, split in enumerate(prepared.splits)
        ]
    )
    if not course.interrupts.seen:
        check_time(members, time_limit)
        check_training(members, recipe)

    # Rows that were trained on would only make the model surer of itself.
    is_split = not np.array_equal(*prepared.splits[0])
    calibrate = method.CALIBRATED and isinstance(target, Classes) and is_split
    temperature, held_rows, held = _out_of_fold(members, shape.output, calibrate, bool(time_limit))
    networks, histories = zip(*[(m.network, m.history) for m in members], strict=True)
    return Fit(
        Model(prepared.encoder, target, networks, recipe, histories, temperature),
        held_rows,
        held if isinstance(target, Classes) else target.decode(held[:, 0]),
        prepared.rows_trained([Split(m.lesson.kept, m.lesson.held) for m in members]),
        time.monotonic() - began,
        course.interrupts.seen,
    )


def cores_for(n_jobs: Any) -> int:
    """None or -1 is every core allowed; -2 is all but one, and so on, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DensaError(f"the number of jobs must be 1 or more, or -1 for all, not {n_jobs!r}.")
    jobs = -1 if n_jobs is None else int(n_jobs)
    return jobs if jobs > 0 else max(1, cores_allowed() + 1 + jobs)


def _out_of_fold(
    members: Sequence[Member], output: str, calibrate: bool, is_timed: bool
) -> tuple[float, np.ndarray, np.ndarray]:
    """The temperature, the rows that were held out, and the mean answer for each."""
    rows = members[0].lesson.rows
    held = np.concatenate([member.lesson.held for member in members])
    sums = np.concatenate([output_sums(m.network, rows, m.lesson.held) for m in members])
    temperature = 1.0
    if calibrate and rows.targets is not None:
        step = math.ceil(sums.size / _MOST_TIMED_SUMS) if is_timed else 1
        used = held[::step]
        weights = None if rows.weights is None else rows.weights[used]
        classes = rows.targets[used, 0].astype(int)
        temperature = fit_temperature(sums[::step], output, classes, weights)
    answers = answers_from(sums, output, temperature)
    held_rows, place, times = np.unique(held, return_inverse=True, return_counts=True)
    if len(held_rows) == len(held):
        return temperature, held_rows, answers[np.argsort(held)]
    totals = np.zeros((len(held_rows), answers.shape[1]))
    np.add.at(totals, place, answers)
    return temperature, held_rows, totals / times[:, None]
