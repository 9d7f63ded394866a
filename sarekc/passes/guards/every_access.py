"""Implements `--bounds all`: where an access is not provably in range, a load gives zero and a store is dropped.

out[j] <- a[k]      =>      if (j >= 0 && j < Length(out))
                              out[j] <- Select(k >= 0 && k < Length(a), a[k], 0)

An access to a tensor or a view is tested along each of its own axes instead. Lowering gives no elements to a view that
reaches outside its source, and a tile's load or store keeps to its window, so those need nothing more.
"""

from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.access import direct_accesses
from sarekc.analysis.ranges import Ranges
from sarekc.diagnostics.diagnostic import CompileError, error
from sarekc.diagnostics.span import Span
from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Fragment, Scalar
from sarekc.passes.rewriting import by_elements, is_cheap_to_repeat, projected_load, with_index


def guard_every_access(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
    return _AccessGuarder(Ranges(body, owner)).block(body)


def _fits(memory: ir.Memory, index: ir.Expr, count: int = 1) -> ir.Expr:
    """Builds the condition that `count` elements from an index on are in range. An unsigned index has a count of 1."""
    span, tests = index.span, []
    for bound in bounds.bounds_of(memory, index):
        along, extent = bound.index, bound.extent
        type_ = build.scalar_type(along)
        end = build.binary(BinaryOp.SUBTRACT, extent, build.int32(count - 1, span), span, plain=True)
        if type_.is_signed:
            tests.append(build.binary(BinaryOp.GREATER_EQUAL, along, build.zero(type_, span), span))
        tests.append(build.binary(BinaryOp.LESS, along, build.convert(end, type_, span), span))
    return build.all_of(tests, span)


def _branch(condition: ir.Expr, then: ir.Block, otherwise: ir.Block, span: Span) -> list[ir.Stmt]:
    if isinstance(condition, ir.Const):
        return list(then if condition.value else otherwise)
    return [ir.If(condition, then, otherwise, span)]


def _cannot_guard(span: Span) -> CompileError:
    message = "`--bounds all` cannot guard an access to a fragment, and this one is not provably in range"
    return error("unguarded-tile", message, span, "give this kernel the attribute `[@@bounds edge]`")


class _AccessGuarder:
    """Rewrites one body so that each access without a proof is guarded.

    A guard uses its index more than once, so a large index is first put in a variable. Each method appends such
    statements to its argument `before`.
    """

    def __init__(self, ranges: Ranges) -> None:
        self._inside = ranges.inside

    def _is_proved(self, access: ir.Load | ir.Stmt, indices: Sequence[ir.Expr]) -> bool:
        """That an access is inside its memory says nothing about the extents of a view."""
        return access in self._inside and not any(map(bounds.withins, indices))

    def block(self, block: ir.Block) -> ir.Block:
        guarded: list[ir.Stmt] = []
        for statement in block:
            self._statement(statement, guarded)
        return tuple(guarded)

    def _statement(self, old: ir.Stmt, before: list[ir.Stmt]) -> None:
        if isinstance(old, ir.While):
            before.append(self._while(old))
            return
        new = walk.map_blocks(walk.map_expressions(old, lambda expr: self._expression(expr, before)), self.block)
        if isinstance(new, ir.Copy):
            source = self._narrowed(new.source, new.source_index, new.count, before)
            destination = self._narrowed(new.destination, new.destination_index, new.count, before)
            new = replace(new, source_index=source, destination_index=destination)
        if isinstance(new, (ir.TileLoad, ir.TileStore)) or self._is_proved(old, walk.expressions(old)):
            before.append(new)
        elif isinstance(new, (ir.Store, ir.Atomic)):
            before += self._update(replace(new, index=self._named(new.index, before)))
        elif isinstance(new, ir.Copy):
            source, destination = (self._named(index, before, new.destination) for index in walk.expressions(new))
            before += self._copy(replace(new, source_index=source, destination_index=destination))
        elif isinstance(new, (ir.MmaLoad, ir.MmaStore)):
            raise _cannot_guard(new.span)
        else:
            assert isinstance(new, (ir.Declare, ir.Native)) or not direct_accesses(new), f"no guard for {type(new)}"
            before.append(new)

    def _while(self, loop: ir.While) -> ir.Stmt:
        steps: list[ir.Stmt] = []
        condition, body = self._expression(loop.condition, steps), self.block(loop.body)
        if steps:
            leave = build.break_unless(condition, loop.span)
            condition, body = build.boolean(True, loop.span), (*steps, leave, *body)
        is_same = condition is loop.condition and body == loop.body
        return loop if is_same else replace(loop, condition=condition, body=body)

    @staticmethod
    def _update(access: ir.Store | ir.Atomic) -> list[ir.Stmt]:
        span, fits = access.span, _fits(access.memory, access.index)
        if isinstance(access, ir.Store) or access.result is None:
            return _branch(fits, (access,), (), span)
        old = ir.Var("old", access.result.type, span, is_temporary=True)
        update = (replace(access, result=old), ir.Assign(access.result, (), build.read(old, span), span))
        return [ir.Let(access.result, build.zero(old.type, span), span), *_branch(fits, update, (), span)]

    def _copy(self, copy: ir.Copy) -> list[ir.Stmt]:
        """A copy that is not wholly in range is made one element at a time, with a guard on each."""
        span = copy.span
        # New nodes have no proof, so both ends get a guard.
        slowly = self.block((by_elements(copy),))
        ends = ((copy.source, copy.source_index), (copy.destination, copy.destination_index))
        tests = [_fits(memory, index, copy.count) for memory, index in ends]
        # Some targets refuse a constant index outside an array, even in dead code.
        never = build.boolean(False, span)
        return _branch(never if never in tests else build.all_of(tests, span), (copy,), slowly, span)

    def _narrowed(self, memory: ir.Memory, index: ir.Expr, count: int, before: list[ir.Stmt]) -> ir.Expr:
        """A copy's index as an int32. One that is out of range moves to just before the memory, where it still is."""
        if index.type is Scalar.INT32 or isinstance(index, ir.Address):
            return index
        index, span = self._named(index, before), index.span
        return build.select(
            _fits(memory, index), build.convert(index, Scalar.INT32, span), build.int32(-count, span), span
        )

    @staticmethod
    def _named(index: ir.Expr, before: list[ir.Stmt], changing: ir.Memory | None = None) -> ir.Expr:
        """Returns an index that can be repeated. `changing` is a memory that is written between two uses of it."""

        def named(value: ir.Expr) -> ir.Expr:
            loads = (part for part in walk.subexpressions(value) if isinstance(part, ir.Load))
            if is_cheap_to_repeat(value) and all(load.memory is not changing for load in loads):
                return value
            var = ir.Var("index", value.type, value.span, is_temporary=True)
            before.append(ir.Let(var, value, value.span))
            return build.read(var, value.span)

        return bounds.map_values(index, named)

    def _expression(self, expr: ir.Expr, before: list[ir.Stmt]) -> ir.Expr:
        if (load := projected_load(expr)) is not None and not self._is_proved(load, [load.index]):
            if isinstance(load.type, Fragment):
                raise _cannot_guard(load.span)
            index = self._named(self._expression(load.index, before), before)
            zero = build.zero(expr.type, expr.span)
            return build.select(_fits(load.memory, index), with_index(expr, index), zero, expr.span)
        if isinstance(expr, ir.Select):
            return self._choice(expr, expr.condition, expr.then, expr.otherwise, before)
        if isinstance(expr, ir.Binary) and expr.op is BinaryOp.AND:
            return self._choice(expr, expr.left, expr.right, build.boolean(False, expr.span), before)
        if isinstance(expr, ir.Binary) and expr.op is BinaryOp.OR:
            return self._choice(expr, expr.left, build.boolean(True, expr.span), expr.right, before)
        return walk.map_operands(expr, lambda operand: self._expression(operand, before))

    def _choice(
        self, whole: ir.Expr, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr, before: list[ir.Stmt]
    ) -> ir.Expr:
        """Guards a `Select`, `&&` or `||`. It becomes an `If` where a side needs statements of its own."""
        span = whole.span
        test = self._expression(condition, before)
        steps: tuple[list[ir.Stmt], list[ir.Stmt]] = ([], [])
        sides = self._expression(then, steps[0]), self._expression(otherwise, steps[1])
        if not any(steps):
            is_same = test is condition and sides[0] is then and sides[1] is otherwise
            return whole if is_same else build.select(test, *sides, span)
        var = ir.Var("chosen", whole.type, span, is_temporary=True)
        branches = [(*own, ir.Assign(var, (), side, span)) for own, side in zip(steps, sides, strict=True)]
        before += [ir.Let(var, None, span), ir.If(test, branches[0], branches[1], span)]
        return build.read(var, span)
