"""The weighted mean of a model's members. Those that read their rows alike share one pass."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fleetnet.data.tasks import Classification, Task
from fleetnet.engine import Array, copy
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.trend import with_trend


class Ensemble:
    """Its outputs are on the scale of the first member's."""

    def __init__(self, members: Sequence[Member]) -> None:
        task, groups = members[0].task, defaultdict[Hashable, list[Member]](list)
        for member in members:
            mirrors = tuple(order.tobytes() for order in member.mirrors)
            alone = member if weighs_classes_otherwise(member.task, task) else None
            groups[member.inputs, member.networks[0].dtype, mirrors, alone].append(member)
        self._passes = [_Pass(group, task) for group in groups.values()]
        self.inputs = tuple(dict.fromkeys(member.inputs for member in members))
        self._task = task
        self._trends = [
            (inputs, inputs.trend, sum(x.weight for x in members if x.inputs is inputs))
            for inputs in self.inputs
            if inputs.trend is not None
        ]
        first, *others = self._passes
        is_plain = not (others or first.converts or self._trends or members[0].exposure)
        self.direct = first.predictor if is_plain else None
        """What gives the outputs alone, if anything does. A small network feels each call saved."""

    def __call__(
        self, matrices: Mapping[Inputs, Any], threads: int | None, finish: Callable[[Array], Array]
    ) -> Array:
        """`finish` turns outputs into answers, a block at a time where there is only one pass."""
        lines = [
            weight * line
            for inputs, trend, weight in self._trends
            if (line := trend.beyond(matrices[inputs])) is not None
        ]
        if len(self._passes) == 1 and not lines:
            return self._passes[0](matrices, threads, finish)
        total: Any = sum(each(matrices, threads, copy) for each in self._passes)
        return finish(with_trend(total, sum(lines), self._task) if lines else total)


class _Pass:
    """Some members' part of the mean."""

    def __init__(self, members: Sequence[Member], task: Task) -> None:
        self._first, self._task = members[0], task
        self._reweighs = weighs_classes_otherwise(self._first.task, task)
        networks, shares, self._offset = list[Network](), [], np.zeros(task.outputs)
        for member in members:
            factor, offset = rescaling(member.task, task)
            weight = 1.0 if self._reweighs else member.weight
            networks += member.networks
            shares += [factor * weight / len(member.networks)] * len(member.networks)
            self._offset += weight * offset
        self.converts = self._reweighs or bool(self._offset.any())
        self.predictor = Predictor(
            networks, self._first.inputs, self._first.mirrors, shares, tabulates=True
        )

    def __call__(
        self, matrices: Mapping[Inputs, Any], threads: int | None, finish: Callable[[Array], Array]
    ) -> Array:
        matrix = matrices[self._first.inputs]
        if self.converts:
            return self.predictor(matrix, threads, lambda part: finish(self._converted(part)))
        return self.predictor(matrix, threads, finish)

    def _converted(self, outputs: Array) -> Array:
        own, task = self._first.task, self._task
        if isinstance(own, Classification) and isinstance(task, Classification):
            scores = task.weighted(own.probabilities(outputs))
            return self._first.weight * scores[:, -task.outputs :]
        return outputs + self._offset  # in float64, since it may dwarf the outputs


def weighs_classes_otherwise(own: Task, task: Task) -> bool:
    return not np.array_equal(getattr(own, "unweighting", ()), getattr(task, "unweighting", ()))


def rescaling(own: Task, task: Task) -> tuple[Any, Any]:
    """The factor and the offset that turn the outputs of one task into those of another."""
    scalings = (getattr(x, "scaling", None) or (0.0, 1.0) for x in (own, task))
    (centre, spread), (new_centre, new_spread) = scalings
    return spread / new_spread, (centre - new_centre) / new_spread
