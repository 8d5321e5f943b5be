"""scikit-learn's MLP on densa's engine: the same arguments give the same model."""

from densa.estimators.mlp.classifier import MLPClassifier
from densa.estimators.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
