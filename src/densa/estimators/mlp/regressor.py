"""The face for quantities."""

from typing import Any, ClassVar, Self

from scipy.sparse import issparse
from sklearn.base import RegressorMixin

from densa.errors import DensaError
from densa.estimators.mlp.base import BaseMLP
from densa.estimators.mlp.fitting import Call, Targets, fit
from densa.estimators.mlp.parameters import REGRESSOR_CONSTRAINTS
from densa.network.activations import Array


class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor`: the same arguments give the same model, sooner.

    Its arguments, methods and attributes are those of `sklearn.neural_network.MLPRegressor`.
    It adds `dropout`, `time_limit`, `monitor` and `validation_loss_curve_`, which are as in
    `densa.MLPClassifier`; the score that early stopping watches by default is R².
    """

    _parameter_constraints: ClassVar = REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        loss: str = "squared_error",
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
    ) -> None:
        self._keep_arguments(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        fit(self, Call(X, y, sample_weight, True))
        return self

    def predict(self, X: Any) -> Array:
        """A number for each row, or a row of them if y had several columns."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _learn_targets(self, y: Any, weights: Array | None, call: Call, fresh: bool) -> Targets:
        if fresh:
            self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
            self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        return Targets(self._known_targets(y))

    def _known_targets(self, y: Any) -> Array:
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
