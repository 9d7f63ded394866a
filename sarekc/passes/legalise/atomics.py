"""Rewrites each atomic as those that the target has. What it lacks for floats becomes a compare-and-swap loop.

    let old = Atomic.add v i x     =>      let expected = Atomic.load v i, as uint32
                                           while true
                                             let seen = Atomic.compare_exchange v i expected (bits (float expected + x))
                                             if seen = expected then break
                                             expected := seen
                                           let old = float expected

The loop compares bits, so that a NaN cannot keep it spinning.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from sarekc.analysis.access import access_sets
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, BinaryOp, Space, UnaryOp
from sarekc.ir.types import Scalar
from sarekc.ir.words import reinterpreted
from sarekc.passes.rewriting import FunctionCache, named, repeatable, replace_statements

Carrier = Callable[[AtomicOp, Scalar], Scalar]
"""The type that a target's own atomic works on, to carry out an operation on a type."""

_ARITHMETIC = (AtomicOp.ADD, AtomicOp.MIN, AtomicOp.MAX)


def floats_as_bits(op: AtomicOp, type_: Scalar) -> Scalar:
    return type_.unsigned if type_.is_float else type_


def own_type(op: AtomicOp, type_: Scalar) -> Scalar:
    return type_


def lower_atomics(
    kernel: ir.Kernel,
    cache: FunctionCache | None = None,
    *,
    carrier: Carrier = floats_as_bits,
    can_subtract: bool = True,
    float_add_macro: str | None = None,
) -> ir.Kernel:
    """Where `float_add_macro` is defined, a float32 vector has an atomic add. `can_subtract` is about int32."""
    if not kernel.inventory.has(ir.Atomic):
        return kernel
    read_only = {vector for vector, access in access_sets(kernel).items() if not access.writes}

    def lowered(atomic: ir.Atomic) -> ir.Block:
        memory, type_, span = atomic.memory, atomic.cell_type, atomic.span
        if atomic.op is AtomicOp.LOAD and (atomic.result is None or memory in read_only):
            return (
                () if atomic.result is None else (ir.Let(atomic.result, build.load(memory, atomic.index, span), span),)
            )
        if atomic.op is AtomicOp.SUBTRACT and (type_.is_float or type_.bits == 64 or not can_subtract):
            atomic = replace(atomic, op=AtomicOp.ADD, operands=(build.unary(UnaryOp.NEGATE, atomic.operands[0], span),))
        cell = carrier(atomic.op, type_)
        if cell is type_:
            return (atomic,)
        if not (type_.is_float and atomic.op in _ARITHMETIC):
            return on_bits(atomic, cell)
        if float_add_macro and atomic.op is AtomicOp.ADD and type_ is Scalar.FLOAT32 and memory.space is Space.VECTOR:
            return _either_way(atomic, float_add_macro)
        return retry_loop(atomic, type_)

    return replace_statements(kernel, cache, (ir.Atomic,), lowered)


def on_bits(atomic: ir.Atomic, cell: Scalar) -> ir.Block:
    span, result = atomic.span, atomic.result
    operands = tuple([reinterpreted(operand, cell) for operand in atomic.operands])
    if result is None:
        return (replace(atomic, operands=operands, as_type=cell),)
    assert isinstance(result.type, Scalar)
    bits = ir.Var("bits", cell, span, is_temporary=True)
    old = reinterpreted(build.read(bits, span), result.type)
    return (replace(atomic, result=bits, operands=operands, as_type=cell), ir.Let(result, old, span))


def _either_way(atomic: ir.Atomic, macro: str) -> ir.Block:
    span, result = atomic.span, atomic.result
    out: list[ir.Stmt] = []
    atomic = _with_simple_operands(atomic, out)
    if result is None:
        return (*out, ir.IfDefined(macro, (atomic,), retry_loop(atomic, Scalar.FLOAT32), span))
    direct, looped = (ir.Var("old", result.type, span, is_temporary=True) for _ in range(2))
    then = (replace(atomic, result=direct), ir.Assign(result, (), build.read(direct, span), span))
    loop = retry_loop(replace(atomic, result=looped), Scalar.FLOAT32)
    otherwise = (*loop, ir.Assign(result, (), build.read(looped, span), span))
    return (*out, ir.Let(result, None, span), ir.IfDefined(macro, then, otherwise, span))


def _with_simple_operands(atomic: ir.Atomic, out: list[ir.Stmt]) -> ir.Atomic:
    index, (value,) = repeatable(atomic.index, "at", out), atomic.operands
    operand = value if isinstance(value, (ir.Read, ir.Const)) else named(value, "operand", out)
    return replace(atomic, index=index, operands=(operand,))


def retry_loop(atomic: ir.Atomic, type_: Scalar) -> ir.Block:
    """An add, a minimum or a maximum at `type_`, on a cell that the target treats as unsigned."""
    span, word = atomic.span, type_.unsigned
    out: list[ir.Stmt] = [ir.Comment(f"Atomic.{atomic.op.value}, by compare and swap", span)]
    atomic = _with_simple_operands(atomic, out)
    expected, seen = ir.Var("expected", word, span), ir.Var("seen", word, span)
    bits, seen_bits = build.read(expected, span), build.read(seen, span)
    desired = reinterpreted(_updated(atomic, bits, type_), word)
    attempt = (
        replace(atomic, result=seen, op=AtomicOp.COMPARE_EXCHANGE, operands=(bits, desired), as_type=word),
        ir.If(build.binary(BinaryOp.EQUAL, seen_bits, bits, span), (ir.Break(span),), (), span),
        ir.Assign(expected, (), seen_bits, span),
    )
    out.append(replace(atomic, result=expected, op=AtomicOp.LOAD, operands=(), as_type=word))
    out.append(ir.While(build.boolean(True, span), attempt, span))
    return (*out,) if atomic.result is None else (*out, ir.Let(atomic.result, reinterpreted(bits, type_), span))


def _updated(atomic: ir.Atomic, bits: ir.Expr, type_: Scalar) -> ir.Expr:
    span, (value,) = atomic.span, atomic.operands
    old = reinterpreted(bits, type_)
    if atomic.op is AtomicOp.ADD:
        return build.binary(BinaryOp.ADD, old, value, span)
    is_better = build.binary(BinaryOp.LESS if atomic.op is AtomicOp.MIN else BinaryOp.GREATER, value, old, span)
    if type_.is_integer:
        return build.select(is_better, value, old, span)
    # A driver may assume that no float is a NaN, so the bits are asked.
    magnitude = build.binary(BinaryOp.BIT_AND, bits, ir.Const(type_.signed.highest, type_.unsigned, span), span)
    infinity = ir.Const(arithmetic.to_bits(math.inf, type_), type_.unsigned, span)
    replaces = build.any_of([is_better, build.binary(BinaryOp.GREATER, magnitude, infinity, span)], span)
    return build.select(replaces, value, old, span)
