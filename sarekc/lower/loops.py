"""Lowers `for` and `while`. Constants and attributes run them at compile time, and other code emits IR loops."""

from collections.abc import Callable
from contextlib import nullcontext

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Round, Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp
from sarekc.lower.context import Context
from sarekc.lower.emitter import NeedsRunTime
from sarekc.lower.values import Frame, Site
from sarekc.typecheck import typed


def counted_loop(
    cx: Context,
    first: ir.Expr,
    last: ir.Expr,
    body: Callable[[ir.Expr], None],
    site: Site,
    descending: bool = False,
    unroll: int | None = None,
) -> None:
    """Lowers `body` for a counter from `first` to `last`, inclusive."""
    if cx.out is cx.pipeline_body:
        cx.host_loop(first, last, body, site, descending)
        return
    if not cx.out.has_statements:
        if not (isinstance(first, ir.Const) and isinstance(last, ir.Const)):
            raise NeedsRunTime(site.span)
        step = -1 if descending else 1
        for count in range(int(first.value), int(last.value) + step, step):
            cx.spend(site.span)
            body(ir.Const(count, first.type, site.span))
        return
    if isinstance(first, ir.Const) and isinstance(last, ir.Const):
        rounds = int(first.value - last.value if descending else last.value - first.value) + 1
        if rounds <= 0:
            return
        if unroll == 0:
            _check_unroll(rounds, site.span)
    first, last = _bound(cx, first, "first"), _bound(cx, last, "last")
    counter = ir.Var(site.name or "i", first.type, site.span)
    with cx.out.block() as statements, cx.out.afresh():
        body(build.read(counter, site.span))
    cx.out.emit(ir.For(counter, first, last, descending, tuple(statements), site.span, unroll))


def _bound(cx: Context, bound: ir.Expr, name: str) -> ir.Expr:
    """Pins a loop bound unless it is cheap and invariant, because targets evaluate it on every iteration."""
    if isinstance(bound, ir.Binary) and bound.op is BinaryOp.SUBTRACT and isinstance(bound.right, ir.Const):
        return build.binary(bound.op, _bound(cx, bound.left, "count"), bound.right, bound.span)
    is_cheap = all(
        cx.out.is_atom(part) or (isinstance(part, ir.Binary) and part.op in RING) for part in walk.subexpressions(bound)
    )
    return bound if is_cheap else cx.out.pin_expr(bound, name)


def _check_unroll(rounds: int, span: Span) -> None:
    if not 0 <= rounds <= limits.MAX_UNROLL:
        hint = "give a smaller factor, as in `for[@unroll 8]`"
        raise error("limit", f"a loop can be unrolled up to {limits.MAX_UNROLL:,} times, not {rounds:,}", span, hint)


def _unroll_factor(cx: Context, factor: typed.Expr | None, frame: Frame, span: Span) -> int | None:
    if factor is None:
        return None
    rounds = cx.constant(cx.value(factor, frame), "an unroll factor", span)
    _check_unroll(rounds, span)
    return rounds


def lower_body(cx: Context, body: typed.Expr, frame: Frame) -> None:
    """Lowers the body of a kernel or of a loop, and discards its value."""
    with cx.out.afresh(body):
        cx.out.discard(cx.value(body, frame))


def lower_for(cx: Context, node: typed.For, frame: Frame, span: Span) -> None:
    first, last = (cx.expr(end, span) for end in cx.values((node.first, node.last), frame))

    def body(counter: ir.Expr) -> None:
        frame.values[node.counter] = counter
        lower_body(cx, node.body, frame)

    unroll = _unroll_factor(cx, node.unroll, frame, span)
    counted_loop(cx, first, last, body, Site(span, node.counter.name), node.descending, unroll)


def lower_while(cx: Context, node: typed.While, frame: Frame, span: Span) -> None:
    if not cx.out.has_statements:
        done = 0
        while isinstance(condition := cx.value(node.condition, frame), ir.Const):
            if not condition.value:
                return
            done += 1
            with cx.out.inside(Round(span, None, done)) if cx.out is cx.pipeline_body else nullcontext():
                cx.value(node.body, frame)
        if cx.out is cx.pipeline_body:
            message = "a pipeline cannot run a `while` whose condition is known only at run time"
            raise error("not-on-host", message, span, "write a `for`, with the most rounds that it may need")
        raise NeedsRunTime(span)
    with cx.out.block() as statements:
        with cx.out.afresh():
            test = cx.expr(cx.value(node.condition, frame), span)
        if statements:
            statements.append(build.break_unless(test, span))
            test = build.boolean(True, span)
        elif isinstance(test, ir.Const) and not test.value:
            return
        lower_body(cx, node.body, frame)
    cx.out.emit(ir.While(test, tuple(statements), span, _unroll_factor(cx, node.unroll, frame, span)))
