"""Records a lookup in a table, and its gradients. See `Coding` and `Lookup`."""

from fleetnet.engine.arrays import Array
from fleetnet.engine.formulas import Values, row_sum
from fleetnet.engine.operations import Coding, Lookup, LookupSlope, LookupTableGradient
from fleetnet.engine.plan import Plan


def lookup(plan: Plan, x: Array, table: Array, coding: Coding) -> Array:
    """A vector for each column of `x`, side by side in the rows of a matrix."""
    out = plan.array((len(x), x.shape[1] * table.shape[1]))
    plan.operations.append(Lookup(out.reshape(*x.shape, -1), x, table, coding))
    return out


def lookup_gradients(
    plan: Plan, x: Array, table: Array, coding: Coding, gradient: Array
) -> tuple[Array, Array]:
    """The gradients at `x` and at the table, from that at the result of `lookup`."""
    gradient = gradient.reshape(*x.shape, -1)
    slopes, at_x, at_table = map(plan.array, (gradient.shape, x.shape, table.shape))
    plan.operations.append(LookupSlope(slopes, x, table, coding))
    plan.map(_dot, slopes, gradient, out=at_x[..., None])
    plan.operations.append(LookupTableGradient(gradient, x, at_table, coding))
    return at_x, at_table


def _dot(a: Values, b: Values) -> Values:
    return row_sum(a * b)
