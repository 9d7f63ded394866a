"""Says when a bulk copy does what a load or a store says.

A tensor map covers a whole parameter. The copy engine reads zeros, and drops stores, beyond the edges of that, but
knows nothing of a window that is narrower. It also needs each row that it moves to start at a multiple of 16 bytes.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import gcd

from sarekc.backends.targets.cuda.hopper.panels import PIECE_BYTES, Panels
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import as_host_expr
from sarekc.ir.layout import TENSOR_MAP_BYTES, layout_of
from sarekc.ir.operators import BinaryOp, Quantity
from sarekc.ir.types import Opaque, Scalar
from sarekc.passes.rewriting import size_within
from sarekc.passes.tiles.code import Code
from sarekc.passes.tiles.transfers import Window

Conditions = tuple[ir.Expr, ...]

_MAP = Opaque("tensor_map", TENSOR_MAP_BYTES, ())
_LARGEST_CONDITION = 50
_MOST_STEPS = 200


def is_of_a_tensor(window: Window) -> bool:
    """Whether its rows and its columns are two axes of a tensor parameter."""
    return window.row_axis < window.memory.rank - 1


def corner(code: Code, window: Window) -> list[ir.Expr]:
    """The tile's first element, along each axis of the tensor. A corner that wraps round is still outside."""
    indices = list(window.start)
    indices[window.row_axis] = code.wrapping_add(indices[window.row_axis], window.top)
    indices[-1] = code.wrapping_add(indices[-1], window.left)
    return indices


def has_only_the_tensors_edges(code: Code, window: Window, rows: int, cols: int) -> ir.Expr:
    """Whether all that a tile has outside its window is outside the tensor too."""
    tests = []
    axes = ((window.row_axis, window.top, rows, window.rows), (window.memory.rank - 1, window.left, cols, window.cols))
    for axis, first, side, extent in axes:
        start, whole = window.start[axis], build.dimension(window.memory, axis, code.span)
        if start != code.index(0):
            tests.append(build.any_of([code.op(first, ">=", 0), code.op(start, "=", 0)], code.span))
        if extent != whole:
            ends = (code.op(first, "<=", code.op(extent, "-", side)), code.op(code.add(start, extent), "=", whole))
            tests.append(build.any_of(ends, code.span))
    return code.all_of(*tests)


def can_be_stored_in_bulk(code: Code, store: ir.TileStore, rows: int, cols: int) -> ir.Expr:
    """The copy engine faults on a store at a negative index, and writes all of a row's last 16 bytes."""
    corners = ((store.top, store.rows), (store.left, store.cols))
    starts_inside = [code.op(code.unsigned(first), "<", code.unsigned(extent)) for first, extent in corners]
    ends = (_is_multiple(store.cols, _piece(store.memory)), code.op(store.left, "<=", code.op(store.cols, "-", cols)))
    return code.all_of(
        *starts_inside, build.any_of(ends, code.span), has_only_the_tensors_edges(code, store, rows, cols)
    )


class TensorMaps:
    """The tensor maps that an entry has asked for so far."""

    def __init__(self) -> None:
        self._maps: dict[tuple[ir.Memory, tuple[int, ...]], ir.TensorMap] = {}

    def __iter__(self) -> Iterator[ir.TensorMap]:
        return iter(self._maps.values())

    def of(self, window: Window, panels: Panels, box_rows: int) -> ir.Expr:
        memory, span = window.memory, window.span
        box = (*(box_rows if axis == window.row_axis else 1 for axis in range(memory.rank - 1)), panels.width)
        new = ir.TensorMap(ir.Var(f"{memory.name}_map", _MAP, span), memory, box, panels.swizzle)
        return build.read(self._maps.setdefault((memory, box), new).var, span)


def conditions_of(memory: ir.Memory) -> Iterator[ir.Expr]:
    """What the driver demands of a tensor that has a map."""
    code = Code(span := memory.span)
    yield code.op(build.measure(memory, Quantity.MISALIGNMENT, 0, span), "=", 0)
    yield from (code.op(build.dimension(memory, axis, span), ">", 0) for axis in range(memory.rank))
    yield from (_is_multiple(build.stride(memory, axis, span), _piece(memory)) for axis in range(memory.rank - 1))


def _piece(memory: ir.Memory) -> int:
    return PIECE_BYTES // layout_of(memory.element).size


def _is_multiple(value: ir.Expr, unit: int) -> ir.Expr:
    code = Code(value.span)
    return code.op(code.op(value, "land", unit - 1), "=", 0)


class Alignments:
    """Finds conditions for the host under which a window, and each tile of it, starts at a multiple of 16 bytes."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._parameters = set(kernel.parameters)
        self._values: dict[ir.Var, list[ir.Expr]] = defaultdict(list)
        self._assigned = kernel.inventory.assigned
        for statement in kernel.inventory.of(ir.Let, ir.Assign):
            if statement.value is not None:
                self._values[statement.var].append(statement.value)
        self._steps = 0

    def of(self, window: Window) -> Conditions | None:
        self._steps = 0
        return self._of_all([window.start[-1], window.left], _piece(window.memory), frozenset())

    def _of_all(self, values: list[ir.Expr], unit: int, assumed: frozenset[tuple[ir.Var, int]]) -> Conditions | None:
        found: Conditions = ()
        for value in values:
            if (more := self._of(value, unit, assumed)) is None:
                return None
            found += more
        return found

    def _of(self, value: ir.Expr, unit: int, assumed: frozenset[tuple[ir.Var, int]]) -> Conditions | None:
        """A variable is `assumed` to be a multiple while the values that it is given are examined."""
        self._steps += 1
        if unit == 1 or self._steps > _MOST_STEPS:
            return () if unit == 1 else None
        found = self._from_parts(value, unit, assumed)
        if found != () and not isinstance(value, ir.Const) and (on_host := self._on_host(value)):
            return (_is_multiple(on_host, unit),)
        return found

    def _from_parts(self, value: ir.Expr, unit: int, assumed: frozenset[tuple[ir.Var, int]]) -> Conditions | None:
        match value:
            case ir.Const():
                return () if value.value % unit == 0 else None
            case ir.Read(var) if (var, unit) in assumed:
                return ()
            case ir.Read(var) if var in self._values:
                return self._of_all(self._values[var], unit, assumed | {(var, unit)})
            case ir.Binary(BinaryOp.ADD | BinaryOp.SUBTRACT, left, right) | ir.Select(_, left, right):
                return self._of_all([left, right], unit, assumed)
            case ir.Intrinsic(primitive, arguments) if primitive.is_builtin and primitive.name in ("min", "max"):
                return self._of_all(list(arguments), unit, assumed)
            case ir.Binary(BinaryOp.MULTIPLY, ir.Const(factor), other) | ir.Binary(
                BinaryOp.MULTIPLY, other, ir.Const(factor)
            ):
                return self._of(other, unit // gcd(unit, int(factor)), assumed)
            case ir.Binary(BinaryOp.MULTIPLY, left, right):
                ways = (self._of(factor, unit, assumed) for factor in (left, right))
                return min((way for way in ways if way is not None), key=len, default=None)
        return None

    def _on_host(self, value: ir.Expr, depth: int = 8) -> ir.Expr | None:
        """The same integer in terms of the parameters, if the host can compute it."""
        if isinstance(value, ir.Read) and value.var not in self._parameters:
            is_named = value.var in self._values and value.var not in self._assigned and depth > 0
            return self._on_host(self._values[value.var][0], depth - 1) if is_named else None
        if value.type not in (Scalar.INT32, Scalar.BOOL) or isinstance(value, ir.Position) or not as_host_expr(value):
            return None
        parts: dict[ir.Expr, ir.Expr] = {}
        for part in walk.operands(value):
            if (found := self._on_host(part, depth)) is None:
                return None
            parts[part] = found
        whole = walk.map_operands(value, parts.__getitem__)
        return whole if size_within(whole, _LARGEST_CONDITION) else None
