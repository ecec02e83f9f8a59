from io import BytesIO

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import calibration, metrics

import fleetnet as fn
from fleetnet import plots
from fleetnet.data.tasks import Classification, Regression
from fleetnet.evaluation.predictions import Predictions
from fleetnet.plots.canvas import plain
from fleetnet.plots.classes import confusion_counts

RANDOM = np.random.default_rng(0)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def guesses(classes, rows=300, weights=None):
    truth = RANDOM.integers(len(classes), size=(rows, 1))
    outputs = RANDOM.dirichlet(np.ones(len(classes)), rows)
    return Predictions(Classification(len(classes), np.array(classes)), truth, outputs, weights)


def labelled(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def test_the_confusion_matrix_is_scikit_learns(ax):
    p = guesses(["a", "b", "c"])
    assert plots.confusion_matrix(p, ax=ax) is ax
    shown = {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}
    assert shown == dict(np.ndenumerate(metrics.confusion_matrix(p.y, p.predicted)))


def test_confusions_count_by_weight():
    p = guesses(["a", "b", "c"], weights=RANDOM.random(300))
    wanted = metrics.confusion_matrix(p.y, p.predicted, sample_weight=p.weights)
    np.testing.assert_allclose(confusion_counts(p), wanted)


def test_a_hundred_classes_get_only_as_many_names_as_fit(ax):
    plots.confusion_matrix(guesses(list(range(100))), ax=ax)
    assert not ax.texts
    assert len(ax.get_xticks()) <= 30
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, ax.get_yticks()))


def test_the_reliability_curve_is_scikit_learns(ax):
    p = guesses([0, 1])
    happened, claimed = calibration.calibration_curve(
        p.y, p.outputs[:, 1], n_bins=10, strategy="uniform"
    )
    curve = labelled(plots.reliability(p, ax=ax), "Observed")
    np.testing.assert_allclose(curve, np.c_[claimed, happened])


@pytest.mark.parametrize("text", ["$5 to $10", r"$\nonsense{$", r"\$a$ $b", "_x^y"])
def test_dollars_are_drawn_as_dollars(ax, text):
    plots.importance({text: [1.0]}, ax=ax)
    svg = BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert f">{text}</text>" in svg.getvalue().decode()


def test_long_names_keep_both_ends():
    assert plain("temperature at the north gate 12", 16) == "temperat…gate 12"


def test_residuals_keep_the_worst_of_very_many_rows(ax):
    true = RANDOM.normal(size=(100_000, 1))
    predicted = true.copy()
    predicted[77] -= 9
    points = plots.residuals(Predictions(Regression(1), true, predicted), ax=ax).lines[0]
    assert len(points.get_ydata()) < 6000
    assert max(points.get_ydata()) == pytest.approx(9)


def test_hinton_squares_have_the_weights_areas_signs_and_places(ax):
    white, black = plots.hinton([[4.0, -1.0], [0.0, 2.0]], ax=ax).collections

    def squares(collection):
        boxes = [path.get_extents() for path in collection.get_paths()]
        return [(*box.get_points().mean(axis=0), box.width * box.height) for box in boxes]

    unit = squares(black)[0][2]
    np.testing.assert_allclose(squares(white), [(0, 0, 4 * unit), (1, 1, 2 * unit)])
    np.testing.assert_allclose(squares(black), [(0, 1, unit)])
    assert white.get_facecolor().tolist() == [[1, 1, 1, 1]]


def test_a_large_matrix_shows_its_strongest_units_and_says_so(ax):
    W = RANDOM.normal(size=(784, 800))
    W[:, 555] *= 3
    plots.hinton(W, ax=ax)
    assert "555" in [label.get_text() for label in ax.get_yticklabels()]
    assert ax.get_ylabel() == "Units: strongest 24 of 800"


def test_mistakes_start_with_the_surest(ax):
    outputs = np.array([[0.9, 0.1], [0.4, 0.6], [0.99, 0.01]])
    p = Predictions(Classification(2, np.array(["a", "b"])), np.array([[0], [0], [1]]), outputs)
    images = np.arange(3.0)[:, None, None] * np.ones((4, 4))
    plots.mistakes(p, images, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["b → a", "a → b"]
    assert ax.images[0].get_array()[0, [0, 30]].tolist() == [1, 0]


@pytest.fixture(scope="module")
def model():
    X, y = RANDOM.random((30, 4, 6)), np.arange(30) % 3
    recipe = fn.Recipe([fn.Dense(1), fn.Output()], epochs=5)
    return fn.train(recipe, X, y, valid=(X[:9], y[:9]), executor="numpy")


def test_weight_images_are_the_weights_around_a_middle_of_zero(ax, model):
    W = model.weights[0][0].reshape(4, 6)
    drawn = plots.weight_images(model, ax=ax).images[0].get_array()[::4, ::4]
    np.testing.assert_allclose(drawn, 0.5 + 0.5 * W / abs(W).max(), atol=1e-6)


def test_curves_are_the_history_with_its_best_epoch(ax, model):
    train, valid, best = plots.training_curves(model, ax=ax).lines
    history = model.history
    assert list(train.get_ydata()) == history.train_loss
    assert list(valid.get_ydata()) == history.valid_loss
    assert best.get_xydata().tolist() == [
        [np.argmin(history.valid_loss) + 1, min(history.valid_loss)]
    ]


def test_without_axes_a_plot_makes_its_own(model):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = plots.training_curves(model, "error")
    assert ax is pyplot.gca()
    pyplot.close(ax.figure)


def test_the_wrong_kind_of_argument_is_explained(ax, model):
    with pytest.raises(fn.InputError, match="assess"):
        plots.confusion_matrix(model, ax=ax)
    with pytest.raises(fn.InputError, match="for regression, but the task is classification"):
        plots.residuals(guesses([0, 1]), ax=ax)
    with pytest.raises(fn.InputError, match="'loss' or 'error'"):
        plots.training_curves(model, "accuracy", ax=ax)
