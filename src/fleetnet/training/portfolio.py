"""From a recipe's portfolio to the weighted members of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf, prod
from time import perf_counter

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Regression
from fleetnet.engine import Array
from fleetnet.errors import DivergenceError
from fleetnet.methods.losses import Quadratic
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.portfolio import Portfolio, Variant
from fleetnet.training.calibration import calibrated, can_calibrate, scale_logits
from fleetnet.training.entrants import Entrants
from fleetnet.training.jobs import RunJobs
from fleetnet.training.mixture import mixture_weights
from fleetnet.training.out_of_fold import OutOfFold, pooled, rescaled, weighted_mean
from fleetnet.training.progress import Advance
from fleetnet.training.race import Budget, Entrant, Heat, Race, Trained
from fleetnet.training.sizing import usual_work
from fleetnet.training.variants import as_variant, designs

_ROWS_TO_JUDGE_BY = 1500
_SEEDS_ON_ONE_SPLIT = 2
_CAUTIOUS_PACE = 0.6
"""Work for each second and thread, until the real pace has been measured."""
_FINISHING_SECONDS = 0.3
_MOST_SHARE = 0.25
"""Of the budget, for one built-in variant on the first round's folds."""
_NO_NOISE = 0.005
_LATE = 0.8
"""A best epoch beyond this share of a run suggests that a longer one would do better."""
_USUAL_MEMBERS, _MOST_MEMBERS = 10, 20


@dataclass
class PortfolioRun:
    entrants: Entrants
    run_jobs: RunJobs
    advance: Advance
    budget: Budget
    _failure: DivergenceError | None = None
    _networks: int = 0
    _made: list[Entrant] = field(default_factory=list)
    _pooled: dict[tuple[Entrant, int], tuple[Array, Array, float]] = field(default_factory=dict)
    _unexplained: float = 1.0
    """The least share of a regression's variance that any variant has left."""
    _can_calibrate: bool = field(init=False)

    def __post_init__(self) -> None:
        entrants = self.entrants
        self._can_calibrate = entrants.recipe.calibrate and can_calibrate(
            entrants.problem.objective()
        )

    def finish(self, portfolio: Portfolio, source: Dataset) -> tuple[Model, OutOfFold]:
        """`source` holds the rows that the folds' validation examples number."""
        winners, weights = (
            self._repeated(portfolio) if portfolio.weights else self._raced(portfolio)
        )
        self.advance(1, f"{self._networks} networks, of which {len(winners)} variants are kept")
        members, parts = [], []
        for entrant, weight in zip(winners, weights, strict=True):
            bags = entrant.variant["bags"]
            rows, outputs, factor = self._held_out(entrant, bags)
            members.append(self._member(entrant, bags, weight / sum(weights), factor))
            parts.append(OutOfFold(source.subset(rows), outputs))
        settled = Portfolio(tuple(entrant.variant for entrant in winners), tuple(weights))
        recipe = replace(self.entrants.recipe, task=members[0].task.name, portfolio=settled)
        return Model(members, recipe), weighted_mean(members, parts)

    def _repeated(self, portfolio: Portfolio) -> tuple[list[Entrant], Sequence[float]]:
        most = self.entrants.recipe.bags
        variants = (x | {"bags": min(x.get("bags", most), most)} for x in portfolio.variants)
        winners = list(map(self._entrant, variants))
        heat = [(one, bag) for one in winners for bag in range(one.variant["bags"])]
        self.budget = Budget(sum(one.work for one, _ in heat))
        self._run(heat)
        if self._failure:
            raise self._failure
        return winners, portfolio.weights

    def _raced(self, portfolio: Portfolio) -> tuple[list[Entrant], Sequence[float]]:
        folds = self.entrants.problem.bags
        held_out = [_valid(fold.valid).rows for fold in folds]
        is_one_split = np.array_equal(held_out[0], held_out[1])
        bags = _SEEDS_ON_ONE_SPLIT if is_one_split else len(folds)
        first_bags = 1 if is_one_split else ceil(_ROWS_TO_JUDGE_BY / len(held_out[0]))
        first_bags = first_bags if 2 * first_bags <= bags else bags
        most = _MOST_MEMBERS if portfolio.seconds else _USUAL_MEMBERS
        given = list(map(self._entrant, portfolio.variants))
        if not portfolio.seconds:  # every variant that the caller lists gets its chance
            self.budget.total = max(self.budget.total, bags * sum(x.work for x in given) * 1.01)
        race = Race(self._run, self._weigh, self.budget, first_bags, bags, most)
        winners, weights, bags = race.winners(given or self._built_in(first_bags))
        if not winners:
            assert self._failure is not None
            raise self._failure
        for winner in winners:
            winner.variant = winner.variant | {"bags": bags}
        return winners, [max(round(weight, 4), 1e-4) for weight in weights.tolist()]

    def _built_in(self, first_bags: int) -> Iterator[Entrant]:
        """One that is too dear is left out, unless it is the first: that is cut short."""
        problem, has_loss = self.entrants.problem, self.entrants.recipe.loss is not None
        made = self._made
        for design in designs(problem, self):
            entrant = self._entrant(as_variant(design, problem, has_loss=has_loss))
            excess = entrant.work * first_bags / (_MOST_SHARE * self.budget.whole)
            if excess > 1 and not made:
                shorter = design._replace(length=design.length / excess)
                entrant = self._entrant(as_variant(shorter, problem, has_loss=has_loss))
            made.append(entrant)
            if excess <= 1 or len(made) == 1:
                yield entrant

    def weights(self) -> Array:
        weights = np.array([(entrant.weight + 1e-9) ** 0.7 for entrant in self._made])
        return weights / weights.sum()

    def was_improving(self, place: int) -> bool:
        histories = [fold.history for fold in self._made[place].folds.values()]
        return sum(x.best_epoch for x in histories) > _LATE * sum(map(len, histories))

    def is_noise_free(self) -> bool:
        return self._unexplained < _NO_NOISE

    def _entrant(self, variant: Variant) -> Entrant:
        return Entrant(variant, self.entrants.work_of(variant))

    def _run(self, heat: Heat) -> None:
        def receive(number: int, fit: Trained | DivergenceError) -> None:
            entrant, bag = heat[number]
            if isinstance(fit, DivergenceError):
                self._failure = fit
                return
            epochs = int(self.entrants.problem_of(entrant.variant).recipe.epochs)
            entrant.folds[bag] = fit
            self.budget.spent += entrant.work * len(fit.history) / epochs
            self._networks += 1
            self.advance(min(self.budget.share_spent, 0.99), f"network {self._networks}")

        self.run_jobs([(entrant.variant, bag) for entrant, bag in heat], receive)

    def _weigh(self, runners: Sequence[Entrant], bags: int) -> Array:
        problem, outputs = self.entrants.problem, []
        for entrant in runners:
            rows, own, _ = self._held_out(entrant, bags)
            task = self.entrants.problem_of(entrant.variant).task
            outputs.append(rescaled(own, task, problem.task))
        # A regression is judged by its squared error, whatever loss each variant trained on.
        is_open = isinstance(problem.task, Regression) and self.entrants.recipe.loss is None
        loss = Quadratic() if is_open else problem.recipe.loss
        assert loss is not None
        targets, weights = self._truth(rows)
        if isinstance(problem.task, Regression) and (variance := np.nanvar(targets)):
            self._unexplained = min(np.nanmean((x - targets) ** 2) for x in outputs) / variance
        return mixture_weights(np.stack(outputs), targets, weights, loss)

    def _held_out(self, entrant: Entrant, bags: int) -> tuple[Array, Array, float]:
        """Rows, the entrant's calibrated outputs for them, and the factor on its logits."""
        if (entrant, bags) not in self._pooled:
            self._pooled[entrant, bags] = self._pool(entrant, bags)
        return self._pooled[entrant, bags]

    def _pool(self, entrant: Entrant, bags: int) -> tuple[Array, Array, float]:
        examples = [_valid(fold.valid) for fold in self.entrants.problem.bags[:bags]]
        rows, outputs = pooled(examples, [entrant.folds[bag].outputs for bag in range(bags)])
        if not self._can_calibrate:
            return rows, outputs, 1.0
        return rows, *calibrated(outputs, *self._truth(rows))

    def _truth(self, rows: Array) -> tuple[Array, Array | None]:
        problem = self.entrants.problem
        examples = _valid(problem.bags[0].valid)
        weights = None if examples.weights is None else examples.weights[rows]
        return problem.task.wanted_outputs(examples.y[rows]), weights

    def _member(self, entrant: Entrant, bags: int, weight: float, factor: float) -> Member:
        problem, networks = self.entrants.problem_of(entrant.variant), []
        for bag in range(bags):
            network = problem.objective().network
            network.weights = entrant.folds[bag].weights
            scale_logits(network, factor)
            networks.append(network)
        histories = [replace(entrant.folds[bag].history, logit_scale=factor) for bag in range(bags)]
        recipe = replace(problem.recipe, bags=bags, calibrate=self.entrants.recipe.calibrate)
        return Member(recipe, problem.inputs, problem.task, networks, histories, weight)


def budget_for(entrants: Entrants, seconds: float | None, began: float, share: float) -> Budget:
    """`share` is the race's part of the whole, which started when `perf_counter` was `began`."""
    if seconds is None:
        rows = sum(part.count for part in entrants.problem.bags[0].by_name.values())
        return Budget(share * usual_work(rows, prod(entrants.problem.inputs.shape)), inf)
    left = share * (began + seconds - _FINISHING_SECONDS - perf_counter())
    return Budget(
        max(left, 1e-3) * entrants.backend.threads * _CAUTIOUS_PACE, perf_counter() + left
    )


def _valid(examples: Dataset | None) -> Dataset:
    assert examples is not None  # a recipe of several bags always holds rows out
    return examples
