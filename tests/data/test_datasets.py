import functools
import hashlib
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from fleetnet.data import datasets
from fleetnet.errors import InputError


def test_mnist_is_the_published_set():
    mnist = datasets.load("mnist")
    assert [part.X.shape for part in mnist.by_name.values()] == [
        (rows, 28, 28) for rows in (50_000, 10_000, 10_000)
    ]
    X, y = mnist.test
    assert (X.dtype, X.min(), X.max()) == (np.float32, 0, 1)
    images = (
        bytes.fromhex("00000803 00002710 0000001c 0000001c") + np.uint8(X * 255 + 0.5).tobytes()
    )
    labels = (
        bytes.fromhex("00000801 0000ea60") + np.uint8([*mnist.train.y, *mnist.valid.y]).tobytes()
    )
    assert hashlib.md5(images).hexdigest() == "2646ac647ad5339dbf082846283269ea"
    assert hashlib.md5(labels).hexdigest() == "a25bea736e30d166cdddb491f175f624"
    assert y[:5].tolist() == [7, 2, 1, 0, 4]


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="mnist or fashion-mnist"):
        datasets.load("cifar")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A local server's folder, which offers MNIST's files in Fashion-MNIST's place."""
    folder = shutil.copytree(Path(datasets.__file__).with_name("mnist"), tmp_path / "served")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    sums = {f.name: f"md5:{hashlib.md5(f.read_bytes()).hexdigest()}" for f in folder.glob("*.gz")}
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(datasets, "_FASHION_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets, "_FASHION_CHECKSUMS", sums)
        monkeypatch.setenv("FLEETNET_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


def test_fashion_mnist_is_fetched_once(served):
    first = datasets.load("fashion-mnist")
    shutil.rmtree(served)
    np.testing.assert_array_equal(datasets.load("fashion-mnist").test.X, first.test.X)
    assert len(first.train.y) == 50_000


def test_a_download_that_differs_is_refused_and_not_kept(served, tmp_path):
    (served / "t10k-labels-idx1-ubyte.gz").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"t10k-labels.*checksum is wrong"):
        datasets.load("fashion-mnist")
    assert not list((tmp_path / "cache").rglob("t10k-labels*"))
