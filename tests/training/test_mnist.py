import pytest

import fleetnet as fn


def test_the_classic_network_reaches_its_reference_accuracy():
    """Public solutions of Edinburgh's Backend Learning Practical 2015 get 97.6% with it."""
    mnist = fn.datasets.load("mnist")
    layers = [fn.Dense(100, "sigmoid"), fn.Dense(10, "softmax")]
    recipe = fn.Recipe(layers, optimizer=fn.SGD(0.5), init=fn.Uniform(0.1), epochs=30)
    model = fn.train(recipe, *mnist.train, threads=1)
    assert model.evaluate(*mnist.test).accuracy == pytest.approx(0.976, abs=0.004)
