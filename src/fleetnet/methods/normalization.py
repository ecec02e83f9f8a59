"""Normalisation of the last axis: the units of a row, or the channels of a signal or an image."""

from math import prod
from typing import Annotated

import numpy as np
from pydantic import Field

from fleetnet.engine import Array, Plan, Shape, Values, copy, row_sum, trace
from fleetnet.methods.activations import Activation, Linear, as_activation
from fleetnet.methods.initializers import Gaussian
from fleetnet.methods.layers import Activated, Arrays, Parameter, require_dense
from fleetnet.methods.settings import Positive

_ZEROS, _ONES = Gaussian(0), Gaussian(0, mean=1)


class Normalization(Activated, abstract=True):
    """`activation(gamma * (x - mean) / sqrt(variance + epsilon) + beta)`."""

    activation: str | Activation = "linear"

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        return {
            "gamma": Parameter(input_shape[-1:], _ONES, is_weight=False),
            "beta": Parameter(input_shape[-1:], _ZEROS, is_weight=False),
        }


class LayerNorm(Normalization):
    """Takes the mean and the variance over the last axis: of each row, time step or pixel."""

    epsilon: Positive = 1e-5

    def forward(self, plan: Plan, v: Arrays) -> None:
        require_dense(v.x, self)
        v.z = plan.map(_layer_norm, v.x, v.gamma, v.beta, 1 / v.x.shape[-1], self.epsilon)
        v.y = self.activate(plan, v)

    def backward(self, plan: Plan, v: Arrays) -> None:
        """Written by hand, because the derived one goes over each row more often."""
        delta, width = self.delta(plan, v), v.x.shape[-1]
        v.dx, moments = plan.map(_through_row, delta, v.x, v.gamma, 1 / width, self.epsilon)
        rows = prod(v.x.shape[:-1]), width
        v.dgamma, v.dbeta = (plan.sum_rows(plan.reshape(x, rows)) for x in (moments, delta))


def _layer_norm(x: Values, gamma: Values, beta: Values, share: Values, epsilon: Values) -> Values:
    centred = x - row_sum(x) * share
    return centred * (1 / np.sqrt(row_sum(centred * centred) * share + epsilon)) * gamma + beta


def _through_row(delta: Values, x: Values, gamma: Values, share: Values, epsilon: Values) -> Values:
    """The gradient at x, and the terms of that at gamma."""
    centred, g = x - row_sum(x) * share, delta * gamma
    inverse = 1 / np.sqrt(row_sum(centred * centred) * share + epsilon)
    by_variance = row_sum(g * centred) * share * inverse * inverse
    return (g - row_sum(g) * share - centred * by_variance) * inverse, delta * centred * inverse


class BatchNorm(Normalization):
    """Takes the mean and the variance of each unit or channel over the batch.

    It keeps running averages of both. Those serve in prediction, in a frozen layer, and for a
    batch that holds only one value of each channel, which has no variance.
    """

    momentum: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of each batch in the running averages."""
    epsilon: Positive = 1e-5

    @property
    def mixes_rows(self) -> bool:
        return not self.frozen

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        return super().parameters(input_shape) | {
            "mean": Parameter(input_shape[-1:], _ZEROS, is_weight=False, is_trained=False),
            "variance": Parameter(input_shape[-1:], _ONES, is_weight=False, is_trained=False),
        }

    def forward(self, plan: Plan, v: Arrays) -> None:
        require_dense(v.x, self)
        v.count, v.lines = prod(v.x.shape[:-1]), v.x
        v.uses_batch = v.training and not self.frozen and v.count > 1
        v.centre, variance = self._measure(plan, v) if v.uses_batch else (v.mean, v.variance)
        v.inverse, v.scale = plan.map(_scales, variance, v.gamma, self.epsilon)
        v.per_channel = [_along(plan, v.lines, x) for x in (v.centre, v.scale, v.beta)]
        f = as_activation(self.activation).function
        v.y = plan.map(lambda *operands: f(_batch_norm(*operands)), v.lines, *v.per_channel)

    def _measure(self, plan: Plan, v: Arrays) -> tuple[Array, Array]:
        """The batch's mean and variance, which it also blends into the running averages."""
        if v.x.ndim > 2 and not trace(as_activation(self.activation).function, 1).reduces:
            # A few channels would make short loops, so take a whole line of pixels at a time.
            v.lines = plan.reshape(v.x, (*v.x.shape[:-2], prod(v.x.shape[-2:])))
        mean = plan.map(np.multiply, _sum_by_channel(plan, v, v.lines), 1 / v.count)
        squares = plan.map(lambda x, mean: (x - mean) ** 2, v.lines, _along(plan, v.lines, mean))
        variance = plan.map(np.multiply, _sum_by_channel(plan, v, squares), 1 / v.count)
        running, unbiased = [v.mean, v.variance], v.count / (v.count - 1)
        plan.map(_blend, *running, mean, variance, unbiased, self.momentum, out=running)
        return mean, variance

    def backward(self, plan: Plan, v: Arrays) -> None:
        """Written by hand, because the derived one goes over the batch more often."""
        f = as_activation(self.activation)

        def delta(dy: Values, x: Values, *per_channel: Values) -> Values:
            z = _batch_norm(x, *per_channel)
            return f.backward(dy, z, f.function(z))  # cheaper than fetching y from memory

        def terms(dy: Values, x: Values, mean: Values, *others: Values) -> Values:
            return (at_z := delta(dy, x, mean, *others)), at_z * (x - mean)

        # A linear layer often ends a branch. It leaves dy alone, as the other branch needs it too.
        operands, is_linear = (v.dy, v.lines, *v.per_channel), isinstance(f, Linear)
        deltas = v.dy if v.uses_batch and not is_linear else plan.array(v.dy.shape)
        _, moments = plan.map(terms, *operands, out=[deltas, plan.array(v.dy.shape)])
        v.dbeta = _sum_by_channel(plan, v, deltas)
        v.dgamma = plan.map(np.multiply, _sum_by_channel(plan, v, moments), v.inverse)
        centre, scale, _ = v.per_channel
        if v.uses_batch:
            pulls = plan.map(_pulls, v.dbeta, v.dgamma, v.inverse, 1 / v.count)
            pulls = [_along(plan, v.lines, pull) for pull in pulls]
            out = None if is_linear else v.dy
            dx = plan.map(_through_batch, v.dy, v.lines, centre, scale, *pulls, out=out)
        else:
            dx = plan.map(lambda *x: delta(*x[1:]) * x[0], scale, *operands)
        v.dx = plan.reshape(dx, v.x.shape)


def _batch_norm(x: Values, mean: Values, scale: Values, beta: Values) -> Values:
    return (x - mean) * scale + beta


def _scales(variance: Values, gamma: Values, epsilon: Values) -> Values:
    inverse = 1 / np.sqrt(variance + epsilon)
    return inverse, gamma * inverse


def _blend(*operands: Values) -> Values:
    old_mean, old_variance, mean, variance, unbiased, momentum = operands
    return (
        old_mean + momentum * (mean - old_mean),
        old_variance + momentum * (variance * unbiased - old_variance),
    )


def _pulls(dbeta: Values, dgamma: Values, inverse: Values, share: Values) -> Values:
    """What each value's gradient loses by moving the batch's mean, and by moving its variance."""
    return dbeta * share, dgamma * inverse * share


def _through_batch(*operands: Values) -> Values:
    delta, x, mean, scale, by_mean, by_variance = operands
    return (delta - by_mean - (x - mean) * by_variance) * scale


def _along(plan: Plan, lines: Array, per_channel: Array) -> Array:
    """A value for each channel, repeated to the length of a line."""
    if lines.shape[-1] == len(per_channel):
        return per_channel
    repeated = plan.array(lines.shape[-1:])
    plan.map(copy, per_channel, out=repeated.reshape(-1, len(per_channel)))
    return repeated


def _sum_by_channel(plan: Plan, v: Arrays, lines: Array) -> Array:
    """First over the lines, and then along what is left, which also keeps rounding errors small."""
    line = plan.sum_rows(plan.reshape(lines, (prod(lines.shape[:-1]), lines.shape[-1])))
    return line if len(line) == len(v.gamma) else plan.sum_rows(line.reshape(-1, len(v.gamma)))
