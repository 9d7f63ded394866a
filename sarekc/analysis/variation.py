"""Finds the thread positions and loop counters that the value of an expression may vary with."""

from functools import cached_property

from sarekc.analysis.definitions import Definitions
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Place, Space

Coordinate = tuple[Place, int] | ir.Var
"""The thread's or the block's position along one axis, or a loop counter."""

_THREAD: frozenset[Coordinate] = frozenset((Place.THREAD, axis) for axis in range(3))
_BLOCK: frozenset[Coordinate] = frozenset((Place.BLOCK, axis) for axis in range(3))


def coordinates_of(position: ir.Position) -> frozenset[Coordinate]:
    """The coordinates that a position is a function of. A size has none."""
    match position.place:
        case Place.THREAD | Place.BLOCK:
            return frozenset({(position.place, position.axis)})
        case Place.GLOBAL:
            return frozenset({(Place.THREAD, position.axis), (Place.BLOCK, position.axis)})
        case Place.LANE | Place.WARP:
            return _THREAD
        case _:
            return frozenset()


class Variation:
    """What the expressions of one kernel vary with.

    An expression is *stable* if it reads no mutable variable and no memory except tables. It then has one value for as
    long as its variables are in scope. A variable that holds an unstable value is itself stable, but it may vary with
    every position and with the counter of every loop around it.
    """

    def __init__(self, kernel: ir.Kernel, definitions: Definitions) -> None:
        self._kernel = kernel
        self._definitions = definitions
        # The key is the `id` of an expression. Holding the expression keeps any other from taking its address.
        self._stable: dict[int, tuple[ir.Expr, bool]] = {}
        self._coordinates: dict[int, tuple[ir.Expr, frozenset[Coordinate]]] = {}

    def is_stable(self, expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Read):
            return expr.var not in self._definitions.mutable
        if isinstance(expr, ir.Load) and expr.memory.space is not Space.TABLE:
            return False
        if not (operands := walk.operands(expr)):
            return True
        if id(expr) not in self._stable:
            # A list, because recursion through a generator uses the C stack, which long chains would overflow.
            self._stable[id(expr)] = (expr, False not in [self.is_stable(operand) for operand in operands])
        return self._stable[id(expr)][1]

    def of(self, stable: ir.Expr) -> frozenset[Coordinate]:
        """The coordinates that a stable expression may vary with."""
        return coordinates_of(stable) if isinstance(stable, ir.Position) else self._of(stable, self._variables)

    def _of(self, expr: ir.Expr, variables: dict[ir.Var, frozenset[Coordinate]]) -> frozenset[Coordinate]:
        if isinstance(expr, ir.Read):
            return variables[expr.var]
        if isinstance(expr, ir.Position):
            return coordinates_of(expr)
        if id(expr) not in self._coordinates:
            parts = [self._of(operand, variables) for operand in walk.operands(expr)]
            self._coordinates[id(expr)] = (expr, frozenset().union(*parts))
        return self._coordinates[id(expr)][1]

    @cached_property
    def _variables(self) -> dict[ir.Var, frozenset[Coordinate]]:
        """The table is filled in the order of the text, so that a long chain of variables needs no recursion."""
        parameters = (parameter for parameter in self._kernel.parameters if isinstance(parameter, ir.Var))
        variables: dict[ir.Var, frozenset[Coordinate]] = dict.fromkeys(parameters, frozenset())

        def visit(block: ir.Block, everything: frozenset[Coordinate]) -> None:
            def of_value(value: ir.Expr | None) -> frozenset[Coordinate]:
                return self._of(value, variables) if value is not None and self.is_stable(value) else everything

            for statement in block:
                inside = everything
                if isinstance(statement, ir.For):
                    # In the same round of a loop, two threads have different counters if they started differently.
                    variables[statement.var] = of_value(statement.first) | {statement.var}
                    inside = everything | {statement.var}
                elif statement.nests:
                    variables.update(dict.fromkeys(statement.effects().binds, everything))
                if (var := walk.declared(statement)) is not None:
                    variables[var] = of_value(self._definitions.values.get(var))
                for inner in walk.blocks(statement):
                    visit(inner, inside)

        visit(self._kernel.body, _THREAD | _BLOCK)
        return variables
