"""Ctrl-C, a killed process and a full disk lose nothing; nor do subnormal numbers linger."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.training import checkpoint

X, Y = samples.classes()
RECIPE = fn.Recipe([fn.Dense(20, "relu"), fn.Dropout(0.3), fn.Output()], batch_size=16, epochs=6)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@posix_only
def test_ctrl_c_in_the_middle_of_an_epoch():
    """The clock counts this process's CPU time, so a busy machine cannot fail it."""
    layers = [fn.Dense(1000, "relu"), fn.Dense(1000, "relu"), fn.Output()]
    recipe = replace(RECIPE, layers=layers, epochs=1, batch_size=100)
    fn.train(recipe, X, Y, valid=(X, Y))  # compiles
    threads_before, epochs_ended = threading.active_count(), []
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    began = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            rows = np.arange(200_000) % 50
            fn.train(
                recipe, X, Y, rows=rows, valid=(X, Y), threads=2, callbacks=epochs_ended.append
            )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert time.process_time() - began < 0.5 + 2 * 1.0  # a second on each thread
    assert not epochs_ended
    assert threading.active_count() == threads_before


KILLED_WHILE_SAVING = """
import os, signal, numpy as np, fleetnet as fn
from fleetnet.training import checkpoint

def die_in_the_next_save(run):
    if run.epoch == 4:
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)

checkpoint._TIME_BETWEEN_SAVES = 0
data, recipe = np.load("data.npz"), fn.Recipe.load("recipe.toml")
fn.train(recipe, data["X"], data["y"], checkpoint="checkpoint", callbacks=[die_in_the_next_save])
"""


def assert_resumes_after_epoch(epoch, path):
    epochs = []
    resumed = fn.train(RECIPE, X, Y, checkpoint=path, callbacks=lambda r: epochs.append(r.epoch))
    assert epochs[0] == epoch + 1
    samples.assert_same_bits(resumed, fn.train(RECIPE, X, Y))


@posix_only
def test_a_process_that_is_killed_while_it_saves(tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    RECIPE.save(tmp_path / "recipe.toml")
    process = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING], cwd=tmp_path, check=False)
    assert process.returncode == -signal.SIGKILL
    assert_resumes_after_epoch(3, tmp_path / "checkpoint")


def fill_the_disk(monkeypatch):
    def fail(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)


def test_a_disk_that_fills_during_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_TIME_BETWEEN_SAVES", 0)
    path = tmp_path / "checkpoint"
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fn.train(
            RECIPE, X, Y, checkpoint=path, callbacks=lambda r: r.epoch == 3 and fill_the_disk(patch)
        )
    assert list(tmp_path.iterdir()) == [path]
    assert_resumes_after_epoch(2, path)


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch):
    earlier, later = (fn.train(replace(RECIPE, seed=seed), X, Y) for seed in (0, 1))
    earlier.save(tmp_path / "model")
    fill_the_disk(monkeypatch)
    with pytest.raises(OSError, match="No space"):
        later.save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]
    samples.assert_same_bits(fn.load(tmp_path / "model"), earlier)


def subnormal_moments(executor):
    """How many are left after 1,500 steps of Adam in which one input has been zero."""
    X, y = samples.classes(rows=1500)
    X[1:, 0] = 0
    runs = []
    recipe = fn.Recipe([fn.Output()], batch_size=1, epochs=1, shuffle=False)
    fn.train(recipe, X, y, executor=executor, callbacks=[runs.append])
    moments = np.abs(samples.flat(runs[0].method.updates.state.values()))
    return np.count_nonzero((moments > 0) & (moments < np.finfo(np.float32).smallest_normal))


def test_decaying_moments_never_turn_subnormal_and_the_callers_mode_is_kept():
    assert subnormal_moments("compiled") == 0
    # Plain arithmetic on this same thread still makes them, each many times slower to work with.
    assert subnormal_moments("numpy") > 0
