"""Stand-ins for scikit-learn's two multi-layer perceptrons. Its conventions stay in here."""

from fleetnet.estimators.mlp.classifier import MLPClassifier
from fleetnet.estimators.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
