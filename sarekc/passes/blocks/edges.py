"""Takes comparisons of a thread's position out of its phase, since a loop with none has plain, contiguous accesses.

A guard becomes the end of the loop:

    for thread = 0 to 255                           let end = min(n - first_x, 256)
      if (first_x + thread < n)             =>      for thread = 0 to end - 1
        v[first_x + thread] <- 0                      v[first_x + thread] <- 0

Other comparisons, and clamps, get a second copy of the phase, for the blocks in the interior of the data:

    for thread = 0 to 255                           if (first_x >= 1)
      cells[thread] <- v[max(i - 1, 0)]     =>        for thread = 0 to 255: cells[thread] <- v[i - 1]
                                                    else the phase as it was

Only `plain` sums are taken apart. Those do not overflow in any thread that computes them, so each has its exact value,
which the tests here work out without overflow. A guess about the interior can cost speed, but never changes a result.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import CHOICES, COMPARISONS, MIRRORED, BinaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.blocks.threads import Axis, BlockShape, Threads
from sarekc.passes.blocks.uniforms import Uniforms
from sarekc.passes.rewriting import named

_MOST_STEPS = 64
_MOST_TESTS = 16
_LARGEST_OFFSET = 1 << 24
# A constant below this is taken for the near edge of the data, and any other bound for the far edge.
_NEAR_EDGE = 64
_EQUALITIES = (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL)


class Sum(NamedTuple):
    """The counter of an `axis`, if there is one, plus some uniform int32s, minus others, plus a constant."""

    axis: int | None = None
    added: tuple[ir.Expr, ...] = ()
    subtracted: tuple[ir.Expr, ...] = ()
    constant: int = 0

    @property
    def is_constant(self) -> bool:
        return not self.added and not self.subtracted

    def plus(self, other: "Sum") -> "Sum":
        axis = other.axis if self.axis is None else self.axis
        return Sum(axis, self.added + other.added, self.subtracted + other.subtracted, self.constant + other.constant)

    def negated(self) -> "Sum":
        """It leaves out the counter."""
        return Sum(None, self.subtracted, self.added, -self.constant)


class _Comparison(NamedTuple):
    """`counter op limit`, for the counter of an axis. It `is_near` if its bound is probably the data's near edge."""

    axis: int
    op: BinaryOp
    limit: Sum
    is_near: bool

    def first_above(self) -> Sum:
        """The least counter that is past the limit, where the limit itself counts with those that give its result."""
        return self.limit.plus(Sum(constant=self.op in (BinaryOp.LESS_EQUAL, BinaryOp.GREATER)))


class Narrowed(NamedTuple):
    """The `threads` that may satisfy a condition, once the `definitions` have run, if the uniform `tests` hold.

    Each thread must still test what is `left`.
    """

    threads: Threads
    definitions: list[ir.Stmt]
    tests: list[ir.Expr]
    left: list[ir.Expr]


class Edges:
    """The comparisons in the code of some threads. All that it returns may be evaluated before their phase."""

    def __init__(self, uniforms: Uniforms, shape: BlockShape, threads: Threads) -> None:
        self._uniforms, self._shape, self._threads = uniforms, shape, threads
        self._rewritten: dict[ir.Var, ir.Expr] = {}
        self._assumed: dict[tuple[int, bool, Sum], _Comparison] = {}
        """The strictest comparison for each axis, each side, and each limit less its constant."""
        self._steps = 0

    def narrowed(self, condition: ir.Expr) -> Narrowed:
        axes, span = list(self._threads.axes), condition.span
        tests, left = list[ir.Expr](), list[ir.Expr]()
        for part in walk.chained(BinaryOp.AND, condition):
            if (test := self.ahead(part)) is not None:
                tests.append(test)
            elif (comparison := self._comparison(part)) is None or comparison.op is BinaryOp.NOT_EQUAL:
                left.append(part)
            else:
                axes[comparison.axis] = self._cut(axes[comparison.axis], comparison, span)
        definitions: list[ir.Stmt] = []
        for number, (old, new) in enumerate(zip(self._threads.axes, axes, strict=True)):
            stem = old.name.removeprefix("thread_")
            start, end = (
                bound if isinstance(bound, ir.Const) or bound == before else named(bound, f"{side}_{stem}", definitions)
                for side, bound, before in (("start", new.start, old.start), ("end", new.end, old.end))
            )
            axes[number] = replace(new, start=start, end=end)
        return Narrowed(Threads(tuple(axes), self._threads.gang), definitions, tests, left)

    def _cut(self, axis: Axis, comparison: _Comparison, span: Span) -> Axis:
        op, above = comparison.op, comparison.first_above()
        if op in (BinaryOp.GREATER, BinaryOp.GREATER_EQUAL, BinaryOp.EQUAL):
            axis = replace(axis, start=_choice("max", axis.start, self._within_int32(above, axis.size, span)))
        if op in (BinaryOp.LESS, BinaryOp.LESS_EQUAL, BinaryOp.EQUAL):
            end = above.plus(Sum(constant=op is BinaryOp.EQUAL))
            axis = replace(axis, end=_choice("min", axis.end, self._within_int32(end, axis.size, span)))
        return axis

    def for_all(self, condition: ir.Expr) -> ir.Expr | None:
        """A test that is true only if the condition holds in every one of the threads, if there is such a test."""
        tests = []
        for part in walk.chained(BinaryOp.AND, condition):
            if (test := self.ahead(part)) is None:
                if (comparison := self._comparison(part)) is None or comparison.op in _EQUALITIES:
                    return None
                test = self._all_on_one_side(comparison, comparison.op in (BinaryOp.LESS, BinaryOp.LESS_EQUAL))
            tests.append(test)
        return build.all_of(tests, condition.span)

    def interior(self, body: ir.Block) -> tuple[ir.Expr, ir.Block] | None:
        """A test, and a simpler body that does the same if it holds."""
        simpler = self._block(body)
        tests = [self._all_on_one_side(each, not each.is_near) for each in self._assumed.values()]
        return (build.all_of(tests, self._shape.span), simpler) if tests else None

    def _block(self, block: ir.Block) -> ir.Block:
        out = []
        for statement in block:
            statement = walk.map_expressions(statement, lambda expr: walk.rewrite(expr, self._decided))
            if isinstance(statement, ir.Let) and statement.value is not None:
                self._rewritten[statement.var] = statement.value
            out.append(walk.map_blocks(statement, self._block))
        return tuple(out)

    def _decided(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Intrinsic) and expr.primitive.is_builtin and expr.primitive.name in CHOICES:
            return self._unclamped(expr)
        comparison = self._comparison(expr)
        if comparison is None or not self._assume(comparison):
            return expr
        if comparison.op in _EQUALITIES:
            return build.boolean(comparison.op is BinaryOp.NOT_EQUAL, expr.span)
        return build.boolean(comparison.is_near != (comparison.op in (BinaryOp.LESS, BinaryOp.LESS_EQUAL)), expr.span)

    def _unclamped(self, call: ir.Intrinsic) -> ir.Expr:
        name, arguments = call.primitive.name, call.arguments
        if call.type is not Scalar.INT32:
            return call
        moving, *bounds = arguments[::-1] if name != "clamp" and self.ahead(arguments[0]) else arguments
        orders = {"min": [BinaryOp.LESS_EQUAL], "max": [BinaryOp.GREATER_EQUAL]}
        sides = zip(orders.get(name, [BinaryOp.GREATER_EQUAL, BinaryOp.LESS_EQUAL]), bounds, strict=True)
        found = [self._comparison(ir.Binary(op, moving, bound, Scalar.BOOL, call.span)) for op, bound in sides]
        usual = [each for each in found if each and each.is_near == (each.op is BinaryOp.GREATER_EQUAL)]
        return moving if len(usual) == len(found) and all(map(self._assume, usual)) else call

    def _assume(self, comparison: _Comparison) -> bool:
        """Makes it a rule of the interior that all threads are above a near bound, or below any other."""
        if comparison.limit.is_constant or len(self._assumed) >= _MOST_TESTS:
            return False
        if comparison.op in _EQUALITIES:
            comparison = comparison._replace(op=BinaryOp.GREATER if comparison.is_near else BinaryOp.LESS)
        key = (comparison.axis, comparison.is_near, comparison.limit._replace(constant=0))
        strictest = max if comparison.is_near else min
        rivals = (self._assumed.get(key, comparison), comparison)
        self._assumed[key] = strictest(rivals, key=lambda each: each.first_above().constant)
        return True

    def _all_on_one_side(self, comparison: _Comparison, is_below: bool) -> ir.Expr:
        axis, limit, span = self._threads.axes[comparison.axis], comparison.first_above(), self._shape.span
        # The room is what lies between the first counter and the limit, on the side where the threads must be.
        room, needed = (limit, axis.end) if is_below else (limit.negated(), axis.start)
        # The bound of an empty loop may be at a limit of int32, where there is no room to take a constant from it.
        may_overflow = room.constant > 0 and not isinstance(needed, ir.Const) and needed != axis.size
        type_ = Scalar.INT32 if self._fits_int32(room) and not may_overflow else Scalar.INT64
        bound = build.convert(needed, Scalar.INT64, span) if may_overflow else needed
        offset = ir.Const(-room.constant, build.scalar_type(bound), span)
        left, op, right = (bound, BinaryOp.ADD, offset) if is_below else (offset, BinaryOp.SUBTRACT, bound)
        least = build.binary(op, left, right, span, plain=True)
        value = self.value(room._replace(constant=0), type_, span)
        return build.binary(BinaryOp.GREATER_EQUAL, value, build.convert(least, type_, span), span)

    def _comparison(self, expr: ir.Expr) -> _Comparison | None:
        if not (isinstance(expr, ir.Binary) and expr.op in COMPARISONS and expr.left.type is Scalar.INT32):
            return None
        moving, bound, op = self.sum_of(expr.left), self.sum_of(expr.right), expr.op
        if moving is None or bound is None or (moving.axis is None) == (bound.axis is None):
            return None
        if moving.axis is None:
            moving, bound, op = bound, moving, MIRRORED[op]
        assert moving.axis is not None
        return _Comparison(
            moving.axis, op, bound.plus(moving.negated()), bound.is_constant and bound.constant < _NEAR_EDGE
        )

    def sum_of(self, expr: ir.Expr) -> Sum | None:
        """An int32 as a sum, if it is one."""
        self._steps = _MOST_STEPS
        return self._sum(expr, is_defined_earlier=False)

    def _sum(self, expr: ir.Expr, is_defined_earlier: bool) -> Sum | None:
        self._steps -= 1
        match expr:
            case _ if self._steps < 0:
                return None
            case ir.Const(value) if abs(value) <= _LARGEST_OFFSET:
                return Sum(constant=int(value))
            case ir.Read(var) if (definition := self._definition(var)) is not None:
                return self._sum(definition, is_defined_earlier=True)
            case ir.Read(var) if (size := self._size_and_constant(var)) is not None:
                return size
            case ir.Position() if along := self._shape.along(expr, self._threads):
                start = self._sum(along[1], is_defined_earlier)
                return start and start._replace(axis=along[0])
            case ir.Binary(BinaryOp.ADD | BinaryOp.SUBTRACT as op, left, right, plain=True):
                first, second = self._sum(left, is_defined_earlier), self._sum(right, is_defined_earlier)
                if first is None or second is None:
                    return None
                if second.axis is None:
                    return first.plus(second if op is BinaryOp.ADD else second.negated())
                return first.plus(second) if op is BinaryOp.ADD and first.axis is None else None
        term = self._ahead(expr, is_defined_earlier)
        return None if term is None else Sum(added=(term,))

    def _size_and_constant(self, scalar: ir.Var) -> Sum | None:
        """A scalar such as `rows - 1` is taken apart, since a difference of sizes needs no wider type."""
        match self._uniforms.definitions.values.get(scalar):
            case ir.Binary(BinaryOp.SUBTRACT, size, ir.Const(1)) if self._is_size(size):
                return Sum(added=(size,), constant=-1) if self._uniforms.uniform(size, self._threads) == size else None
        return None

    def ahead(self, expr: ir.Expr) -> ir.Expr | None:
        """A uniform value, in a form that is harmless to evaluate where no thread would have."""
        self._steps = _MOST_STEPS
        return self._ahead(expr, is_defined_earlier=False)

    def _ahead(self, expr: ir.Expr, is_defined_earlier: bool) -> ir.Expr | None:
        """In an earlier definition, a mutable scalar may have had another value."""
        is_possible = True

        def expanded(part: ir.Expr, is_earlier: bool) -> ir.Expr:
            nonlocal is_possible
            self._steps -= 1
            is_stale = is_earlier and isinstance(part, ir.Read) and part.var in self._uniforms.mutable
            is_possible &= self._steps >= 0 and not is_stale
            if not is_possible:
                return part
            if isinstance(part, ir.Read) and (definition := self._definition(part.var)) is not None:
                return expanded(definition, True)
            part = walk.map_operands(part, lambda operand: expanded(operand, is_earlier))
            return replace(part, plain=False) if isinstance(part, (ir.Binary, ir.Unary)) and part.plain else part

        value = expanded(expr, is_defined_earlier)
        is_safe = is_possible and self._uniforms.is_safe_anywhere(value) and not _has_floats_or_calls(value)
        return self._uniforms.uniform(value, self._threads) if is_safe else None

    def _definition(self, var: ir.Var) -> ir.Expr | None:
        if var in self._uniforms.scalars or var in self._uniforms.mutable:
            return None
        return self._rewritten.get(var) or self._uniforms.definitions.values.get(var)

    def _fits_int32(self, total: Sum) -> bool:
        """Whether its terms are at most a difference of two numbers that are not negative."""
        terms = (*total.added, *total.subtracted)
        if len(total.added) == 1 and not total.subtracted:
            return True
        return max(len(total.added), len(total.subtracted)) <= 1 and all(map(self._is_size, terms))

    def _is_size(self, term: ir.Expr) -> bool:
        if isinstance(term, ir.Read) and term.var in self._shape.starts:
            return True
        return isinstance(self._uniforms.definitions.resolve(term), (ir.Length, ir.Measure, ir.Position))

    def _within_int32(self, total: Sum, most: ir.Expr, span: Span) -> ir.Expr:
        """The sum's value, except that it may be cut off below 0 and above `most`."""
        if total.is_constant or (not total.constant and self._fits_int32(total)):
            return self.value(total, Scalar.INT32, span)
        wide, zero = self.value(total, Scalar.INT64, span), ir.Const(0, Scalar.INT64, span)
        kept = _choice("min", _choice("max", wide, zero), build.convert(most, Scalar.INT64, span))
        return build.convert(kept, Scalar.INT32, span)

    @staticmethod
    def value(total: Sum, type_: Scalar, span: Span) -> ir.Expr:
        """Without the counter."""
        value: ir.Expr = ir.Const(0, type_, span)
        for op, terms in ((BinaryOp.ADD, total.added), (BinaryOp.SUBTRACT, total.subtracted)):
            for term in terms:
                value = build.binary(op, value, build.convert(term, type_, span), span, plain=True)
        return build.binary(BinaryOp.ADD, value, ir.Const(total.constant, type_, span), span, plain=True)


def _has_floats_or_calls(expr: ir.Expr) -> bool:
    """A second copy of float arithmetic may be contracted otherwise, and a function may rely on its caller's guards."""
    parts = walk.subexpressions(expr)
    return any(isinstance(part, (ir.Call, ir.Payload)) or getattr(part.type, "is_float", False) for part in parts)


@cache
def _primitive(name: str, type_: Scalar) -> ir.Primitive:
    return ir.Primitive(name, type_, {}, {"min": min, "max": max}[name], None, is_builtin=True, overload=type_)


def _choice(name: str, first: ir.Expr, second: ir.Expr) -> ir.Expr:
    primitive = _primitive(name, build.scalar_type(first))
    folded = build.evaluated(primitive, (first, second), second.span)
    return folded or ir.Intrinsic(primitive, (first, second), first.type, second.span)


def least(first: ir.Expr, second: ir.Expr) -> ir.Expr:
    return _choice("min", first, second)
