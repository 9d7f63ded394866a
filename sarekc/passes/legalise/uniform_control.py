"""For a language that refuses a barrier unless its own simple analysis finds the control flow uniform.

    if flags[0] = 0 then barrier ()      =>      if Assume(flags[0] = 0) then barrier ()

Sarek has proved each such condition uniform, or the program has claimed it. The target prints an `Assume` as one thread
telling the others, which its analysis accepts. That costs barriers, so only the conditions that it would doubt get one.

The doubts here include all those of WGSL's analysis. A variable is doubted as a whole, and for its whole life, if it is
ever given a doubted value, or any value under a doubted condition. Memory that the kernel may write is always doubted.
So is what a target may keep in a variable of each thread's own: tables, and the state of some built-ins.
"""

from collections.abc import Iterator
from dataclasses import replace

from sarekc.analysis import flow
from sarekc.analysis.access import access_sets
from sarekc.analysis.convergence import control_levels
from sarekc.analysis.facts import is_collective
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import THREAD_PLACES, Scope, Space, Uniformity
from sarekc.passes.rewriting import FunctionCache, named, replace_statements

_STATEFUL_BUILT_INS = frozenset({"thread_number", "rounded"})


def order_by_barriers(kernel: ir.Kernel, cache: FunctionCache | None = None, *, title: str) -> ir.Kernel:
    """For a language whose only way to order memory is the block's barrier. `title` names the target in a refusal.

    A fence orders nothing that a kernel can observe, unless atomics or native code carry a message.
    """
    inventory = kernel.inventory
    if not inventory.has(ir.Fence) and all(each.scope is Scope.BLOCK for each in inventory.of(ir.Barrier)):
        return kernel
    levels = control_levels(kernel)

    def lowered(statement: ir.Barrier | ir.Fence) -> ir.Block:
        span = kernel.span if statement.span.source.is_library else statement.span
        if isinstance(statement, ir.Barrier):
            if statement.scope is Scope.BLOCK or levels[statement] is Uniformity.BLOCK:
                return (ir.Barrier(Scope.BLOCK, statement.span),)
            message = f"{title} has no barrier for one warp, and only some warps of a block may reach this one"
            raise error("unsupported", message, span, "move it to where the whole block runs it")
        if statement.scope is Scope.DEVICE:
            hint = "put the message in the atomic's own value, or use two kernels"
            raise error("unsupported", f"{title} has no device fences", span, hint)
        if inventory.has(ir.Atomic, ir.Native):
            raise error("unsupported", f"{title} has no fences", span, "order the accesses with `barrier ()`")
        return ()

    return replace_statements(kernel, cache, (ir.Barrier, ir.Fence), lowered)


def claim_uniform_control(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """It must be the last pass. Warp operations count as barriers if they may be emulated."""
    if not kernel.inventory.synchronising or kernel.inventory.has(ir.Assume):
        return kernel
    deciding = _Deciding(kernel).statements
    doubts = _Doubts(kernel, deciding)

    def claimed(value: ir.Expr) -> ir.Expr:
        return ir.Assume(value, Uniformity.BLOCK, value.type, value.span) if doubts.is_doubted(value) else value

    def rewritten(block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for old in block:
            new = walk.map_blocks(old, rewritten)
            if old in deciding and isinstance(new, ir.For) and doubts.is_doubted(new.last):
                new = replace(new, first=claimed(new.first), last=named(claimed(new.last), "last", out))
            elif old in deciding:
                new = walk.map_expressions(new, claimed)
            out.append(new)
        return tuple(out)

    body = rewritten(kernel.body)
    return kernel if body == kernel.body else replace(kernel, body=body)


class _Deciding:
    """Finds the branches and loops that decide whether a barrier is reached: by holding it, or by jumping past it."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._emulates = kernel.divergent_warp_operation is None
        self.statements: set[ir.Stmt] = set()
        self._holders: set[ir.Stmt] = set()
        self._find_holders(kernel.body)
        self._block(kernel.body, is_followed=False, loop_decides=False)

    def _find_holders(self, block: ir.Block) -> bool:
        for statement in block:
            waits = isinstance(statement, ir.Barrier) or (self._emulates and is_collective(statement))
            if True in [waits, *map(self._find_holders, walk.blocks(statement))]:
                self._holders.add(statement)
        return not self._holders.isdisjoint(block)

    def _block(self, block: ir.Block, is_followed: bool, loop_decides: bool) -> bool:
        """Whether it has a barrier, or a jump past one. `is_followed` says that a barrier may come after it."""
        found = False
        for statement in reversed(block):
            decides = statement in self._holders
            match statement:
                case ir.Break():
                    decides = loop_decides
                case ir.Return():
                    decides = is_followed
                case ir.For() | ir.While():
                    decides |= is_followed and any(isinstance(s, ir.Return) for s in walk.statements(statement.body))
                    self._block(statement.body, is_followed or decides, decides)
                case ir.If():
                    decides = True in [self._block(side, is_followed, loop_decides) for side in walk.blocks(statement)]
            if decides and statement.nests:
                self.statements.add(statement)
            found |= decides
            is_followed |= statement in self._holders
        return found


class _Doubts:
    """The variables and private arrays that may differ between threads, once the `deciding` statements are uniform."""

    def __init__(self, kernel: ir.Kernel, deciding: set[ir.Stmt]) -> None:
        self._deciding = deciding
        self._written = {vector for vector, access in access_sets(kernel).items() if access.writes}
        self._varying = flow.Node()
        self._nodes: dict[ir.Symbol, flow.Node] = {}
        self._functions: dict[ir.Function, bool] = {}
        self._block(kernel.body, flow.Node(), flow.Node())
        users = flow.users_of(self._nodes.values())
        self._doubted = {self._varying}
        pending = [self._varying]
        while pending:
            reached = set(users.get(pending.pop(), ())) - self._doubted
            self._doubted |= reached
            pending += reached

    def is_doubted(self, expr: ir.Expr) -> bool:
        return not self._doubted.isdisjoint(self._sources(expr))

    def _node(self, symbol: ir.Symbol) -> flow.Node:
        return self._nodes.setdefault(symbol, flow.Node())

    def _sources(self, expr: ir.Expr) -> Iterator[flow.Node]:
        for part in walk.subexpressions(expr):
            if isinstance(part, ir.Read):
                yield self._node(part.var)
            elif isinstance(part, ir.Load) and part.memory.space is Space.PRIVATE:
                yield self._node(part.memory)
            elif self._varies(part):
                yield self._varying

    def _varies(self, expr: ir.Expr) -> bool:
        match expr:
            case ir.Load(memory):
                return memory.space in (Space.SHARED, Space.TABLE) or memory.storage in self._written
            case ir.Position():
                return expr.place in THREAD_PLACES
            case ir.Intrinsic():
                return not expr.primitive.is_builtin or expr.primitive.name in _STATEFUL_BUILT_INS
            case ir.Call(function):
                if function not in self._functions:
                    parts = function.inventory.of(ir.Load, ir.Intrinsic, ir.Call)
                    self._functions[function] = True in [self._varies(part) for part in parts]
                return self._functions[function]
        return False

    def _block(self, block: ir.Block, control: flow.Node, loop: flow.Node) -> None:
        """`control` is what decides whether the block runs, and `loop` how often the loop around it does."""
        for statement in block:
            effects, inside = statement.effects(), control
            given = flow.Node([control, *(node for e in walk.expressions(statement) for node in self._sources(e))])
            if isinstance(statement, (ir.Atomic, ir.Shuffle, ir.Vote, ir.Native)):
                given = self._varying
            if statement.nests:
                inside = given = flow.Node([control if statement in self._deciding else given])
            for symbol in filter(
                None, (effects.defines, *effects.binds, *effects.writes, *walk.overwritten(statement))
            ):
                self._node(symbol).inputs.append(given)
            if isinstance(statement, ir.Break):
                loop.inputs.append(control)
            for inner in walk.blocks(statement):
                self._block(inner, inside, loop if isinstance(statement, ir.If) else inside)
