"""The matrices of Winograd's convolution: `y = Aᵀ ((G g) * (Bᵀ d))`.

Two polynomials can be multiplied by evaluating both at some points, multiplying the values, and
interpolating. The transpose of that gives m outputs of a filter of r taps from m + r - 1
products. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from fleetnet.engine.arrays import Array

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""And infinity. More points would cost float32 too many digits."""
MOST_POINTS = len(_POINTS) + 1


class Matrices(NamedTuple):
    """Each has a row for each point."""

    A: Array
    G: Array
    Bt: Array


def matrices(outputs: int, taps: int) -> Matrices:
    count = outputs + taps - 1
    points = np.array(_POINTS[: count - 1], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    # Lagrange's polynomials. Their denominators go to the filters, which are transformed least.
    numerators = [np.r_[polyfromroots(np.delete(points, i)), 0] for i in range(count - 1)]
    denominators = np.array([*map(polyval, points, numerators), 1])
    interpolation = np.array([*numerators, polyfromroots(points)])
    return Matrices(evaluation(outputs), evaluation(taps) / denominators[:, None], interpolation)
