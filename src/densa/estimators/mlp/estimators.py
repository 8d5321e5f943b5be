"""`MLPClassifier` and `MLPRegressor`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from densa.errors import DensaError
from densa.estimators.mlp.arguments import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    check_class_count,
    check_features,
    class_indices,
    classes_in,
)
from densa.estimators.mlp.fitting import FitArguments, fit
from densa.estimators.mlp.forward import (
    forward,
    forward_hidden,
    network_with,
    predicted_classes,
    weights_of,
)
from densa.network.activations import Array
from densa.network.network import Network

try:
    from sklearn.callback import CallbackSupportMixin
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        def set_callbacks(self, *callbacks: Any) -> None:
            raise DensaError("callbacks need scikit-learn 1.9 or later. Upgrade it.")


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMLP(CallbackSupportMixin, BaseEstimator):
    """A subclass gives the fit two methods. `_encode_targets` turns y into numbers to train on.

    `_fit_targets` first sets `n_outputs_` and `out_activation_`, and adds any class weights.
    """

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    time_limit: float | None = None
    monitor: str = "score"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train on X, dense or sparse, and y.

        `X_val` and `y_val` are scored after each epoch. With `early_stopping=True` they decide
        when to stop, and no rows of X are held out.
        """
        fit(self, FitArguments(X, y, sample_weight, incremental=False, X_val=X_val, y_val=y_val))
        return self

    def hidden_activations(self, X: Any) -> list[Array]:
        """The outputs of each hidden layer, as a list of (rows, units) arrays."""
        return forward_hidden(self, self._check_features(X))

    @property
    def network_(self) -> Network:
        """The model as a `densa.Network`, which shares `coefs_` and `intercepts_`."""
        check_is_fitted(self)
        return network_with(self, weights_of(self))

    def _check_features(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_features(self, X)

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_stochastic(model: BaseEstimator) -> bool:
    if model.solver not in ("adam", "sgd"):
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. "
            f"{model.solver} is not stochastic."
        )
    return True


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`: the same arguments give the same model, sooner.

    Its arguments, methods and attributes are those of `sklearn.neural_network.MLPClassifier`,
    and these, which are off by default.

    Parameters
    ----------
    dropout : float, default=0.0
        The fraction of hidden units set to zero at random for each training row.
    time_limit : float, default=None
        Seconds after which training stops, and keeps what it has.
    monitor : {"score", "loss"}, default="score"
        What early stopping monitors on the validation rows: accuracy or log-loss.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.

    Attributes
    ----------
    validation_loss_curve_ : list or None
        The validation loss after each epoch, if there were validation rows.
    """

    _parameter_constraints: ClassVar = CLASSIFIER_CONSTRAINTS
    loss = "log_loss"
    _sparse_labels = False

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    @available_if(_is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call must list all the `classes`."""
        fit(self, FitArguments(X, y, sample_weight, incremental=True, classes=classes))
        return self

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row; with several labels, a row of 0 and 1."""
        predicted = predicted_classes(forward(self, self._check_features(X)), self.out_activation_)
        if predicted.ndim == 1:
            # With a single class, the output unit may still say 1: hence the clip.
            return np.asarray(self.classes_).take(predicted, mode="clip")
        if not self._sparse_labels:
            return predicted
        as_array = get_config().get("sparse_interface") == "sparray"
        return (csr_array if as_array else csr_matrix)(predicted)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class or label, in the order of `classes_`."""
        outputs = forward(self, self._check_features(X))
        return np.concatenate((1 - outputs, outputs), axis=1) if outputs.shape[1] == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _fit_targets(
        self, y: Any, weights: Array | None, call: FitArguments, from_scratch: bool
    ) -> tuple[Array, Array | None]:
        if call.incremental:
            self._check_partial_fit_classes(call.classes)
        elif not (self.warm_start and "classes_" in vars(self)):
            self.classes_, self._sparse_labels = classes_in(y), issparse(y)
        elif set(classes := classes_in(y)) != set(self.classes_):
            raise DensaError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {classes}"
            )
        if from_scratch:
            multiclass = y.ndim == 1 and len(self.classes_) > 2
            self.out_activation_ = "softmax" if multiclass else "logistic"
            self.n_outputs_ = len(self.classes_) if multiclass or y.ndim == 2 else 1
        targets = self._encode_targets(y)
        return targets, self._class_weights(targets, weights, call)

    def _encode_targets(self, y: Any) -> Array:
        multilabel = self.out_activation_ == "logistic" and self.n_outputs_ > 1
        if multilabel != (y.ndim == 2):
            raise DensaError(
                f"The object was {'' if multilabel else 'not '}fitted with multilabel input, "
                f"so y cannot have shape {y.shape}."
            )
        if not multilabel:
            return class_indices(y, np.asarray(self.classes_))
        if len(classes_in(y)) != (labels := len(self.classes_)):
            raise DensaError(f"y has {y.shape[1]} columns, but the model has {labels} labels.")
        return (y.toarray() if issparse(y) else y) != 0

    def _check_partial_fit_classes(self, classes: Any) -> None:
        if "classes_" not in vars(self):
            if classes is None:
                raise DensaError("classes must be passed on the first call to partial_fit.")
            self.classes_ = check_class_count(unique_labels(classes))
        elif not (
            classes is None
            or np.array_equal(self.classes_, classes)
            or np.array_equal(self.classes_, unique_labels(classes))
        ):
            raise DensaError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )

    def _class_weights(
        self, targets: Array, weights: Array | None, call: FitArguments
    ) -> Array | None:
        """The weight of each class. "balanced" gives every class the same total weight."""
        given, classes = self.class_weight, self.classes_
        if given is None:
            return None
        if targets.ndim == 2:
            raise DensaError("class_weight needs one label per row. Use sample_weight instead.")
        if given != "balanced":
            factors = compute_class_weight(given, classes=classes, y=classes[targets])
            if not (np.isfinite(factors).all() and factors.min() >= 0):
                raise DensaError(f"class_weight must be finite and not negative, got {given}.")
            return factors
        if call.incremental:
            raise DensaError(
                "class_weight='balanced' needs all the rows, which partial_fit never sees. "
                "Give a dict, from sklearn.utils.class_weight.compute_class_weight."
            )
        totals = np.bincount(targets, weights, len(classes))
        # A class may have no weight to scale.
        return totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor`: the same arguments give the same model, sooner.

    Its arguments, methods and attributes are those of `sklearn.neural_network.MLPRegressor`.
    It adds `dropout`, `time_limit`, `monitor` and `validation_loss_curve_`, which are as in
    `densa.MLPClassifier`; the score that early stopping monitors by default is R².
    """

    _parameter_constraints: ClassVar = REGRESSOR_CONSTRAINTS

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        fit(self, FitArguments(X, y, sample_weight, incremental=True))
        return self

    def predict(self, X: Any) -> Array:
        """A number for each row, or a row of them if y had several columns."""
        outputs = forward(self, self._check_features(X))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _fit_targets(
        self, y: Any, weights: Array | None, call: FitArguments, from_scratch: bool
    ) -> tuple[Array, Array | None]:
        if from_scratch:
            self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
            self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        return self._encode_targets(y), None

    def _encode_targets(self, y: Any) -> Array:
        columns = 1 if y.ndim == 1 else y.shape[1]
        if columns != self.n_outputs_:
            raise DensaError(
                f"y has {columns} columns, but the model has {self.n_outputs_} outputs."
            )
        if issparse(y):
            y = y.toarray()
        if y.dtype.kind not in "biuf":
            raise DensaError("y must be numbers. To predict labels, use MLPClassifier.")
        if self.out_activation_ == "exp" and y.min() < 0:
            raise DensaError(
                f"loss='poisson' needs y of 0 or more, but it goes down to {y.min():g}."
            )
        return y
