"""Data sets made of named arrays, as NumPy's .npz files hold them."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np

from fleetnet.data.dataset import Dataset, PartName, Parts
from fleetnet.data.io import naming
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.memory import require_memory

_MOST_CHANNELS = 4
_UNNAMED = {"arr_0": "X", "arr_1": "y"}


def read_npz(path: Path) -> Parts[Dataset]:
    """Reads `X` and `y`, or `x_train`, `y_train`, `x_test` and so on. A .npy file holds X."""
    try:
        arrays = _load(path)
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds Python objects. Save arrays of numbers or text "
            "with numpy.savez(file, X=X, y=y)."
        ) from None
    return from_named_arrays(arrays, path)


def _load(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"X": loaded}
        require_memory(
            sum(member.file_size for member in loaded.zip.infolist()), str(path), "split it"
        )
        return {_UNNAMED.get(name, name): np.asarray(loaded[name]) for name in loaded}


def from_named_arrays(arrays: Mapping[str, Array], source: Path) -> Parts[Dataset]:
    """Pairs inputs with targets, part by part, going by their names."""
    found: dict[tuple[PartName, naming.Role], str] = {}
    for name in sorted(arrays, key=lambda name: len(naming.other_words(name))):
        if role := naming.role_of(name):
            first = found.setdefault((naming.part_of(name) or "train", role), name)
            # `target` outranks `target_names`, but nothing decides between `x` and `data`.
            if first != name and len(naming.other_words(first)) == len(naming.other_words(name)):
                raise InputError(f"{source} has both {first} and {name}: keep one of them.")
    parts = naming.with_training_part(
        {
            part: _pair(arrays, name, found.get((part, "y")), source)
            for (part, role), name in found.items()
            if role == "X"
        }
    )
    if "train" not in parts:
        raise InputError(
            f"{source} holds {', '.join(arrays) or 'nothing'}. Name the arrays X and y, "
            "or x_train, y_train, x_test and y_test."
        )
    return Parts(**parts)


def _pair(arrays: Mapping[str, Array], inputs: str, targets: str | None, source: Path) -> Dataset:
    X, y = arrays[inputs], None if targets is None else arrays[targets]
    if X.ndim == 0 or X.size == 0 or X.dtype.kind not in "biuf":
        raise InputError(f"{source}: {inputs} must hold rows of numbers, not {X.dtype} {X.shape}.")
    if y is not None and y.shape[:1] != X.shape[:1]:
        raise InputError(
            f"{source}: {inputs} has {len(X):,} rows, but {targets} has the shape {y.shape}."
        )
    if y is not None and y.dtype.kind == "S":
        y = np.char.decode(y, errors="replace")
    if X.ndim in (3, 4):
        return Dataset(standard_images(X), y)
    return Dataset(X[:, None] if X.ndim == 1 else X, y)


def standard_images(X: Array) -> Array:
    """Images or signals with their channels last."""
    is_image = X.ndim == 4 and X.shape[1] <= _MOST_CHANNELS < X.shape[3]
    return np.ascontiguousarray(np.moveaxis(X, 1, -1) if is_image else X)
