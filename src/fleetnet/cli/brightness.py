"""Catches images in other units than training's: 0 to 255 for 0 to 1, or the reverse.

The network would answer all the same, and wrongly.
"""

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.inputs import level_of

_SCALED, _UNSCALED = 2, 16
"""Images that were scaled have a level below the first, and raw bytes one above the second."""


def require_same_units(X: Array, source: str, trained: float) -> None:
    is_unscaled = level_of(X) > _UNSCALED
    if (is_unscaled and trained <= _SCALED) or (trained > _SCALED and 0 < X.max() <= 1):
        raise InputError(
            f"The values of {source} reach {X.max():.3g}, but training's were "
            f"{'far smaller' if is_unscaled else 'far larger'}. "
            "Save both in the same units; uint8 arrays and pictures are read as 0 to 1."
        )
