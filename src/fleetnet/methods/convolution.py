"""Convolution, over images shaped (height, width) or (height, width, channels)."""

from typing import Annotated, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from fleetnet.engine import Array, Plan, Shape, copy
from fleetnet.errors import InputError
from fleetnet.methods.activations import Activation
from fleetnet.methods.initializers import Fans
from fleetnet.methods.layers import Arrays, Layer, Parameter, Weighted
from fleetnet.methods.settings import Count, Setting


def image_shape(shape: Shape, user: Setting) -> tuple[int, int, int]:
    if len(shape) not in (2, 3):
        raise InputError(
            f"{type(user).__name__} needs images, but each row has the shape {shape}. "
            "Reshape X to (rows, height, width) or (rows, height, width, channels)."
        )
    return shape[0], shape[1], shape[2] if len(shape) == 3 else 1


def as_images(plan: Plan, x: Array, user: Setting) -> Array:
    return plan.reshape(x, (len(x), *image_shape(x.shape[1:], user)))


def fitted_shape(layer: Layer, input_shape: Shape, output_shape: Shape) -> Shape:
    if min(output_shape) < 1:
        raise InputError(
            f"{layer} does not fit images of {input_shape[0]} x {input_shape[1]}: "
            "use a smaller size, padding, or fewer layers before it."
        )
    return output_shape


class Conv2D(Weighted):
    """Filters of `size` by `size`, whose weights are shaped (size, size, channels, filters).

    `padding` adds that many zeros on each side; "same" adds `size - 1` in all, the odd one last.
    """

    filters: Count
    size: Count
    activation: str | Activation = "linear"
    stride: Count = 1
    padding: Annotated[int, Field(ge=0)] | Literal["valid", "same"] = 0

    @property
    def pads(self) -> tuple[int, int]:
        """The zeros added before and after each row and column."""
        if self.padding == "same":
            return (self.size - 1) // 2, self.size // 2
        return (0, 0) if self.padding == "valid" else (self.padding, self.padding)

    def output_shape(self, input_shape: Shape) -> Shape:
        sides = image_shape(input_shape, self)[:2]
        places = [(side + sum(self.pads) - self.size) // self.stride + 1 for side in sides]
        return fitted_shape(self, input_shape, (*places, self.filters))

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        channels, area = image_shape(input_shape, self)[2], self.size**2
        shape = (self.size, self.size, channels, self.filters)
        return self.weights_and_bias(shape, Fans(area * channels, area * self.filters))

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.x = as_images(plan, v.x, self)
        padded = v.x
        if sum(self.pads) or not v.x[0].flags.c_contiguous:
            padded, interior = self._padded(plan, v.x.shape)
            plan.map(copy, v.x, out=interior)
        v.windows = self._windows(padded)
        v.z = plan.array((*v.windows.shape[:3], self.filters))
        plan.product(v.windows, v.W, bias=v.b, out=v.z)
        v.y = self.activate(plan, v)

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.delta = self.delta(plan, v)
        padded, v.dx = self._padded(plan, v.x.shape)
        plan.map(copy, 0.0, out=padded)
        # Each window takes back delta · Wᵀ. Windows that overlap must take their turns.
        windows, turns = self._windows(padded), -(-self.size // self.stride)
        for row, weights in enumerate(np.split(v.W, self.size)):
            for turn in range(min(turns, windows.shape[2])):
                apart = np.s_[:, :, turn::turns]
                out = windows[apart][..., row, :]
                plan.product(v.delta[apart], weights.T, out=out, accumulate=True)

        flat = plan.reshape(v.delta, (v.delta.size,))
        v.db = plan.sum_rows(plan.sum_rows(flat.reshape(len(v.x), -1)).reshape(-1, self.filters))
        v.dW = plan.array(v.W.shape)
        by_row = v.dW.reshape(self.size, -1, self.filters)
        plan.product(v.windows.transpose(3, 4, 0, 1, 2), flat.reshape(-1, self.filters), out=by_row)

    def _padded(self, plan: Plan, shape: Shape) -> tuple[Array, Array]:
        """Images with margins of zeros, and the view of them without."""
        (count, height, width, channels), (before, after) = shape, self.pads
        padded = plan.array((count, before + height + after, before + width + after, channels))
        return padded, padded[:, before : before + height, before : before + width]

    def _windows(self, images: Array) -> Array:
        """A view shaped (images, down, across, size, size x channels). Nothing is copied."""
        count, height, _, channels = images.shape
        lines, window = images.reshape(count, height, -1), (self.size, self.size * channels)
        windows: Array = sliding_window_view(lines, window, axis=(1, 2), writeable=True)
        return windows[:, :: self.stride, :: self.stride * channels]
