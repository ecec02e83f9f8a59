"""Gives each lane its own copy of a temporary that the lanes divide between them.

The processor prefetches past the end of a lane's columns, and far past its last row when a product
walks down them. In one shared array, that would keep taking lines away from the neighbour that is
writing them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from itertools import combinations
from typing import Any

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE, SLACK, Array, address, allocate, buffer_of, overlap
from fleetnet.engine.operations import Operation


def separate(lanes: Sequence[Sequence[Operation]], candidates: set[int]) -> None:
    """Repoints operations, in place, for those of the candidate buffers that no two lanes share."""
    views: dict[int, list[tuple[int, Array]]] = defaultdict(list)
    for lane, operations in enumerate(lanes):
        for operand in (x for op in operations for x in (*op.reads, *op.writes)):
            if isinstance(operand, np.ndarray) and id(buffer_of(operand)) in candidates:
                views[id(buffer_of(operand))].append((lane, operand))
    divided = {
        key
        for key, uses in views.items()
        if not any(i != j and overlap(a, b) for (i, a), (j, b) in combinations(uses, 2))
    }
    for operations in lanes[1:]:
        copies: dict[int, Array] = {}
        for operation in operations:
            for field in fields(operation):
                value = getattr(operation, field.name)
                setattr(operation, field.name, _moved(value, divided, copies))


def _moved(value: Any, divided: set[int], copies: dict[int, Array]) -> Any:
    if type(value) is tuple:
        return tuple(_moved(item, divided, copies) for item in value)
    if not isinstance(value, np.ndarray) or id(buffer := buffer_of(value)) not in divided:
        return value
    if id(buffer) not in copies:
        copies[id(buffer)] = allocate((buffer.nbytes - SLACK,), np.uint8)
    offset = address(value) - address(buffer) - -address(buffer) % CACHE_LINE
    return np.ndarray(value.shape, value.dtype, copies[id(buffer)], offset, value.strides)
