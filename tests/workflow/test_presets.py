"""Each kind of data gets the preset that suits it, and a time limit becomes a plain recipe."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
import samples
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

import fleetnet as fn
from fleetnet.data.traits import are_signals
from fleetnet.model.network import layer_shapes
from fleetnet.workflow import time_limit

random = np.random.default_rng(0)


def scenes(count, side=24):
    """Smooth colour fields, which look alike in a mirror. Their classes differ in sharpness."""
    y = np.arange(count) % 2
    fields = [gaussian_filter(random.normal(size=(side, side, 3)), (1 + k, 1 + k, 0)) for k in y]
    return np.clip(128 + 40 * (fields / np.std(fields, (1, 2, 3), keepdims=True)), 0, 255).astype(
        "u1"
    ), y


def lettered(count):
    """Those scenes, with a b or a d in any colour: each is the other's mirror image."""
    X, y = scenes(count)[0], random.integers(2, size=count)
    for row, label in enumerate(y):
        image, place = Image.fromarray(X[row]), random.integers(10, 15, 2).tolist()
        colour = tuple(random.integers(256, size=3).tolist())
        ImageDraw.Draw(image).text(place, "bd"[label], colour, anchor="mm", font_size=20)
        X[row] = image
    return X, y


def tones(count):
    """A short burst of one of four frequencies, anywhere, in noise."""
    y, steps = random.integers(4, size=count), np.arange(128)[:, None]
    cycles = np.array([0.06, 0.1, 0.16, 0.24])[y, None, None] * steps
    envelope = np.exp(-(((steps - random.uniform(8, 120, (count, 1, 1))) / 8) ** 2))
    waves = np.sin(2 * np.pi * (cycles + random.random((count, 1, 3))))
    return envelope * waves + random.normal(0, 0.5, waves.shape), y


def mirrors(recipe):
    return any(isinstance(change, fn.Flip) for change in recipe.augment)


def test_only_what_a_mirror_leaves_alone_is_mirrored():
    X, y = fn.datasets.load("mnist").train
    for digits in X[:500], 1 - X[:500]:
        assert fn.presets.convnet(digits, y[:500]) == fn.presets.digits(digits, y[:500])
        assert not mirrors(fn.presets.photographs(digits, y[:500]))
    photographs = scenes(300)
    assert fn.presets.convnet(*photographs) == fn.presets.photographs(*photographs)
    assert mirrors(fn.presets.convnet(*photographs))
    assert not mirrors(fn.presets.convnet(*lettered(400)))
    assert not mirrors(fn.presets.convnet(photographs[0], random.normal(size=300)))


@pytest.mark.parametrize("shape", [(4, 4), (16, 200), (33, 31, 3), (224, 224, 3)])
def test_the_network_for_photographs_fits_any_images(shape):
    recipe = fn.presets.photographs(np.zeros((4, *shape), np.float32), [0, 1, 0, 1])
    assert 1 <= max(layer_shapes(recipe.layers[:-2], shape)[-1][:2]) <= 16


def test_signals_are_told_from_pictures_and_columns_and_a_preset_overrules():
    X, y = tones(600)
    assert are_signals(fn.Dataset(X, y)) and are_signals(fn.Dataset(X[..., 0], y))
    columns = random.normal(size=(600, 100)) + random.normal(size=(600, 1))
    for other in columns, random.random((600, 28, 28)):
        assert not are_signals(fn.Dataset(other, y))
    chosen = fn.autofit((X[:40], y[:40]), preset="digits", epochs=1, test=0).model
    assert isinstance(chosen.recipe.layers[0], fn.Conv2D)


def test_tone_bursts_are_recognised():
    assert fn.autofit(tones(1000)).test.headline.value >= 0.95


def test_an_averaged_flip_answers_with_the_mean_for_both_views(tmp_path):
    X, y = samples.classes(40, (5, 6, 2))
    recipe = fn.Recipe([fn.Dense(4, "tanh"), fn.Output()], epochs=1, standardize=True)
    plain, both = (
        fn.train(recipe.with_settings(augment=fn.Flip(averaged=x)), X, y) for x in (False, True)
    )
    expected = (plain.outputs(X) + plain.outputs(X[:, :, ::-1])) / 2
    np.testing.assert_allclose(both.outputs(X), expected, atol=1e-6)
    assert both.evaluate(X, y).loss == pytest.approx(
        -np.log(expected[range(40), y]).mean(), rel=1e-5
    )
    slopes = plain.input_gradients(X) + plain.input_gradients(X[:, :, ::-1])[:, :, :, ::-1]
    np.testing.assert_allclose(both.input_gradients(X), slopes / 2, atol=1e-6)
    onnxruntime = pytest.importorskip("onnxruntime")
    fn.export_onnx(both, tmp_path / "model.onnx")
    _, exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"X": X.astype("f4")}
    )
    np.testing.assert_allclose(exported, expected, atol=1e-5)


def test_images_of_bytes_are_never_held_as_floats():
    X, y = random.integers(256, size=(20_000, 16, 16, 3), dtype="u1"), np.arange(20_000) % 2
    options = {"layers": [fn.Output()], "preset": "dense", "epochs": 1}
    fn.autofit((X[:200], y[:200]), **options)
    tracemalloc.start()
    fn.autofit((X, y), **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@pytest.mark.parametrize(("seconds", "width"), [(1, 128), (16, 256), (256, 512)])
def test_a_time_limit_scales_width_and_length_and_its_recipe_repeats_the_run(seconds, width, blobs):
    """On a made-up machine, where the usual recipe takes 16 seconds and costs its width squared."""

    def epochs(recipe, *details):
        return 4, 4 * seconds / 16 * (256 / recipe.layers[0].units) ** 2

    with mock.patch.object(time_limit, "_epochs", epochs):
        model = fn.autofit(blobs, preset="dense", time_limit=seconds).model
    assert (model.recipe.layers[0].units, model.recipe.epochs) == (
        width,
        width * 4 // 256 * width // 256,
    )
    assert fn.autofit(blobs, recipe=model.recipe).model.to_bytes() == model.to_bytes()


def test_a_long_run_shifts_further_unless_the_user_chose():
    options = {"data": scenes(20), "time_limit": 9, "preset": "dense", "test": 0}
    with mock.patch.object(time_limit, "_epochs", lambda *details: (1, 2)):
        assert fn.autofit(**options).model.recipe.augment == (fn.Shift(2),)
        assert fn.autofit(**options, augment=fn.Shift(1)).model.recipe.augment == (fn.Shift(1),)


def test_planning_each_epoch_afresh_changes_no_bit(monkeypatch):
    X, y = scenes(50)
    recipe = fn.presets.photographs(X, y).with_settings(epochs=2)
    kept = fn.train(recipe, X, y)
    monkeypatch.setattr("fleetnet.engine.batches._TRAFFIC_TO_PLAN_AGAIN", 0)
    assert fn.train(recipe, X, y).to_bytes() == kept.to_bytes()


def test_a_time_limit_leaves_the_user_s_own_layers_alone(fleetnet, blobs):
    results = fleetnet("train blobs.npz --hidden 5 --time-limit 0.001 --no-report --json").json
    assert (results["recipe"]["layers"][0]["units"], results["recipe"]["epochs"]) == (5, 1)
    assert "not both" in fleetnet("train blobs.npz --epochs 3 --time-limit 9", 1).err
    assert "--time-limit must be" in fleetnet("train blobs.npz --time-limit 0", 1).err


@pytest.mark.parametrize("standardize", [False, True])
def test_whitening_leaves_patches_uncorrelated_with_a_variance_of_one(standardize):
    X = random.integers(200, size=(300, 8, 8, 3)) + random.integers(56, size=(300, 1, 1, 1))
    layers = [fn.Whitening(stride=2), fn.Output()]
    recipe = fn.Recipe(layers, epochs=1, standardize=standardize)
    model = fn.train(recipe, X.astype("u1"), np.arange(300) % 2)
    outputs = model.activations(X.astype("u1"), 0).reshape(-1, 12, 2)
    components = outputs[..., 0] - outputs[..., 1]
    np.testing.assert_allclose(components.T @ components / len(components), np.eye(12), atol=2e-3)
    with pytest.raises(fn.InputError, match="first layer"):
        fn.Recipe([fn.Dropout(0.1), *layers])
