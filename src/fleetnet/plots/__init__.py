"""The report's plots. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from fleetnet.plots.classes import confusion_matrix, reliability
from fleetnet.plots.curves import sweep_curves, training_curves
from fleetnet.plots.pictures import mistakes, weight_images
from fleetnet.plots.regression import predicted_against_true, residuals
from fleetnet.plots.scores import fold_scores, importance, learning_curve, sweep_scores
from fleetnet.plots.squares import hinton, hinton_images
from fleetnet.plots.surface import error_surface
from fleetnet.plots.thresholds import precision_recall_curve, roc_curve
from fleetnet.plots.timeline import error_over_time

__all__ = [
    "confusion_matrix",
    "error_over_time",
    "error_surface",
    "fold_scores",
    "hinton",
    "hinton_images",
    "importance",
    "learning_curve",
    "mistakes",
    "precision_recall_curve",
    "predicted_against_true",
    "reliability",
    "residuals",
    "roc_curve",
    "sweep_curves",
    "sweep_scores",
    "training_curves",
    "weight_images",
]
