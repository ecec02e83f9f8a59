"""The rules that PyTorch lacks or defines otherwise, against their formulas."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn

X, Y = samples.numbers(rows=20, inputs=3, outputs=1)
DESIGN = np.column_stack([X, np.ones(20)])
START = np.array([0.5, -1.0, 2.0, 0.3])
RECIPE = fn.Recipe(
    [fn.Dense(1)], batch_size=5, epochs=6, shuffle=False, standardize=False, dtype="float64"
)


def fit(**settings):
    """Linear least squares, whose gradient the tests can write down."""
    return fn.train(replace(RECIPE, **settings), X, Y, weights=[(START[:3, None], START[3:])])


def gradient(w, rows=slice(None)):
    return DESIGN[rows].T @ (DESIGN[rows] @ w - Y[rows, 0]) / len(DESIGN[rows])


def steps():
    return [(t, slice(first, first + 5)) for t in range(1, 7) for first in range(0, 20, 5)]


@pytest.mark.parametrize("damped", [False, True])
@pytest.mark.parametrize("nesterov", [False, True])
def test_momentum_under_schedules(nesterov, damped):
    w, v = START, 0
    for t, rows in steps():
        rate, momentum = 0.2 * 2 / max(t, 2), [0.5, 0.5, 0.7, 0.9, 0.9, 0.9][t - 1]
        descent = rate * (1 - momentum if damped else 1) * gradient(w, rows)
        v = momentum * v - descent
        w = w + (momentum * v - descent if nesterov else v)
    rule = fn.SGD(fn.HoldThenInverse(0.2, 2), fn.LinearRamp(0.5, 0.9, 2, 4), nesterov, damped)
    np.testing.assert_allclose(samples.flat(fit(optimizer=rule).weights), w, atol=1e-12)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (fn.StepDecay(0.4, 0.5, 2), [0.4, 0.4, 0.2, 0.2, 0.1, 0.1]),
        (fn.HoldThenInverse(0.2, 3), [0.2, 0.2, 0.2, 0.15, 0.12, 0.1]),
        (fn.HoldThenExponential(0.4, 3, 0.5), [0.4, 0.4, 0.4, 0.2, 0.1, 0.05]),
        (fn.InverseTime(0.6, 2), [0.4, 0.3, 0.24, 0.2, 0.6 / 3.5, 0.15]),
        (fn.LinearRamp(0.4, 0.1, 2, 5), [0.4, 0.4, 0.3, 0.2, 0.1, 0.1]),
        (fn.PerEpoch([0.3, 0.2]), [0.3, 0.2, 0.2, 0.2, 0.2, 0.2]),
        (lambda t: 0.3 / t**2, [0.3, 0.3 / 4, 0.3 / 9, 0.3 / 16, 0.3 / 25, 0.3 / 36]),
    ],
)
def test_schedules(schedule, rates):
    assert [schedule(t) for t in range(1, 7)] == pytest.approx(rates)
    w = START
    for t, rows in steps():
        w = w - rates[t - 1] * gradient(w, rows)
    model = fit(optimizer=fn.SGD(schedule))
    assert model.history.learning_rate == pytest.approx(rates)
    np.testing.assert_allclose(samples.flat(model.weights), w, atol=1e-12)


def test_cosine_climbs_through_its_warmup_and_then_falls():
    rates = [*np.arange(1, 9) / 9, *(1 + np.cos(np.pi * np.arange(16) / 16)) / 2]
    w = START
    for rate, (_, rows) in zip(rates, steps(), strict=True):
        w = w - 0.3 * rate * gradient(w, rows)
    model = fit(optimizer=fn.SGD(fn.Cosine(0.3, warmup=2)))
    np.testing.assert_allclose(samples.flat(model.weights), w, atol=1e-12)


@pytest.mark.parametrize("kind", [fn.SGD, fn.Adam, fn.AdamW, fn.Adagrad, fn.Adadelta, fn.RMSprop])
def test_any_optimizer_follows_a_schedule(kind):
    halted = fit(optimizer=kind(fn.PerEpoch([0.1, 0.1, 0])))
    samples.assert_same_bits(halted, fit(optimizer=kind(0.1), epochs=2))


@pytest.mark.parametrize("kind", [fn.SGD, fn.Adam])
def test_a_momentum_may_not_reach_one(kind):
    with pytest.raises(fn.InputError, match="reaches 1 in epoch 3: keep it under 1"):
        fit(optimizer=kind(0.01, fn.LinearRamp(0.5, 1, 1, 3)))


def test_lbfgs_finds_the_ridge_solution():
    ridge = np.diag([0.3, 0.3, 0.3, 0])
    best = np.linalg.solve(DESIGN.T @ DESIGN / 20 + ridge, DESIGN.T @ Y[:, 0] / 20)
    model = fit(optimizer=fn.LBFGS(), l2=0.3, epochs=100)
    np.testing.assert_allclose(samples.flat(model.weights), best, atol=1e-4)
    assert "converged" in model.history.stop_reason


def test_lbfgs_takes_scipys_steps():
    from scipy.optimize import minimize

    def function(w):
        return 0.5 * np.mean((DESIGN @ w - Y[:, 0]) ** 2), gradient(w)

    options = {"maxiter": 4, "maxcor": 2}
    expected = minimize(function, START, jac=True, method="L-BFGS-B", options=options)
    model = fit(optimizer=fn.LBFGS(memory=2), epochs=4)
    np.testing.assert_allclose(samples.flat(model.weights), expected.x, atol=1e-9)
    assert model.history.train_loss[-1] == pytest.approx(expected.fun)


def test_history_keeps_the_penalty_apart():
    history = fit(optimizer=fn.SGD(0), l1=0.1, l2=0.2).history
    assert history.penalty[-1] == pytest.approx(0.1 * 3.5 + 0.5 * 0.2 * 5.25)
    assert history.train_loss[-1] == pytest.approx(0.5 * np.mean((DESIGN @ START - Y[:, 0]) ** 2))


@pytest.mark.parametrize("rule", [fn.SmallGradient, fn.SmallUpdate])
def test_stopping_on_small_figures(rule):
    w, figures = START, []
    for _ in range(100):
        before, gradients = w, []
        for _, rows in steps()[:4]:
            gradients.append(gradient(w, rows) + 0.1 * w * [1, 1, 1, 0])
            w = w - 0.05 * gradients[-1]
        figure = np.mean(gradients, axis=0) if rule is fn.SmallGradient else w - before
        figures.append(np.abs(figure).max())
    expected = 1 + np.argmax(np.array(figures) < 0.01)
    history = fit(optimizer=fn.SGD(0.05), l2=0.1, epochs=100, stop=[rule(0.01)]).history
    assert 5 < len(history) == expected < 100
    assert "0.01" in history.stop_reason


@pytest.mark.parametrize("tolerance", [0, 1e-7])
def test_lbfgs_goes_as_far_on_a_small_loss(tolerance):
    best, small = np.linalg.lstsq(DESIGN, Y[:, 0])[0], 1e-9
    recipe = replace(RECIPE, optimizer=fn.LBFGS(tolerance=tolerance), epochs=200)
    model = fn.train(recipe, X, small * Y, weights=[(np.zeros((3, 1)), np.zeros(1))])
    np.testing.assert_allclose(samples.flat(model.weights) / small, best, atol=1e-6)


def averages(decay):
    """After each epoch: the mean of the weights after every step, each by decay to its age."""
    w, visited = START, []
    for _, rows in steps():
        visited.append(w := w - 0.3 * gradient(w, rows))
    ends = range(4, 25, 4)
    return [np.average(visited[:n], 0, decay ** np.arange(n)[::-1]) for n in ends]


def loss(w, y=Y):
    return 0.5 * np.mean((DESIGN @ w - y[:, 0]) ** 2)


def test_the_model_is_the_moving_average_and_descent_is_undisturbed():
    model = fit(optimizer=fn.SGD(0.3), weight_averaging=0.9)
    np.testing.assert_allclose(samples.flat(model.weights), averages(0.9)[-1], atol=1e-12)
    assert model.history.train_loss == fit(optimizer=fn.SGD(0.3)).history.train_loss


def test_early_stopping_judges_and_keeps_the_average():
    expected = averages(0.9)
    y = (DESIGN @ expected[2])[:, None]
    recipe = replace(RECIPE, optimizer=fn.SGD(0.3), weight_averaging=0.9, stop=fn.EarlyStopping(3))
    model = fn.train(recipe, X, Y, valid=(X, y), weights=[(START[:3, None], START[3:])])
    assert model.history.valid_loss == pytest.approx([loss(w, y) for w in expected], abs=1e-12)
    np.testing.assert_allclose(samples.flat(model.weights), expected[2], atol=1e-12)


def test_a_batch_in_pieces_is_averaged_too():
    data, path = samples.numbers(rows=1100), []
    recipe = replace(RECIPE, layers=[fn.Dense(2)], optimizer=fn.SGD(0.3), batch_size="full")
    fn.train(recipe, *data, callbacks=lambda run: path.append(samples.flat(run.weights)))
    model = fn.train(replace(recipe, weight_averaging=0.5), *data)
    expected = np.average(path, 0, 2.0 ** np.arange(6))
    np.testing.assert_allclose(samples.flat(model.weights), expected, atol=1e-12)


def test_training_scores_at_the_end_of_each_epoch():
    history = fit(optimizer=fn.SGD(0.3), train_scores="epoch_end").history
    expected = np.array([loss(w) for w in averages(0.0)])
    np.testing.assert_allclose(history.train_loss, expected, rtol=1e-9)
    np.testing.assert_allclose(history.train_error, np.sqrt(2 * expected), rtol=1e-9)
