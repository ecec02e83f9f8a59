import pickle
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

import fleetnet as fn
from fleetnet.data.columns.features import Pair
from fleetnet.errors import InputError
from fleetnet.model.shapley import Game

DENSE = fn.Recipe([fn.Dense(16, "silu"), fn.Output()], optimizer=fn.Adam(0.02), epochs=15)
TABLE = DENSE.with_settings(layers=[fn.Embedding(bins=7), *DENSE.layers], encoding=fn.Encoding())


@pytest.fixture(scope="module")
def homes():
    random = np.random.default_rng(0)
    area = random.uniform(40, 200, 600)
    X = pd.DataFrame(
        {
            "area": area,
            "rooms": area / 30 + random.normal(size=600),
            "town": random.choice(["Ayr", "Bath", "Cork"], 600),
            "age": np.where(random.random(600) < 0.2, np.nan, random.uniform(0, 90, 600)),
        }
    )
    y = area * np.where(X.town == "Bath", 3, 1) + 20 * X.rooms - X.age.fillna(100) - 150
    return X, y, fn.train(TABLE, X, y)


def exact_shapley(predict, rows, background):
    names, worth = list(rows), {}
    own = rows.loc[rows.index.repeat(len(background))].reset_index(drop=True)
    others = pd.concat([background] * len(rows), ignore_index=True)
    for size in range(len(names) + 1):
        for known in combinations(names, size):
            mixed = others.assign(**{name: own[name] for name in known})
            worth[frozenset(known)] = predict(mixed).reshape(len(rows), -1).mean(axis=1)

    def value(name):
        gains = (
            (worth[known | {name}] - worth[known]) / comb(len(names) - 1, len(known))
            for known in worth
            if name not in known
        )
        return sum(gains) / len(names)

    return np.column_stack([value(name) for name in names])


def total(explanation):
    return explanation.base + explanation.contributions.sum(axis=1)


def test_contributions_are_shapley_values_against_the_training_rows(homes):
    X, y, model = homes
    found, exact = model.explain(X[:20]), exact_shapley(model.predict, X[:20], X)
    assert found.columns == tuple(X)
    np.testing.assert_allclose(total(found), model.predict(X[:20]), atol=1e-4 * y.std())
    assert np.sqrt(np.mean((found.contributions - exact) ** 2)) < 0.1 * exact.std()


def test_both_columns_of_a_pair_get_their_shares():
    random = np.random.default_rng(0)
    shop, day = random.integers(150, size=6000), random.integers(4, size=6000)
    X = pd.DataFrame({"shop": [f"s{n}" for n in shop], "day": [f"d{n}" for n in day]})
    y = 3 * random.normal(size=(150, 4))[shop, day] + random.normal(size=6000)
    model = fn.train(TABLE.with_settings(epochs=2), X, y)
    assert any(isinstance(placed.feature, Pair) for placed in model.encoder.placed)
    found, exact = model.explain(X[:30]), exact_shapley(model.predict, X[:30], X[:500])
    np.testing.assert_allclose(total(found), model.predict(X[:30]), atol=1e-4 * y.std())
    assert np.corrcoef(found.contributions.ravel(), exact.ravel())[0, 1] > 0.95


def test_they_add_up_with_an_exposure_and_beyond_the_range(homes):
    X, y, _ = homes
    random = np.random.default_rng(0)
    X = X.assign(days=random.uniform(100, 900, len(X)))
    counts = random.poisson(X.days * X.area / 1e4)
    for model in fn.train(TABLE, X, y), fn.train(TABLE.with_settings(exposure="days"), X, counts):
        far = X[:5].assign(area=[-50, 0, 100, 250, 400])
        found = model.explain(far)
        np.testing.assert_allclose(total(found), model.predict(far), rtol=1e-4, atol=1e-3)
        assert found.base == pytest.approx(model.predict(X).mean(), rel=0.1)
        assert found.columns == tuple(X)


def test_a_row_has_one_explanation_whatever_comes_with_it_and_after_saving(homes):
    X, _, model = homes
    expected = model.explain(X[:9]).contributions[4:5]
    for copy in model, fn.Model.from_bytes(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.explain(X[4:5]).contributions, expected, atol=1e-6)


def test_the_background_has_the_training_rows_correlations_but_none_of_the_rows(homes):
    X, _, model = homes
    matrix, background = model.inputs.matrix(X), model.inputs.background
    assert not (background[:, None] == matrix).all(axis=2).any()
    ours, theirs = (np.corrcoef(x[:, :2].T)[0, 1] for x in (background, matrix))
    assert ours == pytest.approx(theirs, abs=0.1)


def test_an_additive_function_of_many_columns_is_explained_exactly():
    random = np.random.default_rng(0)
    background, rows = random.normal(size=(64, 200)), random.normal(size=(3, 200))
    game = Game(lambda x: np.sin(x).sum(axis=1, keepdims=True), np.arange(200), background)
    expected = np.sin(rows) - np.sin(background).mean(axis=0)
    np.testing.assert_allclose(game.values(rows)[..., 0], expected, atol=1e-10)


def test_an_average_of_unlike_encodings_adds_up(homes):
    X, y, model = homes
    one_hot = fn.train(DENSE.with_settings(encoding=fn.Encoding(ignore="rooms")), X, y)
    both = fn.average([one_hot, model])
    found = both.explain(X[:5])
    assert found.columns == ("area", "town", "age", "rooms")
    np.testing.assert_allclose(total(found), both.predict(X[:5]), atol=1e-4 * y.std())


def test_classes_are_explained_in_log_odds():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3))
    y = np.array(list("abc"))[(X + random.normal(size=X.shape)).argmax(axis=1)]
    model, binary = fn.train(DENSE, X, y), fn.train(DENSE, X, y == "a")
    odds = logit(model.predict_proba(X[:9]).astype(float))
    found = model.explain(X[:9])
    np.testing.assert_array_equal(found.labels, model.predict(X[:9]))
    np.testing.assert_allclose(total(found), odds.max(axis=1), atol=1e-3)
    np.testing.assert_allclose(total(model.explain(X[:9], label="b")), odds[:, 1], atol=1e-3)
    np.testing.assert_allclose(
        total(binary.explain(X[:9])), logit(binary.predict_proba(X[:9])[:, 1]), atol=1e-3
    )
    with pytest.raises(InputError, match="not among the model's classes"):
        model.explain(X[:9], label="z")


def test_a_linear_model_of_sparse_rows_and_two_targets_gives_its_terms():
    X = sparse.random_array((200, 30), density=0.2, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=(30, 2))
    model = fn.train(DENSE.with_settings(layers=[fn.Output()], standardize=False), X, y)
    ((W, b),), found = model.weights, model.explain(X[:4])
    np.testing.assert_allclose(found.contributions, X[:4].toarray()[..., None] * W, atol=1e-5)
    np.testing.assert_allclose(found.base, b, atol=1e-6)


def test_a_pictures_map_marks_the_pixels_that_mattered():
    X = np.random.default_rng(0).random((600, 20, 20, 1), np.float32) / 10
    y = np.arange(600) % 2
    X[y == 1, 4:8, 12:16] = 1
    model = fn.train(DENSE.with_settings(epochs=3), X, y)
    found = model.explain(X[1:2])
    (pixels,) = found.contributions
    assert pixels.shape == (20, 20)
    assert pixels[4:8, 12:16].sum() > 0.8 * abs(pixels).sum()
    chances = model.predict_proba(X[1:2])[0]
    assert found.base + pixels.sum() == pytest.approx(np.log(chances[1] / chances[0]), abs=1e-3)
    as_bytes = model.explain((255 * X[1:2]).round().astype(np.uint8))
    np.testing.assert_allclose(as_bytes.contributions[0], pixels, atol=0.02 * pixels.max())
