"""What cannot fit in memory is refused before it is allocated."""

import gc
import tracemalloc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet import memory
from fleetnet.model.archive import pack_archive, unpack_archive

X, Y = samples.classes(shape=(10, 10))
SMALL = fn.Recipe([fn.Dense(5), fn.Output()], epochs=1)


@contextmanager
def refused_without_allocating():
    tracemalloc.start()
    try:
        with pytest.raises(fn.InputError, match=r"would need at least [\d,]+ MiB of memory"):
            yield
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "changes",
    [
        {"layers.0.units": 10**12},
        {"layers.1": fn.Dense(2**62, "softmax")},
        {"layers.0": fn.Conv2D(1, 10**7, padding="same")},
        {"layers": [fn.Conv2D(1, 1, padding=10**6), fn.MaxPool(10**6), fn.Output()]},
        {"layers.0": fn.Conv2D(1, 1, stride=10**6, padding=10**6)},
        {"optimizer": fn.LBFGS(memory=10**7)},
        {"layers.0.units": 10**7, "bags": 1000},
    ],
    ids=str,
)
def test_a_recipe_that_asks_for_too_much(changes):
    with refused_without_allocating():
        fn.train(SMALL.with_settings(changes), X, Y, valid=(X, Y))


def test_the_optimizers_state_counts(monkeypatch):
    monkeypatch.setattr(memory, "machine_memory", lambda: 100 * 2**20)
    layers = [fn.Dense(3000), fn.Dense(3000), fn.Output()]  # 36 MiB of weights
    recipe = fn.Recipe(layers, optimizer=fn.SGD(0), epochs=1)
    assert fn.train(recipe, X[:3], Y[:3]).parameter_count > 9e6
    with refused_without_allocating():
        fn.train(recipe.with_settings({"optimizer": fn.Adam()}), X, Y)


@pytest.mark.parametrize(
    ("own", "limited"),
    [
        ("0::/", "memory.max"),
        ("0::/jobs/7/step", "jobs/7/step/memory.max"),
        ("0::/jobs/7/step", "jobs/7/memory.max"),
        ("5:cpu:/jobs/8\n4:memory:/jobs/7/step\n0::/", "memory/jobs/7/memory.limit_in_bytes"),
        ("4:memory:/hidden/from/the/container", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(own, limited, tmp_path, monkeypatch):
    files = {"jobs/memory.max": "max", "jobs/8/memory.max": 1, limited: 12345678, "own": own}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.machine_memory.__wrapped__() == 12345678


@pytest.mark.parametrize(
    ("layer", "input_shape"),
    [
        ({"kind": "Dense", "units": 10**12}, [100]),
        ({"kind": "Dense", "units": 5}, [10**7, 10**7]),
        ({"kind": "Embedding", "size": 10**12}, [100]),
    ],
    ids=str,
)
def test_a_model_file_that_asks_for_too_much(layer, input_shape, tmp_path):
    path = tmp_path / "model"
    fn.train(SMALL, X, Y).save(path)
    header, arrays = unpack_archive(path.read_bytes(), "model", "it")
    header["members"][0]["recipe"]["layers"][0] = layer
    header["inputs"][0]["input_shape"] = input_shape
    del arrays["inputs.0/inputs.background"]  # or else its width would give the file away first
    path.write_bytes(pack_archive("model", header, arrays))
    with refused_without_allocating():
        fn.load(path)


def test_the_data_is_not_copied():
    images = np.zeros((20_000, 784), np.uint8)
    labels = np.arange(20_000) % 10
    fn.train(SMALL, images[:300], labels[:300]).predict(images[:300])  # loads the kernels
    tracemalloc.start()
    try:
        fn.train(SMALL, images, labels).predict(images)
        assert tracemalloc.get_traced_memory()[1] < images.nbytes / 2
    finally:
        tracemalloc.stop()


def test_a_finished_run_is_freed_without_the_garbage_collector(tmp_path):
    X, runs = np.eye(8), []
    recipe = fn.Recipe([fn.Output()], epochs=1)
    gc.disable()
    try:
        note = [lambda run: runs.append(weakref.ref(run))]
        fn.train(recipe, X, np.arange(8) % 2, checkpoint=tmp_path / "state", callbacks=note)
        assert [run() for run in runs] == [None]
    finally:
        gc.enable()
