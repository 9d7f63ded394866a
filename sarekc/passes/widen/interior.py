"""Splits a kernel into a version for the groups in the interior of its data, and one for those at an edge.

    let i = global_idx_x                    let i = global_idx_x
    if (i >= Length(a))                     if (i + 3 < Length(a) && i + 1 + 3 <= last)
      return                        =>        out[i] <- a[i + 1]
    out[i] <- a[min(i + 1, last)]           else
                                              if (i < Length(a))
                                                out[i] <- a[min(i + 1, last)]

One test, on the first member's values, decides for the whole group. In the interior, no edge guard fires, no clamp
bites, and each comparison of a position with a bound has one outcome for all members. A guess about what the interior
is like can cost speed, but never changes a result, since a group that fails the test runs the original code.
"""

from collections.abc import Set
from typing import NamedTuple

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import CHOICES, SHORT_CIRCUITS, BinaryOp, Uniformity
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.exits import without_returns
from sarekc.passes.renaming import Renaming
from sarekc.passes.widen.accesses import with_loads_exposed
from sarekc.passes.widen.neighbours import Comparison, Neighbours, as_division

SLACK = 1 << 20
"""The host sees to it that each global id is at least so far below `max_int`."""

SHORTEST_ROW = 64
"""With fewer groups than this between two borders, too many warps would have to run both versions."""

_SIZES = (ir.Length, ir.Measure)
_Path = tuple[tuple[ir.Expr, bool], ...]
"""The conditions around a place, each with the value that leads there."""


class Versions(NamedTuple):
    """A body, and each `If` in it that chooses a version, with the vectors that its interior is known to be inside.

    It `has_borders` if a group can be at an edge for any reason other than that it reaches past an end along x.
    """

    body: ir.Block
    choices: dict[ir.Stmt, frozenset[ir.Memory]]
    has_borders: bool


def with_versions(kernel: ir.Kernel, neighbours: Neighbours, blocks: ir.Var) -> Versions:
    """`blocks` is the portable grid along x. The only `Return`s that are left end all members together."""
    span, half_side = kernel.span, build.int32(kernel.default_block[0] // 2, kernel.span)
    whole_blocks = build.binary(BinaryOp.SUBTRACT, build.read(blocks, span), build.int32(1, span), span)
    middle = build.binary(BinaryOp.MULTIPLY, whole_blocks, half_side, span)
    choices: dict[ir.Stmt, frozenset[ir.Memory]] = {}
    interiors: list[_Interior] = []

    def split(block: ir.Block, outer: Set[ir.Parameter]) -> ir.Block:
        visible, head = set(outer), []
        for statement in block:
            if isinstance(statement, ir.Let) and _is_settled(statement.var, neighbours):
                visible.add(statement.var)
            elif not (walk.is_edge_guard(statement) and neighbours.runs_together(statement)):
                break
            head.append(statement)
        rest = block[len(head) :]
        code = [statement for statement in rest if not isinstance(statement, ir.Comment)]
        if len(code) == 1 and isinstance(code[0], ir.If) and neighbours.runs_together(code[0]):
            return (*head, *(walk.map_blocks(statement, lambda inner: split(inner, visible)) for statement in rest))
        if rest and isinstance(rest[0], ir.Comment):
            return (*head, rest[0], *split(rest[1:], visible))
        interiors.append(interior := _Interior(neighbours, visible, middle))
        fast = with_loads_exposed(Renaming({}, {}).block(without_returns(interior.block(rest, (), is_whole=True))))
        if not interior.tests:
            return (*head, *fast)
        test = ir.Assume(build.all_of(interior.tests, rest[0].span), Uniformity.BLOCK, Scalar.BOOL, rest[0].span)
        choice = ir.If(test, fast, without_returns(rest), test.span)
        choices[choice] = frozenset(interior.lengths[each] for each in interior.tests if each in interior.lengths)
        return (*head, choice)

    body = split(kernel.body, neighbours.parameters)
    return Versions(body, choices, any(interior.has_borders for interior in interiors))


def _is_settled(var: ir.Var, neighbours: Neighbours) -> bool:
    return var in neighbours.definitions.values and neighbours.offsets_of(var) is not None


class _Interior:
    """Rewrites one block for the interior, and collects the `tests` that make the result right.

    `lengths` has the vector of each possible test that says that every member's global id indexes that vector.
    `middle` is a global id about half way along x.
    """

    def __init__(self, neighbours: Neighbours, visible: Set[ir.Parameter], middle: ir.Expr) -> None:
        self.tests: dict[ir.Expr, None] = {}
        self.lengths: dict[ir.Expr, ir.Memory] = {}
        self._neighbours, self._visible, self._middle = neighbours, visible, middle
        self.has_borders = self._has_stored = False
        self._shortest_period = SHORTEST_ROW * neighbours.width

    def block(self, block: ir.Block, path: _Path, is_whole: bool = False) -> ir.Block:
        """`is_whole` says that the thread has nothing to do after this block."""
        out: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.If):
                out += self._branch(statement, path, is_whole and statement is block[-1])
            else:
                own = walk.map_expressions(statement, lambda expr: self._expression(expr, path))
                out.append(walk.map_blocks(own, lambda inner: self.block(inner, path)))
                self._has_stored |= walk.has_effect(statement)
        return tuple(out)

    def _branch(self, branch: ir.If, path: _Path, is_last: bool) -> ir.Block:
        condition = branch.condition
        if walk.is_edge_guard(branch) and self._settle(condition, False, path):
            return ()
        if not branch.otherwise:
            parts = walk.chained(BinaryOp.AND, condition)
            # A thread that fails the kernel's one condition does nothing, so few are expected to.
            is_only_work = is_last and not self._has_stored
            likely = [part for part in parts if self._is_bounds_test(part) or (is_only_work and self._is_edge(part))]
            open_parts = [part for part in parts if not (part in likely and self._settle(part, True, path))]
            if not open_parts:
                return self.block(branch.then, path, is_last)
            condition = build.all_of(open_parts, branch.span)
        then = self.block(branch.then, (*path, (condition, True)), is_last)
        otherwise = self.block(branch.otherwise, (*path, (condition, False)), is_last)
        return (ir.If(self._expression(condition, path), then, otherwise, branch.span),)

    def _expression(self, expr: ir.Expr, path: _Path) -> ir.Expr:
        if isinstance(expr, ir.Intrinsic) and (unclamped := self._unclamped(expr, path)):
            return self._expression(unclamped, path)
        if isinstance(expr, ir.Binary) and (unwrapped := self._unwrapped(expr, path)):
            return self._expression(unwrapped, path)
        if (comparison := self._comparison(expr)) is None or self._neighbours.is_shared(expr):
            return walk.map_operands(expr, lambda operand: self._expression(operand, path))
        moving, op, bound, _ = comparison
        if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
            self._require(self._for_all(expr, op is BinaryOp.NOT_EQUAL), path)
            return build.boolean(op is BinaryOp.NOT_EQUAL, expr.span)
        self._require(build.any_of([self._for_all(expr, value) for value in (True, False)], expr.span), path)
        return ir.Assume(build.binary(op, moving, bound, expr.span), Uniformity.BLOCK, Scalar.BOOL, expr.span)

    def _unclamped(self, call: ir.Intrinsic, path: _Path) -> ir.Expr | None:
        """The position in a `min`, `max` or `clamp` that keeps it inside an array, as far as the bounds suggest."""
        name, arguments = call.primitive.name, call.arguments
        if not call.primitive.is_builtin or name not in CHOICES or call.type not in INTEGERS:
            return None
        moving, *bounds = arguments[::-1] if name != "clamp" and self._neighbours.is_shared(arguments[0]) else arguments
        operators = {"min": [BinaryOp.LESS_EQUAL], "max": [BinaryOp.GREATER_EQUAL]}
        sides = zip(operators.get(name, [BinaryOp.GREATER_EQUAL, BinaryOp.LESS_EQUAL]), bounds, strict=True)
        tests = [build.binary(op, moving, bound, call.span) for op, bound in sides]
        is_likely = all(map(self._is_usual, tests))
        return moving if is_likely and self._settle(build.all_of(tests, call.span), True, path) else None

    def _is_usual(self, test: ir.Expr) -> bool:
        """Whether it puts a position above a small constant, or below anything else."""
        if (comparison := self._comparison(test)) is None:
            return False
        is_small = isinstance(comparison.bound, ir.Const) and comparison.bound.value < self._shortest_period
        return is_small == (comparison.op is BinaryOp.GREATER_EQUAL)

    def _unwrapped(self, expr: ir.Binary, path: _Path) -> ir.Expr | None:
        """The position in `(x + 1) mod n` or `(x + n - 1) mod n`, which wraps round only at the ends of a ring."""
        if expr.op is not BinaryOp.REMAINDER or expr.type is not Scalar.INT32 or self._neighbours.offsets(expr):
            return None
        span, zero = expr.span, build.int32(0, expr.span)
        for moving in expr.left, build.binary(BinaryOp.SUBTRACT, expr.left, expr.right, span):
            distance = self._neighbours.distance_from_global_id(moving)
            tests = [build.binary(BinaryOp.GREATER_EQUAL, each, zero, span) for each in (expr.left, moving)]
            tests.append(build.binary(BinaryOp.LESS, moving, expr.right, span))
            if distance and abs(distance) < self._shortest_period and all(map(self._is_usual, tests)):
                # A ring that is much shorter than the grid would leave most groups beyond its end.
                is_long = self._neighbours.assume_at_least(
                    build.binary(BinaryOp.SUBTRACT, expr.right, self._middle, span), 0
                )
                return moving if is_long and self._settle(build.all_of(tests, span), True, path) else None
        return None

    def _is_edge(self, condition: ir.Expr) -> bool:
        return self._comparison(condition) is not None or self._neighbours.is_shared(condition)

    def _is_bounds_test(self, condition: ir.Expr) -> bool:
        comparison = self._comparison(condition)
        return comparison is not None and comparison.op is BinaryOp.LESS and isinstance(comparison.bound, _SIZES)

    def _comparison(self, expr: ir.Expr) -> Comparison | None:
        """A comparison that can be tested ahead, and that few groups are expected to disagree on."""
        neighbours = self._neighbours
        if neighbours.comparison(expr) is None or (hoisted := neighbours.hoisted(expr, self._visible)) is None:
            return None
        comparison = neighbours.comparison(hoisted)
        polynomial = comparison and neighbours.polynomial(comparison.moving)
        if polynomial is None:
            return None
        # A remainder starts again and again, unless the matching quotient is there to carry on from it.
        divisions = [division for each in neighbours.sources(polynomial) if (division := as_division(each))]
        carried = [each.divisor for each in divisions if not each.is_remainder and isinstance(each.divisor, ir.Const)]
        periods = (each.divisor for each in divisions if each.is_remainder and not neighbours.is_shared(each.dividend))
        return comparison if all(period in carried or self._is_long(period) for period in periods) else None

    def _is_long(self, period: ir.Expr) -> bool:
        if isinstance(period, ir.Const):
            return period.value >= self._shortest_period
        return self._neighbours.assume_at_least(period, self._shortest_period)

    def _settle(self, condition: ir.Expr, value: bool, path: _Path) -> bool:
        """Makes it a rule of the interior that a condition has this value, if there is a test for that."""
        test = self._for_all(condition, value)
        if isinstance(test, ir.Const) and not test.value:
            return False
        self._require(test, path)
        return True

    def _require(self, test: ir.Expr, path: _Path) -> None:
        """The test need not hold for a group in which no member gets to this place."""
        elsewhere = (self._for_all(condition, not value) for condition, value in path)
        self.tests.update(dict.fromkeys(walk.chained(BinaryOp.AND, build.any_of([*elsewhere, test], test.span))))

    def _for_all(self, condition: ir.Expr, value: bool) -> ir.Expr:
        """A test that is true only if the condition has this value in every member. At worst it is `false`."""
        neighbours, span = self._neighbours, condition.span
        if isinstance(condition, ir.Read) and condition.var not in self._visible:
            # One step only, since a chain of definitions could double the test at each.
            definition = neighbours.definitions.values.get(condition.var)
            condition = (definition and neighbours.hoisted(definition, self._visible)) or condition
        if isinstance(condition, ir.Unary):
            return self._for_all(condition.operand, not value)
        if isinstance(condition, ir.Binary) and condition.op in SHORT_CIRCUITS:
            join = build.all_of if (condition.op is BinaryOp.AND) == value else build.any_of
            return join([self._for_all(side, value) for side in (condition.left, condition.right)], span)
        if comparison := self._comparison(condition):
            return self._all_compare(comparison, value)
        hoisted = neighbours.hoisted(condition, self._visible) if neighbours.is_shared(condition) else None
        if hoisted is None or not neighbours.is_shared(hoisted):
            return build.boolean(False, span)
        return hoisted if value else build.negation(hoisted)

    def _all_compare(self, comparison: Comparison, value: bool) -> ir.Expr:
        moving, op, bound, offsets = comparison
        span, type_ = moving.span, build.scalar_type(moving)
        wanted = ir.Binary(op, moving, bound, Scalar.BOOL, span)
        wanted_op = op if value else _operator_of(build.negation(wanted))
        distance = self._neighbours.distance_from_global_id(moving) if type_.bits == 32 else None
        cannot_wrap = distance is not None and (distance >= 0 or type_.is_signed) and abs(distance) < SLACK // 2

        def member(offset: int) -> ir.Expr:
            step = BinaryOp.ADD if offset >= 0 else BinaryOp.SUBTRACT
            return build.binary(step, moving, ir.Const(abs(offset), type_, span), span, plain=cannot_wrap)

        least, greatest = member(min(offsets)), member(max(offsets))
        test: ir.Expr
        if wanted_op is BinaryOp.EQUAL:
            return build.boolean(False, span)
        if wanted_op is BinaryOp.NOT_EQUAL:
            sides = (BinaryOp.LESS, greatest), (BinaryOp.GREATER, least)
            test = build.any_of([build.binary(order, end, bound, span) for order, end in sides], span)
        else:
            is_below = wanted_op in (BinaryOp.LESS, BinaryOp.LESS_EQUAL)
            test = build.binary(wanted_op, greatest if is_below else least, bound, span)
        if distance != 0 or wanted_op is not BinaryOp.LESS:
            self.has_borders = True
        elif isinstance(bound, ir.Length):
            self.lengths[test] = bound.memory
        return test if cannot_wrap else build.all_of([build.binary(BinaryOp.LESS, least, greatest, span), test], span)


def _operator_of(comparison: ir.Expr) -> BinaryOp:
    assert isinstance(comparison, ir.Binary)
    return comparison.op
