"""One walk that carries forward what is known: constants, ranges, the conditions that hold, and named values.

    for i = 0 to 0 do                        let col = 4 * t
      let col = 4 * t + 128 * i              if col < n
      if col < n                       =>      a[col] <- 0
        a[4 * t] <- 0                          b[col] <- 1
      if col < n && t >= 0
        b[col] <- 1

It also sets `plain` on every operation that the ranges prove to have no edge case. It leaves behind definitions that
nothing reads, for `dead_code` to remove.
"""

from dataclasses import replace

from sarekc.analysis.intervals import Interval
from sarekc.analysis.ranges import Ranges
from sarekc.analysis.undoable import UndoableMap
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, SHORT_CIRCUITS, BinaryOp, UnaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.simplify import algebra
from sarekc.passes.simplify.common import Occurrence, is_reusable, name_for, with_occurrences_named
from sarekc.passes.simplify.numbering import ValueNumbers
from sarekc.passes.simplify.tidy import merge_branches

# How many terms of one `a && b && ...` are remembered. A long chain would otherwise take quadratic time.
_MOST_TERMS = 16


class Propagation:
    """One forward walk over a body, which rewrites it with what is known at each point.

    `body` is the result, and `has_simplified` says whether it differs in more than its `plain` marks.
    """

    def __init__(self, body: ir.Block, owner: ir.Kernel | ir.Function) -> None:
        self.has_simplified = False
        self._ranges = Ranges(body, owner)
        self._numbers = ValueNumbers()
        self._changing = {
            var for each in walk.statements(body) if type(each) is not ir.Let for var in walk.clobbered(each)
        }
        # By value number: the constant or the variable that has that value here, or where it was computed before.
        self._known: UndoableMap[int, ir.Expr | Occurrence] = UndoableMap()
        self._products: dict[ir.Var, ir.Expr] = {}
        # These two are about the current statement. There is no list where an expression may not be evaluated.
        self._operand_ranges: dict[int, tuple[ir.Expr, Interval]] = {}
        self._occurrences: list[Occurrence] | None = None
        self._conditions: dict[ir.Stmt, int] = {}
        self.body = self._block(body)

    def range_of(self, expr: ir.Expr) -> Interval | None:
        if isinstance(expr, ir.Const):
            return Interval(int(expr.value), int(expr.value)) if expr.type.is_integer else None
        found = self._operand_ranges.get(id(expr))
        return found and found[1]

    def are_equal(self, left: ir.Expr, right: ir.Expr) -> bool:
        return self._numbers.of(left) == self._numbers.of(right)

    def definition(self, expr: ir.Expr) -> ir.Expr:
        return self._products.get(expr.var, expr) if isinstance(expr, ir.Read) else expr

    def _block(self, block: ir.Block, is_else: bool = False) -> ir.Block:
        """Simplifies a block in the current scope. A definition before an `else if` would break up its chain."""
        out: list[tuple[ir.Stmt, list[Occurrence]]] = []
        self._append(block, out, may_name=not (is_else and len(block) == 1))
        statements = tuple([new for statement, found in out for new in with_occurrences_named(statement, found)])
        merged = merge_branches(statements, self._conditions)
        self.has_simplified |= len(merged) != len(statements)
        return merged

    def _append(self, block: ir.Block, out: list[tuple[ir.Stmt, list[Occurrence]]], may_name: bool = True) -> None:
        for old in block:
            if out and walk.always_jumps((out[-1][0],)):
                self.has_simplified = True
                return
            self._numbers.begin_statement()
            self._operand_ranges.clear()
            found: list[Occurrence] = []
            self._occurrences = found if may_name else None
            new = self._statement(old)
            if isinstance(new, tuple):
                self.has_simplified = True
                if found:
                    # Later statements may ask for a value that was first computed here.
                    out.append((ir.If(build.boolean(True, old.span), (), (), old.span), found))
                self._append(new, out, may_name)
            else:
                out.append((new, found))

    def _statement(self, old: ir.Stmt) -> ir.Stmt | ir.Block:
        """The new statement, or else statements that stand for it and have yet to be simplified."""
        match old:
            case ir.Let():
                new = walk.map_expressions(old, self._expression)
                if isinstance(new, ir.Let) and new.value is not None and old.var not in self._changing:
                    self._define(old.var, new.value)
                return new
            case ir.If():
                return self._if(old)
            case ir.For():
                return self._for(old)
            case ir.While():
                return self._while(old)
        if old.nests or isinstance(old, ir.Native):
            # Native code names its variables, and a tile map's value is computed after its body.
            new = walk.map_blocks(old, self._inner)
        else:
            new = walk.map_expressions(old, self._expression)
        self._numbers.forget(walk.clobbered(old))
        if isinstance(new, ir.Shuffle) and not new.plain and old in self._ranges.plain:
            return replace(new, plain=True)
        is_idle = isinstance(new, ir.Assign) and not new.path and new.value == build.read(new.var, new.span)
        return () if is_idle else new

    def _define(self, var: ir.Var, value: ir.Expr) -> None:
        self._numbers.define(var, number := self._numbers.of(value))
        if isinstance(value, ir.Const):
            self._known.set(number, value)
        elif is_reusable(value):
            self._known.set(number, build.read(var, var.span))
            is_product = isinstance(value, ir.Binary) and value.op is BinaryOp.MULTIPLY
            if is_product and all(map(self._is_fixed, walk.operands(value))):
                self._products[var] = value

    def _is_fixed(self, expr: ir.Expr) -> bool:
        return (
            expr.var not in self._changing if isinstance(expr, ir.Read) else isinstance(expr, (ir.Const, ir.Position))
        )

    def _inner(
        self, block: ir.Block, facts: list[tuple[int, ir.Expr]] | None = None, is_else: bool = False
    ) -> ir.Block:
        mark = self._learn(facts or [])
        block = self._block(block, is_else)
        self._known.rewind(mark)
        return block

    def _if(self, old: ir.If) -> ir.Stmt | ir.Block:
        condition = self._expression(old.condition)
        if isinstance(condition, ir.Const):
            return old.then if condition.value else old.otherwise
        number = self._numbers.of(condition)
        if_true, if_false = self._facts(condition, True), self._facts(condition, False)
        then = self._inner(old.then, if_true)
        otherwise = old.otherwise and self._inner(old.otherwise, if_false, is_else=True)
        if walk.always_jumps(then) or walk.always_jumps(otherwise):
            self._learn(if_false if walk.always_jumps(then) else if_true)
        is_same = condition is old.condition and then == old.then and otherwise == old.otherwise
        new = old if is_same else ir.If(condition, then, otherwise, old.span)
        self._conditions[new] = number
        return new

    def _for(self, old: ir.For) -> ir.Stmt | ir.Block:
        first, last = self._expression(old.first), self._expression(old.last)
        least, most = map(self.range_of, (last, first) if old.descending else (first, last))
        if least is not None and most is not None and least.low > most.high:
            return ()
        if self.are_equal(first, last):
            return (ir.Let(old.var, old.first, old.span), *old.body)
        self._forget_assignments(old)
        body, plain = self._inner(old.body), old.plain or old in self._ranges.plain
        if first is old.first and last is old.last and body == old.body and plain == old.plain:
            return old
        return replace(old, first=first, last=last, body=body, plain=plain)

    def _while(self, old: ir.While) -> ir.Stmt | ir.Block:
        self._forget_assignments(old)
        self._occurrences = None
        condition = self._expression(old.condition)
        if isinstance(condition, ir.Const) and not condition.value:
            return ()
        if old.body and isinstance(old.body[-1], ir.Break) and not walk.breaks_out(old.body[:-1]):
            return (ir.If(old.condition, old.body[:-1], (), old.span),)
        body = self._inner(old.body, self._facts(condition, True))
        return old if condition is old.condition and body == old.body else replace(old, condition=condition, body=body)

    def _forget_assignments(self, loop: ir.For | ir.While) -> None:
        self._numbers.forget(var for statement in walk.statements(loop.body) for var in walk.clobbered(statement))

    def _facts(self, condition: ir.Expr, holds: bool) -> list[tuple[int, ir.Expr]]:
        """The value numbers that are decided if the condition is true, or if it is false."""
        facts: list[tuple[int, ir.Expr]] = []
        pending = [(condition, holds)]
        while pending and len(facts) < 2 * _MOST_TERMS:
            term, value = pending.pop()
            facts.append((self._numbers.of(term), build.boolean(value, term.span)))
            if isinstance(term, ir.Unary) and term.op is UnaryOp.NOT:
                pending.append((term.operand, not value))
            elif isinstance(term, ir.Binary) and term.op is (BinaryOp.AND if value else BinaryOp.OR):
                pending += [(term.left, value), (term.right, value)]
            elif isinstance(term, ir.Binary) and isinstance(opposite := build.negation(term), ir.Binary):
                facts.append((self._numbers.of(opposite), build.boolean(not value, term.span)))
        return facts

    def _learn(self, facts: list[tuple[int, ir.Expr]]) -> int:
        mark = self._known.mark()
        for number, value in facts:
            self._known.set(number, value)
        return mark

    def _expression(self, old: ir.Expr) -> ir.Expr:
        if type(old) is ir.Const:
            return old
        found = self._ranges.intervals.get(id(old))
        if type(old) is ir.Read:
            known = self._known.current.get(self._numbers.of(old))
            new: ir.Expr = known if isinstance(known, ir.Const) else old
            self.has_simplified |= new is not old
        elif (constant := self._decided(old, found)) is not None:
            self.has_simplified = True
            return constant
        else:
            marked = self._with_new_operands(old)
            new = self._reused(algebra.simplified(marked, self))
            self.has_simplified |= new is not marked
        if found is not None:
            # One object may be the result in two places, under different conditions.
            elsewhere = self._operand_ranges.get(id(new))
            self._operand_ranges[id(new)] = (new, found if elsewhere is None else found.join(elsewhere[1]))
        return new

    def _decided(self, old: ir.Expr, found: Interval | None) -> ir.Const | None:
        """The constant that the ranges prove an expression to be."""
        if old.type is Scalar.BOOL:
            truth = self._ranges.truths.get(id(old))
            return None if truth is None else build.boolean(truth, old.span)
        if found is not None and found.low == found.high:
            return ir.Const(found.low, build.scalar_type(old), old.span)
        return None

    def _with_new_operands(self, old: ir.Expr) -> ir.Expr:
        if isinstance(old, ir.Select):
            condition = self._expression(old.condition)
            then, otherwise = self._under(condition, True, old.then), self._under(condition, False, old.otherwise)
            operands = iter((condition, then, otherwise))
            return walk.map_operands(old, lambda _: next(operands))
        if not isinstance(old, ir.Binary):
            new = walk.map_operands(old, self._expression)
            return replace(new, plain=True) if isinstance(new, ir.Unary) and old in self._ranges.plain else new
        left = self._expression(old.left)
        if old.op in SHORT_CIRCUITS:
            right = self._under(left, old.op is BinaryOp.AND, old.right)
        else:
            right = self._divisor(old.right) if old.op in DIVISIONS else self._expression(old.right)
        plain = old.plain or old in self._ranges.plain
        if left is old.left and right is old.right and plain == old.plain:
            return old
        return ir.Binary(old.op, left, right, old.type, old.span, plain)

    def _divisor(self, old: ir.Expr) -> ir.Expr:
        """A compiler may refuse an integer division by a literal zero, even where it never runs."""
        had_simplified, new = self.has_simplified, self._expression(old)
        if isinstance(new, ir.Const) and new.type.is_integer and new.value == 0:
            self.has_simplified = had_simplified
            return old
        return new

    def _under(self, condition: ir.Expr, holds: bool, old: ir.Expr) -> ir.Expr:
        """Simplifies an operand that is evaluated only if the condition is true, or only if it is false."""
        if type(old) is ir.Const or (type(old) is ir.Read and old.type is not Scalar.BOOL):
            return self._expression(old)
        occurrences, self._occurrences = self._occurrences, None
        mark = self._learn(self._facts(condition, holds))
        new = self._expression(old)
        self._known.rewind(mark)
        self._occurrences = occurrences
        return new

    def _reused(self, expr: ir.Expr) -> ir.Expr:
        if not is_reusable(expr):
            return expr
        number = self._numbers.of(expr)
        known = self._known.current.get(number)
        if isinstance(known, Occurrence):
            self._numbers.define(var := known.named(), number)
            return build.read(var, expr.span)
        if known is None and self._occurrences is not None and (name := name_for(expr)):
            self._occurrences.append(occurrence := Occurrence(expr, name))
            self._known.set(number, occurrence)
        return known or expr
