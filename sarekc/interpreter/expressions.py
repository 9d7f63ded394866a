"""Evaluates IR expressions for many threads at once.

A thread never evaluates an operand that it skips, so no fault is spurious.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sarekc.diagnostics.span import Span
from sarekc.interpreter import operations, primitives, reinterpreting, values
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.chunks import Chunks
from sarekc.interpreter.columns import columns_of
from sarekc.interpreter.dtypes import Array, dtype_of, payload_view
from sarekc.interpreter.memory import Memories
from sarekc.interpreter.state import State
from sarekc.interpreter.tensors import address_of
from sarekc.interpreter.threads import Threads
from sarekc.interpreter.values import Value, first_true, item_at, show
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp, Quantity, Scope, Space, UnaryOp, Uniformity
from sarekc.ir.types import Variant

_OVERFLOW_HINT = "arithmetic that reaches an index or a loop bound does not wrap; use int64, or --bounds all"


class Evaluator(ABC):
    def __init__(self, state: State, outer: Memories | None = None) -> None:
        self.state = state
        self.batch = state.batch
        self.variables = state.variables
        self.profiler = state.launch.profiler
        self.nan_trap = state.launch.nan_trap
        self.memories = Memories(state, outer)

    @abstractmethod
    def call(self, function: ir.Function, arguments: list[Value], threads: Threads) -> Value: ...

    def evaluate(self, expr: ir.Expr, threads: Threads) -> Value:
        self.state.steps += 1
        result: Value = EVALUATORS[type(expr)](self, expr, threads)
        return result

    def array(self, expr: ir.Expr, threads: Threads) -> Array:
        """Evaluates an expression whose type is not a record."""
        self.state.steps += 1
        result: Array = EVALUATORS[type(expr)](self, expr, threads)
        return result

    def test(self, condition: ir.Expr, threads: Threads) -> Array:
        """Evaluates the condition of a branch, and reports it to the profiler."""
        taken = self.array(condition, threads)
        if self.profiler is not None:
            self.profiler.branch(self.batch, condition.span, threads, taken)
        return taken

    def locate(self, memory: ir.Memory, index: Array, threads: Threads, span: Span) -> Access:
        self.prepare(memory, threads)
        return self.memories.locate(memory, index, threads.ids, span)

    def chunks(self, node: ir.Load | ir.Store, index: Array, threads: Threads) -> Chunks:
        return Chunks(self.batch, self.memories, node, index, threads)

    def prepare(self, memory: ir.Memory, threads: Threads) -> None:
        """Fills in a constant table, or opens a view of a vector, on its first use."""
        launch = self.state.launch
        if memory.view_of is not None and memory not in launch.vectors:
            launch.open_view(memory)
        elif memory.space is Space.TABLE and memory not in launch.tables:
            table = launch.tables[memory] = np.zeros(len(memory.contents), dtype_of(memory.element))
            steps = self.state.steps
            for index, item in enumerate(memory.contents):
                values.pack(self.evaluate(item, threads), table[index : index + 1])
            self.state.steps = steps
            launch.columns[memory] = columns_of(memory.element, table)

    def _count(self, span: Span, threads: Threads) -> None:
        if self.profiler is not None:
            self.profiler.arithmetic(span, threads.count)

    def _checked(self, expr: ir.Expr, operands: Sequence[Value], result: Value, threads: Threads) -> Value:
        """Shows an operation to the trap for NaNs, if there is one."""
        if self.nan_trap is None:
            return result
        typed = [(value, part.type) for value, part in zip(operands, walk.operands(expr), strict=True)]
        return self.nan_trap.operation(expr, typed, (result, expr.type), self.batch, threads.ids)

    def _const(self, expr: ir.Const, threads: Threads) -> Value:
        if self.nan_trap is not None and (origin := expr.origin) is not None:
            return operations.convert(self.array(origin, threads), build.scalar_type(origin), expr.type)
        # The cache is keyed by identity, because `==` treats 0.0 and -0.0 as equal. Each entry keeps its node alive, so
        # that the id stays valid.
        constants = self.state.launch.constants
        known = constants.get(id(expr))
        if known is None:
            known = constants[id(expr)] = (expr, values.from_numbers([expr.value], expr.type))
        return known[1]

    def _read(self, expr: ir.Read, threads: Threads) -> Value:
        return self.variables.read(expr.var, threads)

    def _position(self, expr: ir.Position, threads: Threads) -> Value:
        return self.batch.position(expr.place, expr.axis, threads)

    def _length(self, expr: ir.Length, threads: Threads) -> Value:
        return np.array([self.memories.length(expr.memory)], np.int32)

    def _measure(self, expr: ir.Measure, threads: Threads) -> Value:
        """An array starts at its own first element, so there is never an offset."""
        launch, memory = self.state.launch, expr.memory
        match expr.quantity:
            case Quantity.DIMENSION:
                number = launch.tensors[memory].shape[expr.axis]
            case Quantity.STRIDE:
                number = launch.tensors[memory].strides[expr.axis]
            case Quantity.OFFSET:
                number = 0
            case Quantity.MISALIGNMENT:
                number = address_of(launch.vectors[memory]) % WIDEST_ACCESS_BYTES
        return np.array([number], np.int32)

    def _within(self, expr: ir.Within, threads: Threads) -> Value:
        index, extent = self.array(expr.index, threads), self.array(expr.extent, threads)
        self._check_axis(index, extent, expr.name, expr.axis, expr.span, threads)
        return index.astype(np.int32, copy=False)

    def _address(self, expr: ir.Address, threads: Threads) -> Value:
        """The `Within`s of a view do not test the tensor's own axes, and the code that a pass writes has none."""
        tensor = self.state.launch.tensors[expr.memory]
        indices = [self.array(index, threads) for index in expr.indices]
        for axis, (index, side) in enumerate(zip(indices, tensor.shape, strict=True)):
            self._check_axis(index, np.array([side]), expr.memory.name, axis, expr.span, threads)
        return tensor.positions(indices)

    def _check_axis(
        self, index: Array, extent: Array, name: str, axis: int | None, span: Span, threads: Threads
    ) -> None:
        if np.count_nonzero(outside := (index < 0) | (index >= extent)):
            position, whose = first_true(outside), f"`{name}`" if name else "this view"
            where = f"{whose}, whose length" if axis is None else f"axis {axis} of {whose}, whose size"
            message = (
                f"index {item_at(index, position)[0]} is out of range for {where} is {item_at(extent, position)[0]}"
            )
            raise self.batch.fault("out-of-range", message, span, threads.ids[position])

    def _load_or_field(self, expr: ir.Load | ir.Field, threads: Threads) -> Value:
        whole: ir.Expr = expr
        path: tuple[int, ...] = ()
        while isinstance(whole, ir.Field):
            path = (whole.index, *path)
            whole = whole.record
        if isinstance(whole, ir.Load):
            if whole.chunk is not None:
                return self.chunks(whole, self.array(whole.index, threads), threads).load()
            access = self.locate(whole.memory, self.array(whole.index, threads), threads, whole.span)
            return self.memories.load(whole.memory, path, expr.type, access)
        value = self.evaluate(whole, threads)
        for index in path:
            value = value[index]
        return value

    def _unary(self, expr: ir.Unary, threads: Threads) -> Value:
        operand = self.array(expr.operand, threads)
        self._count(expr.span, threads)
        may_not_wrap = expr.plain and expr.op is UnaryOp.NEGATE and expr.type.is_signed
        if may_not_wrap and (overflows := operand == expr.type.lowest).any():
            message = f"negating {expr.type.lowest} overflows {expr.type}"
            thread = threads.ids[first_true(overflows)]
            raise self.batch.fault("index-overflow", message, expr.span, thread, _OVERFLOW_HINT)
        return operations.unary(expr.op, operand)

    def _binary(self, expr: ir.Binary, threads: Threads) -> Value:
        op = expr.op
        left = self.array(expr.left, threads)
        if op in SHORT_CIRCUITS:
            return self._short_circuit(expr, left, threads)
        right = self.array(expr.right, threads)
        type_ = build.scalar_type(expr.left)
        self._count(expr.span, threads)
        if (op is BinaryOp.DIVIDE or op is BinaryOp.REMAINDER) and type_.is_integer and not right.all():
            position = first_true(right == 0)
            message = f"division by zero: {show(left, type_, position)} {op.value} 0"
            raise self.batch.fault("division-by-zero", message, expr.span, threads.ids[position])
        result = operations.binary(op, left, right, type_)
        if expr.plain and type_.is_signed and op in (BinaryOp.ADD, BinaryOp.MULTIPLY, BinaryOp.SUBTRACT):
            overflows = operations.overflows(op, left, right, result)
            if np.count_nonzero(overflows):
                position = first_true(overflows)
                message = f"{show(left, type_, position)} {op.value} {show(right, type_, position)} overflows {type_}"
                raise self.batch.fault("index-overflow", message, expr.span, threads.ids[position], _OVERFLOW_HINT)
        return result if self.nan_trap is None else self._checked(expr, (left, right), result, threads)

    def _short_circuit(self, expr: ir.Binary, left: Array, threads: Threads) -> Array:
        undecided = left if expr.op is BinaryOp.AND else ~left
        count = np.count_nonzero(undecided)
        if count == 0:
            return left
        if count == len(undecided):
            return self.array(expr.right, threads)
        result = left.copy()
        result[undecided] = self.array(expr.right, Threads(threads.ids[undecided]))
        return result

    def _select(self, expr: ir.Select, threads: Threads) -> Value:
        condition = self.test(expr.condition, threads)
        passed, failed = threads.split(condition)
        if passed is None or failed is None:
            return self.evaluate(expr.otherwise if passed is None else expr.then, threads)

        def merge(then: Array, otherwise: Array) -> Array:
            merged = np.zeros(threads.count, then.dtype)
            merged[condition] = then
            merged[~condition] = otherwise
            return merged

        return values.zip_leaves(self.evaluate(expr.then, passed), self.evaluate(expr.otherwise, failed), merge)

    def _convert(self, expr: ir.Convert, threads: Threads) -> Value:
        self._count(expr.span, threads)
        operand = self.array(expr.operand, threads)
        result = operations.convert(operand, build.scalar_type(expr.operand), expr.type)
        return self._checked(expr, (operand,), result, threads)

    def _bitcast(self, expr: ir.Bitcast, threads: Threads) -> Value:
        operand = self.array(expr.operand, threads)
        return self._checked(expr, (operand,), operand.view(dtype_of(expr.type)), threads)

    def _make_record(self, expr: ir.MakeRecord, threads: Threads) -> Value:
        return tuple([self.evaluate(member, threads) for member in expr.members])

    def _make_variant(self, expr: ir.MakeVariant, threads: Threads) -> Value:
        payload = None if expr.payload is None else self.evaluate(expr.payload, threads)
        return values.make_variant(expr.type, expr.tag, payload)

    def _variants(self, expr: ir.HasTag | ir.Payload, threads: Threads) -> tuple[Array, Variant]:
        """Evaluates a variant operand and checks its tags.

        An invalid tag may be copied, but inspecting it is a fault.
        """
        variants, type_ = self.array(expr.variant, threads), expr.variant.type
        assert isinstance(type_, Variant)
        invalid = variants["tag"].view(np.uint32) >= len(type_.cases)
        if np.count_nonzero(invalid):
            position = first_true(invalid)
            message = (
                f"this {type_} has the tag {variants['tag'][position]}, but its tags end at {len(type_.cases) - 1}"
            )
            raise self.batch.fault("invalid-tag", message, expr.span, threads.ids[position])
        return variants, type_

    def _has_tag(self, expr: ir.HasTag, threads: Threads) -> Value:
        matches: Array = self._variants(expr, threads)[0]["tag"] == expr.tag
        return matches

    def _payload(self, expr: ir.Payload, threads: Threads) -> Value:
        return values.unpack(payload_view(*self._variants(expr, threads), expr.tag), expr.type)

    def _reinterpret(self, expr: ir.Reinterpret, threads: Threads) -> Value:
        return reinterpreting.reinterpret(self.evaluate(expr.operand, threads), expr.operand.type, expr.type)

    def _make_vector(self, expr: ir.MakeVector, threads: Threads) -> Value:
        return reinterpreting.laid_out(tuple([self.array(lane, threads) for lane in expr.lanes]), expr.type)

    def _lane(self, expr: ir.Lane, threads: Threads) -> Value:
        return reinterpreting.read_lane(self.array(expr.vector, threads), expr.type, self.array(expr.index, threads))

    def _zero(self, expr: ir.Zero, threads: Threads) -> Value:
        return values.zero(expr.type)

    def _call(self, expr: ir.Call, threads: Threads) -> Value:
        arguments = [self.evaluate(argument, threads) for argument in expr.arguments]
        return self._call_at(expr.span, expr.function, arguments, threads)

    def _call_at(self, span: Span, function: ir.Function, arguments: list[Value], threads: Threads) -> Value:
        calls = self.state.launch.calls
        calls.append(span)
        result = self.call(function, arguments, threads)
        calls.pop()
        return result

    def _intrinsic(self, expr: ir.Intrinsic, threads: Threads) -> Value:
        primitive = expr.primitive
        arguments = [self.evaluate(argument, threads) for argument in expr.arguments]
        if primitive.ufunc is None and primitive.evaluate is None:
            if primitive.default is not None:
                return self._call_at(expr.span, primitive.default(), arguments, threads)
            # A default is a function, which may read no position, so this built-in cannot have one.
            if primitive.is_builtin and primitive.name == "thread_number":
                return (threads.ids % self.batch.geometry.block_size).astype(np.uint32)
        self._count(expr.span, threads)
        if (result := primitives.apply_to_arrays(primitive, arguments, expr.type)) is not None:
            return self._checked(expr, arguments, result, threads)
        count = max(map(len, values.leaves(tuple(arguments))), default=1)
        self.state.steps += min(count, self.batch.geometry.block_size) // 4
        lists = [primitives.to_python(v, e.type, count) for v, e in zip(arguments, expr.arguments, strict=True)]
        results = primitives.from_python(primitives.call_each(primitive, lists, count, expr.span), expr.type)
        return self._checked(expr, arguments, results, threads)

    def _assume(self, expr: ir.Assume, threads: Threads) -> Value:
        value = self.evaluate(expr.operand, threads)
        if expr.level is Uniformity.VARYING or self.state.threads_overtake:
            return value
        scope = Scope.BLOCK if expr.level is Uniformity.BLOCK else Scope.WARP
        groups = self.batch.groups(threads.ids, scope)
        for leaf in (leaf for leaf in values.leaves(value) if len(leaf) > 1):
            if (differs := (groups[1:] == groups[:-1]) & _differs_from_next(leaf)).any():
                position = first_true(differs)
                message = (
                    f"this is not the same across the {scope.value}: it is {show(value, expr.type, position)}, in "
                    f"{self.batch.describe(threads.ids[position])}, but {show(value, expr.type, position + 1)}"
                )
                if leaf.dtype == object:
                    message = f"this fragment is not the same across the {scope.value}"
                raise self.batch.fault("not-uniform", message, expr.span, threads.ids[position + 1])
        return value


def _differs_from_next(leaf: Array) -> Array:
    """Tests, for each thread except the last, whether the next thread's value has different bits."""
    if leaf.dtype == object:
        return np.array([a is not b and a.tobytes() != b.tobytes() for a, b in pairwise(leaf)])
    bits = values.bits_of(leaf)
    differs: Array = bits[1:] != bits[:-1]
    return differs


# A dispatch table is faster than a `match`, which would try each class in turn for every node evaluated.
EVALUATORS: dict[type, Callable[[Evaluator, Any, Threads], Any]] = {
    ir.Const: Evaluator._const,
    ir.Read: Evaluator._read,
    ir.Position: Evaluator._position,
    ir.Length: Evaluator._length,
    ir.Measure: Evaluator._measure,
    ir.Within: Evaluator._within,
    ir.Address: Evaluator._address,
    ir.Load: Evaluator._load_or_field,
    ir.Field: Evaluator._load_or_field,
    ir.Unary: Evaluator._unary,
    ir.Binary: Evaluator._binary,
    ir.Select: Evaluator._select,
    ir.Convert: Evaluator._convert,
    ir.Bitcast: Evaluator._bitcast,
    ir.MakeRecord: Evaluator._make_record,
    ir.MakeVariant: Evaluator._make_variant,
    ir.HasTag: Evaluator._has_tag,
    ir.Payload: Evaluator._payload,
    ir.Reinterpret: Evaluator._reinterpret,
    ir.MakeVector: Evaluator._make_vector,
    ir.Lane: Evaluator._lane,
    ir.Zero: Evaluator._zero,
    ir.Call: Evaluator._call,
    ir.Intrinsic: Evaluator._intrinsic,
    ir.Assume: Evaluator._assume,
}
