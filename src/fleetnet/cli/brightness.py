"""Catches images in other units than training's: 0 to 255 for 0 to 1, or the reverse.

The network would answer all the same, and wrongly. A level is the root mean square of the values.
"""

import numpy as np

from fleetnet.cli.text import say
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.inputs import Scaling

_SCALED, _UNSCALED = 2, 16
"""Images that were scaled have a level below the first, and raw bytes one above the second."""
_ROWS_SAMPLED = 200
_FIX = "Save both in the same units; uint8 arrays and pictures are read as 0 to 1."


def level_of(X: Array) -> float:
    some = X[:: max(1, len(X) // _ROWS_SAMPLED)]
    return float(np.sqrt(np.mean(np.square(some, dtype=float))))


def level_in_training(scaling: Scaling | None) -> float | None:
    """Only a model that standardises knows it."""
    return None if scaling is None else level_of(np.hypot(*scaling)[None])


def check(X: Array, source: str, trained: float | None) -> None:
    is_unscaled = level_of(X) > _UNSCALED
    if trained is None:
        if is_unscaled:
            say(f"The values of {source} reach {X.max():.3g}. If training's did not: {_FIX}")
    elif (is_unscaled and trained <= _SCALED) or (trained > _SCALED and 0 < X.max() <= 1):
        raise InputError(
            f"The values of {source} reach {X.max():.3g}, but training's were "
            f"{'far smaller' if is_unscaled else 'far larger'}. {_FIX}"
        )
