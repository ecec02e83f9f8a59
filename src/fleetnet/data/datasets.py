"""Data sets known by name."""

from collections.abc import Callable
from pathlib import Path

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.io.idx import read_idx_folder
from fleetnet.errors import InputError

__all__ = ["NAMES", "load"]

_VALIDATION_ROWS = 10_000

# By Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research), under the MIT licence.
_FASHION_URL = (
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
)
_FASHION_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}


def _fetch_fashion_mnist() -> Path:
    import pooch

    cache = pooch.create(
        pooch.os_cache("fleetnet"), _FASHION_URL, env="FLEETNET_DATA", registry=_FASHION_CHECKSUMS
    )
    cache.path = cache.abspath / "fashion-mnist"
    try:
        for name in _FASHION_CHECKSUMS:
            cache.fetch(name)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise InputError(
            f"Cannot fetch {_FASHION_URL}{name} into {cache.path} ({cause}). Try again, or give "
            "a folder that holds Fashion-MNIST's four files in place of its name."
        ) from None
    return cache.path


_FOLDERS: dict[str, Callable[[], Path]] = {
    "mnist": lambda: Path(__file__).with_name("mnist"),
    "fashion-mnist": _fetch_fashion_mnist,
}
NAMES = tuple(_FOLDERS)


def load(name: str) -> Parts[Dataset]:
    """Loads "mnist", which ships with fleetnet, or "fashion-mnist", which is downloaded once.

    `.train`, `.valid` and `.test` are pairs (X, y) of 50,000, 10,000 and 10,000 rows. X is float32
    in [0, 1], shaped (n, 28, 28). The validation rows are the last of the published training set.
    """
    return Parts(
        **{key: part.with_float_pixels() for key, part in load_bytes(name).by_name.items()}
    )


def load_bytes(name: str) -> Parts[Dataset]:
    if name not in _FOLDERS:
        raise InputError(f"There is no data set named {name!r}. Use {' or '.join(NAMES)}.")
    published = read_idx_folder(_FOLDERS[name]())
    X, y = published.train
    cut = len(X) - _VALIDATION_ROWS
    return Parts(Dataset(X[:cut], y[:cut]), Dataset(X[cut:], y[cut:]), published.test)
