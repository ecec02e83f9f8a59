"""The parts of a report that describe training and the trained model."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from fleetnet import plots
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.layers import Dense, Weighted
from fleetnet.plots.pictures import is_picture
from fleetnet.reports.importance import permutation_importance
from fleetnet.reports.page import Listing, Plot, Section, Table
from fleetnet.studies.results import CrossValidation
from fleetnet.training.model import Model

_SHUFFLED_ROWS = 200_000
"""About the most rows to predict for the columns' importance, so that wide tables stay quick."""


def training(title: str, result: Model | CrossValidation, model: Model) -> Section:
    if not len(model.history):
        return Section(title, [])
    kept = "the best epoch's" if model.recipe.early_stopping else "the last epoch's"
    ending = (
        f"It stopped because {model.history.stop_reason}, and"
        if result is model and len(model.histories) == 1
        else "Each network"
    )
    captions = {
        "loss": f"{ending} kept {kept} weights.",
        "error": "Training figures are running means, taken with any dropout or augmentation on.",
    }
    return Section(
        title,
        [
            Plot(
                measure.title(), partial(plots.training_curves, result, measure), caption, height=3
            )
            for measure, caption in captions.items()
        ],
    )


def columns(held_out: Sequence[tuple[Model, Any, Any]]) -> Section:
    """Of a table: each model's use of the columns on its own held-out X and y, and their reading."""
    encoder = held_out[0][0].encoder
    assert encoder is not None
    repeats = 1 if len(held_out) > 1 else 5 if len(encoder.features) <= 50 else 2
    rows = _SHUFFLED_ROWS // (len(encoder.features) * repeats * len(held_out))
    found = [
        permutation_importance(*part, repeats=repeats, rows=int(np.clip(rows, 200, 2000)))
        for part in held_out
    ]
    names = dict.fromkeys(name for rises in found for name in rises)
    rises = {name: np.concatenate([part.get(name, [0]) for part in found]) for name in names}
    measure = "RMSE" if held_out[0][0].task.name == "regression" else "loss"
    caption = (
        f"The rise in {measure} on held-out rows, with its range over "
        f"{'folds' if len(found) > 1 else 'shuffles'}. Columns that are alike cover for each other."
    )
    shown = min(len(rises), 20)
    title = "Permutation importance" + f", top {shown} of {len(rises)}" * (shown < len(rises))
    draw = partial(plots.importance, rises, count=shown)
    readings = Table(
        "How each was read", ["Column", "Reading"], list(encoder.readings.items()), words=2
    )
    return Section("Columns", [Plot(title, draw, caption, height=1 + 0.18 * shown), readings])


def weights(title: str, model: Model) -> Section:
    network = model.networks[0]
    learning = [network.layers[index] for index in sorted({t.layer for t in network.tensors})]
    first, last, matrices = learning[0], learning[-1], [group[0] for group in model.weights]
    legend = "A square's area is a weight's size; white is positive and black negative."
    parts, units = [], "Hidden units" if len(learning) > 1 else "Output units"
    over_pixels = isinstance(first, Dense) and len(matrices[0]) == prod(model.inputs.shape)
    if isinstance(first, Conv2D) or (takes_pictures(model) and over_pixels):
        units, count = "Filters" if isinstance(first, Conv2D) else units, matrices[0].shape[-1]
        caption = f"The strongest 48 of {count:,}. " * (count > 48) + "Each has its own scale"
        coloured = model.inputs.shape[2:] == (3,)
        caption += ", with zero as grey." if coloured else "; red is positive and blue negative."
        size = 4 if count > 16 else 1.4
        parts.append(Plot(units, partial(plots.weight_images, model), caption, True, size))
        if over_pixels and prod(model.inputs.shape[:2]) <= 64 * 64:
            name = f"Hinton diagrams of the strongest {units.lower()}"
            parts.append(Plot(name, partial(plots.hinton_images, model), legend, wide=True))
    elif isinstance(first, Dense) and len(learning) > 1:
        draw = partial(plots.hinton, matrices[0])
        parts.append(Plot("Hinton diagram of the first hidden layer", draw, legend, True, 3.6))
    if isinstance(last, Dense):
        named = model.classes if model.classes is not None and last.units > 1 else None
        draw = partial(plots.hinton, matrices[-1], units=named)
        height = min(3.6, 0.7 + 0.3 * last.units)
        parts.append(Plot("Hinton diagram of the output units", draw, legend, True, height))
    return Section(title + " of the first network" * (len(model.networks) > 1), parts)


def recipe(title: str, model: Model) -> Section:
    network = model.networks[0]
    rows = [
        [
            _describe(layer),
            " \N{MULTIPLICATION SIGN} ".join(map(str, network.shapes[index + 1])),
            f"{sum(tensor.trainable for tensor in network.of_layer(index)):,}",
        ]
        for index, layer in enumerate(network.layers)
    ]
    layers = Table("Layers", ["Layer", "Output", "Parameters"], rows)
    return Section(title, [layers, Listing("Settings", model.recipe.to_toml())])


def takes_pictures(model: Model) -> bool:
    return model.encoder is None and is_picture(model.inputs.shape)


def _describe(layer: Any) -> str:
    if not isinstance(layer, Weighted):
        return repr(layer)
    size = (
        f" {layer.size} \N{MULTIPLICATION SIGN} {layer.size}" if isinstance(layer, Conv2D) else ""
    )
    return f"{type(layer).__name__}{size}, {layer.activation}"
