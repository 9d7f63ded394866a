"""For a language that cannot cast a pointer: makes each wide access, and each atomic on bits, an ordinary one.

A vector gets a view, which is a second declaration of its buffer with other elements. A shared array cannot be declared
twice, so it is packed: it is declared as short vectors, and an element becomes a lane.

    v[i], as float32x4       =>      v_as_float32x4[i / 4]
    s[i], as float32x4       =>      s[i / 4]
    s[i]                     =>      s[i / 4]<i mod 4>
"""

import math
from collections.abc import Collection
from dataclasses import replace

from sarekc.analysis.access import copy_width, wide_accesses
from sarekc.analysis.shared_layout import size_of
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, walk, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WORD_BYTES, layout_of
from sarekc.ir.operators import AtomicOp, BinaryOp, Space, UnaryOp
from sarekc.ir.types import Scalar, ShortVector, Type
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.rewriting import FunctionCache, advanced, is_cheap, named


def packable_arrays(kernel: ir.Kernel) -> set[ir.Memory]:
    """The shared arrays that are worth packing for their copies. Native code expects the array that it was given."""
    copies, natives = kernel.inventory.of(ir.Copy), kernel.inventory.of(ir.Native, ir.Instruction)
    copied = {side for copy in copies if copy_width(copy) > WORD_BYTES for side in (copy.source, copy.destination)}
    named_by_native_code = {argument for native in natives for argument in native.effects().reads}
    return {
        array
        for array in copied.intersection(kernel.shared) - named_by_native_code
        if isinstance(array.element, Scalar) and array.element is not Scalar.BOOL
    }


def pack_storage(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    widths: dict[ir.Memory, int] = {}
    for memory, chunk in wide_accesses(kernel):
        widths[memory] = max(widths.get(memory, 0), layout_of(chunk).size)
    as_bits = {atomic.memory for atomic in kernel.inventory.of(ir.Atomic) if atomic.as_type is not None}
    if not (widths or as_bits):
        return kernel
    refuse_native_use(kernel, as_bits)
    packed = {
        array: _packed(array, widths.get(array, 0), array in as_bits)
        for array in kernel.shared
        if array in widths or array in as_bits
    }
    body = _Packer(packed).block(kernel.body)
    return replace(kernel, body=body, shared=tuple([packed.get(array, array) for array in kernel.shared]))


def refuse_native_use(kernel: ir.Kernel, as_bits: Collection[ir.Memory]) -> None:
    """Native code expects a shared array to have the type that the program gave it."""
    for native in kernel.inventory.of(ir.Native):
        for array in native.effects().reads:
            if array.space is Space.SHARED and array in as_bits:
                message = f"`{array.name}` is held as integers for its atomics here, so native code cannot use it"
                raise error("unsupported", message, native.span, "read the element in Sarek, and pass that")


def _packed(array: ir.Memory, width: int, as_bits: bool) -> ir.Memory:
    element = array.element
    assert isinstance(element, Scalar)
    lane = Scalar.UINT32 if element.is_storage else element.unsigned if as_bits else element
    item = words.short_vector(lane, max(1, width * 8 // lane.bits))
    return replace(array, element=item, length=math.ceil(size_of(array) / layout_of(item).size))


def _quotient(index: ir.Expr, divisor: int) -> ir.Expr:
    """Of an index that is not negative, by a power of two.

    A term that is plainly a multiple is divided by itself, so that in an unrolled loop it becomes a constant offset.
    """
    span = index.span
    if (whole := _exact_quotient(index, divisor)) is not None:
        return whole
    if isinstance(index, ir.Binary) and index.op is BinaryOp.ADD and index.plain:
        for term, rest in ((index.right, index.left), (index.left, index.right)):
            if (whole := _exact_quotient(term, divisor)) is not None:
                return advanced(_quotient(rest, divisor), whole)
    count = build.int32(divisor.bit_length() - 1, span)
    return build.binary(BinaryOp.SHIFT_RIGHT_ARITHMETIC, build.convert(index, Scalar.INT32, span), count, span, True)


def _exact_quotient(term: ir.Expr, divisor: int) -> ir.Expr | None:
    if term.type is not Scalar.INT32:
        return None
    match term:
        case ir.Const(value) if value % divisor == 0:
            return build.int32(int(value) // divisor, term.span)
        case ir.Binary(BinaryOp.MULTIPLY, ir.Const() as factor, other, plain=True) | ir.Binary(
            BinaryOp.MULTIPLY, other, ir.Const() as factor, plain=True
        ):
            less = _exact_quotient(factor, divisor)
            return less and build.binary(BinaryOp.MULTIPLY, less, other, term.span, plain=True)
        case ir.Binary(BinaryOp.ADD, left, right, plain=True):
            first, second = _exact_quotient(left, divisor), _exact_quotient(right, divisor)
            return first and second and advanced(first, second)
    return None


def _remainder(index: ir.Expr, divisor: int) -> ir.Expr:
    span = index.span
    return build.binary(
        BinaryOp.BIT_AND, build.convert(index, Scalar.INT32, span), build.int32(divisor - 1, span), span
    )


def _elements_in(type_: Type, array: ir.Memory) -> int:
    """The fewest elements of an array that make a whole number of values of the type."""
    size = layout_of(array.element).size
    return math.lcm(layout_of(type_).size, size) // size


class _Packer:
    def __init__(self, packed: dict[ir.Memory, ir.Memory]) -> None:
        self._packed = packed
        self._views: dict[tuple[ir.Memory, Type], ir.Memory] = {}

    def block(self, block: ir.Block) -> ir.Block:
        block = with_operands_named(block, self._needs_name, "at")
        return walk.expand_statements(walk.rewrite_block(block, self._expression), self._statement)

    def _needs_name(self, operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
        """An index that picks both an item and a lane is evaluated twice."""
        if not isinstance(parent, (ir.Load, ir.Store, ir.Atomic)) or operand is not parent.index:
            return False
        item = self._packed[parent.memory].element if parent.memory in self._packed else None
        return isinstance(item, ShortVector) and _chunk_of(parent) != item and not is_cheap(operand)

    def _view(self, vector: ir.Memory, type_: Type) -> ir.Memory:
        view = replace(vector, name=f"{vector.name}_as_{type_}", element=type_, view_of=vector)
        return self._views.setdefault((vector, type_), view)

    def _whole_item(self, access: ir.Load | ir.Store) -> tuple[ir.Memory, ir.Expr] | None:
        """The memory and index of a wide access, unless its array is packed into something else."""
        chunk, span = _chunk_of(access), access.span
        if chunk is None or access.chunk is None:
            return None
        memory = self._packed.get(access.memory) or self._view(access.memory, chunk)
        group = _elements_in(chunk, access.memory)
        chunks = build.int32(group * layout_of(access.memory.element).size // layout_of(chunk).size, span)
        first = build.binary(BinaryOp.MULTIPLY, _quotient(access.index, group), chunks, span, plain=True)
        return (memory, advanced(first, access.chunk)) if memory.element == chunk else None

    def _word(self, array: ir.Memory, index: ir.Expr) -> tuple[ir.Memory, ir.Expr, ir.Expr | None]:
        """The packed array, the item and the lane that hold an element."""
        packed = self._packed[array]
        item, at = packed.element, _quotient(index, _elements_in(packed.element, array))
        if not isinstance(item, ShortVector):
            return packed, at, None
        return packed, at, _remainder(_quotient(index, _elements_in(item.lane, array)), item.lanes)

    def _load_word(self, array: ir.Memory, index: ir.Expr) -> ir.Expr:
        packed, at, lane = self._word(array, index)
        item = build.load(packed, at, index.span)
        return item if lane is None else build.lane(item, lane, index.span)

    def _store_word(self, store: ir.Store, index: ir.Expr, value: ir.Expr) -> ir.Store:
        packed, at, lane = self._word(store.memory, index)
        return ir.Store(
            packed, at, (), words.reinterpreted(value, words.lane_type(packed.element)), store.span, lane=lane
        )

    def _expression(self, load: ir.Expr) -> ir.Expr:
        if not isinstance(load, ir.Load):
            return load
        if whole := self._whole_item(load):
            return build.load(*whole, load.span)
        if load.memory not in self._packed:
            return load
        if load.chunk is not None:
            lanes = (self._load_word(load.memory, index) for index in _lane_indices(load, load.type))
            return words.from_lanes(
                [words.reinterpreted(lane, words.lane_type(load.type)) for lane in lanes], load.type
            )
        element, word = build.scalar_type(load), self._load_word(load.memory, load.index)
        if element.is_storage:
            word = build.binary(BinaryOp.SHIFT_RIGHT_LOGICAL, word, _shift_of(load.index, element), load.span, True)
        return words.reinterpreted(
            build.convert(word, element.unsigned, load.span) if element.is_storage else word, element
        )

    def _statement(self, statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.Store() if whole := self._whole_item(statement):
                return (ir.Store(*whole, (), statement.value, statement.span),)
            case ir.Store() if statement.memory in self._packed:
                return self._store(statement)
            case ir.Atomic() if statement.memory in self._packed:
                packed, at, lane = self._word(statement.memory, statement.index)
                return (replace(statement, memory=packed, index=at, lane=lane, as_type=None),)
            case ir.Atomic() if statement.as_type is not None:
                return (replace(statement, memory=self._view(statement.memory, statement.as_type), as_type=None),)
            case ir.MmaLoad() | ir.MmaStore() if statement.memory in self._packed:
                # Both count the items that the array is declared with.
                packed = self._packed[statement.memory]
                group = _elements_in(packed.element, statement.memory)
                offset, stride = (_quotient(each, group) for each in (statement.offset, statement.stride))
                return (replace(statement, memory=packed, offset=offset, stride=stride),)
            case ir.Native() if not self._packed.keys().isdisjoint(statement.effects().reads):
                given = (
                    self._packed.get(each, each) if isinstance(each, ir.Memory) else each
                    for each in statement.arguments
                )
                return (replace(statement, arguments=tuple(given)),)
        return (statement,)

    def _store(self, store: ir.Store) -> ir.Block:
        out: list[ir.Stmt] = []
        if store.chunk is not None:
            lanes = words.lanes_of(named(store.value, "chunk", out))
            indices = _lane_indices(store, store.value.type)
            return (*out, *(self._store_word(store, index, lane) for index, lane in zip(indices, lanes, strict=True)))
        element, span = build.scalar_type(store.value), store.span
        if not element.is_storage:
            return (self._store_word(store, store.index, store.value),)
        # Other threads may be storing the rest of the word.
        packed, at, lane = self._word(store.memory, store.index)
        shift = named(_shift_of(store.index, element), "shift", out)
        bits = named(
            build.convert(words.reinterpreted(store.value, element.unsigned), Scalar.UINT32, span), "bits", out
        )
        ones = ir.Const(element.unsigned.highest, Scalar.UINT32, span)
        hole, new = (build.binary(BinaryOp.SHIFT_LEFT, each, shift, span, plain=True) for each in (ones, bits))
        clear = ir.Atomic(None, AtomicOp.AND, packed, at, (build.unary(UnaryOp.BIT_NOT, hole, span),), span, lane=lane)
        return (*out, clear, replace(clear, op=AtomicOp.OR, operands=(new,)))


def _chunk_of(access: ir.Load | ir.Store | ir.Atomic) -> Type | None:
    if isinstance(access, ir.Atomic) or access.chunk is None:
        return None
    return access.type if isinstance(access, ir.Load) else access.value.type


def _lane_indices(access: ir.Load | ir.Store, chunk: Type) -> list[ir.Expr]:
    """The first element of each lane of a wide access to a shared array."""
    assert access.memory.space is Space.SHARED
    step = _elements_in(words.lane_type(chunk), access.memory)
    return [advanced(access.index, start) for start in range(0, _elements_in(chunk, access.memory), step)]


def _shift_of(index: ir.Expr, element: Scalar) -> ir.Expr:
    """The position of a narrow element in its word, in bits."""
    within = _remainder(index, 32 // element.bits)
    return build.binary(BinaryOp.MULTIPLY, within, build.int32(element.bits, index.span), index.span, plain=True)
