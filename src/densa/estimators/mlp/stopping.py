"""scikit-learn's stopping rule: count the epochs that do not beat the best by `tol`."""

from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from densa.engine.learner import Learner, Tally
from densa.engine.rows import Rows
from densa.estimators.mlp.job import ASKED_TO_STOP, CONVERGED, DIVERGED, Job
from densa.estimators.mlp.optimiser import RunningOptimiser
from densa.estimators.mlp.targets import score_of
from densa.estimators.mlp.weights import as_attributes
from densa.network.activations import Array
from densa.training.state import State


class Validation(NamedTuple):
    rows: Rows
    order: Array
    # Those of the rows in `order`.
    targets: Array
    weights: Array | None


class StallCounter:
    """Takes up the model's counts and bests, and leaves the model alone until `record`."""

    def __init__(
        self, model: Any, job: Job, optimiser: RunningOptimiser, validation: Validation | None
    ) -> None:
        self._model, self._job, self._optimiser = model, job, optimiser
        self._validation, self._loss_factor = validation, job.loss_factor
        self.epochs = 1 if job.incremental else model.max_iter
        self.losses: list[float] = []
        self.kept_epoch = 0
        self._scores: list[float] = []
        self._validation_losses: list[float] = []
        known = vars(model)
        self._rows_seen = known.get("t_", 0)
        self._stalls = known.get("_no_improvement_count", 0)
        self._best_loss = _or(known.get("best_loss_"), inf)
        self._best_score = _or(known.get("best_validation_score_"), -inf)
        self._best_validation_loss = known.get("_best_validation_loss", inf)

    def __call__(self, state: State, learner: Learner, tally: Tally) -> str | None:
        model, loss = self._model, self.loss_of(tally)
        self.losses.append(loss)
        self._rows_seen += tally.rows
        if model.verbose:
            print(f"Iteration {state.epochs}, loss = {loss:.8f}")
        if self._validation is not None:
            self._validate(state, learner, self._validation)
        if not model.early_stopping:
            self._count(loss > self._best_loss - model.tol)
            if loss < self._best_loss:
                self._best_loss = loss
        self._optimiser.end_epoch(self._rows_seen)
        reason = self._answer_stall() if self._stalls > model.n_iter_no_change else None
        if not isfinite(loss) and not model.early_stopping and _is_lost(learner):
            reason = DIVERGED
        if self._job.listener and self._job.listener(
            lambda: {**as_attributes(learner.parameters()), "loss_": loss, "n_iter_": state.epochs},
            reason is not None or state.epochs == self.epochs,
        ):
            return reason or ASKED_TO_STOP
        return reason

    def loss_of(self, tally: Tally) -> float:
        return (tally.loss_sum * self._loss_factor + tally.penalty_sum) / tally.rows

    def record(self) -> None:
        model = self._model
        model.n_iter_, model.t_ = len(self.losses), self._rows_seen
        model._no_improvement_count = self._stalls
        model.best_loss_ = None if model.early_stopping else self._best_loss
        known = vars(model)
        known.setdefault("loss_curve_", []).extend(self.losses)
        for name, values in (
            ("validation_scores_", self._scores),
            ("validation_loss_curve_", self._validation_losses),
        ):
            earlier = known.setdefault(name, None)
            if self._validation is not None:
                known[name] = (earlier or []) + values
        known.setdefault("best_validation_score_", None)
        if self._validation is not None:
            model.best_validation_score_ = self._best_score
            model._best_validation_loss = self._best_validation_loss

    def _validate(self, state: State, learner: Learner, validation: Validation) -> None:
        model, (rows, order, targets, weights) = self._model, validation
        output = state.network.layers[-1].activation
        score = score_of(learner.outputs(rows, order), output, targets, weights)
        loss = learner.loss(rows, order) * self._loss_factor
        self._scores.append(score)
        self._validation_losses.append(loss)
        if model.verbose:
            print(f"Validation score: {score:f}")
        if model.monitor == "score":
            stalled, best = score < self._best_score + model.tol, score > self._best_score
        else:
            stalled = not loss <= self._best_validation_loss - model.tol
            best = loss < self._best_validation_loss
            if model.verbose:
                print(f"Validation loss: {loss:f}")
        if best:
            self._best_score, self._best_validation_loss = score, loss
        if model.early_stopping:
            self._count(stalled)
            if best:
                state.best, self.kept_epoch = learner.parameters(), state.epochs

    def _count(self, stalled: bool) -> None:
        self._stalls = self._stalls + 1 if stalled else 0

    def _answer_stall(self) -> str | None:
        model, optimiser = self._model, self._optimiser
        goes_on = optimiser.slow_down()
        if model.verbose:
            watched = f"Validation {model.monitor}" if model.early_stopping else "Training loss"
            answer = "Stopping."
            if goes_on:
                answer = f"Setting learning rate to {optimiser.learning_rate:f}"
            elif optimiser.settings.schedule == "adaptive":
                answer = "Learning rate too small. Stopping."
            print(
                f"{watched} did not improve more than tol={model.tol:f} "
                f"for {model.n_iter_no_change:.0f} consecutive epochs. {answer}"
            )
        if goes_on:
            self._stalls = 0
        return None if goes_on else CONVERGED


def _or(value: float | None, default: float) -> float:
    return default if value is None else value


def _is_lost(learner: Learner) -> bool:
    """No later epoch can bring back a weight that is not finite."""
    return not all(np.isfinite(array).all() for array in learner.parameters())
