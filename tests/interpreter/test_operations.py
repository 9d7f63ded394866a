"""The interpreter's arithmetic on arrays is that of the constant folder and the registry, bit for bit."""

import itertools
import math
import random

import numpy as np
import pytest

from sarekc.interpreter import operations
from sarekc.interpreter.mathematics import BUILTINS
from sarekc.interpreter.primitives import apply_to_arrays
from sarekc.interpreter.printing import format_number
from sarekc.interpreter.values import from_numbers, to_numbers
from sarekc.ir import arithmetic
from sarekc.ir.nodes import Primitive
from sarekc.ir.operators import COMPARISONS, RING, SHIFTS, BinaryOp, UnaryOp
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, STORAGE, Scalar
from sarekc.registry.registry import Registry


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def edges(type_):
    rng = random.Random(type_.value)
    if type_.is_integer:
        powers = [sign * (1 << n) + d for n in (5, 6, 15, 31, 32, 63) for sign in (1, -1) for d in (-1, 0, 1)]
        ties = [(1 << n) + (1 << (n - p)) + d for n in (30, 62) for p in (8, 24) for d in (0, 1)]
        wanted = [0, 1, -1, 2, -2, 7, -7, 46341, 65519, 65520, 3037000500, *powers, *ties, *(-tie for tie in ties)]
        return sorted({arithmetic.wrap(n, type_) for n in wanted + [rng.getrandbits(64) for _ in range(4)]})
    ties = [1 + 2.0**-p + d for p in (8, 11, 24) for d in (0, 2.0**-40, -(2.0**-40))]
    small = [5e-324, 2.0**-149, 2.0**-150, 2.0**-134, 2.0**-25, 0.1, 0.49999997, 0.5, 1.0, 1.9, 2.5, 3.0, 255.5, 4097.0]
    large = [65520.0, 2.0**31, 2.0**31 + 1, 2.0**32, 2.0**63, 2.0**64, 3.39e38, 3.4028235e38, 1.7e308, math.inf]
    magnitudes = {arithmetic.round_float(x, type_) for x in [0.0, *ties, *small, *large, rng.random()]}
    return [sign * x for x in sorted(magnitudes) for sign in (1, -1)] + [math.nan]


def columns(rows, *types):
    return [from_numbers(list(column), type_) for column, type_ in zip(zip(*rows, strict=True), types, strict=True)]


def assert_same(rows, array, type_, expected):
    """`repr` tells 0.0 from -0.0, and takes every NaN for the same."""
    assert array.dtype == from_numbers([], type_).dtype
    results = zip(rows, to_numbers(array, type_), expected, strict=True)
    assert [(row, got, wanted) for row, got, wanted in results if repr(got) != repr(wanted)] == []


@pytest.mark.parametrize("type_", NUMBERS, ids=str)
def test_binary_operators(type_):
    on_floats = COMPARISONS | RING | {BinaryOp.DIVIDE}
    for op in on_floats if type_.is_float else set(BinaryOp) - {BinaryOp.AND, BinaryOp.OR}:
        for right_type in INTEGERS if op in SHIFTS else [type_]:
            rows = list(itertools.product(edges(type_), edges(right_type)))
            if type_.is_integer and op in (BinaryOp.DIVIDE, BinaryOp.REMAINDER):
                rows = [row for row in rows if row[1]]
            for some in (rows, [row for row in rows if row[0] >= 0 and row[1] >= 0]):
                result = operations.binary(op, *columns(some, type_, right_type), type_)
                expected = [arithmetic.binary(op, *row, type_) for row in some]
                assert_same(some, result, Scalar.BOOL if op in COMPARISONS else type_, expected)


@pytest.mark.parametrize("type_", [*NUMBERS, Scalar.BOOL], ids=str)
def test_unary_operators(type_):
    numbers = [False, True] if type_ is Scalar.BOOL else edges(type_)
    ops = [UnaryOp.NOT] if type_ is Scalar.BOOL else [UnaryOp.NEGATE] + [UnaryOp.BIT_NOT] * type_.is_integer
    for op in ops:
        result = operations.unary(op, from_numbers(numbers, type_))
        assert_same(numbers, result, type_, [arithmetic.unary(op, number, type_) for number in numbers])


@pytest.mark.parametrize("source", NUMBERS + STORAGE, ids=str)
def test_conversions(source):
    for numbers in (edges(source), [number for number in edges(source) if number >= 0]):
        for type_ in set(NUMBERS + STORAGE) - {source}:
            result = operations.convert(from_numbers(numbers, source), source, type_)
            assert_same(numbers, result, type_, [arithmetic.convert(number, type_) for number in numbers])


@pytest.mark.parametrize("type_", [Scalar.INT32, Scalar.INT64], ids=str)
def test_overflow_is_found_exactly(type_):
    rows = list(itertools.product(edges(type_), repeat=2))
    left, right = columns(rows, type_, type_)
    for op, exact in ((BinaryOp.ADD, int.__add__), (BinaryOp.SUBTRACT, int.__sub__), (BinaryOp.MULTIPLY, int.__mul__)):
        found = operations.overflows(op, left, right, operations.binary(op, left, right, type_))
        assert_same(rows, found, Scalar.BOOL, [not type_.lowest <= exact(*row) <= type_.highest for row in rows])
        for a, b, expected in zip(left[:, None], right[:, None], found, strict=True):
            assert operations.overflows(op, a, b, operations.binary(op, a, b, type_)) == expected


@pytest.mark.parametrize("name", BUILTINS)
def test_builtins_agree_with_the_registry(name):
    entry = Registry().find(name)
    first, *_, last = parts = entry.signature.split(" -> ")
    for type_ in {"'int": INTEGERS, "'float": FLOATS, "'number": NUMBERS}[first]:
        overload, arity = entry.meaning.at(type_), len(parts) - 1
        result_type = Scalar.INT32 if last == "int32" else type_
        rows = list(itertools.product(edges(type_), repeat=arity))
        rows = random.Random(0).sample(rows, min(len(rows), 4000))
        if name == "fma":
            # The exact sum lies just off a tie, which rounding through a double would hide.
            rows.append((1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80))
        if name == "pow":
            # Libraries differ in the last bit of an inexact power.
            rows = [row for row in rows if any(x in (0, 1, -1) or not math.isfinite(x) for x in row) and row[1] != -1]
        primitive = Primitive(entry.meaning.name, result_type, {}, overload.evaluate, None, is_builtin=True)
        result = apply_to_arrays(primitive, columns(rows, *[type_] * arity), result_type)
        if result is None:
            assert type_.bits == 64
        else:
            assert_same(rows, result, result_type, [overload.evaluate(*row) for row in rows])


@pytest.mark.parametrize(
    ("conversion", "number", "type_", "text"),
    [
        ("%5d", -42, Scalar.INT32, "  -42"),
        ("%-5d", 42, Scalar.INT32, "42   "),
        ("%+05d", 42, Scalar.INT32, "+0042"),
        ("%06.3d", 7, Scalar.INT32, "   007"),
        ("%.0d", 0, Scalar.INT32, ""),
        ("%u", -1, Scalar.INT32, "4294967295"),
        ("%#X", -1, Scalar.INT64, "0XFFFFFFFFFFFFFFFF"),
        ("%#x", 0, Scalar.UINT32, "0"),
        ("%#o", 8, Scalar.UINT32, "010"),
        ("%08.3f", -1.5, Scalar.FLOAT32, "-001.500"),
        ("%08.3f", math.inf, Scalar.FLOAT32, "     inf"),
        ("%g", 1e-5, Scalar.FLOAT64, "1e-05"),
    ],
)
def test_numbers_print_as_in_c(conversion, number, type_, text):
    assert format_number(conversion, number, type_) == text
