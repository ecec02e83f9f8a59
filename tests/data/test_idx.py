import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from fleetnet.data.io.idx import read_idx
from fleetnet.data.io.sources import read_arrays
from fleetnet.errors import InputError

SEVEN_NINE = bytes.fromhex("00000801 00000002 0709")
CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}


def as_idx(array):
    header = struct.pack(
        f">2xBB{array.ndim}I", CODES[array.dtype.str[1:]], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_set(folder, prefix, count, pack=gzip.compress, suffix=".gz"):
    images = np.random.default_rng(count).integers(256, size=(count, 4, 5), dtype=np.uint8)
    labels = np.arange(count, dtype=np.uint8) % 26 + 1
    (folder / f"{prefix}-images-idx3-ubyte{suffix}").write_bytes(pack(as_idx(images)))
    (folder / f"{prefix}-labels-idx1-ubyte{suffix}").write_bytes(pack(as_idx(labels)))
    return images, labels


@pytest.mark.parametrize("name", ["labels", "labels.gz", "labels.csv"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_content_decides_and_not_the_name(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(SEVEN_NINE))
    assert read_idx(tmp_path / name).tolist() == [7, 9]


@pytest.mark.parametrize("dtype", CODES)
def test_every_type_comes_back_in_native_order(tmp_path, dtype):
    array = (np.arange(24).reshape(2, 3, 4) * 5).astype(dtype)
    (tmp_path / "a").write_bytes(as_idx(array))
    np.testing.assert_array_equal(read_idx(tmp_path / "a"), array, strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><title>404</title>", "a web page"),
        (SEVEN_NINE[:-1], "holds only 1"),
        (SEVEN_NINE + b"\0", "holds more"),
        (SEVEN_NINE[:6], "within its header"),
        (gzip.compress(SEVEN_NINE)[:-5], "cut short"),
        (b"", "not an IDX file"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, content, cause):
    write_set(tmp_path, "train", 2)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=f"train-labels-idx1-ubyte.gz.*{cause}"):
        read_arrays(str(tmp_path))


@pytest.mark.parametrize(("lengths", "cause"), [(2**32 - 1, "MiB of memory"), (700, "holds only")])
def test_a_boastful_header_allocates_nothing(tmp_path, lengths, cause):
    (tmp_path / "a").write_bytes(struct.pack(">2xBB3I", 8, 3, *[lengths] * 3))
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        read_idx(tmp_path / "a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_a_folder_gives_parts_of_bytes_and_ignores_strays_and_packed_twins(tmp_path):
    images, labels = write_set(tmp_path, "train", 6)
    write_set(tmp_path, "train", 6, bytes, "")
    write_set(tmp_path, "t10k", 3)
    (tmp_path / "labels.txt").write_text("0 T-shirt")
    (tmp_path / "._train-images-idx3-ubyte").write_text("left by macOS")
    data = read_arrays(str(tmp_path))
    np.testing.assert_array_equal(data.train.X, images, strict=True)
    assert data.train.y.tolist() == labels.tolist()
    assert (len(data.test.X), data.valid, data.train.is_images) == (3, None, True)


def test_emnist_is_turned_upright_and_its_sets_are_told_apart(tmp_path):
    images, labels = write_set(tmp_path, "emnist-letters-train", 52)
    write_set(tmp_path, "emnist-digits-train", 5)
    with pytest.raises(InputError, match="several data sets"):
        read_arrays(str(tmp_path))
    X, y = read_arrays(str(tmp_path / "emnist-letters-train-images-idx3-ubyte.gz")).train
    np.testing.assert_allclose(X, images.transpose(0, 2, 1), rtol=1e-6)
    assert y.tolist() == labels.tolist()


def test_images_and_labels_must_be_as_many(tmp_path):
    write_set(tmp_path, "train", 3)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(SEVEN_NINE)
    with pytest.raises(InputError, match=r"3 rows, but train-labels.*\(2,\)"):
        read_arrays(str(tmp_path))


def mutated(rng):
    shape = rng.integers(1, 4, size=rng.integers(1, 5))
    content = as_idx(rng.integers(100, size=shape).astype(rng.choice(list(CODES))))

    def damage(content):
        content = bytearray(content)
        for _ in range(rng.integers(3)):
            at = rng.integers(min(len(content), rng.choice([20, 1000])) + 1)
            content[at : at + rng.choice([0, 1, 1, 1, 1000])] = rng.bytes(rng.choice([0, 1, 1, 1]))
        return bytes(content)

    content = damage(content)
    return content, damage(gzip.compress(content, mtime=0)) if rng.random() < 0.5 else content


def test_a_mutated_file_is_refused_or_read_exactly(tmp_path, seed=0):
    rng, read = np.random.default_rng(seed), 0
    for _ in range(1500):
        content, stored = mutated(rng)
        (tmp_path / "a").write_bytes(stored)
        try:
            array = read_idx(tmp_path / "a")
        except InputError:
            continue
        assert as_idx(array) == content
        read += 1
    assert 100 < read < 1400
