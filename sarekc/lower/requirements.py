"""Collects the `[@@requires]` conditions of a kernel or a pipeline, as formulas over its parameters.

A pipeline also gets the conditions of its launches and views. Those name no temporary, so that a launcher can test them
before anything else, and fusion need not touch them. One that reads a loop's counter belongs to that loop.

    let t = Vector.create Float32 (n / 2) in
    pairs t                                     =>      (n / 2) mod 2 = 0
    (* requires Vector.length v mod 2 = 0 *)
"""

from collections.abc import Hashable, Sequence
from itertools import islice

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import Note, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, paths, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, BinaryOp, Place
from sarekc.lower import budget
from sarekc.lower.addressing import as_view
from sarekc.lower.context import Context
from sarekc.lower.formulas import exactly
from sarekc.lower.values import Value


class _ViewBounds(Span):
    """The call that makes a view, with the text by which a launcher quotes its condition."""

    @property
    def text(self) -> str:
        return f"{super().text} lies inside its source"


class _CalledCondition(Span):
    """A condition of the pipeline `owner`, which another calls."""

    owner: str

    @property
    def text(self) -> str:
        return f"{self.owner} requires {super().text}"


class Requirements:
    """The conditions so far, without repeats and without those that always hold.

    The key of each starts with the counter of the loop that it belongs to, or None.
    """

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self._found: dict[tuple[ir.Var | None, Hashable], ir.Requirement] = {}
        self._lengths: dict[ir.Memory, ir.Expr] = {}

    def __len__(self) -> int:
        return len(self._found)

    def in_order(self, counter: ir.Var | None = None, start: int = 0) -> tuple[ir.Requirement, ...]:
        """Those of a loop, or else of the whole routine, but for the first `start` of all."""
        latest = islice(reversed(self._found.items()), len(self._found) - start)
        return tuple([requirement for (owner, _), requirement in latest if owner is counter][::-1])

    def keep_first(self, count: int) -> None:
        while len(self._found) > count:
            self._found.popitem()
        while self._lengths and next(reversed(self._lengths)) not in self._cx.temporaries:
            self._lengths.popitem()

    def add_own(self, condition: ir.Expr, span: Span, owner: str) -> None:
        if _never_holds(condition):
            raise error("requirement", f"this never holds, so every call of `{owner}` would be refused", span)
        self._add(None, ir.Requirement(condition, span))

    def add_view(self, fits: ir.Expr, span: Span) -> None:
        counter, condition = self._where_reached(self._over_parameters(fits, span), span)
        if _never_holds(condition):
            raise error("requirement", "this view never lies inside its source", span)
        self._require_no_temporary(condition, "written out, the test that this view lies inside its source", span, [])
        self._add_and_charge(counter, ir.Requirement(condition, _ViewBounds(*span)), span)

    def add_called(self, holds: ir.Expr, written: Span, owner: str, span: Span) -> None:
        """Adds a condition of a pipeline that is called at `span`."""
        counter, condition = self._where_reached(self._over_parameters(holds, span), span)
        self._check_call(condition, "call", owner, span, Note("the condition is here", written))
        quoted = _CalledCondition(*written)
        quoted.owner = owner
        self._add_and_charge(counter, ir.Requirement(condition, quoted), span)

    def _over_parameters(self, formula: ir.Expr, span: Span) -> ir.Expr:
        return walk.rewrite(self._written_out(self._cx.host_expr(formula, span), span), _folded)

    def _where_reached(self, condition: ir.Expr, span: Span) -> tuple[ir.Var | None, ir.Expr]:
        """The loop that a condition belongs to, and a form of it that also holds if the call does not come to it."""
        cx = self._cx
        if not cx.out.path or (isinstance(condition, ir.Const) and condition.value):
            return None, condition
        path = tuple(paths.Gate(self._over_parameters(gate.condition, span), gate.counter) for gate in cx.out.path)
        counter, on_the_way = paths.hoisted(condition, path)
        return counter, build.any_of([*map(build.negation, on_the_way), condition], span)

    def add_launch(self, kernel: ir.Kernel, arguments: Sequence[Value], index: int, span: Span) -> None:
        """Puts the launch's arguments into the kernel's conditions, which thus mean what they do for any caller."""
        cx = self._cx
        given = {
            parameter: [
                self._written_out(formula, span)
                for formula in ([value] if isinstance(value, ir.Expr) else as_view(value, span).extents)
            ]
            for parameter, value in zip(kernel.parameters, arguments, strict=True)
        }

        def restated(part: ir.Expr) -> ir.Expr:
            cx.budget.charge(1, span)
            match part:
                case ir.Read():
                    return given[part.var][0]
                case ir.Length():
                    return given[part.memory][0]
                case ir.Measure():
                    return given[part.memory][part.axis]
                case ir.Position(place=Place.BLOCK_DIM):
                    return build.int32(kernel.default_block[part.axis], part.span)
            return _folded(part)

        for requirement in kernel.requires:
            cx.formulas.parts(condition := walk.rewrite(requirement.condition, restated), span)
            counter, condition = self._where_reached(condition, span)
            self._check_call(condition, "launch", kernel.name, span, Note("the condition is here", requirement.span))
            call = ir.CallSite(index, kernel.family or kernel.name, span)
            self._add_and_charge(counter, ir.Requirement(condition, requirement.span, call), span)

    def _add_and_charge(self, counter: ir.Var | None, requirement: ir.Requirement, span: Span) -> None:
        parts = self._cx.formulas.parts(requirement.condition, span)
        self._cx.budget.charge(budget.CONDITION_PART * parts if self._add(counter, requirement) else parts // 4, span)

    def _check_call(self, condition: ir.Expr, noun: str, kernel: str, span: Span, note: Note) -> None:
        if _never_holds(condition):
            raise error("requirement", f"this {noun} never meets a condition of `{kernel}`", span, None, [note])
        for part in walk.subexpressions(condition):
            if isinstance(part, ir.Position):
                message = f"a pipeline does not know `warp_size`, which a condition of `{kernel}` reads"
                raise error("not-on-host", message, span, "give the kernel a `[@@warp n]` attribute", [note])
        self._require_no_temporary(condition, f"written out for this {noun}, a condition of `{kernel}`", span, [note])

    def _require_no_temporary(self, condition: ir.Expr, what: str, span: Span, notes: Sequence[Note]) -> None:
        for part in walk.subexpressions(condition):
            if isinstance(part, ir.Length) and part.memory in self._lengths:
                message = f"{what} has more than {limits.MAX_HOST_EXPRESSION_NODES:,} parts"
                raise error("limit", message, span, f"give `{part.memory.name}` a simpler length", notes)

    def _written_out(self, value: ir.Expr, span: Span) -> ir.Expr:
        """Replaces the length of each temporary by its formula, unless the result would be too large."""
        for temporary, length in islice(self._cx.temporaries.items(), len(self._lengths), None):
            self._lengths[temporary] = self._with_known_lengths(length, span)
        return self._with_known_lengths(value, span)

    def _with_known_lengths(self, value: ir.Expr, span: Span) -> ir.Expr:
        whole = walk.rewrite(value, self._formula_of)
        parts = walk.nodes_in(whole, limits.MAX_HOST_EXPRESSION_NODES)
        self._cx.budget.charge(parts // 4, span)
        return whole if parts <= limits.MAX_HOST_EXPRESSION_NODES else value

    def _formula_of(self, expr: ir.Expr) -> ir.Expr:
        return self._lengths.get(expr.memory, expr) if isinstance(expr, ir.Length) else expr

    def _add(self, counter: ir.Var | None, requirement: ir.Requirement) -> bool:
        """Returns whether the condition is new."""
        condition = requirement.condition
        key = (counter, exactly(condition))
        if key in self._found or (isinstance(condition, ir.Const) and condition.value):
            return False
        self._found[key] = requirement
        return True


def _folded(expr: ir.Expr) -> ir.Expr:
    """Folds one operation whose operands have changed. A division by zero stays, since it may never be reached."""
    match expr:
        case ir.Unary():
            return build.unary(expr.op, expr.operand, expr.span)
        case ir.Binary(BinaryOp.EQUAL, ir.Length() | ir.Measure() as left, right) if left == right:
            return build.boolean(True, expr.span)
        case ir.Binary():
            return build.binary(expr.op, expr.left, expr.right, expr.span, expr.plain)
        case ir.Select():
            return build.select(expr.condition, expr.then, expr.otherwise, expr.span)
        case ir.Convert():
            return build.convert(expr.operand, expr.type, expr.span)
        case ir.Bitcast():
            return build.bitcast(expr.operand, expr.type, expr.span)
        case ir.Intrinsic():
            return build.evaluated(expr.primitive, expr.arguments, expr.span) or expr
        case ir.Field(record=ir.MakeRecord() as record):
            return record.members[expr.index]
        case ir.HasTag(variant=ir.MakeVariant() as variant):
            return build.boolean(variant.tag == expr.tag, expr.span)
        case ir.Payload():
            return build.payload(expr.variant, expr.tag, expr.span)
    return expr


def _never_holds(condition: ir.Expr) -> bool:
    """`a && false` is not folded, since `a` may divide by zero. That would refuse the call too."""
    parts = walk.chained(BinaryOp.AND, condition)
    return any((isinstance(part, ir.Const) and not part.value) or _always_divides_by_zero(part) for part in parts)


def _always_divides_by_zero(expr: ir.Expr) -> bool:
    pending = [expr]
    while pending:
        match part := pending.pop():
            case ir.Binary(right=ir.Const(value=0) as divisor) if part.op in DIVISIONS and divisor.type.is_integer:
                return True
        pending += walk.operands(part)[: 1 if walk.short_circuits(part) else None]
    return False
