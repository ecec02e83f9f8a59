"""A row of two axes may be a grey image or a signal. A `Conv1D` in the recipe makes it a signal."""

from dataclasses import replace
from typing import Any

from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Cutout, Shift, Warp
from fleetnet.methods.pooling import WindowPool
from fleetnet.methods.residual import Residual


def for_signals(part: Any) -> Any:
    """Layers or augmentations, with `signal=True` wherever that was left unsaid."""
    if isinstance(part, tuple):
        return tuple(map(for_signals, part))
    if isinstance(part, WindowPool | Cutout | Shift):
        return replace(part, signal=True) if part.signal is None else part
    if isinstance(part, Warp):
        raise InputError(
            f"{type(part).__name__} is for images, and would move values between a signal's "
            "channels. With Conv1D, augment by Shift, Cutout, Noise or Mixup."
        )
    if isinstance(part, Residual):
        return replace(part, layers=for_signals(part.layers), shortcut=for_signals(part.shortcut))
    return part
