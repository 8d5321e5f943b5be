"""What the classifier and the regressor share."""

from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from densa.estimators.mlp.answers import hidden_outputs_for, outputs_for
from densa.estimators.mlp.callbacks import CallbackSupportMixin
from densa.estimators.mlp.fitting import Call, fit
from densa.estimators.mlp.inputs import check_features
from densa.estimators.mlp.weights import network_with, weights_of
from densa.network.activations import Array
from densa.network.network import Network


class BaseMLP(CallbackSupportMixin, BaseEstimator):
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train on X, dense or sparse, and y.

        `X_val` and `y_val` are scored after each epoch. With `early_stopping=True` they decide
        when to stop, and no rows of X are held out.
        """
        fit(self, Call(X, y, sample_weight, False, X_val, y_val))
        return self

    def hidden_activations(self, X: Any) -> list[Array]:
        """The outputs of each hidden layer, as a list of (rows, units) arrays."""
        return hidden_outputs_for(self, self._checked(X))

    @property
    def network_(self) -> Network:
        """The model as a `densa.Network`, which shares `coefs_` and `intercepts_`."""
        check_is_fitted(self)
        return network_with(self, weights_of(self))

    def _outputs(self, X: Any) -> Array:
        return outputs_for(self, self._checked(X))

    def _checked(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_features(self, X)

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update(arguments)
        del self.self

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
