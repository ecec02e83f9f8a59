"""Estimators with scikit-learn's interface."""

from fleetnet.estimators.mlp import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
