"""Weighs the members of an ensemble by their predictions for held-out rows."""

import numpy as np

from fleetnet.engine import Array
from fleetnet.methods.losses import Loss

_PRIOR_ROWS = 3.0
_MOST_VALUES = 1 << 21
_MOST_ITERATIONS = 40


def mixture_weights(outputs: Array, targets: Array, weights: Array | None, loss: Loss) -> Array:
    """The weights whose mean of `outputs`, shaped (members, rows, outputs), has the least loss.

    A pull toward equal weights, as strong as the evidence of a few rows, keeps a small table from
    choosing by luck. `targets` has a column for each output, and may have gaps.
    """
    from scipy.optimize import minimize  # it is slow to load

    some = slice(None, None, -(-outputs.size // _MOST_VALUES))
    outputs, targets = np.ascontiguousarray(outputs[:, some]), targets[some]
    is_known = ~np.isnan(targets)
    shares = is_known * (1.0 if weights is None else weights[some, None] / weights[some].mean())
    targets = np.where(is_known, targets, 1).astype(float)

    def terms(mean: Array) -> Array:
        return shares * loss.value(mean, targets)

    def softmax(scores: Array) -> tuple[Array, Array]:
        logs = scores - np.logaddexp.reduce(scores)
        return np.exp(logs), logs

    def objective(scores: Array) -> tuple[float, Array]:
        mix, logs = softmax(scores)
        # einsum adds in one order, which BLAS does not promise on any number of threads.
        mean = np.einsum("m,mro->ro", mix.astype(outputs.dtype), outputs).astype(float)
        gradient = (shares * loss.gradient(mean, targets) / unit).astype(outputs.dtype)
        slopes = np.einsum("ro,mro->m", gradient, outputs) + _PRIOR_ROWS * logs
        value = terms(mean).sum() / unit + _PRIOR_ROWS * (mix * logs).sum()
        return value, mix * (slopes - (mix * slopes).sum())

    with np.errstate(all="ignore"):  # a formula works out both sides of each `where`
        # In units of its spread over the rows, any loss is about as telling as a log likelihood.
        unit = min(terms(each.astype(float)).sum(axis=1).std() for each in outputs) or 1.0
        options = {"maxiter": _MOST_ITERATIONS}
        start = np.zeros(len(outputs))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return softmax(found.x)[0]
