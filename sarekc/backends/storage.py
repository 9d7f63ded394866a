"""Decides how a kernel's vectors and shared arrays are declared: their qualifiers, their form and their place."""

from collections.abc import Mapping

from sarekc.analysis.access import Access, access_sets, alignments, direct_accesses
from sarekc.backends.target import Dialect, unsigned_of
from sarekc.frozen import frozen, unique
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import layout_of, round_up, widest_access
from sarekc.ir.operators import Scope, Space
from sarekc.ir.types import Scalar

WORD_BYTES = 4


@frozen
class Packing:
    """A GLSL shared array whose items are vectors of `lanes` values of the type `lane`, rather than its elements.

    GLSL cannot cast a pointer, so this is the only way to a wide access, or to an integer atomic on a float.
    """

    lane: Scalar
    lanes: int

    @property
    def size(self) -> int:
        return self.lanes * self.lane.bits // 8


@unique
class Storage:
    """`exchanged` are the vectors through which one thread may see, or overwrite, what another wrote.

    Shared arrays that have `offsets` lie in one arena of `shared_bytes`.
    """

    access: Mapping[ir.Memory, Access]
    alignments: Mapping[ir.Memory, int]
    exchanged: frozenset[ir.Memory]
    has_device_fence: bool
    shared: tuple[ir.Memory, ...]
    packings: Mapping[ir.Memory, Packing]
    offsets: Mapping[ir.Memory, int]
    shared_bytes: int
    is_dynamic: bool

    def is_read_only(self, memory: ir.Memory) -> bool:
        return memory.space is Space.VECTOR and not self.access[memory].writes


def size_of(array: ir.Memory) -> int:
    return (array.length or 0) * layout_of(array.element).size


def copy_width(copy: ir.Copy) -> int:
    """The bytes that one access of a copy may move."""
    return widest_access(copy.count * layout_of(copy.source.element).size)


def storage_of(kernel: ir.Kernel, dialect: Dialect) -> Storage:
    statements = list(walk.statements(kernel.body))
    access, aligned = access_sets(kernel), alignments(kernel)
    phases = _phases_of(kernel)
    shared = tuple(array for array in kernel.shared if array in phases.touched)
    written = {vector for vector, kind in access.items() if kind.writes}
    is_ordered_otherwise = any(isinstance(statement, (ir.Fence, ir.Native)) for statement in statements)
    offsets, shared_bytes = _place(shared, aligned)
    is_dynamic = shared_bytes > (dialect.max_static_shared_bytes or shared_bytes)
    is_overlaid = len({array.overlay for array in shared} - {0}) > 1
    return Storage(
        access=access,
        alignments=aligned,
        exchanged=frozenset(written if is_ordered_otherwise else written & phases.straddling),
        has_device_fence=any(isinstance(each, ir.Fence) and each.scope is Scope.DEVICE for each in statements),
        shared=shared,
        packings={} if dialect.has_pointers else _packings(statements),
        offsets=offsets if dialect.has_pointers and (is_dynamic or is_overlaid) else {},
        shared_bytes=shared_bytes,
        is_dynamic=is_dynamic,
    )


class _Phases:
    """Finds the memories that are touched on both sides of a barrier, or in a loop that has one."""

    def __init__(self, body: ir.Block) -> None:
        self.touched: dict[ir.Memory, int] = {}
        self.straddling: set[ir.Memory] = set()
        self._barriers = 0
        self._block(body)

    def _block(self, block: ir.Block) -> set[ir.Memory]:
        found: set[ir.Memory] = set()
        for statement in block:
            before = self._barriers
            self._barriers += isinstance(statement, ir.Barrier)
            own = {memory for memory, _ in direct_accesses(statement)}
            for expr in walk.expressions(statement):
                own.update(part.memory for part in walk.subexpressions(expr) if isinstance(part, ir.Load))
            self.straddling.update(memory for memory in own if self.touched.setdefault(memory, before) != before)
            if isinstance(statement, ir.If) and statement.otherwise:
                own |= self._either(statement)
            else:
                for inner in walk.blocks(statement):
                    own |= self._block(inner)
            if isinstance(statement, (ir.For, ir.While)) and self._barriers != before:
                self.straddling |= own
            found |= own
        return found

    def _either(self, branch: ir.If) -> set[ir.Memory]:
        """A barrier in one side does not stand between that side and the other."""
        start = dict(self.touched), self._barriers
        found = self._block(branch.then)
        touched, barriers = self.touched, self._barriers
        self.touched, self._barriers = start
        found |= self._block(branch.otherwise)
        self.touched |= {memory: min(first, self.touched.get(memory, first)) for memory, first in touched.items()}
        self._barriers = max(self._barriers, barriers)
        return found


def _phases_of(kernel: ir.Kernel) -> _Phases:
    return _Phases(kernel.body)


def _place(shared: tuple[ir.Memory, ...], aligned: Mapping[ir.Memory, int]) -> tuple[dict[ir.Memory, int], int]:
    """The common arrays come first, and every overlay starts after them. The widest lead, so that none is padded."""
    offsets: dict[ir.Memory, int] = {}
    ends = {0: 0}
    for array in sorted(shared, key=lambda array: (array.overlay != 0, -aligned[array])):
        offsets[array] = round_up(ends.get(array.overlay, ends[0]), aligned[array])
        ends[array.overlay] = offsets[array] + size_of(array)
    return offsets, max(ends.values())


def _packings(statements: list[ir.Stmt]) -> dict[ir.Memory, Packing]:
    widths: dict[ir.Memory, int] = {}
    as_bits: set[ir.Memory] = set()
    named_by_native_code: set[ir.Memory] = set()
    for statement in statements:
        if isinstance(statement, ir.Copy):
            for memory in (statement.source, statement.destination):
                widths[memory] = max(widths.get(memory, 0), copy_width(statement))
        elif isinstance(statement, ir.Atomic):
            widths.setdefault(statement.memory, 0)
            as_bits.add(statement.memory)
        elif isinstance(statement, ir.Native):
            named_by_native_code.update(each for each in statement.arguments if isinstance(each, ir.Memory))
    packings = {}
    for memory, width in widths.items():
        element = memory.element
        if memory.space is not Space.SHARED or not isinstance(element, Scalar) or element is Scalar.BOOL:
            continue
        lane: Scalar = Scalar.UINT32 if element.is_storage else element
        if element.is_float and memory in as_bits:
            lane = unsigned_of(element)
        lanes = 1 if memory in named_by_native_code else max(1, width * 8 // lane.bits)
        if lanes > 1 or (lane is not element and not element.is_storage):
            packings[memory] = Packing(lane, lanes)
    return packings
