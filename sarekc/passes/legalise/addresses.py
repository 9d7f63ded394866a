"""Writes out where a tensor's elements lie, as arithmetic on its strides.

    m[Address(i, j)]      =>      m[int64 i * int64 stride + int64 j]        write_addresses
    m[Address(i, j)]      =>      m[offset + i * stride + j]                 write_buffer_addresses

None of it can overflow in an access that is inside its tensor. A target that has pointers moves each to its tensor's
first element as the kernel starts, so only a target without them has the offset in its addresses.
"""

from functools import partial, reduce

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, layout_of
from sarekc.ir.operators import BinaryOp, Quantity
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, replace_expressions


def write_addresses(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """In 64 bits, so that a tensor may have more elements than an int32 can count."""
    return replace_expressions(kernel, cache, (ir.Address,), lambda address: _sum(_steps(address, Scalar.INT64)))


def write_buffer_addresses(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """In 32 bits, from the start of the buffer. That start is aligned, so the offset alone gives the misalignment."""

    def rule(expr: ir.Address | ir.Measure) -> ir.Expr:
        memory, span = expr.memory, expr.span
        offset = build.int32(0, span) if memory.rank == 1 else build.measure(memory, Quantity.OFFSET, 0, span)
        if isinstance(expr, ir.Address):
            return _sum([offset, *_steps(expr, Scalar.INT32)])
        if expr.quantity is not Quantity.MISALIGNMENT:
            return expr
        start = build.binary(BinaryOp.MULTIPLY, offset, build.int32(layout_of(memory.element).size, span), span)
        return build.binary(BinaryOp.BIT_AND, start, build.int32(WIDEST_ACCESS_BYTES - 1, span), span)

    return replace_expressions(kernel, cache, (ir.Address, ir.Measure), rule)


def _steps(address: ir.Address, type_: Scalar) -> list[ir.Expr]:
    """The number of elements that the index along each axis moves by."""
    span = address.span
    pairs = ((index, build.stride(address.memory, axis, span)) for axis, index in enumerate(address.indices))
    return [
        build.binary(
            BinaryOp.MULTIPLY, build.convert(index, type_, span), build.convert(stride, type_, span), span, True
        )
        for index, stride in pairs
    ]


def _sum(terms: list[ir.Expr]) -> ir.Expr:
    return reduce(partial(build.binary, BinaryOp.ADD, span=terms[-1].span, plain=True), terms)
