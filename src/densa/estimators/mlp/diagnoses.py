"""Name the cause of a ruined fit. Nothing here changes a number."""

from math import inf, isfinite, sqrt
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import entr

from densa.engine.workspace import outputs_of
from densa.estimators.mlp.inputs import rows_of
from densa.estimators.mlp.job import CONVERGED, UNFINISHED, Job, Outcome
from densa.estimators.mlp.weights import network_with
from densa.network.activations import Array
from densa.network.losses import row_losses

# Initial weights and default rates suit values near 1. Past the first size a column always does
# harm; the other two are blamed only for a fit that failed.
_HUGE, _LARGE, _TINY = 300.0, 30.0, 0.03
# Shares of a constant guess's loss.
_UNLEARNED, _HALF_LEARNED, _WELL_LEARNED = 0.95, 0.5, 0.2
_BLOW_UP, _BLOW_UP_BETWEEN_CALLS = 3.0, 1000.0
_FEW_UPDATES = 200
_SAMPLE_ROWS = 256


def diagnose(model: Any, job: Job, outcome: Outcome, X: Any, squares: float) -> str | None:
    """The likeliest cause, if the fit looks ruined. `squares` is the sum of X's squares."""
    losses = outcome.losses
    if not losses:
        return None
    could_be_huge = not squares <= _HUGE**2 * X.shape[0]
    if could_be_huge and job.fresh and (cause := _large_column(model, X, _HUGE)):
        return cause
    if not isfinite(sum(losses)):
        return _divergence(model, losses, inf)
    if job.incremental:
        # One batch says little about the model, so only an explosion counts.
        ceiling = _BLOW_UP_BETWEEN_CALLS * max(1, vars(model).get("loss_curve_", losses)[0])
        return _divergence(model, losses, ceiling) if losses[-1] > ceiling else None
    guess = _loss_of_a_constant(job)
    kept_loss = losses[outcome.kept_epoch - 1]
    if guess == 0 or kept_loss < _WELL_LEARNED * guess:
        return None
    if max(losses) > _BLOW_UP * guess and model.solver != "lbfgs":
        ceiling = _BLOW_UP * max(guess, _first_loss(model, job, X))
        if max(losses) > ceiling:
            return _divergence(model, losses, ceiling)
    unlearned = kept_loss > _UNLEARNED * guess
    if (unlearned or outcome.reason == UNFINISHED) and (cause := _target_scale(job, unlearned)):
        return cause
    if outcome.reason != CONVERGED:
        return None
    if unlearned and (cause := _large_column(model, X, _LARGE) or _tiny_columns(X, squares)):
        return cause
    return _early_stop(model, outcome, kept_loss / guess)


def cause_of_overflow(model: Any, job: Job, losses: list[float], X: Any) -> str:
    causes = _large_column(model, X, _HUGE), _target_scale(job, False)
    return " ".join(filter(None, (*causes, _divergence(model, losses, inf))))


def _divergence(model: Any, losses: list[float], ceiling: float) -> str:
    if model.solver == "lbfgs":
        return "The loss is not finite. Scale X and y."
    bad = (epoch for epoch, loss in enumerate(losses, 1) if not loss < ceiling)
    rate = model.learning_rate_init
    return (
        f"Training diverged in epoch {next(bad, len(losses))} at learning rate {rate:g}. "
        f"Try learning_rate_init={min(rate / 10, 0.01):g}."
    )


def _large_column(model: Any, X: Any, limit: float) -> str | None:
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


def _target_scale(job: Job, unlearned: bool) -> str | None:
    if job.network.loss_name != "squared":
        return None
    targets = _targets(job).astype(float)
    with np.errstate(all="ignore"):
        size, spread = np.abs(targets).mean(axis=0).max(), targets.std(axis=0).max()
    if size < _LARGE and not (unlearned and spread < _TINY):
        return None
    return (
        f"The target y is badly scaled: its values are about {size:.3g} and vary by {spread:.3g}, "
        "and a network learns best near 1. Wrap the model in "
        "TransformedTargetRegressor(model, transformer=StandardScaler())."
    )


def _early_stop(model: Any, outcome: Outcome, share_of_guess: float) -> str | None:
    losses, kept = outcome.losses, outcome.kept_epoch
    if not kept:
        if share_of_guess < 0.99 or model.early_stopping:
            return None
        return (
            f"Training stopped at iteration {len(losses)}, before learning began: the model is no "
            "better than a constant guess. Try a lower tol, or another learning rate or activation."
        )
    still_falling = losses[-1] < _UNLEARNED * losses[kept - 1]
    hasty = share_of_guess > _HALF_LEARNED and still_falling and model.monitor == "score"
    if outcome.kept_updates >= _FEW_UPDATES or not (hasty or share_of_guess > 1):
        return None
    advice = "monitor='loss' or " if model.monitor == "score" else ""
    return (
        f"Early stopping ended training before learning began: it kept epoch {kept}, after only "
        f"{outcome.kept_updates} updates. Try {advice}a larger n_iter_no_change."
    )


def _loss_of_a_constant(job: Job) -> float:
    """The training loss of always answering with the mean target."""
    targets, weights, output = _targets(job), job.rows.weights, job.network.layers[-1]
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
        losses = row_losses(job.network.loss_name, output.activation, mean + 1e-300, targets)
    return float(np.average(losses, weights=weights)) * job.loss_factor


def _first_loss(model: Any, job: Job, X: Any) -> float:
    """About the loss of the weights that this fit began with."""
    sample = slice(None, None, X.shape[0] // _SAMPLE_ROWS + 1)
    network, targets = network_with(model, job.start), _targets(job)[sample]
    outputs = outputs_of(network.layers, rows_of(X[sample], job.rows.dtype))
    output = network.layers[-1].activation
    if output == "softmax":
        targets = (targets == np.arange(outputs.shape[1])).astype(float)
    with np.errstate(all="ignore"):
        losses = row_losses(network.loss_name, output, outputs, targets)
    return float(losses.mean(dtype=float)) * job.loss_factor


def _targets(job: Job) -> Array:
    assert job.rows.targets is not None
    return job.rows.targets
