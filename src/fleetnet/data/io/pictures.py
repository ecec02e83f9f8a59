"""Folders of pictures, with a subfolder for each class."""

from collections.abc import Collection, Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from fleetnet.data.dataset import Dataset, PartName, Parts
from fleetnet.data.io import naming
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.notices import notify
from fleetnet.threads import map_lazily

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif"}
_SUFFIXES |= {".pbm", ".pgm", ".ppm"}
_FORMATS = ["BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP", "AVIF", "PPM"]
_LONGEST_SIDE = 64
_SIZES_SAMPLED = 25
_SIGNED, _WHITE_IS_ZERO = 2, 0  # as a TIFF's tags number them
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_pictures(
    source: Path,
    shape: Shape | None = None,
    side: int | None = None,
    labelled: bool = True,
    most_side: int | None = None,
) -> Parts[Dataset]:
    """Reads `class/picture`, `train/class/picture` and so on, or pictures without classes.

    Args:
        source: A folder, or one picture.
        shape: (height, width) or (height, width, channels), if a model has already fixed it.
        side: Otherwise, the longer side in pixels. By default it is the usual one, up to 64.
        labelled: Whether classes are wanted, so that pictures without one are left out.
        most_side: A limit on that default, in place of 64.
    """
    root = source if source.is_dir() else source.parent
    everything = _visible_files(source) if source.is_dir() else [source]
    listed = _listing([path.relative_to(root) for path in everything if is_picture(path)], labelled)
    if not listed:
        raise InputError(
            f"{source} holds no pictures or IDX files. Give it a subfolder of pictures "
            "for each class, or name one file."
        )
    paths = [root / file for classes in listed.values() for file in classes]
    size = shape or _usual_size(paths[: len(listed["train"])], side, most_side or _LONGEST_SIDE)
    X = _stack(paths, size, shape is not None)
    parts, start = {}, 0
    for name, classes in listed.items():
        labels = np.array(list(classes.values()))
        y, files = labels if labels[0] else None, np.array([file.as_posix() for file in classes])
        parts[name] = Dataset(X[start : start + len(labels)], y, files=files)
        start += len(labels)
    if left_out := sorted(set(everything) - set(paths)):
        such = left_out[0].relative_to(root)
        notify(
            "skipped",
            f"Left out {len(left_out):,} files that are not pictures of a class, such as {such}.",
        )
    return Parts(**parts)


def _visible_files(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Every file within, in order. Links are followed, unless they lead round in a circle."""
    if folder.resolve() in above:
        return []
    # On Windows, paths sort regardless of case, and a seed would hold out other pictures.
    names = sorted(p.name for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    entries = [folder / name for name in names]
    within = above | {folder.resolve()}
    return [file for p in entries for file in (_visible_files(p, within) if p.is_dir() else [p])]


def _listing(files: list[Path], labelled: bool) -> dict[PartName, dict[Path, str]]:
    """Each part's files with their classes, which are empty if the part has no subfolders."""
    top = _unwrapped(files, 0)
    named = _part_folders([Path(*file.parts[top:]) for file in files if _folder(file, top)])
    listed: dict[PartName, dict[Path, str]] = {}
    for part in get_args(PartName):
        own = [x for x in files if (named.get(_folder(x, top)) if named else "train") == part]
        level = _unwrapped(own, top + bool(named), set(listed.get("train", {}).values()))
        classes = {file: name for file in own if labelled and (name := _folder(file, level))}
        if own:
            listed[part] = classes or dict.fromkeys(own, "")
    return listed


def _folder(file: Path, level: int) -> str:
    return file.parts[level] if level < len(file.parts) - 1 else ""


def _unwrapped(files: list[Path], level: int, classes: Collection[str] = ()) -> int:
    """Passes the lone folders that unpacking an archive leaves, as in `train/train/class`."""
    names = {_folder(file, level) for file in files} - {""}
    if len(names) != 1 or (name := names.pop()) in classes:
        return level
    holds_folders = 2 * sum(bool(_folder(file, level + 1)) for file in files) > len(files)
    return _unwrapped(files, level + 1, classes) if holds_folders or naming.part_of(name) else level


def _part_folders(files: list[Path]) -> dict[str, PartName]:
    """The top folders that are parts of a data set. There are none if the top folders are classes.

    Beside `bus`, `train` is a class. Beside `test` it is a part, whatever else lies there.
    """
    tops = {file.parts[0] for file in files}
    named = {top: part for top in tops if (part := naming.part_of(top))}
    parts = set(named.values())
    are_all_named = len(named) == len(tops)
    is_nested = any(named.get(file.parts[0]) == "train" and len(file.parts) > 2 for file in files)
    signs = are_all_named + is_nested + (len(parts) > 1)
    return named if "train" in parts and signs >= 2 else {}


def _usual_size(paths: list[Path], side: int | None, most_side: int) -> Shape:
    sample = paths[:: max(1, len(paths) // _SIZES_SAMPLED)]
    width, height = np.median([_open(path).size for path in sample], axis=0)
    scale = (side or min(max(width, height), most_side)) / max(width, height)
    return max(1, round(height * scale)), max(1, round(width * scale))


def _stack(paths: list[Path], shape: Shape, channels_are_fixed: bool) -> Array:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"The model takes rows shaped {shape}, which pictures cannot fill.")
    count, size = len(paths), shape[:2]
    require_memory(
        count * prod(size) * 3, f"{count:,} pictures", "use fewer, or a smaller `image_size=`"
    )
    # It starts as grey bytes, and grows only if a picture needs colour or more depth.
    X: Array = np.empty((count, *size, prod(shape[2:])), np.uint8)
    for row, pixels in enumerate(map_lazily(partial(_pixels, size=size[::-1]), paths, few=256)):
        if pixels.shape[2] > X.shape[3] and channels_are_fixed:
            pixels = (pixels / np.float32(255) @ _LUMA)[..., None]
        elif pixels.shape[2] > X.shape[3]:
            X, shape = X.repeat(3, axis=3), (*size, 3)
        if X.dtype == np.uint8 != pixels.dtype:
            X = X / np.float32(255)
        X[row] = pixels if pixels.dtype == X.dtype else pixels / np.float32(255)
    return X.reshape(count, *shape)


def _pixels(path: Path, size: Shape) -> Array:
    """(height, width, channels), with one channel unless the picture shows some colour."""
    picture = _open(path, least=2 * max(size)).resize((size[0], size[1]), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(picture))
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def _open(path: Path, least: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, and on white where it is transparent."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            if least:  # a JPEG decodes several times faster at a fraction of its size
                stored.draft(None, (least, least))
            tags = dict(getattr(stored, "tag_v2", {}))
            picture = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the picture {path}: remove it. ({error})") from None
    if picture.mode.startswith(("I", "F")) or tags.get(Tag.SampleFormat) == (_SIGNED,):
        return Image.fromarray(_deep_grey(np.asarray(picture), tags))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _deep_grey(values: Array, tags: Mapping[int, Any]) -> Array:
    """From 0 for black to 1 for white, by a TIFF's `tags`. Pillow would clip these to 8 bits."""
    if values.dtype.kind != "f":
        levels = 2 ** tags.get(Tag.BitsPerSample, (16,))[0]
        least = -levels // 2 if tags.get(Tag.SampleFormat) == (_SIGNED,) else 0
        # Pillow may read unsigned samples as signed ones, or the reverse.
        values = ((values.astype(np.int64) - least) % levels + least) / (least + levels - 1)
    is_inverted = tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
    return (1 - values if is_inverted else values).astype(np.float32)
