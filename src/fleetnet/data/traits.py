"""What kind of thing the rows of some data are, and their targets. The defaults go by these."""

from statistics import NormalDist

import numpy as np

from fleetnet.data.arrays import as_labels, as_numbers, distinct, is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array

_SAMPLED_ELEMENTS = 1 << 23
_MOST_CHANNELS, _LEAST_STEPS = 32, 32
_LEAST_FLAT_STEPS = 64
_GRID = 6
_PARTS = 32
_LEAST_ROWS = 100
"""With fewer images, a mirror's effect might not show."""
_LEAST_EFFECT, _LEAST_Z = 0.3, 4.3
"""A mirror changes a class if it moves a measure in one direction this much more often than in the
other, and by this many standard errors."""
_LEAST_SKEWNESS, _LEAST_VARIATION = 1.0, 0.3
_LEAST_NEGATIVES = 3
"""Chance alone gives no negative target one time in twenty, where this many are expected."""


def is_skewed(data: Dataset) -> bool:
    """Whether a regression's targets are all amounts with a long upper tail, as prices are.

    Such targets are never negative, and they vary by a good part of their size.
    """
    shapes = map(_shape, _target_columns(data))
    return all(cv > _LEAST_VARIATION and skewness > _LEAST_SKEWNESS for cv, skewness in shapes)


def has_heavy_tail(data: Dataset) -> bool:
    """Whether skewed targets look like products of many effects, rather than sums.

    Skewness is 2 coefficients of variation in a gamma distribution, and over 3 in a log-normal.
    """
    shapes = (_shape(y[y > 0]) for y in _target_columns(data))
    return all(skewness > 2.5 * cv for cv, skewness in shapes)


def _shape(y: Array) -> tuple[float, float]:
    """The coefficient of variation and the skewness of amounts; zeros for other numbers."""
    if not len(y) or y.min() < 0 or y.min() == y.max():
        return 0, 0
    offsets = y / y.mean() - 1
    return offsets.std(), (offsets**3).mean() / offsets.std() ** 3


def stop_at_zero(data: Dataset) -> Array:
    """For each target of a regression, whether zero plainly bounds it.

    It is never negative, although a normal distribution of its mean and deviation would have been.
    """

    def is_bounded(y: Array) -> bool:
        cv, _ = _shape(y)
        return cv > 0 and len(y) * NormalDist(1, cv).cdf(0) >= _LEAST_NEGATIVES

    return np.array(list(map(is_bounded, _target_columns(data))))


def _target_columns(data: Dataset) -> list[Array]:
    """The numbers that the rows in use have for each target."""
    matrix = as_numbers(data.y[data.rows].reshape(data.count, -1), "y").astype(float)
    return [column[~np.isnan(column)] for column in matrix.T]


def are_signals(data: Dataset) -> bool:
    """Long, narrow rows are (steps, channels). Flat ones must look alike all along their length."""
    if data.is_table or is_sparse(data.X) or data.X.ndim > 3:
        return False
    steps, *channels = data.X.shape[1:]
    if channels:
        return channels[0] <= _MOST_CHANNELS and steps >= max(_LEAST_STEPS, 4 * channels[0])
    if steps < _LEAST_FLAT_STEPS:
        return False
    X, _ = _sample(data, 2000)
    spread = X.std(axis=0)
    if not spread.max() < 4 * spread.min():
        return False
    X, far = (X - X.mean(axis=0)) / spread, steps // 4
    # In a signal, unlike a table, a step is tied more closely to the next than to a distant one.
    near, distant = ((X[:, :-far] * X[:, lag : steps - far + lag]).mean(axis=0) for lag in (1, far))
    return bool(max(np.mean(near > distant), np.mean(near < distant)) > 0.75)


def are_strokes(data: Dataset) -> bool:
    """Whether images are thin lines on a plain ground, as digits and letters are."""
    X, _ = _sample(data, 200)
    images = X.mean(axis=3) if X.ndim == 4 else X
    ground = np.median(images[:, [0, -1]], axis=(1, 2), keepdims=True)
    distance = np.abs(images - ground)
    ink = distance > 0.1 * distance.max(axis=(1, 2), keepdims=True)
    inner = (
        ink[:, 1:-1, 1:-1]
        & ink[:, 2:, 1:-1]
        & ink[:, :-2, 1:-1]
        & ink[:, 1:-1, 2:]
        & ink[:, 1:-1, :-2]
    )
    return bool(ink.mean() < 0.2 or (ink.mean() < 0.45 and inner.sum() < 0.68 * ink.sum()))


def mirror_keeps_classes(data: Dataset) -> bool:
    """Whether each class of images looks the same, on the whole, in a mirror.

    Cats face either way, but a 7 does not. This is a sign test of each class against its mirror
    images, on brightness and on the direction of edges, in a coarse grid.
    """
    X, y = _sample(data, 2000)
    images = X.reshape(*X.shape[:3], -1)
    parts = np.array_split(images, min(len(images), _PARTS))
    signs = np.concatenate([np.sign(_looks(x) - _looks(x[:, :, ::-1])) for x in parts])
    classes = y.argmax(axis=1) if y.ndim == 2 else distinct(y)[1]
    counts = np.bincount(classes)
    effects = np.stack([np.bincount(classes, sign) for sign in signs.T]) / np.maximum(counts, 1)
    is_changed = (abs(effects) > _LEAST_EFFECT) & (abs(effects) * np.sqrt(counts) > _LEAST_Z)
    # Small classes show nothing one by one, but may together.
    excess = (effects**2 * counts).mean() - 1
    are_changed = excess > max(0.015 * counts.mean(), 6 * np.sqrt(2 / effects.size))
    return len(y) >= _LEAST_ROWS and not (is_changed.any() or are_changed)


def _looks(images: Array) -> Array:
    """Some measures of each cell in the left half of each image, and the slant of its middle."""
    down, across = np.gradient(images, axis=(1, 2))
    measures = images, down**2, across**2, down * across
    maps = np.stack([np.einsum("nhwc->nhw", each) for each in measures], axis=-1)
    rows, columns = (
        np.linspace(0, side, _GRID, endpoint=False).astype(int) for side in images.shape[1:3]
    )
    cells = np.add.reduceat(np.add.reduceat(maps, rows, axis=1), columns, axis=2)
    middle = cells[:, 1:-1, 1:-1, -1].sum(axis=(1, 2))
    return np.column_stack([cells[:, :, : _GRID // 2].reshape(len(cells), -1), middle])


def _sample(data: Dataset, most: int) -> tuple[Array, Array]:
    count = min(most, max(2 * _LEAST_ROWS, _SAMPLED_ELEMENTS // data.X[0].size))
    X, y = data.subset(np.random.default_rng(0).permutation(data.rows)[:count])
    return X.astype(np.float32), as_labels(y)
