"""Short names for usual changes to a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from fleetnet.errors import InputError
from fleetnet.methods.activations import Linear, as_activation
from fleetnet.methods.layers import Activated, Dense, Dropout, Layer, Weighted
from fleetnet.methods.normalization import Normalization
from fleetnet.methods.residual import Residual, flattened
from fleetnet.methods.settings import replace_at

OF_LAYERS = ("hidden", "activation", "dropout", "input_dropout")
OF_OPTIMIZER = ("learning_rate", "momentum")
SHORTHANDS = OF_LAYERS + OF_OPTIMIZER


def reshaped(layers: tuple[Layer, ...], changes: Mapping[str, Any]) -> tuple[Layer, ...]:
    """What comes before the first dense layer, such as convolutions or an embedding, stays."""
    *body, last = layers
    front = list(takewhile(lambda layer: not _dense_in([layer]), body))
    hidden = body[len(front) :]
    if "hidden" in changes:
        widths = changes["hidden"]
        widths = widths if isinstance(widths, list | tuple) else [widths] if widths else []
        hidden = _with_blocks(hidden, widths) if _blocks(hidden) else _resized(hidden, widths)
    if "dropout" in changes:
        hidden = _with_dropout(hidden, changes["dropout"])
    if "input_dropout" in changes:
        front = front[:-1] if front and isinstance(front[-1], Dropout) else front
        front += _dropout(changes["input_dropout"])
    body = front + hidden
    if "activation" in changes:
        has_blocks = any(isinstance(layer, Residual) for layer in body)
        body = _with_activation(body, changes["activation"], has_blocks)
    return (*body, last)


def hidden_sizes(layers: Sequence[Layer]) -> list[int]:
    """What `hidden` is now: the width of each block of dense layers, or else of each such layer."""
    body = layers[:-1]
    if blocks := _blocks(body):
        return [_width(body[place]) for place in blocks]
    return [layer.units for layer in body if isinstance(layer, Dense)]


def _dense_in(layers: Sequence[Layer]) -> list[Dense]:
    return [layer for layer in flattened(layers) if isinstance(layer, Dense)]


def _blocks(layers: Sequence[Layer]) -> list[int]:
    return [at for at, x in enumerate(layers) if isinstance(x, Residual) and _dense_in([x])]


def _width(block: Layer) -> int:
    return _dense_in([block])[-1].units


def _resized(hidden: list[Layer], widths: Sequence[Any]) -> list[Layer]:
    """Each new layer is like the first old one, with the same normalisation and dropout after."""
    first = hidden[0] if hidden else Dense(1, "relu")
    after = list(takewhile(lambda layer: isinstance(layer, Dropout | Normalization), hidden[1:]))
    return [x for width in widths for x in (replace_at(first, "units", width), *after)]


def _with_blocks(hidden: list[Layer], widths: Sequence[Any]) -> list[Layer]:
    """A block like the first for each width. Every dense layer grows in proportion."""
    if not widths:
        return []
    if any(width != widths[0] for width in widths):
        raise InputError(
            f"Residual blocks add to their input, so they need one width, not {list(widths)}."
        )
    first, *others = places = _blocks(hidden)
    block, entry = hidden[first], Dense(widths[0])
    between = hidden[first + 1 : others[0]] if others else []
    between = [layer for layer in between if not isinstance(layer, Dense)]
    layers = [*hidden[:first], block, *[*between, block] * (len(widths) - 1)]
    layers = _scaled(layers + hidden[places[-1] + 1 :], entry.units / _width(block))
    # With no dense layer before it, a block was as wide as the inputs.
    return layers if first or entry.units == _width(block) else [entry, *layers]


def _scaled(layers: Sequence[Layer], factor: float) -> list[Layer]:
    def scaled(layer: Layer) -> Layer:
        if isinstance(layer, Residual):
            main, skip = (tuple(_scaled(xs, factor)) for xs in (layer.layers, layer.shortcut))
            return replace(layer, layers=main, shortcut=skip)
        if isinstance(layer, Dense):
            return replace(layer, units=max(1, round(layer.units * factor)))
        return layer

    return list(map(scaled, layers))


def _with_dropout(layers: Sequence[Layer], rate: float) -> list[Layer]:
    """After each layer, or the normalisation of it. A block gets its dropout inside."""
    kept = [layer for layer in layers if not isinstance(layer, Dropout)]
    result: list[Layer] = []
    for before, layer, after in zip([None, *kept], kept, [*kept[1:], None], strict=False):
        if isinstance(layer, Residual):
            result.append(replace(layer, layers=tuple(_with_dropout(layer.layers, rate))))
            continue
        leads_in = isinstance(layer, Normalization) and not isinstance(before, Weighted)
        result += [layer, *_dropout(0 if leads_in or isinstance(after, Normalization) else rate)]
    return result


def _dropout(rate: float) -> list[Layer]:
    return [Dropout(rate)] if rate else []


def _with_activation(layers: Sequence[Layer], activation: Any, has_blocks: bool) -> list[Layer]:
    """Before a normalisation, and among blocks, a layer is linear on purpose and stays so."""
    result = []
    for layer, after in zip(layers, [*layers[1:], None], strict=False):
        if isinstance(layer, Residual):
            layer = replace(layer, layers=tuple(_with_activation(layer.layers, activation, True)))
        is_plain = isinstance(layer, Weighted) and not isinstance(after, Normalization)
        if isinstance(layer, Activated):
            is_linear = isinstance(as_activation(layer.activation), Linear)
            if not is_linear or (is_plain and not has_blocks):
                layer = replace_at(layer, "activation", activation)
        result.append(layer)
    return result
