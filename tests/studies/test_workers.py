"""Where and when a fit runs must never change its result."""

import _thread
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from samples import assert_same_bits, classes

import fleetnet as fn
from fleetnet.studies.study import Study

X, Y = classes(300)
RECIPE = fn.Recipe(
    [fn.Dense(16, "relu"), fn.Dropout(0.2), fn.Output()],
    optimizer=fn.SGD(),
    stop=[fn.EarlyStopping(3)],
    epochs=8,
)
RATES = {"optimizer.learning_rate": [1e20, 0.01, 0.03, 0.1, 0.3]}


def run(recipe=RECIPE, vary=RATES, X=X, y=Y, **options):
    return fn.sweep(recipe, vary, X, y, **{"folds": 3, "test": 0.2} | options)


@pytest.fixture(scope="module")
def expected():
    return run(threads=1)


def assert_same(result, expected):
    assert result.test.estimates == expected.test.estimates
    assert_same_bits(result.best.model, expected.best.model)
    for ours, theirs in zip(result.trials, expected.trials, strict=True):
        assert ours.failure == theirs.failure
        if not ours.diverged:
            assert ours.validation.estimates == theirs.validation.estimates
            for one, other in zip(ours.validation.models, theirs.validation.models, strict=True):
                assert_same_bits(one, other)
                assert one.history == other.history


@pytest.mark.parametrize("threads", [2, 4])
def test_threads_change_nothing(threads, expected, capsys):
    assert_same(run(threads=threads, progress=True), expected)
    assert "15/15" in capsys.readouterr().err


KILLED = """
import os, signal, sys
from fleetnet.studies.store import Store
import test_workers

def keep(self, job, fit, keep=Store.keep, kept=[]):
    keep(self, job, fit)
    kept.append(job)
    if len(kept) == 7:
        os.kill(os.getpid(), signal.SIGKILL)

Store.keep = keep
test_workers.run(out=sys.argv[1], threads=2)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_sweep_resumes_to_the_same_end(expected, tmp_path, monkeypatch):
    here = Path(__file__).parent
    monkeypatch.setenv("PYTHONPATH", f"{here}:{here.parent}")
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False)
    assert killed.returncode == -signal.SIGKILL
    next(tmp_path.glob("trials/*.safetensors")).write_bytes(b"damaged")
    resumed = run(out=tmp_path)
    assert resumed.reused == 6
    assert_same(resumed, expected)
    assert run(out=tmp_path).reused == 5 * 3 + 1


def test_a_fit_is_reused_only_for_the_same_recipe_and_data(tmp_path):
    def reused(recipe=RECIPE, **options):
        return run(recipe, {}, **{"out": tmp_path, "folds": None} | options).reused

    nudged = X.copy()
    nudged[17, 3] += 1e-6
    assert [reused(), reused(X=X.copy()), reused(metric="log_loss")] == [0, 1, 1]
    assert reused(RECIPE.with_settings({"layers.1.rate": 0.21})) == 0
    for change in [
        {"X": nudged},
        {"y": np.where(np.arange(300) == 5, (Y + 1) % 3, Y)},
        {"valid": (X[:50], Y[:50])},
        {"valid": (nudged[:50], Y[:50])},
        {"sample_weight": 1 + np.arange(300) % 2},
        {"groups": np.arange(300) // 2},
        {"test": 0.3},
    ]:
        assert reused(**change) == 0, change


def test_an_edit_to_a_users_own_piece_is_noticed(tmp_path, monkeypatch):
    source = "import fleetnet as fn\nclass Leap(fn.Optimizer):\n    def update(self, w, g):\n"
    monkeypatch.syspath_prepend(tmp_path)
    counts = []
    for factor in "0.5", "0.5", "0.25":
        (tmp_path / "own_leap.py").write_text(f"{source}        return w - {factor} * g\n")
        sys.modules.pop("own_leap", None)
        recipe = RECIPE.with_settings({"optimizer": __import__("own_leap").Leap()})
        counts.append(run(recipe, {}, folds=None, out=tmp_path).reused)
    assert counts == [0, 1, 0]


def test_memory_does_not_grow_by_a_copy_of_the_data_for_each_fit():
    X = np.random.default_rng(0).random((10_000, 500), np.float32)
    y, recipe = np.arange(10_000) % 2, fn.Recipe([fn.Output()], epochs=1)
    run(recipe, {}, X[:100], y[:100])
    tracemalloc.start()
    run(recipe, {}, X, y, folds=10, test=None, restarts=2, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


def test_ctrl_c_stops_every_thread_in_the_middle_of_an_epoch(monkeypatch):
    X, y = classes(40_000)
    layers = [*[fn.Dense(1000, "relu")] * 3, fn.Output()]
    recipe, started, fit = fn.Recipe(layers, batch_size=1), threading.Barrier(3), Study.fit

    def announce(*arguments):
        started.wait()
        return fit(*arguments)

    def interrupt():
        started.wait()
        time.sleep(0.3)
        _thread.interrupt_main()

    monkeypatch.setattr(Study, "fit", announce)
    before, began = threading.active_count(), time.process_time()
    (finger := threading.Thread(target=interrupt)).start()
    with pytest.raises(KeyboardInterrupt):
        fn.cross_validate(recipe, X, y, threads=2)
    finger.join()
    assert threading.active_count() == before
    assert time.process_time() - began < 10  # one epoch takes minutes


class TestCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        distributed = pytest.importorskip("distributed")
        options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
            yield client

    def test_a_worker_killed_in_mid_sweep_changes_nothing(self, client, expected, monkeypatch):
        import psutil

        pids = client.run(lambda: __import__("os").getpid())
        fold, sent, getstate, scored = Study.fold, [], Study.__getstate__, []

        def kill_after_two(*arguments, **options):
            scored.append(1)
            if len(scored) == 2:
                psutil.Process(next(iter(pids.values()))).kill()
            return fold(*arguments, **options)

        monkeypatch.setattr(Study, "fold", kill_after_two)
        monkeypatch.setattr(Study, "__getstate__", lambda x: sent.append(1) or getstate(x), False)
        assert_same(run(cluster=client), expected)
        assert len(sent) == 1
        client.wait_for_workers(2)
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert set(plugins) != set(pids)
        assert "fleetnet" not in repr(plugins)

    def test_an_address_serves_own_pieces_travel_and_errors_come_back(self, client):
        class Shrunk(fn.Activation):
            def function(self, z):
                return z / 2

            def slope(self, z, y):
                return 0.5

        address = client.scheduler.address
        recipe = RECIPE.with_settings({"layers.0.activation": "shrunk"})
        here, there = (fn.cross_validate(recipe, X, Y, cluster=x) for x in (None, address))
        np.testing.assert_array_equal(there.probabilities, here.probabilities)
        with pytest.raises(fn.InputError, match="holds nan"):
            fn.cross_validate(RECIPE, X * np.nan, Y, cluster=client)
