"""Every kind of array trains, and bad input gets one clear message before anything runs."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
from scipy import sparse

import fleetnet as fn
from fleetnet.engine.compiled.program import CompiledProgram

X = np.random.default_rng(0).integers(0, 4, (50, 6)).astype(np.float32)
Y = samples.classes()[1]
RECIPE = fn.Recipe([fn.Dense(5, "tanh"), fn.Dense(3, "softmax")], batch_size=16, epochs=2)
LINE = replace(RECIPE, layers=[fn.Dense(1)])


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "lists": X.tolist(),
    **{kind: X.astype(kind) for kind in ("uint8", "int64", "float16", "float64", ">f4", "object")},
    "Fortran order": np.asfortranarray(X),
    "read-only": read_only(X),
    "unaligned": unaligned(X),
    "backwards": X[::-1, ::-1].copy()[::-1, ::-1],
    "every other": X.repeat(2, axis=1)[:, ::2],
    "images": np.asfortranarray(X.reshape(50, 2, 3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_trains_alike_and_is_not_changed(form):
    given, y, weights = FORMS[form], read_only(Y), read_only(Y + 1.0)
    before = copy.deepcopy(given)
    recipe = replace(RECIPE, standardize=True)
    model = fn.train(recipe, given, y, sample_weight=weights, valid=(given, y))
    expected = fn.train(recipe, X, Y, sample_weight=Y + 1)
    samples.assert_same_bits(model, expected)
    np.testing.assert_array_equal(model.predict_proba(given), expected.predict_proba(X))
    np.testing.assert_array_equal(given, before)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_inputs_train_like_dense_ones(kind):
    model, dense = fn.train(RECIPE, kind(X), Y), fn.train(RECIPE, X, Y)
    np.testing.assert_allclose(model.predict_proba(kind(X)), dense.predict_proba(X), atol=1e-6)
    blank = np.zeros((2, 6))
    np.testing.assert_allclose(model.predict_proba(kind(blank)), dense.predict_proba(blank), 1e-5)


def test_starting_weights_are_not_changed():
    start = fn.train(RECIPE, X, Y)
    given, before = start.weights, samples.flat(start.weights)
    for weights in (given, start):
        fn.train(RECIPE, X, Y, weights=weights)
    assert (samples.flat(given) == before).all()
    assert (samples.flat(start.weights) == before).all()


def spoilt(array, value, place):
    array = array.astype(object if value is None else float)
    array[place] = value
    return array


BAD_CALLS = [
    ({"X": spoilt(X, np.nan, (7, 2))}, "X holds nan at row 7, column 2"),
    ({"X": spoilt(X, -np.inf, (49, 5))}, "X holds -inf at row 49, column 5"),
    ({"X": spoilt(X, None, (1, 1))}, "X holds nan at row 1"),
    ({"X": sparse.csr_array(spoilt(X, np.nan, (7, 2)))}, "X holds nan"),
    ({"X": np.ma.masked_equal(X, 0)}, "some of it is masked"),
    ({"X": X + 1j}, "real numbers"),
    ({"X": [["a"]] * 50}, "real numbers"),
    ({"X": [[1, 2], [3]]}, "regular array"),
    ({"X": X[:, 0]}, "X.reshape(-1, 1)"),
    ({"X": X[:0], "y": Y[:0]}, "a target for each row"),
    ({"X": X[:, :0]}, "X is empty"),
    ({"y": Y[:49]}, "not 50 and 49"),
    ({"y": None}, "a target for each row"),
    ({"y": spoilt(Y, np.nan, 3)}, "y holds nan at row 3"),
    ({"y": spoilt(Y, np.inf, 3)}, "y holds inf at row 3"),
    ({"y": spoilt(Y, None, 3)}, "missing labels"),
    ({"y": ["a", "b"] * 24 + ["a", np.nan]}, "missing labels"),
    ({"y": ["a", "b"] * 24 + ["1", 1]}, "labels of mixed types"),
    ({"X": pd.DataFrame({"town": ["Ayr"] * 50})}, "give the recipe encoding=Encoding()"),
    ({"y": np.arange(50) % 4}, "y has 4 classes, but the last layer has 3 units"),
    ({"y": np.linspace(0, 1, 50)}, "For regression, use a linear output"),
    ({"y": ["a"] * 50}, "Every row has the label a"),
    ({"y": np.ones((50, 3))}, "probabilities that sum to 1"),
    ({"y": np.eye(4)[Y]}, "4 classes, but the last layer has 3 units"),
    ({"valid": X}, "valid must be a pair"),
    ({"valid": (X[:, :5], Y)}, "validation X has the shape (5,), but the model takes (6,)"),
    ({"valid": (X, Y[:9])}, "not 50 and 9"),
    ({"valid": (X, Y + 1)}, "the label 3, which is not among"),
    ({"valid": (X * np.nan, Y)}, "validation X holds nan"),
    ({"sample_weight": np.ones(49)}, "one number for each of the 50 rows"),
    ({"sample_weight": [[1], [1, 2]]}, "sample_weight must"),
    ({"sample_weight": -np.ones(50)}, "must not be negative"),
    ({"sample_weight": np.zeros(50)}, "no row with a weight above zero"),
    ({"sample_weight": np.full(50, np.nan)}, "sample_weight holds nan"),
    ({"weights": [(np.ones((6, 5)), np.ones(5))]}, "[(6, 5), (5,), (5, 3), (3,)]"),
    ({"weights": "model.safetensors"}, "a list of arrays"),
    ({"recipe": LINE, "weights": [(np.full((6, 1), np.nan), [0])]}, "give finite numbers"),
    ({"rows": [50]}, "pick from the 50 rows"),
    ({"groups": [1, 2]}, "one value for each of the 50 rows"),
    ({"groups": [[1], [1, 2]] * 25}, "rows of groups must all have the same length"),
    ({"callbacks": None}, "a list of functions"),
    ({"checkpoint": True}, "the path of a file"),
    ({"threads": 0}, "from 1 up"),
    ({"executor": "gpu"}, "'compiled' or 'numpy'"),
    ({"recipe": {}}, "must be a Recipe"),
    ({"recipe": replace(RECIPE, class_weight={7: 2})}, "class_weight names '7'"),
    ({"recipe": replace(LINE, class_weight="balanced")}, "class_weight is for classes"),
    ({"recipe": LINE, "y": np.ones((50, 2))}, "one unit for each column"),
    ({"recipe": LINE, "y": Y * 1e200}, "cannot be standardised"),
    ({"recipe": replace(LINE, loss="poisson"), "y": -Y}, "not negative"),
    ({"recipe": replace(RECIPE, layers=[fn.Dense(1, "sigmoid")])}, "softmax output for more"),
    ({"recipe": replace(RECIPE, layers=[fn.Conv2D(2, 3), fn.Output()])}, "Conv2D needs images"),
    (
        {"recipe": replace(RECIPE, layers=[fn.MaxPool(3), fn.Output()]), "X": FORMS["images"]},
        "does not fit images of 2 x 3",
    ),
]


@pytest.fixture
def nothing_may_run(monkeypatch):
    monkeypatch.setattr(CompiledProgram, "run", lambda *_: pytest.fail("compiled code was run"))


@pytest.mark.parametrize(("changes", "message"), BAD_CALLS, ids=[case[1] for case in BAD_CALLS])
@pytest.mark.usefixtures("nothing_may_run")
def test_bad_input_to_train(changes, message):
    with pytest.raises(fn.InputError) as raised:
        fn.train(**{"recipe": RECIPE, "X": X, "y": Y} | changes)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.fixture(scope="module")
def model():
    return fn.train(RECIPE, X, Y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[:, :5], r"the model takes \(6,\)"),
        (X[0], r"X.reshape\(1, -1\) for one example"),
        (spoilt(X, np.nan, (7, 2)), "row 7, column 2"),
        (spoilt(X, np.inf, (0, 2))[:1], "row 0, column 2"),
        (spoilt(X, np.nan, (7, 2)).repeat(10, axis=0), "row 70, column 2"),
    ],
)
def test_bad_input_to_a_model(model, given, message):
    with pytest.raises(fn.InputError, match=message):
        model.predict(given)
    with pytest.raises(fn.InputError, match=message):
        model.evaluate(given, np.zeros(len(given), int))


def test_inputs_that_overflow_give_an_error_and_not_the_first_class(model):
    with pytest.raises(fn.InputError):
        model.predict(np.full((2, 6), 1e300))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("hidden", [[], [fn.Dense(10, "relu")]])
def test_divergence_is_blamed_on_the_rate_and_the_scaling(hidden, dtype):
    layers = [*hidden, fn.Dense(1)]
    recipe = fn.Recipe(layers, optimizer=fn.SGD(10), batch_size=10, standardize=False, dtype=dtype)
    with pytest.raises(fn.DivergenceError, match=r"epoch 1: .*learning rate from 10.*standardize"):
        fn.train(recipe, 1e6 + X, 1e6 + X.sum(axis=1))
