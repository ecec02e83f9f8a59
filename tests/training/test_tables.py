from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fleetnet as fn
from fleetnet.training.sizing import sized
from fleetnet.workflow.presets import TABLE

QUICK = replace(TABLE, bags=2, epochs=15)


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    area, district = random.lognormal(4, 0.4, 900), random.integers(20, size=900)
    has_garden = random.random(900) < 0.3
    frame = pl.DataFrame(
        {
            "id": np.arange(900),
            "area": area,
            "district": [f"d{n}" for n in district],
            "garden": np.where(has_garden, random.uniform(5, 50, 900), np.nan),
        }
    )
    return frame, 1e6 + 2000 * area + 40_000 * random.normal(size=20)[district] + 5e4 * has_garden


@pytest.fixture(scope="module")
def model(houses):
    return fn.train(QUICK, *houses, rows=np.arange(700))


def test_it_learns_from_numbers_categories_and_gaps(model, houses):
    X, y = houses[0][700:], houses[1][700:]
    rmse = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert rmse < 0.2 * y.std()
    assert model.evaluate(X, y).rmse == pytest.approx(rmse, rel=1e-4)
    assert list(model.encoder.features) == ["area", "district", "garden"]


def test_rows_outside_training_have_no_influence(model, houses):
    X, y = houses
    alone = fn.train(QUICK, X[:700], y[:700], threads=1)
    np.testing.assert_array_equal(alone.predict(X), model.predict(X))


def test_one_file_reads_frames_by_name(model, houses, tmp_path):
    X = houses[0]
    model.save(tmp_path / "model.safetensors")
    loaded = fn.load(tmp_path / "model.safetensors")
    shuffled = X.select("garden", pl.lit(1).alias("extra"), "district", "area")
    np.testing.assert_array_equal(loaded.predict(shuffled), model.predict(X))
    assert fn.Recipe.from_toml(loaded.recipe.to_toml()) == model.recipe
    with pytest.raises(fn.InputError, match="'area'"):
        loaded.predict(X.drop("area"))


def test_a_new_gap_and_a_new_category_give_a_plausible_answer(model, houses):
    (price,) = model.predict([{"area": None, "district": "new", "garden": 1e300}])
    assert houses[1].min() < price < houses[1].max()


def test_training_on_keeps_the_encoding(model, houses):
    X, y = houses
    still = replace(QUICK, optimizer=fn.SGD(0), epochs=1)
    again = fn.train(still, X[800:], y[800:], weights=model)
    # Beyond the first rows' range, the trend is measured again.
    np.testing.assert_array_equal(again.predict(X[:700]), model.predict(X[:700]))


def test_a_plain_network_takes_a_table_and_its_validation_rows(houses):
    X, y = houses
    y = np.where(y > np.median(y), "dear", "cheap")
    recipe = fn.Recipe([fn.Output()], optimizer=fn.Adam(0.1), encoding=fn.Encoding())
    model = fn.train(recipe, X[:700], y[:700], valid=(X[700:], y[700:]))
    result = model.evaluate(X[700:], y[700:])
    assert result.accuracy > 0.85
    assert result.loss == pytest.approx(model.history.valid_loss[-1], rel=1e-4)


def test_a_table_with_fewer_rows_than_bags_trains():
    model = fn.train(replace(TABLE, epochs=2), {"x": [1.5, 2.5, 4.0]}, [1.5, 2.5, 3.5])
    assert len(model.networks) == TABLE.bags
    assert np.isfinite(model.predict({"x": [2.0]})).all()


def test_an_error_in_one_bag_stops_the_others(houses):
    calls = []

    def fail(run):
        calls.append(run.bag)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fn.train(replace(QUICK, bags=8), *houses, callbacks=fail, threads=2)
    assert len(calls) < 8


def test_larger_tables_get_more_updates_in_fewer_epochs():
    rows = np.array([1000, 5000, 25_000, 200_000])
    recipes = [sized(TABLE, int(count), parameters=50_000) for count in rows]
    epochs, batches = np.array([(r.epochs, r.batch_size) for r in recipes]).T
    assert (np.diff(epochs) < 0).all()
    assert (np.diff(batches) >= 0).all()
    assert (np.diff(epochs * rows / batches) > 0).all()


def test_stated_sizes_are_kept_and_auto_counts_only_the_rows_that_train():
    recipe = fn.Recipe([fn.Output()], epochs=1, batch_size="auto")
    X = np.random.default_rng(0).normal(size=(5000, 2))
    few = fn.train(recipe, X, X[:, 0], rows=np.arange(100)).recipe
    assert (few.epochs, few.batch_size) == (1, sized(recipe, 100, 3).batch_size)
    assert few.batch_size < sized(recipe, 5000, 3).batch_size
