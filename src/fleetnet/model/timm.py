"""Reads timm's ResNets, from a folder or the Hugging Face Hub, as frozen layers and weights."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.layers import Layer
from fleetnet.methods.pooling import AvgPool, GlobalAvgPool, MaxPool
from fleetnet.methods.residual import Residual
from fleetnet.model.network import Weights

SUGGESTED = "timm/resnet18.a1_in1k"
STRIDE = 32
"""How many times smaller the last block's maps are than the image."""

_ARCHITECTURES = re.compile(r"resnet\d+[cdst]?|wide_resnet\d+_2")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_EPSILON = 1e-5
_MISFITS = (OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError)


@dataclass(frozen=True)
class Config:
    """The images that a network learnt from. Their values ran from 0 to 1."""

    side: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @classmethod
    def read(cls, name: str) -> Self:
        path = _file(name, "config.json")
        try:
            config = json.loads(path.read_bytes())
            architecture, images = config["architecture"], config["pretrained_cfg"]
            is_known = _ARCHITECTURES.fullmatch(architecture)
            changes = sorted(set(config.get("model_args", ())) - {"num_classes"})
            mean, deviation = np.array([images["mean"], images["std"]], float).reshape(2, 3)
            side = int(images["input_size"][-1])
        except (*_MISFITS, AttributeError):
            raise InputError(
                f"{name} is not a timm model of colour images, by its config.json. "
                f"Use one of timm's ResNets, such as {SUGGESTED}."
            ) from None
        if not is_known or changes:
            changed = f" with its own {', '.join(changes)}" if changes else ""
            raise InputError(
                f"{name} is a {architecture}{changed}, which fleetnet cannot run. Use a plain or "
                f"wide ResNet, or one of the c, d, s and t variants, such as {SUGGESTED}."
            )
        return cls(side, tuple(mean), tuple(deviation))


def read_resnet(name: str) -> tuple[tuple[Layer, ...], Weights]:
    """From normalised images to pooled features. The weights are a pair for each convolution."""
    path = _file(name, "model.safetensors")
    try:
        reader = _Reader(safetensors.numpy.load_file(path))
        layers = tuple(replace(x, frozen=True) if _has_weights(x) else x for x in reader.layers())
    except _MISFITS as error:
        raise InputError(f"{path} does not hold the weights of a ResNet ({error!r}).") from None
    if unread := [x for x in reader.arrays if not re.match(r"fc\.|.*\.num_batches_tracked", x)]:
        raise InputError(f"{name} has parts that a plain ResNet lacks, such as {min(unread)}.")
    return layers, reader.weights


def _has_weights(layer: Layer) -> bool:
    return isinstance(layer, Conv2D | Residual)


class _Reader:
    """The arrays' names and shapes say what the layers are. It removes each array as it is read."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        self.weights: Weights = []

    def layers(self) -> Iterator[Layer]:
        if self._has("conv1"):
            yield self._convolution("conv1", "bn1", "relu", stride=2)
        else:  # a deep stem
            yield self._convolution("conv1.0", "conv1.1", "relu", stride=2)
            yield self._convolution("conv1.3", "conv1.4", "relu")
            yield self._convolution("conv1.6", "bn1", "relu")
        yield MaxPool(3, stride=2, padding=1)
        for stage in range(1, 5):
            yield self._block(f"layer{stage}.0", stride=1 if stage == 1 else 2)
            later = (f"layer{stage}.{number}" for number in count(1))
            yield from map(self._block, takewhile(lambda x: self._has(f"{x}.conv1"), later))
        yield GlobalAvgPool()

    def _block(self, at: str, stride: int = 1) -> Residual:
        # A basic block has two convolutions, and a bottleneck three. The first 3 x 3 one strides.
        last = 3 if self._has(f"{at}.conv3") else 2
        layers = [
            self._convolution(
                f"{at}.conv{number}",
                f"{at}.bn{number}",
                "linear" if number == last else "relu",
                stride if number == last - 1 else 1,
            )
            for number in range(1, last + 1)
        ]
        return Residual(tuple(layers), self._shortcut(f"{at}.downsample", stride), "relu")

    def _shortcut(self, at: str, stride: int) -> tuple[Layer, ...]:
        if self._has(f"{at}.0"):
            return (self._convolution(f"{at}.0", f"{at}.1", "linear", stride),)
        if self._has(f"{at}.1"):
            pool = (AvgPool(stride),) if stride > 1 else ()
            return (*pool, self._convolution(f"{at}.1", f"{at}.2", "linear"))
        return ()

    def _convolution(self, at: str, norm: str, activation: str, stride: int = 1) -> Conv2D:
        """With the batch normalisation that follows folded into its weights and its bias."""
        gamma, beta, mean, variance = (
            self.arrays.pop(f"{norm}.{name}").astype(np.float64)
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + _EPSILON)
        W = self.arrays.pop(f"{at}.weight").transpose(2, 3, 1, 0)
        self.weights.append((W * scale, beta - mean * scale))
        return Conv2D(W.shape[3], len(W), activation, stride, padding=len(W) // 2)

    def _has(self, module: str) -> bool:
        return f"{module}.weight" in self.arrays


def _file(name: str, file: str) -> Path:
    """A folder outranks a model of the same name on the Hub."""
    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / file).is_file():
            raise InputError(f"{name} has no {file}: it needs config.json and model.safetensors.")
        return folder / file
    if not _HUB_NAME.fullmatch(name):
        raise InputError(
            f"There is no folder {name!r}. Give `pretrained=` a folder, or the name of a model "
            f"on the Hugging Face Hub, such as {SUGGESTED}."
        )
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(
            f"There is no folder {name!r}, and downloading it needs huggingface_hub: "
            "pip install 'fleetnet[pretrained]'."
        ) from None
    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # its errors, and those of its HTTP client, have no common base
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"There is no folder {name!r}, and its {file} cannot be downloaded from the Hugging "
            f"Face Hub. Check the name and the connection. ({reason})"
        ) from None
