import json

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.engine import formulas
from fleetnet.export.onnx_file import export_onnx
from fleetnet.methods.embedding import Embedding

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(40, 5)).astype(np.float32)
CLASSES = np.arange(40) % 3


def trained(layers, X=ROWS, y=CLASSES, **settings):
    recipe = fn.Recipe(layers, optimizer=fn.Adam(0.03), epochs=3, **settings)
    return fn.train(recipe, X, y, executor="numpy")


@pytest.fixture
def exported(tmp_path):
    """Runs a model's file in onnxruntime, and gives its outputs by name."""

    def run(model, X):
        export_onnx(model, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, {"X": X}), strict=True))

    return run


def reference(model, X):
    """The first network's outputs, from each layer run alone on NumPy arrays."""
    network = model.networks[0]
    for index, layer in enumerate(network.layers):
        weights = [t.values.reshape(t.declared.shape) for t in network.of_layer(index)]
        X = X if isinstance(layer, fn.Dropout) else layer.run(X, weights).outputs
    return X


class WholeVocabulary(fn.Activation):
    def function(self, z):
        smooth = np.sin(z) * np.cos(z) + np.log1p(np.exp(-abs(z))) - np.expm1(np.tanh(z))
        steps = np.floor(z) * np.sign(z) + (z != 0) * ((z < 1) & ~(z <= -1) | (z == 5))
        bounded = np.minimum(np.maximum(fn.erf(z), -0.5), 0.5) + np.log(np.sqrt(1 + z**2))
        across = fn.row_max(z) / (1 + fn.row_sum(z * z))
        return np.where(z > 0.2, smooth, bounded) + 0.1 * steps + across * (z >= 0)

    def slope(self, z, y):
        return 1


class ResidualGain(fn.Layer):
    def parameters(self, input_shape):
        return {"g": fn.Parameter(input_shape, fn.Uniform(1))}

    def forward(self, plan, v):
        v.y = plan.map(lambda x, g: x + g * np.tanh(x), v.x, v.g)

    def backward(self, plan, v):
        v.dx, v.dg = v.dy, plan.sum_rows(v.dy)


class CentredDense(fn.Dense):
    def forward(self, plan, v):
        super().forward(plan, v)
        v.y = plan.map(np.subtract, v.y, plan.sum_rows(v.y))


class HalfZeroedDense(fn.Dense):
    def forward(self, plan, v):
        super().forward(plan, v)
        plan.map(formulas.copy, 0.0, out=v.y[:, :3])


def test_the_test_activation_uses_every_word_that_a_formula_may():
    used = {step[0] for step in formulas.trace(WholeVocabulary().function, 1).steps}
    assert used >= formulas.VOCABULARY | formulas.REDUCTIONS


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "activation",
    [
        "linear",
        "sigmoid",
        "tanh",
        "relu",
        "elu",
        "gelu",
        "silu",
        "exp",
        fn.LeakyReLU(0.3),
        WholeVocabulary(),
    ],
    ids=str,
)
def test_every_activation_exports(exported, activation, dtype):
    model = trained([fn.Dense(7, activation), fn.Dropout(0.5), fn.Output()], dtype=dtype)
    found = exported(model, ROWS.astype(dtype))["probabilities"]
    assert found.dtype == dtype
    np.testing.assert_allclose(found, reference(model, ROWS), atol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(13, 11), (13, 11, 3)])
def test_convolutions_and_pools_export(exported, shape, dtype):
    layers = [
        fn.Conv2D(4, 4, "relu", padding="same"),
        fn.MaxPool(2),
        fn.Conv2D(5, 2, "softmax", stride=2, padding=2),
        fn.AvgPool(2),
        fn.Output(),
    ]
    images = RANDOM.random((40, *shape)).astype(dtype)
    model = trained(layers, images, dtype=dtype)
    found = exported(model, images)["probabilities"]
    np.testing.assert_allclose(found, reference(model, images), atol=2e-6)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "é", "<a>"],
        np.array(["x", "y", "z"], object),
        [7, -2, 2**40],
        [1.0, 2.0, 5.0],
        [False, True, True],
    ],
    ids=str,
)
def test_labels_come_back_as_they_were_given(exported, labels, tmp_path):
    model = trained([fn.Output()], y=np.asarray(labels)[CLASSES])
    assert exported(model, ROWS)["prediction"].tolist() == model.predict(ROWS).tolist()
    about = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(about["classes"]) == sorted(set(labels))
    assert fn.Recipe.from_toml(about["recipe"]) == model.recipe


@pytest.mark.parametrize(
    ("last", "y"),
    [
        (fn.Dense(1, "sigmoid"), np.array(["no", "yes"])[CLASSES % 2]),
        (fn.Dense(3, "sigmoid"), CLASSES),
        (fn.Dense(5, "sigmoid"), (ROWS > 0).astype(int)),
        (fn.Dense(1), 300 + 50 * ROWS[:, 0]),
        (fn.Dense(2), ROWS[:, :2] * [1, 1000]),
        (fn.Dense(1, "exp"), np.abs(ROWS[:, 0])),
    ],
    ids=["binary", "one against the rest", "multilabel", "regression", "two outputs", "counts"],
)
@pytest.mark.parametrize("rows", [1, 40])
def test_scaled_and_averaged_networks_answer_as_the_model_does(exported, last, y, rows):
    X = 20 + 3 * ROWS
    model = trained([fn.Dense(6, "relu"), last], X, y, standardize=True, bags=3)
    found, wanted = exported(model, X[:rows]), model.predict(X[:rows])
    assert found["prediction"].shape == wanted.shape
    if "probabilities" in found:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(X[:rows]), atol=1e-5)
        assert found["prediction"].tolist() == wanted.tolist()
    else:
        assert (np.abs(found["prediction"] - wanted) < 1e-5 * y.std(axis=0)).all()


def test_an_average_of_unlike_models_exports(exported):
    y = 300 + 50 * ROWS[:, 0]
    wide = trained([fn.Dense(9, "tanh"), fn.Dense(1)], ROWS[:25], y[:25])
    narrow = trained([fn.Dense(1)], ROWS[15:], y[15:], dtype="float64")
    found = exported(fn.average([wide, narrow]), ROWS.astype(np.float64))["prediction"]
    np.testing.assert_allclose(found, (wide.predict(ROWS) + narrow.predict(ROWS)) / 2, rtol=1e-6)


def test_timestamps_keep_their_precision(exported):
    X, y = 1.7e9 + ROWS.astype(np.float64), 1.7e9 + ROWS[:, 0].astype(np.float64)
    model = trained([fn.Dense(1)], X, y)
    np.testing.assert_allclose(
        exported(model, X)["prediction"], model.predict(X), rtol=0, atol=1e-5
    )


def test_a_users_layer_exports_itself(exported):
    model = trained([fn.Dense(6), ResidualGain(), fn.Output()])
    found = exported(model, ROWS)["probabilities"]
    np.testing.assert_allclose(found, reference(model, ROWS), atol=2e-6)


def test_an_embedding_of_numbers_and_categories_exports(exported):
    X = np.c_[ROWS[:, :2], CLASSES].astype(np.float32)
    model = trained([Embedding(categories=(0, 0, 3)), fn.Output()], X)
    np.testing.assert_allclose(exported(model, X)["probabilities"], reference(model, X), atol=1e-5)


@pytest.mark.parametrize("bins", [0, 1, 63])
def test_an_embedding_exports_for_values_beyond_its_bins_and_categories(exported, bins):
    layers = [Embedding(bins=bins, categories=(0, 3)), fn.Output()]
    model = trained(layers, np.c_[ROWS[:, 0], CLASSES])
    X = np.c_[np.linspace(-6, 6, 49), np.arange(49) / 4 - 4].astype(np.float32)
    np.testing.assert_allclose(exported(model, X)["probabilities"], reference(model, X), atol=1e-5)


def block(weighted):
    inner = fn.Residual([fn.LayerNorm("tanh"), weighted, fn.Dropout(0.2)], activation="relu")
    return fn.Residual([weighted, fn.BatchNorm("relu"), inner], [weighted, fn.BatchNorm()], "tanh")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((5,), [fn.BatchNorm(), block(fn.Dense(6))]),
        ((9, 8, 2), [block(fn.Conv2D(4, 3, padding=1)), fn.MaxPool(3, 2, 1), fn.GlobalAvgPool()]),
        ((9, 8), [fn.AvgPool(3, 2, 1), fn.Conv2D(4, 2), fn.GlobalMaxPool()]),
        ((20,), [fn.Conv1D(3, 4, "relu", 2, "same"), fn.MaxPool(3, 2, 1), fn.GlobalAvgPool()]),
        ((20, 2), [fn.AvgPool(3, 1, 1), block(fn.Conv1D(4, 3, padding=1)), fn.GlobalMaxPool()]),
    ],
    ids=["rows", "images", "grey images", "one channel", "signals"],
)
def test_blocks_norms_and_pools_export(exported, shape, layers, dtype):
    X = np.random.default_rng(1).normal(size=(40, *shape)).astype(dtype)
    model = trained([*layers, fn.Output()], X, dtype=dtype)
    found = exported(model, X)["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(X), atol=5e-6)


@pytest.mark.parametrize("kind", [CentredDense, HalfZeroedDense])
def test_a_layer_that_cannot_be_exported_is_named_and_nothing_is_written(tmp_path, kind):
    model = trained([kind(6), fn.Output()])
    with pytest.raises(fn.InputError, match=f"Layer 0, {kind.__name__}, cannot be exported"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
