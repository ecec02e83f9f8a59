"""Staged functions: Python that runs once, inside Numba's compiler, to emit machine code.

Numba has no SIMD type and cannot unroll a tile into registers. In a `@staged` function, plain
Python loops and lists are unrolled away, arithmetic on a `Value` emits an instruction, and
`loop`, `when` and `Variable` stand for control flow and state at run time.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, repeat
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

INT = ir.IntType(64)
Int: TypeAlias = Any
"""A 64-bit integer or address: a `Value` in staged code, and an `int` elsewhere."""

_builder: ContextVar[ir.IRBuilder] = ContextVar("builder")
builder = _builder.get


def _arithmetic(integer: str, real: str = "", reflected: bool = False) -> Callable[..., "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return Value(getattr(builder(), real if self.is_real else integer)(a.llvm, b.llvm))

    return emit


def _comparison(sign: str) -> Callable[..., "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        real = builder().fcmp_unordered if sign == "!=" else builder().fcmp_ordered
        compare = real if self.is_real else builder().icmp_signed
        return Value(compare(sign, self.llvm, self.like(other).llvm))

    return emit


class Value:
    """An integer, a truth value or a real number, or a vector of them, known at run time."""

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm
        self.type = llvm.type
        self.factors: tuple[Value, Value] | None = None

    @property
    def is_real(self) -> bool:
        return not isinstance(getattr(self.type, "element", self.type), ir.IntType)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else constant(other, self.type)

    _add, _multiply = _arithmetic("add", "fadd"), _arithmetic("mul", "fmul")
    _subtract = _arithmetic("sub", "fsub")
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", reflected=True)
    __floordiv__ = _arithmetic("sdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rlshift__ = _arithmetic("shl"), _arithmetic("shl", reflected=True)
    __rshift__ = _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(sign) for sign in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __mul__(self, other: Any) -> "Value":
        product = self._multiply(other)
        product.factors = (self, self.like(other)) if self.is_real else None
        return product

    def __add__(self, other: Any) -> "Value":
        # Fused here, not by LLVM, so that every copy of a loop body rounds in the same way.
        for product, addend in ((self.like(other), self), (self, self.like(other))):
            if product.factors:
                return call("llvm.fmuladd", *product.factors, addend)
        return self._add(other)

    def __neg__(self) -> "Value":
        if self.factors:
            return -self.factors[0] * self.factors[1]
        return Value(builder().fneg(self.llvm)) if self.is_real else self.like(0) - self

    def __sub__(self, other: Any) -> "Value":
        return self + -self.like(other) if self.is_real else self._subtract(other)

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other) - self

    def __invert__(self) -> "Value":
        return self ^ -1

    __radd__, __rmul__ = __add__, __mul__

    def convert(self, instruction: str, to: ir.Type) -> "Value":
        return Value(getattr(builder(), instruction)(self.llvm, to))


def constant(number: Any, llvm_type: ir.Type = INT) -> Value:
    if isinstance(llvm_type, ir.VectorType):
        lanes = number if isinstance(number, list) else [number] * llvm_type.count
        return Value(llvm_type([constant(lane, llvm_type.element).llvm for lane in lanes]))
    return Value(llvm_type(int(number) if isinstance(llvm_type, ir.IntType) else float(number)))


def as_value(x: Any) -> Value:
    return x if isinstance(x, Value) else constant(x)


def call(name: str, *arguments: Value, returns: ir.Type | None = None) -> Value:
    """Calls a function or, without `returns`, an LLVM intrinsic named after its first operand."""
    if returns is None:
        returns = arguments[0].type
        name = f"{name}.{type_suffix(returns)}"
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder().module, signature, name)
    return Value(builder().call(function, [argument.llvm for argument in arguments]))


def type_suffix(llvm_type: ir.Type) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def select(condition: Value, yes: Any, no: Any) -> Value:
    yes = no.like(yes) if isinstance(no, Value) else as_value(yes)
    return Value(builder().select(condition.llvm, yes.llvm, yes.like(no).llvm))


def in_register(address: Value, *, stays_in_place: bool = False) -> Value:
    """Hides how an address was made. LLVM would fold the sum into every load, which is slower."""
    signature = ir.FunctionType(INT, [INT])
    return Value(builder().asm(signature, "", "=r,0", [address.llvm], side_effect=stays_in_place))


def progression(start: Value, step: Value, count: int) -> list[Value]:
    """Addresses that each cost one addition. LLVM would keep every multiple of the step."""
    return list(accumulate(repeat(step, count - 1), lambda a, b: in_register(a + b), initial=start))


def smaller(a: Value, b: Int) -> Value:
    return select(a < b, a, b)


def stack_space(size: int) -> Value:
    """The address of that many bytes, which last until the kernel returns."""
    space = cgutils.alloca_once(builder(), ir.IntType(8), size=size)
    space.align = 64
    return Value(space).convert("ptrtoint", INT)


def pointer(address: Int, to: ir.Type) -> Value:
    return as_value(address).convert("inttoptr", to.as_pointer())


def read(address: Int, llvm_type: ir.Type = INT) -> Value:
    return Value(builder().load(pointer(address, llvm_type).llvm, align=1))


def write(address: Int, value: Value) -> None:
    builder().store(value.llvm, pointer(address, value.type).llvm, align=1)


class Variable:
    """State that outlives a turn of a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Any) -> None:
        self._slot = cgutils.alloca_once(builder(), as_value(initial).type)
        self.value = as_value(initial)

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        builder().store(value.llvm, self._slot)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder().if_then(condition.llvm):
        yield


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, end = (builder().append_basic_block(name) for name in ("test", "body", "end"))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().llvm, body, end)
    builder().position_at_end(body)
    yield
    # The code is already unrolled by hand; more would only lengthen the compilation.
    module = builder().module
    no_unrolling = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop_id = module.add_metadata([ir.MetaDataString(module, f"loop {len(module.metadata)}")])
    loop_id.operands = (_SelfReference(loop_id), no_unrolling)
    builder().branch(test).set_metadata("llvm.loop", loop_id)
    builder().position_at_end(end)


class _SelfReference:
    """LLVM identifies a loop by metadata that names itself, which llvmlite cannot hash."""

    def __init__(self, node: ir.MDValue) -> None:
        self.type, self.get_reference = node.type, node.get_reference


def loop(start: Int, stop: Int, step: Int = 1) -> Iterator[Value]:
    """`range`, at run time."""
    index = Variable(start)
    with repeat_while(lambda: index.value < stop):
        yield index.value
        index.value += step


def set_bits(word: Value) -> Iterator[Value]:
    """Loops over the positions of a word's set bits, from the lowest."""
    rest = Variable(word)
    with repeat_while(lambda: rest.value != 0):
        yield call("llvm.cttz", rest.value, constant(1, ir.IntType(1)))
        rest.value &= rest.value - 1


def cases(value: Value, choices: range) -> Iterator[int]:
    """Emits its body once for each choice, to run when `value` equals it."""
    for choice in choices:
        with when(value == choice):
            yield choice


def staged(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a staged function callable from Numba code.

    Integers arrive as `Value`s and named tuples as tuples of them; strings and NumPy scalar
    types are compile-time constants. It returns an `Int` if its annotation says so.
    """
    returns = types.int64 if function.__annotations__["return"] is Int else types.void

    def emit(context: Any, ir_builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        token = _builder.set(ir_builder)
        try:
            result = function(*map(_to_staged, signature.args, arguments))
        finally:
            _builder.reset(token)
        return context.get_dummy_value() if result is None else result.llvm

    def resolve(typing_context: Any, *argument_types: Any) -> Any:
        plain = [types.int64 if isinstance(t, types.Integer) else t for t in argument_types]
        return returns(*plain), emit

    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [context, *inspect.signature(function).parameters.values()]
    resolve.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    resolve.__name__ = function.__name__
    return intrinsic(prefer_literal=True)(resolve)


def _to_staged(numba_type: Any, llvm: ir.Value) -> Any:
    if isinstance(numba_type, types.StringLiteral):
        return numba_type.literal_value
    if isinstance(numba_type, types.NumberClass):
        return as_dtype(numba_type.instance_type)
    if isinstance(numba_type, types.BaseNamedTuple):
        return numba_type.instance_class(*map(Value, cgutils.unpack_tuple(builder(), llvm)))
    return Value(llvm)


@intrinsic
def unpack(typing_context: Any, address: Any, record: Any) -> Any:
    """Reads a named tuple of integers from the consecutive words at an address."""
    fields = types.NamedUniTuple(
        types.int64, len(record.instance_class._fields), record.instance_class
    )

    def emit(context: Any, ir_builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        words = context.get_value_type(fields).as_pointer()
        return ir_builder.load(ir_builder.inttoptr(arguments[0], words))

    return fields(types.int64, record), emit


@intrinsic
def elements(typing_context: Any, address: Any, dtype: Any) -> Any:
    """The memory at an address, to be indexed as elements of a NumPy scalar type."""
    typed = types.CPointer(dtype.instance_type)

    def emit(context: Any, ir_builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return ir_builder.inttoptr(arguments[0], context.get_value_type(typed))

    return typed(types.int64, dtype), emit
