"""Where Metal's printer differs from the C family's: address spaces, atomic types, and tiles of 8x8 matrices."""

from sarekc.backends.printer.expressions import Expressions, whole_of
from sarekc.backends.printer.kernels import KernelPrinter
from sarekc.backends.printer.names import Namer
from sarekc.backends.printer.precedence import Code, call
from sarekc.backends.printer.routine import Routine
from sarekc.backends.printer.statements import Statements
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place, Space, VoteOp
from sarekc.ir.types import Scalar


class MetalNamer(Namer):
    def stem(self, name: str, at_file_scope: bool) -> str:
        """`using namespace metal` brings in plain words such as `filter`, and each release of Metal adds more."""
        stem = super().stem(name, at_file_scope)
        return f"{stem.rstrip('_')}_" if at_file_scope and stem.islower() and not stem.startswith("my_") else stem


def _is_coherent(routine: Routine, memory: ir.Memory) -> bool:
    """Whether blocks talk to each other through it."""
    return routine.facts.has_device_fence and memory in routine.facts.exchanged


def _is_result(expr: ir.Expr) -> bool:
    """Whether a struct is printed as a function's result, which is in no address space."""
    whole = whole_of(expr)
    if isinstance(whole, ir.Select):
        return _is_result(whole.then) and _is_result(whole.otherwise)
    return isinstance(whole, (ir.Call, ir.Intrinsic, ir.MakeVariant, ir.Zero))


class MetalExpressions(Expressions):
    def address_space(self, memory: ir.Memory) -> str:
        return "coherent(device) " * _is_coherent(self.routine, memory) + super().address_space(memory)

    def chosen_struct(self, side: ir.Expr, select: ir.Select) -> Code:
        """Structs in different address spaces have different types, so `?:` needs a copy of one that is not local."""
        code, whole = self.code(side), whole_of(side)
        is_parameter = isinstance(whole, ir.Read) and whole.var in self.routine.stored
        is_in_memory = isinstance(whole, ir.Load) and whole.memory.space is not Space.PRIVATE
        needs_copy = is_parameter or is_in_memory or (_is_result(whole) and not _is_result(select))
        return self.aggregate(side.type, [code]) if needs_copy else code


class MetalStatements(Statements):
    def cell(self, atomic: ir.Atomic, type_: Scalar) -> Code:
        pointer = f"{self.expressions.address_space(atomic.memory)}atomic_{self.scalars.name(type_)}*"
        return self.expressions.address(atomic.memory, atomic.index, pointer, atomic.path)

    def pointer_kind(self, memory: ir.Memory) -> str:
        return "_coherent" * _is_coherent(self.routine, memory) + super().pointer_kind(memory)

    def vote(self, vote: ir.Vote) -> Code:
        if vote.op in self.target.votes:
            return super().vote(vote)
        ballot = self.scalars.support("warps", "ballot", "ballot")
        arguments = [self.code(vote.condition), self.code(build.position(Place.WARP_SIZE, 0, vote.span))]
        if vote.op is VoteOp.BALLOT:
            return call(ballot, *arguments)
        lane = self.code(build.position(Place.LANE, 0, vote.span))
        return call(self.scalars.support("warps", "match_byte", "match_byte", ballot=ballot), *arguments, lane)

    def mma_place(self, access: ir.MmaLoad | ir.MmaStore, tile: object) -> dict[str, object]:
        place, memory = super().mma_place(access, tile), access.memory
        macro, type_ = (
            ("load_tile", access.result.type) if isinstance(access, ir.MmaLoad) else ("store_tile", access.value.type)
        )
        stem = f"{macro.removesuffix('_tile')}_{self.types.stem(type_)}{self.pointer_kind(memory)}"
        space = self.expressions.address_space(memory)
        function = self.scalars.support("mma", macro, stem, type=self.types.name(type_), tile=tile, space=space)
        return place | {"function": function}

    def mma_mad(self, mad: ir.MmaMad) -> None:
        operands = (mad.a, mad.b, mad.accumulator)
        stem = f"mad_{self.types.stem(mad.a.type)}_{self.types.stem(mad.b.type)}"
        function = self.scalars.support(
            "mma", "multiply_tiles", stem, types=[self.types.name(each.type) for each in operands]
        )
        self.declare(mad.result, call(function, *map(self.code, operands)))


class MetalKernelPrinter(KernelPrinter):
    def template_values(self, entry: str) -> dict[str, object]:
        coherent = [vector for vector in self.abi.vectors if _is_coherent(self.routine, vector)]
        return super().template_values(entry) | {"coherent": coherent}
