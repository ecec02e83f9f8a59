"""Threads, child processes and notebooks all get the same bits, on no more cores than there are."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.engine.compiled.program import CompiledProgram
from fleetnet.threads import available_cores, usable_cores

# Each has enough work in a step to be shared among threads.
WIDE = fn.Recipe(
    [fn.Dropout(0.2), fn.Dense(300, "relu"), fn.Dropout(0.5), fn.Dense(65, "relu"), fn.Output()],
    init=fn.He(),
    batch_size=128,
    epochs=2,
)
CONVOLUTIONAL = replace(
    WIDE,
    layers=[fn.Conv2D(8, 5, "relu"), fn.MaxPool(), fn.Conv2D(16, 3, "relu"), fn.Output()],
    augment=[fn.Elastic()],
)
X, Y = samples.classes(rows=700, shape=(20, 20))


@pytest.mark.parametrize(
    "recipe",
    [
        WIDE,
        replace(WIDE, optimizer=fn.SGD(0.05), max_norm=1, dtype="float64"),
        replace(WIDE, layers=[fn.Dense(300, "relu"), fn.Output()], optimizer=fn.LBFGS()),
        replace(WIDE, bags=3),
        CONVOLUTIONAL,
    ],
    ids=["dropout", "max-norm", "L-BFGS", "bags", "convolution"],
)
def test_one_seed_gives_the_same_bits_on_any_number_of_threads(recipe, many_cores):
    alone = fn.train(recipe, X, Y, valid=(X, Y), threads=1)
    for threads in (2, 3, 8):
        shared = fn.train(recipe, X, Y, valid=(X, Y), threads=threads)
        samples.assert_same_bits(shared, alone)
        assert shared.history.valid_loss == alone.history.valid_loss
        assert (shared.outputs(X, threads=threads) == alone.outputs(X, threads=1)).all()


def test_numpys_global_generator_is_untouched():
    before = pickle.dumps(np.random.get_state())
    fn.train(replace(WIDE, stop=[fn.EarlyStopping()]), X, Y)
    assert pickle.dumps(np.random.get_state()) == before


def test_four_threads_training_at_once():
    recipes = [WIDE, replace(WIDE, seed=1), replace(WIDE, batch_size=50), CONVOLUTIONAL]
    fit = partial(fn.train, X=X, y=Y, threads=2)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, recipes))
    for model, recipe in zip(together, recipes, strict=True):
        samples.assert_same_bits(model, fit(recipe))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_of_a_process_that_has_trained(method):
    if method == "fork" and sys.platform != "linux":
        pytest.skip("Windows has no fork, and macOS no safe one")
    parent = fn.train(WIDE, X, Y, threads=2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        child = pool.apply_async(fn.train, (WIDE, X, Y), {"threads": 2}).get(timeout=600)
    samples.assert_same_bits(child, parent)


NOTEBOOK = """
import numpy as np, fleetnet as fn

class Rectifier(fn.Activation):
    def function(self, z):
        return np.maximum(z, 0)

    def slope(self, z, y):
        return y > 0

data = np.load("data.npz")
recipe = fn.Recipe.load("recipe.toml").with_settings({"layers.1.activation": Rectifier()})
model = fn.train(recipe, data["X"], data["y"], threads=2, progress=True)
np.save("outputs.npy", model.outputs(data["X"]))
"""


@pytest.mark.skipif(os.name != "posix", reason="talks to the kernel over Unix sockets")
def test_a_jupyter_kernel_with_a_cell_that_is_run_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    np.savez("data.npz", X=X, y=Y)
    WIDE.save("recipe.toml")
    manager = KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=600)
        for _ in range(2):
            reply = client.execute_interactive(NOTEBOOK, timeout=600)["content"]
            assert reply["status"] == "ok", reply.get("evalue")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    np.testing.assert_array_equal(np.load("outputs.npy"), fn.train(WIDE, X, Y).outputs(X))


@pytest.fixture
def threads_given(monkeypatch):
    """The number of threads that each compiled program is allowed."""
    given, original = [], CompiledProgram.__init__

    def spy(self, plan, threads):
        given.append(threads)
        original(self, plan, threads)

    monkeypatch.setattr(CompiledProgram, "__init__", spy)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    usable_cores.cache_clear()
    yield given
    usable_cores.cache_clear()


def test_a_containers_cpu_quota_is_respected(threads_given, monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    fn.train(WIDE, X, Y, valid=(X, Y)).predict(X)
    assert set(threads_given) == {1}


def test_the_workers_of_a_grid_search_share_the_cores(monkeypatch):
    from joblib.externals.loky import get_reusable_executor
    from sklearn.model_selection import GridSearchCV

    def threads_in_worker(estimator, X, y):
        return available_cores()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    estimator = fn.MLPClassifier(5, tol=1e9, n_iter_no_change=1)
    search = GridSearchCV(estimator, {}, scoring=threads_in_worker, cv=2, n_jobs=2, refit=False)
    try:
        search.fit(*samples.classes())
    finally:
        get_reusable_executor().shutdown()
    assert search.best_score_ == max(1, available_cores() // 2)
