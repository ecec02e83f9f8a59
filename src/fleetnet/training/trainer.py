"""The three ways to a model's members: one recipe, a portfolio, or more training for a model."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from time import perf_counter
from typing import Any, TypeAlias

from fleetnet.data.dataset import Dataset
from fleetnet.engine.batches import Backend
from fleetnet.files import PathLike
from fleetnet.methods.settings import field_values
from fleetnet.methods.thresholds import require_suited
from fleetnet.model.history import History
from fleetnet.model.leaks import check_for_target_copies
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.threads import map_on_threads, threads_for_job
from fleetnet.training.baseline import warn_if_constant
from fleetnet.training.calibration import scale_logits
from fleetnet.training.entrants import Entrants, varied
from fleetnet.training.fit import fit_network
from fleetnet.training.frozen import Bodies
from fleetnet.training.jobs import job_runner
from fleetnet.training.loop import Callback, Run
from fleetnet.training.migration import task_if_begun_in_format_1
from fleetnet.training.objective import Objective
from fleetnet.training.out_of_fold import OutOfFold, out_of_fold, weighted_mean
from fleetnet.training.portfolio import PortfolioRun, budget_for
from fleetnet.training.problem import Problem, prepare_problem
from fleetnet.training.progress import progress_display, show_progress

HeldOut: TypeAlias = Callable[[], OutOfFold | None]
"""A function, because it may take a pass over the rows that nothing needs."""

_RACE_SHARE, _SHARE_BEFORE_REFIT = 0.97, 0.5


@dataclass(frozen=True, eq=False)
class Trainer:
    data: Dataset
    valid: Dataset | None
    backend: Backend
    progress: bool
    callback: Callback
    cluster: Any
    began: float = field(default_factory=perf_counter)

    def member(
        self, recipe: Recipe, start: Any, checkpoint: PathLike | None, bags: int | None = None
    ) -> tuple[Member, HeldOut]:
        """`start` is a member, weights or None. `bags` limits training to the first folds."""
        earlier = start if isinstance(start, Member) else None
        if old_task := task_if_begun_in_format_1(checkpoint):
            recipe = replace(recipe, task=recipe.task or old_task)
        problem = self._problem(recipe, earlier, as_in_format_1=bool(old_task))
        if bags is not None:
            recipe = replace(problem.recipe, bags=bags)
            problem = replace(problem, recipe=recipe, bags=problem.bags[:bags])
        member = self._fit(problem, start, checkpoint, self.progress)
        held_out = partial(self._out_of_fold, member, problem)
        if self._holds_out_latest(problem) and not old_task:
            prepare = partial(prepare_problem, data=self.data, start=earlier, holds_out_rows=False)
            return self._on_all_rows(member, prepare, start, checkpoint, self.progress), held_out
        return member, held_out

    def portfolio(self, recipe: Recipe, checkpoint: PathLike | None) -> tuple[Model, HeldOut]:
        assert recipe.portfolio is not None
        problem, targets = self._problem(recipe), replace(self.data, X=None)
        kept = checkpoint if self.cluster is None else None
        entrants = Entrants(recipe, problem, targets, self.backend, self.callback, kept)
        share = _SHARE_BEFORE_REFIT if self._holds_out_latest(problem) else _RACE_SHARE
        with (
            progress_display(self.progress) as advance,
            job_runner(entrants, self.backend.threads, self.cluster) as run_jobs,
        ):
            budget = budget_for(entrants, recipe.portfolio.seconds, self.began, share)
            run = PortfolioRun(entrants, run_jobs, advance, budget)
            model, held_out = run.finish(recipe.portfolio, self._validation_source)
        if self._holds_out_latest(problem):
            whole = prepare_problem(recipe, self.data, holds_out_rows=False)
            prepare = partial(varied, whole, data=targets)
            members = [self._on_all_rows(x, prepare, None, None, False) for x in model.members]
            model = replace(model, members=members)
        return model, lambda: held_out

    def further(
        self, recipe: Recipe, start: Model, checkpoint: PathLike | None
    ) -> tuple[Model, HeldOut]:
        if len(start.members) == 1 and start.portfolio_recipe is None:
            member, held = self.member(
                replace(recipe, portfolio=None), start.members[0], checkpoint
            )
            return Model([member]), held
        members, passes = [], []
        for number, member in enumerate(start.members):
            path = checkpoint and (f"{checkpoint}-member-{number + 1}" if number else checkpoint)
            own = _recipe_for(member, recipe, start)
            trained, held = self.member(own, member, path, len(member.networks))
            members.append(replace(trained, weight=member.weight))
            passes.append(held)

        def held_out() -> OutOfFold | None:
            parts = [part for held in passes if (part := held())]
            return weighted_mean(members, parts) if len(parts) == len(members) else None

        return Model(members), held_out

    def _problem(self, recipe: Recipe, start: Member | None = None, **options: Any) -> Problem:
        problem = prepare_problem(recipe, self.data, self.valid, start, **options)
        require_suited(recipe.threshold, problem.task)
        if (inputs := problem.inputs).encoder or inputs.names:
            rows = self.data.converted(is_table=bool(inputs.encoder))
            check_for_target_copies(inputs, problem.task, rows)
        return problem

    def _fit(
        self, problem: Problem, start: Any, checkpoint: PathLike | None, progress: bool
    ) -> Member:
        recipe, backend = problem.recipe, self.backend
        bodies = Bodies(problem, backend.threads)

        def call_back(run: Run) -> None:
            if show:
                show(run)
            self.callback(run)

        def fit(bag: int) -> tuple[Objective, History]:
            own = backend._replace(threads=threads_for_job(bag, recipe.bags, backend.threads))
            return fit_network(problem, bag, start, own, call_back, checkpoint, bodies)

        with show_progress(int(recipe.epochs), recipe.bags) if progress else nullcontext() as show:
            fitted = map_on_threads(fit, range(recipe.bags), backend.threads)
        objectives, histories = zip(*fitted, strict=True)
        warn_if_constant(objectives[0], problem.bags[0].train, histories[0], backend)
        networks = [objective.network for objective in objectives]
        return Member(recipe, problem.inputs, problem.task, networks, histories)

    @property
    def _validation_source(self) -> Dataset:
        return self.data if self.valid is None else self.valid.compact()

    def _out_of_fold(self, member: Member, problem: Problem) -> OutOfFold | None:
        if not (held := [bag.valid for bag in problem.bags if bag.valid]):
            return None
        return out_of_fold(member, held, self._validation_source, self.backend.threads)

    def _holds_out_latest(self, problem: Problem) -> bool:
        holds_out = self.valid is None and problem.bags[0].valid is not None
        return holds_out and self.data.time is not None

    def _on_all_rows(
        self,
        member: Member,
        prepare: Callable[[Recipe], Problem],
        start: Any,
        checkpoint: PathLike | None,
        progress: bool,
    ) -> Member:
        """The latest rows have chosen the length, and they say the most about what comes next."""
        again = without_early_stopping(member.recipe, member.histories)
        final = self._fit(prepare(again), start, checkpoint and f"{checkpoint}-all-rows", progress)
        for network, history in zip(final.networks, member.histories, strict=True):
            scale_logits(network, history.logit_scale)
        ending = f"; then it was trained afresh on all the rows, for {final.recipe.epochs} epochs"
        histories = [replace(x, stop_reason=x.stop_reason + ending) for x in member.histories]
        recipe = replace(member.recipe, layers=final.recipe.layers)
        return replace(final, recipe=recipe, histories=histories, weight=member.weight)


def _recipe_for(member: Member, recipe: Recipe, model: Model) -> Recipe:
    """Each member keeps its own settings, but for those in which `recipe` departs from the model's.

    They all take the recipe's seed, and those of a portfolio its folds, to hold out the same rows.
    """
    before = field_values(model.recipe)
    changes = {name: x for name, x in field_values(recipe).items() if x != before[name]}
    if member.recipe.layers != model.recipe.layers:
        changes.pop("layers", None)
    bags = model.recipe.bags if model.portfolio_recipe else len(member.networks)
    return replace(replace(member.recipe, **changes), seed=recipe.seed, bags=bags, portfolio=None)


def without_early_stopping(recipe: Recipe, histories: Sequence[History]) -> Recipe:
    """With the length that those runs found best, to train on their validation rows too."""
    if recipe.early_stopping is None:
        return recipe
    # An early epoch can be the best by luck alone, as when it overshoots a trend.
    lengths = (max(history.best_epoch, len(history) / 2) for history in histories)
    return replace(recipe, stop=(), epochs=max(round(fmean(lengths)), 1))
