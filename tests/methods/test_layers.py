"""Layers run by themselves, and dropout."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn

A = [-20.1, 52.4, 0, 0.05, 0.05, 49]
WEIGHTS = np.random.RandomState([2015, 10, 10]).uniform(-0.1, 0.1, (6, 8)), np.zeros(8)
on_both_executors = pytest.mark.parametrize("executor", ["numpy", "compiled"])


def sums(result):
    return [result.outputs.sum(), result.deltas.sum(), result.input_gradients.sum()]


# The figures are those of Edinburgh's Backend Learning Practical 2015, recomputed in float64.
@on_both_executors
def test_reference_figures_of_a_sigmoid_layer(executor):
    result = fn.Dense(8, "sigmoid").run(A, WEIGHTS, gradient=[*A, 20, 20], executor=executor)
    assert sums(result) == pytest.approx([4.21941537867, 25.9255147706, 4.1105500626], abs=1e-9)
    np.testing.assert_allclose(result.gradients[0], np.outer(A, result.deltas))
    np.testing.assert_allclose(result.gradients[1], result.deltas[0])


@on_both_executors
def test_reference_figures_of_a_softmax_layer(executor):
    result = fn.Dense(8, "softmax").run(A, WEIGHTS, target=np.eye(8)[-1], executor=executor)
    assert sums(result) == pytest.approx([1, 0, 0.0744177068753], abs=1e-9)
    np.testing.assert_allclose(result.deltas, result.outputs - np.eye(8)[-1], atol=1e-12)


def test_a_quadratic_loss_on_a_sigmoid_keeps_its_slope():
    t = np.eye(8)[0]
    result = fn.Dense(8, "sigmoid").run(A, WEIGHTS, target=t, loss="quadratic")
    o = result.outputs
    np.testing.assert_allclose(result.deltas, (o - t) * o * (1 - o))


def test_a_layer_without_parameters_runs_too():
    image = np.arange(16.0).reshape(1, 4, 4)
    result = fn.MaxPool(2).run(image, gradient=[[1, 2], [3, 4]])
    assert result.outputs.ravel().tolist() == [5, 7, 13, 15]
    assert result.input_gradients.ravel()[[5, 7, 13, 15]].tolist() == [1, 2, 3, 4]
    assert result.input_gradients.sum() == 10
    assert result.deltas is None


def test_wrong_shapes_are_refused():
    with pytest.raises(fn.InputError, match=r"shapes \[\(6, 8\), \(8,\)\]"):
        fn.Dense(8).run(A, WEIGHTS[:1])
    with pytest.raises(fn.InputError, match=r"outputs' shape, \(1, 8\)"):
        fn.Dense(8).run(A, WEIGHTS, gradient=A)


@pytest.mark.parametrize(
    "activation", ["sigmoid", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu", "softmax"]
)
def test_activations_survive_extremes_and_pass_on_nan(activation):
    layer, weights = fn.Dense(2, activation), (np.array([[1.0, -1.0]]), np.zeros(2))
    result = layer.run([[1e4], [np.nan]], weights, gradient=np.ones((2, 2)), executor="compiled")
    assert np.isfinite([result.outputs[0], result.deltas[0]]).all()
    assert np.isnan(result.outputs[1]).all()


@pytest.mark.parametrize(("output", "loss"), [("softmax", 2000), ("sigmoid", 2000)])
def test_losses_come_from_the_logits(output, loss):
    recipe = fn.Recipe([fn.Dense(2, output)], optimizer=fn.SGD(1), epochs=1)
    start = [(np.zeros((1, 2)), np.array([1000.0, -1000.0]))]
    model = fn.train(recipe, [[0]], [[0, 1]], weights=start)
    assert model.history.train_loss == [loss]
    assert model.weights[0][1].tolist() == [999, -999]


@on_both_executors
@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_dropout_zeroes_its_share_and_keeps_the_mean(rate, executor):
    ones = np.ones((100, 1000))
    result = fn.Dropout(rate).run(ones, gradient=ones, executor=executor)
    dropped = result.outputs == 0
    assert dropped.mean() == pytest.approx(rate, abs=0.005)
    assert result.outputs.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(dropped[1:].ravel(), dropped[:-1].ravel())[0, 1]) < 0.015
    np.testing.assert_array_equal(result.input_gradients, result.outputs)


PLAIN = fn.Recipe([fn.Dense(20, "relu"), fn.Output()], batch_size=16, epochs=3)
X, Y = samples.classes()


def with_dropout(rate):
    hidden, output = PLAIN.layers
    return replace(PLAIN, layers=[fn.Dropout(rate), hidden, fn.Dropout(rate), output])


def test_dropout_of_rate_zero_is_no_dropout():
    samples.assert_same_bits(fn.train(with_dropout(0), X, Y), fn.train(PLAIN, X, Y))


def test_dropout_acts_in_training_only():
    model = fn.train(with_dropout(0.5), X, Y, valid=(X, Y))
    (W, b), (V, c) = model.weights
    powers = np.exp(np.maximum(X @ W + b, 0) @ V + c)
    expected = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X))
    assert model.history.valid_loss[-1] == pytest.approx(-np.log(expected[range(50), Y]).mean())


def test_dropout_draws_afresh_for_each_step_and_epoch():
    recipe = fn.Recipe(
        [fn.Dropout(0.5), fn.Dense(1)],
        loss="absolute",
        optimizer=fn.SGD(0.5),
        init=fn.Gaussian(0),
        batch_size=1,
        epochs=4,
        standardize=False,
    )
    # Each step adds 1 to the weight of each input that it keeps.
    times_kept = fn.train(recipe, np.ones((5, 4000)), np.full(5, 1e9)).weights[0][0]
    assert times_kept.mean() == pytest.approx(20 * 0.5, rel=0.02)
    assert times_kept.var() == pytest.approx(20 * 0.25, rel=0.1)
