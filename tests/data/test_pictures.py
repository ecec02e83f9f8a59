import struct
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from fleetnet.data.io.sources import read_arrays
from fleetnet.errors import InputError


@pytest.fixture
def put(tmp_path):
    def save(name, picture=None, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (picture or Image.new("L", (6, 4), 51)).save(tmp_path / name, **options)
        return str(tmp_path / name)

    return save


def test_classes_come_from_folders_and_strays_are_counted(notices, tmp_path, put):
    for name in ["cat/a.png", "cat/indoors/b.PNG", "dog/c.bmp", "cover.png", ".thumbs/d.png"]:
        put(name)
    (tmp_path / "dog/Thumbs.db").write_text("?")
    (tmp_path / "dog/._c.png").write_text("?")
    with suppress(OSError):  # on Windows, not every user may make a link
        (tmp_path / "dog/again").symlink_to(tmp_path)
    data = read_arrays(str(tmp_path))
    assert data.train.y.tolist() == ["cat", "cat", "dog"]
    assert data.train.files.tolist() == ["cat/a.png", "cat/indoors/b.PNG", "dog/c.bmp"]
    np.testing.assert_array_equal(data.train.X, np.full((3, 4, 6), 51, "u1"), strict=True)
    assert notices[0].message.startswith("Left out 2 files")


def test_train_and_test_folders_are_parts_but_a_train_may_be_a_class(tmp_path, put):
    for name in ["a/train/x/1.png", "a/train/y/1.png", "a/val/x/1.png", "a/test/1.png"]:
        put(name)
    data = read_arrays(str(tmp_path / "a"))
    assert (data.train.y.tolist(), data.valid.y.tolist(), data.test.y) == (["x", "y"], ["x"], None)
    put("b/train/old/1.png"), put("b/bus/1.png")
    assert read_arrays(str(tmp_path / "b")).train.y.tolist() == ["bus", "train"]


def test_mixed_sizes_and_modes_become_small_colour_images(tmp_path, put):
    put("a/1.png", Image.new("RGB", (200, 100), (255, 0, 51)))
    put("a/2.png", Image.new("L", (30, 30), 102))
    put("a/3.png", Image.new("RGB", (400, 200), (0, 255, 0)).convert("P"))
    put("a/4.png", Image.new("RGBA", (200, 100), (0, 0, 0, 0)))
    put("a/5.png", Image.fromarray(np.full((100, 200), 13107, np.uint16)))
    X = read_arrays(str(tmp_path)).train.X
    assert X.shape == (5, 32, 64, 3)
    expected = [[1, 0, 0.2], [0.4] * 3, [0, 1, 0], [1, 1, 1], [0.2] * 3]
    np.testing.assert_allclose(X[:, 5, 5], expected, atol=1e-6)
    assert read_arrays(str(tmp_path), side=10).train.X.shape == (5, 5, 10, 3)


def test_a_camera_s_rotation_is_applied(put):
    upright = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    path = put("a.png", Image.fromarray(np.rot90(upright)), exif=exif)
    np.testing.assert_allclose(read_arrays(path).train.X[0], upright, atol=1e-4)


def test_a_model_s_shape_sets_size_and_colour(put):
    red, grey = put("red.png", Image.new("RGB", (50, 70), "red")), put("grey.png")
    np.testing.assert_allclose(read_arrays(red, shape=(3, 2)).train.X, np.full((1, 3, 2), 0.299))
    assert read_arrays(grey, shape=(3, 2, 3)).train.X.shape == (1, 3, 2, 3)
    with pytest.raises(InputError, match="pictures cannot fill"):
        read_arrays(grey, shape=(13,))


def test_refusals(tmp_path, put):
    with pytest.raises(InputError, match="holds no pictures"):
        read_arrays(str(tmp_path))
    put("a/whole.png")
    with pytest.raises(InputError, match="MiB of memory"):
        read_arrays(str(tmp_path), side=10**7)
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/whole.png").read_bytes()[:45])
    with pytest.raises(InputError, match=r"cut\.png"):
        read_arrays(str(tmp_path))


def test_another_folder_does_not_make_classes_of_the_parts(notices, tmp_path, put):
    for name in ["train/x/1.png", "train/y/1.png", "test/x/1.png", "samples/1.png"]:
        put(name)
    data = read_arrays(str(tmp_path))
    assert (data.train.y.tolist(), data.test.y.tolist()) == (["x", "y"], ["x"])
    assert "samples" in notices[0].message


def test_parts_without_classes_are_not_classes_themselves(tmp_path, put):
    put("a/train/cat.1.png"), put("a/test/1.png")
    data = read_arrays(str(tmp_path / "a"))
    assert (data.train.y, data.test.y) == (None, None)
    put("b/train_cats/1.png"), put("b/train_dogs/1.png")
    assert read_arrays(str(tmp_path / "b")).train.y.tolist() == ["train_cats", "train_dogs"]


def test_without_labels_no_picture_is_left_out(tmp_path, put):
    put("1.png"), put("older/2.png")
    assert read_arrays(str(tmp_path), labelled=False).train.files.tolist() == [
        "1.png",
        "older/2.png",
    ]


def tiff(samples, bits, photometric, sample_format):
    """One row of four grey pixels, laid out as TIFF 6.0 specifies."""
    tags = {256: 4, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 277: 1, 278: 1}
    tags |= {279: len(samples), 339: sample_format}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, x) for tag, x in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + len(samples))
    return header + samples + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("kind", ["u1", "u2", "u4", "i1", "i2", "i4", "f4", "12 bits"])
def test_a_tiff_of_any_depth_runs_from_black_to_white(kind, tmp_path):
    grey = np.array([0, 0.2, 0.8, 1])
    if kind == "12 bits":
        samples, bits = bytes.fromhex("000333cccfff"), 12
    else:
        values = grey if kind == "f4" else np.round(grey * np.iinfo(kind).max)
        samples, bits = values.astype(f"<{kind}").tobytes(), 8 * int(kind[1])
    for photometric in [1, 0] if kind in ("u1", "u2", "f4") else [1]:
        content = tiff(samples, bits, photometric, {"i": 2, "f": 3}.get(kind[0], 1))
        (tmp_path / "a.tif").write_bytes(content)
        X = read_arrays(str(tmp_path / "a.tif")).train.with_float_pixels().X
        np.testing.assert_allclose(X.ravel(), grey if photometric else 1 - grey, atol=0.004)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/train", None),
        ("photos", None),
        ("train/train", "test/test"),
        ("seg_train/images", "seg_test"),
        ("archive/v1/train", "archive/v1/test/images"),
    ],
)
def test_folders_that_only_wrap_the_classes_are_passed_through(train, test, tmp_path, put):
    put("cover.png")
    for folder in filter(None, (train, test)):
        put(f"{folder}/bus/1.png"), put(f"{folder}/train/1.png")
    data = read_arrays(str(tmp_path))
    labels = [part.y.tolist() for part in data.by_name.values()]
    assert labels == [["bus", "train"]] * (2 if test else 1)


def test_a_wrapper_is_no_class_and_a_lone_class_is_no_wrapper(tmp_path, put):
    for name in ["train/train/x/1", "train/train/y/1", "val/x/old/1", "test/test/1"]:
        put(f"{name}.png")
    data = read_arrays(str(tmp_path))
    assert (data.valid.y.tolist(), data.test.y) == (["x"], None)
