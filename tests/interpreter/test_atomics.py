"""Atomics on colliding cells give what the threads would get by taking turns."""

import numpy as np
import pytest

from sarekc.interpreter import atomics
from sarekc.ir.operators import AtomicOp

ONE_THREAD = {
    AtomicOp.ADD: lambda old, x: old + x,
    AtomicOp.SUBTRACT: lambda old, x: old - x,
    AtomicOp.MIN: min,
    AtomicOp.MAX: max,
    AtomicOp.AND: lambda old, x: old & x,
    AtomicOp.OR: lambda old, x: old | x,
    AtomicOp.XOR: lambda old, x: old ^ x,
    AtomicOp.EXCHANGE: lambda old, x: x,
    AtomicOp.STORE: lambda old, x: x,
    AtomicOp.LOAD: lambda old: old,
    AtomicOp.COMPARE_EXCHANGE: lambda old, expected, desired: desired if old == expected else old,
}
BITWISE = (AtomicOp.AND, AtomicOp.OR, AtomicOp.XOR)


@pytest.mark.parametrize("op", AtomicOp)
def test_threads_take_turns_in_order(op):
    rng = np.random.default_rng(1)
    for dtype in [np.int32, np.uint32, np.int64, np.uint64] + [np.float32] * (op not in BITWISE):
        for cells in (np.arange(40), np.zeros(100, int), rng.geometric(0.2, 400) % 40):
            pool = rng.normal(size=4) * 1e6 if dtype is np.float32 else rng.integers(-(2**63), 2**63, 4)
            pool = pool.astype(dtype)
            arity = {AtomicOp.LOAD: 0, AtomicOp.COMPARE_EXCHANGE: 2}.get(op, 1)
            data, operands = rng.choice(pool, 40), [rng.choice(pool, len(cells)) for _ in range(arity)]
            expected, seen = data.copy(), []
            with np.errstate(all="ignore"):
                for cell, *arguments in zip(cells, *operands, strict=True):
                    seen.append(expected[cell])
                    expected[cell] = ONE_THREAD[op](expected[cell], *arguments)
                found = atomics.apply(op, data, cells, operands)
            assert found.dtype == dtype
            assert found.tolist() == np.array(seen).tolist()
            assert data.tolist() == expected.tolist()
