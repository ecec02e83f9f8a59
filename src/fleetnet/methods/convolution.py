"""Convolution, over images and over signals, which it takes as images of one row."""

from math import prod
from typing import Annotated, Literal

from pydantic import Field

from fleetnet.engine import Plan, Shape
from fleetnet.engine.convolution import convolve, gradient_at_filters, gradient_at_images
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


def fitted_shape(layer: Layer, input_shape: Shape, output_shape: Shape) -> Shape:
    if min(output_shape) < 1:
        sides = " x ".join(map(str, input_shape[: len(output_shape) - 1]))
        inputs = f"images of {sides}" if len(output_shape) == 3 else f"signals of {sides} steps"
        raise InputError(
            f"{layer} does not fit {inputs}: "
            "use a smaller size, padding, or fewer layers before it."
        )
    return output_shape


class Convolutional(Weighted, abstract=True):
    """Filters that slide over their input, `stride` places at a time."""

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

    @property
    def window(self) -> tuple[int, int]:
        """The height and width of a filter."""
        raise NotImplementedError

    @property
    def margins(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The zeros above and below, and those to the left and right."""
        raise NotImplementedError

    def image_shape(self, input_shape: Shape) -> tuple[int, int, int]:
        raise NotImplementedError

    def _places(self, length: int) -> int:
        return (length + sum(self.pads) - self.size) // self.stride + 1

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        axes, channels = len(self.output_shape(input_shape)) - 1, self.image_shape(input_shape)[2]
        shape, area = (*[self.size] * axes, channels, self.filters), self.size**axes
        return self.weights_and_bias(shape, Fans(area * channels, area * self.filters))

    def forward(self, plan: Plan, v: Arrays) -> None:
        *places, _ = self.output_shape(v.x.shape[1:])
        v.x = plan.reshape(v.x, (len(v.x), *self.image_shape(v.x.shape[1:])))
        filters = v.W.reshape(*self.window, -1, self.filters)
        (top, _), (left, _) = self.margins
        v.convolution = convolve(
            plan, v.x, filters, v.b, (1, *places)[-2:], self.stride, (top, left)
        )
        v.z = v.convolution.out
        v.y = self.activate(plan, v)

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.delta = self.delta(plan, v)
        v.dx = gradient_at_images(plan, v.convolution, v.delta)
        # First over the lines of pixels, so that the sum runs along whole vectors.
        lines = plan.reshape(v.delta, (prod(v.delta.shape[:2]), prod(v.delta.shape[2:])))
        v.db = plan.sum_rows(plan.sum_rows(lines).reshape(-1, self.filters))
        v.dW = gradient_at_filters(plan, v.convolution, v.delta)


class Conv2D(Convolutional):
    """Filters of `size` by `size`, over images shaped (height, width) or (height, width, channels).

    The weights are shaped (size, size, channels, filters). `padding` adds that many zeros on each
    side; "same" adds `size - 1` in all, the odd one last.
    """

    @property
    def window(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def margins(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return self.pads, self.pads

    def image_shape(self, input_shape: Shape) -> tuple[int, int, int]:
        return image_shape(input_shape, self)

    def output_shape(self, input_shape: Shape) -> Shape:
        places = map(self._places, self.image_shape(input_shape)[:2])
        return fitted_shape(self, input_shape, (*places, self.filters))


class Conv1D(Convolutional):
    """Filters of `size` steps, over signals shaped (steps) or (steps, channels).

    The weights are shaped (size, channels, filters). `padding` adds that many zeros at each end;
    "same" adds `size - 1` in all, the odd one last.
    """

    @property
    def window(self) -> tuple[int, int]:
        return 1, self.size

    @property
    def margins(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (0, 0), self.pads

    def image_shape(self, input_shape: Shape) -> tuple[int, int, int]:
        if len(input_shape) not in (1, 2):
            raise InputError(
                f"Conv1D needs signals, but each row has the shape {input_shape}. "
                "Reshape X to (rows, steps) or (rows, steps, channels)."
            )
        return 1, input_shape[0], input_shape[1] if len(input_shape) == 2 else 1

    def output_shape(self, input_shape: Shape) -> Shape:
        steps = self._places(self.image_shape(input_shape)[1])
        return fitted_shape(self, input_shape, (steps, self.filters))
