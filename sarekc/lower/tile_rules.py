"""Refuses what may not stand in the function of a tile call, or in a kernel whose block the compiler chooses.

Both rules are tested on IR, where helpers have been inlined. Library code carries the span of the user's own call.
"""

from collections.abc import Iterator
from dataclasses import replace

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, Note, error
from sarekc.diagnostics.span import LibraryCall, Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import THREAD_PLACES, WARP_PLACES, Place, Scope, Space
from sarekc.ir.types import Fragment, Tile
from sarekc.lower.context import Context
from sarekc.typecheck import typed

_BLOCK_PLACES = frozenset({Place.BLOCK, Place.GRID_DIM})
_FRAGMENT_STATEMENTS = (ir.MmaLoad, ir.MmaStore, ir.MmaMad, ir.MmaMap)
_ONLY_ITERI = "only the function of `Tile.iteri` may"
_UNOWNED = "the compiler decides which thread has which element"


def _spelling(position: ir.Position) -> str:
    has_axis = position.place not in WARP_PLACES
    return f"`{position.place.value}_{'xyz'[position.axis]}`" if has_axis else f"`{position.place.value}`"


def check_tile_function(cx: Context, body: ir.Block, call: Span, may_write: bool) -> None:
    for action, span, hint in _breaches(cx, body, may_write):
        notes = () if span == call else (Note("it is given to this call", call),)
        raise error("tile-function", f"a tile's function cannot {action}", span, hint, notes)


def _breaches(cx: Context, body: ir.Block, may_write: bool) -> Iterator[tuple[str, Span, str]]:
    own: set[ir.Symbol | None] = set()
    for statement in walk.statements(body):
        effects, span = statement.effects(), statement.span
        parts = [part for root in walk.expressions(statement) for part in walk.subexpressions(root)]
        cx.budget.charge(1 + len(parts) // 8, span)
        own.add(effects.defines)
        if isinstance(statement, ir.TILE_STATEMENTS) or any(isinstance(part.type, Tile) for part in parts):
            yield "use a tile", span, "give the call all the tiles that it needs, as with `Tile.map2`"
        if effects.synchronises is not None or any(isinstance(part.type, Fragment) for part in parts):
            yield "cooperate with other threads", span, _UNOWNED
        if isinstance(statement, ir.Return):
            yield "end the thread", span, _UNOWNED
        if isinstance(statement, (ir.AsyncCommit, ir.AsyncWait)) or (
            isinstance(statement, ir.Copy) and statement.is_async
        ):
            yield "copy asynchronously", span, _UNOWNED
        for part in parts:
            if isinstance(part, ir.Position) and part.place in THREAD_PLACES:
                yield f"read {_spelling(part)}", part.span, "`Tile.mapi` gives the place of each element"
        changed: list[ir.Symbol] = [var for var in walk.overwritten(statement) if var in cx.out.mutable]
        changed += [memory for memory in effects.writes if memory.space is Space.PRIVATE]
        for symbol in changed:
            if symbol not in own:
                yield f"assign `{symbol.name}`, which is declared outside it", span, "`Tile.reduce` combines elements"
        if not may_write and (action := effect_of(statement)) is not None:
            yield action, span, _ONLY_ITERI


def effect_of(statement: ir.Stmt) -> str | None:
    """What a statement does that another thread or the user could notice, as a verb phrase."""
    match statement:
        case ir.Atomic():
            return "use an atomic"
        case ir.Native():
            return "run native code" if statement.effects().writes or not statement.primitive.is_pure else None
        case ir.Print():
            return "print"
        case ir.Fence():
            return "have a fence"
    written = [memory for memory in statement.effects().writes if memory.space is not Space.PRIVATE]
    return f"write to `{written[0].name}`" if written else None


def as_one_thread(kernel: ir.Kernel, node: typed.Kernel) -> ir.Kernel:
    """Marks a kernel that has tiles and no `[@@block]`, or refuses it."""
    problems: dict[Span, Diagnostic] = {}
    hint = "give the kernel a `[@@block n]` attribute, to mix tiles with code for each thread"
    for what, span in _thread_code(kernel, node):
        shown = f"`{span.callee}`" if isinstance(span, LibraryCall) else what
        message = f"a kernel with tiles and no `[@@block]` runs as one thread, so it cannot use {shown}"
        problems.setdefault(span, Diagnostic("one-thread", message, span, hint))
    found = list(problems.values())
    if node.grid is None and node.cover is None:
        message = f"`{node.name}` has tiles and no `[@@block]`, so it needs a `[@@grid]`"
        found.append(Diagnostic("no-grid", message, node.span, "say how many blocks to launch, as in `[@@grid 1]`"))
    if found:
        raise CompileError(found)
    return replace(kernel, block=(1, 1, 1), default_block=(1, 1, 1), max_threads=None, is_one_thread=True)


def _thread_code(kernel: ir.Kernel, node: typed.Kernel) -> Iterator[tuple[str, Span]]:
    formulas = [*(kernel.grid or ()), *(requirement.condition for requirement in kernel.requires)]
    on_host = [part for formula in formulas for part in walk.subexpressions(formula) if isinstance(part, ir.Position)]
    for position in (*kernel.inventory.of(ir.Position), *on_host):
        if position.place not in _BLOCK_PLACES:
            yield _spelling(position), position.span
    for statement in kernel.inventory.synchronising:
        if statement.effects().synchronises is Scope.WARP:
            yield "`Mma`" if isinstance(statement, _FRAGMENT_STATEMENTS) else "a warp operation", statement.span
    yield from (("`Mma`", zero.span) for zero in kernel.inventory.of(ir.Zero) if isinstance(zero.type, Fragment))
    yield from (("a shared array", array.span) for array in kernel.shared)
    if node.cover is not None:
        yield "`[@@cover]`", node.cover[0].span.to(node.cover[-1].span)
    if node.warp is not None:
        yield "`[@@warp]`", node.warp.span
