"""Plans the update of each parameter: its penalties, the optimiser's rule and its constraints."""

import numpy as np

from fleetnet.engine import Array, Formula, Plan, TracedOnce, Values, add_scaled, row_sum
from fleetnet.engine.batches import Span
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.optimizers import SGD, Muon, Optimizer
from fleetnet.methods.orthogonalization import orthogonalize
from fleetnet.methods.penalties import Penalties
from fleetnet.methods.schedules import Clock
from fleetnet.model.network import Network, Tensor


class Updates:
    """The optimiser's state, and its coefficients for each step of the coming epoch."""

    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        penalties: Penalties,
        shares: Array,
        *,
        sums_gradients: bool = False,
        sums_penalty: bool = False,
    ) -> None:
        """`shares` holds each step's share of the epoch's rows."""
        self.optimizer, self.penalties, steps = optimizer, penalties, len(shares)
        self._shares = shares.astype(network.dtype)
        self.strengths = np.full((2, steps), [[penalties.l1], [penalties.l2]], network.dtype)
        """Each step's l1 and l2. Those that are not zero may be changed between epochs."""
        # The update already has each weight in a register, so it sums the penalty of each row.
        penalized = [t for t in network.trained if sums_penalty and t.declared.is_weight]
        ends = np.cumsum([0] + [len(tensor.values) for tensor in penalized])
        self._penalty = np.zeros(ends[-1], network.dtype)
        self._penalty_of = dict(zip(penalized, np.split(self._penalty, ends[1:]), strict=False))
        self._orthogonalized = _hidden_matrices(network) if isinstance(optimizer, Muon) else []
        self.state = {
            t: [
                t.zeros()
                for _ in (Muon.matrix_state if t in self._orthogonalized else optimizer.state)
            ]
            for t in network.trained
        }
        self.gradient_sums = {t: t.zeros() for t in network.trained} if sums_gradients else {}
        names = optimizer.coefficients(Clock(1, 1, np.arange(1.0, steps + 1)))
        self.coefficients = {name: np.zeros(steps, network.dtype) for name in names}
        self._descent = np.zeros(steps, network.dtype)
        self._held: dict[str, Values] = {}
        self._formulas: dict[tuple[object, ...], Formula] = {}

    def prepare(self, clock: Clock) -> float:
        """Sets up an epoch, and returns the learning rate that it starts with."""
        values = self.optimizer.coefficients(clock)
        for name, column in self.coefficients.items():
            value = values[name]
            # Most numbers never change, and a short epoch would notice their being written.
            if value is not self._held.get(name) or type(value) is not float:
                column[:] = self._held[name] = value
                if name == "learning_rate":
                    self._descent[:] = -value
        rate = values["learning_rate"]
        self._penalty.fill(0)
        for total in self.gradient_sums.values():
            total[...] = 0
        return float(rate[0] if isinstance(rate, np.ndarray) else rate)

    def running_penalty(self) -> float:
        """With `sums_penalty`: the mean, over the epoch's rows, of the penalty that each met."""
        return float(np.add.reduce(self._penalty, None, np.float64))

    def plan(self, plan: Plan, span: Span, tensor: Tensor, gradient: Array) -> None:
        w, is_weight = tensor.values, tensor.declared.is_weight
        penalties = self.penalties if is_weight else Penalties()
        plain = type(self.optimizer) is SGD and not self.optimizer.state and tensor.mask is None
        if plain and not (penalties.l1 or penalties.l2 or self.gradient_sums):
            plan.map(add_scaled, w, span.of_steps(self._descent), gradient, out=w)
        elif tensor in self._orthogonalized:
            direction = plan.array(w.shape)
            self._plan_rule(plan, span, tensor, gradient, penalties, Muon.direction, direction)
            self._plan_orthogonal_step(plan, span, tensor, direction)
        else:
            self._plan_rule(plan, span, tensor, gradient, penalties, type(self.optimizer).update, w)
        penalties.constrain(plan, w)

    def _plan_orthogonal_step(
        self, plan: Plan, span: Span, tensor: Tensor, direction: Array
    ) -> None:
        muon, w = self.optimizer, tensor.values
        assert isinstance(muon, Muon)

        def update(
            w: Values, orthogonal: Values, side: Values, mask: Values, *now: Values
        ) -> Values:
            bound = muon.with_coefficients(dict(zip(self.coefficients, now, strict=True)))
            return bound.update_matrix(w, orthogonal, side) * mask

        orthogonal = orthogonalize(plan, direction, muon.iterations)
        mask = 1.0 if tensor.mask is None else tensor.mask
        columns = map(span.of_steps, self.coefficients.values())
        plan.map(update, w, orthogonal, max(w.shape), mask, *columns, out=w)

    def _plan_rule(
        self,
        plan: Plan,
        span: Span,
        tensor: Tensor,
        gradient: Array,
        penalties: Penalties,
        rule: Formula,
        out: Array,
    ) -> None:
        """`rule` is a method of the optimiser such as `update`. Its first result goes to `out`."""
        spared = () if tensor.declared.is_weight else self.optimizer.spares_biases
        names = [name for name in self.coefficients if name not in spared]
        state, total = self.state[tensor], self.gradient_sums.get(tensor)
        kept = state if total is None else [*state, total]
        metered = (penalties.l1 or penalties.l2) and tensor in self._penalty_of
        meters = [self._penalty_of[tensor][:, None]] if metered else []
        optimizer, is_pruned = self.optimizer, tensor.mask is not None

        def update(w: Values, g: Values, mask: Values, *rest: Values) -> Values:
            share, l1, l2, *others = rest
            now = dict.fromkeys(spared, 0.0) | dict(zip(names, others, strict=False))
            before, sums = others[len(names) :][: len(state)], others[len(names) + len(state) :]
            if meters:
                sums[-1] += share * l1 * row_sum(abs(w)) if penalties.l1 else 0
                sums[-1] += share * l2 * 0.5 * row_sum(w * w) if penalties.l2 else 0
            g = penalties.gradient(g, w, l1, l2)
            g = g * mask if is_pruned else g
            if total is not None:
                sums[0] += g
            result = rule(optimizer.with_coefficients(now), w, g, *before)
            w, *after = result if isinstance(result, tuple) else (result,)
            return (w * mask if is_pruned else w), *after, *sums

        columns = [self._shares, *self.strengths, *(self.coefficients[name] for name in names)]
        mask = 1.0 if tensor.mask is None else tensor.mask
        inputs = tensor.values, gradient, mask, *map(span.of_steps, columns), *kept, *meters
        if (kind := (rule, tensor.declared.is_weight, is_pruned)) not in self._formulas:
            self._formulas[kind] = TracedOnce(update, len(inputs))
        plan.map(self._formulas[kind], *inputs, out=[out, *kept, *meters])


def _hidden_matrices(network: Network) -> list[Tensor]:
    """The matrices and filters that are trained, but for the output layer's and an embedding's."""
    matrices = [t for t in network.tensors if t.declared.is_weight and t.values.ndim == 2]
    embedded = network.of_layer(0) if isinstance(network.layers[0], Embedding) else []
    return [t for t in matrices[:-1] if t in network.trained and t not in embedded]
