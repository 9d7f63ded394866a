"""Closure conversion for `Device.launch`: what a function reaches of its pipeline becomes a kernel's parameters.

    let n = Vector.length x / 2 in                          kernel p_kernel(n: int32, vector half: int32[], half_first)
    let half = Vector.sub x n n in                  =>        ... half[half_first + Within(i, n)] ...
    Device.launch 1 32 (fun () -> ... half.(i) ...)         launch p_kernel(Length(x) / 2, x, Length(x) / 2)

A name is converted when the kernel first uses it, so a helper that it calls captures only what it needs. Constants and
functions stay what they are. All the views of one source share one parameter, and so never overlap.
"""

from collections.abc import Hashable
from dataclasses import replace

from sarekc.diagnostics.diagnostic import Note, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.symbols import claim_name
from sarekc.ir.types import Scalar
from sarekc.lower import launch_views
from sarekc.lower.addressing import as_view, known_factor, scalar_names
from sarekc.lower.context import Context
from sarekc.lower.formulas import exactly
from sarekc.lower.operators import widened
from sarekc.lower.values import Bundle, Cell, Closure, Definition, Frame, Operation, Partial, StaticArray, Value, View
from sarekc.typecheck import typed

_ON_MEMORY = (ir.Load, ir.Length, ir.Measure, ir.Address)


class Captures:
    """The parameters of one kernel so far, each with what the pipeline passes for it.

    `trace` records all that lowering has learnt of the pipeline's values. Two kernels with equal traces are the same.
    """

    def __init__(self, cx: Context, span: Span) -> None:
        self._cx, self._span = cx, span
        self._given: dict[ir.Parameter, ir.Expr | ir.Memory] = {}
        self._names: set[str] = set()
        self._memories: dict[ir.Memory, ir.Memory] = {}
        # A formula is known by its identity, since it may be large. The table holds it, so that its id is not reused.
        self._formulas: dict[Hashable, tuple[ir.Expr, ir.Var]] = {}
        self._definitions: dict[Definition, Definition] = {}
        self._numbers: dict[object, int] = {}
        self.trace: list[Hashable] = []

    def argument_for(self, expr: ir.Expr) -> ir.Expr | None:
        """The pipeline's formula for one of the kernel's constants or parameters."""
        given = self._given.get(expr.var) if isinstance(expr, ir.Read) else expr if ir.is_constant(expr) else None
        return given if isinstance(given, ir.Expr) else None

    def signature(self, body: ir.Block, grid: ir.Expr) -> dict[ir.Parameter, ir.Expr | ir.Memory | ir.View]:
        """The parameters that the kernel uses, vectors first, with their arguments."""
        used = _symbols_in(body) | set(walk.reads([grid]))
        found: dict[ir.Parameter, ir.Expr | ir.Memory | ir.View] = {}
        for parameter, given in sorted(self._given.items(), key=lambda pair: isinstance(pair[0], ir.Var)):
            if parameter not in used:
                continue
            if isinstance(given, ir.Expr):
                found[parameter] = self._cx.host_expr(given, self._span)
            elif given.rank == 1:
                found[parameter] = given
            else:
                (found[parameter],) = launch_views.given(as_view(given, self._span), None, self._span)
        return found

    def value(self, value: Value, name: str) -> Value:
        """What stands in the kernel for one of the pipeline's values."""
        self._cx.budget.charge(2, self._span)
        self.trace.append(type(value).__name__)
        if isinstance(value, ir.Expr):
            return self.formula(value, name)
        match value:
            case ir.Memory():
                return self._memory(value, name)
            case View():
                return self._view(value, name)
            case Bundle():
                self.trace.append(len(value.members))
                return Bundle(tuple([self.value(member, name) for member in value.members]))
            case Cell():
                return Cell(None, self.value(value.value, name), value.owner)
            case Closure():
                self.trace.append(frozenset(value.types.items()))
                return Closure(self._definition(value.definition), value.types)
            case Partial():
                function = self.value(value.function, name)
                assert isinstance(function, (Closure, Operation))
                self.trace.append(len(value.arguments))
                return Partial(function, tuple([self.value(each, "argument") for each in value.arguments]))
            case StaticArray():
                self._require_constants(value)
                self.trace += [each and exactly(each) for each in value.elements]
        self.trace.append(value)
        return value

    def formula(self, formula: ir.Expr, name: str) -> ir.Expr:
        span = formula.span
        if ir.is_constant(formula):
            self.trace.append(exactly(formula))
            return formula
        key = formula if isinstance(formula, (ir.Read, ir.Length, ir.Measure)) else id(formula)
        if key not in self._formulas:
            # A kernel cannot take a single value of a storage type, so it takes the wider number that equals it.
            passed = widened(formula) if _is_storage(formula) else formula
            parameter = ir.Var(claim_name(name, self._names), passed.type, span)
            self._formulas[key], self._given[parameter] = (formula, parameter), passed
        parameter = self._formulas[key][1]
        self.trace.append((formula.type, self._number(parameter)))
        read = build.read(parameter, span)
        return build.convert(read, build.scalar_type(formula), span) if _is_storage(formula) else read

    def _number(self, thing: object) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _memory(self, memory: ir.Memory, name: str) -> ir.Memory:
        if memory.space is not Space.VECTOR:
            self.trace.append(memory)
            return memory
        if memory not in self._memories:
            self._memories[memory] = parameter = replace(memory, name=claim_name(name, self._names))
            self._given[parameter] = memory
        self.trace.append((memory.element, memory.rank, self._number(memory)))
        return self._memories[memory]

    def _view(self, view: View, name: str) -> View:
        source = self.value(view.memory, name)
        assert isinstance(source, (ir.Memory, StaticArray))

        def scalar(formula: ir.Expr, part: str) -> ir.Expr:
            if isinstance(formula, (ir.Length, ir.Measure)) and formula.memory is view.memory:
                assert isinstance(source, ir.Memory)
                axis = formula.axis if isinstance(formula, ir.Measure) else 0
                self.trace.append((ir.Measure, axis))
                return build.dimension(source, axis, formula.span)
            return self.formula(formula, part)

        self.trace.append(view.axes)
        names = iter(scalar_names(view, name))
        start = [self._index(index, next(names), len(view.start) == 1) for index in view.start]
        extents = [scalar(extent, next(names)) for extent in view.extents]
        pitch = scalar(view.pitch, next(names))
        return View(source, tuple(start), view.axes, tuple(extents), pitch, extents[-1], name)

    def _index(self, index: ir.Expr, name: str, is_in_vector: bool) -> ir.Expr:
        """The start of a view is passed in steps of a factor that it is known to have, which proves its alignment."""
        factor = min(known_factor(self._cx, index), WIDEST_ACCESS_BYTES)
        if factor == 1 or not is_in_vector or ir.is_constant(index):
            return self.formula(index, name)
        self.trace.append(factor)
        span, step = index.span, build.int32(factor, index.span)
        steps = self.formula(build.binary(BinaryOp.DIVIDE, index, step, span), name)
        return build.binary(BinaryOp.MULTIPLY, step, steps, span, plain=True)

    def _definition(self, definition: Definition) -> Definition:
        frame = definition.frame
        self.trace.append((definition.body, self._number(definition)))
        if frame.parent is None and not frame.values:
            return definition
        if definition not in self._definitions:
            self._definitions[definition] = replace(definition, frame=_CapturingFrame(self, frame))
        return self._definitions[definition]

    def _require_constants(self, array: StaticArray) -> None:
        if not all(element is None or ir.is_constant(element) for element in array.elements):
            message = "a kernel cannot capture an array of values that the host computes"
            notes = [Note("the array is made here", array.site.span)]
            raise error("not-constant", message, self._span, "make the array inside the kernel's function", notes)


class _CapturingFrame(Frame):
    """A frame of the pipeline, as a kernel sees it."""

    __slots__ = ("_captures", "_host")

    def __init__(self, captures: Captures, host: Frame) -> None:
        super().__init__(None, host.types, host.caller)
        self._captures, self._host = captures, host

    def beyond(self, binding: typed.Binding) -> Value | None:
        if (value := self._host.find(binding)) is None:
            return None
        self._captures.trace.append(binding)
        self.values[binding] = captured = self._captures.value(value, binding.name)
        return captured


def _is_storage(formula: ir.Expr) -> bool:
    return isinstance(formula.type, Scalar) and formula.type.is_storage


def _symbols_in(body: ir.Block) -> set[ir.Symbol]:
    found: set[ir.Symbol] = {part.memory for part in walk.all_expressions(body) if isinstance(part, _ON_MEMORY)}
    for statement in walk.statements(body):
        effects = statement.effects()
        found.update(walk.mentions(statement), effects.reads, effects.writes)
    return found
