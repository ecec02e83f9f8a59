"""Catches values that are drawn while a plan is made, which every step would then repeat."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fleetnet.engine.arrays import Stream, overlap
from fleetnet.engine.formulas import HOW_TO_DRAW
from fleetnet.engine.operations import Map, Operation
from fleetnet.engine.plan import Plan
from fleetnet.errors import InputError

T = TypeVar("T")


def rehearsed(plan: Plan, record: Callable[[Plan], T], subject: object) -> T:
    """`record(plan)`, provided that it records the same on another plan."""
    rehearsal, start = Plan(plan.dtype, Stream(np.zeros(1, np.int64))), plan.latest
    record(rehearsal)
    result = record(plan)
    ours, theirs = plan.since(start), rehearsal.operations

    def are_alike(a: Operation, b: Operation) -> bool:
        if type(a) is not type(b) or (isinstance(a, Map) and a.trace != vars(b)["trace"]):
            return False
        return all(
            rehearsal.is_temporary(y) or overlap(x, y) or np.array_equal(x, y, equal_nan=True)
            for x, y in zip(a.reads, b.reads, strict=False)
            if isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
        )

    if len(ours) != len(theirs) or not all(map(are_alike, ours, theirs)):
        raise InputError(
            f"{subject} plans something else each time, as it does if it draws a random number. "
            f"It is planned once, which would freeze that value. {HOW_TO_DRAW}"
        )
    return result
