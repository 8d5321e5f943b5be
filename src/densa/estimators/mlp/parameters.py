"""What the constructors' arguments may be. As in scikit-learn, they are checked at fit."""

from functools import lru_cache
from math import inf
from numbers import Integral, Real
from typing import Any

from densa.errors import DensaError

# Private, but the only way to raise the very errors that scikit-learn's MLP raises.
try:
    from sklearn.utils._param_validation import (
        Interval,
        Options,
        StrOptions,
        validate_parameter_constraints,
    )
except ImportError:
    raise ImportError(
        "densa's MLP does not work with this scikit-learn. Install scikit-learn 1.6.1 to 1.10."
    ) from None

_COUNT = Interval(Integral, 1, None, closed="left")
_ABOVE_ZERO = Interval(Real, 0, None, closed="neither")
_FROM_ZERO = Interval(Real, 0, None, closed="left")
_SHARE = Interval(Real, 0, 1, closed="left")
_PLAIN_TYPES = frozenset({bool, int, float, str, type(None)})

_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", _COUNT],
    "activation": [StrOptions({"identity", "logistic", "tanh", "relu"})],
    "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
    "monitor": [StrOptions({"score", "loss"})],
    "batch_size": [StrOptions({"auto"}), _COUNT],
    "n_iter_no_change": [_COUNT, Options(Real, {inf})],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "time_limit": [_ABOVE_ZERO, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    **{name: [_COUNT] for name in ("max_iter", "max_fun")},
    **{name: [_ABOVE_ZERO] for name in ("learning_rate_init", "epsilon")},
    **{name: [_FROM_ZERO] for name in ("alpha", "power_t", "tol")},
    **{name: [_SHARE] for name in ("validation_fraction", "beta_1", "beta_2", "dropout")},
    **{
        name: ["boolean"]
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")
    },
}
CLASSIFIER_CONSTRAINTS = {**_CONSTRAINTS, "class_weight": [dict, StrOptions({"balanced"}), None]}
REGRESSOR_CONSTRAINTS = {**_CONSTRAINTS, "loss": [StrOptions({"squared_error", "poisson"})]}


def check_parameters(model: Any) -> None:
    """scikit-learn's check takes longer than a small fit, so values that passed are remembered."""
    face: Any = type(model)
    values = vars(model)
    for name in face._parameter_constraints:
        value = values[name]
        if type(value) in _PLAIN_TYPES:
            _check_once(face, name, value)
        elif not (name == "hidden_layer_sizes" and type(value) in (tuple, list)):
            _check(face, name, value)
    if model.dropout and model.solver == "lbfgs":
        raise DensaError("dropout needs solver='adam' or 'sgd': L-BFGS cannot follow a noisy loss.")


def _check(face: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(face._parameter_constraints, {name: value}, face.__name__)


_check_once = lru_cache(maxsize=1024, typed=True)(_check)


def hidden_sizes(model: Any) -> list[int]:
    given = model.hidden_layer_sizes
    sizes = list(given) if hasattr(given, "__iter__") else [given]
    if not all(isinstance(size, Integral) for size in sizes):
        raise DensaError(f"hidden_layer_sizes must be whole numbers, got {sizes}.")
    if min(sizes, default=1) <= 0:
        raise DensaError(f"hidden_layer_sizes must be > 0, got {sizes}.")
    return [int(size) for size in sizes]
