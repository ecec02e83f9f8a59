"""Turns the name of a data set, a file or a folder into arrays."""

from pathlib import Path

from fleetnet.data import datasets
from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.io import idx, npz
from fleetnet.engine import Shape
from fleetnet.errors import InputError


def read_arrays(
    source: str,
    *,
    shape: Shape | None = None,
    side: int | None = None,
    labelled: bool = True,
    most_side: int | None = None,
) -> Parts[Dataset] | None:
    """The arrays or images at `source`, or None if it is another kind of file: a table.

    A named set outranks a file of that name, which is then `./mnist`. Pictures are resized to a
    model's `shape`, or else to have a longer side of `side` pixels, or their own up to `most_side`.
    Unless they must be `labelled`, those that lie in no class's folder are read too.
    """
    if source.lower() in datasets.NAMES:
        return datasets.load_bytes(source.lower())
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(
            f"There is no file or folder {source!r}. "
            f"The data sets known by name are {' and '.join(datasets.NAMES)}."
        )
    if path.is_dir() and idx.files_in(path):
        return idx.read_idx_folder(path)
    if path.is_file() and path.suffix.lower() in (".npz", ".npy"):
        return npz.read_npz(path)
    if idx.is_idx(path):
        return idx.read_idx_file(path)
    from fleetnet.data.io import pictures

    if path.is_dir() or pictures.is_picture(path):
        return pictures.read_pictures(path, shape, side, labelled, most_side)
    return None
