"""Moves arrays between Arrow and NumPy, and packs the text of a large table.

PyArrow's own conversions import pandas wherever it is installed, which takes longer than reading
most tables does.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetnet.engine import Array

Packed: TypeAlias = tuple[Array, bytes]
"""The lengths of some cells, and their text compressed."""


def to_numpy(values: Any) -> Array:
    """Of an array without nulls. Times become counts of their unit."""
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).astype(bool)
    return np.from_dlpack(values.view(pa.int64()) if pa.types.is_timestamp(values.type) else values)


def filled(numbers: Any, filler: float) -> Array:
    """As NumPy's numbers, with the filler for each null."""
    if not numbers.null_count:
        return to_numpy(numbers)
    bare = pa.Array.from_buffers(
        numbers.type, len(numbers), [None, numbers.buffers()[1]], 0, numbers.offset
    )
    return np.where(to_numpy(numbers.is_null()), filler, to_numpy(bare))


def from_numpy(values: Array) -> Any:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(strings: Sequence[str]) -> Any:
    encoded = [text.encode() for text in strings]
    return _text(np.cumsum([0, *map(len, encoded)]), b"".join(encoded))


def content_of(text: Any) -> tuple[Array, Any]:
    """Where each of some cells ends, after a leading zero, and their bytes end to end."""
    _, offsets, content = text.buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return ends - ends[0], content[ends[0] : ends[-1]]


def holds(text: Any, pattern: str) -> bool:
    """Whether the cells do, run together. That is far quicker to find out than for each."""
    content = content_of(text)[1]
    whole = _text(np.array([0, len(content)]), content)
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def pack(text: Any) -> Packed:
    """Numbers would be as small, but only the training rows may decide whether "007" is one."""
    ends, content = content_of(text)
    lengths = np.diff(ends)
    compressed = pa.compress(content, "lz4", asbytes=True)
    return lengths.astype(np.min_scalar_type(lengths.max(initial=0))), compressed


def unpack(pieces: Sequence[Packed]) -> Any:
    ends = np.concatenate([np.zeros(1, np.int64), *(lengths for lengths, _ in pieces)])
    content = b"".join(pa.decompress(text, int(sizes.sum()), "lz4") for sizes, text in pieces)
    return _text(np.cumsum(ends, out=ends), content)


def _text(ends: Array, content: Any) -> Any:
    return pa.LargeStringArray.from_buffers(len(ends) - 1, *map(pa.py_buffer, (ends, content)))
