"""One call to `fit` or `partial_fit`: check, initialise, solve, diagnose.

Random numbers are drawn in scikit-learn's order: weights, the split, then each epoch's shuffle.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from densa.engine.learner import compile_for
from densa.engine.rows import Rows
from densa.errors import DensaError, DensaWarning
from densa.estimators.mlp.arguments import (
    FLOATS,
    check_parameters,
    check_training,
    check_weights,
    hidden_sizes,
)
from densa.estimators.mlp.convergence import SolverOutcome, SolverRun, Stop, diagnose
from densa.estimators.mlp.forward import (
    as_attributes,
    engine_dtype,
    network_with,
    rows_of,
    weights_of,
)
from densa.estimators.mlp.lbfgs import fit_lbfgs
from densa.estimators.mlp.stochastic import EMPTY_HISTORY, fit_stochastic
from densa.network.activations import Array
from densa.network.checks import check_sizes
from densa.network.network import arrays_of

# What a fit from new weights must not inherit from an earlier one.
_HISTORY = ("loss_", "loss_curve_", "_optimizer", *EMPTY_HISTORY)
# Making a generator takes twenty times as long as seeding one, so they are reused.
_idle_generators: list[RandomState] = []


class FitArguments(NamedTuple):
    """The arguments, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    incremental: bool
    X_val: Any = None
    y_val: Any = None
    classes: Any = None


def fit(model: BaseEstimator, call: FitArguments) -> None:
    """A call that fails leaves the model as it was. An interrupted one keeps what it learned."""
    check_parameters(model)
    if call.incremental and model.early_stopping and model.solver != "lbfgs":
        raise DensaError("partial_fit does not support early_stopping=True")
    if (call.X_val is None) != (call.y_val is None):
        raise DensaError("give both X_val and y_val, or neither.")
    if call.X_val is not None and model.solver == "lbfgs":
        raise DensaError("X_val needs solver='adam' or 'sgd': L-BFGS does not validate.")
    before = vars(model).copy()
    pending: list[Warning] = []
    try:
        with _generator_for(model.random_state) as random:
            reason = _fit(model, call, random, pending)
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
    if reason == Stop.INTERRUPTED:
        try:
            warnings.warn("Training interrupted by user.", stacklevel=3)
        finally:
            raise KeyboardInterrupt
    for warning in pending:
        warnings.warn(warning, stacklevel=3)


def _fit(
    model: BaseEstimator, call: FitArguments, random: RandomState, pending: list[Warning]
) -> str:
    from_scratch = "coefs_" not in vars(model) or not (model.warm_start or call.incremental)
    hidden = hidden_sizes(model)
    X, y, squares = check_training(model, call.X, call.y, reset=from_scratch)
    weights = check_weights(call.sample_weight, X)
    targets, class_weights = model._fit_targets(y, weights, call, from_scratch)
    sizes = [X.shape[1], *hidden, model.n_outputs_]
    if from_scratch:
        initial = _cold_start(model, random, sizes, X.dtype)
    else:
        initial = _warm_start(model, sizes, call, pending)
    dtype = engine_dtype(initial[0].dtype)
    # SciPy's optimiser takes its steps in float64, even along float32 gradients.
    stored_dtype = FLOATS[0] if model.solver == "lbfgs" else dtype
    network = network_with(model, [array.astype(stored_dtype) for array in initial], X.shape[1])
    rows = _weighted_rows(X, dtype, targets, weights, class_weights)
    validation_rows = None
    if call.X_val is not None:
        X_val, y_val, _ = check_training(model, call.X_val, call.y_val, reset=False)
        if issparse(X_val) != issparse(X):
            X_val = csr_array(X_val) if issparse(X) else X_val.toarray()
        y_val = model._encode_targets(y_val)
        validation_rows = _weighted_rows(X_val, dtype, y_val, None, class_weights)

    run = SolverRun(
        network, initial, X, rows, validation_rows, random, from_scratch, call.incremental, pending
    )
    if "_skl_callbacks" not in vars(model):
        return _solve(model, run, squares).reason
    from sklearn.callback import with_callbacks  # New in scikit-learn 1.9.

    metadata = None if weights is None else {"sample_weight": weights}
    data = {"X": call.X, "y": call.y, "metadata": metadata}
    return with_callbacks(_solve_as_task)(model, run, squares, data).reason


def _solve(model: BaseEstimator, run: SolverRun, squares: float) -> SolverOutcome:
    compile_for(run.rows.dtype)  # Before a time limit starts.
    outcome = (fit_lbfgs if model.solver == "lbfgs" else fit_stochastic)(model, run)
    cause = None if outcome.reason == Stop.INTERRUPTED else diagnose(model, run, outcome, squares)
    if outcome.reason == Stop.DIVERGED:
        raise DensaError(
            "Solver produced non-finite parameter weights. The input data may contain large "
            f"values and need to be preprocessed. {cause}"
        )
    vars(model).update(as_attributes(arrays_of(run.network)))
    if outcome.reason == Stop.OUT_OF_TIME:
        message = f"time_limit={model.time_limit:g} was reached before training converged."
        run.warnings.append(ConvergenceWarning(message))
    if cause:
        run.warnings.append(DensaWarning(cause))
    return outcome


def _cold_start(
    model: BaseEstimator, random: RandomState, sizes: list[int], dtype: np.dtype
) -> list[Array]:
    """Glorot's uniform weights, with biases drawn alike: weights and bias for each layer."""
    check_sizes(sizes, networks=dtype.itemsize // 4)
    for name in _HISTORY:
        vars(model).pop(name, None)
    model.n_iter_ = model.t_ = 0
    model.n_layers_ = len(sizes)
    arrays = []
    for fan_in, fan_out in pairwise(sizes):
        bound = sqrt((2 if model.activation == "logistic" else 6) / (fan_in + fan_out))
        drawn = random.uniform(-bound, bound, (fan_in + 1, fan_out)).astype(dtype, copy=False)
        arrays += [drawn[:-1], drawn[-1]]
    return arrays


def _warm_start(
    model: BaseEstimator, sizes: list[int], call: FitArguments, pending: list[Warning]
) -> list[Array]:
    initial = weights_of(model)
    *hidden, units = [bias.size for bias in initial[1::2]]
    if units != sizes[-1]:
        raise DensaError(f"y needs {sizes[-1]} output units, but the model has {units}.")
    if hidden != sizes[1:-1] and not call.incremental:
        message = f"warm_start keeps the hidden layers {hidden}, so hidden_layer_sizes is ignored."
        pending.append(DensaWarning(message))
    return initial


def _weighted_rows(
    X: Any, dtype: np.dtype, targets: Array, weights: Array | None, class_weights: Array | None
) -> Rows:
    if class_weights is not None:
        factors = class_weights[targets]
        weights = factors if weights is None else factors * weights
        if not weights.any():
            raise DensaError("class_weight leaves every row with a weight of 0.")
    return rows_of(X, dtype, targets, weights)


@contextmanager
def _generator_for(random_state: int | RandomState | None) -> Iterator[RandomState]:
    if type(random_state) is not int:
        yield check_random_state(random_state)
        return
    try:
        generator = _idle_generators.pop()
    except IndexError:
        generator = RandomState()
    generator.seed(random_state)
    yield generator
    _idle_generators.append(generator)


def _solve_as_task(
    model: BaseEstimator, run: SolverRun, squares: float, data: dict[str, Any]
) -> SolverOutcome:
    """`_solve`, reporting to the model's callbacks. `data` is what their hooks may ask for."""
    arguments, is_lbfgs = {"estimator": model, **data}, model.solver == "lbfgs"
    root = model._init_callback_context(
        task_name="partial_fit" if run.incremental else "fit",
        max_subtasks=1 if run.incremental and not is_lbfgs else model.max_iter,
    )
    running = []  # Each epoch or iteration is a subtask. This holds one that has not ended.

    def begin() -> None:
        running.append(root.subcontext(task_name="lbfgs-iter" if is_lbfgs else "epoch"))
        running[0].call_on_fit_task_begin(**arguments)

    def end(attributes: Callable[[], dict[str, Any]] | None, is_last: bool) -> bool:
        stop = running.pop().call_on_fit_task_end(**arguments, reconstruction_attributes=attributes)
        if not (stop or is_last):
            begin()
        return stop

    root.call_on_fit_task_begin(**arguments)
    begin()
    outcome = _solve(model, run._replace(on_iteration=end), squares)
    if running:
        end(None, True)
    root.call_on_fit_task_end(**arguments, reconstruction_attributes={})
    return outcome
