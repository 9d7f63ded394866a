"""Rewrites each aligned copy as loads and stores, the widest that each side allows.

    Array.blit_aligned v i held 0 4      =>      let chunk = v[i], as float32x4
                                                 held[0] <- chunk<0>
                                                 ...
                                                 held[3] <- chunk<3>

A chunk is what one wide access moves, and a group is the fewest elements that make whole chunks. A private array is
only ever touched element by element, since a pointer to it would push it out of registers.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from sarekc.analysis.access import chunk_type, copy_width
from sarekc.ir import build, walk, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WORD_BYTES, layout_of
from sarekc.ir.operators import BinaryOp, Quantity, Space
from sarekc.ir.types import Opaque, Scalar, ShortVector, Type, Variant
from sarekc.passes.rewriting import (
    FunctionCache,
    advanced,
    by_elements,
    named,
    repeatable,
    replace_expressions,
    replace_statements,
)

_MOST_GROUPS_WRITTEN_OUT = 16
_MOST_GROUPS_UNROLLED = 64


def _all_shared_arrays(kernel: ir.Kernel) -> Collection[ir.Memory]:
    return kernel.shared


def make_copies_synchronous(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """A copy that is done at once needs no waiting for."""

    def lowered(statement: ir.Copy | ir.AsyncCommit | ir.AsyncWait) -> ir.Block:
        if not isinstance(statement, ir.Copy):
            return ()
        return (replace(statement, is_async=False) if statement.is_async else statement,)

    return replace_statements(kernel, cache, (ir.Copy, ir.AsyncCommit, ir.AsyncWait), lowered)


def copy_by_elements(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """For a target whose compiler makes wide accesses by itself. Every vector then counts as aligned."""

    def lowered(copy: ir.Copy) -> ir.Block:
        out: list[ir.Stmt] = []
        source, destination = (repeatable(index, "at", out) for index in walk.expressions(copy))
        loop = by_elements(replace(copy, source_index=source, destination_index=destination))
        return (*out, replace(loop, unroll=0))

    def aligned(measure: ir.Measure) -> ir.Expr:
        return build.int32(0, measure.span) if measure.quantity is Quantity.MISALIGNMENT else measure

    return replace_expressions(replace_statements(kernel, None, (ir.Copy,), lowered), cache, (ir.Measure,), aligned)


def widen_copies(
    kernel: ir.Kernel,
    cache: FunctionCache | None = None,
    *,
    wide_arrays: Callable[[ir.Kernel], Collection[ir.Memory]] = _all_shared_arrays,
    is_wide: Callable[[Type], bool] = lambda element: True,
) -> ir.Kernel:
    """`wide_arrays` gives the shared arrays that can take a wide access, and `is_wide` picks the elements that can.

    An asynchronous copy is cut into groups.
    """
    arrays = wide_arrays(kernel)

    def lowered(copy: ir.Copy) -> ir.Block:
        return _Copier(copy, arrays, is_wide(copy.source.element)).statements()

    return replace_statements(kernel, cache, (ir.Copy,), lowered)


class _Copier:
    def __init__(self, copy: ir.Copy, wide_arrays: Collection[ir.Memory], may_be_wide: bool) -> None:
        self._copy = copy
        self._element = element = copy.source.element
        self._chunk = chunk_type(copy)
        size, width = layout_of(element).size, copy_width(copy)
        is_worthwhile = may_be_wide and width >= WORD_BYTES and width > layout_of(element).alignment
        reads, writes = (
            is_worthwhile and (side.space is Space.VECTOR or side in wide_arrays)
            for side in (copy.source, copy.destination)
        )
        # Chunks can pass from one memory to another whatever they hold, but not every element can be put together.
        has_words = not (words.holds(element, Variant) or words.holds(element, Opaque))
        self._reads_chunks, self._writes_chunks = (reads, writes) if has_words or reads == writes else (False, False)
        self._is_async = copy.is_async and width >= WORD_BYTES
        is_wide = self._is_async or self._reads_chunks or self._writes_chunks
        self._group = math.lcm(width, size) // size if is_wide else 1
        self._chunks = self._group * size // width

    def statements(self) -> ir.Block:
        copy, span = self._copy, self._copy.span
        out: list[ir.Stmt] = []
        groups = copy.count // self._group
        source, destination = copy.source_index, copy.destination_index
        is_single = groups == 1 and self._chunks <= 1
        if not (is_single and self._is_one_access(self._reads_chunks)):
            source = repeatable(source, "from", out)
        if not (is_single and self._is_one_access(self._writes_chunks)):
            destination = repeatable(destination, "to", out)
        if groups <= _MOST_GROUPS_WRITTEN_OUT:
            for start in range(0, copy.count, self._group):
                out += self._one_group(advanced(source, start), advanced(destination, start))
            return tuple(out)
        counter = ir.Var("part", Scalar.INT32, span)
        start_of = build.binary(
            BinaryOp.MULTIPLY, build.read(counter, span), build.int32(self._group, span), span, True
        )
        body = self._one_group(advanced(source, start_of), advanced(destination, start_of))
        is_private = Space.PRIVATE in (copy.source.space, copy.destination.space)
        unroll = 0 if is_private and groups <= _MOST_GROUPS_UNROLLED else None
        first, last = build.int32(0, span), build.int32(groups - 1, span)
        return (*out, ir.For(counter, first, last, False, tuple(body), span, unroll, plain=True))

    def _is_one_access(self, is_wide: bool) -> bool:
        return self._is_async or self._group == 1 or is_wide

    def _one_group(self, source: ir.Expr, destination: ir.Expr) -> list[ir.Stmt]:
        copy, span = self._copy, self._copy.span
        if self._is_async:
            return [replace(copy, source_index=source, destination_index=destination, count=self._group)]
        out: list[ir.Stmt] = []
        values: list[ir.Expr]
        if self._reads_chunks:
            values = [ir.Load(copy.source, source, self._chunk, span, number) for number in range(self._chunks)]
            values = values if self._writes_chunks else self._elements([named(each, "chunk", out) for each in values])
        else:
            values = [build.load(copy.source, advanced(source, number), span) for number in range(self._group)]
            values = self._chunks_of(values) if self._writes_chunks else values
        for number, value in enumerate(values):
            if self._writes_chunks:
                out.append(ir.Store(copy.destination, destination, (), value, span, chunk=number))
            else:
                out.append(ir.Store(copy.destination, advanced(destination, number), (), value, span))
        return out

    def _elements(self, chunks: list[ir.Expr]) -> list[ir.Expr]:
        lanes = [lane for chunk in chunks for lane in words.lanes_of(chunk)]
        if lanes[0].type is self._element:
            return lanes
        size = layout_of(self._element).size
        return [words.unpack(self._element, number * size, lanes, self._copy.span) for number in range(self._group)]

    def _chunks_of(self, elements: list[ir.Expr]) -> list[ir.Expr]:
        chunk, span = self._chunk, self._copy.span
        word, count = (chunk.lane, chunk.lanes) if isinstance(chunk, ShortVector) else (chunk, 1)
        lanes = elements if word is self._element else words.pack(elements, word, self._chunks * count, span)
        return [words.from_lanes(lanes[start : start + count], chunk) for start in range(0, len(lanes), count)]
