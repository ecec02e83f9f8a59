"""`write_report`: one page that says how well a run, a cross-validation or a sweep did, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fleetnet import plots
from fleetnet.data.dataset import Dataset, PartName, Parts
from fleetnet.engine import Array
from fleetnet.evaluation.assessment import assess
from fleetnet.evaluation.checks import check_result
from fleetnet.evaluation.estimates import Assessment
from fleetnet.files import PathLike, write_atomically
from fleetnet.model.model import Model, as_model
from fleetnet.notices import Notice, collecting, muted
from fleetnet.plots.canvas import metric_name
from fleetnet.reports import sections
from fleetnet.reports.held_out import Judged, held_out, out_of_fold
from fleetnet.reports.linear import linear_estimates
from fleetnet.reports.members import epochs
from fleetnet.reports.page import Page, Plot, Section, TableFigure
from fleetnet.reports.trials import trials
from fleetnet.reports.verdict import overruled, verdict_on
from fleetnet.studies.results import CrossValidation, Sweep

_ENOUGH_ROWS = 50
"""On fewer, chance decides between the model and a linear one."""
_GIVE_TEST = "Give test rows for one to quote."
_ALL_TESTED = (
    "Every trial was scored on the test rows. The winner was chosen without them; "
    "choose by their scores, and they are test rows no longer."
)


def write_report(
    result: Any,
    path: PathLike,
    *,
    train: Any = None,
    valid: Any = None,
    test: Any = None,
    assessment: Assessment | None = None,
    rows: Any = None,
    title: str = "",
    facts: Mapping[str, Any] | None = None,
    notices: Sequence[Notice] | None = None,
) -> None:
    """Writes a self-contained HTML page.

    Args:
        result: A model, a fitted estimator, or what `cross_validate` or `sweep` returned.
        path: The file to write.
        train: The `(X, y)` that it was given. A constant and a linear model learn from them, and a
            study finds its held-out rows in them, for pictures and columns.
        valid: `(X, y)` to judge a model on, if there is no `test`; or those that a sweep was given.
        test: `(X, y)` that nothing was fitted or chosen on.
        assessment: What `assess` made of a model's judged rows, for another metric or interval.
        rows: The numbers by which to list mistakes, one for each row of the pair that holds the
            judged rows: `test`, or else `valid`, or else `train`.
        title: The data's name.
        facts: Names and values to add under the title.
        notices: What to list about the data. By default, any leak or drift that it shows.
    """
    given: dict[PartName, Any] = {"train": train, "valid": valid, "test": test}
    train, valid, test = (x if x is None else Dataset.of_pair(x, name) for name, x in given.items())
    with muted():
        if isinstance(result, CrossValidation):
            page = _cross_validation(result, train, rows)
        elif isinstance(result, Sweep):
            page = _sweep(result, train, valid, test, rows)
        else:
            page = _run(as_model(result), train, valid, test, assessment, rows)
    if notices is None:
        with collecting() as notices:
            if train is not None and not isinstance(result, CrossValidation | Sweep):
                _check(as_model(result), Parts(train, valid, test))
    facts, judged = {**page.facts, **(facts or {})}, overruled(page.verdict, notices)
    page = replace(page, facts=facts, verdict=judged, notices=notices)
    write_atomically(path, page.html(title))


def _check(model: Model, parts: Parts[Dataset]) -> None:
    with muted():
        test = None if parts.test is None else assess(model, parts.test)
    check_result(model, parts, test)


def _run(
    model: Model, train: Any, valid: Any, test: Any, found: Assessment | None, rows: Any
) -> Page:
    part, given = ("validation", valid) if test is None else ("test", test)
    if found is None and given is not None:
        found = assess(model, given, train_y=train)
    judged = Judged.given(given, rows)
    warning = ""
    if found is None:
        warning = f"No rows were held out, so there is no score. {_GIVE_TEST}"
    elif given is None:
        part = "held-out"
    elif test is None:
        warning = (
            f"If these rows chose the epoch or the settings, the score is flattered. {_GIVE_TEST}"
        )
    estimates = {} if found is None else found.estimates
    linear = linear_estimates(model, train, given, found)
    return Page(
        "Training run",
        list(estimates.values()),
        "" if found is None else f"on {len(found.predictions):,} {part} rows",
        verdict_on([model], estimates, linear if given and given.count >= _ENOUGH_ROWS else None),
        [
            *([] if found is None else held_out(f"The {part} rows", model, found, judged)),
            *sections.about(model, model),
        ],
        _facts(model) | {"Epochs": epochs(model.histories)},
        warning,
        linear,
    )


def _cross_validation(result: CrossValidation, train: Any, rows: Any) -> Page:
    model, estimates = result.models[0], result.estimates
    lines = [
        [
            number,
            f"{len(fold.train_rows):,}",
            f"{len(fold.rows):,}",
            epochs(fold.model.histories),
            result.headline.format(fold.assessment.headline.value),
        ]
        for number, fold in enumerate(result.folds, 1)
    ]
    header = ["Fold", "Trained on", "Scored on", "Epochs", metric_name(result.headline.metric)]
    caption = "The interval allows for the folds' overlapping training rows."
    scores = Plot("Scores", partial(plots.fold_scores, result), caption, height=3)
    return Page(
        "Cross-validation",
        list(estimates.values()),
        f"over {result.scored_on}",
        verdict_on(result.models, estimates),
        [
            Section("Folds", [scores, TableFigure("By fold", header, lines)]),
            *out_of_fold(
                "Each row, by the fold that held it out",
                result,
                Judged.within(train, result.rows, rows),
            ),
            *sections.about(model, result),
        ],
        _facts(model),
    )


def _sweep(sweep: Sweep, train: Any, valid: Any, test: Any, rows: Any) -> Page:
    best, model, chosen = sweep.best, sweep.best.fitted, sweep.best.validation
    assert model is not None and chosen is not None

    def judged(given: Dataset | None, held: Array | None) -> Judged:
        if held is None or (given is not None and train is None):
            return Judged.given(given, rows)
        return Judged.within(train, held, rows)

    if sweep.test is not None:
        scored_on = f"of the winner, on {len(sweep.test.predictions):,} test rows"
        details = held_out(
            "The winner on the test rows", model, sweep.test, judged(test, sweep.test_rows)
        )
        warning = _ALL_TESTED if sweep.tested_all else ""
    else:
        scored_on = f"of the winner, on {sweep.scored_on}"
        warning = f"These rows chose the winner, which flatters its score. {_GIVE_TEST}"
        if isinstance(chosen, CrossValidation):
            details = out_of_fold("The winner on its folds", chosen, judged(None, chosen.rows))
        else:
            details = held_out(
                "The winner on the validation rows", model, chosen, judged(valid, sweep.valid_rows)
            )
    # After folds, the winner's final fit had no validation rows.
    curves = chosen if isinstance(chosen, CrossValidation) else model
    return Page(
        "Sweep",
        list((sweep.test or chosen).estimates.values()),
        scored_on,
        verdict_on([model] if isinstance(curves, Model) else curves.models, chosen.estimates),
        [
            trials(sweep),
            *details,
            *sections.about(model, curves, "The winner's"),
        ],
        _target(model)
        | {"Trials": len(sweep.trials), "Chosen on": sweep.scored_on, "Winner": best.label},
        warning,
        linear_estimates(model, train, test, sweep.test),
    )


def _target(model: Model) -> dict[str, Any]:
    name = ", ".join(model.task.names or ()) or (model.encoder and model.encoder.schema.target)
    return {"Target": name} if name else {}


def _facts(model: Model) -> dict[str, Any]:
    classes = "" if model.classes is None else f", {len(model.classes):,} classes"
    networks = f" in {len(model.networks)} networks" * (len(model.networks) > 1)
    facts = {
        "Task": f"{model.task.name}{classes}",
        "Threshold": model.threshold and f"{model.threshold:.3g}",
        "Exposure": model.exposure and model.exposure.column,
        "Parameters": f"{model.parameter_count:,}{networks}",
    }
    return _target(model) | {name: fact for name, fact in facts.items() if fact}
