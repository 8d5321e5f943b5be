"""A solver's run: its inputs, how it ended, and the likely cause if it failed.

A diagnosis only words a warning or an error. It never changes the model.
"""

from collections.abc import Callable
from enum import StrEnum, auto
from math import inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from scipy.special import entr
from sklearn.base import BaseEstimator

from densa.engine.learner import Differentiator
from densa.engine.rows import Rows
from densa.estimators.mlp.forward import network_with
from densa.network.activations import Array
from densa.network.losses import row_losses
from densa.network.network import Network

# Called after each epoch or iteration, with a function that gives the fitted attributes, and
# whether it was the last. It returns True to stop the solver.
IterationCallback = Callable[[Callable[[], dict[str, Any]], bool], bool]


# Initial weights and default rates suit values near 1. Past the first size a column always does
# harm; the other two are reported only for a fit that failed.
_HUGE, _LARGE, _TINY = 300.0, 30.0, 0.03
# Fractions of the baseline loss, which is that of a constant prediction.
_UNLEARNED, _HALF_LEARNED, _WELL_LEARNED = 0.95, 0.5, 0.2
# Multiples of an earlier loss that count as divergence.
_DIVERGENCE, _DIVERGENCE_IN_PARTIAL_FIT = 3.0, 1000.0
_FEW_UPDATES = 200


class Stop(StrEnum):
    """Why a solver stopped."""

    CONVERGED = auto()
    NOT_CONVERGED = auto()
    DIVERGED = auto()
    OUT_OF_TIME = auto()
    ASKED = auto()
    INTERRUPTED = auto()


class SolverRun(NamedTuple):
    """What one call to `fit` or `partial_fit` gives a solver."""

    # The solver trains this in place. It starts as a copy of `initial_weights`.
    network: Network
    initial_weights: list[Array]
    X: Any
    rows: Rows
    # From `X_val` and `y_val`.
    validation_rows: Rows | None
    random: RandomState
    from_scratch: bool
    incremental: bool
    # Warnings wait until the fit is complete, since a filter may turn them into errors.
    warnings: list[Warning]
    on_iteration: IterationCallback | None = None

    @property
    def loss_scale(self) -> float:
        """scikit-learn averages squared error over the outputs, though its gradient sums them."""
        return 1 / self.network.layers[-1].fan_out if self.network.loss_name == "squared" else 1.0


class SolverOutcome(NamedTuple):
    reason: str
    # The training loss of each epoch or iteration of this call.
    losses: list[float]
    # Under early stopping: the epoch with the best weights, from 1, and the updates up to it.
    best_epoch: int = 0
    best_updates: int = 0


def diagnose(
    model: BaseEstimator, run: SolverRun, outcome: SolverOutcome, squares: float
) -> str | None:
    """The likeliest cause, if the fit seems to have failed. `squares` is the sum of X's squares."""
    X, losses = run.X, outcome.losses
    if outcome.reason == Stop.DIVERGED:
        causes = _large_column(model, X, _HUGE), _target_scale(run, False)
        return " ".join(filter(None, (*causes, _divergence(model, losses, inf))))
    if not losses:
        return None
    could_be_huge = not squares <= _HUGE**2 * X.shape[0]
    if could_be_huge and run.from_scratch and (cause := _large_column(model, X, _HUGE)):
        return cause
    if not isfinite(sum(losses)):
        return _divergence(model, losses, inf)
    if run.incremental:
        # One batch says little about the model, so only a very large rise counts.
        limit = _DIVERGENCE_IN_PARTIAL_FIT * max(1, vars(model).get("loss_curve_", losses)[0])
        return _divergence(model, losses, limit) if losses[-1] > limit else None
    baseline = _baseline_loss(run)
    final_loss = losses[outcome.best_epoch - 1]
    if baseline == 0 or final_loss < _WELL_LEARNED * baseline:
        return None
    if max(losses) > _DIVERGENCE * baseline and model.solver != "lbfgs":
        initial = Differentiator(network_with(model, run.initial_weights), run.rows)
        initial_loss = initial.loss(run.rows, np.arange(run.rows.count)) * run.loss_scale
        limit = _DIVERGENCE * max(baseline, initial_loss)
        if max(losses) > limit:
            return _divergence(model, losses, limit)
    unlearned = final_loss > _UNLEARNED * baseline
    fell_short = unlearned or outcome.reason == Stop.NOT_CONVERGED
    if fell_short and (cause := _target_scale(run, unlearned)):
        return cause
    if outcome.reason != Stop.CONVERGED:
        return None
    if unlearned and (cause := _large_column(model, X, _LARGE) or _tiny_columns(X, squares)):
        return cause
    return _early_stop(model, outcome, final_loss / baseline)


def _divergence(model: BaseEstimator, losses: list[float], limit: float) -> str:
    if model.solver == "lbfgs":
        return "The loss is not finite. Scale X and y."
    bad = (epoch for epoch, loss in enumerate(losses, 1) if not loss < limit)
    rate = model.learning_rate_init
    return (
        f"Training diverged in epoch {next(bad, len(losses))} at learning rate {rate:g}. "
        f"Try learning_rate_init={min(rate / 10, 0.01):g}."
    )


def _large_column(model: BaseEstimator, X: Any, limit: float) -> str | None:
    with np.errstate(over="ignore"):
        if issparse(X):
            squares = np.bincount(X.indices, np.square(X.data, dtype=float), X.shape[1])
        else:
            squares = np.einsum("ij,ij->j", X, X)
    column = int(squares.argmax())
    if squares[column] <= limit**2 * X.shape[0]:
        return None
    names = vars(model).get("feature_names_in_")
    return (
        f"Column {column if names is None else repr(names[column])} of X is badly scaled: it "
        f"reaches {abs(X[:, [column]]).max():.3g}, and a network learns best from values near 1. "
        "Put a StandardScaler before the model."
    )


def _tiny_columns(X: Any, squares: float) -> str | None:
    length = sqrt(squares / X.shape[0])
    if length > _TINY:
        return None
    return (
        f"X is badly scaled: its columns are no larger than about {length:.3g}, and the model "
        "learned nothing from them. Put a StandardScaler before the model."
    )


def _target_scale(run: SolverRun, unlearned: bool) -> str | None:
    if run.network.loss_name != "squared":
        return None
    targets = _targets(run).astype(float)
    with np.errstate(all="ignore"):
        size, spread = np.abs(targets).mean(axis=0).max(), targets.std(axis=0).max()
    if size < _LARGE and not (unlearned and spread < _TINY):
        return None
    return (
        f"The target y is badly scaled: its values are about {size:.3g} and vary by {spread:.3g}, "
        "and a network learns best near 1. Wrap the model in "
        "TransformedTargetRegressor(model, transformer=StandardScaler())."
    )


def _early_stop(model: BaseEstimator, outcome: SolverOutcome, relative_loss: float) -> str | None:
    losses, best_epoch = outcome.losses, outcome.best_epoch
    if not best_epoch:
        if relative_loss < 0.99 or model.early_stopping:
            return None
        return (
            f"Training stopped at iteration {len(losses)}, before learning began: the model is no "
            "better than a constant guess. Try a lower tol, or another learning rate or activation."
        )
    still_falling = losses[-1] < _UNLEARNED * losses[best_epoch - 1]
    premature = relative_loss > _HALF_LEARNED and still_falling and model.monitor == "score"
    if outcome.best_updates >= _FEW_UPDATES or not (premature or relative_loss > 1):
        return None
    advice = "monitor='loss' or " if model.monitor == "score" else ""
    return (
        f"Early stopping ended training before learning began: it kept epoch {best_epoch}, "
        f"after only {outcome.best_updates} updates. Try {advice}a larger n_iter_no_change."
    )


def _baseline_loss(run: SolverRun) -> float:
    """The training loss of always predicting the mean target."""
    targets, weights, output = _targets(run), run.rows.weights, run.network.layers[-1]
    if output.activation == "softmax":
        counts = np.bincount(targets[:, 0].astype(np.intp), weights)
        return float(entr(counts / counts.sum()).sum())
    if weights is None:
        mean = targets.sum(axis=0, dtype=float) / len(targets)
    else:
        mean = np.average(targets.astype(float), axis=0, weights=weights)
    if output.activation == "sigmoid":
        return float((entr(mean) + entr(np.maximum(1 - mean, 0))).sum())
    if (targets == targets[0]).all():
        return 0.0
    with np.errstate(all="ignore"):
        losses = row_losses(run.network.loss_name, output.activation, mean + 1e-300, targets)
    return float(np.average(losses, weights=weights)) * run.loss_scale


def _targets(run: SolverRun) -> Array:
    assert run.rows.targets is not None
    return run.rows.targets
