"""Cuts weights and units out of networks. What a function is given stays as it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.convolution import Convolutional
from fleetnet.methods.layers import Dense, Dropout
from fleetnet.methods.normalization import BatchNorm
from fleetnet.methods.pooling import Pool
from fleetnet.methods.residual import walk
from fleetnet.methods.settings import replace_at
from fleetnet.model.member import Member
from fleetnet.model.network import Network, Tensor
from fleetnet.model.prediction import Predictor


def _weights(network: Network) -> list[Tensor]:
    """Frozen weights stay as they are."""
    if not (weights := [tensor for tensor in network.trained if tensor.declared.is_weight]):
        raise InputError("This network has no weights to prune, except in frozen layers.")
    return weights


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


class _Stretch(NamedTuple):
    """A layer that can lose units, the next with weights, and what lies between, by their paths."""

    layer: str
    between: list[str]
    reader: str


def hidden_widths(network: Network) -> dict[str, int]:
    """How many units or filters each layer has, of those that can lose some."""
    widths = {path: network.at(path)[1].values.size for path in _stretches(network)}
    if not widths:
        raise InputError('This network has no hidden units to remove: prune with `by="weights"`.')
    return widths


def _stretches(network: Network) -> dict[str, _Stretch]:
    """Both ends must be of known form and not frozen, and nothing between may mix the units."""
    found = {path: (layer, shape) for path, layer, shape in walk(network.layers, network.shapes[0])}

    def is_known(path: str) -> bool:
        names = [tensor.key for tensor in network.at(path) if tensor.declared.is_trained]
        is_weighted = isinstance(found[path][0], Dense | Convolutional)
        return is_weighted and names == [f"{path}.W", f"{path}.b"]

    def follow(path: str) -> _Stretch | None:
        branch, dot, start = path.rpartition(".")
        between: list[str] = []
        while (later := f"{branch}{dot}{int(start) + len(between) + 1}") in found:
            layer, shape = found[later]
            if len(layer.output_shape(shape)) > len(shape):  # it takes the units for places
                break
            if not isinstance(layer, Dropout | Pool | BatchNorm):
                return _Stretch(path, between, later) if is_known(later) else None
            between.append(later)
        return None

    return {path: stretch for path in found if is_known(path) and (stretch := follow(path))}


def without_idle_units(member: Member, counts: Mapping[str, int], matrix: Any) -> Member:
    """Narrows layers to those counts, judging their units on the rows of `matrix`."""
    for path, count in counts.items():
        networks = []
        for network in member.networks:
            stretch = _stretches(network)[path]
            before = _leading_to(network, stretch.reader)
            seen = Predictor([before], member.inputs)(matrix).reshape(-1, *before.shapes[-1])
            networks.append(_narrowed(network, stretch, count, seen))
        recipe = replace(member.recipe, layers=networks[0].layers)
        member = replace(member, recipe=recipe, networks=networks)
    return member


def _leading_to(network: Network, path: str) -> Network:
    """A network of the layers that make the input of the layer at that path."""
    layers = {at: layer for at, layer, _ in walk(network.layers, network.shapes[0])}
    parts = path.split(".")
    earlier = [
        ".".join([*parts[:depth], str(index)])
        for depth in range(0, len(parts), 2)
        for index in range(int(parts[depth]))
    ]
    before = Network([layers[at] for at in earlier], network.shapes[0], network.dtype)
    for new, old in zip(before.tensors, (t for at in earlier for t in network.at(at)), strict=True):
        new.values = old.values
    return before


def _narrowed(network: Network, stretch: _Stretch, count: int, seen: Array) -> Network:
    """`seen` is the reader's input. Units are on its last axis, as they are on W's and b's."""
    width, (W, b) = seen.shape[-1], network.at(stretch.reader)
    # A unit has a row of the reader's weights for each place that it is read at.
    outgoing = W.values.reshape(-1, width, b.values.size)
    is_dense = len(W.declared.shape) == 2
    seen = seen.reshape(len(seen), -1, width) if is_dense else seen.reshape(-1, 1, width)
    mean, variance = seen.mean(axis=0, dtype=np.float64), seen.var(axis=0, dtype=np.float64)
    # How much the reader's sums would change if a unit gave way to its mean, as it is about to.
    worth = (variance * (outgoing**2).sum(axis=2)).sum(axis=0)
    order = np.argsort(-worth, kind="stable")
    kept, gone = np.sort(order[:count]), order[count:]
    by_unit = [tensor for path in (stretch.layer, *stretch.between) for tensor in network.at(path)]

    def cut(tensor: Tensor, array: Array) -> Array:
        if tensor is W:
            return array.reshape(outgoing.shape)[:, kept].reshape(-1, b.values.size)
        return array[..., kept] if tensor in by_unit else array

    size = "units" if len(by_unit[0].declared.shape) == 2 else "filters"
    layers = replace_at(network.layers, f"{stretch.layer}.{size}", count)
    smaller = Network(layers, network.shapes[0], network.dtype)
    for new, old in zip(smaller.tensors, network.tensors, strict=True):
        new.values[...] = cut(old, old.values)
        if old.mask is not None:
            new.prune(cut(old, old.mask))
    smaller.at(stretch.reader)[1].values += (mean[..., None] * outgoing)[:, gone].sum(axis=(0, 1))
    return smaller
