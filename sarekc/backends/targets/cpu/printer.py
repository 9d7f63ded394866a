"""Where the CPU's printer differs from the C family's: C has no overloads, and a block's arrays may not fit a stack."""

from collections.abc import Set
from dataclasses import replace
from functools import cached_property

from sarekc.analysis.access import accesses
from sarekc.analysis.facts import routines_of
from sarekc.analysis.shared_layout import size_of
from sarekc.backends.output import EntryPoint
from sarekc.backends.printer.expressions import Expressions
from sarekc.backends.printer.kernels import KernelPrinter, SharedArray
from sarekc.backends.printer.precedence import Code, Level, call
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.statements import Statements
from sarekc.frozen import frozen
from sarekc.host.abi import sizes_of
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.ir.operators import COMPARISONS, BinaryOp, Place, Scope, Space
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar
from sarekc.passes.blocks.loops import is_short, may_wait
from sarekc.passes.rewriting import rounds_of

# musl gives a thread 128 KiB, which is the least of the common systems.
_STACK_BYTES = 64 * 1024
_CACHE_LINE = 64
# gcc takes 20 seconds to vectorise 4,096 statements.
_MOST_UNROLLED = 512
_SHAPES = (Place.GRID_DIM, Place.BLOCK_DIM, Place.BLOCK, Place.THREAD)


@frozen
class CParameter:
    """A parameter of an entry point. The function of a block gets it only if it `is_used`."""

    type: str
    name: str
    is_used: bool
    is_restrict: bool = False


def _unrolled_size(block: ir.Block) -> int:
    """The number of statements that a block has once its short loops are unrolled."""
    size = 0
    for statement in block:
        copies = rounds_of(statement) if isinstance(statement, ir.For) and is_short(statement) else 1
        size += 1 + (copies or 0) * sum(map(_unrolled_size, walk.blocks(statement)))
    return size


class CpuExpressions(Expressions):
    def binary(self, expr: ir.Binary) -> Code:
        if expr.op in COMPARISONS:
            self.file.needs.add("comparisons")
        return super().binary(expr)

    def operator_function(self, expr: ir.Binary) -> str | None:
        if expr.op is BinaryOp.MULTIPLY and expr.type.is_float and self.routine.mode is FloatMode.STRICT:
            return self.scalars.support("numbers", "multiply", f"multiply_{expr.type}", type=expr.type)
        return super().operator_function(expr)

    def support_stem(self, primitive: ir.Primitive) -> str:
        return f"{primitive.name.removeprefix('raw_')}_{primitive.overload}"


class CpuScalars(Scalars):
    def convert(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        if source is Scalar.FLOAT64 and result.is_float and result is not source:
            self.file.needs.add("narrowing")
        return super().convert(operand, source, result)

    def bitcast(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        if source.is_storage or source.is_float == result.is_float:
            return super().bitcast(operand, source, result)
        stem = f"bits_of_{source}" if source.is_float else f"{result}_of_bits"
        word = source.unsigned
        if source.is_float:
            bits = call(self.support("numbers", "bitcast", stem, source=source, result=word), operand)
            return bits if result is word else self.recast(bits, result)
        function = self.support("numbers", "bitcast", stem, source=word, result=result)
        return call(function, operand)


class CpuStatements(Statements):
    @cached_property
    def workspace(self) -> tuple[dict[ir.Memory, int], int]:
        """The offsets of the arrays that are too much for the stack, which are the largest, and the bytes they take."""
        code, offsets, end = self.routine.code, dict[ir.Memory, int](), 0
        if isinstance(code, ir.Kernel):
            arrays = [*code.shared, *(each.memory for each in code.inventory.of(ir.Declare) if not each.values)]
            on_stack = sum(map(size_of, arrays))
            for array in sorted(arrays, key=size_of, reverse=True):
                if on_stack > _STACK_BYTES:
                    offsets[array], end = end, round_up(end + size_of(array), _CACHE_LINE)
                    on_stack -= size_of(array)
        return offsets, end

    def array(self, declaration: ir.Declare) -> None:
        if declaration.memory not in self.workspace[0]:
            super().array(declaration)

    def qualifiers(self, symbol: ir.Symbol) -> str:
        if qualifiers := super().qualifiers(symbol):
            self.file.needs.add("unused")
        return qualifiers

    def parameter(self, var: ir.Var) -> str:
        """Native code may ignore what it is given."""
        intrinsics = self.routine.code.inventory.of(ir.Intrinsic, ir.Native)
        if self.routine.reads[var] and all(each.primitive.is_builtin for each in intrinsics):
            return super().parameter(var)
        self.file.needs.add("unused")
        return self.target.unused_attribute + super().parameter(var)

    def counted_unroll(self, loop: ir.For) -> str:
        """A short loop is unrolled, so that the loop over threads around it is innermost. It is no such loop itself."""
        if loop.unroll in (None, 1) or not is_short(loop) or _unrolled_size((loop,)) > _MOST_UNROLLED:
            return ""
        self.file.needs.add("unroll")
        return self.file.render("statements", "unroll", factor=rounds_of(loop))

    def unroll(self, factor: int | None) -> str:
        """Other hints were chosen for a GPU."""
        return ""

    def printed(self, value: ir.Expr) -> str:
        """`int64_t` is `long` on some systems, and `long long` on others."""
        type_, code = build.scalar_type(value), self.expressions.stored(value)
        if type_.is_integer and type_.bits == 64:
            return f"({'unsigned ' * (not type_.is_signed)}long long){code.within(Level.PREFIX)}"
        return code.text

    def atomic(self, atomic: ir.Atomic) -> None:
        """One core runs a whole block, so an update of a shared array needs no lock."""
        op, type_, is_shared = atomic.op, atomic.cell_type, atomic.memory.space is Space.SHARED
        if not is_shared:
            self.file.needs.add("atomics")
        kind = "shared" if is_shared else "atomic"
        function = self.scalars.support("atomics", kind, f"{kind}_{op.value}_{type_}", op=op.value, type=type_)
        self.conclude(atomic.result, call(function, self.cell(atomic, type_), *map(self.code, atomic.operands)))

    def fence(self, fence: ir.Fence) -> None:
        if fence.scope is Scope.DEVICE:
            self.file.needs.add("atomics")
            super().fence(fence)


class CpuKernelPrinter(KernelPrinter):
    statements: CpuStatements
    _placed: list[SharedArray]

    def print(self, entry: str) -> EntryPoint:
        if any(routine.modes.fp is FloatMode.STRICT for routine in routines_of([self.kernel])):
            self.file.needs.add("strict")
        if self.kernel.shared or self.kernel.inventory.has(ir.Declare):
            self.file.needs.add("arrays")
        point = super().print(entry)
        return replace(point, parameter_types=tuple(each.type for group in self._groups for each in group))

    def shared_arrays(self) -> tuple[list[SharedArray], int]:
        """An array in the workspace is a parameter of the block's function, since only there does `restrict` count."""
        placed = self.statements.workspace[0]
        self._placed = [replace(self.shared_array(array), offset=offset) for array, offset in placed.items()]
        return [self.shared_array(array) for array in self.kernel.shared if array not in placed], self.facts.shared.size

    def shared_array(self, array: ir.Memory) -> SharedArray:
        if array.space is Space.SHARED:
            return super().shared_array(array)
        type_, name = self.types.stored_name(array.element), self.statements.bind(array)
        return SharedArray(type_, name, array.length or 1, self.statements.qualifiers(array), None, 0, "")

    @cached_property
    def _groups(self) -> list[list[CParameter]]:
        """What each of the kernel's parameters becomes, once they have their names."""
        sizes = self.kernel.inventory.of(ir.Length, ir.Measure)
        used: set[ir.Symbol | ir.Expr] = {*accesses(self.kernel), *self.routine.reads, *sizes}
        return [self._c_parameters(parameter, used) for parameter in self.kernel.parameters]

    def template_values(self, entry: str) -> dict[str, object]:
        kernel, routine, groups = self.kernel, self.routine, self._groups
        # Pasted code may name any parameter.
        passes_all = any(native.is_inline for native in kernel.inventory.of(ir.Native))
        helpers = []
        if workspace := self.statements.workspace[1]:
            helpers = ["allocate", "release"]
            self.file.needs.add("workspace")
        return {
            **super().template_values(entry),
            **{helper: self.types.scalars.support("definitions", helper, helper) for helper in helpers},
            "function": self.file.namer.generated(f"{kernel.name}_{'block' if kernel.is_serial else 'thread'}"),
            "is_serial": kernel.is_serial,
            "shapes": [place.value for place in _SHAPES if place in routine.places],
            "groups": groups,
            "passed": [[each for each in group if each.is_used or passes_all] for group in groups],
            "workspace": workspace,
            "placed": self._placed,
            "may_wait": may_wait(kernel),
            "is_even": kernel.has_even_blocks,
        }

    def _c_parameters(self, parameter: ir.Parameter, used: Set[ir.Symbol | ir.Expr]) -> list[CParameter]:
        name = self.routine.names[parameter]
        if isinstance(parameter, ir.Var):
            return [CParameter(self.types.stored_name(parameter.type), name, parameter in used)]
        is_written = self.facts.access[parameter].writes
        pointer = f"{'const ' * (not is_written)}{self.types.stored_name(parameter.element)}*"
        # What another block may write while this one runs must be read afresh.
        is_restrict = not (is_written and (self.kernel.inventory.has(ir.Fence) or may_wait(self.kernel)))
        sizes = [
            CParameter("int32_t", self.routine.sizes[size], size in used)
            for size in sizes_of(parameter, is_buffer=False)
        ]
        return [CParameter(pointer, name, parameter in used, is_restrict), *sizes]
