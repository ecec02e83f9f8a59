from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny_resnets import features_by_torch, tinted, write_resnet

import fleetnet as fn


@pytest.fixture
def resnet():
    return write_resnet(Path("my-resnet.v1"))


def write_pictures(shape):
    for number, (image, label) in enumerate(zip(*tinted(30, shape), strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image)).save(f"photos/{label}/{number}.png")


@pytest.mark.parametrize(("own", "read"), [((120, 160), (72, 96)), ((20, 20), (20, 20))])
def test_pictures_keep_their_size_up_to_the_networks(own, read, fleetnet):
    images = {"input_size": [3, 96, 96], "mean": [0.5] * 3, "std": [0.2] * 3}
    write_resnet(Path("my-resnet.v1"), pretrained_cfg=images)
    write_pictures(own)
    ran = fleetnet("train photos --pretrained ./my-resnet.v1 --epochs 2 --out run --no-report")
    assert "try --pretrained" not in ran.err
    assert fn.load("run").inputs.shape == (*read, 3)


def test_it_is_suggested_for_a_few_photographs(fleetnet):
    write_pictures((16, 16))
    ran = fleetnet("train photos --preset dense --epochs 1 --no-report")
    assert "try --pretrained timm/resnet18.a1_in1k" in ran.err


def test_regression_scales_its_targets_but_not_the_pixels(resnet):
    X, y = tinted(30, (64, 64))
    model = fn.autofit((X, 1000.5 + y), pretrained=resnet, epochs=2, test=0).model
    assert abs(model.predict(X).mean() - 1001.5) < 2
    np.testing.assert_allclose(
        model.activations(X, -3), features_by_torch(resnet, X, (64, 64)), atol=1e-4
    )


def test_bags_store_and_run_one_body(resnet):
    X, y = tinted(30)
    recipe = fn.presets.pretrained(resnet)(X, y).with_settings(epochs=1)
    one, five = (fn.train(recipe.with_settings(bags=n), X, y) for n in (1, 5))
    assert len(five.to_bytes()) < 1.2 * len(one.to_bytes())
    loaded = fn.Model.from_bytes(five.to_bytes())
    assert len({network.tensors[0] for network in loaded.networks}) == 1
    features = five.activations(X, -2)
    chances = [np.exp(features @ W + b) for W, b in (n.weights[-1] for n in five.networks)]
    mean = np.mean([each / each.sum(axis=1, keepdims=True) for each in chances], axis=0)
    np.testing.assert_allclose(loaded.predict_proba(X), mean, atol=1e-5)
    onnx = pytest.importorskip("onnx")
    fn.export_onnx(loaded, "model.onnx")
    assert sum(node.op_type == "MaxPool" for node in onnx.load("model.onnx").graph.node) == 1
