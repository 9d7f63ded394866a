"""Lowers a helper to a function in the output, instead of inlining it, if it is a pure function of data."""

from collections.abc import Callable, Sequence

from sarekc.diagnostics import limits
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.target import Modes
from sarekc.ir.types import Type
from sarekc.lower.branches import HELD_BY_MANY, arms, close, settle
from sarekc.lower.context import Context
from sarekc.lower.emitter import Emitter, NeedsRunTime, Purpose
from sarekc.lower.statements import Statements
from sarekc.lower.threads import only_changes_its_own
from sarekc.lower.values import UNIT, Arm, Bundle, Faulted, Outcome, Site, TailCall, Value
from sarekc.typecheck.modules import library_module

# A larger helper is inlined instead, so that one that blows up does not use a whole kernel's allowance twice.
_MOST_STEPS = limits.MAX_KERNEL_STEPS // 4
_SYMBOL_WORDS = {
    "!": "bang", "$": "dollar", "%": "percent", "&": "and", "*": "times", "+": "plus", "-": "minus", ".": "dot",
    "/": "slash", ":": "colon", "<": "less", "=": "equal", ">": "greater", "?": "query", "@": "at", "^": "hat",
    "|": "bar", "~": "tilde", "#": "hash",
}  # fmt: skip


def is_plain(value: Value) -> bool:
    """Tests whether a value can be passed to, or returned from, a function in the generated code."""
    if isinstance(value, Bundle):
        return all(map(is_plain, value.members))
    return isinstance(value, ir.Expr) and not isinstance(value.type, HELD_BY_MANY)


def build_function(
    cx: Context,
    name: str,
    parameters: Sequence[tuple[str, Type | None]],
    body: Callable[[list[Value]], Outcome],
    modes: Modes,
    span: Span,
) -> ir.Function:
    """Lowers `body` to an IR function.

    Raises `NeedsRunTime` if it has a side effect, reads a thread index or captures a run-time value.
    """
    variables = [None if type_ is None else ir.Var(label, type_, span) for label, type_ in parameters]
    results: list[Type] = []

    def give(value: Value | TailCall | Faulted) -> None:
        result = cx.data(value, span) if not isinstance(value, (TailCall, Faulted)) and is_plain(value) else None
        if result is None:
            raise NeedsRunTime(span)
        results.append(result.type)
        cx.out.emit(ir.Return(result, result.span))

    with cx.emitting(Emitter(Purpose.FUNCTION, modes, _MOST_STEPS)) as out:
        outcome = body([UNIT if var is None else build.read(var, span) for var in variables])
        every = arms(Arm(Statements(), outcome))
        is_one_line = len(every) <= 3 and not any(arm.statements or isinstance(arm.outcome, Bundle) for arm in every)
        close(cx, settle(cx, outcome, Site(span)) if is_one_line else outcome, give)
    statements, own = tuple(out.statements), tuple(var for var in variables if var is not None)
    if not (only_changes_its_own(statements) and _reads_only_its_own(statements, own)):
        raise NeedsRunTime(span)
    if name[0] in _SYMBOL_WORDS:
        name = "_".join(["op", *(_SYMBOL_WORDS[symbol] for symbol in name)])
    elif span.source.is_library and (module := library_module(span.source)).startswith("Vec"):
        # The three modules have the same names, and most of those are also built-ins of GLSL and OpenCL C.
        name = f"{module.lower()}_{name}"
    return ir.Function(name, own, results[0], statements, modes, span)


def _reads_only_its_own(body: ir.Block, parameters: tuple[ir.Var, ...]) -> bool:
    own: set[ir.Var | ir.Memory] = set(parameters)
    used: set[ir.Var | ir.Memory] = set()
    for statement in walk.statements(body):
        if isinstance(statement, (ir.Let, ir.For)):
            own.add(statement.var)
        elif isinstance(statement, ir.Declare):
            own.add(statement.memory)
        elif isinstance(statement, ir.Copy):
            used.add(statement.source)
    for expr in walk.all_expressions(body):
        if isinstance(expr, (ir.Position, ir.Assume)) or isinstance(expr.type, HELD_BY_MANY):
            return False
        if isinstance(expr, (ir.Read, ir.Load, ir.Length, ir.Measure)):
            used.add(expr.var if isinstance(expr, ir.Read) else expr.memory)
    return all(isinstance(symbol, ir.Memory) and symbol.space is Space.TABLE for symbol in used - own)
