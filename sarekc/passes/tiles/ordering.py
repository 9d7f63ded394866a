"""Gives a kernel with tiles the order that the language promises, before its tiles are spread over threads.

A tile call acts as if a barrier stood on each side. A real one is needed only between two accesses to one memory of
which one writes, so a kernel that reads some tensors and writes another once has none.

In a kernel without `[@@block]`, the code outside tile calls runs as one thread. Every thread computes its values, but
only the first has its effects, and passes on their results:

    let old = Atomic.add v 0 1      =>      if thread_idx_x = 0 then (result.(0) <- Atomic.add v 0 1);
                                            barrier (); let old = result.(0) in barrier ()
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from sarekc.analysis.access import accesses
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place, Scope, Space
from sarekc.ir.types import Type
from sarekc.passes.tiles.code import Code


class _Actor(Enum):
    """Who makes an access. Two by `THREAD`, or two by `FIRST`, need no barrier from this pass."""

    THREAD = auto()
    """Thread code, with no tile call since."""
    FIRST = auto()
    BLOCK = auto()


class _Access(NamedTuple):
    """A `memory` of None stands for all, as a fence or native code orders them."""

    memory: ir.Memory | None
    writes: bool
    actor: _Actor

    def must_precede(self, later: "_Access") -> bool:
        may_meet = self.memory is later.memory or None in (self.memory, later.memory)
        return (
            may_meet and (self.writes or later.writes) and (self.actor is not later.actor or self.actor is _Actor.BLOCK)
        )


def contains_tile_statement(block: ir.Block) -> bool:
    return any(isinstance(statement, ir.TILE_STATEMENTS) for statement in walk.statements(block))


def written_memories(kernel: ir.Kernel) -> set[ir.Memory]:
    written = {memory for memory, access in accesses(kernel).items() if access.writes}
    if any(native.is_inline for native in kernel.inventory.of(ir.Native)):
        written.update(each for each in (*kernel.parameters, *kernel.shared) if isinstance(each, ir.Memory))
    return written


def ordered(kernel: ir.Kernel) -> ir.Kernel:
    """The scalar operands of its tile statements must read no memory."""
    _refuse_cooperating_defaults(kernel)
    body = _Barriers(kernel).block(kernel.body, frozenset())[0]
    if not kernel.is_one_thread:
        return replace(kernel, body=body)
    first = _FirstThread()
    return replace(kernel, body=first.block(body), shared=(*kernel.shared, *first.mailboxes.values()))


def _refuse_cooperating_defaults(kernel: ir.Kernel) -> None:
    """Native code is ordered as one statement, and only the first thread runs it if the kernel has no block."""
    for native in kernel.inventory.of(ir.Native):
        for statement in walk.statements(native.default or ()):
            if isinstance(statement, ir.TILE_STATEMENTS):
                raise error("unsupported", "the default of native code cannot call `Tile`", statement.span)
            if kernel.is_one_thread and isinstance(statement, ir.Barrier):
                message = "the default of native code cannot have a barrier in a kernel that runs as one thread"
                raise error("unsupported", message, statement.span, "one thread needs none, so leave it out")


def _is_for_one_thread(statement: ir.Stmt) -> bool:
    return walk.has_effect(statement) and not isinstance(statement, (*ir.TILE_STATEMENTS, ir.Barrier, ir.Fence))


class _Barriers:
    """Carries forward the accesses that no barrier has followed yet."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._is_one_thread = kernel.is_one_thread
        self._written = {memory for memory in written_memories(kernel) if memory.space is not Space.PRIVATE}
        self._asynchronous = [copy for copy in kernel.inventory.of(ir.Copy) if copy.is_async]

    def block(self, block: ir.Block, pending: frozenset[_Access]) -> tuple[ir.Block, frozenset[_Access]]:
        out: list[ir.Stmt] = []
        for statement in block:
            is_entered = self._is_entered(statement)
            if is_entered and isinstance(statement, ir.While) and any(self._own(statement, _Actor.THREAD)):
                test = build.break_unless(statement.condition, statement.span)
                always = build.boolean(True, statement.span)
                statement = replace(statement, condition=always, body=(test, *statement.body))
            own = frozenset(self._own(statement, self._actor(statement)) if is_entered else self._all([statement]))
            if any(earlier.must_precede(later) for earlier in pending for later in own):
                out.append(ir.Barrier(Scope.BLOCK, statement.span))
                pending = frozenset()
            pending |= own
            if is_entered:
                statement, pending = self._inside(statement, pending)
            elif isinstance(statement, ir.TILE_STATEMENTS):
                pending = _after_a_tile_call(pending)
            elif isinstance(statement, ir.Barrier) and statement.scope is Scope.BLOCK:
                pending = frozenset()
            out.append(statement)
        return tuple(out), pending

    def _is_entered(self, statement: ir.Stmt) -> bool:
        """Whether it has blocks that all threads run together, so that a barrier may stand there."""
        is_control = isinstance(statement, (ir.If, ir.For, ir.While))
        return is_control and (self._is_one_thread or contains_tile_statement((statement,)))

    def _inside(self, statement: ir.Stmt, pending: frozenset[_Access]) -> tuple[ir.Stmt, frozenset[_Access]]:
        if isinstance(statement, ir.If):
            (then, first), (otherwise, second) = (self.block(side, pending) for side in walk.blocks(statement))
            return replace(statement, then=then, otherwise=otherwise), first | second
        assert isinstance(statement, (ir.For, ir.While))
        pending = _after_a_tile_call(pending | frozenset(self._all(statement.body)))
        return replace(statement, body=self.block(statement.body, pending)[0]), pending

    def _actor(self, statement: ir.Stmt) -> _Actor:
        if isinstance(statement, ir.TILE_STATEMENTS):
            return _Actor.BLOCK
        if self._is_one_thread:
            return _Actor.FIRST if _is_for_one_thread(statement) else _Actor.BLOCK
        return _Actor.THREAD

    def _all(self, block: Iterable[ir.Stmt], actor: _Actor | None = None) -> Iterator[_Access]:
        for statement in block:
            own = actor or self._actor(statement)
            yield from self._own(statement, own)
            for inner in walk.blocks(statement):
                yield from self._all(inner, actor if self._is_entered(statement) else own)

    def _own(self, statement: ir.Stmt, actor: _Actor) -> Iterator[_Access]:
        effects = statement.effects()
        parts = (part for root in walk.expressions(statement) for part in walk.subexpressions(root))
        for memory in (*effects.reads, *effects.writes, *(part.memory for part in parts if isinstance(part, ir.Load))):
            if memory in self._written:
                yield _Access(memory, memory in effects.writes, actor)
        if isinstance(statement, ir.AsyncWait):
            # A copy may make its accesses as late as this, whatever barriers have come since its start.
            yield from (access for copy in self._asynchronous for access in self._own(copy, actor))
        if isinstance(statement, (ir.Fence, ir.Native)):
            yield _Access(None, True, actor)


def _after_a_tile_call(pending: frozenset[_Access]) -> frozenset[_Access]:
    return frozenset(each._replace(actor=_Actor.BLOCK) if each.actor is _Actor.THREAD else each for each in pending)


class _FirstThread:
    """`mailboxes` are the shared cells through which the first thread passes on a value of each type."""

    def __init__(self) -> None:
        self.mailboxes: dict[Type, ir.Memory] = {}

    def block(self, block: ir.Block) -> ir.Block:
        return tuple([new for statement in block for new in self._statement(statement)])

    def _statement(self, statement: ir.Stmt) -> ir.Block:
        if not _is_for_one_thread(statement):
            return (statement if isinstance(statement, ir.TILE_STATEMENTS) else walk.map_blocks(statement, self.block),)
        code, parts = Code(statement.span), list(walk.statements((statement,)))
        local = {*map(walk.declared, parts), *(part.memory for part in parts if isinstance(part, ir.Declare))}
        written = (memory for part in parts for memory in part.effects().writes if memory not in local)
        if private := next((memory for memory in written if memory.space is Space.PRIVATE), None):
            message = f"native code cannot take the private array `{private.name}` in a kernel that runs as one thread"
            raise error("unsupported", message, statement.span, "pass its elements, or give the kernel a [@@block]")
        changed = list(dict.fromkeys(var for part in parts for var in walk.overwritten(part) if var not in local))
        is_first = code.op(build.position(Place.THREAD, 0, code.span), "=", 0)
        if isinstance(statement, (ir.Atomic, ir.Native)) and (result := statement.result):
            code.emit(ir.Let(result, build.zero(result.type, code.span), code.span))
            own = replace(result, is_temporary=True)
            changed.append(result)
            with code.when(is_first):
                code.emit(*_with_result(statement, own))
                code.assign(result, code.read(own))
        else:
            with code.when(is_first):
                code.emit(statement)
        for var in changed:
            mailbox = self.mailboxes.setdefault(var.type, ir.Memory("result", Space.SHARED, var.type, code.span, 1))
            with code.when(is_first):
                code.store(mailbox, 0, code.read(var))
            code.barrier()
            code.assign(var, code.load(mailbox, 0))
            code.barrier()
        return tuple(code.statements)


def _with_result(statement: ir.Atomic | ir.Native, result: ir.Var) -> ir.Block:
    """A native call's default assigns its result, so that must be renamed too."""

    def renamed(inner: ir.Stmt) -> ir.Block:
        return (
            replace(inner, var=result) if isinstance(inner, ir.Assign) and inner.var is statement.result else inner,
        )

    return walk.expand_statements((replace(statement, result=result),), renamed)
