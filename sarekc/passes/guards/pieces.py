"""Splits an aligned copy on a view into the pieces that are proved aligned, once its edge guard has covered it whole.

Copy(v, first + i, a, 0, count 8, piece 4)      =>      Copy(v, first + i, a, 0, count 4)
                                                        Copy(v, first + i + 4, a, 4, count 4)
"""

from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import LONGEST_UNROLLED, LONGEST_WRITTEN_OUT
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar


def split_copies(body: ir.Block) -> ir.Block:
    return walk.expand_statements(body, _in_pieces)


def _in_pieces(copy: ir.Stmt) -> ir.Block:
    if not isinstance(copy, ir.Copy) or (size := copy.piece) is None:
        return (copy,)
    span, count = copy.span, copy.count // size

    def piece(number: ir.Expr) -> ir.Stmt:
        step = build.binary(BinaryOp.MULTIPLY, number, build.int32(size, span), span)
        source, destination = (bounds.further(start, step) for start in walk.expressions(copy))
        if size == 1:
            return ir.Store(copy.destination, destination, (), build.load(copy.source, source, span), span)
        return ir.Copy(copy.source, source, copy.destination, destination, size, span, copy.is_async)

    if count <= LONGEST_WRITTEN_OUT:
        return tuple([piece(build.int32(number, span)) for number in range(count)])
    counter = ir.Var("piece", Scalar.INT32, span)
    first, last, body = build.int32(0, span), build.int32(count - 1, span), (piece(build.read(counter, span)),)
    return (ir.For(counter, first, last, False, body, span, 0 if count <= LONGEST_UNROLLED else None),)
