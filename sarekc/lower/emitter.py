"""Collects the IR statements of one kernel or function, and preserves the order of evaluation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from sarekc.diagnostics.span import Link, Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.origins import Chain, Origins, SourceStatement
from sarekc.ir.paths import Gate, Path
from sarekc.ir.target import Modes
from sarekc.ir.types import Scalar, Tile, Type
from sarekc.lower.statements import Statements, may_fault
from sarekc.lower.values import Arm, Birth, Bundle, Outcome, Site, Value


class Purpose(Enum):
    """The kind of code that is being lowered, which decides the operations that it may use."""

    KERNEL = auto()
    FUNCTION = auto()
    HOST = auto()
    """A grid or a pipeline, which has only expressions over the parameters, and no statements."""
    CONSTANT = auto()
    PROBE = auto()
    """A speculative attempt to evaluate a call with constant arguments at compile time."""


class NeedsRunTime(Exception):
    """An operation is not possible for the current `Purpose`, such as a load in a constant, or a thread index in a pure
    function.
    """

    def __init__(self, span: Span) -> None:
        self.span = span


class Emitter:
    """The output of lowering one kernel, function, constant or host formula, with its remaining steps."""

    def __init__(self, purpose: Purpose, modes: Modes, steps: int) -> None:
        self.purpose = purpose
        self.modes = modes
        self.steps_left = steps
        self.is_static = purpose in (Purpose.CONSTANT, Purpose.PROBE)
        self.has_statements = purpose in (Purpose.KERNEL, Purpose.FUNCTION)
        self.is_on_host = purpose is Purpose.HOST
        self.statements = Statements()
        self.is_conditional = False
        self.mutable: set[ir.Var] = set()
        self.tile_assignments = 0
        # On the host, the branches and loops around what is being lowered, and the steps so far in the innermost.
        self.path: Path = ()
        self.steps: list[ir.Step] = []
        # The number of compile-time variables and arrays so far, and on the host the number of each that was changed.
        self.births = 0
        self.changed: list[int] = []
        # The values of the variables that never change, from which the alignment of a view is proved.
        self.definitions: dict[ir.Var, ir.Expr] = {}
        # The innermost call or round that is being lowered, which every new span records.
        self.within: Link | None = None
        self.origins = Origins()
        self._source = SourceStatement()
        self._body: object = None
        self._effects = 0

    def emit(self, statement: ir.Stmt) -> None:
        if not self.has_statements:
            raise NeedsRunTime(statement.span)
        self.statements.append(statement)
        self.origins.record(statement, self._source)
        self._effects += walk.has_effect(statement)

    def load(self, memory: ir.Memory, index: ir.Expr, span: Span) -> ir.Load:
        self.origins.record(load := build.load(memory, index, span), self._source)
        return load

    @contextmanager
    def afresh(self, body: object = None) -> Iterator[None]:
        """Starts a kernel body or a loop iteration, which edge guards treat as separate from any enclosing statement.

        `body` is its source expression, if it has one.
        """
        outer = self._source, self._body
        self._source, self._body = SourceStatement(Chain(self._source)), body
        try:
            yield
        finally:
            self._source, self._body = outer

    @contextmanager
    def chain(self, source: object) -> Iterator[Callable[[], None]]:
        """Starts a chain of `let` and `;`, and yields a function to call at the start of each step."""
        chain, effects, is_body = Chain(self._source), self._effects, source is self._body

        def begin_step() -> None:
            self._source = SourceStatement(chain, stands_alone=is_body or self._effects > effects)

        try:
            yield begin_step
        finally:
            self._source = chain.outer

    @contextmanager
    def inside(self, link: Link | None) -> Iterator[None]:
        outer, self.within = self.within, link
        try:
            yield
        finally:
            self.within = outer

    def birth(self) -> Birth:
        self.births += 1
        return Birth(self.statements, self.births)

    def try_to_change(self, birth: Birth) -> bool:
        """Notes a change of a compile-time variable or array, unless this point may not run once for each of those."""
        if not self.is_on_host:
            return not self.is_conditional
        if birth.block is not self.statements:
            return False
        self.changed.append(birth.number)
        return True

    def require_kernel(self, span: Span) -> None:
        if self.purpose is not Purpose.KERNEL:
            raise NeedsRunTime(span)

    @contextmanager
    def block(self, statements: Statements | None = None) -> Iterator[Statements]:
        """Redirects statements into a nested block, which runs conditionally."""
        outer = self.statements, self.is_conditional
        self.statements, self.is_conditional = Statements() if statements is None else statements, True
        try:
            yield self.statements
        finally:
            self.statements, self.is_conditional = outer

    @contextmanager
    def behind(self, gate: Gate) -> Iterator[list[ir.Step]]:
        """Redirects a pipeline's steps into a branch or a loop."""
        outer = self.path, self.steps
        self.path, self.steps = (*self.path, gate), []
        try:
            yield self.steps
        finally:
            self.path, self.steps = outer

    def arm(self, evaluate: Callable[[], Outcome]) -> Arm:
        with self.block() as statements:
            return Arm(statements, evaluate())

    def fresh(self, type_: Type, site: Site, fallback: str = "value") -> ir.Var:
        return ir.Var(site.name or fallback, type_, site.span, is_temporary=site.name is None)

    def declare(self, type_: Type, site: Site, fallback: str, statement: Callable[[ir.Var], ir.Stmt]) -> ir.Expr:
        """Emits a statement that declares its result, and reads that."""
        var = self.fresh(type_, site, fallback)
        self.emit(statement(var))
        return build.read(var, site.span)

    def filled(self, type_: Tile, element: ir.Expr, site: Site) -> ir.Expr:
        row, col = (ir.Var(name, Scalar.INT32, site.span) for name in ("row", "col"))
        body, shape = (ir.Yield(element, site.span),), (type_.rows, type_.cols)
        return self.declare(
            type_, site, "filled", lambda var: ir.TileMap(var, *shape, (), row, col, (), body, site.span)
        )

    def is_stable(self, expr: ir.Expr) -> bool:
        """Tests whether an expression's value is unaffected by any later statement."""
        return not any(
            (isinstance(part, ir.Read) and part.var in self.mutable)
            or (isinstance(part, ir.Load) and part.memory.space is not Space.TABLE)
            for part in walk.subexpressions(expr)
        )

    def is_atom(self, expr: ir.Expr) -> bool:
        """Tests whether an expression is free to duplicate, and has the same value wherever it is placed."""
        while isinstance(expr, (ir.Field, ir.Payload)):
            expr = expr.record if isinstance(expr, ir.Field) else expr.variant
        if isinstance(expr, ir.Read):
            return expr.var not in self.mutable
        return isinstance(expr, (ir.Position, ir.Length, ir.Measure, ir.Zero)) or ir.is_constant(expr)

    def define(self, expr: ir.Expr, var: ir.Var) -> ir.Expr:
        if self.is_on_host:
            return expr
        self.emit(ir.Let(var, expr, var.span))
        self.definitions[var] = expr
        return build.read(var, var.span)

    def pin_expr(self, expr: ir.Expr, name: str = "value") -> ir.Expr:
        """*Pins* an expression: binds it to a variable unless it is an atom, so that it can be used later or twice."""
        return expr if self.is_atom(expr) else self.define(expr, ir.Var(name, expr.type, expr.span, True))

    def pin(self, value: Value, name: str = "value") -> Value:
        if isinstance(value, Bundle):
            return Bundle(tuple([self.pin(member, name) for member in value.members])) if value.members else value
        return self.pin_expr(value, name) if isinstance(value, ir.Expr) else value

    def discard(self, value: Value) -> None:
        """Evaluates an unused value if it may fault, so that the interpreter checks it.

        Optimisation removes it later.
        """
        if isinstance(value, Bundle):
            for member in value.members:
                self.discard(member)
        elif isinstance(value, ir.Expr) and may_fault(value):
            self.pin_expr(value, "unused")

    def in_order(self, values: Sequence[Value], marks: Sequence[int], assigns_tile: bool) -> list[Value]:
        """Preserves left-to-right evaluation, by saving each operand that a later operand's statements could change.

        A value's mark is the number of statements just after it was lowered. A value whose edge guard may stop the
        thread is also saved before any later statements that may fault. A tile is costly to copy, so it is saved only
        if some operand `assigns_tile`.
        """
        results, (_, after_change, after_fault) = [], self.statements.summary()
        for value, mark in zip(reversed(values), reversed(marks), strict=True):
            if after_change > mark or (after_fault > mark and self._is_guarded_in_place(value)):
                with self.block() as saves:
                    results.append(self._stabilise(value, assigns_tile))
                if saves:
                    self.statements.insert_definitions(mark, saves)
            else:
                results.append(value)
        return results[::-1]

    def _is_guarded_in_place(self, value: Value, is_conditional: bool = False) -> bool:
        """Tests whether a value has a vector load whose guard might not precede the whole current statement."""
        if isinstance(value, Bundle):
            return any(map(self._is_guarded_in_place, value.members))
        if not isinstance(value, ir.Expr):
            return False
        if isinstance(value, ir.Load) and value.memory.space is Space.VECTOR:
            origin = self.origins.of(value)
            if is_conditional or origin is None or origin.whole is not self._source.whole:
                return True
        is_conditional = is_conditional or walk.short_circuits(value)
        return any(self._is_guarded_in_place(operand, is_conditional) for operand in walk.operands(value))

    def _stabilise(self, value: Value, assigns_tile: bool) -> Value:
        if isinstance(value, Bundle) and value.members:
            return Bundle(tuple([self._stabilise(member, assigns_tile) for member in value.members]))
        if not isinstance(value, ir.Expr) or (isinstance(value.type, Tile) and not assigns_tile):
            return value
        return value if self.is_stable(value) else self.pin(value)
