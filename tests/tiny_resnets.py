"""Narrow ResNets in timm's format, with random weights, and PyTorch's account of their features."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

MEAN, DEVIATION, SIDE = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3], 64
DEPTHS, WIDTHS = (1, 2, 1, 1), (4, 8, 8, 16)


def write_resnet(folder, architecture="resnet18", **config):
    """A resnet50 has bottlenecks, and a name that ends in d a deep stem and pooled shortcuts."""
    rng, arrays = np.random.default_rng(0), {}
    is_deep, has_bottlenecks = architecture.endswith("d"), "50" in architecture

    def add(conv, norm, inputs, outputs, size):
        W = rng.normal(size=(outputs, inputs, size, size))
        arrays[f"{conv}.weight"] = W * (2 / W[0].size) ** 0.5
        for name in ("weight", "running_var"):
            arrays[f"{norm}.{name}"] = rng.uniform(0.5, 1.5, outputs)
        for name in ("bias", "running_mean"):
            arrays[f"{norm}.{name}"] = rng.normal(0, 0.1, outputs)
        arrays[f"{norm}.num_batches_tracked"] = np.array(9)

    if is_deep:
        add("conv1.0", "conv1.1", 3, 5, 3)
        add("conv1.3", "conv1.4", 5, 6, 3)
        add("conv1.6", "bn1", 6, 4, 3)
    else:
        add("conv1", "bn1", 3, 4, 7)
    channels = 4
    for stage, (depth, width) in enumerate(zip(DEPTHS, WIDTHS, strict=True), 1):
        for block in range(depth):
            at, out = f"layer{stage}.{block}", 2 * width if has_bottlenecks else width
            if has_bottlenecks:
                shapes = (channels, width, 1), (width, width, 3), (width, out, 1)
            else:
                shapes = (channels, width, 3), (width, out, 3)
            for number, shape in enumerate(shapes, 1):
                add(f"{at}.conv{number}", f"{at}.bn{number}", *shape)
            if channels != out or (stage > 1 and block == 0):
                add(*(f"{at}.downsample.{i + is_deep}" for i in range(2)), channels, out, 1)
            channels = out
    arrays["fc.weight"] = np.ones((10, channels))
    folder.mkdir()
    save_file({k: x.astype(np.float32) for k, x in arrays.items()}, folder / "model.safetensors")
    images = {"input_size": [3, SIDE, SIDE], "mean": MEAN, "std": DEVIATION}
    config = {"architecture": architecture, "pretrained_cfg": images, **config}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def features_by_torch(folder, images, size):
    """`images` run from 0 to 1, with three channels last."""
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    given = {k: torch.tensor(x) for k, x in load_file(folder / "model.safetensors").items()}

    def unit(x, conv, norm, stride=1):
        W = given[f"{conv}.weight"]
        names = "running_mean", "running_var", "weight", "bias"
        x = f.conv2d(x, W, stride=stride, padding=W.shape[-1] // 2)
        return f.batch_norm(x, *(given[f"{norm}.{name}"] for name in names))

    x = torch.tensor((images - MEAN) / DEVIATION, dtype=torch.float32).permute(0, 3, 1, 2)
    x = f.interpolate(x, size, mode="bicubic", antialias=True)
    if is_deep := "conv1.0.weight" in given:
        x = unit(unit(x, "conv1.0", "conv1.1", 2).relu(), "conv1.3", "conv1.4").relu()
    x = unit(x, "conv1.6", "bn1") if is_deep else unit(x, "conv1", "bn1", 2)
    x = f.max_pool2d(x.relu(), 3, 2, 1)
    for stage, depth in enumerate(DEPTHS, 1):
        for block in range(depth):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            strides = (1, stride, 1) if f"{at}.conv3.weight" in given else (stride, 1)
            y = x
            for n, step in enumerate(strides, 1):
                y = unit(y.relu(), f"{at}.conv{n}", f"{at}.bn{n}", step)
            if f"{at}.downsample.2.weight" in given:
                x = unit(f.avg_pool2d(x, stride), f"{at}.downsample.1", f"{at}.downsample.2")
            elif f"{at}.downsample.0.weight" in given:
                x = unit(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = (x + y).relu()
    return x.mean((2, 3)).numpy()


def tinted(rows, shape=(16, 16)):
    """Noisy images from 0 to 1, whose class is their strongest colour."""
    y = np.arange(rows) % 3
    noise = np.random.default_rng(1).uniform(0, 0.5, (rows, *shape, 3))
    return (noise + 0.5 * np.eye(3)[y][:, None, None]).astype(np.float32), y
