"""scikit-learn's MLP on densa's engine: the same arguments give the same model."""

from densa.estimators.mlp.estimators import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
