"""Implements shuffles and votes, on arrays that hold the values of whole warps consecutively."""

from typing import assert_never

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.ir.operators import ShuffleOp, VoteOp

WIDEST_BALLOT = 64
_WIDEST_MATCH = 32


def shuffle(op: ShuffleOp, values: Array, operand: Array, width: int) -> Array:
    if len(values) == 1:
        return values
    positions = np.arange(len(values))
    lanes, operand = positions & (width - 1), operand.astype(np.int64)
    match op:
        case ShuffleOp.INDEX:
            operand = source = operand & (width - 1)
        case ShuffleOp.DOWN:
            source = lanes + operand
        case ShuffleOp.UP:
            source = lanes - operand
        case ShuffleOp.XOR:
            source = lanes ^ operand
        case _:
            assert_never(op)
    keeps_own = (operand < 0) | (source < 0) | (source >= width)
    return values.take(np.where(keeps_own, positions, positions - lanes + source))


def vote(op: VoteOp, conditions: Array, width: int) -> Array:
    warps = conditions.reshape(-1, width)
    match op:
        case VoteOp.MATCH_BYTE:
            parts = conditions.reshape(-1, min(width, _WIDEST_MATCH))
            bits = np.uint32(1) << np.arange(parts.shape[1], dtype=np.uint32)
            return np.ravel((parts[:, :, None] == parts[:, None, :]) @ bits)
        case VoteOp.ALL:
            results = warps.all(axis=1)
        case VoteOp.ANY:
            results = warps.any(axis=1)
        case VoteOp.BALLOT:
            results = (warps.astype(np.uint64) << np.arange(width, dtype=np.uint64)).sum(axis=1)
        case _:
            assert_never(op)
    return np.repeat(results, width)
