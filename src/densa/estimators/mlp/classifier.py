"""The face for classes."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from densa.errors import DensaError
from densa.estimators.mlp.base import BaseMLP
from densa.estimators.mlp.fitting import Call, Targets, fit
from densa.estimators.mlp.parameters import CLASSIFIER_CONSTRAINTS
from densa.estimators.mlp.targets import (
    check_class_count,
    class_numbers,
    class_weighted,
    classes_in,
    decisions,
    indicators,
)
from densa.network.activations import Array


def _learns_in_batches(model: Any) -> bool:
    if model.solver not in ("adam", "sgd"):
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. "
            f"{model.solver} is not stochastic."
        )
    return True


class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`: the same arguments give the same model, sooner.

    Its arguments, methods and attributes are those of `sklearn.neural_network.MLPClassifier`,
    and these, which are off by default.

    Parameters
    ----------
    dropout : float, default=0.0
        The share of hidden units silenced at random for each training row.
    time_limit : float, default=None
        Seconds after which training stops, and keeps what it has.
    monitor : {"score", "loss"}, default="score"
        What early stopping watches on the validation rows: accuracy or log-loss.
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

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        time_limit: float | None = None,
        monitor: str = "score",
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @available_if(_learns_in_batches)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call must list all the `classes`."""
        fit(self, Call(X, y, sample_weight, True, classes=classes))
        return self

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row; with several labels, a row of 0 and 1."""
        chosen = decisions(self._outputs(X), self.out_activation_)
        if chosen.ndim == 1:
            return np.asarray(self.classes_).take(chosen, mode="clip")  # A lone class is always it.
        if not self._sparse_labels:
            return chosen
        as_array = get_config().get("sparse_interface") == "sparray"
        return (csr_array if as_array else csr_matrix)(chosen)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class or label, in the order of `classes_`."""
        outputs = self._outputs(X)
        return np.concatenate((1 - outputs, outputs), axis=1) if outputs.shape[1] == 1 else outputs

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _learn_targets(self, y: Any, weights: Array | None, call: Call, fresh: bool) -> Targets:
        if call.incremental:
            self._settle_classes(call.classes)
        elif not (self.warm_start and "classes_" in vars(self)):
            self.classes_, self._sparse_labels = classes_in(y), issparse(y)
        elif set(classes := classes_in(y)) != set(self.classes_):
            raise DensaError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {classes}"
            )
        if fresh:
            several = y.ndim == 1 and len(self.classes_) > 2
            self.out_activation_ = "softmax" if several else "logistic"
            self.n_outputs_ = len(self.classes_) if several or y.ndim == 2 else 1
        values = self._known_targets(y)
        return Targets(values, self._class_weights(values, weights, call))

    def _known_targets(self, y: Any) -> Array:
        multilabel = self.out_activation_ == "logistic" and self.n_outputs_ > 1
        if multilabel != (y.ndim == 2):
            raise DensaError(
                f"The object was {'' if multilabel else 'not '}fitted with multilabel input, "
                f"so y cannot have shape {y.shape}."
            )
        return (indicators if multilabel else class_numbers)(y, np.asarray(self.classes_))

    def _settle_classes(self, classes: Any) -> None:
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

    def _class_weights(self, values: Array, weights: Array | None, call: Call) -> Array | None:
        if self.class_weight is None:
            return None
        if values.ndim == 2:
            raise DensaError("class_weight needs one label per row. Use sample_weight instead.")
        if call.incremental and self.class_weight == "balanced":
            raise DensaError(
                "class_weight='balanced' needs all the rows, which partial_fit never sees. "
                "Give a dict, from sklearn.utils.class_weight.compute_class_weight."
            )
        return class_weighted(self.class_weight, self.classes_, values, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
