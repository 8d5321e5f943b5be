"""L-BFGS, with scikit-learn's settings."""

from math import inf
from time import monotonic
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from densa.engine.learner import compile_for
from densa.estimators.mlp.job import (
    ASKED_TO_STOP,
    CONVERGED,
    DIVERGED,
    INTERRUPTED,
    OUT_OF_TIME,
    UNFINISHED,
    Job,
    Outcome,
)
from densa.estimators.mlp.weights import as_attributes
from densa.network.network import arrays_of
from densa.training.lbfgs import Search, descend


def fit_in_full(model: Any, job: Job) -> Outcome:
    compile_for(job.rows.dtype)
    deadline = inf if model.time_limit is None else monotonic() + model.time_limit
    losses: list[float] = []
    reason = None

    def attributes() -> dict[str, Any]:
        arrays = [array.copy() for array in arrays_of(job.network)]
        return {**as_attributes(arrays), "loss_": losses[-1], "n_iter_": len(losses)}

    def after_iteration(loss: float) -> bool:
        nonlocal reason
        losses.append(loss)
        reason = OUT_OF_TIME if monotonic() > deadline else None
        if job.listener and job.listener(attributes, bool(reason) or len(losses) >= model.max_iter):
            reason = ASKED_TO_STOP
        return reason is not None

    search = Search(model.max_iter, model.max_fun, model.tol, model.alpha, job.loss_factor)
    try:
        result = descend(job.network, job.rows, search, after_iteration)
    except KeyboardInterrupt:
        model.n_iter_, model.loss_ = len(losses), losses[-1] if losses else np.nan
        return Outcome(INTERRUPTED, losses)
    if not np.isfinite(result.x).all():
        return Outcome(DIVERGED, losses)
    model.n_iter_, model.loss_ = min(result.nit, model.max_iter), result.fun
    if reason is None and result.status != 0:
        reason = UNFINISHED
        job.warnings.append(_failure(model, result))
    return Outcome(reason or CONVERGED, losses or [float(result.fun)])


def _failure(model: Any, result: Any) -> Warning:
    advice = f"Raise max_iter (now {model.max_iter}), or scale" if result.status == 1 else "Scale"
    return ConvergenceWarning(
        f"lbfgs failed to converge after {model.n_iter_} iteration(s) (status={result.status}):\n"
        f"{result.message}\n{advice} the data."
    )
