"""Any of densa's estimators, or a `Network`, as a model to study or as an ONNX graph."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from densa.errors import DensaError
from densa.estimators.mlp import MLPClassifier, MLPRegressor
from densa.estimators.perceptron import Perceptron
from densa.estimators.tabular import TabularEstimator, fitted_model
from densa.model.bare import bare_model
from densa.model.model import Model
from densa.network.network import Network

if TYPE_CHECKING:
    from densa.model.onnx.graph import Graph


def last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Of a Pipeline, with the rows as its other steps hand them on. Of any other, itself."""
    if not isinstance(model, Pipeline):
        return model, X
    if len(model) > 1:
        X = model[:-1].transform(X)
    return last_step(model[-1], X.toarray() if hasattr(X, "toarray") else X)


def step_outputs(model: object) -> list[str]:
    """The names of the columns that a Pipeline's last step takes, if its other steps know them."""
    if isinstance(model, Pipeline) and len(model) > 1:
        with suppress(AttributeError, ValueError):
            return list(model[:-1].get_feature_names_out())
    return []


def model_of(estimator: object) -> Model:
    match estimator:
        case TabularEstimator():
            return fitted_model(estimator)
        case Network():
            return bare_model(estimator)
        case MLPClassifier() | MLPRegressor():
            classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
            names = getattr(estimator, "feature_names_in_", ())
            return bare_model(estimator.network_, classes, names)
        case Perceptron():
            raise DensaError(
                "a Perceptron has no layers or gradients to study. Its weights are coef_ and "
                "intercept_, and decision_function(X) gives its sums."
            )
    raise DensaError(
        f"expected a densa table estimator, MLP or Network, not {type(estimator).__name__}."
        + " Pass its best_estimator_." * hasattr(estimator, "best_estimator_")
    )


def graph_of(model: object, level: float | None = None) -> "Graph":
    from densa.model.onnx import models  # Only this function needs the `onnx` extra.

    match model:
        case TabularEstimator():
            return models.table_graph(fitted_model(model), level)
        case _ if level is not None:
            raise DensaError("only a TabularRegressor has intervals. Leave confidence_level out.")
        case MLPClassifier():
            return models.classifier_graph(model.network_, np.asarray(model.classes_))
        case MLPRegressor():
            return models.network_graph(model.network_, is_flat=True)
        case Network():
            return models.network_graph(model)
        case Perceptron():
            check_is_fitted(model, "coef_")
            weights, bias = np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)
            sums = Network([weights], [bias], output="identity")
            return models.perceptron_graph(sums, np.asarray(model._labels()))
    raise DensaError(
        f"to_onnx takes one of densa's estimators or a Network, not a {type(model).__name__}. "
        "For a Pipeline or a search, pass the densa model inside it."
    )
