"""Prints `Array.blit_aligned` with the widest accesses that each side allows.

A private array is only ever touched element by element, since a pointer to it would push it out of registers.
"""

import math

from sarekc.backends import words
from sarekc.backends.printer.expressions import shifted_down
from sarekc.backends.printer.precedence import Code, Level, call, subscript
from sarekc.backends.printer.writer import Writer
from sarekc.backends.storage import WORD_BYTES, copy_width
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.types import NUMBERS, Opaque, Record, Scalar, Variant

_MOST_GROUPS_WRITTEN_OUT = 16
_MOST_GROUPS_UNROLLED = 64


def write_copy(writer: Writer, copy: ir.Copy) -> None:
    _Copier(writer, copy).write()


def _plus(index: ir.Expr, step: ir.Expr | int) -> ir.Expr:
    step = build.int32(step, index.span) if isinstance(step, int) else step
    return build.binary(BinaryOp.ADD, index, step, index.span, plain=True)


class _Copier:
    """A chunk is what one wide access moves. A group is the fewest elements that make whole chunks."""

    def __init__(self, writer: Writer, copy: ir.Copy) -> None:
        self._writer = writer
        self._copy = copy
        self._element = element = copy.source.element
        self._size = layout_of(element).size
        self._width = copy_width(copy)
        self._lane = element if isinstance(element, Scalar) and element in NUMBERS else words.word_type(element)
        self._is_async = copy.is_async and writer.dialect.has_async_copies and self._width >= WORD_BYTES
        sides = [self._is_wide(copy.source), self._is_wide(copy.destination)]
        has_words = not (words.holds(element, Variant) or words.holds(element, Opaque))
        self._reads_chunks, self._writes_chunks = sides if has_words or all(sides) else (False, False)
        is_wide = self._is_async or self._reads_chunks or self._writes_chunks
        self._group = math.lcm(self._width, self._size) // self._size if is_wide else 1
        self._chunks = self._group * self._size // self._width
        self._lanes = max(1, self._width * 8 // self._lane.bits)

    def _is_wide(self, memory: ir.Memory) -> bool:
        if self._width < WORD_BYTES or self._width <= layout_of(self._element).alignment:
            return False
        if memory.space is Space.SHARED and not self._writer.dialect.has_pointers:
            return self._writer.expressions.packing(memory) is not None
        return memory.space in (Space.VECTOR, Space.SHARED)

    @property
    def _chunk_type(self) -> Record | Scalar:
        return self._writer.structs.vector(self._lane, self._lanes)

    def write(self) -> None:
        writer, copy = self._writer, self._copy
        groups = copy.count // self._group
        source, destination = copy.source_index, copy.destination_index
        is_single = groups == 1 and self._chunks <= 1
        if not (is_single and self._is_one_access(copy.source, self._reads_chunks)):
            source = writer.repeatable(source, "from")
        if not (is_single and self._is_one_access(copy.destination, self._writes_chunks)):
            destination = writer.repeatable(destination, "to")
        if groups <= _MOST_GROUPS_WRITTEN_OUT:
            for start in range(0, copy.count, self._group):
                self._write_group(_plus(source, start), _plus(destination, start))
            return
        is_private = Space.PRIVATE in (copy.source.space, copy.destination.space)
        counter = ir.Var("done", Scalar.INT32, copy.span)
        done = build.read(counter, copy.span)
        with writer.frame.scope.block():
            name = writer.bind(counter)
            body = writer.nested(lambda: self._write_group(_plus(source, done), _plus(destination, done)))
        writer.emit(
            "statements",
            "counted_loop",
            unroll=writer.unroll(0 if is_private and groups <= _MOST_GROUPS_UNROLLED else None),
            type=writer.scalars.name(Scalar.INT32),
            name=name,
            first=0,
            condition=f"{name} < {copy.count}",
            step=f"{name} += {self._group}",
            body=body,
            last=None,
        )

    def _is_one_access(self, memory: ir.Memory, is_wide: bool) -> bool:
        return self._is_async or self._group == 1 or (is_wide and not self._goes_by_lanes(memory))

    def _goes_by_lanes(self, memory: ir.Memory) -> bool:
        """Whether the array is packed into something other than this copy's chunks."""
        packing = self._writer.expressions.packing(memory)
        return packing is not None and (packing.lane, packing.lanes) != (self._lane, self._lanes)

    def _write_group(self, source: ir.Expr, destination: ir.Expr) -> None:
        writer, copy, span = self._writer, self._copy, self._copy.span
        if self._is_async:
            self._write_async(source, destination)
        elif self._reads_chunks and self._writes_chunks:
            for number in range(self._chunks):
                self._write_chunk(destination, number, self._read_chunk(source, number))
        elif self._reads_chunks:
            chunks = [self._named(self._read_chunk(source, number)) for number in range(self._chunks)]
            lanes = [lane for chunk in chunks for lane in self._lanes_of(chunk)]
            for number in range(self._group):
                is_lane = self._lane is self._element
                value = lanes[number] if is_lane else words.unpack(self._element, number * self._size, lanes, span)
                writer.store(copy.destination, _plus(destination, number), (), value)
        elif self._writes_chunks:
            lanes = [build.load(copy.source, _plus(source, number), span) for number in range(self._group)]
            if self._lane is not self._element:
                lanes = words.pack(lanes, self._lane, self._chunks * self._lanes, span)
            for number in range(self._chunks):
                self._write_chunk(destination, number, self._joined(lanes[number * self._lanes :][: self._lanes]))
        else:
            writer.store(copy.destination, destination, (), build.load(copy.source, source, span))

    def _write_async(self, source: ir.Expr, destination: ir.Expr) -> None:
        writer, copy = self._writer, self._copy
        type_ = writer.structs.name(self._chunk_type)
        stem = f"copy_async_{type_.replace(' ', '_')}"
        function = writer.scalars.support("memory", "copy_async", stem, type=type_, size=self._width)
        for number in range(self._chunks):
            sides = ((copy.destination, destination), (copy.source, source))
            pointers = (writer.address(side, index, writer.pointer_type(side, type_)).text for side, index in sides)
            writer.perform(call(function, *(Code(f"{text} + {number}" if number else text) for text in pointers)))

    def _named(self, chunk: ir.Expr) -> ir.Expr:
        return self._writer.temporary("chunk", chunk.type, self._writer.code(chunk))

    def _lanes_of(self, chunk: ir.Expr) -> list[ir.Expr]:
        return [chunk] if self._lanes == 1 else [build.field(chunk, lane, chunk.span) for lane in range(self._lanes)]

    def _joined(self, lanes: list[ir.Expr]) -> ir.Expr:
        type_ = self._chunk_type
        return ir.MakeRecord(tuple(lanes), type_, self._copy.span) if isinstance(type_, Record) else lanes[0]

    def _read_chunk(self, index: ir.Expr, number: int) -> ir.Expr:
        memory, writer = self._copy.source, self._writer
        if not self._goes_by_lanes(memory):
            return writer.expressions.alias(self._place(memory, index, number), self._chunk_type)
        cells = (writer.scalars.bitcast(cell, lane, self._lane) for cell, lane in self._cells(memory, index))
        return self._joined([writer.expressions.alias(cell, self._lane) for cell in cells])

    def _write_chunk(self, index: ir.Expr, number: int, chunk: ir.Expr) -> None:
        memory, writer = self._copy.destination, self._writer
        if not self._goes_by_lanes(memory):
            writer.put(self._place(memory, index, number), writer.code(chunk))
            return
        for (cell, lane), value in zip(self._cells(memory, index), self._lanes_of(self._named(chunk)), strict=True):
            writer.put(cell, writer.scalars.bitcast(writer.code(value), self._lane, lane))

    def _cells(self, memory: ir.Memory, index: ir.Expr) -> list[tuple[Code, Scalar]]:
        expressions = self._writer.expressions
        packing = expressions.packing(memory)
        assert packing
        step = self._group // self._lanes
        return [(expressions.cell(memory, _plus(index, lane * step)), packing.lane) for lane in range(self._lanes)]

    def _pointee(self) -> str:
        """The name of the chunk's type, as one through which elements of another type may be touched."""
        writer = self._writer
        name = writer.structs.name(self._chunk_type)
        if self._lanes > 1 or not writer.dialect.has_strict_aliasing:
            return name
        return writer.scalars.support("memory", "aliasing_type", f"aliasing_{name}", type=name)

    def _place(self, memory: ir.Memory, index: ir.Expr, number: int) -> Code:
        """One chunk of the group that starts at `index`."""
        writer, span = self._writer, self._copy.span
        if writer.dialect.has_pointers:
            index = writer.wide_index(memory, index)
            pointer = writer.address(memory, index, writer.pointer_type(memory, self._pointee()))
            return (
                Code(f"*{pointer.text}", Level.PREFIX) if self._chunks == 1 else subscript(pointer, Code(str(number)))
            )
        array = (
            writer.view(memory, self._chunk_type) if memory.space is Space.VECTOR else writer.expressions.memory(memory)
        )
        if isinstance(index, ir.Const):
            index = build.int32(int(writer.expressions.index(memory, index).text), span)
        first = build.binary(BinaryOp.MULTIPLY, shifted_down(index, self._group), build.int32(self._chunks, span), span)
        return subscript(array, writer.code(_plus(first, number)))
