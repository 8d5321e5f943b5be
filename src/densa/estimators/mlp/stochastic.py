"""SGD and Adam: scikit-learn's choices, as parts of the one epoch loop."""

from math import ceil, inf
from time import monotonic
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from densa.engine.learner import Pace, compile_for
from densa.errors import DensaError, DensaWarning
from densa.estimators.mlp.draws import reshuffled, split
from densa.estimators.mlp.inputs import sum_of_squares
from densa.estimators.mlp.job import DIVERGED, INTERRUPTED, OUT_OF_TIME, UNFINISHED, Job, Outcome
from densa.estimators.mlp.optimiser import RunningOptimiser, settings_of
from densa.estimators.mlp.stopping import StallCounter, Validation
from densa.network.activations import Array
from densa.network.network import arrays_of
from densa.training.interrupts import Interrupts
from densa.training.loop import OUT_OF_EPOCHS, Parts, learner_for, train
from densa.training.schedules import unchanged
from densa.training.sources import InMemory
from densa.training.state import State

_AUTO_BATCH = 200


def fit_in_batches(model: Any, job: Job) -> Outcome:
    order, validation = _hold_out(model, job)
    optimiser, batch = _optimiser(model, job), _batch_size(model, job, len(order))
    state = State(job.network, order, job.random, moments=optimiser.moments, steps=optimiser.steps)
    if model.dropout:
        state.dropout_seed = job.random.randint(2**31 - 1)
    # Under warm_start, scikit-learn keeps the last weights if no epoch beats the old score.
    if model.early_stopping and (job.fresh or model.monitor == "loss"):
        state.best = job.start
    counter, dropout = StallCounter(model, job, optimiser, validation), model.dropout
    parts = Parts(
        optimiser.for_engine(batch, model.alpha),
        lambda _: Pace(optimiser.learning_rate, 0.0, dropout),
        reshuffled if model.shuffle else unchanged,
        counter,
        dropout > 0,
    )
    compile_for(job.rows.dtype)
    if job.incremental and batch == len(order) and job.listener is None and not dropout:
        reason = _update_once(state, job, parts, optimiser)
    else:
        optimiser.spare = {}  # Its moments are about to fall behind.
        reason = _train(state, job, parts, counter.epochs, model.time_limit)
    if state.best is not None:
        state.set_parameters(state.best)
    if reason == DIVERGED or not all(map(_is_finite, arrays_of(job.network))):
        return Outcome(DIVERGED, counter.losses)

    optimiser.moments, optimiser.steps = state.moments, state.steps
    if state.unfinished is not None and state.unfinished.rows:
        optimiser.steps += state.unfinished.steps
        model.loss_ = counter.loss_of(state.unfinished)
    if counter.losses:
        model.loss_ = counter.losses[-1]
    model._optimizer = optimiser
    counter.record()
    if reason == UNFINISHED and not job.incremental:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached "
            "and the optimization hasn't converged yet."
        )
        job.warnings.append(ConvergenceWarning(message))
    kept = counter.kept_epoch
    return Outcome(reason, counter.losses, kept, kept * ceil(len(order) / batch))


def _train(state: State, job: Job, parts: Parts, epochs: int, time_limit: float | None) -> str:
    deadline, count = inf if time_limit is None else monotonic() + time_limit, len(state.order)

    def watch(state: State, done: int) -> str | None:
        if interrupts.seen:
            return INTERRUPTED
        if monotonic() > deadline and (done < count or state.epochs + 1 < epochs):
            return OUT_OF_TIME
        return None

    try:
        with Interrupts() as interrupts:
            reason = train(state, InMemory(job.rows), parts, epochs, watcher=watch)
    except KeyboardInterrupt:  # From a callback, or from the program's own signal handler.
        return INTERRUPTED
    if interrupts.seen:
        return INTERRUPTED
    return UNFINISHED if reason == OUT_OF_EPOCHS else reason


def _update_once(state: State, job: Job, parts: Parts, optimiser: RunningOptimiser) -> str:
    """`partial_fit` on one batch, where setting up would cost more than the work.

    So it uses the last call's learner again, and lets Ctrl-C undo the call like any error.
    """
    source, layers = InMemory(job.rows), job.network.layers
    sizes = [(layer.weights.shape, layer.activation) for layer in layers]
    purpose = parts.optimiser, job.rows.dtype, job.rows.columns, *sizes
    learner, optimiser.spare = optimiser.spare.pop(purpose, None), {}
    if learner is None:
        learner = learner_for(state, source, parts)
    else:
        learner.set_parameters(job.start)
    reason = train(state, source, parts, 1, learner=learner)
    if learner.shape.threads == 1:  # The limit on threads may change between calls.
        learner.forget_rows()
        optimiser.spare[purpose] = learner
    return UNFINISHED if reason == OUT_OF_EPOCHS else reason


def _hold_out(model: Any, job: Job) -> tuple[Array, Validation | None]:
    rows = job.own_validation
    if rows is not None:
        training, held = np.arange(job.rows.count), np.arange(rows.count)
    elif model.early_stopping:
        rows, output = job.rows, job.network.layers[-1]
        binary = output.activation == "sigmoid" and output.fan_out == 1
        classes = model.classes_ if binary else None
        training, held = split(job.random, rows, model.validation_fraction, classes)
    else:
        if model.monitor == "loss" and not job.incremental:
            message = "monitor='loss' does nothing without early_stopping=True."
            job.warnings.append(DensaWarning(message))
        return np.arange(job.rows.count), None
    weights = None if rows.weights is None else rows.weights[held]
    if weights is not None and not weights.any():
        raise DensaError("every validation row has a weight of 0. Leave such rows out of X.")
    assert rows.targets is not None
    return training, Validation(rows, held, rows.targets[held], weights)


def _optimiser(model: Any, job: Job) -> RunningOptimiser:
    """A new one, or for `partial_fit` a copy of the last, so that a failed call changes nothing."""
    settings, last = settings_of(model), vars(model).get("_optimizer")
    if last is None or not job.incremental:
        return RunningOptimiser(settings, settings.first_rate)
    if last.moments and [m.shape for m in last.moments[0]] != [a.shape for a in job.start]:
        return RunningOptimiser(settings, settings.first_rate)  # Other layers were assigned.
    if last.settings != settings:
        message = (
            "partial_fit keeps the optimiser that it began with, so a new solver, learning rate "
            "or momentum is ignored. Use fit with warm_start=True to change them."
        )
        job.warnings.append(DensaWarning(message))
    return RunningOptimiser(last.settings, last.learning_rate, last.steps, last.moments, last.spare)


def _batch_size(model: Any, job: Job, rows: int) -> int:
    if model.batch_size == "auto":
        return min(_AUTO_BATCH, rows)
    if model.batch_size > rows:
        message = (
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        )
        job.warnings.append(UserWarning(message))
    return min(int(model.batch_size), rows)


def _is_finite(array: Array) -> bool:
    return sum_of_squares(array) < inf or bool(np.isfinite(array).all())
