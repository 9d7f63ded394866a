"""Follows missing values through expressions, and keeps them from causing a fault."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sarekc.analysis.speculation import SpeculationCheck
from sarekc.analysis.undoable import UndoableMap
from sarekc.diagnostics.span import Span
from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp, UnaryOp
from sarekc.ir.types import Fragment, Scalar
from sarekc.passes.guards import validity as validities
from sarekc.passes.guards.validity import NEVER, VALID, Path, Tests, Validity, all_tests, part_at, requiring
from sarekc.passes.rewriting import is_cheap_to_repeat, projected_load, with_index


class Tracked(NamedTuple):
    """An expression and its validity.

    If the validity is one set of tests, the expression may be evaluated only where they hold. If it has a set for each
    part, the expression is safe to evaluate anywhere.
    """

    expr: ir.Expr
    validity: Validity


class Arm(NamedTuple):
    """One side of a branch, and the validity at its end of each variable that it sets."""

    statements: list[ir.Stmt]
    changes: dict[ir.Var, Validity]


def _is_unsafe(expr: ir.Expr) -> bool:
    """Signed arithmetic counts, because its overflow is a fault if it turns out to be an index."""
    if isinstance(expr, (ir.Binary, ir.Unary)):
        return expr.type.is_signed and (expr.op in RING or expr.op is UnaryOp.NEGATE)
    return isinstance(expr, ir.Load)


class ValueTracker(ABC):
    """Rewrites the expressions of one body so that they never fault on a missing value, and finds their validity.

    New statements go to `out`, and `known` has the tests that hold wherever those run. `variables` has the validity of
    each variable in scope. For each private array that may hold missing values, `flag_arrays` has an array of flags for
    each part of an element that is tracked separately.
    """

    def __init__(self, traps_nan: bool) -> None:
        self.out: list[ir.Stmt] = []
        self.variables: UndoableMap[ir.Var, Validity] = UndoableMap()
        self.flag_arrays: dict[ir.Memory, dict[Path, ir.Memory]] = {}
        self.known = VALID
        self.speculation = SpeculationCheck(_is_unsafe, traps_nan)
        self._tests: list[Callable[[Span], ir.Expr]] = []

    @abstractmethod
    def call(self, call: ir.Call, arguments: Sequence[Tracked]) -> Tracked:
        """Rewrites a call that has an argument that may be missing."""

    def load_tests(self, load: ir.Load) -> Tests:
        """The tests that must hold for the load itself not to be missing, apart from those of its index."""
        return VALID

    def under(self, condition: ir.Expr, outcome: bool) -> AbstractContextManager[None]:
        """A context for walking the code that runs only if a condition has this outcome."""
        return nullcontext()

    def new_test(self, condition: Callable[[Span], ir.Expr]) -> Tests:
        self._tests.append(condition)
        return frozenset({len(self._tests) - 1})

    @property
    def test_count(self) -> int:
        return len(self._tests)

    def test_of(self, flag: ir.Expr) -> Tests:
        return self.new_test(lambda span: replace(flag, span=span))

    def new_flag(self, name: str, value: ir.Expr) -> tuple[ir.Var, Tests]:
        flag = ir.Var(f"has_{name}", Scalar.BOOL, value.span)
        self.out.append(ir.Let(flag, value, value.span))
        return flag, self.test_of(build.read(flag, value.span))

    def holds(self, tests: Tests, span: Span) -> ir.Expr:
        if NEVER in tests:
            return build.boolean(False, span)
        return build.all_of([self._tests[number](span) for number in sorted(tests - self.known)], span)

    @contextmanager
    def writing(self, known: Tests = VALID) -> Iterator[list[ir.Stmt]]:
        """Diverts statements into a block that will run only if `known` holds."""
        outer = self.out, self.known
        self.out, self.known = [], self.known | known
        yield self.out
        self.out, self.known = outer

    def safe(self, value: Tracked) -> ir.Expr:
        """The expression, made safe to evaluate whether or not it is missing."""
        expr, tests = value
        if isinstance(tests, tuple) or tests <= self.known or not self.speculation.is_unsafe_expression(expr):
            return expr
        return build.select(self.holds(tests, expr.span), expr, build.zero(expr.type, expr.span), expr.span)

    def repeatable(self, index: Tracked) -> Tracked:
        def named(part: ir.Expr) -> ir.Expr:
            if is_cheap_to_repeat(part):
                return part
            var = ir.Var("index", part.type, part.span, is_temporary=True)
            self.out.append(ir.Let(var, self.safe(Tracked(part, index.validity)), var.span))
            return build.read(var, var.span)

        return Tracked(bounds.map_values(index.expr, named), index.validity)

    def value(self, expr: ir.Expr) -> Tracked:
        if isinstance(expr, ir.Read):
            return Tracked(expr, self.variables.current.get(expr.var, VALID))
        if not walk.operands(expr) or isinstance(expr.type, Fragment):
            # A fragment goes only into warp operations, which no missing value can reach.
            return Tracked(expr, VALID)
        if (load := projected_load(expr)) is not None:
            return self._load(expr, load)
        if walk.short_circuits(expr):
            return self._choice(expr)
        operands = [self.value(operand) for operand in walk.operands(expr)]
        if isinstance(expr, ir.Call) and any(operand.validity for operand in operands):
            return self.call(expr, operands)
        return self.rebuilt(expr, operands, _validity_of(expr, [operand.validity for operand in operands]))

    def rebuilt(self, expr: ir.Expr, operands: Sequence[Tracked], validity: Validity) -> Tracked:
        """Gives an expression new operands. Each is made safe, unless the result's own tests include its tests."""
        covered = VALID if isinstance(validity, tuple) else validity
        parts = [part.expr if all_tests([part.validity]) <= covered else self.safe(part) for part in operands]
        return Tracked(walk.map_operands(expr, lambda _: parts.pop(0)), validity)

    def _load(self, projection: ir.Expr, load: ir.Load) -> Tracked:
        index, flag_arrays = self.value(load.index), self.flag_arrays.get(load.memory)
        tests = all_tests([index.validity]) | self.load_tests(load)
        if flag_arrays is None:
            return Tracked(with_index(projection, index.expr), tests)
        index, path, span = self.repeatable(index), _path_of(projection), load.span
        element: Validity = VALID
        for part, flags in flag_arrays.items():
            # The other fields may never have been written.
            if part[: len(path)] == path[: len(part)]:
                flag = self.safe(Tracked(build.load(flags, index.expr, span), tests))
                element = validities.with_part(element, load.type, part, self.new_flag("item", flag)[1])
        validity, expr = requiring(part_at(element, path), tests), with_index(projection, index.expr)
        return Tracked(self.safe(Tracked(expr, tests)) if isinstance(validity, tuple) else expr, validity)

    def _choice(self, whole: ir.Expr) -> Tracked:
        """A `Select`, `&&` or `||`. It becomes an `If` where the validity depends on the side that is chosen."""
        span = whole.span
        source, *sides = walk.operands(whole)
        if isinstance(whole, ir.Binary):
            sides.insert(whole.op is BinaryOp.AND, build.boolean(whole.op is BinaryOp.OR, span))
        condition = self.value(source)
        tests, steps, values = all_tests([condition.validity]), [], []
        for outcome, side in zip((True, False), sides, strict=True):
            with self.writing(tests) as statements, self.under(source, outcome):
                values.append(self.value(side))
            steps.append(statements)
        validity = requiring(values[0].validity, tests)
        if not any(steps) and validity == requiring(values[1].validity, tests):
            parts = (condition.expr, values[0].expr, values[1].expr)
            is_same = all(new is old for new, old in zip(parts, (source, *sides), strict=True))
            expr = whole if is_same else build.select(*parts, span)
            return Tracked(self.safe(Tracked(expr, tests)) if isinstance(validity, tuple) else expr, validity)
        chosen = ir.Var("chosen", whole.type, span, is_temporary=True)
        self.out.append(ir.Let(chosen, build.zero(whole.type, span), span))
        self.variables.set(chosen, VALID)
        arms = []
        for statements, value in zip(steps, values, strict=True):
            with self.writing(tests):
                statements.append(ir.Assign(chosen, (), self.safe(value), span))
            arms.append(Arm(statements, {chosen: requiring(value.validity, tests)}))
        self.out.append(self.only_if(tests, self.joined(condition.expr, tests, arms, span), span))
        return self.value(build.read(chosen, span))

    def joined(self, condition: ir.Expr, tests: Tests, arms: Sequence[Arm], span: Span) -> ir.If:
        """Builds an `If` from two arms, after which each variable has the validity that the arm taken gave it.

        Whatever either arm assigns is missing if the condition is. Where the arms differ in more than that, they set a
        flag.
        """
        for var in dict.fromkeys(var for arm in arms for var in arm.changes if var in self.variables.current):
            self._join(var, tests, arms, span)
        return ir.If(condition, tuple(arms[0].statements), tuple(arms[1].statements), span)

    def _join(self, var: ir.Var, condition: Tests, arms: Sequence[Arm], span: Span) -> None:
        @cache
        def merge(then: Tests, otherwise: Tests) -> Tests:
            if then == otherwise:
                return then
            if then | condition == otherwise | condition:
                return then | condition
            flag, test = self.new_flag(var.name, build.boolean(True, span))
            for arm, tests in zip(arms, (then - condition, otherwise - condition), strict=True):
                if tests - self.known and not (arm.statements and isinstance(arm.statements[-1], ir.Break)):
                    arm.statements.append(ir.Assign(flag, (), self.holds(tests, span), span))
            return test | condition

        then, otherwise = (arm.changes.get(var, self.variables.current[var]) for arm in arms)
        self.variables.set(var, validities.combine(then, otherwise, merge))

    def only_if(self, tests: Tests, statement: ir.Stmt, span: Span, otherwise: ir.Block = ()) -> ir.Stmt:
        if tests <= self.known:
            return statement
        condition = self.holds(tests, span)
        if isinstance(statement, ir.If) and not (statement.otherwise or otherwise):
            return ir.If(build.binary(BinaryOp.AND, condition, statement.condition, span), statement.then, (), span)
        return ir.If(condition, (statement,), otherwise, span)


def _path_of(projection: ir.Expr) -> Path:
    return (*_path_of(projection.record), projection.index) if isinstance(projection, ir.Field) else ()


def _validity_of(expr: ir.Expr, operands: list[Validity]) -> Validity:
    match expr:
        case ir.MakeRecord():
            return validities.of_parts(operands)
        case ir.Field():
            return part_at(operands[0], (expr.index,))
        case ir.MakeVariant():
            return validities.with_part(VALID, expr.type, (1 + expr.tag,), operands[0])
        case ir.HasTag():
            return part_at(operands[0], (0,))
        case ir.Payload():
            return part_at(operands[0], (1 + expr.tag,))
        case _:
            return all_tests(operands)
