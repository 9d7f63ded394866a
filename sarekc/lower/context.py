"""Defines the state and the interface that all parts of lowering share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.span import Span, inlined
from sarekc.frozen import frozen, unique
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.ir.target import DEFAULT_BLOCK, Modes
from sarekc.ir.types import Record
from sarekc.lower.budget import PART, Budget, OutOfStepsError
from sarekc.lower.emitter import Emitter, NeedsRunTime, Purpose
from sarekc.lower.formulas import Formulas
from sarekc.lower.types import Ground, Substitution, TypeTable, bundled_fields, has_no_zero
from sarekc.lower.values import UNIT, Bundle, Definition, Faulted, Frame, Operation, Outcome, Request, Site, Value
from sarekc.registry.entry import Form
from sarekc.typecheck import typed

Copied = TypeVar("Copied", bound=Outcome)
_WRITTEN_OUT = frozenset({Bundle, ir.MakeRecord, ir.MakeVariant, ir.Zero})


@frozen
class LowerOptions:
    """The options for lowering a program.

    `only` selects a single kernel or pipeline. `narrowest_warp` is the smallest warp size to support, which sizes the
    arrays that hold a value for each warp. No device has fewer than four lanes, so only the interpreter needs less.
    """

    modes: Modes = Modes()
    block: ir.Shape = DEFAULT_BLOCK
    only: str | None = None
    narrowest_warp: int = 4


class KernelState:
    """The state of the kernel being lowered: its fixed launch shape, and the declarations that its body adds."""

    def __init__(self, block: ir.Shape | None = None, warp: int | None = None) -> None:
        self.block = block
        self.warp = warp
        self.max_threads: int | None = None
        self.shared: list[ir.Memory] = []


class NeedsFixedBlock(Exception):
    """Raised for an array with an element for each thread, so that the kernel is lowered again with a fixed block."""


class NeedsSlidingViews(Exception):
    """Raised by a tail call that passes another view, so that the loop is lowered again with variables for it."""


class NotConstantError(CompileError):
    """A run-time value is used where a constant is required. Inlining the enclosing function may make it constant."""


@unique
class Activation:
    """A call of a recursive function that is being inlined. `block` is the statement list that contains the call."""

    definition: Definition
    block: list[ir.Stmt]


@unique
class Recursion:
    """The results of analysing how a function calls itself.

    `passed_on` holds the parameters that every tail call passes unchanged. `is_endless` means that every path has a
    recursive call, and `is_endless_unfolded` that every path has one outside tail position.
    """

    tail_calls: frozenset[typed.Apply]
    passed_on: frozenset[int]
    is_endless: bool
    is_endless_unfolded: bool


def _hint_for_shape(value: ir.Expr) -> str | None:
    places = {part.place for part in walk.subexpressions(value) if isinstance(part, ir.Position)}
    if Place.WARP_SIZE in places:
        return "`warp_size` is a constant only under `[@@warp n]`; for an element a warp, use `max_warps`"
    return "`block_dim_*` are constants only under `[@@block n]`" if Place.BLOCK_DIM in places else None


class Context(ABC):
    """The shared state of lowering. Its abstract methods let other modules call back into the evaluator."""

    def __init__(self, library: Callable[[str], typed.Binding], options: LowerOptions, budget: Budget) -> None:
        self.library = library
        self.options = options
        self.formulas = Formulas()
        self.budget = budget
        self.types = TypeTable(budget)
        self.diagnostics: dict[Diagnostic, None] = {}
        self.out = Emitter(Purpose.CONSTANT, options.modes, 0)
        self.kernel = KernelState()
        # The emitter of the pipeline being lowered, and the length of each of its temporaries where that is in scope.
        self.pipeline_body: Emitter | None = None
        self.temporaries: dict[ir.Memory, ir.Expr] = {}
        self.activations: list[Activation] = []
        # Indexes of `activations`: by function, and by function and the compile-time part of its arguments.
        self.depths: Counter[Definition] = Counter()
        self.active: dict[tuple[Definition, Hashable], Activation] = {}
        self.failed_probes: set[tuple[Definition, Hashable]] = set()
        self.recursions: dict[typed.Expr, Recursion] = {}
        self.inline_limits: dict[Definition | None, int] = {}
        self.functions: dict[Hashable, ir.Function | None] = {}
        self.primitives: dict[Hashable, ir.Primitive] = {}
        self.too_slow_to_probe: set[typed.Expr] = set()
        self.tested_matches: dict[typed.Match, Substitution] = {}
        self.unfolding: set[Definition] = set()
        # The bodies of the recursive functions whose tail calls are known to pass other views than they were given.
        self.sliding: set[typed.Expr] = set()

    @abstractmethod
    def outcome(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Outcome:
        """Lowers an expression, leaving a final branch or tail call pending for the caller to emit."""

    @abstractmethod
    def value(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Value:
        """Lowers an expression to a single value."""

    @abstractmethod
    def values(self, exprs: Iterable[typed.Expr], frame: Frame) -> list[Value]:
        """Lowers operands from left to right."""

    @abstractmethod
    def call(self, function: Value, arguments: Sequence[Value], site: Site) -> Value:
        """Applies a function value."""

    @abstractmethod
    def top_level(self, binding: typed.Binding, types: Substitution) -> Value:
        """Returns the value of a top-level definition, instantiated at `types`."""

    @abstractmethod
    def require_on_host(self, fits: ir.Expr, span: Span) -> None:
        """Has the launcher test that the view made at `span` lies inside its source."""

    @abstractmethod
    def pipeline_call(self, form: Form, call: Request) -> Value:
        """Lowers a built-in that only a pipeline can use."""

    @abstractmethod
    def host_branch(self, condition: ir.Expr, then: list[ir.Step], otherwise: list[ir.Step], span: Span) -> None:
        """Adds a branch to the pipeline being lowered."""

    @abstractmethod
    def host_loop(
        self, first: ir.Expr, last: ir.Expr, body: Callable[[ir.Expr], None], site: Site, descending: bool
    ) -> None:
        """Adds a loop to the pipeline being lowered, or its rounds."""

    def placed(self, span: Span, frame: Frame) -> Span:
        """The span for code that may fault, which records the calls around it. The library's code has its caller's."""
        within = self.out.within
        return frame.caller or (span if within is None else inlined(span, within))

    def host_expr(self, value: Value, span: Span, has_block: bool = False) -> ir.Expr:
        """Checks that a host can compute a value. Only a kernel's own attributes have a block."""
        expr = self.expr(value, span)
        # Fusion compares and hashes it as a tree.
        self.budget.charge(self.formulas.parts(expr, span) // 4, span)
        if (part := self.formulas.obstacle(expr, has_block)) is not None:
            raise NeedsRunTime(part.span)
        return expr

    @contextmanager
    def emitting(self, emitter: Emitter) -> Iterator[Emitter]:
        """Temporarily switches to another emitter, for example to lower a helper in the middle of a kernel."""
        outer, self.out = self.out, emitter
        try:
            yield emitter
        finally:
            self.out = outer

    def spend(self, span: Span) -> None:
        """Charges one step to the limit of the current kernel or constant, and to the budget."""
        self.budget.charge(1, span)
        self.out.steps_left -= 1
        if self.out.steps_left < 0:
            if self.out.is_static:
                message = f"this takes more than {limits.MAX_CONSTANT_STEPS:,} steps to compute at compile time"
                hint = "if its loops and recursion do end, compute it on the host and pass it to the kernel"
                raise OutOfStepsError(message, span, hint)
            message = f"with its helpers inlined, this has more than {limits.MAX_KERNEL_STEPS:,} expressions"
            raise OutOfStepsError(message, span, "use a loop in place of repeated or recursive calls")

    def charge_parts(self, parts: int, span: Span) -> None:
        """Charges for the parts of a pattern or a value. Emitted code costs more, since every later pass visits it."""
        self.budget.charge((parts + 1) // 2 if self.out.is_static else PART * parts, span)

    def charge_copy(self, value: Copied, span: Span) -> Copied:
        """Charges for the size of a value.

        A name can refer to a large tuple or constant, which is copied at each use.
        """
        if type(value) not in _WRITTEN_OUT:
            return value
        members, parts = 0, 0
        pending: list[object] = [value]
        while pending:
            match part := pending.pop():
                case Bundle():
                    members += len(part.members)
                    pending += part.members
                case ir.MakeRecord() | ir.MakeVariant():
                    operands = walk.operands(part)
                    parts += len(operands)
                    pending += operands
                case ir.Zero():
                    parts += self.types.parts(part.type).in_a_value
        # The members of a tuple are only traversed, while the parts of data will also be printed.
        self.budget.charge(members // 2, span)
        self.charge_parts(parts, span)
        return value

    def report(self, problem: CompileError) -> None:
        """Records an error and continues in a kernel. Elsewhere it raises, because the work may be speculative."""
        if self.out.purpose is not Purpose.KERNEL:
            raise problem
        self.diagnostics.update(dict.fromkeys(problem.diagnostics))

    def data(self, value: Value, span: Span) -> ir.Expr | None:
        """Converts a value to a single IR expression, or to None if it contains no data."""
        if isinstance(value, ir.Expr):
            return value
        if not isinstance(value, Bundle):
            hint = "which function, vector, array or reference a name means must be known at compile time"
            raise error("not-data", "only data can be stored or chosen here", span, hint)
        members = [self.data(member, span) for member in value.members]
        type_ = self.types.tuple_of(tuple([None if member is None else member.type for member in members]), span)
        return self.record(type_, members, span)

    def record(self, type_: Record | None, members: Sequence[ir.Expr | None], span: Span) -> ir.Expr | None:
        return None if type_ is None else ir.MakeRecord(tuple([m for m in members if m is not None]), type_, span)

    def expr(self, value: Value, span: Span) -> ir.Expr:
        found = self.data(value, span)
        if found is None:
            raise error("not-data", "this has no data in it, so it cannot be stored or passed", span)
        return found

    def member(self, value: Value, position: int, span: Span) -> Value:
        if isinstance(value, Bundle):
            return value.members[position] if value.members else UNIT
        assert isinstance(value, ir.Expr)
        assert isinstance(value.type, Record)
        slot = self.types.slots(value.type)[position]
        return UNIT if slot is None else build.field(value, slot, span)

    def after_fault(self, type_: Ground, span: Span) -> Outcome:
        """The result of a path that has faulted."""
        return Faulted(span) if has_no_zero(type_) else self.zero(type_, span)

    def zero(self, type_: Ground, span: Span) -> Value:
        """Returns a placeholder value of a type, for the result of an operation that has faulted."""
        if isinstance(type_, tuple) and type_[0] == "->":
            return Operation(1, lambda _, site: self.zero(type_[1][1], site.span))
        if isinstance(type_, tuple) and type_[0] == "*":
            return Bundle(tuple([self.zero(member, span) for member in type_[1]]))
        if (fields := bundled_fields(type_)) is not None:
            return Bundle(tuple([self.zero(field, span) for field in fields]))
        lowered = self.types.of(type_, span)
        if lowered is None:
            return UNIT
        self.charge_parts(self.types.parts(lowered).in_a_value, span)
        return build.zero(lowered, span)

    def constant(self, value: Value, what: str, span: Span) -> int:
        if not isinstance(value, ir.Const):
            hint = "use a literal, a top-level constant, or something computed from those alone"
            if isinstance(value, ir.Expr) and (specific := _hint_for_shape(value)):
                hint = specific
            raise NotConstantError([Diagnostic("not-constant", f"{what} must be known at compile time", span, hint)])
        return int(value.value)
