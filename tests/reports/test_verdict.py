import numpy as np
import pytest

import fleetnet as fn
from fleetnet.evaluation.estimates import Estimate
from fleetnet.reports.verdict import verdict

T = np.arange(1, 31)
FALLING, LEVEL, TURNING = 2 / T**0.5, 0.3 + np.exp(-T / 2), 0.3 + np.exp(-T / 2) + 0.01 * T
LEARNT = {
    "accuracy": Estimate("accuracy", 0.9, 0.1, True),
    "log_loss": Estimate("log_loss", 0.3, 2.3, False),
}
RECIPE = fn.Recipe([fn.Output()], epochs=30, task="classification")
STOPPING = RECIPE.with_settings({"stop": fn.EarlyStopping(50)})
ANNEALED = RECIPE.with_settings({"optimizer": fn.Adam(fn.Cosine(0.01))})


def history(valid, train_error=0.08, valid_error=0.1):
    return fn.History(
        train_loss=list(0.9 * valid),
        train_error=[train_error] * 30,
        valid_loss=list(valid),
        valid_error=[valid_error] * 30,
        best_epoch=int(np.argmin(valid)) + 1,
    )


@pytest.mark.parametrize(
    ("recipe", "curves", "kind"),
    [
        (RECIPE, history(FALLING), "under-trained"),
        (RECIPE, history(LEVEL), "fine"),
        (RECIPE, history(LEVEL - 5), "fine"),
        (RECIPE, history(np.exp(-T / 2)), "fine"),
        (RECIPE, history(TURNING), "over-trained"),
        (STOPPING, history(TURNING), "fine"),
        (RECIPE, history(LEVEL, train_error=0, valid_error=0.2), "over-trained"),
        (RECIPE, history(LEVEL, train_error=0, valid_error=0.02), "fine"),
        (RECIPE, fn.History(train_loss=list(LEVEL)), "not judged"),
        (ANNEALED, history(FALLING), "still improving"),
        (STOPPING, history(LEVEL, train_error=0, valid_error=0.2), "short of rows"),
    ],
    ids=[
        "falling",
        "level",
        "negative",
        "solved",
        "turning",
        "restored",
        "gap",
        "small gap",
        "none",
        "annealed",
        "guarded gap",
    ],
)
def test_curves_get_their_verdict(recipe, curves, kind):
    assert verdict(recipe, [curves], LEARNT).kind == kind


def test_a_level_curve_is_not_fine_if_a_constant_does_as_well():
    useless = {"rmse": Estimate("rmse", 5.0, 5.0, False)}
    assert verdict(RECIPE, [history(LEVEL)], useless).kind == "no better than a constant"


def test_a_classifier_that_ranks_well_is_not_called_useless():
    weighted = {
        "log_loss": Estimate("log_loss", 0.3, 0.1, False),
        "roc_auc": Estimate("roc_auc", 0.95, 0.5, True),
    }
    assert verdict(RECIPE, [history(LEVEL)], weighted).kind == "fine"


def test_over_training_names_the_best_epoch_and_the_remedy():
    found = verdict(RECIPE, [history(TURNING)], LEARNT)
    assert "epoch 8" in found.reason  # where exp(-t / 2) / 2 = 0.01
    assert "early stopping" in found.advice


def test_several_networks_get_their_commonest_verdict():
    found = verdict(RECIPE, [history(LEVEL), history(FALLING), history(FALLING)], LEARNT)
    assert found.kind == "under-trained"
    assert "2 of 3" in found.reason


def test_a_fall_that_is_tiny_beside_a_constants_loss_is_no_under_training():
    digits = fn.History(  # four epochs on MNIST
        train_loss=[0.3206, 0.0785, 0.0438, 0.0257],
        train_error=[0.101, 0.025, 0.014, 0.008],
        valid_loss=[0.0640, 0.0427, 0.0315, 0.0275],
        valid_error=[0.0195, 0.0123, 0.0094, 0.0069],
        best_epoch=4,
    )
    assert verdict(RECIPE.with_settings({"epochs": 4}), [digits], LEARNT).kind == "fine"
