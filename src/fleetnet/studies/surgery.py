"""Cuts weights and units out of networks. What a function is given stays as it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.layers import Dense, Dropout
from fleetnet.methods.pooling import Pool
from fleetnet.model.member import Member
from fleetnet.model.network import Network, Tensor
from fleetnet.model.prediction import Predictor


def _weights(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.tensors if tensor.declared.is_weight]


def share_remaining(network: Network) -> float:
    tensors = _weights(network)
    return sum(t.trainable for t in tensors) / sum(t.values.size for t in tensors)


def without_small_weights(member: Member, share: float) -> Member:
    """Keeps that share of each network's weights: the largest, whichever layer they are in."""
    networks = [network.clone() for network in member.networks]
    for tensors in map(_weights, networks):
        sizes = [np.where(_alive(t), np.abs(t.values), -1).ravel() for t in tensors]
        for size in sizes:  # a layer without a single weight would cut the network in two
            size[size.argmax()] = np.inf
        ranked = np.concatenate(sizes)
        count = max(len(tensors), round(share * len(ranked)))
        kept = np.zeros(len(ranked), bool)
        kept[np.argsort(-ranked, kind="stable")[:count]] = True
        parts = np.split(kept & (ranked >= 0), np.cumsum([len(size) for size in sizes])[:-1])
        for tensor, part in zip(tensors, parts, strict=True):
            if not part.all():
                tensor.prune(part)
    return replace(member, networks=networks)


def _alive(tensor: Tensor) -> Array:
    return np.ones(tensor.values.shape, bool) if tensor.mask is None else tensor.mask != 0


def hidden_widths(network: Network) -> dict[int, int]:
    """How many units or filters each layer has, of those that can lose some."""
    layers = range(len(network.layers))
    widths = {i: network.shapes[i + 1][-1] for i in layers if _reader(network, i) is not None}
    if not widths:
        raise InputError('This network has no hidden units to remove: prune with `by="weights"`.')
    return widths


def _reader(network: Network, layer: int) -> int | None:
    """The next layer with weights, if both are of known form and nothing between mixes units."""

    def is_known(index: int) -> bool:
        names = [tensor.name for tensor in network.of_layer(index)]
        return isinstance(network.layers[index], Dense | Conv2D) and names == ["W", "b"]

    later = range(layer + 1, len(network.layers))
    reader = next((i for i in later if not isinstance(network.layers[i], Dropout | Pool)), None)
    return reader if reader is not None and is_known(layer) and is_known(reader) else None


def without_idle_units(member: Member, counts: Mapping[int, int], matrix: Any) -> Member:
    """Narrows layers to those counts, judging their units on the rows of `matrix`."""
    for layer, count in counts.items():
        networks = []
        for network in member.networks:
            reader = _reader(network, layer)
            assert reader is not None
            seen = Predictor([network.first_layers(reader)], member.inputs)(matrix)
            seen = seen.reshape(len(seen), *network.shapes[reader])
            networks.append(_narrowed(network, layer, reader, count, seen))
        recipe = replace(member.recipe, layers=networks[0].layers)
        member = replace(member, recipe=recipe, networks=networks)
    return member


def _narrowed(network: Network, layer: int, reader: int, count: int, seen: Array) -> Network:
    """`seen` is the reader's input. Units are on its last axis, as they are on W's and b's."""
    width, (W, b) = seen.shape[-1], network.of_layer(reader)
    # A unit has a row of the reader's weights for each place that it is read at.
    outgoing = W.values.reshape(-1, width, b.values.size)
    is_dense = isinstance(network.layers[reader], Dense)
    seen = seen.reshape(len(seen), -1, width) if is_dense else seen.reshape(-1, 1, width)
    mean, variance = seen.mean(axis=0, dtype=np.float64), seen.var(axis=0, dtype=np.float64)
    # How much the reader's sums would change if a unit gave way to its mean, as it is about to.
    worth = (variance * (outgoing**2).sum(axis=2)).sum(axis=0)
    order = np.argsort(-worth, kind="stable")
    kept, gone = np.sort(order[:count]), order[count:]

    def cut(tensor: Tensor, array: Array) -> Array:
        if tensor is W:
            return array.reshape(outgoing.shape)[:, kept].reshape(-1, b.values.size)
        return array[..., kept] if tensor.layer == layer else array

    layers = list(network.layers)
    size: dict[str, Any] = {"units" if isinstance(layers[layer], Dense) else "filters": count}
    layers[layer] = replace(layers[layer], **size)
    smaller = Network(layers, network.shapes[0], network.dtype)
    for new, old in zip(smaller.tensors, network.tensors, strict=True):
        new.values[...] = cut(old, old.values)
        if old.mask is not None:
            new.prune(cut(old, old.mask))
    smaller.of_layer(reader)[1].values += (mean[..., None] * outgoing)[:, gone].sum(axis=(0, 1))
    return smaller
