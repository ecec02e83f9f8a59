"""Networks that hold the very same tensors in their first layers, which then need run only once."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from fleetnet.engine import Array, Plan
from fleetnet.model.network import Network


def later_layers(network: Network, count: int) -> Network:
    """A network without the first `count` layers, which shares its parameters with this one."""
    part = copy(network)
    part.layers, part.shapes = network.layers[count:], network.shapes[count:]
    part.tensors = [replace(t, layer=t.layer - count) for t in network.tensors if t.layer >= count]
    return part


def split_shared(networks: Sequence[Network]) -> tuple[Network | None, Sequence[Network]]:
    """The first layers that they all share, if any, and what follows those in each."""
    places = zip(*(network.tensors for network in networks), strict=True)
    depth = next((first.layer for first, *rest in places if any(t is not first for t in rest)), 0)
    if not (shared := networks[0].first_layers(depth)).tensors:
        return None, networks
    return shared, [later_layers(network, depth) for network in networks]


def forward_shared(
    plan: Plan, networks: Sequence[Network], x: Any
) -> tuple[Array, Sequence[Network]]:
    """Plans prediction through the shared layers. Returns their output, and what is left to run."""
    shared, heads = split_shared(networks)
    return x if shared is None else shared.forward(plan, x, training=False)[-1].y, heads
