"""The arrays that a layer's two passes share, and the backward pass that is derived for it."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from fleetnet.engine import Array, Plan, derive
from fleetnet.errors import InputError


class Arrays(SimpleNamespace):
    """A layer's named arrays for one batch.

    `forward` finds its input `x`, its parameters (such as `W` and `b`) and the flag `training`,
    and sets its output `y`. `backward` also finds `dy`, the gradient of the loss at `y`, and sets
    `dx` and a gradient for each parameter (`dW`, `db`). Either may store more. `backward` may
    leave out the gradients of names that are not in `wanted`.
    """

    def result(self, name: str, layer: object, plan: Plan) -> Array:
        """An array that the layer was to set. Plain NumPy would have filled it only once."""
        array: Array | None = getattr(self, name, None)
        if array is None or not (array is self.x or plan.is_temporary(array)):
            raise InputError(
                f"{layer} must set v.{name} to the result of an operation of the plan, such as "
                "plan.map(formula, v.x) or plan.product(a, b). The arrays hold no values yet."
            )
        return array


Pass: TypeAlias = Callable[[Any, Plan, Arrays], None]


def with_derived_backward(forward: Pass) -> tuple[Pass, Pass]:
    """A forward pass that notes its operations, and a backward pass that is derived from them.

    Each class gets a pair of its own, so that a subclass may call either through `super()`.
    """

    @wraps(forward)
    def noting(layer: Any, plan: Plan, v: Arrays) -> None:
        given = {name: x for name, x in vars(v).items() if isinstance(x, np.ndarray)}
        start = plan.latest
        forward(layer, plan, v)
        notes = given, plan.since(start), getattr(v, "y", None)
        vars(v).setdefault("_notes", {})[forward] = notes

    def backward(layer: Any, plan: Plan, v: Arrays) -> None:
        given, operations, y = v._notes[forward]
        # A subclass that calls this may need more of them than the network does.
        wanted = getattr(v, "wanted", given) if type(layer).backward is backward else given
        inputs = {name: x for name, x in given.items() if name in wanted}
        gradients = derive(plan, operations, y, plan.reshape(v.dy, y.shape), [*inputs.values()])
        vars(v).update(zip((f"d{name}" for name in inputs), gradients, strict=True))

    return noting, backward
