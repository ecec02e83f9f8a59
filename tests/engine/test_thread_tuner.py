"""The choice of threads, on simulated machines. Nothing here is really timed."""

import pytest

from fleetnet.engine.compiled.thread_tuner import ThreadTuner


def steps_within(seconds, tuner, step_seconds):
    done = 0
    while seconds > 0:
        steps = tuner.steps
        took = steps * step_seconds(tuner.size)
        tuner.report(steps, took)
        done, seconds = done + steps, seconds - took
    return done


MACHINES = {
    "threads always pay": (lambda size: 1e-4 / size, 16),
    "threads never pay": (lambda size: 1e-5 * size, 1),
    "four threads are best": (lambda size: 1e-4 / size + 6.25e-6 * size, 4),
    "only two cores are free": (lambda size: 1e-4 / size if size <= 2 else 2e-3, 2),
}


@pytest.mark.parametrize("first", [1, 4, 16])
@pytest.mark.parametrize("machine", MACHINES)
def test_it_comes_close_to_the_best_number(machine, first):
    step_seconds, best = MACHINES[machine]
    done = steps_within(60, ThreadTuner(first, 16, 1e-4), step_seconds)
    assert done > 0.9 * 60 / step_seconds(best)


def test_it_follows_a_load_that_comes_and_goes():
    tuner = ThreadTuner(2, 2, 1e-4)
    for pair_seconds, best in [(5e-5, 5e-5), (5e-4, 1e-4), (5e-5, 5e-5)]:
        done = steps_within(30, tuner, {1: 1e-4, 2: pair_seconds}.get)
        assert done > 0.9 * 30 / best


def test_one_thread_stays_one_in_bursts_short_enough_for_ctrl_c():
    tuner = ThreadTuner(1, 1, 1e-4)
    steps_within(5, tuner, {1: 1e-3}.get)
    assert (tuner.size, tuner.steps) == (1, pytest.approx(100, abs=1))


def test_trials_cost_little_even_when_each_step_is_slow():
    done = steps_within(600, ThreadTuner(2, 2, 0.5), {1: 1.0, 2: 0.5}.get)
    assert done > 0.98 * 600 / 0.5
