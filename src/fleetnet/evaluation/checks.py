"""Gives notice of reasons not to believe a score: leaks, repeated rows, and data that drifts."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from fleetnet.data.copies import count_repeated
from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.gaps import column_means
from fleetnet.evaluation.estimates import Assessment
from fleetnet.evaluation.predictions import Predictions
from fleetnet.evaluation.statistics import wilson
from fleetnet.model.leaks import check_for_target_copies
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.scoring import Score
from fleetnet.notices import muted, notify

_MANY_REPEATS = 0.05
_DRIFT, _BIASED_DRIFT = 2.0, 1.4
"""The test error over the validation error that shows drift: alone, and with one-sided errors."""


def check_for_repeats(model: Model, training: Dataset, held: Dataset) -> None:
    """For held-out rows that no split has kept apart from their copies."""

    def encoded(data: Dataset) -> Dataset:
        with muted():
            return replace(data, X=model.inputs.matrix(data.X), y=model.task.encode(data.y))

    ours = encoded(training)
    theirs = ours.subset(held.rows) if held.is_part_of(training) else encoded(held)
    if ours.y.shape[1:] == theirs.y.shape[1:] and (count := count_repeated(ours, theirs)):
        message = f"{count:,} of the {held} repeat training rows"
        if count >= _MANY_REPEATS * held.count:
            notify("leak", f"{message}, which flatters the score.")
        else:
            notify("repeated", f"{message}.")


def check_for_drift(model: Model, rows: Dataset, test: Assessment) -> None:
    """For test rows that are later than the others, or came from elsewhere."""
    if (valid := model_validation(model)) is None:
        return
    p, usual = test.predictions.central, valid.error
    p = replace(p, task=replace(p.task, threshold=None))  # validation knew no threshold
    if model.exposure is not None:  # and it scored rates
        rates = model.exposure.rates(rows.compact())
        exposures = model.exposure.matrix(rates.X)
        exposures = np.where(exposures > 0, exposures, 1)  # such a row has no weight
        p = Predictions(p.task, p.targets / exposures, p.outputs / exposures, rates.weights)
    error = p.task.error(float(np.average(p.row_errors, weights=p.weights)))
    if p.task.name == "regression":
        bias = column_means(p.outputs - p.targets, p.weights)
        is_biased = np.nanmean(bias**2) > error**2 / 4
        drifts = error > usual * (_BIASED_DRIFT if is_biased else _DRIFT)
        drifts &= error > 0.05 * float(np.nanstd(p.targets))
        side = f", and the predictions are too {'high' if np.nansum(bias) > 0 else 'low'}" * bool(
            is_biased
        )
        figures = f"{error:.3g} on the test rows but {usual:.3g} on validation rows{side}"
    else:
        drifts = wilson(error, len(p))[0] > max(_BIASED_DRIFT * usual, usual + 0.03)
        figures = f"{error:.1%} on the test rows but {usual:.1%} on validation rows"
    if drifts:
        notify("drift", f"The data drifts: the error is {figures}.")


def model_validation(model: Model) -> Score | None:
    """The mean of `member_validation` by the members' weights.

    Unlike losses cannot be averaged, so the loss is that of the members that share the first's.
    """
    scored = [(member, score) for member in model.members if (score := member_validation(member))]
    if not scored:
        return None
    alike = [(m, score) for m, score in scored if m.recipe.loss == scored[0][0].recipe.loss]
    return Score(
        fmean([score.loss for _, score in alike], [member.weight for member, _ in alike]),
        fmean([score.error for _, score in scored], [member.weight for member, _ in scored]),
    )


def member_validation(member: Member) -> Score | None:
    """The mean score of its networks on their validation rows, at the epochs that they kept."""
    kept = [
        (history.valid_loss[epoch], history.valid_error[epoch])
        for history in member.histories
        if history.valid_loss
        for epoch in [history.best_epoch - 1 if member.recipe.early_stopping else -1]
    ]
    return Score(*np.mean(kept, axis=0).tolist()) if kept else None


def check_result(
    model: Model, parts: Parts[Dataset], test: Assessment | None, ties_copies: bool = True
) -> None:
    """All the checks that suit these parts. `ties_copies` says whether their split did."""
    training = parts.train
    check_for_target_copies(
        model.inputs, model.task, training.converted(is_table=bool(model.encoder))
    )
    if parts.test is None or test is None:
        return
    is_from_elsewhere = not parts.test.is_part_of(training)
    if is_from_elsewhere or (
        training.time is None and (training.groups is not None or not ties_copies)
    ):
        check_for_repeats(model, training, parts.test)
    if is_from_elsewhere or training.time is not None:
        check_for_drift(model, parts.test, test)
