"""The one way into a fit: encode, train, finish."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Scratch, Spool
from densa.model.classification import find_class
from densa.model.model import Model
from densa.model.recipe import Provenance, Recipe, ThresholdGoal, positive_number
from densa.model.thresholds import Tradeoff
from densa.training.candidates import Portfolio
from densa.training.dataset import Dataset
from densa.training.diagnostics import check_training
from densa.training.encode import encode, with_all_rows
from densa.training.ensemble import OnProgress
from densa.training.finish import finish
from densa.training.train import member_settings, resolved, train
from densa.version import VERSION
from densa.wording import setting


class FitOptions(NamedTuple):
    """What shapes a fit besides its dataset and its recipe."""

    time_limit: float | None = None
    n_jobs: int | None = None
    goal: ThresholdGoal | None = None
    seconds_spent: float = 0.0  # on reading and checking the table


@dataclass(frozen=True, eq=False)
class Fit:
    """`out_of_fold` holds estimates for the `validation_indices`, each made by members that
    did not train on that row, unless the table was too small to split. A user's own validation
    rows are numbered on from the last training row. `seconds` leaves out compiling."""

    model: Model
    validation_indices: np.ndarray
    out_of_fold: np.ndarray
    tradeoff: Tradeoff | None
    rows: int
    rows_trained: int
    seconds: float
    interrupted: bool
    portfolio: Portfolio | None


def fit(
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions = FitOptions(),  # noqa: B008
    on_progress: OnProgress | None = None,
    checkpoint: Checkpoint | None = None,
    test_rows: Spool | None = None,
) -> Fit:
    """After Ctrl-C this returns the best model so far, marked as interrupted.

    Of a large table, the test rows beyond the sample are put in `test_rows`.
    """
    time_limit = positive_number("the time limit", options.time_limit)
    resolve(dataset, recipe, options)  # to refuse before any long pass over the rows
    encoded = encode(dataset, recipe)
    with ExitStack() as on_disk:
        if dataset.table is not None:
            encoded = with_all_rows(dataset, encoded, on_disk.enter_context(Scratch()), test_rows)
        trained = train(encoded, recipe, time_limit, options.n_jobs, on_progress, checkpoint)
    check_training(trained, dataset.copies_per_row)
    model, indices, out_of_fold, tradeoff = finish(dataset, trained, recipe, options.goal)
    rows = len(dataset.values) + (encoded.row_file.rows_read if encoded.row_file else 0)
    roles = {role: name for role, name in dataset.given_roles._asdict().items() if name}
    found = dataset.structure
    training = Provenance(VERSION, rows, recipe, roles, found.describe(), dataset.split)
    training = replace(training, found_time=found.time, found_id=found.id)
    return Fit(
        replace(model, training=training),
        indices,
        out_of_fold,
        tradeoff,
        rows,
        encoded.rows_trained([encoded.splits[own.fold] for own in trained.members]),
        seconds=time.monotonic() - trained.trainer.began,
        interrupted=trained.trainer.interrupts.seen,
        portfolio=trained.portfolio,
    )


def resolve(dataset: Dataset, recipe: Recipe, options: FitOptions) -> Recipe:
    """The recipe with nothing left open. What cannot be trained is refused, before any work."""
    if options.goal:
        labels = dataset.classes_for("positive").labels
        find_class(options.goal.positive, labels, setting("positive"))
    return resolved(recipe, member_settings(encode(dataset, recipe), recipe, options.n_jobs))
