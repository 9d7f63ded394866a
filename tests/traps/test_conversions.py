"""A conversion must survive what follows it. Drivers rewrite such pairs, and some of their rules are wrong."""

import operator
from itertools import pairwise, product

import numpy as np
import pytest

from tests.support.capabilities import skip_without

INTEGERS = [0, 5, -1, -3, 200, -129, 40000, 2**24 + 1, 2**31 - 1, -(2**31), 2**40 + 1, -(2**60) - 1]
# As a float64 this is a tie of float32, so rounding twice differs from rounding once.
INTEGERS += [2**60 + 2**36 + 1]
# The last two are just off a tie of float16, by less than float32 can hold.
FLOATS = [0.1, -0.1, 0.0, -0.0, 1e-3, 2049.5, 1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


def converted(text, *types):
    for source, result in pairwise(types):
        text = f"({result.capitalize()}.of_{source} {text})"
    return text


def results(executor, source, values, result, formulas):
    """A row for each formula over `x`."""
    stores = ";\n".join(f"o.({row * len(values)} + t) <- {formula}" for row, formula in enumerate(formulas))
    text = f"let%kernel k (a : {source} vector) (o : {result} vector) = let t = thread_idx_x in let x = a.(t) in\n"
    o = np.zeros((len(formulas), len(values)), result)
    executor.load(text + stores).k(values, o.ravel(), grid=1, block=len(values))
    return dict(zip(formulas, o.tolist(), strict=True))


@pytest.mark.parametrize("path", ["int8", "int16", "int32", "uint32", "int32 uint64", "int16 int32"])
def test_a_widened_integer_keeps_its_sign(executor, path):
    """Lavapipe 22.3 would take a widened int32 for unsigned, next to a constant."""
    types = [*path.split(), "int64"]
    values = np.array(INTEGERS).astype(types[0])
    wide, numbers = converted("x", *types), values.tolist()
    expected = {
        f"(if {wide} {symbol} ({bound}L) then 1L else 0L)": [int(holds(x, bound)) for x in numbers]
        for (symbol, holds), bound in product(COMPARISONS.items(), (0, -3, 5, 2**32))
    }
    expected[f"{wide} mod 7L"] = [abs(x) % 7 * (-1 if x < 0 else 1) for x in numbers]
    assert results(executor, types[0], values, "int64", list(expected)) == expected


ASSIGNMENT = '[%native { vulkan = "${y} = ${x};"; default = (y := Int64.of_int32 x) }]'
WIDENED_BY_THE_USER = {
    "pure": "pure x",
    "implicitly": "implicit x",
    "unsigned": "Int64.of_uint64 (unsigned x)",
    "impure": "impure x",
    "in a helper": "helper x",
    "native": f"let y = mut 0L in {ASSIGNMENT}; y",
    "native, over a result": f"let y = mut (impure 0) in {ASSIGNMENT}; y",
    "parameter": 'let y = mut 0L in [%native { vulkan = "${y} = ${x} + ${zero};"; default = y := pure x }]; y',
}


@pytest.mark.parametrize("case", WIDENED_BY_THE_USER)
def test_an_integer_that_the_users_code_widens_keeps_its_sign(executor, case):
    text = f"""
    let%sarek_intrinsic (pure : int32 -> int64) = {{ vulkan = "int64_t(%s)"; default = Int64.of_int32 }} [@@pure]
    let%sarek_intrinsic (implicit : int32 -> int64) = {{ vulkan = "%s"; default = Int64.of_int32 }} [@@pure]
    let%sarek_intrinsic (unsigned : int32 -> uint64) = {{ vulkan = "uint64_t"; default = Uint64.of_int32 }} [@@pure]
    let%sarek_intrinsic (impure : int32 -> int64) = {{ vulkan = "int64_t(%s)"; default = Int64.of_int32 }}
    let helper x = pure (max x min_int)
    let%kernel k (a : int32 vector) (o : int64 vector) (zero : int64) =
      let t = thread_idx_x in
      let x = a.(t) in
      let wide = ({WIDENED_BY_THE_USER[case]}) in
      o.(3 * t) <- abs wide;
      o.(3 * t + 1) <- (if wide < 0L then 1L else 0L);
      o.(3 * t + 2) <- (if wide > 100L then 1L else 0L)"""
    values = [0, 7, -5, 200, 2**31 - 1, -(2**31)]
    o = np.zeros((len(values), 3), np.int64)
    executor.load(text).k(np.array(values, np.int32), o.ravel(), 0, grid=1, block=len(values))
    assert o.tolist() == [[abs(x), x < 0, x > 100] for x in values]


def test_abs_of_an_integer_that_native_code_widens_into_memory(executor):
    text = """let%kernel k (a : int32 vector) (o : int64 vector) =
      let t = thread_idx_x in
      [%native { vulkan = "${o}[${t}] = ${a}[${t}];"; default = (o.(t) <- Int64.of_int32 a.(t)) }];
      o.(t) <- abs o.(t)"""
    o = np.zeros(3, np.int64)
    executor.load(text).k(np.array([7, -5, -(2**31)], np.int32), o, grid=1, block=3)
    assert o.tolist() == [7, 5, 2**31]


@pytest.mark.parametrize("source", ["float64", "float32", "int32", "int64", "uint32", "uint64"])
def test_a_trip_through_a_narrower_float_rounds(executor, source):
    """Mesa 26 would drop a rounding to float32 whose result is widened."""
    skip_without(executor.target, "float64")
    is_float = source.startswith("float")
    values = np.array(FLOATS if is_float else INTEGERS).astype(source)
    paths = [["float32"], ["float64", "float32"], ["float32", "float64", "float32"]]
    paths += [["float16"], ["float32", "float16"], ["float64", "float16", "float32"]] * is_float
    expected = {}
    for path in (path for path in paths if path[0] != source):
        rounded = values
        for type_ in path:
            rounded = rounded.astype(type_)
        expected[converted("x", source, *path, "float64")] = rounded.tolist()
    assert results(executor, source, values, "float64", list(expected)) == expected
