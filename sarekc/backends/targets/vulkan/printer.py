"""Where GLSL's printer differs from the C family's. GLSL has no pointers, unions, C casts or implicit narrowing."""

import math
from functools import cached_property

from sarekc.analysis.access import Access
from sarekc.analysis.shared_layout import in_turns, size_of
from sarekc.backends.printer.expressions import Expressions, whole_of
from sarekc.backends.printer.kernels import KernelPrinter, SharedArray
from sarekc.backends.printer.precedence import Code, call, infix
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.statements import Statements
from sarekc.backends.printer.types import Types
from sarekc.backends.targets.vulkan.block_shapes import may_be_flattened
from sarekc.backends.targets.vulkan.precise import Precise
from sarekc.frozen import frozen
from sarekc.ir import arithmetic
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Space
from sarekc.ir.types import Scalar

# The positions in the block's own shape, which `definitions.jinja` defines for a block that may be launched as one row.
_UNFLATTENED = {Place.THREAD: "sarek_thread_idx()", Place.BLOCK_DIM: "sarek_block_dim"}


class GlslScalars(Scalars):
    def cast(self, operand: Code, type_: Scalar) -> Code:
        return call(self.name(type_), operand)

    def recast(self, operand: Code, type_: Scalar) -> Code:
        return self.cast(operand, type_)

    def is_nan(self, name: Code, type_: Scalar) -> str:
        """A driver may assume that there is no NaN, so it is asked about the bits."""
        bits = type_.unsigned
        magnitude = infix(self.bitcast(name, type_, bits), "&", self.literal(type_.signed.highest, bits))
        return infix(magnitude, ">", self.literal(arithmetic.to_bits(math.inf, type_), bits)).text


class GlslTypes(Types):
    # GLSL takes `.length` for the method of its arrays.
    renamed_members = {"length": "length_"}

    def payload_initialiser(self, words: list[str]) -> list[str]:
        return words


class GlslExpressions(Expressions):
    def bool_as_int(self, condition: Code) -> Code:
        return self.scalars.cast(condition, Scalar.INT32)

    def is_promoted(self, operand: ir.Expr) -> bool:
        return False

    def has_exact_operator(self, division: ir.Binary) -> bool:
        """GLSL's % is undefined for a negative operand."""
        return division.op is BinaryOp.DIVIDE and super().has_exact_operator(division)

    def chosen_struct(self, side: ir.Expr, select: ir.Select) -> Code:
        code, whole = self.code(side), whole_of(side)
        is_parameter = isinstance(whole, ir.Read) and whole.var in self.routine.stored
        if not (is_parameter or (isinstance(whole, ir.Load) and whole.memory.space in (Space.VECTOR, Space.TABLE))):
            return code
        stem = f"copy_{self.types.stem(side.type)}"
        return call(self.scalars.support("memory", "copy", stem, type=self.types.name(side.type)), code)

    def place(self, position: ir.Position) -> Code:
        code = super().place(position)
        if position.place in _UNFLATTENED and self._may_be_flattened:
            return Code(f"{_UNFLATTENED[position.place]}.{'xyz'[position.axis]}")
        return code

    @cached_property
    def _may_be_flattened(self) -> bool:
        return may_be_flattened(self.routine.facts.kernel)


class GlslStatements(Statements):
    @cached_property
    def precise(self) -> Precise:
        return Precise(self.routine.code)

    def qualifiers(self, symbol: ir.Symbol) -> str:
        return "precise " * (symbol in self.precise.symbols)

    def function_qualifiers(self) -> str:
        return "precise " * self.precise.result

    def cell(self, atomic: ir.Atomic, type_: Scalar) -> Code:
        return self.expressions.element(atomic.memory, atomic.index, atomic.lane, atomic.path)


@frozen
class Buffer:
    """One declaration of a vector, or of a view of it, in an interface block that is named `block`."""

    binding: int
    memory_qualifiers: str
    block: str
    type: str
    name: str


class GlslKernelPrinter(KernelPrinter):
    """GLSL declares a kernel's parameters and shared arrays outside it."""

    statements: GlslStatements

    @cached_property
    def _views(self) -> list[ir.Memory]:
        accesses: list[ir.Load | ir.Store | ir.Atomic] = self.kernel.inventory.of(ir.Load, ir.Store, ir.Atomic)
        return list(dict.fromkeys(access.memory for access in accesses if access.memory.view_of is not None))

    def fresh_name(self, name: str) -> str:
        return self.routine.scope.fresh(name, at_file_scope=True)

    def name_parameters(self) -> None:
        super().name_parameters()
        for view in self._views:
            stem = f"{self.routine.names[view.storage].rstrip('_')}_as_{self.types.name(view.element)}"
            self.routine.names[view] = self.file.namer.fresh(stem)

    def shared_arrays(self) -> tuple[list[SharedArray], int]:
        largest = in_turns(self.kernel.shared, lambda array: array.element)
        precise, declarations = self.statements.precise.symbols, []
        for array, group in largest.items():
            precise.update([array] * (not precise.isdisjoint(group)))
            declarations.append(self.shared_array(array))
            self.routine.names.update(dict.fromkeys(group, self.routine.names[array]))
        return declarations, sum(map(size_of, largest))

    def template_values(self, entry: str) -> dict[str, object]:
        buffers = [each for place, vector in enumerate(self.abi.vectors) for each in self._buffers(vector, place)]
        return super().template_values(entry) | {
            "buffers": buffers,
            "uses_push_constants": self.abi.uses_push_constants,
            "may_be_flattened": may_be_flattened(self.kernel),
        }

    def _buffers(self, vector: ir.Memory, binding: int) -> list[Buffer]:
        access, is_exchanged = self.facts.access[vector], vector in self.facts.exchanged
        views = [view for view in self._views if view.view_of is vector]
        has_atomics = any(atomic.memory.storage is vector for atomic in self.kernel.inventory.of(ir.Atomic))
        # Two declarations of a buffer are two objects to a driver, unless it is told to take care.
        is_aliased = bool(views) and access.writes
        qualifiers = {
            "coherent ": is_exchanged or (is_aliased and access.reads),
            "restrict ": not (is_exchanged or is_aliased),
            "readonly ": not access.writes,
            "writeonly ": access is Access.WRITE and not is_exchanged and not has_atomics,
        }
        return [
            Buffer(
                binding,
                "".join(word for word, applies in qualifiers.items() if applies),
                self.file.namer.generated(f"{self.routine.names[memory].rstrip('_')}_buffer"),
                self.statements.qualifiers(memory) + self.types.stored_name(memory.element),
                self.routine.names[memory],
            )
            for memory in (vector, *views)
        ]
