"""Makes the kernels that a pipeline has no names for: those of `Device.launch`, and those that fill a `Vector.make`.

`launch` and `fill` each return a launch, whose kernel is named only after its job, and a key that equal
kernels share.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import Diagnostic, Note, error
from sarekc.diagnostics.span import LibraryCall, Span
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.target import DEFAULT_BLOCK, Modes
from sarekc.ir.types import Scalar
from sarekc.lower import memory
from sarekc.lower.captures import Captures
from sarekc.lower.ceil_div import ceil_div
from sarekc.lower.context import Context, KernelState
from sarekc.lower.emitter import Emitter, Purpose
from sarekc.lower.tile_rules import effect_of
from sarekc.lower.values import UNIT, Request, Site, Value, source_of


def launch(
    cx: Context, blocks: ir.Expr, threads: Value, function: Value, modes: Modes, span: Span
) -> tuple[ir.Launch, Hashable]:
    def body(captures: Captures) -> None:
        cx.call(captures.value(function, "function"), [UNIT], Site(span))

    # A kernel of a pipeline `p` cannot be called `p_launch`, which is the header's name for its launcher.
    job = span.callee.rpartition(".")[2] if isinstance(span, LibraryCall) else "kernel"
    return _made(cx, job, blocks, cx.constant(threads, "the number of threads in a block", span), body, modes, span)


def fill(cx: Context, vector: ir.Memory, value: ir.Expr, span: Span) -> tuple[ir.Launch, Hashable]:
    length, threads = cx.temporaries[vector], DEFAULT_BLOCK[0]

    def body(captures: Captures) -> None:
        i = cx.out.define(build.position(Place.GLOBAL, 0, span), ir.Var("i", Scalar.INT32, span))
        is_inside = build.binary(BinaryOp.LESS, i, captures.formula(length, "n"), span)
        with cx.out.block() as store:
            memory.store(cx, captures.value(vector, vector.name), [i], (), captures.formula(value, "value"), span)
        cx.out.emit(ir.If(is_inside, tuple(store), (), span))

    return _made(cx, "fill", _covering_blocks(cx, length, threads, span), threads, body, cx.options.modes, span)


def check_only_reads(cx: Context, written: Value, function: Value, span: Span) -> None:
    """Holds the functions of `Device.scan` and its like to their rules, since a late block runs them again."""
    captures = Captures(cx, span)
    with _in_kernel(cx, KernelState(DEFAULT_BLOCK), cx.options.modes) as out:
        out.discard(cx.call(captures.value(function, "function"), [UNIT], Site(span)))
    body = tuple(out.statements)
    callee = f"`{span.callee}`" if isinstance(span, LibraryCall) else "this call"

    def notes(place: Span) -> tuple[Note, ...]:
        return () if place == span else (Note("it is given to this call", span),)

    for action, place in _effects_in(body):
        hint = "it may run more than once, in any thread; use `Device.iter` for effects"
        if action == "run native code":
            hint = "if the intrinsic has no effect, mark it `[@@pure]`"
        raise error("device-function", f"a function of {callee} cannot {action}", place, hint, notes(place))
    output = source_of(captures.value(written, "out"))
    loads = [part.span for part in walk.all_expressions(body) if isinstance(part, ir.Load) and part.memory is output]
    loads += [statement.span for statement in walk.statements(body) if output in statement.effects().reads]
    for place in loads[:1]:
        message = f"this reads the vector that {callee} writes, which is wrong unless the elements differ"
        hint = "write to a temporary, and copy it back with `Device.iter`"
        cx.diagnostics[Diagnostic("reads-output", message, place, hint, notes(place), severity="warning")] = None


def _effects_in(body: ir.Block) -> Iterator[tuple[str, Span]]:
    for statement in walk.statements(body):
        if statement.effects().synchronises is not None:
            yield "cooperate with other threads", statement.span
        elif action := "end the thread" if isinstance(statement, ir.Return) else effect_of(statement):
            yield action, statement.span
    positions = (part for part in walk.all_expressions(body) if isinstance(part, ir.Position))
    yield from (("read a thread's position", part.span) for part in positions if part.place is not Place.WARP_SIZE)


def has_only_zero_bytes(value: ir.Expr) -> bool:
    return all(
        isinstance(part, (ir.Zero, ir.MakeRecord))
        or (isinstance(part, ir.MakeVariant) and part.tag == 0)
        or (isinstance(part, ir.Const) and not (part.value or arithmetic.to_bits(part.value, part.type)))
        for part in walk.subexpressions(value)
    )


def _made(
    cx: Context, job: str, blocks: ir.Expr, threads: int, body: Callable[[Captures], None], modes: Modes, span: Span
) -> tuple[ir.Launch, Hashable]:
    _check_block(threads, limits.MAX_BLOCK_THREADS, span)
    blocks, shape = cx.host_expr(blocks, span), (threads, 1, 1)
    captures, state = Captures(cx, span), KernelState(shape)
    with _in_kernel(cx, state, modes) as out:
        body(captures)
    _check_block(threads, state.max_threads or threads, span)
    statements = tuple(out.statements)
    extent = _extent_of(statements)
    covered = None if extent is None else captures.argument_for(extent)
    if extent is not None and covered is not None and blocks == _covering_blocks(cx, covered, threads, span):
        grid = build.ceil_div(extent, build.int32(threads, span), span)
    else:
        grid, extent = captures.formula(blocks, "blocks"), None
    signature = captures.signature(statements, grid)
    kernel = ir.Kernel(
        job,
        tuple(signature),
        tuple(state.shared),
        statements,
        modes,
        span,
        shape,
        shape,
        (grid,),
        origins=out.origins,
        cover=None if extent is None else (extent,),
        is_anonymous=True,
    )
    names, pragmas = tuple(each.name for each in signature), frozenset(cx.inline_limits.items())
    key = (tuple(span), job, threads, modes, extent is None, names, pragmas, *captures.trace)
    return ir.Launch(kernel, tuple(signature.values()), span), key


@contextmanager
def _in_kernel(cx: Context, state: KernelState, modes: Modes) -> Iterator[Emitter]:
    """A recursion that the pipeline is in the middle of is none of the kernel's."""
    outer = cx.kernel, cx.activations, cx.depths, cx.active
    cx.kernel, cx.activations, cx.depths, cx.active = state, [], Counter(), {}
    try:
        with cx.emitting(Emitter(Purpose.KERNEL, modes, limits.MAX_KERNEL_STEPS)) as out, out.afresh():
            yield out
    finally:
        cx.kernel, cx.activations, cx.depths, cx.active = outer


def _check_block(threads: int, most: int, span: Span) -> None:
    if not 1 <= threads <= most:
        raise error("out-of-range", f"a block must have from 1 to {most:,} threads, and this has {threads:,}", span)


def _covering_blocks(cx: Context, extent: ir.Expr, threads: int, span: Span) -> ir.Expr:
    return ceil_div(cx, Request([extent, build.int32(threads, span)], Scalar.INT32, Site(span)))


def _extent_of(body: ir.Block) -> ir.Expr | None:
    """The `n` of a body that is only `if global_idx_x < n then ...`. On just enough blocks, it has that cover."""
    ids: list[ir.Expr] = [build.position(Place.GLOBAL, 0, body[0].span)] if body else []
    match body:
        case (ir.Let(value=value) as named, guard) if value in ids:
            ids.append(build.read(named.var, named.span))
        case (guard,):
            pass
        case _:
            return None
    match guard:
        case ir.If(ir.Binary(BinaryOp.LESS, index, extent), _, ()) if index in ids:
            return extent
    return None
