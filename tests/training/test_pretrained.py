import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny_resnets import features_by_torch, tinted, write_resnet

import fleetnet as fn
from fleetnet.methods.resize import Resize
from fleetnet.workflow.pretrained import pretrained


@pytest.fixture
def folder(tmp_path):
    return write_resnet(tmp_path / "resnet")


def briefly(folder, X, y, **settings):
    recipe = pretrained(folder)(X, y).with_settings({"epochs": 1, "bags": 1} | settings)
    return fn.train(recipe, X, y)


@pytest.mark.parametrize(
    ("architecture", "shape", "size"),
    [
        ("resnet18", (64, 64), (64, 64)),
        ("resnet50", (10, 20), (32, 64)),
        ("resnet18d", (90, 90), (64, 64)),
        ("resnet50d", (64, 64), (64, 64)),
    ],
)
def test_the_features_are_pytorchs(architecture, shape, size, tmp_path):
    folder, (X, y) = write_resnet(tmp_path / "resnet", architecture), tinted(6, shape)
    features = briefly(folder, X, y).activations(X, -3)
    assert features.std(axis=0).max() > 0.01
    np.testing.assert_allclose(features, features_by_torch(folder, X, size), atol=1e-4)


@pytest.mark.parametrize(
    "in_units",
    [
        lambda x: x,
        lambda x: x.astype(float),
        lambda x: x / 127.5 - 1,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x[..., None] / 255,
    ],
)
def test_grey_images_in_any_units_are_read_alike(in_units, folder):
    grey = np.random.default_rng(0).integers(256, size=(6, 16, 16), dtype=np.uint8)
    X, colours = in_units(grey), np.repeat(grey[..., None], 3, axis=3) / 255
    features = briefly(folder, X, np.arange(6) % 2).activations(X, -3)
    np.testing.assert_allclose(features, features_by_torch(folder, colours, (32, 32)), atol=1e-4)


def test_the_preset_learns_and_its_recipe_and_model_stand_alone(folder, tmp_path):
    X, y = tinted(90)
    model = fn.train(pretrained(folder), X[:60], y[:60])
    assert model.evaluate(X[60:], y[60:]).accuracy > 0.6  # a third, by chance
    again = fn.train(fn.Recipe.from_toml(model.recipe.to_toml()), X[:60], y[:60])
    assert again.to_bytes() == model.to_bytes()
    model.save(tmp_path / "model")
    shutil.rmtree(folder)
    loaded = fn.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    further = fn.train(loaded.recipe.with_settings(epochs=1), X, y, weights=loaded)
    np.testing.assert_array_equal(further.activations(X, -2), model.activations(X, -2))


def test_a_block_can_be_thawed(folder):
    X, y = tinted(12)
    frozen, thawed = (briefly(folder, X, y, **{"layers.-4.frozen": x}) for x in (True, False))
    np.testing.assert_array_equal(thawed.weights[-4][0], frozen.weights[-4][0])
    assert 0 < np.abs(thawed.weights[-3][0] - frozen.weights[-3][0]).max() < 0.02  # one step


def test_onnx_predicts_the_same(folder, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = tinted(12, (12, 20))
    model = briefly(folder, X, y, bags=2)
    fn.export_onnx(model, path := tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(path).run(["probabilities"], {"X": X})
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("size", [(11, 9), (3, 4)])
def test_resize_and_its_gradient_are_pytorchs(size):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, dy = rng.normal(size=(2, 5, 7, 3)), rng.normal(size=(2, *size, 3))
    given = torch.tensor(x, requires_grad=True)
    planes = given.permute(0, 3, 1, 2)
    y = torch.nn.functional.interpolate(planes, size, mode="bicubic", antialias=True)
    y.permute(0, 2, 3, 1).backward(torch.tensor(dy))
    found = Resize(*size).run(x, gradient=dy)
    np.testing.assert_allclose(found.outputs, y.detach().permute(0, 2, 3, 1), atol=1e-5)
    np.testing.assert_allclose(found.input_gradients, given.grad, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"architecture": "resnext50_32x4d"}, "is a resnext50_32x4d, which"),
        ({"architecture": "resnet50_gn"}, "is a resnet50_gn, which"),
        ({"model_args": {"act_layer": "silu"}}, "with its own act_layer"),
        ({"pretrained_cfg": None}, "not a timm model"),
    ],
)
def test_other_architectures_are_refused(config, complaint, tmp_path):
    with pytest.raises(fn.InputError, match=complaint):
        briefly(write_resnet(tmp_path / "other", **config), *tinted(6))


def test_files_that_do_not_fit_are_refused(folder):
    path, data = folder / "model.safetensors", tinted(6)
    save_file(load_file(path) | {"layer1.0.se.fc1.weight": np.ones(2)}, path)
    with pytest.raises(fn.InputError, match=r"such as layer1\.0\.se"):
        briefly(folder, *data)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(fn.InputError, match="does not hold the weights"):
        briefly(folder, *data)
    path.unlink()
    with pytest.raises(fn.InputError, match=r"has no model\.safetensors"):
        briefly(folder, *data)


def test_other_layers_and_other_data_are_refused(folder):
    X, y = tinted(6)
    for changes in {"layers": [fn.Output()]}, {"activation": "gelu"}:
        with pytest.raises(fn.InputError, match="first layers are not those of"):
            briefly(folder, X, y, **changes)
    for rows in X.reshape(6, -1), X[..., :2]:
        with pytest.raises(fn.InputError, match="is for images"):
            briefly(folder, rows, y)


def test_a_name_is_downloaded_or_else_explained(folder, monkeypatch):
    def download(name, file):
        if name != "someone/tiny":
            raise RuntimeError("404 Not Found")
        return folder / file

    X, y = tinted(6)
    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    assert briefly("someone/tiny", X, y).recipe.pretrained == "someone/tiny"
    with pytest.raises(fn.InputError, match=r"cannot be downloaded.*404"):
        briefly("someone/else", X, y)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(fn.InputError, match=r"fleetnet\[pretrained\]"):
        briefly("someone/tiny", X, y)
    with pytest.raises(fn.InputError, match="a folder, or the name of a model"):
        briefly("./missing", X, y)
