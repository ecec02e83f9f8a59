"""Estimators with scikit-learn's interface."""

from fleetnet.estimators.mlp import MLPClassifier, MLPRegressor
from fleetnet.estimators.tabular import TabularClassifier, TabularRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor"]
