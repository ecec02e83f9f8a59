"""Features that are learnt from targets: those of many-valued categories, and of text."""

import numpy as np
import pytest
from encoders import learn
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import fleetnet as fn
from fleetnet.data.columns.features import Pair
from fleetnet.data.dataset import Dataset
from fleetnet.data.splits import Splitter
from fleetnet.training.problem import prepare_problem

ROWS = 1500
LINEAR = fn.Recipe([fn.Output()], encoding=fn.Encoding(), epochs=2)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def named(numbers):
    return [f"k{number}" for number in numbers]


def sentences(random, count=ROWS):
    """Sentences of made-up words, and the sum of those words' worths."""
    words = ["".join(random.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(150)]
    chosen, worths = random.integers(150, size=(count, 9)), random.normal(size=150)
    return [" ".join(words[at] for at in row) for row in chosen], worths[chosen].sum(axis=1)


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def means_of(encoder, matrix):
    return matrix[:, encoder.supervised][:, 0]


def test_the_saved_means_are_those_of_all_the_rows_by_their_weights(random):
    shops, effects = np.arange(ROWS) % 150, random.normal(size=150)
    counts = np.arange(ROWS) < ROWS / 2
    y = np.where(counts, effects[shops], random.normal(size=ROWS))
    encoder, _ = learn({"shop": named(shops)}, y, weights=np.where(counts, 1, 1e-9))
    means = means_of(encoder, encoder.transform({"shop": named(range(150))}))
    assert spearmanr(means, effects).statistic > 0.999


@pytest.mark.parametrize("kind", ["category", "text"])
def test_no_training_row_is_told_its_own_target(random, kind):
    cells = sentences(random)[0] if kind == "text" else named(random.integers(500, size=ROWS))
    encoder, matrix = learn({"x": cells}, y := random.normal(size=ROWS))
    assert abs(correlation(means_of(encoder, matrix), y)) < 0.1
    assert correlation(means_of(encoder, encoder.transform({"x": cells})), y) > 0.25


def test_nor_that_of_its_group(random):
    people = np.arange(ROWS) // 5
    shops, y = random.integers(200, size=300)[people], random.normal(size=300)[people]
    apart = means_of(*learn({"shop": named(shops)}, y, splitter=Splitter(groups=people)))
    mixed = means_of(*learn({"shop": named(shops)}, y))
    assert abs(correlation(apart, y)) < 0.2 < 0.6 < correlation(mixed, y)


def test_nor_that_of_its_copies(random):
    table = {"shop": named(random.integers(400, size=500)) * 3, "x": [*random.random(500)] * 3}
    y = np.tile(random.normal(size=500), 3)
    problem = prepare_problem(LINEAR, Dataset.of(table, y))
    assert abs(correlation(means_of(problem.inputs.encoder, problem.bags[0].train.X), y)) < 0.15


def test_nor_those_of_later_rows(random):
    shops, time = np.arange(ROWS) % 150, np.arange(ROWS)
    y = np.where(time < ROWS / 2, 0, random.normal(size=150)[shops])
    means = means_of(*learn({"shop": named(shops)}, y, splitter=Splitter(time=time)))
    assert np.ptp(means[: ROWS // 2]) < 1e-6
    assert correlation(means[-150:], y[-150:]) > 0.9


def test_a_pair_is_kept_only_if_it_tells_more_than_its_columns(random):
    shops, items, others = (random.integers(n, size=3000) for n in (120, 4, 4))
    table = {"other": named(others), "item": named(items), "shop": named(shops)}
    y = random.normal(size=(120, 4))[shops, items]
    encoder, _ = learn(table, y, rows=range(2500))
    ((column, pair, part),) = (x for x in encoder.placed if isinstance(x.feature, Pair))
    assert (column, pair.other) == ("shop", "item")
    assert correlation(encoder.transform(table)[2500:, part.start], y[2500:]) > 0.9
    additive, _ = learn(table, random.normal(size=120)[shops] + random.normal(size=3000))
    assert not any(isinstance(x.feature, Pair) for x in additive.placed)


def test_text_scores_as_well_as_tf_idf_with_ridge(random):
    cells, y = sentences(random)
    y += random.normal(size=ROWS)
    vectors = TfidfVectorizer().fit_transform(cells)
    theirs = Ridge().fit(vectors[:1200], y[:1200]).predict(vectors[1200:])
    encoder, matrix = learn({"review": cells}, y, rows=range(1200))
    assert correlation(matrix[1200:, 0], y[1200:]) > correlation(theirs, y[1200:]) - 0.02
    assert np.isfinite(encoder.transform({"review": [None, "", "?!", "unheard of", 7]})).all()


@pytest.mark.parametrize("classes", [0, 2, 20])
def test_a_model_keeps_its_statistics_but_no_sentence_and_trains_on_honestly(
    random, classes, notices
):
    cells = sentences(random, 600)[0]
    table = {"review": cells, "shop": named(random.integers(300, size=600))}
    y = named(random.integers(classes, size=600)) if classes else random.normal(size=600)
    model = fn.train(LINEAR, table, y, executor="numpy")
    assert not any(notice.kind == "leak" for notice in notices)
    content = model.to_bytes()
    assert not any(word.encode() in content for word in cells[0].split())
    loaded = fn.Model.from_bytes(content)
    np.testing.assert_array_equal(loaded.inputs.matrix(table), model.inputs.matrix(table))

    data = Dataset.of(table, y)
    first, again = (prepare_problem(LINEAR, data, start=x) for x in (None, model.members[0]))
    np.testing.assert_allclose(again.bags[0].train.X, first.bags[0].train.X, atol=0.01)


def test_vast_text_is_learnt_from_a_sample_which_keeps_groups_apart(random, monkeypatch):
    monkeypatch.setattr("fleetnet.data.columns.text._MOST_CHARACTERS", 10_000)
    monkeypatch.setattr("fleetnet.data.columns.text._CELLS_AT_ONCE", 50)
    cells, worths = sentences(random, 300)
    people, luck = np.arange(ROWS) % 300, random.normal(size=300)
    table, splitter = {"review": np.array(cells)[people]}, Splitter(groups=people)
    for y, low, high in (luck[people], -0.2, 0.2), (worths[people], 0.4, 1):
        assert low < correlation(means_of(*learn(table, y, splitter=splitter)), y) < high
