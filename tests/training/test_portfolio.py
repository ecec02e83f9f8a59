"""A portfolio's race, its weights, and the recipe that repeats it."""

from dataclasses import replace
from time import perf_counter, sleep

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import fleetnet as fn
from fleetnet.threads import cancelled_after, map_on_threads, stop_if_cancelled
from fleetnet.training.mixture import mixture_weights
from fleetnet.training.race import Budget, Entrant, Race

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=240), "b": RANDOM.normal(size=240)})
X["kind"] = RANDOM.choice(["x", "y", "z"], 240)
Y = (X.a * X.b + (X.kind == "x") + 0.2 * RANDOM.normal(size=240)).to_numpy()
LINEAR = {"layers": [fn.Embedding(1, 0), fn.Output()]}
USELESS = {"hidden": [8], "learning_rate": 1e-9}
GOOD = {"hidden": [32, 32], "dropout": 0, "learning_rate": 0.02}
QUICK = fn.presets.TABLE.with_settings(
    bags=3, epochs=15, portfolio=fn.Portfolio([LINEAR, USELESS, GOOD])
)


@pytest.fixture(scope="module")
def model():
    return fn.train(QUICK, X, Y)


def test_weights_are_those_of_least_squares():
    outputs = RANDOM.normal(size=(4, 20_000, 1)).astype(np.float32)
    targets = 0.7 * outputs[0] + 0.3 * outputs[2] + 0.3 * RANDOM.normal(size=(20_000, 1))
    expected = nnls(outputs[..., 0].T, targets[:, 0])[0]
    assert_allclose(mixture_weights(outputs, targets, None, fn.Quadratic()), expected, atol=0.01)


def test_weights_follow_the_rows_that_count_and_skip_gaps():
    outputs = RANDOM.normal(size=(2, 3000, 1)).astype(np.float32)
    targets = np.concatenate([outputs[0, :1000], outputs[1, 1000:2000], np.full((1000, 1), np.nan)])
    found = mixture_weights(outputs, targets, np.repeat([3.0, 1, 9], 1000), fn.Quadratic())
    assert_allclose(found, [0.75, 0.25], atol=0.03)


def test_halving_spends_its_budget_on_the_best():
    budget, entrants = Budget(100), [Entrant({"merit": x}, 1) for x in RANDOM.permutation(200)]

    def run(heat):
        for entrant, bag in heat:
            entrant.folds[bag] = None
            budget.spent += entrant.work

    def weigh(runners, bags):
        assert all(runner.bags >= bags for runner in runners)
        merits = np.exp([runner.variant["merit"] / 20 for runner in runners])
        return merits / merits.sum()

    winners, weights, bags = Race(run, weigh, budget, 1, 8, 3).winners(entrants)
    merits = sorted(entrant.variant["merit"] for entrant in entrants if entrant.folds)
    assert [winner.variant["merit"] for winner in winners] == merits[:-4:-1]
    assert len(merits) > 30 and bags >= 4 and weights.sum() == pytest.approx(1)
    assert 90 <= budget.spent <= 100


def test_the_variant_that_can_fit_the_data_wins(model):
    assert model.members[0].weight > 0.8
    assert [x.units for x in model.members[0].recipe.layers[1:]] == [32, 32, 1]
    assert len({member.inputs for member in model.members}) == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_the_saved_recipe_repeats_the_model(model, threads):
    loaded = fn.Model.from_bytes(model.to_bytes())
    again = fn.train(fn.Recipe.from_toml(loaded.recipe.to_toml()), X, Y, threads=threads)
    assert_array_equal(again.predict(X), model.predict(X))
    assert_array_equal(again.predict_interval(X), model.predict_interval(X))
    assert again.recipe == model.recipe


def test_a_run_against_the_clock_is_repeated_without_it():
    labels = np.where(Y > 0.3, "high", "low")
    timed = fn.TabularClassifier(time_limit=0.5, random_state=0).fit(X, labels).model_
    assert timed.recipe.portfolio.seconds is None
    assert_array_equal(fn.train(timed.recipe, X, labels).predict_proba(X), timed.predict_proba(X))


def test_a_variant_that_diverges_drops_out():
    wild = {"optimizer": fn.SGD(1e6)}
    survivor = fn.train(replace(QUICK, portfolio=fn.Portfolio([wild, LINEAR])), X, Y)
    assert len(survivor.members) == 1
    with pytest.raises(fn.DivergenceError):
        fn.train(replace(QUICK, portfolio=fn.Portfolio([wild])), X, Y)


def test_members_with_unlike_losses_predict_one_mean():
    amounts = 1e5 * np.exp(0.5 * X.a.to_numpy())
    variants = [GOOD | {"loss": "gamma"}, GOOD | {"loss": "quadratic"}]
    both = fn.train(replace(QUICK, portfolio=fn.Portfolio(variants, [1, 1])), X, amounts)
    assert np.median(abs(both.predict(X) / amounts - 1)) < 0.05


def test_with_time_the_winners_learn_from_the_latest_rows():
    days = pd.DataFrame({"day": np.arange(240) + RANDOM.uniform(size=240)})
    recipe = replace(QUICK, portfolio=fn.Portfolio([GOOD, LINEAR]), epochs=40)
    step = np.where(days.day > 220, 5.0, 0) + days.day.to_numpy() / 240
    assert fn.train(recipe, days, step, time=days.day).predict(days[-5:]).min() > 3


def test_training_on_keeps_each_members_design_and_weight(model):
    more = fn.train(model.recipe.with_settings(epochs=1), X, Y, weights=model)
    for before, after in zip(model.members, more.members, strict=True):
        assert after.recipe == replace(before.recipe, epochs=1, seed=0)
        assert after.weight == before.weight


@pytest.mark.parametrize("change", [{"bags": 1}, {"hidden": [4]}, {"optimizer.weight_decay": 1}])
def test_choosing_a_network_ends_the_portfolio(change):
    assert fn.presets.TABLE.with_settings(change).portfolio is None
    assert not replace(fn.presets.TABLE, epochs=5).is_portfolio
    assert fn.presets.TABLE.with_settings(seed=1, class_weight="balanced").is_portfolio


@pytest.mark.parametrize(
    ("variant", "message"),
    [({"seed": 1}, "cannot differ in 'seed'"), ({"layers": [fn.Output()]}, "share one encoding")],
)
def test_variants_share_their_rows(variant, message):
    with pytest.raises(fn.InputError, match=message):
        fn.train(replace(QUICK, portfolio=fn.Portfolio([variant])), X, Y)


def test_a_few_columns_among_many_are_found(monkeypatch):
    monkeypatch.setattr("fleetnet.training.portfolio.usual_work", lambda rows, columns: 1.5)
    wide = RANDOM.normal(size=(500, 400))
    y = wide[:, :3] @ [3, -2, 1] + 0.3 * RANDOM.normal(size=500)
    found = fn.train(fn.presets.table, wide[:100], y[:100])
    assert np.var(found.predict(wide[100:]) - y[100:]) < 0.1 * np.var(y)


def test_work_past_a_deadline_is_abandoned():
    done = []

    def work(number):
        while number:
            stop_if_cancelled()
            sleep(0.001)
        done.append(number)

    began = perf_counter()
    with cancelled_after(0.05):
        map_on_threads(work, range(5), 2)
    assert done == [0] and perf_counter() - began >= 0.05
    stop_if_cancelled()
