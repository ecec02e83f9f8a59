"""Catches values that are worked out while a plan is made, which every step would then repeat."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fleetnet.engine.arrays import Array, Shape, Stream
from fleetnet.engine.formulas import HOW_TO_DRAW
from fleetnet.engine.operations import Map, Operation
from fleetnet.engine.plan import Plan
from fleetnet.engine.views import mirror_length, mirrored
from fleetnet.errors import InputError

T = TypeVar("T")


class _Rehearsal(Plan):
    """Its arrays start with other values, so whatever NumPy makes of them comes out different."""

    def array(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        array = super().array(shape, dtype)
        array[...] = 0.75
        return array

    def stand_in(self, x: Any) -> Any:
        return mirrored(x, self.array((mirror_length(x),))) if isinstance(x, np.ndarray) else x

    def matches(self, own: Operation, other: Operation) -> bool:
        if type(own) is not type(other):
            return False
        if isinstance(own, Map) and isinstance(other, Map) and own.trace != other.trace:
            return False
        return all(
            self.is_temporary(x) or np.array_equal(x, y, equal_nan=True)
            for x, y in zip(own.reads, other.reads, strict=True)
            if isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
        )


def rehearsed(subject: object, record: Callable[..., T], plan: Plan, /, **given: Any) -> T:
    """`record(plan, **given)`, provided that it records the same on another plan."""
    rehearsal, start = _Rehearsal(plan.dtype, Stream(np.zeros(1, np.int64))), plan.latest
    result = record(plan, **given)
    record(rehearsal, **{name: rehearsal.stand_in(x) for name, x in given.items()})
    both = rehearsal.operations, plan.since(start)
    if len(both[0]) != len(both[1]) or not all(map(rehearsal.matches, *both)):
        raise InputError(
            f"{subject} works out a value outside the plan, which would freeze it. The arrays hold "
            f"no values yet: compute with plan.map, and pick from them by slices. {HOW_TO_DRAW}"
        )
    return result
