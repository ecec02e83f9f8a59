"""Decides which rows train, which choose among models, and which are kept for the test."""

from numbers import Real
from typing import Any, NamedTuple

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.folds import divide
from fleetnet.studies.study import Division, Sample, Study
from fleetnet.training.inputs import require_names

_VALIDATION_SHARE = 0.2


class Holdout(NamedTuple):
    divisions: list[Division]
    """The folds, or the one division into training and validation rows."""
    final: Division
    """The rows of the model that meets the test, and that test if there is one."""
    scored_on: str

    @property
    def valid_rows(self) -> Array | None:
        return _row_numbers(self.divisions[0]) if len(self.divisions) == 1 else None

    @property
    def test_rows(self) -> Array | None:
        return _row_numbers(self.final)


def _row_numbers(division: Division) -> Array | None:
    return None if isinstance(division.held, Sample) else division.held


def hold_out(study: Study, valid: Any, test: Any, folds: Any) -> Holdout:
    if valid is not None and folds is not None:
        raise InputError("Give valid or folds, not both.")
    if folds is None and (valid is None or (isinstance(valid, Real) and not valid)):
        valid = _VALIDATION_SHARE
    shares = (float(given) if isinstance(given, Real) else 0 for given in (valid, test))
    parts = study.splitter.parts(study.rows, *shares)
    final = Division(parts.train, _held(study, test, parts.test, "test"), "tests")
    if folds is not None:
        divisions, scored_on = divide(study, parts.train, folds)
        return Holdout(divisions, final, scored_on)
    held = _held(study, valid, parts.valid, "valid")
    assert held is not None
    count = len(held.y if isinstance(held, Sample) else held)
    division = Division(parts.train, held, "validates")
    return Holdout([division], final, f"{count:,} validation rows")


def _held(study: Study, given: Any, rows: Array | None, name: str) -> Array | Sample | None:
    if given is None or isinstance(given, Real):
        return rows
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError(f"{name} must be a pair (X, y), or a share of the rows such as 0.2.")
    require_names(given[0], study.names, f"the {name} X")
    return Sample.of(study.is_table, *given)
