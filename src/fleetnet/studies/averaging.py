"""Averaging the models of folds or restarts."""

from collections.abc import Iterable
from dataclasses import replace

from fleetnet.training.model import Model


def average(models: Iterable[Model]) -> Model:
    """One model whose predictions are the mean of these models'."""
    members = list(models)
    return replace(
        members[0],
        networks=[network for model in members for network in model.networks],
        histories=[history for model in members for history in model.histories],
    )
