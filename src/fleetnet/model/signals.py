"""A row of two axes may be a grey image or a signal. A `Conv1D` in the recipe makes it a signal."""

from dataclasses import replace
from typing import Any

from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Cutout, Shift, Warp
from fleetnet.methods.convolution import Conv1D
from fleetnet.methods.layers import Layer
from fleetnet.methods.pooling import WindowPool
from fleetnet.methods.settings import field_values


def takes_signals(part: Any) -> bool:
    """Whether there is a `Conv1D` among some layers, at any depth."""
    if isinstance(part, Layer):
        return isinstance(part, Conv1D) or takes_signals(tuple(field_values(part).values()))
    return isinstance(part, tuple) and any(map(takes_signals, part))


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
    if isinstance(part, Layer):
        return replace(part, **{name: for_signals(x) for name, x in field_values(part).items()})
    return part
