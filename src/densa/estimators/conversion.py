"""Any of densa's estimators, or a `Network`, as a model to study or as an ONNX graph."""

from typing import TYPE_CHECKING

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


def model_of(estimator: object) -> Model:
    match estimator:
        case TabularEstimator():
            return fitted_model(estimator)
        case Network():
            return bare_model(estimator)
        case MLPClassifier() | MLPRegressor():
            network, classes = estimator.network_, np.asarray(getattr(estimator, "classes_", ()))
            return bare_model(
                network, classes.tolist(), getattr(estimator, "feature_names_in_", ())
            )
        case Pipeline():
            raise DensaError(
                "for a Pipeline, pass model[-1], with the rows of model[:-1].transform(X)."
            )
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
            return models.regressor_graph(model.network_)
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
