"""The state that every part of lowering shares."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen, unique
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.ir.target import DEFAULT_BLOCK, Modes
from sarekc.ir.types import Record
from sarekc.lower.budget import PART, Budget, OutOfStepsError
from sarekc.lower.emitter import Emitter, Purpose
from sarekc.lower.types import Ground, Substitution, TypeTable, bundled_fields
from sarekc.lower.values import UNIT, Bundle, Definition, Frame, Operation, Outcome, Site, Value
from sarekc.typecheck import typed

Copied = TypeVar("Copied", bound=Outcome)
_WRITTEN_OUT = frozenset({Bundle, ir.MakeRecord, ir.MakeVariant, ir.Zero})


@frozen
class LowerOptions:
    """`only` names the one kernel or pipeline to lower.

    `narrowest_warp` sizes the arrays that hold a value for each warp. No device has fewer than four lanes, so only the
    interpreter ever lowers it.
    """

    modes: Modes = Modes()
    block: ir.Shape = DEFAULT_BLOCK
    only: str | None = None
    narrowest_warp: int = 4


class KernelState:
    """What the body of a kernel may ask about its launch, and what it adds to its declaration."""

    def __init__(self, block: ir.Shape | None = None, warp: int | None = None) -> None:
        self.block = block
        self.warp = warp
        self.max_threads: int | None = None
        self.shared: list[ir.Memory] = []


class NeedsFixedBlock(Exception):
    """The kernel has an array with one element a thread: lower it again, with its block shape fixed."""


class NotConstantError(CompileError):
    """A run-time value stands where a constant must. Inlining or unfolding the function around it may cure that."""


@unique
class Activation:
    """A call of a recursive function that is being inlined. `block` holds the statements around the call."""

    definition: Definition
    block: list[ir.Stmt]


@unique
class Recursion:
    """How a function calls itself. One that `is_endless_unfolded` always does so outside tail position."""

    tail_calls: frozenset[typed.Apply]
    passed_on: frozenset[int]
    is_endless: bool
    is_endless_unfolded: bool


def _cure_for_shape(value: ir.Expr) -> str | None:
    places = {part.place for part in walk.subexpressions(value) if isinstance(part, ir.Position)}
    if Place.WARP_SIZE in places:
        return "`warp_size` is a constant only under `[@@warp n]`; for an element a warp, use `max_warps`"
    return "`block_dim_*` are constants only under `[@@block n]`" if Place.BLOCK_DIM in places else None


class Context(ABC):
    def __init__(self, library: Callable[[str], typed.Binding], options: LowerOptions, budget: Budget) -> None:
        self.library = library
        self.options = options
        self.budget = budget
        self.types = TypeTable(budget)
        self.diagnostics: dict[Diagnostic, None] = {}
        self.out = Emitter(Purpose.CONSTANT, options.modes, 0)
        self.kernel = KernelState()
        self.activations: list[Activation] = []
        # The same activations by function, and then by what is known of their arguments at compile time.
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

    @abstractmethod
    def outcome(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Outcome:
        """Lowers an expression whose branches are left open."""

    @abstractmethod
    def value(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Value:
        """Lowers an expression to one value."""

    @abstractmethod
    def values(self, exprs: Iterable[typed.Expr], frame: Frame) -> list[Value]:
        """Lowers operands from left to right."""

    @abstractmethod
    def call(self, function: Value, arguments: Sequence[Value], site: Site) -> Value:
        """Applies a function value."""

    @abstractmethod
    def top_level(self, binding: typed.Binding, types: Substitution) -> Value:
        """The value of a top-level definition."""

    @contextmanager
    def emitting(self, emitter: Emitter) -> Iterator[Emitter]:
        """Lowers something else in the middle of the current job."""
        outer, self.out = self.out, emitter
        try:
            yield emitter
        finally:
            self.out = outer

    def spend(self, span: Span) -> None:
        """Counts one step against the limit of the current kernel or constant, and against the budget."""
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
        """For the parts of a pattern or a value. They cost more as code, which every later stage goes through."""
        self.budget.charge((parts + 1) // 2 if self.out.is_static else PART * parts, span)

    def charge_copy(self, value: Copied, span: Span) -> Copied:
        """One name or element can stand for a large tuple or constant, which is written out wherever it is used."""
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
        # The members of a tuple are only looked at, while the parts of data will be printed.
        self.budget.charge(members // 2, span)
        self.charge_parts(parts, span)
        return value

    def report(self, problem: CompileError) -> None:
        """Records an error and carries on, unless this is a trial that may yet be thrown away."""
        if self.out.purpose is not Purpose.KERNEL:
            raise problem
        self.diagnostics.update(dict.fromkeys(problem.diagnostics))

    def data(self, value: Value, span: Span) -> ir.Expr | None:
        """The value as one expression, or None if it has no data in it."""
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

    def zero(self, type_: Ground, span: Span) -> Value:
        """A stand-in for the result of something that has faulted."""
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
            if isinstance(value, ir.Expr) and (cure := _cure_for_shape(value)):
                hint = cure
            raise NotConstantError([Diagnostic("not-constant", f"{what} must be known at compile time", span, hint)])
        return int(value.value)
