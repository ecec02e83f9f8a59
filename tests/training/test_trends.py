"""Beyond training's range, a regression goes on along a bounded line."""

from dataclasses import replace

import numpy as np
import pytest

import fleetnet as fn

RECIPE = fn.Recipe(
    [fn.Embedding(), fn.Dense(32, "silu"), fn.Output()],
    encoding=fn.Encoding(),
    optimizer=fn.Adam(fn.Cosine(0.01)),
    batch_size=32,
    epochs=30,
)
RANDOM = np.random.default_rng(0)
HOMES = {
    "area": RANDOM.uniform(40, 120, 500),
    "noise": RANDOM.random(500),
    "sold": np.datetime64("2020-01-01") + RANDOM.integers(1001, size=500),
}


def homes(area, days=500):
    area, days = np.broadcast_arrays(np.array(area, float, ndmin=1), days)
    return {"area": area, "noise": 0 * area + 0.5, "sold": np.datetime64("2020-01-01") + days}


def prices(table):
    return 3 * table["area"] + 0.1 * (table["sold"] - np.datetime64("2021-05-15")).astype(float)


@pytest.fixture(scope="module")
def model():
    """Of unlike members, saved and loaded."""
    recipes = RECIPE, replace(RECIPE, loss=fn.Gamma(), seed=1)
    members = [fn.train(recipe, HOMES, prices(HOMES)) for recipe in recipes]
    return fn.Model.from_bytes(fn.average(members, [3, 1]).to_bytes())


def test_numbers_and_dates_go_on_along_their_lines(model):
    new = homes([150, 240, 25, 80], [500, 500, 500, 1500])
    assert (abs(model.predict(new) / prices(new) - 1) < [0.05, 0.2, 0.1, 0.05]).all()


def test_a_wild_value_gives_a_tame_answer(model):
    at_the_bound, wild, negative = model.predict(homes([281, 1e300, -1e300]))
    assert wild == at_the_bound < 3 * 290
    assert 0 < negative < 120
    noisy = homes([80, 80]) | {"noise": [0.5, 1e9]}
    assert np.ptp(model.predict(noisy)) < 10


def test_rows_within_the_range_are_answered_by_the_networks_alone(model):
    def without_trend(member):
        encoder = member.inputs.encoder.with_slopes({})
        return replace(member, inputs=replace(member.inputs, encoder=encoder))

    plain = fn.Model(list(map(without_trend, model.members)))
    new = homes([45, 80, 115, 200])
    np.testing.assert_array_equal(model.predict(new)[:3], plain.predict(new)[:3])
    assert plain.predict(new)[3] < 400


def test_every_kind_of_answer_follows_the_trend(model):
    single = fn.fit_intervals(fn.Model([replace(model.members[0], weight=1)]), HOMES, prices(HOMES))
    new = homes([150, 200])
    predicted, explanation = single.predict(new), single.explain(new)
    assert single.evaluate(new, predicted).rmse < 0.01
    low, high = single.predict_interval(new)
    assert (low <= predicted).all() and (predicted <= high).all()
    total = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total, predicted, rtol=1e-3)


@pytest.mark.parametrize("shape", [lambda x: np.minimum(x, 90), lambda x: 100.0 * (x > 110)])
def test_a_plateau_or_a_step_is_no_trend(shape):
    y = shape(HOMES["area"])
    edge, far = fn.train(RECIPE, HOMES, y).predict(homes([120, 280]))
    assert abs(far - edge) < 0.1 * np.ptp(y)
