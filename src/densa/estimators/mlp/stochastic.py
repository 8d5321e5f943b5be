"""The SGD and Adam solvers: scikit-learn's schedules and stopping rule, on the epoch loop."""

from dataclasses import dataclass, field, replace
from math import ceil, inf, isfinite
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from densa.engine.learner import EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows, shuffle
from densa.errors import DensaError, DensaWarning
from densa.estimators.mlp.arguments import sum_of_squares
from densa.estimators.mlp.convergence import SolverOutcome, SolverRun, Stop
from densa.estimators.mlp.forward import as_attributes, predicted_classes
from densa.network.activations import Array
from densa.network.network import arrays_of
from densa.network.optimisers import Optimiser
from densa.training.loop import (
    OUT_OF_EPOCHS,
    InMemory,
    Interrupts,
    LoopRules,
    State,
    learner_for,
    train,
    unchanged,
)

_AUTO_BATCH = 200
_RATE_DIVISOR, _MIN_RATE = 5.0, 1e-6
# What the stopping rule keeps in a model from call to call, as it is before the first.
EMPTY_HISTORY = {
    "t_": 0,
    "best_loss_": None,
    "validation_scores_": None,
    "validation_loss_curve_": None,
    "best_validation_score_": None,
    "_best_validation_loss": inf,
    "_no_improvement_count": 0,
}


def fit_stochastic(model: BaseEstimator, run: SolverRun) -> SolverOutcome:
    order, validation = _validation_split(model, run)
    optimiser, batch_size = _optimiser_for(model, run), _batch_size(model, run, len(order))
    state = State(run.network, order, run.random, moments=optimiser.moments, steps=optimiser.steps)
    if model.dropout:
        state.dropout_seed = run.random.randint(2**31 - 1)
    # Under warm_start, scikit-learn keeps the last weights if no epoch beats the old score.
    if model.early_stopping and (run.from_scratch or model.monitor == "loss"):
        state.best = run.initial_weights
    counter, dropout = StallCounter(model, run, optimiser, validation), model.dropout
    rules = LoopRules(
        optimiser.for_engine(batch_size, model.alpha),
        lambda _: EpochSettings(optimiser.learning_rate, 0.0, dropout),
        _reshuffle if model.shuffle else unchanged,
        counter,
        dropout > 0,
    )
    if run.incremental and batch_size == len(order) and run.on_iteration is None and not dropout:
        reason = _update_once(state, run, rules, optimiser)
    else:
        optimiser.learner_cache = {}  # Its moments would be out of date.
        reason = _train(state, run, rules, counter.epochs, model.time_limit)
    if reason == OUT_OF_EPOCHS:
        reason = Stop.NOT_CONVERGED
    if state.best is not None:
        state.set_parameters(state.best)
    if reason == Stop.DIVERGED or not _all_finite(arrays_of(run.network)):
        return SolverOutcome(Stop.DIVERGED, counter.losses)

    optimiser.moments, optimiser.steps = state.moments, state.steps
    if state.unfinished is not None and state.unfinished.rows:
        optimiser.steps += state.unfinished.steps
        model.loss_ = counter.loss_of(state.unfinished)
    if counter.losses:
        model.loss_ = counter.losses[-1]
    model._optimizer, model.n_iter_ = optimiser, len(counter.losses)
    vars(model).setdefault("loss_curve_", []).extend(counter.losses)
    if reason == Stop.NOT_CONVERGED and not run.incremental:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached "
            "and the optimization hasn't converged yet."
        )
        run.warnings.append(ConvergenceWarning(message))
    updates = counter.best_epoch * ceil(len(order) / batch_size)
    return SolverOutcome(reason, counter.losses, counter.best_epoch, updates)


class SolverSettings(NamedTuple):
    """Fixed when an optimiser is made. `alpha` and `batch_size` are read at every call."""

    name: str
    initial_rate: float
    momentum: float
    beta_2: float = 0.0
    epsilon: float = 0.0
    schedule: str = "constant"
    power: float = 0.0


def _solver_settings(model: BaseEstimator) -> SolverSettings:
    rate = float(model.learning_rate_init)
    if model.solver == "adam":
        return SolverSettings("adam", rate, model.beta_1, model.beta_2, model.epsilon)
    name = "nesterov" if model.nesterovs_momentum else "momentum"
    return SolverSettings(
        name if model.momentum else "sgd",
        rate,
        model.momentum,
        schedule=model.learning_rate,
        power=model.power_t,
    )


@dataclass
class SolverState:
    """What `partial_fit` keeps between calls."""

    settings: SolverSettings
    learning_rate: float
    steps: int = 0
    moments: list[list[Array]] = field(default_factory=list)
    # The learner that holds these moments, keyed by its settings and shapes. A call pops it, so a
    # failed call or a copy of the model never finds one that has trained further.
    learner_cache: dict[tuple, Learner] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "learner_cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, learner_cache={})  # Pickles of version 0.1.0 lack it.

    def for_engine(self, batch_size: int, alpha: float) -> Optimiser:
        name, _, momentum, beta_2, epsilon, *_ = self.settings
        return Optimiser(name, batch_size, momentum, beta_2, epsilon, alpha)


class ValidationRows(NamedTuple):
    rows: Rows
    indices: Array
    # Those of the rows at `indices`.
    targets: Array
    weights: Array | None


class StallCounter:
    """scikit-learn's stopping rule: count the epochs that do not beat the best by `tol`.

    It continues from the model's counts and best values, and updates them and the learning rate.
    """

    def __init__(
        self,
        model: BaseEstimator,
        run: SolverRun,
        optimiser: SolverState,
        validation: ValidationRows | None,
    ) -> None:
        self._model, self._run, self._optimiser = model, run, optimiser
        self._validation, self._loss_scale = validation, run.loss_scale
        self.epochs = 1 if run.incremental else model.max_iter
        self.losses: list[float] = []
        self.best_epoch = 0
        vars(model).update(EMPTY_HISTORY | vars(model))
        if model.early_stopping or model.best_loss_ is None:
            model.best_loss_ = None if model.early_stopping else inf
        if validation is not None:
            # Copies, so that a failed call can put the old lists back.
            model.validation_scores_ = list(model.validation_scores_ or ())
            model.validation_loss_curve_ = list(model.validation_loss_curve_ or ())
            if model.best_validation_score_ is None:
                model.best_validation_score_ = -inf

    def __call__(self, state: State, learner: Learner, tally: EpochStatistics) -> str | None:
        model, settings, loss = self._model, self._optimiser.settings, self.loss_of(tally)
        self.losses.append(loss)
        model.t_ += tally.rows
        if model.verbose:
            print(f"Iteration {state.epochs}, loss = {loss:.8f}")
        stalled = self._validation and self._validate(state, learner, self._validation)
        if not model.early_stopping:
            stalled = loss > model.best_loss_ - model.tol
            if loss < model.best_loss_:
                model.best_loss_ = loss
        model._no_improvement_count = stalls = model._no_improvement_count + 1 if stalled else 0
        if settings.schedule == "invscaling":
            self._optimiser.learning_rate = settings.initial_rate / (model.t_ + 1) ** settings.power
        reason = self._on_stall() if stalls > model.n_iter_no_change else None
        # No later epoch can recover from a weight that is not finite.
        if not (isfinite(loss) or model.early_stopping or _all_finite(learner.parameters())):
            reason = Stop.DIVERGED
        if self._run.on_iteration and self._run.on_iteration(
            lambda: {**as_attributes(learner.parameters()), "loss_": loss, "n_iter_": state.epochs},
            reason is not None or state.epochs == self.epochs,
        ):
            return reason or Stop.ASKED
        return reason

    def loss_of(self, tally: EpochStatistics) -> float:
        return (tally.loss_sum * self._loss_scale + tally.penalty_sum) / tally.rows

    def _validate(self, state: State, learner: Learner, validation: ValidationRows) -> bool:
        """Record the validation rows' score and loss. Return whether the monitored one stalled."""
        model, (rows, indices, targets, weights) = self._model, validation
        output = state.network.layers[-1].activation
        score = _validation_score(learner.outputs(rows, indices), output, targets, weights)
        loss = learner.loss(rows, indices) * self._loss_scale
        model.validation_scores_.append(score)
        model.validation_loss_curve_.append(loss)
        best_score, best_loss = model.best_validation_score_, model._best_validation_loss
        if model.verbose:
            print(f"Validation score: {score:f}")
        if model.monitor == "score":
            stalled, best = score < best_score + model.tol, score > best_score
        else:
            stalled, best = not loss <= best_loss - model.tol, loss < best_loss
            if model.verbose:
                print(f"Validation loss: {loss:f}")
        if best:
            model.best_validation_score_, model._best_validation_loss = score, loss
            if model.early_stopping:
                state.best, self.best_epoch = learner.parameters(), state.epochs
        return stalled

    def _on_stall(self) -> str | None:
        model, optimiser, action = self._model, self._optimiser, "Stopping."
        reason: str | None = Stop.CONVERGED
        if optimiser.settings.schedule == "adaptive":
            action = "Learning rate too small. Stopping."
            if optimiser.learning_rate > _MIN_RATE:
                optimiser.learning_rate /= _RATE_DIVISOR
                action = f"Setting learning rate to {optimiser.learning_rate:f}"
                reason, model._no_improvement_count = None, 0
        if model.verbose:
            monitored = f"Validation {model.monitor}" if model.early_stopping else "Training loss"
            print(
                f"{monitored} did not improve more than tol={model.tol:f} "
                f"for {model.n_iter_no_change:.0f} consecutive epochs. {action}"
            )
        return reason


def _train(
    state: State, run: SolverRun, rules: LoopRules, epochs: int, time_limit: float | None
) -> str:
    deadline, count = inf if time_limit is None else monotonic() + time_limit, len(state.order)

    def watch(state: State, done: int) -> str | None:
        if interrupts.seen:
            return Stop.INTERRUPTED
        if monotonic() > deadline and (done < count or state.epochs + 1 < epochs):
            return Stop.OUT_OF_TIME
        return None

    try:
        with Interrupts() as interrupts:
            reason = train(state, InMemory(run.rows), rules, epochs, watcher=watch)
    except KeyboardInterrupt:  # From a callback, or from the program's own signal handler.
        return Stop.INTERRUPTED
    return Stop.INTERRUPTED if interrupts.seen else reason


def _update_once(state: State, run: SolverRun, rules: LoopRules, optimiser: SolverState) -> str:
    """`partial_fit` on one batch, where setting up would cost more than the work.

    So it uses the last call's learner again, and lets Ctrl-C undo the call like any error.
    """
    source, layers = InMemory(run.rows), run.network.layers
    sizes = [(layer.weights.shape, layer.activation) for layer in layers]
    key = rules.optimiser, run.rows.dtype, run.rows.columns, *sizes
    learner, optimiser.learner_cache = optimiser.learner_cache.pop(key, None), {}
    if learner is None:
        learner = learner_for(state, source, rules)
    else:
        learner.set_parameters(run.initial_weights)
    reason = train(state, source, rules, 1, learner=learner)
    if learner.shape.threads == 1:  # The limit on threads may change between calls.
        learner.forget_rows()
        optimiser.learner_cache[key] = learner
    return reason


def _validation_split(model: BaseEstimator, run: SolverRun) -> tuple[Array, ValidationRows | None]:
    rows = run.validation_rows
    if rows is not None:
        train_indices, indices = np.arange(run.rows.count), np.arange(rows.count)
    elif model.early_stopping:
        rows, output = run.rows, run.network.layers[-1]
        binary = output.activation == "sigmoid" and output.fan_out == 1
        classes = model.classes_ if binary else None
        train_indices, indices = _random_split(run.random, rows, model.validation_fraction, classes)
    else:
        if model.monitor == "loss" and not run.incremental:
            message = "monitor='loss' does nothing without early_stopping=True."
            run.warnings.append(DensaWarning(message))
        return np.arange(run.rows.count), None
    weights = None if rows.weights is None else rows.weights[indices]
    if weights is not None and not weights.any():
        raise DensaError("every validation row has a weight of 0. Leave such rows out of X.")
    assert rows.targets is not None
    return train_indices, ValidationRows(rows, indices, rows.targets[indices], weights)


def _optimiser_for(model: BaseEstimator, run: SolverRun) -> SolverState:
    """A new one, or for `partial_fit` a copy of the last, so that a failed call changes nothing."""
    settings, last = _solver_settings(model), vars(model).get("_optimizer")
    if last is None or not run.incremental:
        return SolverState(settings, settings.initial_rate)
    shapes = [array.shape for array in run.initial_weights]
    if last.moments and [moment.shape for moment in last.moments[0]] != shapes:
        return SolverState(settings, settings.initial_rate)  # The user assigned other layers.
    if last.settings != settings:
        message = (
            "partial_fit keeps the optimiser that it began with, so a new solver, learning rate "
            "or momentum is ignored. Use fit with warm_start=True to change them."
        )
        run.warnings.append(DensaWarning(message))
    return replace(last)


def _batch_size(model: BaseEstimator, run: SolverRun, rows: int) -> int:
    if model.batch_size == "auto":
        return min(_AUTO_BATCH, rows)
    if model.batch_size > rows:
        message = (
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        )
        run.warnings.append(UserWarning(message))
    return min(int(model.batch_size), rows)


def _all_finite(arrays: list[Array]) -> bool:
    return all(sum_of_squares(array) < inf or np.isfinite(array).all() for array in arrays)


def _random_split(
    random: RandomState, rows: Rows, fraction: float, binary_classes: Array | None
) -> tuple[Array, Array]:
    """Training and validation indices. scikit-learn stratifies only binary targets."""
    strata = None
    if binary_classes is not None and rows.targets is not None:
        strata = np.where(rows.targets[:, 0], "True", "False")
    try:
        train_indices, validation_indices = train_test_split(
            np.arange(rows.count), test_size=fraction, random_state=random, stratify=strata
        )
    except ValueError as error:
        if binary_classes is None or "least populated" not in str(error):
            raise
        rare = binary_classes.tolist()[-1 if "'True'" in str(error) else 0]
        raise DensaError(f"{error}, which stands for the class {rare!r}.") from None
    if len(validation_indices) < 2:
        raise DensaError(
            "The validation set is too small. Increase 'validation_fraction' "
            "or the size of your dataset."
        )
    return train_indices, validation_indices


def _reshuffle(state: State) -> Array:
    shuffle(state.order, state.random)
    return state.order


def _validation_score(outputs: Array, output: str, targets: Array, weights: Array | None) -> float:
    """Accuracy or R², as `score` gives them, without its checks. NaN after divergence."""
    if output in ("sigmoid", "softmax"):
        correct = (predicted_classes(outputs, output).reshape(targets.shape) == targets).all(axis=1)
        return float(np.average(correct, weights=weights))
    if not np.isfinite(outputs).all():
        return np.nan
    targets = targets.astype(float)
    with np.errstate(all="ignore"):
        errors = np.average((targets - outputs) ** 2, axis=0, weights=weights)
        mean = np.average(targets, axis=0, weights=weights)
        variances = np.average((targets - mean) ** 2, axis=0, weights=weights)
        return float(np.where(variances > 0, 1 - errors / variances, errors == 0).mean())
