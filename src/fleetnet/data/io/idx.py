"""IDX, the format of MNIST and its relatives: a type, a shape, then big-endian values."""

import gzip
import struct
import zlib
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.io import naming
from fleetnet.data.io.npz import from_named_arrays
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.threads import map_on_threads

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_AXES = 8
_CHUNK_BYTES = 1 << 20
_BROKEN_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)
_FORMAT_WORDS = {"gz", "ubyte", "idx", "idx1", "idx2", "idx3", "idx4"}


def read_idx(path: Path) -> Array:
    """The array in one file, gzipped or not, whatever its name."""
    try:
        with _open(path) as file:
            return _read(file, path)
    except _BROKEN_GZIP:
        raise InputError(f"{path} is cut short or damaged: fetch it again.") from None


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _is_header(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _TYPES and start[3] > 0


def _read(file: BufferedIOBase, path: Path) -> Array:
    start = file.read(4)
    if not _is_header(start) or start[3] > _MOST_AXES:
        looks = "a web page" if start.lstrip().startswith(b"<") else "something else"
        raise InputError(f"{path} is not an IDX file, but {looks}: fetch it again.")
    dtype, lengths = np.dtype(_TYPES[start[2]]), file.read(4 * start[3])
    if len(lengths) < 4 * start[3]:
        raise InputError(f"{path} ends within its header: fetch it again.")
    shape = struct.unpack(f">{start[3]}I", lengths)
    size = prod(shape) * dtype.itemsize
    if size == 0:
        raise InputError(f"{path} is empty: its shape is {shape}.")
    require_memory(size, f"{path}, by the shape {shape} in its header,", "check the file")
    # Growing as bytes arrive, a false header costs no more memory than the file's true content.
    body = bytearray()
    while len(body) <= size and (chunk := file.read(_CHUNK_BYTES)):
        body += chunk
    if len(body) != size:
        held = f"only {len(body):,}" if len(body) < size else "more"
        raise InputError(
            f"{path} should hold {size:,} bytes for its shape {shape}, but holds {held}: "
            "fetch it again."
        )
    return np.frombuffer(body, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def is_idx(path: Path) -> bool:
    """Whether a file is in this format, or at least named as if it were."""
    if not path.is_file():
        return False
    if (_FORMAT_WORDS - {"gz"}) & set([w for w in naming.words(path.name) if w != "gz"][-1:]):
        return True
    try:
        with _open(path) as file:
            return _is_header(file.read(4))
    except _BROKEN_GZIP:
        return False


def files_in(folder: Path) -> list[Path]:
    """A folder's IDX files of images and labels. One that is also there unpacked counts once."""
    named = (path for path in folder.iterdir() if naming.role_of(path.name))
    found = sorted(path for path in named if not path.name.startswith(".") and is_idx(path))
    return [path for path in found if not (path.suffix == ".gz" and path.with_suffix("") in found)]


def read_idx_folder(folder: Path) -> Parts[Dataset]:
    """Reads files named as MNIST's are: `train-images...`, `train-labels...`, `t10k-images...`."""
    files = files_in(folder)
    if len({_set_name(path) for path in files}) > 1:
        images = [path for path in files if naming.role_of(path.name) == "X"] or files
        raise InputError(
            f"{folder} holds several data sets. Give one file of images, such as {images[-1]}, "
            "and its test images as `test=`."
        )
    return _read_all({path.name: path for path in files}, folder)


def read_idx_file(path: Path) -> Parts[Dataset]:
    """Reads one file of images, with the labels that lie beside it under a matching name."""
    files, key = {"X": path}, (_set_name(path), naming.part_of(path.name))
    if naming.role_of(path.name) == "y":
        raise InputError(f"{path} holds labels: give the file of images, or their folder.")
    if naming.role_of(path.name) == "X":
        for other in files_in(path.parent):
            matches = (_set_name(other), naming.part_of(other.name)) == key
            if matches and naming.role_of(other.name) == "y":
                files["y"] = other
    return _read_all(files, path)


def _set_name(path: Path) -> frozenset[str]:
    return frozenset(naming.other_words(path.name) - _FORMAT_WORDS)


def _read_all(files: dict[str, Path], source: Path) -> Parts[Dataset]:
    arrays = dict(zip(files, map_on_threads(_upright, files.values()), strict=True))
    return from_named_arrays(arrays, source)


def _upright(path: Path) -> Array:
    """Labels as int64, and images the right way round: EMNIST stores them column by column."""
    array = read_idx(path)
    if array.ndim == 1 and array.dtype.kind in "iu":
        return array.astype(np.int64)
    is_transposed = array.ndim == 3 and "emnist" in naming.words(path.name)
    return array.transpose(0, 2, 1) if is_transposed else array
