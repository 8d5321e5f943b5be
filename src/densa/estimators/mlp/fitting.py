"""One call to `fit` or `partial_fit`: check, set up, solve, diagnose."""

import warnings
from typing import Any, NamedTuple

from numpy.random import RandomState
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import ConvergenceWarning

from densa.engine.rows import Rows
from densa.errors import DensaError, DensaWarning
from densa.estimators.mlp.callbacks import solve_aloud
from densa.estimators.mlp.diagnoses import cause_of_overflow, diagnose
from densa.estimators.mlp.draws import Stream, initial_weights
from densa.estimators.mlp.full_batch import fit_in_full
from densa.estimators.mlp.inputs import FLOATS, check_training, check_weights, rows_of
from densa.estimators.mlp.job import DIVERGED, INTERRUPTED, OUT_OF_TIME, Job, Listener, Outcome
from densa.estimators.mlp.parameters import check_parameters, hidden_sizes
from densa.estimators.mlp.stochastic import fit_in_batches
from densa.estimators.mlp.weights import as_attributes, network_with, weights_of
from densa.network.activations import Array
from densa.network.checks import check_sizes
from densa.network.network import arrays_of

# What a fit from new weights must not inherit from an earlier one.
_HISTORY = (
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "validation_loss_curve_",
    "best_validation_score_",
    "_best_validation_loss",
    "_no_improvement_count",
    "_optimizer",
)


class Call(NamedTuple):
    """The arguments, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    incremental: bool
    X_val: Any = None
    y_val: Any = None
    classes: Any = None


class Targets(NamedTuple):
    """What a face makes of y, once it has set `n_outputs_` and `out_activation_`."""

    values: Array
    # By class number, a factor on the row weights.
    class_weights: Array | None = None


def fit(model: Any, call: Call) -> None:
    """A call that fails leaves the model as it was. An interrupted one keeps what it learned."""
    check_parameters(model)
    _check_call(model, call)
    before = vars(model).copy()
    pending: list[Warning] = []
    try:
        with Stream(model.random_state) as random:
            reason = _fit(model, call, random, pending)
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
    if reason == INTERRUPTED:
        try:
            warnings.warn("Training interrupted by user.", stacklevel=3)
        finally:
            raise KeyboardInterrupt
    for warning in pending:
        warnings.warn(warning, stacklevel=3)


def _check_call(model: Any, call: Call) -> None:
    if call.incremental and model.early_stopping and model.solver != "lbfgs":
        raise DensaError("partial_fit does not support early_stopping=True")
    if (call.X_val is None) != (call.y_val is None):
        raise DensaError("give both X_val and y_val, or neither.")
    if call.X_val is not None and model.solver == "lbfgs":
        raise DensaError("X_val needs solver='adam' or 'sgd': L-BFGS does not validate.")


def _fit(model: Any, call: Call, random: RandomState, pending: list[Warning]) -> str:
    fresh = "coefs_" not in vars(model) or not (model.warm_start or call.incremental)
    hidden = hidden_sizes(model)
    X, y, squares = check_training(model, call.X, call.y, reset=fresh)
    weights = check_weights(call.sample_weight, X)
    targets = model._learn_targets(y, weights, call, fresh)
    sizes = [X.shape[1], *hidden, model.n_outputs_]
    start = _begin(model, random, sizes, X.dtype) if fresh else _resume(model, sizes, call, pending)
    dtype = start[0].dtype if start[0].dtype in FLOATS else FLOATS[0]
    # SciPy's optimiser takes its steps in float64, even along float32 gradients.
    kept_as = FLOATS[0] if model.solver == "lbfgs" else dtype
    network = network_with(model, [array.astype(kept_as) for array in start], X.shape[1])
    rows = _rows(X, dtype, targets.values, weights, targets)
    own_validation = None
    if call.X_val is not None:
        X_val, y_val, _ = check_training(model, call.X_val, call.y_val, reset=False)
        if issparse(X_val) != issparse(X):
            X_val = csr_array(X_val) if issparse(X) else X_val.toarray()
        own_validation = _rows(X_val, dtype, model._known_targets(y_val), None, targets)

    def solve(listener: Listener | None) -> Outcome:
        job = Job(
            network, start, rows, own_validation, random, fresh, call.incremental, listener, pending
        )
        return _solve(model, job, X, squares)

    if "_skl_callbacks" not in vars(model):
        return solve(None).reason
    metadata = None if weights is None else {"sample_weight": weights}
    data = {"X": call.X, "y": call.y, "metadata": metadata}
    return solve_aloud(model, solve, data, call.incremental).reason


def _solve(model: Any, job: Job, X: Any, squares: float) -> Outcome:
    outcome = (fit_in_full if model.solver == "lbfgs" else fit_in_batches)(model, job)
    if outcome.reason == DIVERGED:
        raise DensaError(
            "Solver produced non-finite parameter weights. The input data may contain large "
            "values and need to be preprocessed. "
            + cause_of_overflow(model, job, outcome.losses, X)
        )
    vars(model).update(as_attributes(arrays_of(job.network)))
    if outcome.reason == OUT_OF_TIME:
        message = f"time_limit={model.time_limit:g} was reached before training converged."
        job.warnings.append(ConvergenceWarning(message))
    if outcome.reason != INTERRUPTED and (cause := diagnose(model, job, outcome, X, squares)):
        job.warnings.append(DensaWarning(cause))
    return outcome


def _begin(model: Any, random: RandomState, sizes: list[int], dtype: Any) -> list[Array]:
    check_sizes(sizes, copies=dtype.itemsize // 4)
    for name in _HISTORY:
        vars(model).pop(name, None)
    model.n_iter_ = model.t_ = 0
    model.n_layers_ = len(sizes)
    return initial_weights(random, sizes, model.activation, dtype)


def _resume(model: Any, sizes: list[int], call: Call, pending: list[Warning]) -> list[Array]:
    start = weights_of(model)
    *hidden, units = [bias.size for bias in start[1::2]]
    if units != sizes[-1]:
        raise DensaError(f"y needs {sizes[-1]} output units, but the model has {units}.")
    if hidden != sizes[1:-1] and not call.incremental:
        message = f"warm_start keeps the hidden layers {hidden}, so hidden_layer_sizes is ignored."
        pending.append(DensaWarning(message))
    return start


def _rows(X: Any, dtype: Any, values: Array, weights: Array | None, targets: Targets) -> Rows:
    if targets.class_weights is not None:
        factors = targets.class_weights[values]
        weights = factors if weights is None else factors * weights
        if not weights.any():
            raise DensaError("class_weight leaves every row with a weight of 0.")
    return rows_of(X, dtype, values, weights)
