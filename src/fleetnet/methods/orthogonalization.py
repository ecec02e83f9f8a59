"""The Newton-Schulz iteration, which brings a matrix's singular values near 1 by products alone."""

import numpy as np

from fleetnet.engine import Array, Plan, Values, row_sum

_A, _B, _C = 3.4445, -4.7750, 2.0315
"""An iteration takes a singular value s to A s + B s³ + C s⁵. These are Muon's, which raise small
values as fast as they can, and leave them between about 0.7 and 1.2."""
_LEAST_NORM = 1e-7
_LONG = 1.5
"""From this ratio of a matrix's sides on, it is cheaper to iterate on its Gram matrix."""
_MOST_ON_ONE_GRAM = {"full": 5, "int16": 3}
"""Each iteration magnifies the Gram matrix's rounding errors twelve-fold."""


def orthogonalize(plan: Plan, matrix: Array, iterations: int) -> Array:
    """Plans an approximation to U Vᵀ, for a matrix whose singular value decomposition is U S Vᵀ."""
    of_rows, total = plan.array(matrix.shape[:1]), plan.array((1,))
    plan.map(lambda x: row_sum(x * x), matrix, out=of_rows[:, None])
    plan.map(lambda x: 1 / np.maximum(np.sqrt(row_sum(x)), _LEAST_NORM), of_rows, out=total)
    x: Array = plan.map(np.multiply, matrix, total.reshape(()))
    at_once = _MOST_ON_ONE_GRAM[plan.precision] if max(x.shape) > _LONG * min(x.shape) else 1
    for done in range(0, iterations, at_once):
        count = min(at_once, iterations - done)
        if x.shape[0] >= x.shape[1]:
            x = plan.product(x, _factor(plan, plan.product(x.T, x), count))
        else:
            x = plan.product(_factor(plan, plan.product(x, x.T), count), x)
    return x


def _factor(plan: Plan, gram: Array, iterations: int) -> Array:
    """The square matrix that so many iterations multiply X by, from the Gram matrix of X."""
    identity = plan.constant(np.eye(len(gram)))

    def one_iteration(gram: Array) -> Array:
        squared = plan.product(gram, gram)
        plan.map(_polynomial, identity, gram, squared, out=squared)
        return squared

    total = latest = one_iteration(gram)
    for _ in range(iterations - 1):
        gram = plan.product(plan.product(latest, gram), latest)
        latest = one_iteration(gram)
        total = plan.product(total, latest)
    return total


def _polynomial(identity: Values, gram: Values, squared: Values) -> Values:
    return _A * identity + _B * gram + _C * squared
