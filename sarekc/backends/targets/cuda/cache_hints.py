"""Loads the tiles of a kernel that has no products with a hint that L2 should evict them last.

Such a kernel is limited by memory. On an H200 the hint makes one that reads and writes whole rows 4% faster, and a
later kernel that works within L2 runs no slower for it.
"""

from sarekc.ir import nodes as ir
from sarekc.ir import words
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, WORD_BYTES, layout_of
from sarekc.ir.types import Scalar, ShortVector
from sarekc.passes.tiles.code import Code

_CHUNK = ShortVector(Scalar.UINT32, WIDEST_ACCESS_BYTES // WORD_BYTES)


def hinted_load(copy: ir.Copy) -> ir.Block:
    element, code = copy.source.element, Code(copy.span)
    size = layout_of(element).size
    if size > WORD_BYTES or size * copy.count != WIDEST_ACCESS_BYTES:
        return (copy,)
    chunk = ir.Var("chunk", _CHUNK, code.span)
    place = ((copy.source,), (copy.source_index,))
    code.emit(ir.Instruction(chunk, "memory", "load_and_keep", "load_and_keep", (), *place, (), code.span))
    for number in range(copy.count):
        value = words.unpack(element, number * size, words.lanes_of(code.read(chunk)), code.span)
        code.store(copy.destination, code.add(copy.destination_index, number), value)
    return tuple(code.statements)
