"""The preset for a pretrained network, and when to suggest one."""

import os
from collections.abc import Callable
from typing import Any

from fleetnet.data.dataset import Dataset
from fleetnet.data.traits import are_strokes
from fleetnet.files import PathLike
from fleetnet.methods.layers import Output
from fleetnet.methods.normalization import LayerNorm
from fleetnet.methods.optimizers import Adam
from fleetnet.methods.schedules import Cosine
from fleetnet.model.recipe import Recipe
from fleetnet.model.timm import SUGGESTED
from fleetnet.training.pretrained import pretrained_layers
from fleetnet.workflow.messages import log

_FEW_PICTURES = 5000
_PRIOR_FOR_CLASSES, _PRIOR_FOR_NUMBERS = 20, 300
"""The penalty times the number of rows: the more there are, the more they outweigh it."""


def pretrained(name: PathLike) -> Callable[..., Recipe]:
    """The rule for one of timm's ResNets, frozen under five calibrated linear heads.

    Args:
        name: A model on the Hugging Face Hub, such as "timm/resnet18.a1_in1k", or a folder that
            holds its config.json and model.safetensors.
    """

    def rule(X: Any, y: Any = None) -> Recipe:
        data = Dataset.of(X, y)
        data = data if data.is_table else data.converted(is_table=False)
        body = pretrained_layers(os.fspath(name), data.X.shape[1:])
        task = data.guess_task()
        prior = _PRIOR_FOR_NUMBERS if task == "regression" else _PRIOR_FOR_CLASSES
        return Recipe(
            # The norm gives any network's features one scale, so that one penalty suits them all,
            # and tanh keeps a few very large ones from deciding a row.
            (*body, LayerNorm("tanh", frozen=True), Output()),
            optimizer=Adam(Cosine(0.01)),
            batch_size="auto",
            epochs=min(200, max(20, round(30_000 / data.count))),
            l2=float(f"{prior / data.count:.2g}"),
            label_smoothing=0.3 if task == "classification" else 0,  # calibration undoes the doubt
            bags=5,
            calibrate=True,
            pretrained=os.fspath(name),
        )

    return rule


def suggest_pretrained(data: Dataset) -> None:
    """For a small folder of photographs, which is too little to learn to see from."""
    if data.files is not None and data.count <= _FEW_PICTURES and not are_strokes(data):
        log.info(
            f"With only {data.count:,} photographs, a pretrained network usually does far better: "
            f"try `pretrained='{SUGGESTED}'`."
        )
