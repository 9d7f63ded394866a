"""What the printer knows about the function or kernel that it is in."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from sarekc.analysis.access import accesses
from sarekc.analysis.convergence import control_levels
from sarekc.analysis.facts import is_cooperative, is_warp_operation
from sarekc.backends.legalise import has_float_arithmetic
from sarekc.backends.printer.source_file import Unit
from sarekc.backends.storage import Storage
from sarekc.backends.targets.opencl.phases import Phases
from sarekc.backends.targets.opencl.strides import Strides
from sarekc.backends.targets.vulkan.private_indices import PrivateIndices
from sarekc.backends.wrapping_counters import WrappingCounters
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Place, Uniformity
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar, Type


class Frame:
    """`precise` holds what is given float arithmetic, and `unread` what a compiler would warn about."""

    def __init__(self, unit: Unit, body: ir.Block, mode: FloatMode, kernel: ir.Kernel | None = None) -> None:
        self.mode = mode
        self._body = body
        self.scope = unit.namer.scope()
        self.names: dict[ir.Symbol, str] = {}
        self.stored: set[ir.Var] = set()
        self.unread = _unread(body)
        self.assigned = walk.assigned(body)
        self.precise: set[ir.Symbol] = set()
        self.returns_arithmetic = False
        self.strides = Strides(body, kernel) if unit.dialect.hides_wrapped_indices else None
        self.counters = WrappingCounters(body, kernel) if unit.dialect.guards_wrapping_counters else None
        self.phases = Phases(body) if unit.dialect.marks_phases and kernel and is_cooperative(kernel) else None
        if unit.dialect.needs_precise:
            self._find_precise(body)
            if self.precise or self.returns_arithmetic:
                self.precise.update(_given_constructors(body))

    @cached_property
    def private_indices(self) -> PrivateIndices:
        return PrivateIndices(self._body)

    def _find_precise(self, body: ir.Block) -> None:
        for statement in walk.statements(body):
            if not isinstance(statement, (ir.Let, ir.Assign, ir.Store, ir.Return)):
                continue
            if statement.value is not None and has_float_arithmetic(statement.value):
                if isinstance(statement, ir.Return):
                    self.returns_arithmetic = True
                else:
                    self.precise.add(statement.memory if isinstance(statement, ir.Store) else statement.var)


class KernelFrame(Frame):
    """`views` are the second declarations of a GLSL buffer, and `places` the positions that have been read.

    Drivers may cut each row of a block into warps of its own, so a block with short rows needs care. It `is_flattened`
    if it is declared as one row, and `may_be_flattened` if the host chooses its shape and may launch it so. It
    `may_emulate_rows` if its warp operations go through shared memory when its rows turn out not to be whole warps.
    """

    def __init__(self, unit: Unit, kernel: ir.Kernel, body: ir.Block, storage: Storage, uses_warps: bool) -> None:
        super().__init__(unit, body, kernel.modes.fp, kernel)
        self.kernel = kernel
        self.storage = storage
        self.warp_size = kernel.warp or unit.dialect.warp_size
        may_have_rows = uses_warps and (kernel.block is None or kernel.block[1:] != (1, 1))
        flattens = may_have_rows and unit.dialect.flattens_warp_blocks
        self.is_flattened = flattens and kernel.block is not None
        self.may_be_flattened = flattens and kernel.block is None
        self.divergent = _divergent_warp_operation(kernel) if unit.dialect.emulates_warps else None
        self.may_emulate_rows = may_have_rows and unit.dialect.emulates_warps and not (self.divergent or self.warp_size)
        self.lengths: dict[ir.Memory, str] = {}
        self.views: dict[ir.Memory, dict[Type, str]] = {}
        self.atomic = {statement.memory for statement in walk.statements(body) if isinstance(statement, ir.Atomic)}
        self.places: set[Place] = set()
        self.exchange: str | None = None


def _divergent_warp_operation(kernel: ir.Kernel) -> ir.Stmt | None:
    """Where the kernel first does what an emulated warp cannot: there, every thread of the block must take part."""
    operations = [statement for statement in walk.statements(kernel.body) if is_warp_operation(statement)]
    levels = control_levels(kernel) if operations else {}
    return next((operation for operation in operations if levels[operation] is not Uniformity.BLOCK), None)


def _given_constructors(body: ir.Block) -> Iterator[ir.Symbol]:
    """What may be assigned a value that has a GLSL struct constructor in it. An array of structs counts as one.

    glslang (in shaderc 2026.3) follows `precise` from `p.z` back to the third argument of any constructor
    in the value of `p`, even one of another type, and crashes if there is no third. It visits the whole value instead
    when `p` is itself `precise`. The test is tests/backends/test_precise.py.
    """
    for statement in walk.statements(body):
        if isinstance(statement, (ir.Declare, ir.Copy)):
            memory = statement.memory if isinstance(statement, ir.Declare) else statement.destination
            if not isinstance(memory.element, Scalar):
                yield memory
        elif any(map(_has_constructor, walk.expressions(statement))):
            if isinstance(statement, ir.Store):
                yield statement.memory
            elif isinstance(statement, (ir.Assign, ir.For)):
                yield statement.var
            elif declared := walk.declared(statement):
                yield declared


def _has_constructor(expr: ir.Expr) -> bool:
    """glslang folds a constructor of constants away."""
    return any(isinstance(part, ir.MakeRecord) and not ir.is_constant(part) for part in walk.subexpressions(expr))


def _unread(body: ir.Block) -> frozenset[ir.Symbol]:
    """A variable that is read only to update itself counts as unread, as it does for clang."""
    declared: set[ir.Symbol | None] = set()
    reads: Counter[ir.Symbol] = Counter()
    for statement in walk.statements(body):
        declared.add(walk.declared(statement))
        if isinstance(statement, ir.TileMap):
            declared.add(statement.element)
        updated = statement.var if isinstance(statement, ir.Assign) else None
        reads.update(var for var in walk.reads(walk.expressions(statement)) if var is not updated)
        if isinstance(statement, ir.Declare):
            declared.add(statement.memory)
    for memory, access in accesses(ir.Function("", (), Scalar.INT32, body, None, None)).items():
        declared.add(memory)
        reads[memory] += access.reads
    return frozenset(symbol for symbol in declared if symbol is not None and not reads[symbol])
