"""Resizing images inside a network, so that a model takes them at their own size."""

import numpy as np

from fleetnet.engine import Array, Plan, Shape
from fleetnet.methods.convolution import image_shape
from fleetnet.methods.layers import Arrays, Layer
from fleetnet.methods.settings import Count


class Resize(Layer):
    """Bicubic, and smoothed where it shrinks. It is meant for images of a few channels."""

    height: Count
    width: Count

    def output_shape(self, input_shape: Shape) -> Shape:
        return self.height, self.width, image_shape(input_shape, self)[2]

    def matrices(self, input_shape: Shape) -> tuple[Array, Array]:
        """`down · image · across` resizes an image that is shaped (height, width x channels)."""
        height, width, channels = image_shape(input_shape, self)
        across = np.kron(_interpolation(width, self.width), np.eye(channels, dtype=np.float32))
        return _interpolation(height, self.height).T, across

    def forward(self, plan: Plan, v: Arrays) -> None:
        down, across = map(plan.constant, self.matrices(v.x.shape[1:]))
        images = plan.reshape(v.x, (len(v.x), down.shape[1], len(across)))
        columns = plan.array((len(images), self.height, len(across)))
        for image, out in zip(images, columns, strict=True):
            plan.product(down, image, out=out)
        lines = plan.reshape(columns, (len(images) * self.height, len(across)))
        v.y = plan.product(lines, across).reshape(len(images), *self.output_shape(v.x.shape[1:]))


def _interpolation(old: int, new: int) -> Array:
    """The share of each old pixel in each new one. Resizing is linear, so the identity shows it."""
    from PIL import Image  # most networks have no need of Pillow

    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((new, old), Image.Resampling.BICUBIC))
