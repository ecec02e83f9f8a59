"""Plans the update of each parameter: its penalties, the optimiser's rule and its constraints."""

import numpy as np

from fleetnet.engine import Array, Plan, Values, add_scaled
from fleetnet.methods.optimizers import SGD, Optimizer
from fleetnet.methods.penalties import Penalties
from fleetnet.methods.schedules import Clock
from fleetnet.training.batches import Span
from fleetnet.training.network import Network, Tensor


class Updates:
    """The optimiser's state, and its coefficients for each step of the coming epoch."""

    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        penalties: Penalties,
        steps: int,
        sums_gradients: bool = False,
    ) -> None:
        self.optimizer, self.penalties = optimizer, penalties
        self.state = {t: [t.zeros() for _ in optimizer.state] for t in network.tensors}
        self.gradient_sums = {t: t.zeros() for t in network.tensors} if sums_gradients else {}
        names = optimizer.coefficients(Clock(1, 1, np.arange(1.0, steps + 1)))
        self.coefficients = {name: np.zeros(steps, network.dtype) for name in names}
        self._descent = np.zeros(steps, network.dtype)

    def prepare(self, clock: Clock) -> float:
        """Sets up an epoch, and returns the learning rate that it starts with."""
        values = self.optimizer.coefficients(clock)
        for name, column in self.coefficients.items():
            column[:] = values[name]
        rate = values["learning_rate"]
        self._descent[:] = -rate
        for total in self.gradient_sums.values():
            total[...] = 0
        return float(rate[0] if isinstance(rate, np.ndarray) else rate)

    def plan(self, plan: Plan, span: Span, tensor: Tensor, gradient: Array) -> None:
        w, is_weight = tensor.values, tensor.declared.is_weight
        penalties = self.penalties if is_weight else Penalties()
        plain = type(self.optimizer) is SGD and not self.optimizer.state and tensor.mask is None
        if plain and not (penalties.l1 or penalties.l2 or self.gradient_sums):
            plan.map(add_scaled, w, span.of_steps(self._descent), gradient, out=w)
        else:
            self._plan_rule(plan, span, tensor, gradient, penalties)
        penalties.constrain(plan, w)

    def _plan_rule(
        self, plan: Plan, span: Span, tensor: Tensor, gradient: Array, penalties: Penalties
    ) -> None:
        spared = () if tensor.declared.is_weight else self.optimizer.spares_biases
        names = [name for name in self.coefficients if name not in spared]
        state, total = self.state[tensor], self.gradient_sums.get(tensor)

        def update(
            w: Values, g: Values, l1: Values, l2: Values, mask: Values, *rest: Values
        ) -> Values:
            now = dict.fromkeys(spared, 0.0) | dict(zip(names, rest, strict=False))
            kept = rest[len(names) :]
            g = penalties.gradient(g, w, l1, l2)
            g = g if tensor.mask is None else g * mask
            result = self.optimizer.holding(now).update(w, g, *kept[: len(state)])
            w, *after = result if isinstance(result, tuple) else (result,)
            w = w if tensor.mask is None else w * mask
            return w, *after, *(running + g for running in kept[len(state) :])

        kept = state if total is None else [*state, total]
        plan.map(
            update,
            tensor.values,
            gradient,
            penalties.l1,
            penalties.l2,
            1.0 if tensor.mask is None else tensor.mask,
            *(span.of_steps(self.coefficients[name]) for name in names),
            *kept,
            out=[tensor.values, *kept],
        )
