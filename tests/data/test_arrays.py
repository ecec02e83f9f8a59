import io
import zipfile

import numpy as np
import pytest

from fleetnet.data.io.sources import read_arrays
from fleetnet.errors import InputError

X, Y = np.arange(12.0).reshape(4, 3), np.array([0, 1, 0, 1])


@pytest.fixture
def read(tmp_path):
    def save_and_read(*unnamed, **named):
        np.savez(tmp_path / "data.npz", *unnamed, **named)
        return read_arrays(str(tmp_path / "data.npz"))

    return save_and_read


@pytest.mark.parametrize(
    "names",
    [
        ("X", "y"),
        ("x_train", "y_train"),
        ("data", "target"),
        ("arr_0", "arr_1"),
        ("xTest", "yTest"),
    ],
)
def test_usual_names(read, names):
    data = read(**dict(zip(names, (X, Y), strict=True)), target_names=np.array(["a", "b"]))
    assert (data.train.X.tolist(), data.train.y.tolist()) == (X.tolist(), Y.tolist())
    assert not data.train.is_images


def test_three_parts(read):
    sizes = {"train": 4, "val": 3, "test": 2}
    data = read(
        **{f"{part}_images": X[:n] for part, n in sizes.items()},
        **{f"{part}_labels": Y[:n] for part, n in sizes.items()},
    )
    assert [len(part.y) for part in data.by_name.values()] == [4, 3, 2]


def test_bytes_stay_bytes_and_channels_go_last(read):
    images = np.zeros((4, 3, 8, 9), np.uint8)
    images[:, 2] = 51
    data = read(X=images, y=Y)
    assert (data.train.is_images, data.train.X.shape) == (True, (4, 8, 9, 3))
    np.testing.assert_allclose(data.train.X[0, 0, 0], [0, 0, 51])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "holds a, b. Name the arrays"),
        ({"X": X, "y": Y[:3]}, "4 rows"),
        ({"X": X, "data": X}, "both X and data"),
        ({"X": np.array([["a"]])}, "rows of numbers"),
        ({"X": np.array([{}])}, "Python objects"),
    ],
)
def test_refusals(read, arrays, message):
    with pytest.raises(InputError, match=message):
        read(**arrays)


def test_damaged_and_boastful_archives(tmp_path):
    path, header = tmp_path / "data.npz", io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    for content in (path.read_bytes(), path.read_bytes()[:-30], b"", b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"data\.npz is damaged"):
            read_arrays(str(path))
