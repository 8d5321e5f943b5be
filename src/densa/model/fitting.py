"""Fit a model to a table: split, encode, train the members, check them and calibrate."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.encoder import Encoder, learn_encoder
from densa.engine.compiler import compile_notice
from densa.engine.learner import compile_for
from densa.engine.rows import Rows
from densa.engine.threads import cores_allowed
from densa.errors import DensaError
from densa.model import plain, tuned
from densa.model.calibration import fit_temperature
from densa.model.lessons import Lesson, TableShape
from densa.model.members import Course, Member, OnProgress
from densa.model.model import Model, answers_from, output_sums
from densa.model.recipe import Recipe, positive_number
from densa.model.targets import Classes, Quantity, finite_numbers, learn_classes, learn_quantity
from densa.model.validation import Split, member_splits
from densa.model.verdicts import check_training
from densa.model.weights import class_weights, sample_weights
from densa.network.checks import check_sizes

_METHODS: dict[str, Any] = {"plain": plain, "tuned": tuned}


@dataclass(frozen=True, eq=False)
class Fit:
    """`held_predictions` are probabilities or values for the `held_rows`, each made by members
    that did not train on it. A user's own validation rows are numbered on from the last row.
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
    columns: Sequence[Column] | None = None,
    target_name: str = "y",
    seed: int | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    validation: tuple[pl.DataFrame, Any] | None = None,
    groups: np.ndarray | None = None,
    in_time_order: bool = False,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    on_progress: OnProgress | None = None,
    on_compile: Callable[[], None] | None = None,
) -> Fit:
    """After Ctrl-C this returns the best model so far, marked as interrupted."""
    began, method, cores = time.monotonic(), _METHODS[recipe.name], cores_for(n_jobs)
    time_limit, y = positive_number("the time limit", time_limit), _labels(y, frame)
    if task == "regression" and (recipe.loss == "log" or class_weight is not None):
        setting = "log-loss" if recipe.loss == "log" else "a class weight"
        raise DensaError(f'{setting} is for classes, but "{target_name}" is a quantity.')
    classes = learn_classes(y, target_name) if task == "classification" else None
    values = classes.encode(y) if classes else finite_numbers(y, target_name)
    weights = sample_weights(sample_weight, len(y))
    by_class = None
    if classes and class_weight is not None:
        by_class = class_weights(class_weight, classes, values, weights)
        weights = sample_weights(weights * by_class[values], len(y))

    split_seed, *seeds = np.random.SeedSequence(seed).spawn(1 + (recipe.members or method.MEMBERS))
    usable = np.flatnonzero(weights)
    if classes and np.ptp(values[usable]) == 0:
        raise DensaError("the weights leave only one class, so there is nothing to tell apart.")
    if validation is None:
        splits = member_splits(
            values[usable],
            len(seeds),
            np.random.default_rng(split_seed),
            classes=classes is not None,
            groups=None if groups is None else np.asarray(groups)[usable],
            in_time_order=in_time_order,
        )
        splits = [Split(usable[kept], usable[held]) for kept, held in splits]
    else:
        splits = [Split(usable, len(y) + np.arange(len(validation[0])))] * len(seeds)

    trained = _rows_trained(splits, len(y))
    training_frame = frame if len(trained) == len(y) else frame[trained]
    encoder = learn_encoder(training_frame, scaling=method.SCALING, columns=columns)
    target = classes or learn_quantity(values[trained], target_name, bounded=method.REFINED)
    rows = _rows(encoder, target, frame, values, weights, validation, by_class)
    assert rows.codes is not None
    kinds = rows.columns, rows.codes.shape[1], encoder.indicators
    shape = TableShape(len(splits[0].kept), *kinds, len(classes.classes) if classes else 0)
    recipe = method.settle(recipe, shape)
    check_sizes(method.sizes(recipe, shape), copies=min(cores, len(seeds)) + len(seeds) // 8)

    began -= time.monotonic()
    with compile_notice(on_compile or (lambda: None)):
        compile_for(rows.dtype)
    began += time.monotonic()
    deadline = time_limit and began + time_limit
    course = Course(method, recipe, cores, deadline, on_progress)
    members = course.run(
        [Lesson(shape, rows, *split, i, seeds[i]) for i, split in enumerate(splits)]
    )
    if not course.interrupts.seen:
        check_training(members, recipe)

    calibrate = method.REFINED and classes is not None
    temperature, held_rows, held = _out_of_fold(members, shape.output, calibrate)
    networks, histories = zip(*[(m.network, m.history) for m in members], strict=True)
    return Fit(
        Model(encoder, target, networks, recipe, histories, temperature),
        held_rows,
        held if isinstance(target, Classes) else target.decode(held[:, 0]),
        len(_rows_trained([Split(m.lesson.kept, m.lesson.held) for m in members], len(y))),
        time.monotonic() - began,
        course.interrupts.seen,
    )


def cores_for(n_jobs: Any) -> int:
    """None or -1 is every core allowed; -2 is all but one, and so on, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DensaError(f"the number of jobs must be 1 or more, or -1 for all, not {n_jobs!r}.")
    jobs = -1 if n_jobs is None else int(n_jobs)
    return jobs if jobs > 0 else max(1, cores_allowed() + 1 + jobs)


def _labels(y: Any, frame: pl.DataFrame, least: int = 2) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape != (len(frame),):
        raise DensaError(f"there are {len(frame)} rows, but the targets have shape {labels.shape}.")
    if len(labels) < least:
        raise DensaError(f"{len(labels)} sample(s) is too few rows: at least {least} are needed.")
    return labels


def _rows_trained(splits: Sequence[Split], count: int) -> np.ndarray:
    trained = np.zeros(count, bool)
    for split in splits:
        trained[split.kept] = True
    return np.flatnonzero(trained)


def _rows(
    encoder: Encoder,
    target: Classes | Quantity,
    frame: pl.DataFrame,
    values: np.ndarray,
    weights: np.ndarray,
    validation: tuple[pl.DataFrame, Any] | None,
    by_class: np.ndarray | None,
) -> Rows:
    """The encoded table, followed by any validation rows of the user's own."""
    targets = values if isinstance(target, Classes) else target.encode(values)
    parts = [(*encoder.encode(frame), targets, weights)]
    if validation is not None:
        targets = target.encode(_labels(validation[1], validation[0], least=1))
        weights = np.ones(len(targets)) if by_class is None else by_class[targets]
        parts.append((*encoder.encode(validation[0]), targets, weights))
    numbers, codes, targets, weights = (
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        for arrays in zip(*parts, strict=True)
    )
    even = weights.min() == weights.max()
    return Rows(numbers, targets, None if even else weights / weights.mean(), codes=codes)


def _out_of_fold(
    members: Sequence[Member], output: str, calibrate: bool
) -> tuple[float, np.ndarray, np.ndarray]:
    """The temperature, the rows that were held out, and the mean answer for each."""
    rows = members[0].lesson.rows
    held = np.concatenate([member.lesson.held for member in members])
    sums = np.concatenate([output_sums(m.network, rows, m.lesson.held) for m in members])
    temperature = 1.0
    if calibrate and rows.targets is not None:
        weights = None if rows.weights is None else rows.weights[held]
        temperature = fit_temperature(sums, output, rows.targets[held, 0].astype(int), weights)
    answers = answers_from(sums, output, temperature)
    held_rows, place, times = np.unique(held, return_inverse=True, return_counts=True)
    totals = np.zeros((len(held_rows), answers.shape[1]))
    np.add.at(totals, place, answers)
    return temperature, held_rows, totals / times[:, None]
