"""What a run hands back: its model, its scores on held-out rows, and what it noticed."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.evaluation.assessment import assess
from fleetnet.evaluation.checks import check_result
from fleetnet.evaluation.estimates import Assessment
from fleetnet.files import PathLike
from fleetnet.model.model import Model
from fleetnet.notices import Notice, muted
from fleetnet.workflow.loading import Source
from fleetnet.workflow.options import FolderOptions, SplitOptions
from fleetnet.workflow.run_folder import RunFolder, run_folder, title_of
from fleetnet.workflow.split_record import SplitRecord


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    model: Model
    test: Assessment | None
    """On rows that no fit or choice has seen: the figure to quote."""
    valid: Assessment | None
    """None if there were no such rows, or if each network held out its own."""
    notices: Sequence[Notice]
    parts: Parts[Dataset]
    """The rows that trained, validated and tested."""
    split_record: SplitRecord
    seconds: float
    """The time of training alone."""
    rows_read: int
    title: str = ""
    folder: Path | None = None
    """Where the run wrote its files, if it did."""
    scored_model: Model | None = None
    """With `refit`: the model before it learnt from the held-out rows, whose scores these are."""

    def save(self, folder: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Writes the command's folder: the model, its recipe, its split and its report."""
        with run_folder(FolderOptions(Path(folder), overwrite, report), None) as claimed:
            claimed.save(self.model.recipe, self.model, self.split_record.to_toml())
            self.write_report(claimed)

    def write_report(self, folder: RunFolder, subject: Any = None) -> None:
        """The report is on the model, unless the `subject` is the study that chose it."""
        named = {"Validated on": self.parts.valid, "Tested on": self.parts.test}
        facts = {name: str(rows) for name, rows in named.items() if rows is not None}
        folder.write_report(
            subject or self.scored_model or self.model,
            **self.parts.by_name,
            assessment=self.test or self.valid,
            title=self.title,
            facts=facts | ({"Refitted": self._refitting} if self.scored_model else {}),
            notices=self.notices,
        )

    @property
    def headline(self) -> str:
        if self.test is None or self.parts.test is None:
            return "No rows were kept for a test, so there is no figure to quote for new data."
        if self.scored_model:
            return f"Test {self.test}. {self._refitting}"
        return f"Test {self.test}{'' if self.parts.test.caveat else ', which training never saw'}."

    @property
    def _refitting(self) -> str:
        total = sum(part.count for part in self.parts.by_name.values())
        return (
            f"The scores are those of a model of the other {self.parts.train.count:,} rows; "
            f"the one that is saved was then trained on all {total:,}."
        )

    def __repr__(self) -> str:
        return "\n".join([repr(self.model), self.headline, *map(str, self.notices)])

    def _repr_html_(self) -> str:
        from fleetnet.reports.rendering import render

        estimates = self.test and self.test.estimates.values()
        return render("summary.html", **vars(self), headline=self.headline, estimates=estimates)


@dataclass(frozen=True, eq=False)
class Experiment:
    """A run whose rows are divided, and which lacks only its model."""

    source: Source
    parts: Parts[Dataset]
    options: SplitOptions
    notices: Sequence[Notice]
    threads: int | None
    folder: RunFolder | None
    ties_copies: bool = True

    @property
    def counts(self) -> dict[str, int]:
        return {name: part.count for name, part in self.parts.by_name.items()}

    def finish(self, model: Model, seconds: float) -> Result:
        """Saves the model, before anything else can go wrong, and then scores it."""
        record, folder = (
            SplitRecord.of(model, self.parts, self.options, self.ties_copies),
            self.folder,
        )
        if folder is not None:
            folder.save(model.recipe, model, record.to_toml())
        test = self.assess(model, self.parts.test)
        check_result(model, self.parts, test, self.ties_copies)
        return Result(
            model,
            test,
            self.assess(model, self.parts.valid),
            self.notices,
            self.parts,
            record,
            seconds,
            sum(self.counts.values()) + self.source.rows_without_target,
            title_of(self.source.given),
            folder.path if folder else None,
        )

    def replaced(self, result: Result, model: Model) -> Result:
        """With a model that has learnt from the held-out rows too."""
        record = SplitRecord.of(model, self.parts, self.options, self.ties_copies)
        record = record.after_refit(model, self.parts)
        if self.folder is not None:
            self.folder.save(model.recipe, model, record.to_toml())
        return replace(result, model=model, scored_model=result.model, split_record=record)

    def assess(self, model: Model, rows: Dataset | None) -> Assessment | None:
        if rows is None:
            return None
        train = self.parts.train
        with muted() if rows.is_part_of(train) else nullcontext():
            return assess_with_loss(model, rows, self.options.metric, self.threads, train)


def assess_with_loss(
    model: Model, rows: Dataset, metric: Any, threads: int | None, train: Dataset | None = None
) -> Assessment:
    rows = rows.compact()
    found = assess(model, rows, metric=metric, train_y=train, threads=threads)
    with muted():
        return replace(found, loss=model.evaluate(rows, threads=threads).loss)
