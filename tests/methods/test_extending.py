"""Users' own activations, losses, optimisers and layers, and the check of their gradients."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.methods import settings
from fleetnet.methods.activations import ReLU
from fleetnet.methods.losses import CrossEntropy

X, Y = samples.classes()
RECIPE = fn.Recipe(
    [fn.Dense(5, "sigmoid"), fn.Dense(3, "softmax")],
    optimizer=fn.SGD(0.5),
    init=fn.Uniform(0.5),
    batch_size=16,
    epochs=3,
    dtype="float64",
)


class HalfTanh(fn.Activation):
    """The sigmoid, by another route."""

    def function(self, z):
        return 0.5 + 0.5 * np.tanh(z / 2)

    def slope(self, z, y):
        return 0.25 * (1 - np.tanh(z / 2) ** 2)


class Surprise(fn.Loss):
    def value(self, o, t):
        return -t * np.log(o)

    def gradient(self, o, t):
        return -t / o


class HeavyBall(fn.Optimizer):
    friction: float = 0.1
    state = ("velocity",)

    def update(self, w, g, velocity):
        velocity = (1 - self.friction) * velocity - self.learning_rate * g
        return w + velocity, velocity


class Logistic(fn.Dense):
    def forward(self, plan, v):
        super().forward(plan, v)
        v.y = plan.map(lambda z: 1 / (1 + np.exp(-z)), v.y)

    def backward(self, plan, v):
        v.dy = plan.map(lambda dy, y: dy * y * (1 - y), v.dy, v.y)
        super().backward(plan, v)


class Gain(fn.Layer):
    def parameters(self, input_shape):
        return {"g": fn.Parameter(input_shape, fn.Gaussian(0, mean=1))}

    def forward(self, plan, v):
        v.y = plan.map(np.multiply, v.x, v.g)

    def backward(self, plan, v):
        v.dx = plan.map(np.multiply, v.dy, v.g)
        v.dg = plan.sum_rows(plan.map(np.multiply, v.dy, v.x))


class OnlyFunction(fn.Activation):
    def function(self, z):
        return 1 / (1 + np.exp(-z))


class OnlyRowFunction(fn.Activation):
    def function(self, z):
        return np.exp(z - fn.row_max(z)) / fn.row_sum(np.exp(z - fn.row_max(z)))


class Unrectified(ReLU):
    """The slope that it inherits is another function's."""

    function = OnlyFunction.function


class OnlyValue(CrossEntropy):
    """So are this one's gradient and its form for logits."""

    def value(self, o, t):
        return 0.5 * (o - t) ** 2


class OnlyForward(fn.Dense):
    def forward(self, plan, v):
        super().forward(plan, v)
        v.y = plan.map(lambda z: 1 / (1 + np.exp(-z)), v.y)


class OverDerived(OnlyForward):
    """Its hand-written backward pass calls a derived one."""

    def forward(self, plan, v):
        super().forward(plan, v)
        v.y = plan.map(lambda y: 2 * y - 1, v.y)

    def backward(self, plan, v):
        v.dy = plan.map(lambda dy: 2 * dy, v.dy)
        super().backward(plan, v)


class TanhOfHalf(fn.Activation):
    def function(self, z):
        return np.tanh(z / 2)


class Halving(fn.Schedule):
    def __call__(self, t):
        return 0.5**t


class Flat(fn.Initializer):
    def draw(self, random, shape, fans):
        return np.full(shape, 0.25)


class ThirdEpoch(fn.StoppingRule):
    def reason(self, progress):
        return "three is enough" if len(progress.history) == 3 else None


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ({"layers.0.activation": HalfTanh()}, {}),
        ({"layers.0.activation": "half_tanh"}, {}),
        ({"loss": Surprise()}, {}),
        ({"optimizer": HeavyBall(0.5, 0.2)}, {"optimizer.momentum": 0.8}),
        (
            {"optimizer": HeavyBall(fn.Cosine(0.5))},
            {"optimizer": fn.SGD(fn.Cosine(0.5), 0.9)},
        ),
        ({"layers.0": Logistic(5)}, {}),
        ({"layers.0.activation": OnlyFunction()}, {}),
        ({"layers.0.activation": Unrectified()}, {}),
        ({"layers.1.activation": OnlyRowFunction(), "loss": "cross_entropy"}, {}),
        ({"loss": OnlyValue()}, {"loss": "quadratic"}),
        ({"layers.0": OnlyForward(5)}, {}),
        ({"layers.0": OverDerived(5)}, {"layers.0.activation": TanhOfHalf()}),
        ({"learning_rate": Halving()}, {"learning_rate": fn.StepDecay(0.5, 0.5, 1)}),
        ({"init": Flat()}, {"init": fn.Gaussian(0, mean=0.25)}),
        ({"stop": ThirdEpoch(), "epochs": 9}, {}),
    ],
    ids=str,
)
def test_own_pieces_train_like_their_built_in_twins_and_are_saved(own, built_in, tmp_path):
    model = fn.train(RECIPE.with_settings(own), X, Y)
    twin = fn.train(RECIPE.with_settings(built_in), X, Y)
    np.testing.assert_allclose(samples.flat(model.weights), samples.flat(twin.weights), atol=1e-12)

    model.save(tmp_path / "model")
    loaded = fn.load(tmp_path / "model")
    assert loaded.recipe == model.recipe == fn.Recipe.from_toml(model.recipe.to_toml())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_layer_with_a_parameter_of_its_own():
    recipe = replace(RECIPE, layers=[Gain(), RECIPE.layers[0], Gain(), fn.Output()], max_norm=0.3)
    assert fn.check_gradients(recipe, X, Y)
    (gains,), *_ = fn.train(recipe, X, Y).weights
    assert gains.shape == (7,)
    assert 0.25 < np.abs(gains).max() <= 0.3 + 1e-12


def test_loading_a_piece_that_is_not_defined_says_so(tmp_path, monkeypatch):
    fn.train(replace(RECIPE, loss=Surprise()), X, Y).save(tmp_path / "model")
    monkeypatch.delitem(settings._registry, "surprise")
    with pytest.raises(fn.InputError, match=r"'Surprise'.* define or import its class first"):
        fn.load(tmp_path / "model")


def test_a_class_may_be_defined_again_as_in_a_notebook():
    for factor in (2, 3):

        class Scaled(fn.Activation):
            by: float = factor

            def function(self, z):
                return self.by * z

            def slope(self, z, y):
                return self.by

        result = fn.Dense(1, "scaled").run([1], ([[1]], [0]), executor="compiled")
        assert result.outputs.item() == factor


def test_an_activation_given_by_name_travels_to_a_worker_with_its_class():
    assert b"HalfTanh" in pickle.dumps(fn.Dense(3, "half_tanh"))


def test_a_class_that_comes_back_from_a_worker_keeps_its_name():
    cloudpickle = pytest.importorskip("cloudpickle")

    class Travelled(fn.Activation):
        def function(self, z):
            return z

    cloudpickle.loads(cloudpickle.dumps(Travelled()))
    assert fn.Dense(3, "travelled").activation == Travelled()


def test_a_subclass_may_change_a_default_without_annotating_it():
    class Squashed(fn.Dense):
        activation = "tanh"

    assert Squashed(3).activation == "tanh"


def test_a_class_may_not_take_a_built_in_name_or_write_an_init():
    with pytest.raises(fn.InputError, match="its own Noise: give yours another name"):

        class Noise(fn.Layer): ...

    with pytest.raises(fn.InputError, match="declare each of its settings"):

        class Custom(fn.Activation):
            def __init__(self, scale): ...


def test_a_formula_may_not_branch():
    class Branching(HalfTanh):
        def function(self, z):
            return z if z > 0 else 0

    with pytest.raises(TypeError, match=r"np\.where"):
        fn.train(RECIPE.with_settings({"layers.0.activation": Branching()}), X, Y)


def test_an_augmentation_changes_the_training_rows():
    class Negate(fn.Augmentation):
        def apply(self, plan, x):
            return plan.map(np.negative, x)

    samples.assert_same_bits(
        fn.train(replace(RECIPE, augment=Negate()), X, Y), fn.train(RECIPE, -X, Y)
    )


def test_a_hand_written_slope_overrides_in_a_layer_that_is_derived():
    class StraightThrough(fn.Activation):
        def function(self, z):
            return np.sign(z)

        def slope(self, z, y):
            return 1

    options = {"weights": (np.ones(7), np.zeros(7)), "gradient": X[3:6]}
    ours, plain = (fn.LayerNorm(f).run(X[:3], **options) for f in (StraightThrough(), "linear"))
    np.testing.assert_allclose(ours.input_gradients, plain.input_gradients)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, calls: random.normal(),
        lambda random, calls: random.integers(2),
        lambda random, calls: next(calls),
    ],
)
def test_a_formula_that_changes_from_call_to_call_is_refused(draw):
    sources = np.random.default_rng(0), itertools.count()

    class Noisy(fn.Activation):
        def function(self, z):
            return z + draw(*sources)

    with pytest.raises(fn.InputError, match=r"plan\.uniform"):
        fn.train(RECIPE.with_settings({"layers.0.activation": Noisy()}), X, Y)


@pytest.mark.parametrize("size", [None, 7])
def test_a_draw_outside_a_formula_is_refused_too(size):
    random = np.random.default_rng(0)

    class Jittered(fn.Layer):
        def forward(self, plan, v):
            v.y = plan.map(np.add, v.x, random.normal(size=size))

    with pytest.raises(fn.InputError, match=r"Jittered.* plan\.uniform"):
        fn.train(replace(RECIPE, layers=[Jittered(), fn.Output()]), X, Y)


@pytest.mark.parametrize(
    "eager", [lambda v: 2 * v.x, lambda v: v.y[:, [0, 2]], lambda v: v.y - v.W.mean()]
)
def test_numpy_on_the_way_into_the_plan_is_refused(eager):
    class Hasty(fn.Dense):
        def forward(self, plan, v):
            super().forward(plan, v)
            v.y = plan.map(lambda y, row: y + row, v.y, eager(v)[:, 0, None])

    with pytest.raises(fn.InputError, match="outside the plan"):
        fn.train(replace(RECIPE, layers=[Hasty(3), fn.Output()]), X, Y)


def test_a_missing_gradient_is_named():
    class Forgetful(Gain):
        def backward(self, plan, v):
            v.dx = v.dy

    with pytest.raises(fn.InputError, match=r"Forgetful\(\) must set v.dg"):
        fn.train(replace(RECIPE, layers=[Forgetful(), fn.Output()]), X, Y)


def test_numpy_outside_the_plan_is_refused_and_not_taken_for_a_constant():
    class Eager(fn.Dense):
        def forward(self, plan, v):
            super().forward(plan, v)
            v.y = np.tanh(v.y)

    with pytest.raises(fn.InputError, match=r"must set v\.y to the result of an operation"):
        fn.train(replace(RECIPE, layers=[Eager(3), fn.Output()]), X, Y)
    with pytest.raises(fn.InputError, match=r"must set v\.y to the result of an operation"):
        Eager(1).run([1], ([[1]], [0]))


def test_the_gradient_check_passes_a_recipe_with_everything():
    layers = [fn.Conv2D(3, 3, "relu", padding=1), fn.MaxPool(), fn.Dropout(0.3), fn.AvgPool()]
    layers += [fn.Dense(4, "gelu"), fn.Output()]
    recipe = fn.Recipe(
        layers, l1=0.01, l2=0.1, label_smoothing=0.1, augment=[fn.Shift()], class_weight="balanced"
    )
    check = fn.check_gradients(recipe, *samples.classes(shape=(8, 8)))
    assert check
    assert check.wrong_layer is None
    assert list(check.errors) == ["0.W", "0.b", "4.W", "4.b", "5.W", "5.b"]


class WrongSlope(HalfTanh):
    def slope(self, z, y):
        return 1.001 * y * (1 - y)


class WrongInputGradient(fn.Dense):
    def backward(self, plan, v):
        super().backward(plan, v)
        v.dx = plan.map(np.negative, v.dx)


class WrongBiasGradient(fn.Dense):
    def backward(self, plan, v):
        super().backward(plan, v)
        v.db = plan.map(np.negative, v.db)


class WrongPool(fn.Layer):
    def forward(self, plan, v):
        v.y = plan.map(np.tanh, v.x)

    def backward(self, plan, v):
        v.dx = v.dy


@pytest.mark.parametrize("place", [1, 2])
@pytest.mark.parametrize(
    "wrong",
    [fn.Dense(3, WrongSlope()), WrongInputGradient(3), WrongBiasGradient(3), WrongPool()],
    ids=str,
)
def test_the_gradient_check_names_the_wrong_layer(wrong, place):
    layers = [fn.Dense(3, "tanh")] * 3
    layers[place] = wrong
    check = fn.check_gradients(replace(RECIPE, layers=layers), X, Y, executor="numpy")
    assert not check
    assert check.wrong_layer == place
    assert f"layer {place}, {wrong}" in str(check)


def test_the_gradient_check_names_a_wrong_layer_inside_a_block():
    block = fn.Residual([fn.BatchNorm(), fn.Residual([fn.Dense(3), WrongPool()])])
    check = fn.check_gradients(replace(RECIPE, layers=[fn.Dense(3), block, fn.Output()]), X, Y)
    assert check.wrong_layer == 1
    assert "layer 1.layers.1.layers.1, WrongPool()" in str(check)


def test_the_gradient_check_names_a_wrong_loss():
    class Backwards(Surprise):
        def gradient(self, o, t):
            return t / o

    check = fn.check_gradients(replace(RECIPE, loss=Backwards()), X, Y)
    assert not check
    assert check.wrong_layer is None
    assert "the loss" in str(check)
