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
from fleetnet.files import PathLike

FORMAT = 2
_KEY = "fleetnet"  # one key, because safetensors writes several in a random order
_UNREADABLE = (
    safetensors.SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


def pack_archive(kind: str, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    # safetensors would silently write the wrong values for a view with strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    try:  # the checksum is of the header as it will be read back
        header = json.loads(json.dumps({"format": FORMAT, "kind": kind, **description}))
    except TypeError as error:
        raise InputError(f"Only numbers, text and settings can be saved: {error}.") from None
    header["checksum"] = checksum(header, arrays)
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(header)})


def read_file(path: PathLike, kind: str) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file at {path}.")
    return Path(path).read_bytes()


def unpack_archive(content: bytes, kind: str, name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        # safetensors gives the metadata of files only. It is in the JSON after the first 8 bytes.
        index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(index["__metadata__"][_KEY])
        # Of a later format, nothing but its number can be relied on.
        _require_known_format(name, header["format"])
        arrays = safetensors.numpy.load(content)
        stored, found = header.pop("checksum"), header["kind"]
    except InputError:
        raise
    except _UNREADABLE:
        raise InputError(f"{name} is not a fleetnet {kind}, or it is damaged.") from None
    if stored != checksum(header, arrays):
        raise InputError(f"{name} is damaged: its checksum does not match. Copy or save it again.")
    if found != kind:
        raise InputError(f"{name} holds a {found}, not a {kind}.")
    return header, arrays


def _require_known_format(name: str, number: int) -> None:
    if number > FORMAT:
        raise InputError(
            f"{name} has format {number}, and this version reads up to {FORMAT}: upgrade fleetnet."
        )


def checksum(description: Any, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
