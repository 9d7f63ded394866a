"""Turns `Mma`'s fragments into private arrays of float32, for a target that has shuffles but no matrix units.

The 256 elements are dealt out to the lanes in the order of rows, so that element `slot * warp_size + lane_id` is in
that slot of the lane's array. With 32 lanes:

    let a = Mma.load_a v offset stride    =>    for slot = 0 to 7
                                                  a.(slot) <- v.(offset + (2 * slot + lane / 16) * stride + lane mod 16)
    let sum = Mma.mad a b acc             =>    for k = 0 to 15, and for slot = 0 to 7
                                                  sum.(slot) += a's element (row, k) * b's element (k, column)

Each factor comes by a shuffle. The slot that it is in is the same for all lanes, and is a constant once the loops are
unrolled, so the arrays stay in registers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Scope, ShuffleOp, Space
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Scalar
from sarekc.passes.rewriting import FunctionCache
from sarekc.passes.tiles.code import Code

_SIDE = FRAGMENT_SIDE
_CELLS = _SIDE * _SIDE

_Elements = Callable[[ir.Expr], ir.Expr]
"""What a lane has in each slot."""


def lower_fragments(
    kernel: ir.Kernel, cache: FunctionCache | None = None, *, warp_sizes: Sequence[int] = ()
) -> ir.Kernel:
    """Runs after `write_addresses`, `specialise` and `drop_assumptions`, and before `lower_shuffles`.

    The kernel's warp size may be fixed at any power of two. If it is not, it is one of `warp_sizes`, which are at most
    256. The pass adds warp barriers as well as shuffles.
    """
    inventory = kernel.inventory
    if not inventory.has(ir.MmaLoad) and not any(map(_is_fragment, inventory.of(ir.Zero))):
        return kernel
    lowering = _Lowering(kernel, (kernel.warp,) if kernel.warp else warp_sizes)
    return replace(kernel, body=lowering.block(kernel.body))


def _is_fragment(expr: ir.Expr) -> bool:
    return isinstance(expr.type, Fragment)


class _Lowering:
    """`_width` lanes hold a fragment. The further lanes of a warp wider than 256 repeat them, and store nothing."""

    def __init__(self, kernel: ir.Kernel, widths: Sequence[int]) -> None:
        self._code = code = Code(kernel.span)
        self._arrays: dict[ir.Symbol, ir.Memory] = {}
        self._narrowest = min(*widths, _CELLS)
        self._most_slots = _CELLS // self._narrowest
        self._lane_id = build.position(Place.LANE, 0, kernel.span)
        self._has_spare_lanes = max(widths) > _CELLS
        self._lane = code.op(self._lane_id, "mod", _CELLS) if self._has_spare_lanes else self._lane_id
        is_fixed = len(widths) == 1
        assert is_fixed or not self._has_spare_lanes
        self._width = code.index(self._narrowest) if is_fixed else build.position(Place.WARP_SIZE, 0, kernel.span)

    def block(self, block: ir.Block) -> ir.Block:
        with self._code.apart() as statements:
            for statement in block:
                self._code.span = statement.span
                self._statement(statement)
        return tuple(statements)

    def _statement(self, statement: ir.Stmt) -> None:
        code = self._code
        match statement:
            case ir.Let(var, value) if isinstance(var.type, Fragment):
                self._declare(var)
                if value is not None:
                    self._fill(var, self._elements(value))
            case ir.Assign(var, _, value) if isinstance(var.type, Fragment):
                self._fill(var, self._elements(value))
            case ir.Declare(memory) if isinstance(memory.element, Fragment):
                self._declare(memory, memory.length or 1)
                for number, value in enumerate(statement.values):
                    self._fill(memory, self._elements(value), code.index(number))
            case ir.Store(memory, index, _, value) if isinstance(memory.element, Fragment):
                self._fill(memory, self._elements(value), index)
            case ir.MmaLoad(result, memory):
                self._declare(result)
                index_of = self._indices(statement)
                self._fill(result, lambda at: build.convert(code.load(memory, index_of(at)), Scalar.FLOAT32, code.span))
            case ir.MmaStore():
                self._store(statement)
            case ir.MmaMad():
                self._multiply(statement)
            case ir.MmaMap(result, tile, element, body):
                self._declare(result)
                elements = self._elements(tile)
                self._fill(result, lambda slot: self._mapped(body, element, elements(slot)))
            case _:
                declared = walk.declared(statement)
                if any(map(_is_fragment, walk.expressions(statement))) or (
                    declared is not None and isinstance(declared.type, Fragment)
                ):
                    raise self._refusal()
                code.emit(walk.map_blocks(statement, self.block))

    def _refusal(self) -> Exception:
        message = "without matrix units, native code cannot take or give a fragment"
        return error("unsupported", message, self._code.span, "pass its elements through a shared array")

    def _declare(self, symbol: ir.Symbol, fragments: int = 1) -> None:
        array = ir.Memory(symbol.name, Space.PRIVATE, Scalar.FLOAT32, symbol.span, fragments * self._most_slots)
        self._arrays[symbol] = array
        self._code.emit(ir.Declare(array, self._code.span))

    @contextmanager
    def _each_slot(self) -> Iterator[ir.Expr]:
        code = self._code
        if isinstance(self._width, ir.Const):
            with code.loop("slot", self._most_slots, is_unrolled=self._narrowest >= _SIDE) as slot:
                yield slot
            return
        span, counter = code.span, ir.Var("slot", Scalar.INT32, code.span)
        with code.apart() as body:
            yield code.read(counter)
        last = code.op(code.op(_CELLS, "/", self._width), "-", 1)
        code.emit(ir.For(counter, code.index(0), last, False, tuple(body), span, unroll=0, plain=True))

    def _start_of(self, number: ir.Expr) -> ir.Expr:
        """Where a fragment starts, in what was an array of them."""
        return self._code.times(self._most_slots, build.convert(number, Scalar.INT32, number.span))

    def _fill(self, symbol: ir.Symbol, elements: _Elements, number: ir.Expr | None = None) -> None:
        code = self._code
        start = 0 if number is None else self._start_of(number)
        with self._each_slot() as slot:
            code.store(self._arrays[symbol], code.add(start, slot), elements(slot))

    def _elements(self, fragment: ir.Expr) -> _Elements:
        """No condition or index can read a fragment, so each is the same for all slots while a fragment is filled."""
        code = self._code
        match fragment:
            case ir.Zero():
                return lambda _: build.zero(Scalar.FLOAT32, code.span)
            case ir.Read(var):
                return lambda slot: code.load(self._arrays[var], slot)
            case ir.Load(memory, index):
                return lambda slot: code.load(self._arrays[memory], code.add(self._start_of(index), slot))
            case ir.Select(condition, then, otherwise):
                first, second = self._elements(then), self._elements(otherwise)
                return lambda slot: build.select(condition, first(slot), second(slot), code.span)
            case _:
                raise self._refusal()

    def _mapped(self, body: ir.Block, element: ir.Var, value: ir.Expr) -> ir.Expr:
        result = self._code.inline(body, {element: value})
        assert result is not None
        return result

    def _cell(self, slot: ir.Expr) -> ir.Expr:
        """The number of the element that this lane has in a slot."""
        return self._code.add(self._code.op(slot, "*", self._width), self._lane)

    def _indices(self, access: ir.MmaLoad | ir.MmaStore) -> _Elements:
        """For each slot, its index in memory. The offset into a tensor is wider than an int32."""
        code = self._code
        offset, stride = code.let("offset", access.offset), code.let("stride", access.stride)

        def widened(number: ir.Expr) -> ir.Expr:
            return build.convert(number, build.scalar_type(offset), code.span)

        def index_of(slot: ir.Expr) -> ir.Expr:
            cell = code.let("cell", self._cell(slot))
            row, column = code.op(cell, "/", _SIDE), code.op(cell, "mod", _SIDE)
            line, within = (column, row) if access.transposed else (row, column)
            start = code.op(offset, "+", code.op(widened(line), "*", widened(stride)))
            return code.op(start, "+", widened(within))

        return index_of

    def _store(self, store: ir.MmaStore) -> None:
        """A program need not put a barrier between two fragments' accesses, whichever lanes hold their elements."""
        code = self._code
        elements, index_of = self._elements(store.value), self._indices(store)
        is_holder = code.op(self._lane_id, "<", _CELLS) if self._has_spare_lanes else code.all_of()
        code.barrier(Scope.WARP)
        with code.when(is_holder), self._each_slot() as slot:
            code.store(store.memory, index_of(slot), elements(slot))
        code.barrier(Scope.WARP)

    def _multiply(self, mad: ir.MmaMad) -> None:
        code = self._code
        a, b = self._elements(mad.a), self._elements(mad.b)
        self._declare(mad.result)
        self._fill(mad.result, self._elements(mad.accumulator))
        sums, width, has_whole_rows = self._arrays[mad.result], self._width, self._narrowest >= _SIDE

        def fetched(name: str, value: ir.Expr, cell: ir.Expr) -> ir.Expr:
            """The element `cell`, from the lane whose `value` it is."""
            result, lane = ir.Var(name, Scalar.FLOAT32, code.span), code.op(cell, "land", code.op(width, "-", 1))
            code.emit(ir.Shuffle(result, ShuffleOp.INDEX, value, lane, code.span, plain=True))
            return code.read(result)

        def slot_of(cell: ir.Expr) -> ir.Expr:
            return code.op(cell, "/", width)

        with code.loop("k", _SIDE, is_unrolled=has_whole_rows) as k:

            def in_row(cell: ir.Expr) -> ir.Expr:
                return code.add(code.op(cell, "land", -_SIDE), k)

            def in_column(cell: ir.Expr) -> ir.Expr:
                return code.add(code.times(_SIDE, k), code.op(cell, "mod", _SIDE))

            if has_whole_rows:
                # All of a lane's elements are in one column, and the rest of each one's row is in the same slot.
                right = fetched("right", b(slot_of(code.times(_SIDE, k))), in_column(self._lane))
            with self._each_slot() as slot:
                if has_whole_rows:
                    left = fetched("left", a(slot), in_row(self._lane))
                else:
                    # All lanes find their factors in the slots where the first lane does.
                    first, own = code.op(slot, "*", width), self._cell(slot)
                    left = fetched("left", a(slot_of(in_row(first))), in_row(own))
                    right = fetched("right", b(slot_of(in_column(first))), in_column(own))
                product = build.binary(BinaryOp.MULTIPLY, left, right, code.span)
                code.store(sums, slot, build.binary(BinaryOp.ADD, code.load(sums, slot), product, code.span))
