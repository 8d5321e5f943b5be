"""The second driver: SciPy's L-BFGS-B, over the engine's loss and gradient on all rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from densa.engine.learner import Differentiator
from densa.engine.rows import Rows
from densa.network.activations import Array
from densa.network.network import Network, arrays_of


class Search(NamedTuple):
    """What to minimise, and when to give up.

    `l2` is as in `Optimiser`. `loss_factor` scales the rows' loss, but not its gradient.
    """

    iterations: int
    evaluations: int
    gradient_tolerance: float
    l2: float = 0.0
    loss_factor: float = 1.0


def descend(
    network: Network, rows: Rows, search: Search, after_iteration: Callable[[float], bool]
) -> Any:
    """Minimise the loss of a dense network, in place. Return SciPy's `OptimizeResult`.

    `after_iteration` gets the loss, and stops the search by returning True. The network only
    ever holds points that the search accepted, so an interrupt leaves it usable.
    """
    arrays = arrays_of(network)
    ends = np.cumsum([array.size for array in arrays]).tolist()
    engine = Differentiator(network, rows)
    weight = rows.count if rows.weights is None else rows.weights.sum(dtype=float)
    is_weight = np.concatenate([np.full(array.size, array.ndim == 2) for array in arrays])
    stiffness = is_weight * (search.l2 / weight)

    def split(point: Array) -> list[Array]:
        return [
            point[end - a.size : end].reshape(a.shape) for a, end in zip(arrays, ends, strict=True)
        ]

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        engine.set_parameters(split(point))
        loss, gradients = engine.loss_and_gradients(rows)
        pull = stiffness * point
        return search.loss_factor * loss + (pull * point).sum() / 2, _joined(gradients) + pull

    def keep(point: Array) -> None:
        for array, values in zip(arrays, split(point), strict=True):
            array[...] = values

    def accept(intermediate_result: Any) -> None:  # SciPy goes by this argument's name.
        keep(intermediate_result.x)
        if after_iteration(float(intermediate_result.fun)):
            raise StopIteration

    result = minimize(
        loss_and_gradient,
        _joined(arrays),
        method="L-BFGS-B",
        jac=True,
        callback=accept,
        options={
            "maxiter": search.iterations,
            "maxfun": search.evaluations,
            "gtol": search.gradient_tolerance,
        },
    )
    keep(result.x)
    return result


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float)
