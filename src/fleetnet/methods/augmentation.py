"""Random changes to training rows, drawn afresh each time a row is seen."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fleetnet.engine import Array, Plan, Shape, Values, rehearsed
from fleetnet.methods.pooling import spatial_shape
from fleetnet.methods.settings import Count, Fraction, NonNegative, Positive, Setting, is_built_in

Coordinates: TypeAlias = tuple[Array, Array]
"""Where each pixel is read from: how far down, and how far across."""


class Augmentation(Setting, abstract=True):
    ignores_origin: ClassVar[bool] = False
    """Whether adding a constant to a column before the change is the same as adding it after."""

    def apply(self, plan: Plan, x: Array) -> Array:
        raise NotImplementedError


class Warp(Augmentation, abstract=True):
    """Moves pixels. Warps that follow one another share one resampling, so images blur once."""

    def move(self, plan: Plan, at: Coordinates, shape: Shape) -> Coordinates:
        """New coordinates, for images whose `shape` is (count, height, width)."""
        raise NotImplementedError


def augment(
    plan: Plan, x: Array, augmentations: Sequence[Augmentation]
) -> tuple[Array, list[Array]]:
    """The changed rows, and the shares of each `Mixup`, by which to `mix` their targets too."""
    mixtures = []
    for are_warps, group in groupby(augmentations, lambda change: isinstance(change, Warp)):
        changes: list[Any] = list(group)
        if are_warps:
            images = _as_images(plan, x, changes[0], getattr(changes[0], "signal", None))
            down, across = map(plan.constant, np.indices(images.shape[1:3]))
            # The last warp applied to an image is the first to decide where a pixel comes from.
            for warp in reversed(changes):
                down, across = warp.move(plan, (down, across), images.shape[:3])
            x = plan.resample(images, down, across).reshape(x.shape)
        else:
            for change in changes:
                if isinstance(change, Mixup):
                    mixtures.append(change.shares(plan, len(x)))
                    x = mix(plan, x, mixtures[-1])
                elif is_built_in(type(change)):
                    x = change.apply(plan, x)
                else:
                    x = rehearsed(change, change.apply, plan, x=x)
    return x, mixtures


def mix(plan: Plan, batch: Array, shares: Array) -> Array:
    """Blends each row with its partner: the first with the last, and so on inwards."""
    rows = plan.reshape(batch, (len(batch), math.prod(batch.shape[1:])))
    mixed = plan.map(
        lambda own, other, share: own + share * (other - own), rows, rows[::-1], shares
    )
    return plan.reshape(mixed, batch.shape)


def _as_images(plan: Plan, x: Array, user: Setting, signal: bool | None) -> Array:
    """A signal is an image of one line."""
    shape = (1, *spatial_shape(x.shape[1:], user, signal))[-3:]
    return plan.reshape(x, (len(x), *shape))


def _per_image(plan: Plan, count: int, draws: int) -> list[Array]:
    numbers = plan.uniform((count, draws))
    return [numbers[:, i, None, None] for i in range(draws)]


def _within(bound: Values, draw: Values) -> Values:
    return bound * (2 * draw - 1)


class Shift(Warp):
    """Moves each image by whole pixels, up to `pixels` each way; or each signal by whole steps."""

    pixels: Count = 2
    signal: bool | None = None
    """As for a pool: whether rows of two axes are (steps, channels)."""

    def move(self, plan: Plan, at: Coordinates, shape: Shape) -> Coordinates:
        def shifted(coordinate: Values, draw: Values, pixels: Values) -> Values:
            return coordinate + (np.floor(draw * (2 * pixels + 1)) - pixels)

        draws = _per_image(plan, shape[0], 2)
        down = plan.map(
            shifted, at[0], draws[0], 0 if self.signal and shape[1] == 1 else self.pixels
        )
        return down, plan.map(shifted, at[1], draws[1], self.pixels)


class Flip(Warp):
    """Mirrors half of the images, left to right or else top to bottom."""

    vertical: bool = False
    averaged: bool = False
    """Whether the model also looks at each image's mirror, and answers with the mean of the two."""

    def move(self, plan: Plan, at: Coordinates, shape: Shape) -> Coordinates:
        def flipped(mirrored: Values, other: Values, draw: Values, last: Values) -> Values:
            return np.where(draw < 0.5, last - mirrored, mirrored), other

        (draw,) = _per_image(plan, shape[0], 1)
        if self.vertical:
            down, across = plan.map(flipped, *at, draw, shape[1] - 1)
        else:
            across, down = plan.map(flipped, *at[::-1], draw, shape[2] - 1)
        return down, across


class Affine(Warp):
    """Rotates (degrees), scales each axis, shears and shifts (pixels), each up to its bound."""

    rotation: NonNegative = 10.0
    scale: Fraction = 0.1
    shear: NonNegative = 0.1
    shift: NonNegative = 2.0

    def move(self, plan: Plan, at: Coordinates, shape: Shape) -> Coordinates:
        def moved(down: Values, across: Values, middle: Values, centre: Values, *of: Values) -> Any:
            angle, tall, wide, shear, fall, slide = map(_within, of[:6], of[6:])
            y = (down - middle) * (1 + tall)
            x = (across - centre) * (1 + wide) + shear * y
            cos, sin = np.cos(angle), np.sin(angle)
            return cos * y - sin * x + (middle + fall), sin * y + cos * x + (centre + slide)

        angle = math.radians(self.rotation)
        bounds = angle, self.scale, self.scale, self.shear, self.shift, self.shift
        pivot = (shape[1] - 1) / 2, (shape[2] - 1) / 2
        down, across = plan.map(moved, *at, *pivot, *bounds, *_per_image(plan, shape[0], 6))
        return down, across


class Elastic(Warp):
    """Displaces pixels by fields of U(-1, 1), smoothed over `sigma` pixels, times `alpha`."""

    alpha: NonNegative = 34.0
    sigma: Positive = 4.0

    def move(self, plan: Plan, at: Coordinates, shape: Shape) -> Coordinates:
        count, height, width = shape
        half = plan.array((count, width, height))
        blur = self._smoothing(height)
        doubled, less_one = plan.constant(2 * blur), plan.constant(-blur.sum(axis=0))
        scaled_blur = plan.constant(self.alpha * self._smoothing(width))

        def displaced(coordinate: Array) -> Array:
            # The first product turns U(0, 1) into U(-1, 1) and smooths it downwards.
            field = plan.uniform(shape)
            plan.product(field.transpose(0, 2, 1), doubled, bias=less_one, out=half)
            plan.product(half.transpose(0, 2, 1), scaled_blur, out=field)
            return plan.map(np.add, coordinate, field, out=field)

        return displaced(at[0]), displaced(at[1])

    def _smoothing(self, length: int) -> Array:
        def bell(distance: Array) -> Array:
            return np.exp(-0.5 * (distance / self.sigma) ** 2)

        places, reach = np.arange(length), math.ceil(min(6 * self.sigma, 1e5))
        return bell(places[:, None] - places) / float(bell(np.arange(-reach, reach + 1)).sum())


class Noise(Augmentation):
    """Adds Gaussian noise to every input, of images or of any other rows."""

    std: NonNegative = 0.1

    ignores_origin: ClassVar = True

    def apply(self, plan: Plan, x: Array) -> Array:
        def noisy(x: Values, std: Values, radius: Values, angle: Values) -> Values:
            return x + std * np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * math.pi * angle)

        draws = plan.uniform(x.shape), plan.uniform(x.shape)
        return plan.map(noisy, x, self.std, *draws)


class Cutout(Augmentation):
    """Zeroes a square of each image, or a stretch of each signal. It may hang over the edge."""

    size: Count = 8
    signal: bool | None = None
    """As for a pool: whether rows of two axes are (steps, channels)."""

    def apply(self, plan: Plan, x: Array) -> Array:
        def outside(place: Values, draw: Values, side: Values, before: Values, size: Values) -> Any:
            first = np.floor(draw * side) - before
            return np.where((place < first) | (place >= first + size), 1.0, 0.0)

        def outside_along(side: int, repeats: int) -> Array:
            places = plan.constant(np.arange(side).repeat(repeats))
            draws = plan.uniform((len(x), 1))
            return plan.map(outside, places, draws, side, self.size // 2, self.size)

        *height, width, channels = spatial_shape(x.shape[1:], self, self.signal or x.ndim == 2)
        lines = plan.reshape(x, (len(x), math.prod(height), width * channels))
        across = outside_along(width, channels)[:, None]
        down = outside_along(height[0], 1)[..., None] if height else 0.0
        cut = plan.map(lambda x, a, b: x * np.maximum(a, b), lines, down, across)
        return plan.reshape(cut, x.shape)


class Mixup(Augmentation):
    """Blends each row, and its target, with another of its batch, by Beta(alpha, alpha)."""

    alpha: Positive = 0.2

    ignores_origin: ClassVar = True

    def shares(self, plan: Plan, rows: int) -> Array:
        """The partner's share of each row. It is the smaller one, so a row stays mostly itself."""

        def share(radius: Values, angle: Values, alpha: Values) -> Values:
            # Student's t of 2 alpha degrees, drawn by the polar method, maps onto this Beta.
            inner = (1 - radius) ** (1 / alpha)
            outer = (1 - inner) * np.cos(0.5 * math.pi * angle) ** 2
            return 0.5 - 0.5 * np.sqrt(outer / (inner + outer))

        draws = plan.uniform((rows,)), plan.uniform((rows,))
        return plan.map(share, *draws, self.alpha)[:, None]
