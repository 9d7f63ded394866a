"""What a kernel does to each memory: whether it reads or writes it, and how it must be aligned."""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import layout_of, widest_access
from sarekc.ir.memo import asked_by_each_target
from sarekc.ir.operators import AtomicOp

TILE_ALIGNMENT = 32


class Access(StrEnum):
    NONE = "none"
    READ = "read"
    WRITE = "write"
    READ_WRITE = "read_write"

    @property
    def reads(self) -> bool:
        return self is Access.READ or self is Access.READ_WRITE

    @property
    def writes(self) -> bool:
        return self is Access.WRITE or self is Access.READ_WRITE

    def plus(self, other: "Access") -> "Access":
        if self is other or other is Access.NONE:
            return self
        return other if self is Access.NONE else Access.READ_WRITE


_ATOMIC_ACCESS = {AtomicOp.LOAD: Access.READ, AtomicOp.STORE: Access.WRITE}


def direct_accesses(statement: ir.Stmt) -> tuple[tuple[ir.Memory, Access], ...]:
    """What the statement itself does to memories that it names, without the loads in its expressions."""
    match statement:
        case ir.Store() | ir.TileStore():
            return ((statement.memory, Access.WRITE),)
        case ir.TileLoad():
            return ((statement.memory, Access.READ),)
        case ir.Copy():
            return ((statement.source, Access.READ), (statement.destination, Access.WRITE))
        case ir.Atomic():
            return ((statement.memory, _ATOMIC_ACCESS.get(statement.op, Access.READ_WRITE)),)
        case ir.Native():
            return tuple((item, Access.READ_WRITE) for item in statement.arguments if isinstance(item, ir.Memory))
        case _:
            return ()


def declared_by(statement: ir.Stmt) -> list[ir.Symbol]:
    """The variable, loop counter or private array that a statement declares, if any."""
    if isinstance(statement, ir.Declare):
        return [statement.memory]
    var = statement.var if isinstance(statement, ir.For) else walk.declared(statement)
    return [] if var is None else [var]


def changed_by(statement: ir.Stmt) -> list[ir.Symbol]:
    """The variable or the memories that the statement itself writes."""
    if isinstance(statement, ir.Assign):
        return [statement.var]
    return [memory for memory, access in direct_accesses(statement) if access.writes]


def symbols_in(statement: ir.Stmt) -> Iterator[ir.Symbol]:
    """The variables and memories that the statement itself reads or writes."""
    yield from walk.mentions(statement)
    yield from (memory for memory, _ in direct_accesses(statement))
    for root in walk.expressions(statement):
        yield from (expr.memory for expr in walk.subexpressions(root) if isinstance(expr, ir.Load))


def accesses(block: ir.Block) -> Iterator[tuple[ir.Memory, Access]]:
    """Every access in a block, at any depth. Called functions are not entered."""
    for statement in walk.statements(block):
        for root in walk.expressions(statement):
            for expr in walk.subexpressions(root):
                if isinstance(expr, ir.Load):
                    yield expr.memory, Access.READ
        yield from direct_accesses(statement)


def vectors_of(kernel: ir.Kernel) -> list[ir.Memory]:
    return [parameter for parameter in kernel.parameters if isinstance(parameter, ir.Memory)]


@asked_by_each_target
def access_sets(kernel: ir.Kernel) -> Mapping[ir.Memory, Access]:
    """One item for each vector parameter, in order. Pasted native code may do anything to any of them."""
    if any(isinstance(statement, ir.Native) and statement.is_inline for statement in walk.statements(kernel.body)):
        return dict.fromkeys(vectors_of(kernel), Access.READ_WRITE)
    found = dict.fromkeys(vectors_of(kernel), Access.NONE)
    for memory, access in accesses(kernel.body):
        if memory in found:
            found[memory] = found[memory].plus(access)
    return found


def alignments(kernel: ir.Kernel) -> dict[ir.Memory, int]:
    """In bytes, for each vector parameter, shared array and private array, and each table that is copied from."""
    found: dict[ir.Memory, int] = {}

    def require(memory: ir.Memory, alignment: int = 1) -> None:
        found[memory] = max(found.get(memory, 1), layout_of(memory.element).alignment, alignment)

    for memory in (*vectors_of(kernel), *kernel.shared):
        require(memory)
    for statement in walk.statements(kernel.body):
        if isinstance(statement, ir.Declare):
            require(statement.memory)
        elif isinstance(statement, ir.Copy):
            width = widest_access(statement.count * layout_of(statement.source.element).size)
            require(statement.source, width)
            require(statement.destination, width)
        elif isinstance(statement, (ir.TileLoad, ir.TileStore)):
            require(statement.memory, TILE_ALIGNMENT)
    return found
