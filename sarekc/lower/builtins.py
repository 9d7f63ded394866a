"""Lowers uses of built-ins, by dispatching on the `meaning` of their registry entries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, BinaryOp, Scope, ShuffleOp, UnaryOp, Uniformity, VoteOp
from sarekc.ir.types import Scalar
from sarekc.lower import blit, calls, cells, intrinsics, memory, operators, threads
from sarekc.lower.context import Context
from sarekc.lower.types import Ground, instantiation, split_arrows
from sarekc.lower.values import UNIT, Operation, Outcome, Request, Site, Value
from sarekc.registry.entry import AtomicUpdate, Constant, Entry, Form, InLibrary, Overloads, ThreadPosition

# These may return a function, so their arity cannot be found by counting the arrows of their type.
_ARITIES = {
    Form.PIPE: 2,
    Form.APPLY: 2,
    **dict.fromkeys([Form.IDENTITY, Form.FST, Form.SND, Form.ASSUME_UNIFORM, Form.ASSUME_WARP_UNIFORM], 1),
}


def builtin(cx: Context, entry: Entry, type_: Ground, use: Site) -> Outcome:
    meaning = entry.meaning
    assert not isinstance(meaning, AtomicUpdate), "it is always applied, and its call is lowered as a whole"
    if isinstance(meaning, InLibrary):
        binding = cx.library(meaning.path)
        return cx.top_level(binding, instantiation(binding.type, type_))
    parameters, result = split_arrows(type_, _ARITIES.get(meaning, -1) if isinstance(meaning, Form) else -1)

    def run(arguments: Sequence[Value], site: Site) -> Outcome:
        if isinstance(meaning, BinaryOp):
            return operators.binary(cx, meaning, arguments[0], arguments[1], site.span)
        call, span = Request(arguments, result, site), site.span
        match meaning:
            case UnaryOp():
                operand = cx.expr(arguments[0], span)
                return build.negation(operand) if meaning is UnaryOp.NOT else build.unary(meaning, operand, span)
            case Form():
                return _form(cx, meaning, call)
            case ThreadPosition():
                return threads.position(cx, meaning, call)
            case Overloads():
                return intrinsics.registered(cx, meaning, type_, arguments, site)
            case Constant():
                assert isinstance(result, Scalar)
                return ir.Const(meaning.values[result], result, span)
            case AtomicOp():
                return threads.atomic(cx, meaning, call)
            case ShuffleOp():
                return threads.shuffle(cx, meaning, call)
            case VoteOp():
                return threads.vote(cx, meaning, call)
            case _:
                assert_never(meaning)

    return Operation(len(parameters), run) if parameters else run((), use)


def _statement(cx: Context, statement: ir.Stmt) -> Value:
    cx.out.emit(statement)
    return UNIT


def _form(cx: Context, form: Form, call: Request) -> Outcome:
    arguments, span = call.arguments, call.span
    match form:
        case Form.IDENTITY:
            return arguments[0]
        case Form.PIPE:
            return calls.apply(cx, arguments[1], arguments[:1], call.site)
        case Form.APPLY:
            return calls.apply(cx, arguments[0], arguments[1:], call.site)
        case Form.IGNORE:
            cx.out.discard(arguments[0])
            return UNIT
        case Form.FST | Form.SND:
            pair = arguments[0] if isinstance(arguments[0], ir.Expr) else cx.out.pin(arguments[0])
            return cx.member(pair, int(form is Form.SND), span)
        case Form.REF:
            return cells.new_cell(cx, arguments[0], call.site)
        case Form.DEREF:
            return cells.read_cell(cx, arguments[0], span)
        case Form.SET:
            cells.write_cell(cx, arguments[0], (), arguments[1], span)
            return UNIT
        case Form.INCR | Form.DECR:
            old = cx.expr(cells.read_cell(cx, arguments[0], span), span)
            op = BinaryOp.ADD if form is Form.INCR else BinaryOp.SUBTRACT
            new = build.binary(op, old, ir.Const(1, build.scalar_type(old), span), span)
            cells.write_cell(cx, arguments[0], (), new, span)
            return UNIT
        case Form.CEIL_DIV:
            from sarekc.lower.ceil_div import ceil_div

            return ceil_div(cx, call)
        case Form.CONVERT | Form.CAST | Form.BITCAST:
            assert isinstance(call.result, Scalar)
            change = build.bitcast if form is Form.BITCAST else build.convert
            return change(cx.expr(arguments[0], span), call.result, span)
        case Form.LENGTH:
            return memory.length(cx, arguments[0], span)
        case Form.GET:
            return memory.load(cx, arguments[0], [cx.expr(arguments[1], span)], span)
        case Form.PUT:
            memory.store(cx, arguments[0], [cx.expr(arguments[1], span)], (), cx.expr(arguments[2], span), span)
            return UNIT
        case Form.MAKE:
            return memory.make(cx, call)
        case Form.INIT:
            return memory.init(cx, call)
        case Form.UNROLLED:
            return memory.for_range(cx, call)
        case Form.BLIT:
            return blit.blit(cx, call)
        case Form.BLIT_ALIGNED | Form.BLIT_ASYNC:
            return blit.blit_aligned(cx, call, is_async=form is Form.BLIT_ASYNC)
        case Form.ASYNC_COMMIT:
            return _statement(cx, ir.AsyncCommit(span))
        case Form.ASYNC_WAIT:
            return threads.async_wait(cx, call)
        case Form.ELEMENT_BYTES:
            return memory.element_bytes(cx, call)
        case Form.BLANK:
            return cx.zero(call.result, span)
        case Form.PACK | Form.UNPACK:
            from sarekc.lower.words import pack, unpack

            return (pack if form is Form.PACK else unpack)(cx, call)
        case Form.MOST_WARPS:
            return threads.most_warps(cx, call)
        case Form.ATOMIC_INCREMENT | Form.ATOMIC_DECREMENT:
            step = AtomicOp.ADD if form is Form.ATOMIC_INCREMENT else AtomicOp.SUBTRACT
            return threads.atomic(cx, step, replace(call, arguments=[*arguments, build.int32(1, span)]))
        case Form.RETURN:
            cx.out.require_kernel(span)
            return _statement(cx, ir.Return(None, span, is_explicit=True))
        case Form.BARRIER | Form.WARP_BARRIER:
            return _statement(cx, ir.Barrier(Scope.BLOCK if form is Form.BARRIER else Scope.WARP, span))
        case Form.FENCE_BLOCK | Form.FENCE_DEVICE:
            return _statement(cx, ir.Fence(Scope.BLOCK if form is Form.FENCE_BLOCK else Scope.DEVICE, span))
        case Form.ASSUME_UNIFORM | Form.ASSUME_WARP_UNIFORM:
            return threads.assume(Uniformity.BLOCK if form is Form.ASSUME_UNIFORM else Uniformity.WARP, call)
        case Form.MMA_ZERO:
            return threads.mma_zero(call)
        case Form.MMA_LOAD | Form.MMA_LOAD_TRANSPOSED:
            return threads.mma_load(cx, call, transposed=form is Form.MMA_LOAD_TRANSPOSED)
        case Form.MMA_STORE | Form.MMA_STORE_TRANSPOSED:
            return threads.mma_store(cx, call, transposed=form is Form.MMA_STORE_TRANSPOSED)
        case Form.MMA_MAD:
            return threads.mma_mad(cx, call)
        case Form.MMA_MAP:
            return threads.mma_map(cx, call)
        case (
            Form.MATRIX_ROWS | Form.MATRIX_COLS | Form.MATRIX_ROW | Form.MATRIX_OF_VECTOR | Form.VECTOR_SUB
            | Form.TENSOR_DIM | Form.TENSOR_SELECT | Form.TENSOR_NARROW
        ):  # fmt: skip
            from sarekc.lower.views import lower_view_call

            return lower_view_call(cx, form, call)
        case (
            Form.TILE_MAKE | Form.TILE_INIT | Form.TILE_LOAD | Form.TILE_LOAD_OR | Form.TILE_STORE | Form.TILE_MAP
            | Form.TILE_MAPI | Form.TILE_ITERI | Form.TILE_REDUCE_ROWS | Form.TILE_REDUCE_COLS | Form.TILE_REDUCE
            | Form.TILE_TRANSPOSE | Form.TILE_MAD
        ):  # fmt: skip
            from sarekc.lower.tiles import lower_tile_call

            return lower_tile_call(cx, form, call)
        case Form.VECTOR_MAKE | Form.VECTOR_UNWRITTEN | Form.DEVICE_LAUNCH | Form.STRICT_LAUNCH | Form.ONLY_READS:
            return cx.pipeline_call(form, call)
        case _:
            assert_never(form)
