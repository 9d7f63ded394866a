"""What a kernel does to each memory: whether it reads or writes it, and how it must be aligned."""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import FRAGMENT_ALIGNMENT, layout_of, widest_access, word_type
from sarekc.ir.operators import Space
from sarekc.ir.types import NUMBERS, Scalar, ShortVector, Type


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


def direct_accesses(statement: ir.Stmt) -> list[tuple[ir.Memory, Access]]:
    """What the statement itself does to memories that it names, without the loads in its expressions."""
    effects = statement.effects()
    found = [(memory, Access.READ_WRITE if memory in effects.writes else Access.READ) for memory in effects.reads]
    return found + [(memory, Access.WRITE) for memory in effects.writes if memory not in effects.reads]


def declared_by(statement: ir.Stmt) -> list[ir.Symbol]:
    """The variable, loop counter or private array that a statement declares, if any."""
    effects = statement.effects()
    return list(effects.binds) if effects.defines is None else [effects.defines]


def changed_by(statement: ir.Stmt) -> list[ir.Symbol]:
    """The variable or the memories that the statement itself writes."""
    effects = statement.effects()
    return list(effects.writes) if effects.assigns is None else [effects.assigns, *effects.writes]


def symbols_in(statement: ir.Stmt) -> Iterator[ir.Symbol]:
    """The variables and memories that the statement itself reads or writes."""
    yield from walk.mentions(statement)
    yield from (memory for memory, _ in direct_accesses(statement))
    for root in walk.expressions(statement):
        yield from (expr.memory for expr in walk.subexpressions(root) if isinstance(expr, ir.Load))


def accesses(routine: ir.Routine) -> dict[ir.Memory, Access]:
    """What a body does to each memory that it touches. An access to a view counts as one to its vector."""
    found = {load.memory.storage: Access.READ for load in routine.inventory.of(ir.Load)}
    for statement in routine.inventory.statements:
        if type(statement) is not ir.Let:
            for memory, access in direct_accesses(statement):
                found[memory.storage] = found.get(memory.storage, Access.NONE).plus(access)
    return found


def vectors_of(kernel: ir.Kernel) -> list[ir.Memory]:
    return [parameter for parameter in kernel.parameters if isinstance(parameter, ir.Memory)]


def access_sets(kernel: ir.Kernel) -> Mapping[ir.Memory, Access]:
    """One item for each vector parameter, in order. Pasted native code may do anything to any of them."""
    if any(native.is_inline for native in kernel.inventory.of(ir.Native)):
        return dict.fromkeys(vectors_of(kernel), Access.READ_WRITE)
    found = {each.memory: Access.READ for each in kernel.tensor_maps} | accesses(kernel)
    return {vector: found.get(vector, Access.NONE) for vector in vectors_of(kernel)}


def copy_width(copy: ir.Copy) -> int:
    """The bytes that one access of a copy may move."""
    return widest_access(copy.count * layout_of(copy.source.element).size)


def chunk_type(copy: ir.Copy) -> Scalar | ShortVector:
    """What one wide access of a copy moves: numbers if those are its elements, and else words."""
    element = copy.source.element
    lane = element if isinstance(element, Scalar) and element in NUMBERS else word_type(element)
    lanes = copy_width(copy) * 8 // lane.bits
    return ShortVector(lane, lanes) if lanes > 1 else lane


def wide_accesses(routine: ir.Routine) -> Iterator[tuple[ir.Memory, Type]]:
    """The memory and the type of each load and store of a chunk."""
    yield from ((load.memory, load.type) for load in routine.inventory.of(ir.Load) if load.chunk is not None)
    yield from ((each.memory, each.value.type) for each in routine.inventory.of(ir.Store) if each.chunk is not None)


def alignments(kernel: ir.Kernel) -> dict[ir.Memory, int]:
    """In bytes, for each vector parameter, shared array and private array, and each table that is copied from.

    A tensor's is that of its first element, wherever in a buffer that is.
    """
    found: dict[ir.Memory, int] = {}

    def require(memory: ir.Memory, alignment: int = 1) -> None:
        found[memory] = max(found.get(memory, 1), layout_of(memory.element).alignment, alignment)

    for memory in (*vectors_of(kernel), *kernel.shared):
        require(memory)
    for declaration in kernel.inventory.of(ir.Declare):
        require(declaration.memory)
    for copy in kernel.inventory.of(ir.Copy):
        for side in (copy.source, copy.destination):
            require(side, 1 if copy.is_tested and side.space is Space.VECTOR else copy_width(copy))
    for instruction in kernel.inventory.of(ir.Instruction):
        for place in instruction.places:
            require(place, instruction.alignment if place.space is Space.SHARED else 1)
    for memory, chunk in wide_accesses(kernel):
        require(memory, layout_of(chunk).size)
    for load in kernel.inventory.of(ir.MmaLoad):
        require(load.memory, FRAGMENT_ALIGNMENT)
    for store in kernel.inventory.of(ir.MmaStore):
        require(store.memory, FRAGMENT_ALIGNMENT)
    return found
