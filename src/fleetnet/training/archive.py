"""Arrays and a JSON description in one safetensors file, with a format number and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically

FORMAT = 1
_KEY = "fleetnet"  # one key, because safetensors writes several in a random order
_UNREADABLE = (
    safetensors.SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


def write_archive(
    path: PathLike, kind: str, description: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    # safetensors would silently write the wrong values for a view with strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    try:  # the checksum is of the header as it will be read back
        header = json.loads(json.dumps({"format": FORMAT, "kind": kind, **description}))
    except TypeError as error:
        raise InputError(f"Only numbers, text and settings can be saved: {error}.") from None
    header["checksum"] = checksum(header, arrays)
    write_atomically(path, safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def read_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            # Of a later format, nothing but its number can be relied on.
            _require_known_format(path, header["format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        stored, found = header.pop("checksum"), header["kind"]
    except InputError:
        raise
    except _UNREADABLE:
        raise InputError(f"{path} is not a fleetnet {kind}, or it is damaged.") from None
    if stored != checksum(header, arrays):
        raise InputError(f"{path} is damaged: its checksum does not match. Copy or save it again.")
    if found != kind:
        raise InputError(f"{path} holds a {found}, not a {kind}.")
    return header, arrays


def _require_known_format(path: PathLike, number: int) -> None:
    if number > FORMAT:
        raise InputError(
            f"{path} has format {number}, and this version reads up to {FORMAT}: upgrade fleetnet."
        )


def checksum(description: Any, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
