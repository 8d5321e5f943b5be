"""The L-BFGS solver: SciPy's L-BFGS-B, over the engine's loss and gradient on all rows."""

from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from densa.engine.learner import Differentiator
from densa.engine.rows import Rows
from densa.estimators.mlp.convergence import SolverOutcome, SolverRun, Stop
from densa.estimators.mlp.forward import as_attributes
from densa.network.activations import Array
from densa.network.network import Network, arrays_of


def fit_lbfgs(model: BaseEstimator, run: SolverRun) -> SolverOutcome:
    deadline = inf if model.time_limit is None else monotonic() + model.time_limit
    losses: list[float] = []
    reason = None

    def attributes() -> dict[str, Any]:
        arrays = [array.copy() for array in arrays_of(run.network)]
        return {**as_attributes(arrays), "loss_": losses[-1], "n_iter_": len(losses)}

    def after_iteration(loss: float) -> bool:
        nonlocal reason
        losses.append(loss)
        reason = Stop.OUT_OF_TIME if monotonic() > deadline else None
        is_last = bool(reason) or len(losses) >= model.max_iter
        if run.on_iteration and run.on_iteration(attributes, is_last):
            reason = Stop.ASKED
        return reason is not None

    options = {"maxiter": model.max_iter, "maxfun": model.max_fun, "gtol": model.tol}
    try:
        solution = minimise_loss(
            run.network, run.rows, after_iteration, model.alpha, run.loss_scale, **options
        )
    except KeyboardInterrupt:
        model.n_iter_, model.loss_ = len(losses), losses[-1] if losses else np.nan
        return SolverOutcome(Stop.INTERRUPTED, losses)
    if not np.isfinite(solution.x).all():
        return SolverOutcome(Stop.DIVERGED, losses)
    model.n_iter_, model.loss_ = min(solution.nit, model.max_iter), solution.fun
    if reason is None and solution.status != 0:
        reason = Stop.NOT_CONVERGED
        at_limit = solution.status == 1
        advice = f"Raise max_iter (now {model.max_iter}), or scale" if at_limit else "Scale"
        message = (
            f"lbfgs failed to converge after {model.n_iter_} iteration(s) "
            f"(status={solution.status}):\n{solution.message}\n{advice} the data."
        )
        run.warnings.append(ConvergenceWarning(message))
    return SolverOutcome(reason or Stop.CONVERGED, losses or [float(solution.fun)])


def minimise_loss(
    network: Network,
    rows: Rows,
    after_iteration: Callable[[float], bool],
    l2: float = 0.0,
    loss_scale: float = 1.0,
    **options: float,
) -> OptimizeResult:
    """Minimise the loss of a dense network, in place. `options` are those of L-BFGS-B.

    `after_iteration` gets the loss, and stops the search by returning True. The network only
    ever holds points that the search accepted, so an interrupt leaves it usable.
    `loss_scale` multiplies the rows' loss, but not its gradient.
    """
    arrays = arrays_of(network)
    ends = np.cumsum([array.size for array in arrays]).tolist()
    engine = Differentiator(network, rows)
    total_weight = rows.count if rows.weights is None else rows.weights.sum(dtype=float)
    is_weight = np.concatenate([np.full(array.size, array.ndim == 2) for array in arrays])
    penalty_factors = is_weight * (l2 / total_weight)

    def unflatten(point: Array) -> list[Array]:
        return [
            point[end - a.size : end].reshape(a.shape) for a, end in zip(arrays, ends, strict=True)
        ]

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        engine.set_parameters(unflatten(point))
        loss, gradients = engine.loss_and_gradients(rows)
        penalty_gradient = penalty_factors * point
        penalty = (penalty_gradient * point).sum() / 2
        return loss_scale * loss + penalty, _flatten(gradients) + penalty_gradient

    def set_weights(point: Array) -> None:
        for array, values in zip(arrays, unflatten(point), strict=True):
            array[...] = values

    def accept(intermediate_result: OptimizeResult) -> None:  # SciPy goes by this argument's name.
        set_weights(intermediate_result.x)
        if after_iteration(float(intermediate_result.fun)):
            raise StopIteration

    start = _flatten(arrays)
    solution = minimize(
        loss_and_gradient, start, method="L-BFGS-B", jac=True, callback=accept, options=options
    )
    set_weights(solution.x)
    return solution


def _flatten(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float)
