"""Applies an atomic operation for many threads at once, with the same result as if they ran in thread order."""

from types import MappingProxyType
from typing import Any

import numpy as np

from sarekc.interpreter.accesses import ascends
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.values import bits_of
from sarekc.ir.operators import AtomicOp

_UFUNCS: MappingProxyType[AtomicOp, Any] = MappingProxyType(
    {
        AtomicOp.ADD: np.add,
        AtomicOp.SUBTRACT: np.subtract,
        AtomicOp.MIN: np.fmin,
        AtomicOp.MAX: np.fmax,
        AtomicOp.AND: np.bitwise_and,
        AtomicOp.OR: np.bitwise_or,
        AtomicOp.XOR: np.bitwise_xor,
    }
)
_LONG_QUEUE = 32


def apply(op: AtomicOp, data: Array, cells: Array, operands: list[Array]) -> Array:
    """Updates `data`, and returns the old value that each thread saw."""
    if op is AtomicOp.LOAD:
        return data[cells]
    if op is AtomicOp.COMPARE_EXCHANGE:
        return _compare_exchange(bits_of(data), cells, *map(bits_of, operands)).view(data.dtype)
    ufunc, (operand,) = _UFUNCS.get(op), operands
    if ascends(cells):
        found = data[cells]
        data[cells] = operand if ufunc is None else ufunc(found, operand)
        return found
    order = np.argsort(cells, kind="stable")
    found = np.empty_like(operand)
    found[order] = _serve_queues(ufunc, data, cells[order], operand[order])
    return found


def _serve_queues(ufunc: Any, data: Array, cells: Array, operand: Array) -> Array:
    """Applies the operation to sorted `cells`, where the threads of each cell form a queue.

    A `ufunc` of None means an exchange.
    """
    starts = np.flatnonzero(np.concatenate(([True], cells[1:] != cells[:-1])))
    ends = np.append(starts[1:], len(cells))
    initial = data[cells[starts]]
    left_behind = operand.copy()
    if ufunc is not None:
        left_behind[starts] = ufunc(initial, operand[starts])
        is_long = ends - starts > _LONG_QUEUE
        for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            left_behind[start:end] = ufunc.accumulate(left_behind[start:end], dtype=data.dtype)
        # Advance all the short queues together, by one thread at a time.
        heads, limits = starts[~is_long] + 1, ends[~is_long]
        while (remain := heads < limits).any():
            heads, limits = heads[remain], limits[remain]
            left_behind[heads] = ufunc(left_behind[heads - 1], operand[heads])
            heads += 1
    data[cells[starts]] = left_behind[ends - 1]
    found = np.roll(left_behind, 1)
    found[starts] = initial
    return found


def _compare_exchange(data: Array, cells: Array, expected: Array, desired: Array) -> Array:
    found: Array = data[cells]
    if not (found == expected).any():
        return found
    held = dict(zip(cells.tolist(), found.tolist(), strict=True))
    seen = []
    for cell, wanted, replacement in zip(cells.tolist(), expected.tolist(), desired.tolist(), strict=True):
        seen.append(held[cell])
        if held[cell] == wanted:
            held[cell] = replacement
    data[list(held)] = np.array(list(held.values()), data.dtype)
    return np.array(seen, data.dtype)
