"""Rosenblatt's perceptron: a weighted sum, a step function, and an update after each mistake."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from densa.errors import DensaError
from densa.estimators.mlp.arguments import guarded
from densa.network.checks import check_rate

_UNFITTED = "This %(name)s is not fitted yet. Call fit, or set both coef_ and intercept_."


class Perceptron(ClassifierMixin, BaseEstimator):
    """A unit that predicts the second of two classes where its weighted sum is above 0.

    Weights start at 0 and rows are taken in order. After a mistake, the weights move by
    `learning_rate` * (target - output) * row. Training ends after an epoch with no mistake, or
    after `epochs`. With `bias=False` the boundary passes through the origin. Three or more
    classes get a unit each, and the largest sum wins.

    `coef_` (units, features) and `intercept_` (units,) can be read and set. `mistakes_` counts
    the misclassified rows in each epoch.
    """

    def __init__(self, learning_rate: float = 1.0, epochs: int = 100, bias: bool = True) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.bias = bias

    def fit(self, X: Any, y: Any) -> Self:
        if not (isinstance(self.epochs, Integral) and self.epochs > 0):
            raise DensaError(f"epochs must be a whole number above 0, not {self.epochs!r}.")
        X, y = self._check_training(X, y, reset=True)
        self._initialise(y)
        for _ in range(self.epochs):
            if self._epoch(X, y) == 0:
                break
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One pass over these rows. The first call needs `classes` unless `y` has them all."""
        first_call = not hasattr(self, "classes_")
        X, y = self._check_training(X, y, reset=first_call)
        if first_call:
            assigned = {k: v for k, v in vars(self).items() if k in ("coef_", "intercept_")}
            self._initialise(y if classes is None else classes)
            for name, given in assigned.items():
                if np.size(given) != (initial := getattr(self, name)).size:
                    raise DensaError(
                        f"{name} needs shape {initial.shape} for these rows and classes."
                    )
                initial[:] = np.reshape(given, initial.shape)
        if len(new := np.setdiff1d(y, self.classes_)):
            raise DensaError(f"y has the class {new.tolist()[0]!r}, which the first call lacked.")
        self._epoch(X, y)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The weighted sums: one for each row or, with three or more classes, (rows, classes)."""
        check_is_fitted(self, ["coef_", "intercept_"], msg=_UNFITTED)
        X = guarded(validate_data, X)(self, X, dtype=np.float64, reset=False)
        weights = np.atleast_2d(self.coef_)
        if weights.shape[1] != X.shape[1]:
            raise DensaError(f"X has {X.shape[1]} features, but coef_ has {weights.shape[1]}.")
        sums = X @ weights.T + self.intercept_
        return sums[:, 0] if sums.shape[1] == 1 else sums

    def predict(self, X: Any) -> np.ndarray:
        sums = self.decision_function(X)
        return self._labels()[(sums > 0).astype(int) if sums.ndim == 1 else sums.argmax(axis=1)]

    def hidden_activations(self, X: Any) -> list[np.ndarray]:
        """An empty list, as for any densa model with no hidden layer."""
        self.decision_function(X)
        return []

    @property
    def n_epochs_(self) -> int:
        return len(self.mistakes_)

    def _labels(self) -> np.ndarray:
        """With weights that were set by hand and never fitted, classes are numbered from 0."""
        return getattr(self, "classes_", np.arange(max(2, len(np.atleast_2d(self.coef_)))))

    def _check_training(self, X: Any, y: Any, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        check_rate(self.learning_rate)
        if not isinstance(self.bias, bool | np.bool_):
            raise DensaError(f"bias must be True or False, not {self.bias!r}.")
        X, y = guarded(validate_data, X)(self, X, y, dtype=np.float64, reset=reset)
        check_classification_targets(y)
        return X, y

    def _initialise(self, labels: Any) -> None:
        classes = np.unique(labels)
        if len(classes) < 2:
            raise DensaError("y has only one class, so there is nothing to tell apart.")
        units = 1 if len(classes) == 2 else len(classes)
        self.classes_ = classes
        self.coef_, self.intercept_ = np.zeros((units, self.n_features_in_)), np.zeros(units)
        self.mistakes_: list[int] = []

    @np.errstate(over="ignore", invalid="ignore")
    def _epoch(self, X: np.ndarray, y: np.ndarray) -> int:
        weights = np.array(self.coef_, float, ndmin=2)
        bias = np.array(self.intercept_, float, ndmin=1)
        targets = (y[:, None] == self.classes_[-len(bias) :]).astype(float)
        mistakes = 0
        for row, target in zip(X, targets, strict=True):
            error = target - (weights @ row + bias > 0)
            if error.any():
                mistakes += 1
                weights += self.learning_rate * np.outer(error, row)
                if self.bias:
                    bias += self.learning_rate * error
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise DensaError("the weights overflowed. Scale X, or lower the learning rate.")
        self.coef_, self.intercept_ = weights, bias
        self.mistakes_.append(mistakes)
        return mistakes
