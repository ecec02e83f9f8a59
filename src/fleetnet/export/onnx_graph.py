"""Stands in for a `Plan`, and records ONNX nodes. A layer's own `forward` thus exports it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import DTypeLike

from fleetnet.engine import Array, Formula, Shape, trace
from fleetnet.methods.activations import ReLU, Sigmoid, Softmax

OPSET = 18
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2

_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
} | {name: name.title() for name in ("sign", "floor", "sqrt", "exp", "log", "tanh", "sin", "cos")}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}
_LOGIC = {"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"}
_REDUCTIONS = {"row_sum": "ReduceSum", "row_max": "ReduceMax"}
# Runtimes fuse these operators with the product before them, which they cannot do for their parts.
_WHOLE = {trace(f().function, 1): f.__name__.title() for f in (ReLU, Sigmoid, Softmax)}


@dataclass(eq=False)
class GraphValue:
    """A node's output. Its shape is that for a batch of one row."""

    graph: "Graph"
    name: str
    """Empty until something is written to it."""
    shape: Shape
    dtype: np.dtype[Any]
    is_copy: bool = False
    """Where a plan would give a view, so that writing to it cannot be followed."""
    parts: list[tuple[Array, "GraphValue"]] = field(default_factory=list)
    """The columns of a new array that are written separately."""
    about: str = ""
    """What one of the graph's inputs holds."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: tuple[Any, ...]) -> "GraphValue":
        if len(self.shape) != 2 or index[0] != slice(None):
            raise TypeError("Only the columns of a matrix can be picked.")
        columns = np.asarray(np.arange(self.shape[1])[index[1:]])
        shape = (1, *columns.shape)
        if self.name:
            return replace(
                self.graph.node("Gather", self, columns, shape=shape, axis=1), is_copy=True
            )
        self.parts.append((columns, self.graph.array(shape)))
        return self.parts[-1][1]


class Graph:
    latest = None

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.inputs: dict[str, GraphValue] = {}

    def with_dtype(self, dtype: DTypeLike) -> Self:
        """The same graph, with formulas and constants of another type."""
        other = copy(self)
        other.dtype = np.dtype(dtype)
        return other

    def input(self, name: str, shape: Shape, dtype: DTypeLike, about: str = "") -> GraphValue:
        """The input of that name, which is declared at the first call."""
        value = GraphValue(self, name, shape, np.dtype(dtype), about=about)
        return self.inputs.setdefault(name, value)

    def node(
        self,
        operator: str,
        *inputs: GraphValue | Array,
        shape: Shape | None = None,
        dtype: DTypeLike | None = None,
        **attributes: Any,
    ) -> GraphValue:
        """Unless given, the shape is the inputs' broadcast one, and the type is the first's."""
        name = f"fleetnet/{operator.lower()}_{len(self.nodes)}"  # unlike the name of a column
        sources = [self.stored(x).name for x in inputs]
        self.nodes.append(onnx.helper.make_node(operator, sources, [name], name, **attributes))
        shape = np.broadcast_shapes(*(x.shape for x in inputs)) if shape is None else shape
        return GraphValue(self, name, shape, np.dtype(inputs[0].dtype if dtype is None else dtype))

    def cast(self, x: GraphValue | Array, dtype: DTypeLike) -> Any:
        if isinstance(x, np.ndarray):
            return x.astype(dtype)
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self.node("Cast", x, dtype=dtype, to=code)

    def in_float32(self, operator: str, *inputs: GraphValue | Array, **details: Any) -> GraphValue:
        """For the operators that onnxruntime does not have in float64."""
        narrow = (self.cast(x, np.float32) for x in inputs)
        return self.cast(self.node(operator, *narrow, **details), self.dtype)

    def look_up(self, keys: GraphValue, table: Mapping[Any, int], default: int) -> GraphValue:
        """The keys are text or whole numbers."""
        if not table:
            return self.node("Expand", np.array(default), self.sizes(keys), shape=keys.shape)
        kind = "keys_strings" if keys.dtype == object else "keys_int64s"
        details: Any = {kind: list(table), "values_int64s": list(table.values())}
        return self.node(
            "LabelEncoder", keys, dtype=np.int64, domain=ML_DOMAIN, default_int64=default, **details
        )

    def side_by_side(self, matrices: Sequence[GraphValue]) -> GraphValue:
        return self.node("Concat", *matrices, shape=(1, sum(x.shape[1] for x in matrices)), axis=1)

    def sizes(self, x: GraphValue | Array) -> GraphValue:
        """Its shape when the graph is run."""
        return self.node("Shape", x, dtype=np.int64)

    def since(self, mark: None) -> list[Any]:
        """Nothing is noted for a backward pass."""
        return []

    def array(self, shape: Shape) -> GraphValue:
        return GraphValue(self, "", shape, self.dtype)

    def constant(self, values: Any) -> Array:
        return np.asarray(values, self.dtype)

    def reshape(self, x: GraphValue, shape: Shape) -> GraphValue:
        if x.shape == shape:
            return self.stored(x)
        sizes = np.array([-1, *shape[1:]], np.int64)
        return replace(self.node("Reshape", x, sizes, shape=shape), is_copy=True)

    def transpose(self, x: GraphValue, order: Sequence[int]) -> GraphValue:
        return self.node("Transpose", x, shape=tuple(x.shape[i] for i in order), perm=order)

    def product(
        self, a: GraphValue, b: Array, *, bias: Array | None = None, out: Any = None
    ) -> Any:
        operands = (a, b) if bias is None else (a, b, bias)
        return _written([self.node("Gemm", *operands, shape=(len(a), b.shape[1]))], out)

    def map(self, formula: Formula, *inputs: GraphValue | Array | float, out: Any = None) -> Any:
        operands = [x if isinstance(x, GraphValue) else self.constant(x) for x in inputs]
        traced = trace(formula, len(operands))
        if traced in _WHOLE:
            results = [self.node(_WHOLE[traced], *operands)]
        else:
            values: list[Any] = []
            for name, *sources in traced.steps:
                if name == "input":
                    values.append(operands[sources[0]])
                elif name == "constant":
                    values.append(self.constant(float.fromhex(sources[0])))
                else:
                    values.append(self._step(name, [values[at] for at in sources]))
            results = [self._spread(values[at], operands) for at in traced.results]
        return _written(results, out)

    def _step(self, name: str, operands: list[Any]) -> GraphValue:
        if name in _LOGIC:
            return self.node(_LOGIC[name], *(self.cast(x, bool) for x in operands))
        if name == "where":
            choices = (self.cast(x, self.dtype) for x in operands[1:])
            return self.node("Where", self.cast(operands[0], bool), *choices, dtype=self.dtype)
        x, *others = (self.cast(x, self.dtype) for x in operands)
        if name in _COMPARISONS:
            return self.node(_COMPARISONS[name], x, *others, dtype=bool)
        if name in _REDUCTIONS:
            return self.node(_REDUCTIONS[name], x, np.array([-1]), shape=(*x.shape[:-1], 1))
        match name:
            case "not_equal":
                return self.node("Not", self._step("equal", operands))
            case "expm1":
                return self.node("Sub", self.node("Exp", x), self.constant(1))
            case "log1p":
                return self.node("Log", self.node("Add", x, self.constant(1)))
            case "erf":
                return self.in_float32("Erf", x)
        return self.node(_ARITHMETIC[name], x, *others)

    def _spread(self, result: GraphValue | Array, operands: list[Any]) -> GraphValue:
        """A formula's result as a plan gives it: numbers, in the shape of all of its operands."""
        result = self.cast(result, self.dtype)
        for operand in operands:
            shape = np.broadcast_shapes(result.shape, operand.shape)
            if shape != result.shape:
                result = self.node("Expand", result, self.sizes(operand), shape=shape)
        return GraphValue(self, self.stored(result).name, result.shape, self.dtype)

    def stored(self, x: GraphValue | Array) -> GraphValue:
        if isinstance(x, GraphValue):
            if not x.name:
                columns, parts = zip(*x.parts, strict=True)
                if np.concatenate(columns).tolist() != list(range(x.shape[1])):
                    raise TypeError("A new array's columns must each be written once, in order.")
                x.name = self.side_by_side(parts).name
            return x
        name = f"fleetnet/constant_{len(self.initializers)}"
        self.initializers.append(onnx.numpy_helper.from_array(x, name))
        return GraphValue(self, name, x.shape, x.dtype)


def _written(results: list[GraphValue], out: GraphValue | Sequence[GraphValue] | None) -> Any:
    targets = results if out is None else list(out) if isinstance(out, Sequence) else [out]
    for target, result in zip(targets, results, strict=True):
        if target.is_copy or target.shape != result.shape:
            raise TypeError("A result can replace only a whole array of its own shape.")
        target.name = result.name
    return targets[0] if len(targets) == 1 else tuple(targets)
