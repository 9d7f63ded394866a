"""Lowers the functions that targets implement: the registry's, the user's own, and `[%native]`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.target import BoundsMode, FloatMode, Modes
from sarekc.ir.types import Scalar, Tile
from sarekc.lower import calls, memory
from sarekc.lower.context import Context
from sarekc.lower.emitter import NeedsRunTime, Purpose
from sarekc.lower.functions import build_function, is_plain
from sarekc.lower.types import UNIT_TYPE, Ground, ground, instantiation, split_arrows
from sarekc.lower.values import (
    UNIT,
    Cell,
    Closure,
    Frame,
    FunctionEntry,
    Operation,
    Outcome,
    Site,
    StaticArray,
    Value,
    View,
    holds_tile,
)
from sarekc.registry.entry import Overloads
from sarekc.typecheck import typed

_DEFAULT_MODES = Modes(FloatMode.STRICT, BoundsMode.NONE)


def _as_function(
    cx: Context, name: str, default: Callable[[], Value], type_: Ground, modes: Modes, span: Span
) -> ir.Function:
    def body(arguments: list[Value]) -> Outcome:
        function = default()
        if isinstance(function, Closure) and len(function.definition.parameters) == len(arguments):
            return calls.inline(cx, function, arguments, FunctionEntry(span))
        return calls.apply(cx, function, arguments, Site(span)) if arguments else function

    parameters = [("xyzw"[at % 4], cx.types.of(part, span)) for at, part in enumerate(split_arrows(type_)[0])]
    return build_function(cx, name, parameters, body, modes, span)


def _as_calls(implementations: Mapping[str, str], parameters: Sequence[Ground]) -> Mapping[str, str]:
    """Unit arguments are erased, which must not turn a function's name into a constant."""
    if not parameters or any(parameter != UNIT_TYPE for parameter in parameters):
        return implementations
    return {target: f"{text}()" if text.isidentifier() else text for target, text in implementations.items()}


def _registered_primitive(cx: Context, overloads: Overloads, type_: Ground, span: Span) -> ir.Primitive:
    key = (overloads.name, type_)
    if key not in cx.primitives:
        parameters, result = split_arrows(type_)
        deciding = parameters[0] if parameters and isinstance(parameters[0], Scalar) else result
        scalar = deciding if isinstance(deciding, Scalar) else None
        overload = overloads.at(scalar)

        @cache
        def default() -> ir.Function:
            assert overload.default is not None
            binding = cx.library(overload.default)
            types = instantiation(binding.type, type_)
            name = f"{overloads.name}_{deciding}"
            return _as_function(cx, name, lambda: cx.top_level(binding, types), type_, _DEFAULT_MODES, binding.span)

        cx.primitives[key] = ir.Primitive(
            overloads.name,
            cx.types.of(result, span),
            _as_calls(overload.implementations, parameters),
            overload.evaluate,
            default if overload.default else None,
            overloads.is_builtin,
            overloads.is_pure,
            overload.ufunc,
            scalar,
        )
    return cx.primitives[key]


def registered(cx: Context, overloads: Overloads, type_: Ground, arguments: Sequence[Value], site: Site) -> Value:
    span = site.span
    primitive = _registered_primitive(cx, overloads, type_, span)
    result = primitive.result
    if not primitive.is_pure or result is None or not all(map(is_plain, arguments)):
        return _native(cx, primitive, arguments, None, site)
    values = _data(cx, arguments, span)
    # A user's implementation is what the user asked the device to run, so only a constant may use the host's version.
    may_fold = primitive.is_builtin or cx.out.purpose is Purpose.CONSTANT
    if may_fold and (constant := build.evaluated(primitive, values, span)) is not None:
        return constant
    return ir.Intrinsic(primitive, values, result, span)


def _data(cx: Context, arguments: Sequence[Value], span: Span) -> tuple[ir.Expr, ...]:
    return tuple([value for argument in arguments if (value := cx.data(argument, span)) is not None])


def _has_no_spelling(argument: Value) -> bool:
    if isinstance(argument, Cell):
        return bool(argument.members) or (argument.var is not None and isinstance(argument.var.type, Tile))
    return isinstance(argument, View) or holds_tile(argument)


def _native(
    cx: Context,
    primitive: ir.Primitive,
    arguments: Sequence[Value],
    default: Callable[[Sequence[Value]], Value] | None,
    site: Site,
    is_inline: bool = False,
) -> Value:
    span = site.span
    cx.out.require_kernel(span)
    pinned = [cx.out.pin(argument) for argument in arguments]
    if any(map(_has_no_spelling, pinned)):
        if default is not None:
            return default(pinned)
        hint = "give it a `default` in Sarek, or pass it a whole vector and an offset"
        raise error("wrong-memory", "native code cannot be given a tensor, a view or a tile", span, hint)
    passed: list[ir.Expr | ir.Memory] = []
    for argument in pinned:
        if isinstance(argument, (ir.Memory, StaticArray)):
            passed.append(memory.memory_of(cx, argument, span))
        elif isinstance(argument, Cell) and argument.var is not None:
            passed.append(build.read(argument.var, span))
        elif (value := cx.expr(argument, span) if is_inline else cx.data(argument, span)) is not None:
            is_simple = isinstance(value, (ir.Const, ir.Read))
            passed.append(value if is_simple else cx.out.define(value, ir.Var("argument", value.type, span)))
    result = None if primitive.result is None else cx.out.fresh(primitive.result, site, "result")
    fallback = None
    if default is not None:
        with cx.out.block() as statements:
            outcome = default(pinned)
            if result is not None:
                statements.append(ir.Assign(result, (), cx.expr(outcome, span), span))
        fallback = tuple(statements)
    cx.out.emit(ir.Native(result, primitive, tuple(passed), fallback, span, is_inline))
    return UNIT if result is None else build.read(result, span)


def user_intrinsic(cx: Context, node: typed.UserIntrinsic, frame: Frame, use: Site) -> Outcome:
    type_ = cx.types.ground(node.type, frame.types, use.span)
    parameters, result_type = split_arrows(type_)

    def default() -> Value:
        assert node.default is not None
        return cx.value(node.default, frame)

    def run(arguments: Sequence[Value], site: Site) -> Value:
        def run_default(values: Sequence[Value]) -> Value:
            return cx.call(default(), values, site) if values else default()

        if cx.out.purpose is Purpose.CONSTANT and node.default is not None:
            return run_default(arguments)
        result = cx.types.of(result_type, site.span)
        implementations = _as_calls(node.implementations, parameters)
        key = (node, type_, cx.out.modes)
        if node.is_pure and result is not None and all(map(is_plain, arguments)):
            try:
                if key not in cx.primitives:
                    function = None
                    if node.default is not None:
                        function = _as_function(cx, node.name, default, type_, cx.out.modes, node.span)
                    fallback = None if function is None else (lambda: function)
                    cx.primitives[key] = ir.Primitive(node.name, result, implementations, None, fallback, False)
                return ir.Intrinsic(cx.primitives[key], _data(cx, arguments, site.span), result, site.span)
            except NeedsRunTime:
                pass  # Its default is not a function of values alone, so it is inlined below.
        primitive = ir.Primitive(node.name, result, implementations, None, None, False, node.is_pure)
        return _native(cx, primitive, arguments, None if node.default is None else run_default, site)

    return Operation(len(parameters), run) if parameters else run((), use)


def native(cx: Context, node: typed.Native, frame: Frame, site: Site) -> Value:
    """Native code gets a mutable variable itself, which it may assign, and not a copy."""
    variables = [
        (frame.find(variable.binding) if isinstance(variable, typed.Use) else None) or cx.value(variable, frame)
        for variable in node.variables
    ]
    result = cx.types.of(ground(node.type, frame.types), site.span)
    primitive = ir.Primitive("[%native]", result, node.implementations, None, None, False, False)
    code = node.default
    return _native(cx, primitive, variables, None if code is None else lambda _: cx.value(code, frame), site, True)
