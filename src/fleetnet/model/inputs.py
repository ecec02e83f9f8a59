"""How a model reads its inputs: their encoding, their shape, their units and their scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.data.arrays import (
    REALS,
    as_numbers,
    chunks,
    column_names,
    is_sparse,
    root_mean_square,
)
from fleetnet.data.scaling import Scaling
from fleetnet.engine import Array, Plan, Shape, Stream
from fleetnet.errors import InputError
from fleetnet.model.trend import Trend, clipped
from fleetnet.notices import notify

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.encoder import Encoder

_MOST_NOTICES = 5
_FRACTIONS, _BYTES = 2, 16
"""Pixels from 0 to 1 have a level below the first, and those from 0 to 255 one above the second."""


@dataclass(frozen=True, eq=False)
class Inputs:
    shape: Shape
    """Of one row, after any encoding."""
    scaling: Scaling | None = None
    names: tuple[str, ...] | None = None
    """The names of the columns, if the model was trained on a frame of numbers."""
    level: float | None = None
    """The root mean square of the training values. It shows when images come in other units."""
    scales_bytes: bool = False
    """Whether uint8 images are divided by 255, because training's images ran from 0 to 1."""
    encoder: "Encoder | None" = None
    bounds: Array | None = None
    """Two rows: for each column, the values below and above which prediction gives a notice."""
    background: Array | None = None
    """Made-up rows of the matrix, like training's, against which predictions are explained."""

    @property
    def features(self) -> dict[str, slice]:
        """The part of the matrix that each column becomes. An array's go by their positions."""
        if self.encoder is not None:
            return self.encoder.features
        return {str(place): slice(place, place + 1) for place in range(prod(self.shape))}

    @cached_property
    def trend(self) -> Trend | None:
        return None if self.encoder is None else Trend.of(self.encoder)

    def matrix(self, X: Any, name: str = "X") -> Any:
        """X as a matrix with a row for each example. Its values are not checked."""
        if self.encoder is not None:
            return self.encoder.transform(X)
        # The usual case goes first, because these checks take as long as predicting a row does.
        is_plain = type(X) is np.ndarray and X.dtype in REALS and X.flags.aligned
        if is_plain and X.ndim == 2 and X.shape[1:] == self.shape and len(X):
            return X
        require_names(column_names(X), self.names, name)
        X = as_numbers(X, name)
        shape = X.shape[1:]
        # Flat rows may stand for images, and an axis of length 1 changes nothing.
        same = _squeezed(shape) == _squeezed(self.shape)
        if not same and not (
            prod(shape) == prod(self.shape) and 1 in (len(shape), len(self.shape))
        ):
            raise InputError(
                f"Each row of {name} has the shape {shape}, but the model takes {self.shape}."
            )
        if is_sparse(X) and self.scaling is not None:
            raise InputError(f"A model that standardises needs a dense {name}: use .toarray().")
        if len(shape) > 1 or (len(self.shape) > 1 and not is_sparse(X)):
            self.require_same_units(X, name)
        return X if X.ndim == 2 else X.reshape(len(X), -1)

    def unit_of(self, X: Any) -> float:
        """What a value of 1 in X stands for."""
        return 1 / 255 if self.scales_bytes and X.dtype == np.uint8 else 1.0

    def require_same_units(self, images: Array, name: str) -> None:
        """Refuses 0 to 255 for 0 to 1, or the reverse. A network would answer, and wrongly."""
        if self.level is None or self.unit_of(images) != 1:
            return
        is_too_large = self.level <= _FRACTIONS and root_mean_square(images) > _BYTES
        if is_too_large or (self.level > _FRACTIONS and 0 < images.max() <= 1):
            raise InputError(
                f"The values of {name} reach {images.max():.3g}, but training's were "
                f"{'far smaller' if is_too_large else 'far larger'}. "
                "Give both in the same units; pictures and files of uint8 are read as 0 to 1."
            )

    def notify_of_outliers(self, matrix: Any) -> None:
        """Counts the values beyond `bounds`, in the few columns that have the most."""
        assert self.bounds is not None
        counts, (low, high) = np.zeros(matrix.shape[1], int), self.bounds / self.unit_of(matrix)
        for part in chunks(*matrix.shape):
            block = matrix[part].toarray() if is_sparse(matrix) else matrix[part]
            counts += ((block < low) | (block > high)).sum(axis=0)
        names = self.names or range(len(counts))
        found: dict[Any, Any] = (
            {"X": counts.sum()} if len(self.shape) > 1 else dict(zip(names, counts, strict=True))
        )
        for name in sorted(found, key=found.__getitem__, reverse=True)[:_MOST_NOTICES]:
            if found[name]:
                notify(
                    "drift",
                    f"{found[name]:,} of its values lie far outside training's range",
                    str(name),
                )

    def gather(self, plan: Plan, matrix: Any, rows: Stream) -> Any:
        """Plans the fetching and scaling of a batch."""
        unit, width = self.unit_of(matrix), matrix.shape[1]
        if self.scaling is None and unit == 1:
            batch = plan.gather(matrix, rows)
        else:
            centre, spread = self.scaling or (np.zeros(width), np.ones(width))
            batch = plan.gather(matrix, rows, centre / unit, unit / spread)
        if self.trend is not None:
            batch = plan.map(clipped, batch, *map(plan.constant, (self.trend.low, self.trend.high)))
        return plan.reshape(batch, (*rows.shape, *self.shape))


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def require_names(
    given: Sequence[str] | None, names: Sequence[str] | None, name: str = "X"
) -> None:
    """Columns are read by position, so a frame in another order would give wrong answers."""
    if names is None or given is None:
        return
    for at, (ours, theirs) in enumerate(zip(names, given, strict=False)):
        if ours != theirs:
            raise InputError(
                f"Column {at} of {name} is {theirs!r}, but in training it was {ours!r}. "
                "Give the same columns in the same order."
            )
