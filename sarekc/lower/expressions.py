"""The partial evaluator's main dispatch, which lowers each kind of typed expression."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from typing import assert_never

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Note, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import COMPARISONS, AtomicOp, BinaryOp, Space
from sarekc.ir.types import Record, Type, Variant
from sarekc.lower import budget, calls, cells, intrinsics, loops, memory, patterns, threads
from sarekc.lower.branches import fork, settle
from sarekc.lower.builtins import builtin
from sarekc.lower.context import Context, LowerOptions
from sarekc.lower.emitter import Emitter, NeedsRunTime, Purpose
from sarekc.lower.operators import widened
from sarekc.lower.tail_calls import short_circuit, spine_of
from sarekc.lower.types import Ground, Substitution, arguments_of, bundled_fields, charge_for_type, ground, source_type
from sarekc.lower.values import (
    UNIT,
    Bundle,
    Closure,
    Definition,
    Faulted,
    Fork,
    Frame,
    Operation,
    Outcome,
    Request,
    Site,
    StaticArray,
    TailCall,
    Value,
)
from sarekc.registry.entry import AtomicUpdate, Form
from sarekc.typecheck import typed
from sarekc.typecheck.mismatch import no_instance
from sarekc.typecheck.types import Type as SourceType

# Deep expressions are spilled to variables, because clang allows only 256 levels of brackets, and one IR level may
# print as several. Measuring only at every sixteenth source level keeps expressions under twice this depth, and costs
# ordinary code nothing.
_SPILL_DEPTH = 16


def _size(value: Value) -> int:
    if isinstance(value, Bundle):
        return sum(map(_size, value.members))
    return walk.nodes_in(value) if isinstance(value, ir.Expr) else 0


def _leaning_left(chain: typed.Apply, op: BinaryOp) -> typed.Apply:
    """Reassociates a long `a && (b && c)` to `(a && b) && c`, so that its spilled parts are sequential, not nested."""
    left, right = chain.arguments
    links = 0
    while isinstance(right, typed.Apply) and short_circuit(right) is op:
        left = typed.Apply(chain.function, (left, right.arguments[0]), chain.type, chain.span)
        right, links = right.arguments[1], links + 1
    return chain if links < _SPILL_DEPTH else typed.Apply(chain.function, (left, right), chain.type, chain.span)


def _operands(element: typed.Index | typed.TensorIndex) -> tuple[typed.Expr, ...]:
    return (element.memory, element.index) if isinstance(element, typed.Index) else (element.tensor, *element.indices)


def _form_of(callee: typed.Expr) -> object:
    return callee.entry.meaning if type(callee) is typed.Builtin else None


def _root_and_fields(place: typed.Expr) -> tuple[typed.Expr, list[typed.Field]]:
    """Takes `root.a.b` apart. The fields are in the order in which they are written."""
    fields = []
    while isinstance(place, typed.Field):
        fields.append(place)
        place = place.record
    return place, fields[::-1]


class Evaluator(Context):
    def __init__(self, library: Callable[[str], typed.Binding], options: LowerOptions, steps: budget.Budget) -> None:
        super().__init__(library, options, steps)
        self._leaves: dict[typed.Expr, tuple[Substitution, Value]] = {}
        self._constants: dict[Hashable, Value] = {}
        self._computed: set[typed.Binding] = set()
        self._endless: dict[Hashable, budget.OutOfStepsError] = {}
        self._nesting = 0

    @abstractmethod
    def launch(self, routine: typed.Kernel | typed.Pipeline, arguments: Sequence[Value], span: Span) -> None:
        """Adds a launch to the pipeline being lowered, or the steps of another pipeline."""

    @abstractmethod
    def temporary(self, element: Type, length: ir.Expr, site: Site) -> ir.Memory:
        """Adds a vector to the pipeline being lowered."""

    def call(self, function: Value, arguments: Sequence[Value], site: Site) -> Value:
        return settle(self, calls.apply(self, function, arguments, site), site)

    def value(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Value:
        span = frame.caller or expr.span
        # Half of all steps are operators and literals, so each is cached for the types that it last had.
        if (leaf := self._leaves.get(expr)) and leaf[0] is frame.types and frame.caller is None:
            self.spend(span)
            return leaf[1]
        self._nesting += 1
        try:
            value = self.outcome(expr, frame, name)
            if isinstance(value, (Fork, TailCall, Faulted)):
                value = settle(self, value, Site(span, name))
        finally:
            self._nesting -= 1
        if self.out.is_on_host and isinstance(value, ir.Expr):
            self.budget.charge(self.formulas.parts(value, span, is_used=False) // 16, span)
        if self._nesting % _SPILL_DEPTH == 0 and isinstance(value, ir.Expr) and self._is_too_deep(value, span):
            return self.out.pin(value, "part")
        return value

    def _is_too_deep(self, expr: ir.Expr, span: Span) -> bool:
        level = [expr]
        for _ in range(_SPILL_DEPTH):
            if not (level := [operand for part in level for operand in walk.operands(part)]):
                return False
            self.budget.charge(len(level) // 8, span)
        return True

    def _leaf(self, node: typed.Builtin | typed.Constant, frame: Frame, site: Site) -> Outcome:
        value: Outcome
        if isinstance(node, typed.Constant):
            value = patterns.literal(self, node, frame)
        else:
            value = builtin(self, node.entry, self.types.ground(node.type, frame.types, site.span), site)
            if not isinstance(value, Operation):
                # Do not cache a value such as `warp_size`, which depends on the kernel.
                return value
        if frame.caller is None:
            self._leaves[node] = (frame.types, value)
        return value

    def values(self, exprs: Iterable[typed.Expr], frame: Frame) -> list[Value]:
        # A generator would be slow here in a deep recursion, because CPython walks all running generators when one
        # ends.
        values, marks, out = [], [], self.out
        tile_assignments = out.tile_assignments
        for expr in exprs:
            values.append(self.value(expr, frame))
            marks.append(len(out.statements))
        if not marks or marks[0] == marks[-1]:
            return values
        self.budget.charge(sum(map(_size, values[: marks.index(marks[-1])])) // 4, frame.caller or expr.span)
        return out.in_order(values, marks, out.tile_assignments > tile_assignments)

    def outcome(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Outcome:
        span = frame.caller or expr.span
        self.spend(span)
        if isinstance(expr, typed.Use):
            return self.charge_copy(self._use(expr, frame, span, name), span)
        if self.out.within is not None:
            span = self.placed(expr.span, frame)
        match expr:
            case typed.Apply():
                return self._apply(expr, frame, Site(span, name))
            case typed.Builtin() | typed.Constant():
                return self._leaf(expr, frame, Site(span, name))
            case typed.Index() | typed.TensorIndex():
                array, *indices = self.values(_operands(expr), frame)
                return memory.load(self, array, [self.expr(index, span) for index in indices], span)
            case typed.Assign():
                self._assign(expr, frame, span)
            case typed.Sequence():
                with self.out.chain(expr) as begin_step:
                    for step in expr.steps:
                        begin_step()
                        self._step(step, frame)
                    begin_step()
                    return self.outcome(expr.result, frame, name)
            case typed.If():
                then, otherwise = expr.then, expr.otherwise
                return fork(
                    self,
                    self.expr(self.value(expr.condition, frame), span),
                    lambda: self.outcome(then, frame, name),
                    lambda: UNIT if otherwise is None else self.outcome(otherwise, frame, name),
                    frame.caller or expr.condition.span,
                )
            case typed.Field():
                if (known := self._named_constant(expr.record, frame)) is not None:
                    self.spend(span)
                    return self.charge_copy(self.member(known, expr.index, span), span)
                record = self.value(expr.record, frame)
                return self.member(record if isinstance(record, ir.Expr) else self.out.pin(record), expr.index, span)
            case typed.Product():
                return self._product(expr, frame, span)
            case typed.Lambda():
                return self._closure(expr, frame, name)
            case typed.Match():
                return patterns.lower_match(self, expr, frame, Site(span, name))
            case typed.For():
                loops.lower_for(self, expr, frame, span)
            case typed.While():
                loops.lower_while(self, expr, frame, span)
            case typed.Construct():
                variant = self.types.of(ground(expr.type, frame.types), span)
                assert isinstance(variant, Variant)
                payload = None if expr.payload is None else self.data(self.value(expr.payload, frame), span)
                return ir.MakeVariant(expr.tag, payload, variant, span)
            case typed.NewMemory():
                return self._new_memory(expr, frame, Site(span, name))
            case typed.ArrayLiteral():
                elements = iter(expr.elements)
                site = Site(span, name)
                return memory.filled_array(
                    self, len(expr.elements), lambda _: self.value(next(elements), frame), site, write_out=True
                )
            case typed.Pragma():
                return self._pragma(expr, frame, Site(span, name))
            case typed.Assert():
                return self._assert(expr, frame, span)
            case typed.Printf():
                values = [widened(self.expr(value, span)) for value in self.values(expr.values, frame)]
                self.out.emit(ir.Print(expr.texts, expr.formats, tuple(values), span))
            case typed.UserIntrinsic():
                return intrinsics.user_intrinsic(self, expr, frame, Site(span, name))
            case typed.Native():
                return intrinsics.native(self, expr, frame, Site(span, name))
            case typed.Launch():
                self.launch(self._instance(expr, frame, span), self.values(expr.arguments, frame), span)
            case _:
                assert_never(expr)
        return UNIT

    def _instance(self, launch: typed.Launch, frame: Frame, span: Span) -> typed.Kernel | typed.Pipeline:
        if len(launch.kernels) == 1:
            return launch.kernels[0]
        given = [self.types.ground(argument.type, frame.types, span) for argument in launch.arguments]
        for kernel in launch.kernels:
            self.budget.charge(len(given), span)
            if given == [ground(parameter.type, {}) for parameter in kernel.parameters]:
                return kernel
        raise CompileError([no_instance(launch.kernels, [source_type(type_) for type_ in given], span)])

    def top_level(self, binding: typed.Binding, types: Substitution) -> Value:
        key = (binding, *(types.get(generic) for generic in binding.generics))
        if key not in self._constants:
            definition, frame = binding.definition, Frame(None, types)
            assert definition is not None, f"{binding.name} is not in scope"
            if isinstance(definition, typed.Lambda):
                own_name = binding if binding.is_recursive else None
                self._constants[key] = self._closure(definition, frame, binding.name, own_name)
            else:
                self._constants[key] = self._compute(binding, definition, frame, key)
        return self._constants[key]

    def _compute(self, binding: typed.Binding, definition: typed.Expr, frame: Frame, key: Hashable) -> Value:
        if key in self._endless:
            # A speculative evaluation swallowed this error, and finding it again would take just as long.
            raise self._endless[key].with_traceback(None)
        try:
            # A generic constant can have many instances, so each one after the first is charged to its user.
            with nullcontext() if binding in self._computed else self.budget.definition():
                value = self.constant_value(definition, frame, f"`{binding.name}`", binding.name)
        except budget.OutOfStepsError as problem:
            self._endless[key] = problem
            raise
        self._computed.add(binding)
        return value

    def constant_value(self, expr: typed.Expr, frame: Frame, what: str, name: str | None = None) -> Value:
        try:
            with self.emitting(Emitter(Purpose.CONSTANT, self.options.modes, limits.MAX_CONSTANT_STEPS)) as out:
                return out.pin(self.value(expr, frame, name))
        except NeedsRunTime as need:
            hint = "only a kernel or a function can depend on a thread or on memory"
            notes = [] if need.span == expr.span else [Note("this is known only at run time", need.span)]
            raise error("not-constant", f"{what} must be known at compile time", expr.span, hint, notes) from None

    def _closure(
        self, node: typed.Lambda, frame: Frame, name: str | None, binding: typed.Binding | None = None
    ) -> Closure:
        parameters, body = list(node.parameters), node.body
        while isinstance(body, typed.Lambda):
            parameters += body.parameters
            body = body.body
        self.budget.charge(len(parameters) // 16, node.span)
        return Closure(Definition(tuple(parameters), body, frame, name, binding, node.span), frame.types)

    def _use(self, node: typed.Use, frame: Frame, span: Span, name: str | None) -> Outcome:
        binding = node.binding
        types: Substitution = frame.types
        if node.types:
            types = {var: ground(type_, frame.types) for var, type_ in zip(binding.generics, node.types, strict=True)}
            for type_ in types.values():
                charge_for_type(self.budget, type_, span)
        if binding.definition is not None:
            own = {var: types[var] for var in binding.generics if var in types}
            if isinstance(binding.definition, typed.UserIntrinsic):
                return intrinsics.user_intrinsic(self, binding.definition, Frame(None, own), Site(span, name))
            return self.top_level(binding, types if binding.is_recursive and not node.types else own)
        value = frame.find(binding)
        assert value is not None, f"{binding.name} is not in scope"
        if binding.is_variable:
            return cells.read_cell(self, value, span)
        if isinstance(value, Closure) and (node.types or binding.is_recursive):
            return Closure(value.definition, {**value.types, **types})
        return build.read(value.var, span) if isinstance(value, ir.Read) else value

    def _named_constant(self, expr: typed.Expr, frame: Frame) -> ir.MakeRecord | None:
        """Returns the constant record that a name refers to, if known, so that one field can be read without a copy."""
        if not isinstance(expr, typed.Use) or expr.types:
            return None
        value = frame.find(expr.binding) if expr.binding.definition is None else self._constants.get((expr.binding,))
        return value if isinstance(value, ir.MakeRecord) and value.is_constant else None

    def _apply(self, node: typed.Apply, frame: Frame, site: Site) -> Outcome:
        if op := short_circuit(node):
            node = _leaning_left(node, op)
            left = self.expr(self.value(node.arguments[0], frame), site.span)
            sides: list[Callable[[], Outcome]] = [
                lambda: self.outcome(node.arguments[1], frame),
                lambda: build.boolean(op is BinaryOp.OR, site.span),
            ]
            then, otherwise = sides if op is BinaryOp.AND else reversed(sides)
            return fork(self, left, then, otherwise, site.span)
        if node in frame.tail_calls:
            _, arguments, written = spine_of(node)
            values = dict(zip(written, self.values(written, frame), strict=True))
            return TailCall(tuple([values[argument] for argument in arguments]), site.span)
        if isinstance(node.function, typed.Builtin) and isinstance(update := node.function.entry.meaning, AtomicUpdate):
            return self._atomic_update(update.op, node, frame, site)
        function = self.value(node.function, frame)
        return calls.apply(self, function, self._arguments(node, frame, site.name), site)

    def _arguments(self, call: typed.Apply, frame: Frame, name: str | None) -> list[Value]:
        form, first = _form_of(call.function), call.arguments[0]
        if form is Form.VECTOR_UNWRITTEN and len(call.arguments) == 2:
            # The second argument has only a type.
            return [self.value(first, frame), UNIT]
        if form is Form.MATRIX_OF_VECTOR and self.out is self.pipeline_body:
            # A temporary that is made only to be viewed takes the view's name.
            return [self.value(first, frame, name), *self.values(call.arguments[1:], frame)]
        return self.values(call.arguments, frame)

    def _step(self, step: typed.Let | typed.LetRec, frame: Frame) -> None:
        if isinstance(step, typed.LetRec):
            for binding, function in step.functions:
                self.budget.charge(1, function.span)
                frame.values[binding] = self._closure(function, frame, binding.name, binding)
        else:
            value = self.value(step.value, frame, patterns.name_for_value(step.pattern))
            patterns.bind(self, step.pattern, value, frame, self.placed(step.span, frame))

    def _product(self, node: typed.Product, frame: Frame, span: Span) -> Value:
        type_ = self.types.ground(node.type, frame.types, span)
        base = None if node.base is None else self.out.pin(self.value(node.base, frame), "base")
        written = self.values((member for _, member in node.members), frame)
        if isinstance(type_, tuple) and isinstance(type_[0], str):
            return Bundle(tuple(written)) if written else UNIT
        given = {position: value for (position, _), value in zip(node.members, written, strict=True)}

        def members(count: int) -> list[Value]:
            # A constant base has already been charged for as a whole, and its members are free to reuse.
            if not (isinstance(base, ir.MakeRecord) and base.is_constant):
                self.budget.charge(count - len(given), span)
            return [given[at] if base is None or at in given else self.member(base, at, span) for at in range(count)]

        if (fields := bundled_fields(type_)) is not None:
            return Bundle(tuple(members(len(fields))))
        record = self.types.of(type_, span)
        if not isinstance(record, Record):
            return UNIT
        data = [self.data(member, span) for member in members(len(self.types.slots(record)))]
        return self.record(record, data, span) or UNIT

    def _assign(self, node: typed.Assign, frame: Frame, span: Span) -> None:
        root, fields = _root_and_fields(node.target)
        indices: list[Value] = []
        if isinstance(root, (typed.Index, typed.TensorIndex)):
            holder, *indices, value = self.values((*_operands(root), node.value), frame)
        elif isinstance(root, typed.Apply):
            holder, value = self.values((root.arguments[0], node.value), frame)
        else:
            assert isinstance(root, typed.Use)
            holder, value = frame.find(root.binding) or UNIT, self.value(node.value, frame)
        if not (indices or fields):
            cells.write_cell(self, holder, (), value, span)
            return
        contents = self.data(value, span)
        if contents is None:
            return
        path = self._path(fields, frame, span)
        if indices:
            memory.store(self, holder, [self.expr(index, span) for index in indices], path, contents, span)
        else:
            cells.write_cell(self, holder, path, contents, span)

    def _atomic_update(self, op: AtomicOp, node: typed.Apply, frame: Frame, site: Site) -> Value:
        element, fields = _root_and_fields(node.arguments[0])
        assert isinstance(element, (typed.Index, typed.TensorIndex))
        holder, *indices = _operands(element)
        arguments = self.values((holder, *indices, *node.arguments[1:]), frame)
        call = Request(arguments, ground(node.type, frame.types), site)
        return threads.atomic(self, op, call, len(indices), self._path(fields, frame, site.span))

    def _path(self, fields: Sequence[typed.Field], frame: Frame, span: Span) -> tuple[int, ...]:
        """The members that lead to a field in the IR, where those without data have been erased."""
        self.budget.charge(len(fields), span)
        path = []
        for field in fields:
            record = self.types.of(ground(field.record.type, frame.types), span)
            assert isinstance(record, Record)
            path.append(self.types.slots(record)[field.index] or 0)
        return tuple(path)

    def element_type(self, memory_type: SourceType, frame: Frame, span: Span) -> Type:
        return self.ground_element(arguments_of(ground(memory_type, frame.types))[0], span)

    def ground_element(self, type_: Ground, span: Span) -> Type:
        element = self.types.of(type_, span)
        if element is None:
            raise error("not-data", "the elements of a vector or an array need some data in them", span)
        return element

    def _new_memory(self, node: typed.NewMemory, frame: Frame, site: Site) -> Value:
        element = self.element_type(node.type, frame, site.span)
        length = None if node.length is None else self.value(node.length, frame)
        if node.space is Space.VECTOR:
            assert length is not None
            return self.temporary(element, self.expr(length, site.span), site)
        array = memory.new_array(self, node.space, element, length, site)
        if isinstance(array, StaticArray):
            self.budget.charge(len(array.elements) // 64, site.span)
        return array

    def _pragma(self, node: typed.Pragma, frame: Frame, site: Site) -> Outcome:
        if node.name == "max_threads":
            self.out.require_kernel(site.span)
            self.kernel.max_threads = min(node.amount, self.kernel.max_threads or node.amount)
            return self.outcome(node.body, frame, site.name)
        # The pragma limits the recursive function that contains it, or else every recursion that its body starts.
        around = enumerate(active.definition for active in reversed(self.activations))
        enclosing = ((depth, definition) for depth, definition in around if definition.body.span.encloses(node.span))
        depth, owner = next(enclosing, (len(self.activations), None))
        self.budget.charge(depth // 16, site.span)
        outer = self.inline_limits
        self.inline_limits = {**outer, owner: node.amount}
        try:
            return self.outcome(node.body, frame, site.name)
        finally:
            self.inline_limits = outer

    def _assert(self, node: typed.Assert, frame: Frame, span: Span) -> Outcome:
        condition = self.expr(self.value(node.condition, frame), span)
        if self.out is self.pipeline_body and not (isinstance(condition, ir.Const) and condition.value):
            hint = "to refuse a call, give the pipeline a `[@@requires]` attribute"
            raise error("not-on-host", "a pipeline cannot assert this", span, hint)
        message = "assertion failed"
        shown: tuple[ir.Expr, ...] = ()
        if isinstance(condition, ir.Binary) and condition.op in COMPARISONS:
            message, shown = f"{message}: {{}} {condition.op.value} {{}} is false", (condition.left, condition.right)
        memory.check(self, condition, "assertion", message, shown, span)
        return self.after_fault(ground(node.type, frame.types), span)
