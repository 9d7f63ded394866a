"""Decides how each variable is kept: once for all threads, computed again in each phase, or for each thread."""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from sarekc.analysis.definitions import Definitions
from sarekc.analysis.speculation import SpeculationCheck
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import THREAD_PLACES, Place, Space
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.blocks.threads import Threads
from sarekc.passes.renaming import Renaming

_LARGEST_RECOMPUTED = 24
_CHEAP = (ir.Const, ir.Read, ir.Position, ir.Length, ir.Measure, ir.Binary, ir.Unary, ir.Convert)


class Uniforms:
    """The variables that are not kept for each thread, in the order of their definitions.

    A *scalar* is declared outside the phases, and changes only between them. A *recomputed* variable is a little
    integer arithmetic on positions and on scalars that never change; each phase that reads it defines it again.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.definitions = Definitions(kernel.body)
        self.mutable = set(kernel.inventory.assigned)
        self.recomputed: dict[ir.Var, ir.Let] = {}
        self.scalars: dict[ir.Var, Threads | None] = {
            parameter: None for parameter in kernel.parameters if isinstance(parameter, ir.Var)
        }
        """With each is the set of threads that it was declared for."""
        self._sizes: dict[ir.Var, int] = {}
        self._speculation = SpeculationCheck(lambda expr: isinstance(expr, ir.Load))

    def adopted(self, code: ir.Block) -> ir.Block:
        """Code that is not the kernel's own must come through here, or its variables would be taken never to change."""
        self.mutable |= walk.assigned(code)
        return code

    def copied(self, code: ir.Block, replaced: dict[ir.Var, ir.Expr]) -> ir.Block:
        return self.adopted(Renaming({}, replaced).block(code))

    @contextmanager
    def trial(self) -> Iterator[list[bool]]:
        """Forgets the variables that were added in it, unless something is put in the list that it gives."""
        counts, is_kept = (len(self.scalars), len(self.recomputed)), list[bool]()
        yield is_kept
        while not is_kept and len(self.scalars) > counts[0]:
            self.scalars.popitem()
        while not is_kept and len(self.recomputed) > counts[1]:
            self.recomputed.popitem()

    def uniform(self, expr: ir.Expr, threads: Threads) -> ir.Expr | None:
        """The same value, for use outside the phases; None if it may differ between these threads."""
        is_uniform = True

        def outside(part: ir.Expr) -> ir.Expr:
            nonlocal is_uniform
            match part:
                case ir.Read(var) if var in self.recomputed:
                    return outside(*walk.expressions(self.recomputed[var]))
                case ir.Read(var):
                    is_uniform &= self._is_scalar_for(var, threads)
                case ir.Position(Place.WARP) if threads.gang and threads.gang.warp:
                    return threads.gang.warp
                case ir.Position(place):
                    is_uniform &= place not in THREAD_PLACES
                case ir.Load(memory):
                    is_uniform &= memory.space is not Space.PRIVATE
                case ir.Intrinsic(primitive):
                    is_uniform &= primitive.is_builtin
            return walk.map_operands(part, outside) if is_uniform else part

        value = outside(expr)
        return value if is_uniform else None

    def _is_scalar_for(self, var: ir.Var, threads: Threads) -> bool:
        """A warp's scalar ends with its loop over warps, though a variable that was computed from it may live on."""
        owners = self.scalars.get(var)
        return var in self.scalars and (owners is None or owners.gang in (None, threads.gang))

    def is_safe_anywhere(self, expr: ir.Expr) -> bool:
        return not self._speculation.is_unsafe_expression(expr)

    def try_recomputing(self, definition: ir.Let, avoided: Set[ir.Var]) -> bool:
        """Adds it if it qualifies, and reads none of the `avoided` variables."""
        var, value = definition.var, definition.value
        if value is None or var in self.mutable or walk.nodes_in(value, _LARGEST_RECOMPUTED) > _LARGEST_RECOMPUTED:
            return False
        parts, read = list(walk.subexpressions(value)), list(walk.reads([value]))
        size = len(parts) + sum(self._sizes[each] for each in read if each in self.recomputed)
        is_cheap = all(isinstance(part, _CHEAP) and part.type in (*INTEGERS, Scalar.BOOL) for part in parts)
        is_known = all(each in self.recomputed or (each in self.scalars and each not in self.mutable) for each in read)
        if not (is_cheap and is_known and size <= _LARGEST_RECOMPUTED and avoided.isdisjoint(read)):
            return False
        if self.is_safe_anywhere(value):
            self.recomputed[var], self._sizes[var] = definition, size
        return var in self.recomputed
