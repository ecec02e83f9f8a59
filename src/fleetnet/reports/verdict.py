"""Reads a run's curves, and says plainly whether it trained too little or too much."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fleetnet.evaluation.estimates import Estimate
from fleetnet.methods.layers import Dropout
from fleetnet.methods.losses import Quantile
from fleetnet.methods.residual import flattened
from fleetnet.methods.schedules import Cosine
from fleetnet.model.history import History
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.notices import Notice

_RISE = 0.1
"""How far the validation loss may end above its lowest, as a share of that."""
_FALL = 0.03
"""How far it may still fall over the last fifth of the epochs."""
_GAP = 0.1
"""How far the validation error may exceed the training error, as a share of a constant's error."""
_NEGLIGIBLE = 0.01
"""A change under this share of an untrained loss is none, however low the loss has come."""
_OUTDONE = 1.1
"""How many times a linear model's loss the model's may be."""
_LOSSES = {"pinball": "pinball loss", "log_loss": "log loss", "rmse": "RMSE", "mae": "MAE"}

Estimates: TypeAlias = Mapping[str, Estimate]
Kind: TypeAlias = Literal[
    "fine",
    "still improving",
    "short of rows",
    "not judged",
    "under-trained",
    "over-trained",
    "no better than a constant",
    "outdone",
    "suspect",
    "drifting",
]


class Verdict(NamedTuple):
    kind: Kind
    reason: str
    advice: str

    @property
    def tone(self) -> Literal["good", "neutral", "bad"]:
        if self.kind in ("fine", "still improving"):
            return "good"
        return "neutral" if self.kind in ("short of rows", "not judged") else "bad"


_USELESS = Verdict(
    "no better than a constant",
    "It has learnt nothing that holds for held-out rows.",
    "The inputs may say nothing about the target. If they should, try more rows, another "
    "learning rate, more epochs, or standardised inputs.",
)


def verdict_on(
    models: Sequence[Model], estimates: Estimates, linear: Estimates | None = None
) -> Verdict:
    """On one model, or on each fold's. `linear` is a linear model's scores on the same rows."""
    if len(models[0].members) > 1 or models[0].portfolio_recipe is not None:
        found = _on_members(models[0], estimates)
    else:
        histories = models[0].histories if len(models) == 1 else [m.history for m in models]
        found = verdict(models[0].members[0].recipe, histories, estimates)
    name = next((name for name in _LOSSES if name in estimates and name in (linear or {})), None)
    if not (linear and name) or found.kind == "no better than a constant":
        return found
    ours, theirs = estimates[name], linear[name]
    if ours.value > _OUTDONE * theirs.value and found.tone != "bad":
        reason = (
            f"A linear model does better on these rows: its {_LOSSES[name]} is "
            f"{ours.format(theirs.value)}, against {ours.format(ours.value)}."
        )
        if found.kind == "still improving":
            return Verdict("under-trained", f"{found.reason} {reason}", "Try more epochs.")
        advice = "Try a smaller network, or a linear one: a recipe whose only layer is Output()."
        return Verdict("outdone", reason, advice)
    if ours.value >= theirs.value:
        return found._replace(reason=f"{found.reason} A linear model does as well on these rows.")
    return found


def verdict(recipe: Recipe, histories: Sequence[History], estimates: Estimates) -> Verdict:
    """The commonest verdict on the networks or folds. `estimates` are from held-out rows."""
    verdicts = [_judge(recipe, history, estimates) for history in histories]
    kind, count = Counter(v.kind for v in verdicts).most_common(1)[0]
    found = next(v for v in verdicts if v.kind == kind)
    if count == len(verdicts):
        return found
    return found._replace(
        reason=f"{found.reason} The verdict holds for {count} of {len(verdicts)} networks."
    )


def _on_members(model: Model, estimates: Estimates) -> Verdict:
    """One member's curves say little of a blend, whose members make up for each other's faults."""
    if _is_useless(model.members[0].recipe, estimates):
        return _USELESS
    if model.portfolio_recipe is not None:
        return Verdict(
            "fine",
            "Unlike networks were tried, and it keeps those that best predicted rows that they "
            "had not trained on.",
            "To do better, give it more time, more rows, or columns that say more.",
        )
    verdicts = [verdict(member.recipe, member.histories, estimates) for member in model.members]
    shares: dict[Kind, float] = defaultdict(float)
    for found, member in zip(verdicts, model.members, strict=True):
        shares[found.kind] += member.weight
    number = max(range(len(verdicts)), key=lambda x: shares[verdicts[x].kind])
    found = verdicts[number]
    return found._replace(
        reason=f"Members with {shares[found.kind]:.0%} of the weight get this verdict. "
        f"In member {number + 1}: {found.reason}"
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


def _judge(recipe: Recipe, history: History, estimates: Estimates) -> Verdict:
    if history.valid_loss and (reason := _rise(recipe, history, estimates)):
        return Verdict("over-trained", reason, _remedies(recipe, history))
    if _is_useless(recipe, estimates):
        return _USELESS
    if not history.valid_loss:
        return Verdict(
            "not judged",
            "No validation rows were scored during training, so over-training would not show.",
            "Give validation rows, or add early stopping, which holds some out.",
        )
    if reason := _fall(recipe, history, estimates):
        # A rate that falls to zero lowers the loss up to the last epoch, however many there are.
        if isinstance(getattr(recipe.optimizer, "learning_rate", None), Cosine):
            return Verdict("still improving", reason, "A longer run would probably do better.")
        return Verdict("under-trained", reason, "Try more epochs, a higher rate, or more units.")
    if reason := _gap(recipe, history, estimates):
        if recipe.early_stopping or recipe.augment:  # over-training is already held back
            advice = "More rows would help most, and stronger regularisation may help a little."
            return Verdict("short of rows", reason, advice)
        return Verdict("over-trained", reason, _remedies(recipe, history))
    return Verdict(
        "fine",
        "The validation loss has levelled off, and the kept weights are near its lowest.",
        "More epochs alone would gain little. To do better, sweep the width and the "
        "regularisation, or find more rows.",
    )


def _is_useless(recipe: Recipe, estimates: Estimates) -> bool:
    # Class weights and quantiles bias the answers on purpose, and may lose to a constant's loss.
    ranks = "roc_auc" in estimates and estimates["roc_auc"].value > 0.6
    names = ["pinball"] if isinstance(recipe.loss, Quantile) else _LOSSES
    losses = [estimates[name] for name in names if name in estimates and not ranks]
    return bool(losses) and all(loss.value >= 0.99 * loss.baseline for loss in losses)


def _kept(recipe: Recipe, history: History) -> int:
    return history.best_epoch - 1 if recipe.early_stopping else -1


def _rise(recipe: Recipe, history: History, estimates: Estimates) -> str:
    kept, losses, errors = _kept(recipe, history), history.valid_loss, history.valid_error
    lowest = int(np.argmin(losses))
    if losses[kept] - losses[lowest] > _margin(history, _RISE, estimates):
        reason = (
            f"The validation loss was lowest in epoch {lowest + 1}, at {losses[lowest]:.3g}, and "
            f"then rose to {losses[kept]:.3g}."
        )
        if recipe.task != "regression" and errors[kept] <= errors[lowest]:
            reason += " The error did not rise, so the harm is overconfident probabilities."
        return reason
    return ""


def _gap(recipe: Recipe, history: History, estimates: Estimates) -> str:
    kept = _kept(recipe, history)
    seen, unseen = history.train_error[kept], history.valid_error[kept]
    if unseen > 2 * seen and unseen - seen > _GAP * _constant_error(estimates):
        style = ".3g" if recipe.task == "regression" else ".1%"
        return (
            f"The error is {seen:{style}} on training rows but {unseen:{style}} on validation rows."
        )
    return ""


def _fall(recipe: Recipe, history: History, estimates: Estimates) -> str:
    losses, count = history.valid_loss, len(history)
    if count != recipe.epochs:
        return ""
    if count == 1:
        return "It trained for one epoch only."
    stretches = [(max(1, count // 5), _FALL)]
    # A decaying rate flattens any curve, so a longer fall counts too if nothing is overfitted yet.
    if losses[-1] - history.train_loss[-1] < _margin(history, _RISE, estimates):
        stretches.append((count // 2, 3 * _FALL))
    for epochs, share in stretches:
        before, after = min(losses[:-epochs]), min(losses[-epochs:])
        if before - after > _margin(history, share, estimates):
            return (
                f"The validation loss was still falling, from {before:.3g} to {after:.3g} after "
                f"epoch {count - epochs}, when training reached its limit of {count}."
            )
    return ""


def _margin(history: History, share: float, estimates: Estimates) -> float:
    losses = history.valid_loss
    size = min(losses) if min(losses) > 0 else float(np.ptp(losses))  # Poisson's may be negative
    # With many rows, most of the loss is gone early in the first epoch.
    constant = estimates["log_loss"].baseline if "log_loss" in estimates else 0
    return max(share * size, _NEGLIGIBLE * max(abs(history.train_loss[0]), constant))


def _constant_error(estimates: Estimates) -> float:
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
