"""Which ONNX graph each kind of estimator gets."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from densa.errors import DensaError
from densa.estimators.inputs import fitted_model
from densa.estimators.mlp import MLPClassifier, MLPRegressor
from densa.estimators.perceptron import Perceptron
from densa.estimators.tabular import TabularClassifier, TabularRegressor
from densa.network.network import Network
from densa.store.onnx import bare
from densa.store.onnx.graph import Graph
from densa.store.onnx.table_model import table_graph


def graph_of(model: Any) -> Graph:
    match model:
        case TabularClassifier() | TabularRegressor():
            return table_graph(fitted_model(model))
        case MLPClassifier():
            return bare.classifier_graph(model.network_, np.asarray(model.classes_))
        case MLPRegressor():
            return bare.regressor_graph(model.network_)
        case Network():
            return bare.network_graph(model)
        case Perceptron():
            check_is_fitted(model, "coef_")
            weights, bias = np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)
            sums = Network([weights], [bias], output="identity")
            return bare.perceptron_graph(sums, np.asarray(model._labels()))
    raise DensaError(
        f"to_onnx takes one of densa's estimators or a Network, not a {type(model).__name__}. "
        "For a Pipeline or a search, pass the densa model inside it."
    )
