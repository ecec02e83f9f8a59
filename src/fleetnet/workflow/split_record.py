"""Remembers which rows a run held out, so that further work on its model tests on the same."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w
from pydantic import TypeAdapter

from fleetnet.data.arrays import fingerprint
from fleetnet.data.dataset import Dataset, Parts
from fleetnet.errors import InputError
from fleetnet.model.model import MODEL_FILE, Model, model_file
from fleetnet.notices import muted
from fleetnet.workflow.held_out import as_share
from fleetnet.workflow.loading import is_path
from fleetnet.workflow.options import SplitOptions
from fleetnet.workflow.run_folder import SPLIT

_PERHAPS_SEEN = "which the model's earlier training may have seen"
_SEEN = "which include those that it was trained on, and so flatter it"
_ROWS_SAMPLED = 100


@dataclass(frozen=True)
class SplitRecord:
    data: str = ""
    """A digest of the rows that the training rows were drawn from."""
    test_rows: str = ""
    """A digest of the rows that training never saw."""
    ties_copies: bool = True
    """Whether copies of a row stayed on one side. In format 1 they did not."""
    flags: SplitOptions = SplitOptions()  # noqa: RUF009
    refitted_on: tuple[str, ...] = ()
    """Digests of any other data that was held out at first, and then learnt from."""

    @classmethod
    def of(
        cls, model: Model, parts: Parts[Dataset], options: SplitOptions, ties_copies: bool
    ) -> Self:
        """Rows that were given in memory cannot be found again, so they are not recorded."""
        names = parts.train.names
        test, valid = (_as_text(given) for given in (options.test, options.valid))
        columns = names.group, names.time, names.weight
        flags = SplitOptions(*columns, test=test, valid=valid, split_seed=options.split_seed)
        unseen = _test_digest(parts) if parts.test and not parts.test.caveat else ""
        return cls(_data_digest(parts.train, model), unseen, ties_copies, flags)

    @classmethod
    def beside(cls, model: Any) -> Self:
        """That of a result of `autofit`, or of a model in the folder of its run."""
        if not is_path(model):
            return getattr(model, "split_record", cls())
        path = model_file(model).with_name(SPLIT)
        if model_file(model).name != MODEL_FILE or not path.exists():
            return cls()
        try:
            return TypeAdapter(cls).validate_python(
                {"ties_copies": False} | tomllib.loads(path.read_text(encoding="utf-8"))
            )
        except ValueError:
            raise InputError(f"{path} is damaged: delete it.") from None

    def after_refit(self, model: Model, parts: Parts[Dataset]) -> Self:
        digests = {_data_digest(part, model) for part in parts.by_name.values()} - {self.data}
        return replace(self, test_rows="", refitted_on=tuple(sorted(digests)))

    def to_toml(self) -> str:
        flags = {name: x for name, x in vars(self.flags).items() if x is not None}
        return tomli_w.dumps(vars(self) | {"flags": flags})

    def completed(self, options: SplitOptions) -> SplitOptions:
        """Each option that was not given is as it was when the model was trained."""
        return replace(
            self.flags, **{name: x for name, x in vars(options).items() if x is not None}
        )

    def with_caveats(self, parts: Parts[Dataset], model: Model) -> Parts[Dataset]:
        """Marks test rows that the model may have been trained on."""
        if parts.test is None:
            return parts
        if not parts.test.is_part_of(parts.train):
            return parts._replace(test=self.marked_if_seen(parts.test, model))
        is_same = self.test_rows == _test_digest(parts)
        return parts if is_same else parts._replace(test=replace(parts.test, caveat=_PERHAPS_SEEN))

    def marked_if_seen(self, data: Dataset, model: Model) -> Dataset:
        """Marks the very data that the model was trained from."""
        is_same = self.data and _data_digest(data, model) in (self.data, *self.refitted_on)
        return replace(data, caveat=_SEEN) if is_same else data


def _as_text(given: Any) -> str | None:
    if (share := as_share(given)) is not None:
        return str(share)
    if not is_path(given):
        return None
    return str(Path(given).absolute() if Path(given).exists() else given)


def _test_digest(parts: Parts[Dataset]) -> str:
    assert parts.test is not None
    y = parts.train.y
    return fingerprint(parts.test.rows_in_source, y)


def _data_digest(data: Dataset, model: Model) -> str:
    """Of all the rows, in use or not. Taken after encoding, it is the same in any format."""
    some = np.arange(0, len(data.y), max(1, len(data.y) // _ROWS_SAMPLED))
    with muted():
        return f"{len(data.y)}-{fingerprint(model.inputs.matrix(data.X[some]))}"
