"""Follows missing values through variables, private arrays, branches and loops.

A branch or a loop whose condition is missing does not run, and all that it could assign is then missing. Wherever
possible, validity is a set of tests that is known at compile time. It needs a flag at run time only where paths differ,
where a loop changes it, and in an array:

    let x = mut 0 in                    let x = 0
    if n > 0 then                       let has_x = true
      x := a.(i);               =>      if (n > 0)
    barrier ();                           x := Select(i < Length(a), a[i], 0)
    out.(i) <- x                          has_x := i < Length(a)
                                        Barrier(block)
                                        if (i < Length(out) && has_x)
                                          out[i] <- x
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple, TypeVar

from sarekc.analysis.access import changed_by, declared_by
from sarekc.diagnostics.span import Span
from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.types import Fragment, Scalar, Tile, Type
from sarekc.passes.guards import validity as validities
from sarekc.passes.guards.tracked_values import Arm, Tracked, ValueTracker
from sarekc.passes.guards.validity import MISSING, VALID, Path, Tests, Validity, all_tests, part_at, requiring
from sarekc.passes.rewriting import by_elements

# Each attempt finds the flags that one more trip round a loop needs. The last gives flags to everything.
_MOST_ATTEMPTS = 8
# More tests than this become one flag, so that a long chain of values does not repeat all the tests of those before.
_MOST_TESTS = 8

T = TypeVar("T")


class Flags(IntEnum):
    """How many flags record the validity of a variable or of an array's element."""

    NONE = 0
    ONE = 1
    FOR_EACH_PART = 2


class FlagPlan:
    """The flags that each private array needs, and that each variable needs in each loop that assigns it.

    A walk learns what a loop needs only at the loop's end. So it starts with no flags, and is repeated for as long as
    it asks for more.
    """

    def __init__(self) -> None:
        self._flags: dict[object, Flags] = {}
        self._default = Flags.NONE
        self._has_grown = False

    def paths(self, owner: object, type_: Type, span: Span, path: Path = ()) -> list[Path]:
        """Returns the paths of the parts that have a flag each, for a value that has this type at `path`."""
        flags = self.of(owner)
        if flags is Flags.FOR_EACH_PART:
            return validities.within_limit(validities.leaf_paths(type_, path), span)
        return [path] if flags is Flags.ONE else []

    def of(self, owner: object) -> Flags:
        return max(self._flags.get(owner, Flags.NONE), self._default)

    def require(self, owner: object, flags: Flags) -> None:
        if flags > self.of(owner):
            self._flags[owner], self._has_grown = flags, True

    def repeat_until_stable(self, attempt: Callable[[], T]) -> T:
        for _ in range(_MOST_ATTEMPTS):
            self._has_grown = False
            result = attempt()
            if not self._has_grown:
                return result
        self._default = Flags.FOR_EACH_PART
        return attempt()


def at_any_depth(holds: Callable[[ir.Stmt], bool], outside: type | None = None) -> Callable[[ir.Stmt], bool]:
    """Extends a predicate to hold of a statement if it holds of any statement nested in it.

    The bodies of statements of the type `outside` are not searched. The answers are cached, because each arm of a long
    `else if` asks about all the later ones.
    """
    answers: dict[ir.Stmt, bool] = {}

    def search(statement: ir.Stmt) -> bool:
        if statement not in answers:
            blocks = () if type(statement) is outside else walk.blocks(statement)
            answers[statement] = holds(statement) or True in [search(inner) for block in blocks for inner in block]
        return answers[statement]

    return search


class _LoopCarried(NamedTuple):
    """A part of a variable that a loop assigns, with its validity at the top of the loop and the flags that hold it."""

    var: ir.Var
    path: Path
    validity: Validity
    flags: dict[Path, ir.Var]


class _Loop(NamedTuple):
    statement: ir.Stmt
    carried: list[_LoopCarried]


class StatementTracker(ValueTracker):
    """A tracker that follows missing values through statements as well as expressions.

    `_control` has the tests that the conditions around the current statement need in order not to be missing.
    """

    def __init__(self, plan: FlagPlan, traps_nan: bool) -> None:
        super().__init__(traps_nan)
        self._plan = plan
        self._control = VALID
        self._loops: list[_Loop] = []
        self._skipped: set[ir.Symbol] = set()
        self._breaks = at_any_depth(lambda inner: isinstance(inner, ir.Break), outside=ir.While)
        self._has_unsafe_statement = at_any_depth(self.speculation.is_unsafe_statement)

    def needs_real_values(self, statement: ir.Stmt) -> bool:
        """Whether it contains an effect that no missing value may reach, even by deciding whether it runs."""
        return False

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def nested(self, block: ir.Block, known: Tests = VALID, control: Tests = VALID) -> Arm:
        mark, outer = self.variables.mark(), self._control
        self._control |= control
        with self.writing(known) as statements:
            self.block(block)
        self._control = outer
        return Arm(list(self.initialised(statements)), self.variables.rewind(mark))

    def initialised(self, statements: Iterable[ir.Stmt]) -> ir.Block:
        """Finishes a block: a variable gets an initial value if the branch that assigns it may be skipped."""
        return tuple(
            replace(statement, value=build.zero(statement.var.type, statement.span))
            if isinstance(statement, ir.Let) and statement.value is None and statement.var in self._skipped
            else statement
            for statement in statements
        )

    def statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Let(value=expr) if expr is not None:
                self.variables.set(statement.var, self._evaluate(statement, expr))
            case ir.Assign(var=var):
                part = requiring(self._evaluate(statement, statement.value), self._control)
                self._set(var, statement.path, part)
            case ir.Declare():
                self._declare(statement)
            case ir.Store() if statement.memory.space is Space.PRIVATE:
                self._store_private(statement)
            case ir.Copy() if statement.destination.space is Space.PRIVATE:
                self._copy_private(statement)
            case ir.If():
                self._if(statement)
            case ir.For():
                self._for(statement)
            case ir.While():
                self._while(statement)
            case ir.Break():
                self._update_flags(self._loops[-1], statement.span)
                self.out.append(statement)
            case ir.Check() if not walk.has_effect(statement):
                checked, tests = self.with_operands(statement)
                self.out.append(self.only_if(tests, checked, statement.span))
            case _:
                self._other(statement)

    def _evaluate(self, statement: ir.Let | ir.Assign, expr: ir.Expr) -> Validity:
        def shortened(tests: Tests) -> Tests:
            is_short = len(tests) <= _MOST_TESTS
            return tests if is_short else self.new_flag(statement.var.name, self.holds(tests, statement.span))[1]

        value = self.value(expr)
        validities.within_limit(validities.leaves_of(value.validity), statement.span)
        value = Tracked(value.expr, validities.map_tests(value.validity, shortened))
        self.out.append(walk.map_expressions(statement, lambda _: self.safe(value)))
        return value.validity

    def _set(self, var: ir.Var, path: Path, part: Validity) -> None:
        self.variables.set(var, validities.with_part(self.variables.current[var], var.type, path, part))

    def with_operands(self, statement: ir.Stmt) -> tuple[ir.Stmt, Tests]:
        """Returns the statement with its operands rewritten, and the tests that must hold for it to run."""
        operands = [self.value(expr) for expr in walk.expressions(statement)]
        tests = all_tests(operand.validity for operand in operands)
        return walk.map_expressions(statement, lambda _: operands.pop(0).expr), tests

    def _other(self, statement: ir.Stmt) -> None:
        if (var := walk.declared(statement)) is not None:
            self.variables.set(var, VALID)
        if isinstance(statement, ir.Native) and statement.default is not None:
            # A target's own code may run in place of the default, so the default is like a loop of one round or none.
            statement = replace(statement, default=self._loop_body(statement, statement.default, VALID))
        else:
            statement = walk.map_expressions(statement, lambda expr: bounds.map_values(expr, self._safe_value))
        self.out.append(statement)

    def _safe_value(self, expr: ir.Expr) -> ir.Expr:
        return self.safe(self.value(expr))

    def _if(self, statement: ir.If) -> None:
        span, condition = statement.span, self.value(statement.condition)
        test, tests = condition.expr, all_tests([condition.validity]) - self.known
        leaves_loop = bool(tests) and self._breaks(statement)
        if tests and self.needs_real_values(self._loops[-1].statement if leaves_loop else statement):
            test, tests = self.safe(condition), VALID
        elif leaves_loop:
            self._leave_loop_unless(tests, span)
            tests = VALID
        is_skipped = bool(tests) and self._has_unsafe_statement(statement)
        arms = []
        for outcome, block in ((True, statement.then), (False, statement.otherwise)):
            with self.under(statement.condition, outcome):
                arms.append(self.nested(block, tests if is_skipped else VALID, tests))
        branch = self.joined(test, tests, arms, span)
        self.out.append(self._skipped_unless(tests, branch, statement) if is_skipped else branch)

    def _for(self, loop: ir.For) -> None:
        bounded, tests = self.with_operands(loop)
        if tests and self.needs_real_values(loop):
            bounded, tests = walk.map_expressions(loop, self._safe_value), VALID
        body = self._loop_body(loop, loop.body, tests)
        self.out.append(self._skipped_unless(tests, walk.map_blocks(bounded, lambda _: body), loop))

    def _while(self, loop: ir.While) -> None:
        """The condition is tracked as the first statement of the body, and put back if it stays one test."""
        test = ir.If(loop.condition, (), (ir.Break(loop.span),), loop.span)
        match self._loop_body(loop, loop.body, VALID, test):
            case (ir.If(condition, (), (ir.Break(),)), *rest):
                self.out.append(replace(loop, condition=condition, body=tuple(rest)))
            case body:
                self.out.append(replace(loop, condition=build.boolean(True, loop.span), body=body))

    def _loop_body(self, statement: ir.Stmt, body: ir.Block, tests: Tests, test: ir.If | None = None) -> ir.Block:
        """Rewrites a loop's body, which runs only if `tests` hold.

        The flags of the variables that it assigns change only at the end of a round, so within a round they can serve
        as tests.
        """
        loop = _Loop(statement, [self._carry(statement, *part) for part in self._variables_set_in(body)])
        mark, outer = self.variables.mark(), self._control
        self._loops.append(loop)
        self._control = VALID
        with self.writing(tests) as statements:
            if test is None:
                self.block(body)
            else:
                self._if(test)
                with self.under(test.condition, True):
                    self.block(body)
            self._update_flags(loop, statement.span)
        self._loops.pop()
        self._control = outer
        self.variables.rewind(mark)
        for var, path, validity, _ in loop.carried:
            self._set(var, path, requiring(validity, tests | outer))
        return self.initialised(statements)

    def _variables_set_in(self, body: ir.Block) -> list[tuple[ir.Var, Path]]:
        assignments = (s for s in walk.statements(body) if isinstance(s, ir.Assign) and s.var in self.variables.current)
        parts = dict.fromkeys((assignment.var, assignment.path) for assignment in assignments)
        return [(var, path) for var, path in parts if not any((var, path[:end]) in parts for end in range(len(path)))]

    def _carry(self, loop: ir.Stmt, var: ir.Var, path: Path) -> _LoopCarried:
        flags = {}
        for part in self._plan.paths((loop, var), validities.type_at(var.type, path), var.span, path):
            first = part_at(self.variables.current[var], part)
            if isinstance(first, tuple):
                self._plan.require((loop, var), Flags.FOR_EACH_PART)
            flags[part], test = self.new_flag(var.name, self.holds(all_tests([first]), var.span))
            self._set(var, part, test)
        return _LoopCarried(var, path, part_at(self.variables.current[var], path), flags)

    def _update_flags(self, loop: _Loop, span: Span) -> None:
        """All the flags change at once, so a new value that needs another flag's old one is computed first."""
        updates = []
        for var, path, at_top, flags in loop.carried:
            whole = self.variables.current[var]
            if (now := part_at(whole, path)) != at_top:
                is_split = isinstance(now, tuple) or isinstance(at_top, tuple)
                self._plan.require((loop.statement, var), Flags.FOR_EACH_PART if is_split else Flags.ONE)
                updates += [(flag, self.holds(all_tests([part_at(whole, at)]), span)) for at, flag in flags.items()]
        changed: set[ir.Var] = set()
        assignments = []
        for flag, value in updates:
            if not changed.isdisjoint(walk.reads([value])):
                waiting = ir.Var(f"next_{flag.name}", Scalar.BOOL, span)
                self.out.append(ir.Let(waiting, value, span))
                assignments.append(ir.Assign(flag, (), build.read(waiting, span), span))
            elif value != build.read(flag, span):
                assignments.append(ir.Assign(flag, (), value, span))
            changed.add(flag)
        self.out += assignments

    def _leave_loop_unless(self, tests: Tests, span: Span) -> None:
        loop, mark = self._loops[-1], self.variables.mark()
        if tests <= self.known:
            return
        with self.writing() as statements:
            for var, path, *_ in loop.carried:
                self._set(var, path, MISSING)
            self._skip(loop.statement)
            self.statement(ir.Break(span))
        self.variables.rewind(mark)
        self.out.append(ir.If(build.negation(self.holds(tests, span)), tuple(statements), (), span))

    def _skipped_unless(self, tests: Tests, tracked: ir.Stmt, original: ir.Stmt) -> ir.Stmt:
        if tests <= self.known:
            return tracked
        with self.writing() as otherwise:
            self._skip(original)
        return self.only_if(tests, tracked, original.span, tuple(otherwise))

    def _skip(self, skipped: ir.Stmt) -> None:
        """Emits what replaces a statement that does not run: all that it could store in private arrays is missing."""
        inner = list(walk.statements((skipped,)))
        own = {symbol for statement in inner for symbol in declared_by(statement)}
        stores: dict[tuple[ir.Memory, Path], None] = {}
        for statement in inner:
            for symbol in changed_by(statement):
                if isinstance(symbol, ir.Var) and not isinstance(symbol.type, (Fragment, Tile)):
                    self._skipped.add(symbol)
                elif isinstance(symbol, ir.Memory) and symbol.space is Space.PRIVATE and symbol not in own:
                    stores[symbol, statement.path if isinstance(statement, ir.Store) else ()] = None
        for array, path in stores:
            self._make_missing(array, path, skipped.span)

    def _declare(self, statement: ir.Declare) -> None:
        array = statement.memory
        self.out.append(statement)
        if paths := self._plan.paths(array, array.element, array.span):
            name = f"has_{array.name}"
            self.flag_arrays[array] = {path: replace(array, name=name, element=Scalar.BOOL) for path in paths}
            self.out += [ir.Declare(flags, statement.span) for flags in self.flag_arrays[array].values()]

    def _store_private(self, store: ir.Store) -> None:
        index, value = self.value(store.index), self.value(store.value)
        if store.memory in self.flag_arrays:
            index = self.repeatable(index)
        tests = all_tests([index.validity])
        with self.writing(tests) as statements:
            self._write(replace(store, index=index.expr, value=self.safe(value)), value.validity)
        if tests <= self.known:
            self.out += statements
        else:
            with self.writing() as otherwise:
                self._make_missing(store.memory, store.path, store.span)
            self.out.append(ir.If(self.holds(tests, store.span), tuple(statements), tuple(otherwise), store.span))

    def _write(self, store: ir.Store, validity: Validity) -> None:
        """Stores an element and its flags. The flags go first, since the store may change what its index reads."""
        array, span = store.memory, store.span
        if not isinstance(array.element, Fragment) and (
            all_tests([validity]) - self.known or array in self.flag_arrays
        ):
            self._plan.require(array, Flags.FOR_EACH_PART if store.path or isinstance(validity, tuple) else Flags.ONE)
        for part, flags in self.flag_arrays.get(array, {}).items():
            if part[: len(store.path)] == store.path:
                tests = all_tests([part_at(validity, part[len(store.path) :])])
                self.out.append(ir.Store(flags, store.index, (), self.holds(tests, span), span))
        self.out.append(store)

    def _make_missing(self, array: ir.Memory, path: Path, span: Span) -> None:
        """Marks a part of every element as missing. It also stores zeros, so that no element is read unwritten."""
        if isinstance(array.element, Fragment):
            return
        counter = ir.Var("k", Scalar.INT32, span)
        zero = build.zero(validities.type_at(array.element, path), span)
        with self.writing() as body:
            self._write(ir.Store(array, build.read(counter, span), path, zero, span), MISSING)
        last = build.int32((array.length or 0) - 1, span)
        self.out.append(ir.For(counter, build.int32(0, span), last, False, tuple(body), span, plain=True))

    def _copy_private(self, copy: ir.Copy) -> None:
        mark = len(self.out)
        tracked, tests = self.with_operands(copy)
        if tests or copy.source in self.flag_arrays or copy.destination in self.flag_arrays:
            del self.out[mark:]
            # The copy may change what its own indices read.
            source, destination = (bounds.map_values(index, self._saved) for index in walk.expressions(copy))
            self.statement(by_elements(replace(copy, source_index=source, destination_index=destination)))
        else:
            self.out.append(tracked)

    def _saved(self, index: ir.Expr) -> ir.Expr:
        var = ir.Var("index", index.type, index.span, is_temporary=True)
        self.statement(ir.Let(var, index, index.span))
        return build.read(var, index.span)
