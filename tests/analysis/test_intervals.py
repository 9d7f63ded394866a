from itertools import product

import pytest

from sarekc.analysis import intervals
from sarekc.analysis.intervals import Interval
from sarekc.ir import arithmetic
from sarekc.ir.operators import COMPARISONS, RING, BinaryOp
from sarekc.ir.types import Scalar

OPERATORS = [op for op in BinaryOp if op not in COMPARISONS and op not in (BinaryOp.AND, BinaryOp.OR)]


def samples(type_):
    ends = [type_.lowest, -9, -1, 0, 1, 5, 31, 32, type_.highest // 2 + 1, type_.highest]
    ends = sorted({end for end in ends if end >= type_.lowest})
    for low, high in product(ends, ends):
        if low <= high:
            yield Interval(low, high), {low, min(low + 1, high), min(max(low, 0), high), high}


@pytest.mark.parametrize("type_", [Scalar.INT32, Scalar.UINT32], ids=str)
@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_a_result_lies_in_its_interval(op, type_):
    for (left, xs), (right, ys) in product(samples(type_), repeat=2):
        found = intervals.exact(op, left, right) if op in RING else intervals.bounded(op, left, right, type_)
        if op in RING and not found.fits(type_):
            continue
        for x, y in product(xs, ys):
            if y != 0 or op not in (BinaryOp.DIVIDE, BinaryOp.REMAINDER):
                assert found.low <= arithmetic.binary(op, x, y, type_) <= found.high, (x, y, left, right)
