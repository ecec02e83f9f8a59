"""Short names for usual changes to a recipe."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from fleetnet.methods.layers import Dense, Dropout, Layer, Weighted
from fleetnet.methods.settings import replace_at

OF_LAYERS = ("hidden", "activation", "dropout", "input_dropout")
OF_OPTIMIZER = ("learning_rate", "momentum")
SHORTHANDS = OF_LAYERS + OF_OPTIMIZER


def reshaped(layers: tuple[Layer, ...], changes: Mapping[str, Any]) -> tuple[Layer, ...]:
    """What comes before the first dense layer, such as convolutions or an embedding, stays."""
    *body, last = layers
    front = list(takewhile(lambda layer: not isinstance(layer, Dense), body))
    hidden = body[len(front) :]
    if "hidden" in changes:
        hidden = _resized(hidden, changes["hidden"])
    if "dropout" in changes:
        kept = [layer for layer in hidden if not isinstance(layer, Dropout)]
        hidden = [x for layer in kept for x in (layer, *_dropout(changes["dropout"]))]
    if "input_dropout" in changes:
        front = front[:-1] if front and isinstance(front[-1], Dropout) else front
        front += _dropout(changes["input_dropout"])
    body = front + hidden
    if "activation" in changes:
        activation = changes["activation"]
        body = [
            replace_at(layer, "activation", activation) if isinstance(layer, Weighted) else layer
            for layer in body
        ]
    return (*body, last)


def _resized(hidden: list[Layer], widths: Any) -> list[Layer]:
    """Each new layer is like the first old one, and is followed by the same dropout."""
    widths = widths if isinstance(widths, list | tuple) else [widths] if widths else []
    first = hidden[0] if hidden else Dense(1, "relu")
    after = [layer for layer in hidden[1:2] if isinstance(layer, Dropout)]
    return [x for width in widths for x in (replace_at(first, "units", width), *after)]


def _dropout(rate: float) -> list[Layer]:
    return [Dropout(rate)] if rate else []
