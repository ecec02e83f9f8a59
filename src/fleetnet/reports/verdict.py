"""Reads a run's curves, and says plainly whether it trained too little or too much."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fleetnet.evaluation.estimates import Estimate
from fleetnet.methods.layers import Dropout
from fleetnet.methods.losses import Quantile
from fleetnet.methods.residual import flattened
from fleetnet.model.history import History
from fleetnet.model.recipe import Recipe
from fleetnet.notices import Notice

_RISE = 0.1
"""How far the validation loss may end above its lowest, as a share of that."""
_FALL = 0.03
"""How far it may still fall over the last fifth of the epochs."""
_GAP = 0.1
"""How far the validation error may exceed the training error, as a share of a constant's error."""
_NEGLIGIBLE = 0.01
"""A change under this share of the first epoch's loss is none, however low the loss has come."""


class Verdict(NamedTuple):
    kind: Literal["under-trained", "over-trained", "fine", "not judged", "suspect", "drifting"]
    reason: str
    advice: str


def verdict(
    recipe: Recipe, histories: Sequence[History], estimates: Mapping[str, Estimate]
) -> Verdict:
    """The commonest verdict on the networks or folds. `estimates` are from held-out rows."""
    verdicts = [_judge(recipe, history, estimates) for history in histories]
    kind, count = Counter(v.kind for v in verdicts).most_common(1)[0]
    found = next(v for v in verdicts if v.kind == kind)
    if len(verdicts) == 1 or kind == "not judged":
        return found
    return found._replace(
        reason=f"{found.reason} The verdict holds for {count} of {len(verdicts)} networks."
    )


def overruled(found: Verdict, notices: Sequence[Notice]) -> Verdict:
    """Curves cannot show a leak or a drift, and either matters more than what they do show."""
    if leak := next((notice for notice in notices if notice.kind == "leak"), None):
        reason = f"The score may rest on a leak. {str(leak).rstrip('.')}."
        return Verdict("suspect", reason, "Remove the leak, and train again.")
    if drift := next((n for n in notices if n.kind == "drift" and n.column is None), None):
        advice = (
            "Expect errors like the test's or worse, and train again often, on the latest rows."
        )
        return Verdict("drifting", drift.message, advice)
    return found


def _judge(recipe: Recipe, history: History, estimates: Mapping[str, Estimate]) -> Verdict:
    if history.valid_loss and (reason := _rise(recipe, history)):
        return Verdict("over-trained", reason, _remedies(recipe, history))
    if _is_useless(recipe, estimates):
        return Verdict(
            "under-trained",
            "It predicts held-out rows no better than a constant does.",
            "Try another learning rate, more epochs, or standardised inputs. "
            "If none helps, the inputs may say nothing about the target.",
        )
    if not history.valid_loss:
        return Verdict(
            "not judged",
            "No validation rows were scored during training, so over-training would not show.",
            "Give validation rows, or add early stopping, which holds some out.",
        )
    if reason := _fall(recipe, history):
        return Verdict("under-trained", reason, "Try more epochs, a higher rate, or more units.")
    if reason := _gap(recipe, history, estimates):
        return Verdict("over-trained", reason, _remedies(recipe, history))
    return Verdict(
        "fine",
        "The validation loss stopped falling, and the weights that were kept are near its lowest.",
        "More epochs alone are unlikely to help. To do better, sweep the width and the "
        "regularisation, or find more rows.",
    )


def _is_useless(recipe: Recipe, estimates: Mapping[str, Estimate]) -> bool:
    # Quantiles and class weights bias the answers on purpose, and may lose to a constant's loss.
    ranks = "roc_auc" in estimates and estimates["roc_auc"].value > 0.6
    if ranks or isinstance(recipe.loss, Quantile):
        return False
    losses = [estimates[name] for name in ("log_loss", "rmse", "mae") if name in estimates]
    return bool(losses) and all(loss.value >= 0.99 * loss.baseline for loss in losses)


def _kept(recipe: Recipe, history: History) -> int:
    return history.best_epoch - 1 if recipe.early_stopping else -1


def _rise(recipe: Recipe, history: History) -> str:
    kept, losses, errors = _kept(recipe, history), history.valid_loss, history.valid_error
    lowest = int(np.argmin(losses))
    if losses[kept] - losses[lowest] > _margin(history, _RISE):
        reason = (
            f"The validation loss was lowest in epoch {lowest + 1}, at {losses[lowest]:.3g}, and "
            f"then rose to {losses[kept]:.3g}."
        )
        if recipe.task != "regression" and errors[kept] <= errors[lowest]:
            reason += " The error did not rise, so the harm is overconfident probabilities."
        return reason
    return ""


def _gap(recipe: Recipe, history: History, estimates: Mapping[str, Estimate]) -> str:
    kept = _kept(recipe, history)
    seen, unseen = history.train_error[kept], history.valid_error[kept]
    if unseen > 2 * seen and unseen - seen > _GAP * _constant_error(estimates):
        style = ".3g" if recipe.task == "regression" else ".1%"
        return (
            f"The error is {seen:{style}} on training rows but {unseen:{style}} on validation rows."
        )
    return ""


def _fall(recipe: Recipe, history: History) -> str:
    losses, count = history.valid_loss, len(history)
    if count != recipe.epochs:
        return ""
    if count == 1:
        return "It trained for one epoch only."
    stretches = [(max(1, count // 5), _FALL)]
    # A decaying rate flattens any curve, so a longer fall counts too if nothing is overfitted yet.
    if losses[-1] - history.train_loss[-1] < _margin(history, _RISE):
        stretches.append((count // 2, 3 * _FALL))
    for epochs, share in stretches:
        before, after = min(losses[:-epochs]), min(losses[-epochs:])
        if before - after > _margin(history, share):
            return (
                f"The validation loss was still falling, from {before:.3g} to {after:.3g} after "
                f"epoch {count - epochs}, when training reached its limit of {count}."
            )
    return ""


def _margin(history: History, share: float) -> float:
    losses = history.valid_loss
    size = min(losses) if min(losses) > 0 else float(np.ptp(losses))  # Poisson's may be negative
    return max(share * size, _NEGLIGIBLE * abs(history.train_loss[0]))


def _constant_error(estimates: Mapping[str, Estimate]) -> float:
    if "accuracy" in estimates:
        return 1 - estimates["accuracy"].baseline
    return estimates["rmse"].baseline if "rmse" in estimates else np.inf


def _remedies(recipe: Recipe, history: History) -> str:
    drops = any(isinstance(layer, Dropout) and layer.rate for layer in flattened(recipe.layers))
    remedies = [
        "more weight decay" if recipe.l2 else "weight decay",
        "more dropout" if drops else "dropout",
        "fewer units",
    ]
    if not recipe.early_stopping and history.best_epoch < len(history):
        remedies.insert(0, "early stopping")
    return f"Try {', '.join(remedies)}, or more rows."
