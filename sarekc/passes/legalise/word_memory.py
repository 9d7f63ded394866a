"""For a language whose memory has only 32-bit cells: reaches what does not fit them through a view of words.

    bytes[i]              =>      uint8 (words[i lsr 2] lsr 8 * (i land 3))
    bytes[i] <- x         =>      Atomic.logand words (i lsr 2) (lnot (0xFF lsl shift))
                                  Atomic.logor words (i lsr 2) (x lsl shift)
    Atomic.add_to p[i].n  =>      Atomic.add words (3 * i + 2)

A store to a part of a word is atomic, because other threads may be storing to the other parts. Such a language gives
atomic cells a type of their own, so a memory of floats or records that has atomics is held as words too. So is a table
that has a value with no literal.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial, reduce

from sarekc.analysis.shared_layout import size_of
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WORD_BYTES, layout_of, round_up
from sarekc.ir.operators import AtomicOp, BinaryOp, Space, UnaryOp
from sarekc.ir.types import Opaque, Record, Scalar, ShortVector, Type, member_at
from sarekc.passes.legalise.atomics import on_bits, retry_loop
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.legalise.wrapping import converted
from sarekc.passes.rewriting import FunctionCache, index_operation, is_cheap, named, repeatable, transform

_WORD = Scalar.UINT32
_ALL_BITS = _WORD.highest
_LEAST_NORMAL = 2.0**-126


@lru_cache(maxsize=4096)
def is_packed(type_: Type) -> bool:
    """Whether it has a number that is narrower than a word. A variant is words already."""
    if isinstance(type_, Record):
        return any(is_packed(member.type) for member in type_.members)
    return isinstance(type_, Scalar) and type_.is_storage


def hold_as_words(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """It must follow `lower_atomics` and `widen_copies`, and only what `is_packed` may have wide accesses."""

    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        views = {memory: view for memory in _accessed(owner) if (view := _view(memory, owner))}
        return _Rewriter(views).block(body) if views else body

    return transform(kernel, change, cache)


def _accessed(routine: ir.Routine) -> dict[ir.Memory, None]:
    return dict.fromkeys(access.memory for access in routine.inventory.of(ir.Load, ir.Store, ir.Atomic))


def _view(memory: ir.Memory, routine: ir.Routine) -> ir.Memory | None:
    if memory.space is Space.PRIVATE or memory.view_of is not None:
        return None
    if memory.space is Space.TABLE:
        return _table_view(memory)
    cells = {atomic.cell_type for atomic in routine.inventory.of(ir.Atomic) if atomic.memory is memory}
    has_odd_atomics = bool(cells) and memory.element not in (Scalar.INT32, _WORD)
    # No word can hold a 64-bit atomic. The printer refuses it.
    if not (has_odd_atomics or is_packed(memory.element)) or any(cell.bits == 64 for cell in cells):
        return None
    if words.holds(memory.element, Opaque):
        message = f"`{memory.name}` must be held as words on this target, and a [@@sarek.device] type cannot be"
        raise error("unsupported", message, memory.span, "keep the device type in an array of its own")
    length = memory.length and round_up(size_of(memory), WORD_BYTES) // WORD_BYTES
    return ir.Memory(memory.name, memory.space, _WORD, memory.span, length, overlay=memory.overlay, view_of=memory)


# All the routines that read a table must get the same view of it.
@lru_cache(maxsize=256)
def _table_view(table: ir.Memory) -> ir.Memory | None:
    if not is_packed(table.element) and all(map(has_literal, table.contents)):
        return None
    size = layout_of(table.element).size
    data = b"".join([words.constant_bits(value).to_bytes(size, "little") for value in table.contents])
    starts = range(0, len(data), WORD_BYTES)
    held = tuple([_word(int.from_bytes(data[at : at + WORD_BYTES], "little"), table.span) for at in starts])
    return ir.Memory(table.name, Space.TABLE, _WORD, table.span, len(held), held, view_of=table)


def has_literal(value: ir.Expr) -> bool:
    """Such a language refuses an infinity or a NaN as a constant, and may lose a zero's sign or a subnormal."""
    if isinstance(value, ir.MakeRecord):
        return all(map(has_literal, value.members))
    if isinstance(value, ir.Const) and value.type is Scalar.FLOAT32:
        return _LEAST_NORMAL <= abs(value.value) < math.inf or words.constant_bits(value) == 0
    return isinstance(value, ir.Const)


def _word(value: int, span: Span) -> ir.Const:
    return ir.Const(value, _WORD, span)


def _assembled(type_: Type, offset: int, read: Callable[[Scalar, int], ir.Expr], span: Span) -> ir.Expr:
    """The value that starts at a byte, from a function that reads the scalar at any byte."""
    if isinstance(type_, Scalar):
        return read(type_, offset)
    if isinstance(type_, ShortVector):
        size = type_.lane.bits // 8
        return words.from_lanes([read(type_.lane, offset + size * lane) for lane in range(type_.lanes)], type_)
    return words.from_members(type_, lambda member, start: _assembled(member.type, offset + start, read, span), span)


class _Place:
    """The bytes of a view that start at one element. `index` is a cheap int32.

    If the element starts a word, the word and the shift of each part are constants apart from that word's number.
    """

    def __init__(self, view: ir.Memory, index: ir.Expr, span: Span, is_chunk: bool = False) -> None:
        self.view, self._index, self._span = view, index, span
        self._size = layout_of(view.storage.element).size
        self.starts_word = is_chunk or self._size % WORD_BYTES == 0

    def locate(self, offset: int, size: int) -> tuple[ir.Expr, ir.Expr]:
        """The word of the number that has `size` bytes and is `offset` bytes in, and its lowest bit in that word."""
        operation = partial(index_operation, span=self._span)
        if self.starts_word:
            unit = math.gcd(self._size, WORD_BYTES)
            first = operation(operation(self._index, "asr", _log2(WORD_BYTES // unit)), "*", self._size // unit)
            return operation(first, "+", offset // WORD_BYTES), build.int32(offset % WORD_BYTES * 8, self._span)
        number = operation(operation(self._index, "*", self._size // size), "+", offset // size)
        in_word = WORD_BYTES // size
        return operation(number, "asr", _log2(in_word)), operation(
            operation(number, "land", in_word - 1), "*", size * 8
        )

    def read(self, type_: Scalar, offset: int) -> ir.Expr:
        span = self._span
        if type_.bits == 64:
            low, high = (build.convert(self.read(_WORD, offset + at), Scalar.UINT64, span) for at in (0, WORD_BYTES))
            upper = build.binary(BinaryOp.SHIFT_LEFT, high, build.int32(32, span), span, plain=True)
            return words.reinterpreted(build.binary(BinaryOp.BIT_OR, low, upper, span), type_)
        word, shift = self.locate(offset, type_.bits // 8)
        bits = build.binary(BinaryOp.SHIFT_RIGHT_LOGICAL, build.load(self.view, word, span), shift, span, plain=True)
        return words.unpack(type_, 0, [bits], span)

    def write(self, value: ir.Expr, offset: int) -> Iterator[ir.Stmt]:
        """`value` is cheap, unless it is one number of at most a word."""
        span, end = self._span, offset + layout_of(value.type).size
        parts = [(offset + at, size, bits) for at, size, bits in _parts(value)]
        if not self.starts_word:
            for at, size, bits in parts:
                yield from self._merge(*self.locate(at, size), (1 << 8 * size) - 1, bits)
            return
        by_word: dict[int, list[ir.Expr]] = {}
        for at, _, bits in parts:
            placed = _shifted(bits, build.int32(at % WORD_BYTES * 8, span))
            by_word.setdefault(at - at % WORD_BYTES, []).append(placed)
        for start, terms in by_word.items():
            mask = sum(0xFF << 8 * byte for byte in range(WORD_BYTES) if offset <= start + byte < end)
            together = reduce(partial(build.binary, BinaryOp.BIT_OR, span=span), terms)
            yield from self._merge(*self.locate(start, WORD_BYTES), mask, together)

    def _merge(self, word: ir.Expr, shift: ir.Expr, mask: int, bits: ir.Expr) -> list[ir.Stmt]:
        span = self._span
        if mask == _ALL_BITS:
            return [ir.Store(self.view, word, (), bits, span)]
        out: list[ir.Stmt] = []
        shift = shift if isinstance(shift, ir.Const) else named(shift, "shift", out)
        others = build.unary(UnaryOp.BIT_NOT, _shifted(_word(mask, span), shift), span)
        out.append(ir.Atomic(None, AtomicOp.AND, self.view, word, (others,), span))
        return [*out, ir.Atomic(None, AtomicOp.OR, self.view, word, (_shifted(bits, shift),), span)]


def _log2(power: int) -> int:
    return power.bit_length() - 1


def _shifted(bits: ir.Expr, shift: ir.Expr) -> ir.Expr:
    return build.binary(BinaryOp.SHIFT_LEFT, bits, shift, bits.span, plain=True)


def _parts(value: ir.Expr) -> Iterator[tuple[int, int, ir.Expr]]:
    """The offset, the size and the bits, as a word, of each number in a value. One of 64 bits has two parts."""
    span = value.span
    size = layout_of(value.type.lane).size if isinstance(value.type, ShortVector) else 0
    for lane, whole in enumerate(words.lanes_of(value)):
        for offset, scalar in words.scalars_of(whole, lane * size):
            bits, length = words.bits_of(scalar), layout_of(scalar.type).size
            yield offset, min(length, WORD_BYTES), build.convert(bits, _WORD, span)
            if length > WORD_BYTES:
                high = build.binary(BinaryOp.SHIFT_RIGHT_LOGICAL, bits, build.int32(32, span), span, plain=True)
                yield offset + WORD_BYTES, WORD_BYTES, build.convert(high, _WORD, span)


def _offset_of(type_: Type, path: tuple[int, ...]) -> int:
    return sum(layout_of(member_at(type_, path[:depth])).offsets[index] for depth, index in enumerate(path))


class _Rewriter:
    def __init__(self, views: dict[ir.Memory, ir.Memory]) -> None:
        self._views = views

    def block(self, body: ir.Block) -> ir.Block:
        def is_costly_index(operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
            return isinstance(parent, ir.Load) and parent.memory in self._views and not is_cheap(operand)

        body = walk.map_roots(with_operands_named(body, is_costly_index, "at"), self._expression)
        return walk.expand_statements(body, self._statement)

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        """A field of a load reads only its own words."""
        whole, path = expr, list[int]()
        while isinstance(whole, ir.Field):
            path.insert(0, whole.index)
            whole = whole.record
        if not (isinstance(whole, ir.Load) and whole.memory in self._views):
            return walk.map_operands(expr, self._expression)
        place = _Place(
            self._views[whole.memory], converted(whole.index, Scalar.INT32), expr.span, whole.chunk is not None
        )
        offset = (whole.chunk or 0) * layout_of(whole.type).size + _offset_of(whole.type, tuple(path))
        return _assembled(expr.type, offset, place.read, expr.span)

    def _statement(self, statement: ir.Stmt) -> ir.Block:
        if not (isinstance(statement, (ir.Store, ir.Atomic)) and statement.memory in self._views):
            return (statement,)
        out: list[ir.Stmt] = []
        view, span = self._views[statement.memory], statement.span
        index = repeatable(converted(statement.index, Scalar.INT32), "at", out)
        offset = _offset_of(statement.memory.element, statement.path)
        if isinstance(statement, ir.Atomic):
            word, _ = _Place(view, index, span).locate(offset, WORD_BYTES)
            return (*out, *_on_word(replace(statement, memory=view, index=word, path=(), as_type=None), statement))
        value, chunk = statement.value, statement.chunk
        # The value may read the bytes that the first of several stores changes.
        if layout_of(value.type).size != WORD_BYTES or not isinstance(value.type, Scalar):
            value = named(value, "stored", out)
        offset += (chunk or 0) * layout_of(value.type).size
        return (*out, *_Place(view, index, span, chunk is not None).write(value, offset))


def _on_word(atomic: ir.Atomic, original: ir.Atomic) -> ir.Block:
    """An atomic that has been moved to an unsigned word. Only order tells an int32 from one."""
    if (original.as_type or original.cell_type) is _WORD:
        return (atomic,)
    if atomic.op in (AtomicOp.MIN, AtomicOp.MAX):
        return retry_loop(atomic, Scalar.INT32)
    return on_bits(atomic, _WORD)
