"""Operators, conversions and literals at their edges, with `ir.arithmetic` as the oracle."""

import itertools
import math
import re
import subprocess

import numpy as np
import pytest

from sarekc.ir import arithmetic
from sarekc.ir.operators import BinaryOp
from sarekc.ir.target import target_names
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.runtime import compilers
from tests.backends.building import accepted, array_of, files_of, module_of, text_of, values_of
from tests.support.capabilities import has, skip_without_buffers
from tests.support.tools import require

OPERATORS = ("+", "-", "*", "/", "mod", "land", "lor", "lxor", "lsl", "lsr", "asr")
CONSTANTS = (1, 3, 33, -1, -7)


def edges(type_):
    values = (1, 2, 7, 33, 768, -1, -2, -7, type_.lowest, type_.highest, type_.highest - 1)
    return sorted({arithmetic.wrap(value, type_) for value in values} - {0})


def integer_kernel(type_):
    """Each operator on two loads, as an update in place, and with a constant on the right."""
    suffix = {Scalar.INT32: "l", Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "U"}[type_]
    lines = []
    for op in OPERATORS:
        lines += [f"put (x {op} y)", f"(let r = ref x in r := !r {op} y; put !r)"]
        lines += [f"put (x {op} ({arithmetic.wrap(constant, type_)}{suffix}))" for constant in CONSTANTS]
    lines += ["put (-x)", "put (-(-x) * y - (y + 3) * (x - y))", "put (if x + 1 > x then 1 else 0)"]
    return f"""
let%kernel on_{type_} (a : {type_} vector) (b : {type_} vector) (out : {type_} vector) =
  let i = global_idx_x in
  if i < Vector.length a then begin
    let x = a.(i) and y = b.(i) and next = ref (i * {len(lines)}) in
    let put value = out.(!next) <- value; incr next in
    {"; ".join(lines)}
  end
"""


INTEGER_PROGRAM = "".join(map(integer_kernel, INTEGERS))


def integer_results(x, y, type_):
    for op in map(BinaryOp, OPERATORS):
        for right in (y, y, *(arithmetic.wrap(constant, type_) for constant in CONSTANTS)):
            yield arithmetic.binary(op, x, right, type_)
    yield from (arithmetic.wrap(-x, type_), arithmetic.wrap(x * y - (y + 3) * (x - y), type_), int(x != type_.highest))


def test_integer_operators(executor):
    program = executor.load(INTEGER_PROGRAM)
    for type_ in INTEGERS:
        pairs = list(itertools.product([0, *edges(type_)], edges(type_)))
        expected = [value for pair in pairs for value in integer_results(*pair, type_)]
        out = np.zeros(len(expected), type_.value)
        program[f"on_{type_}"](*(array_of(side, type_) for side in zip(*pairs, strict=True)), out)
        assert out.tolist() == expected, type_


def test_spirv_has_no_signed_remainder():
    require("shaderc")
    text = INTEGER_PROGRAM + "let%kernel plain (out : int32 vector) = out.(thread_idx_x) <- thread_idx_x mod 7"
    op_smod = 5 << 16 | 139
    for file in files_of(text, "vulkan"):
        assert op_smod not in np.frombuffer(compilers.to_spirv(file), np.uint32)


def convertible(target):
    return [t for t in Scalar if t is not Scalar.BOOL and (t is not Scalar.FLOAT64 or has(target, "float64"))]


def conversion_kernel(source, types):
    outputs = " ".join(f"(to_{result} : {result} vector)" for result in types)
    stores = "; ".join(f"to_{result}.(i) <- {module_of(result)}.of_{source} xs.(i)" for result in types)
    return f"let%kernel from_{source} (xs : {source} vector) {outputs} = let i = global_idx_x in {stores}\n"


def samples(type_):
    """The ends of every range, and values just off a tie of each 16-bit float, which a second rounding would spoil."""
    integers = [0, 1, 127, 128, 255, 256, 2049, 2051, 32767, 32768, 65519, 65520, 65536, 2**31 - 1, 2**31, 2**32]
    integers += [2**power + 2 ** (power - 8) + off for power in (30, 40, 62) for off in (-1, 0, 1)]
    integers += [2**63 - 1, 2**63, 2**64 - 1, 2**64]
    if type_.is_integer:
        return [arithmetic.wrap(sign * value, type_) for value in integers for sign in (1, -1)]
    reals = [1 + 2.0**-power + off for power in (8, 11) for off in (-(2.0**-40), 0, 2.0**-40, 2.0**-20)]
    reals += [0.5, 1.9, 2.0**-14, 2.0**-24, 2.0**-25, 2.0**-25 * (1 + 2.0**-40), 3 * 2.0**-25, 3.39e38, 1e300, math.inf]
    signed = [arithmetic.round_float(sign * float(value), type_) for value in integers + reals for sign in (1, -1)]
    return [*signed, math.nan]


def test_every_conversion(executor):
    skip_without_buffers(executor, 12)
    types = convertible(executor.target)
    program = executor.load("".join(conversion_kernel(source, types) for source in types))
    for source in types:
        values = samples(source)
        outputs = [array_of([0] * len(values), result) for result in types]
        program[f"from_{source}"](array_of(values, source), *outputs)
        for result, output in zip(types, outputs, strict=True):
            got = [(value, repr(converted)) for value, converted in zip(values, values_of(output, result), strict=True)]
            assert got == [(value, repr(arithmetic.convert(value, result))) for value in values], (source, result)


@pytest.mark.parametrize("target", target_names())
def test_compilers_do_not_warn(target):
    types = convertible(target)
    accepted(INTEGER_PROGRAM + "".join(conversion_kernel(source, types) for source in types), target)


FLOATS = (
    "0.1",
    "-0.0",
    "16777217.0",
    "3.4028235e38",
    "1.17549435e-38",
    "7.038531e-26",
    "1e10",
    "infinity",
    "neg_infinity",
)
LITERALS = f"""
let table = [| {"; ".join(FLOATS)}; nan |]
let halves = [| Float16.of_float32 1.5; Float16.of_float32 neg_infinity |]
let brains = [| Bfloat16.of_float32 (-2.5); Bfloat16.of_float32 1.0 |]
let%kernel k (direct : float32 vector) (looked_up : float32 vector) (wide : int64 vector) (low : int32 vector) =
  {"; ".join(f"direct.({index}) <- ({text})" for index, text in enumerate((*FLOATS, "nan")))};
  for i = 0 to Array.length table - 1 do looked_up.(i) <- table.(i) done;
  direct.(10) <- Float32.of_float16 halves.(low.(1)) +. Float32.of_bfloat16 brains.(low.(1));
  wide.(0) <- Int64.min_int; wide.(1) <- Int64.min_int + wide.(1); low.(0) <- low.(0) - 2147483647 + Int32.min_int
[@@block 1] [@@grid 1]
"""


def test_literals(executor):
    direct, looked_up = np.zeros(11, np.float32), np.zeros(10, np.float32)
    wide, low = np.array([0, 5]), np.zeros(2, np.int32)
    executor.load(LITERALS).k(direct, looked_up, wide, low)
    finite = [0.1, -0.0, 16777216, 3.4028235e38, 1.17549435e-38, float.fromhex("0x1.5c87fap-84"), 1e10]
    expected = np.array([*finite, math.inf, -math.inf], np.float32).tobytes()
    assert direct[:9].tobytes() == looked_up[:9].tobytes() == expected
    assert np.isnan([direct[9], looked_up[9]]).all()
    assert (direct[10], wide.tolist(), low[0]) == (-1, [-(2**63), 5 - 2**63], 1)


@pytest.mark.parametrize("target", target_names())
def test_literals_are_accepted(target):
    accepted(LITERALS, target)


MODES = """
let residue a b = a *. a -. b
let%kernel strict (x : float32 vector) (out : float32 vector) =
  out.(0) <- x.(0) *. x.(0) -. x.(1);
  out.(1) <- residue x.(0) x.(1)
[@@fp strict] [@@block 1] [@@grid 1]
let%kernel unordered (x : float32 vector) (out : float32 vector) =
  let%shared (s : float32) = 1 in
  let a = x.(2) and b = x.(3) in
  out.(0) <- (a +. b) -. a;
  out.(1) <- (if (a +. b) -. a > 0.5 then 1.0 else 0.0);
  s.(0) <- (a +. b) -. a;
  out.(2) <- s.(0);
  while (a +. b) -. a > out.(3) do out.(3) <- 9.0 done;
  out.(4) <- x.(int_of_float ((a +. b) -. a)) -. x.(0);
  ignore (Atomic.add out 5 ((a +. b) -. a));
  out.(6) <- residue b b
[@@block 1] [@@grid 1]
"""


def test_nothing_is_reassociated_and_strict_does_not_fuse(executor):
    program, x = executor.load(MODES), np.array([4097, 16785408, 16777216, 1], np.float32)
    for kernel, count in ((program.strict, 2), (program.unordered, 7)):
        out = np.zeros(count, np.float32)
        kernel(x, out)
        assert out.tolist() == [0] * count


def test_every_float_operation_is_marked_in_spirv():
    """Lavapipe happens to keep some orders that NVIDIA's compiler changes, so values alone cannot show this."""
    require("shaderc", "spirv-dis")
    text = """type p = { x : float32; y : float32 }
    let pair a = { x = a; y = a }
    let positive a = if a > 0.0 then Some a else None
    let%kernel k (v : float32 vector) (ps : p vector) (out : float32 vector) =
      let a = v.(0) and b = v.(1) in
      out.(0) <- v.(int_of_float ((a +. b) -. a));
      out.(1) <- (if a > b then ps.(int_of_float ((b +. a) -. b)).y else 0.0);
      out.(2) <- (pair ((a +. b) -. b)).x;
      if a > 0.0 && v.(if a -. b > 0.0 then 1 else 0) > 0.0 then out.(3) <- 1.0;
      out.(4) <- (match positive ((a +. a) -. b) with Some c -> c | None -> 0.0)"""
    (file,) = files_of(text, "vulkan")
    listing = subprocess.run(["spirv-dis", "-"], input=compilers.to_spirv(file), capture_output=True, check=True).stdout
    operations = re.findall(rb"(%\w+) = OpF(?:Add|Sub|Mul)", listing)
    assert len(operations) == 9
    assert set(operations) <= set(re.findall(rb"OpDecorate (%\w+) NoContraction", listing))


def test_nested_products_are_not_regrouped(executor):
    text = """let%kernel k (v : float32 vector) (out : float32 vector) =
      let n = v.(0) and high = v.(1) and small = v.(2) in
      out.(0) <- n *. high +. (small *. small -. n *. high);
      let r = ref (small -. n *. high) in
      r := !r +. n *. high;
      out.(1) <- !r
    [@@block 1] [@@grid 1]"""
    out = np.ones(2, np.float32)
    executor.load(text).k(np.array([1024, 1024, 0.01], np.float32), out)
    assert out.tolist() == [0, 0]


def test_each_kernel_and_function_has_its_own_mode():
    require("nvrtc")
    strict, unordered = re.split(r"\.entry ", compilers.to_ptx(*files_of(MODES, "cuda")))[1:]
    assert "mul.rn.f32" in strict
    assert "mul.rn.f32" not in unordered
    (opencl,), (metal,) = (accepted(MODES, target) for target in ("opencl", "metal"))
    assert re.findall(r"FP_CONTRACT \w+|void \w+", opencl.text) == [
        *("FP_CONTRACT OFF", "void strict", "FP_CONTRACT ON", "void unordered")
    ]
    assert re.findall(r"contract\((\w+)\)", metal.text) == ["off", "fast"]
    assert ["fma(" in file.text for file in accepted(MODES, "vulkan")] == [False, True]


def test_arithmetic_beside_an_intrinsic_is_as_wide_as_its_declared_type(executor):
    text = """let%sarek_intrinsic (three : uint64 -> uint64) =
      { cuda = "((int)%s * 0 + 3)"; opencl = "((int)%s * 0 + 3)"; metal = "((int)%s * 0 + 3)"; default = (fun _ -> 3U) }
    [@@pure]
    let%kernel k (v : uint64 vector) (w : uint32 vector) = v.(0) <- three v.(0) * Uint64.of_uint32 w.(0)"""
    v = np.zeros(1, np.uint64)
    executor.load(text).k(v, np.array([2**32 - 1], np.uint32), grid=1, block=1)
    assert v[0] == 3 * (2**32 - 1)


@pytest.mark.parametrize(("target", "code"), [("cuda", "n % 8 == 0"), ("vulkan", "(n & 7) == 0")])
def test_a_test_for_a_multiple_needs_no_support_function(target, code):
    assert code in text_of("let%kernel k (v : int32 vector) (n : int32) = if n mod 8 = 0 then v.(0) <- 1", target)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Int64.of_uint32 (unsigned x)", 2**32 - 100_000),
        ("Int64.of_uint32 (unsigned x lsr 1u)", 2**31 - 50_000),
        ("Int64.of_uint32 (unsigned x / unsigned (x + 7))", 0),
        ("Int64.of_uint8 (narrow x)", -100_000 % 256),
        ("wide x * wide x", 10**10),
        ("wide x lsl 33L", -100_000 << 33),
    ],
)
def test_an_intrinsic_has_its_declared_type_although_its_implementation_gives_an_int(executor, formula, expected):
    gives_an_int = "; ".join(f'{target} = "(%s + 0)"' for target in ("cuda", "opencl", "vulkan", "metal"))
    text = f"""
    let%sarek_intrinsic (unsigned : int32 -> uint32) = {{ {gives_an_int}; default = Uint32.of_int32 }} [@@pure]
    let%sarek_intrinsic (narrow : int32 -> uint8) = {{ {gives_an_int}; default = Uint8.of_int32 }} [@@pure]
    let%sarek_intrinsic (wide : int32 -> int64) = {{ {gives_an_int}; default = Int64.of_int32 }} [@@pure]
    let%kernel k (v : int64 vector) (x : int32) = v.(0) <- {formula}"""
    v = np.zeros(1, np.int64)
    executor.load(text).k(v, -100_000, grid=1, block=1)
    assert v[0] == expected


def on_every_target(implementation):
    return "; ".join(f'{target} = "{implementation}"' for target in ("cuda", "opencl", "vulkan", "metal"))


@pytest.mark.parametrize("type_", ["int32", "float32"])
@pytest.mark.parametrize(
    "implementation",
    [
        *("%s + %s;", r"%s + %s;\t", r"%s + %s; // The\n// sum.", "%s + %s; /* a */;", "%s, %s + 3"),
        *("%s + %s // The sum.", "%s + %s /* a; // b */"),
    ],
)
def test_an_intrinsic_may_end_in_a_semicolon_or_have_a_comma(executor, implementation, type_):
    fields = on_every_target(implementation)
    text = f"""let%sarek_intrinsic (f : {type_} -> {type_} -> {type_}) =
      {{ {fields}; default = (fun a b -> a + b) }} [@@pure]
    let%kernel k (v : {type_} vector) = v.(0) <- f v.(0) v.(2); v.(1) <- v.(2) * f v.(1) v.(3)"""
    v = np.array([3, 3, 5, 4], type_)
    executor.load(text).k(v, grid=1, block=1)
    assert v.tolist() == [8, 35, 5, 4]


@pytest.mark.parametrize("implementation", ["8 /* %s */", "8 /* %s */;"])
def test_an_intrinsic_may_ignore_an_argument_in_a_comment(executor, implementation):
    fields = on_every_target(implementation)
    text = f"""let%sarek_intrinsic (f : int32 -> int32) = {{ {fields}; default = (fun _ -> 8) }} [@@pure]
    let%kernel k (v : int32 vector) = v.(0) <- f v.(0)"""
    v = np.zeros(1, np.int32)
    executor.load(text).k(v, grid=1, block=1)
    assert v[0] == 8


@pytest.mark.parametrize("type_", ["int32", "float32"])
def test_a_constant_intrinsic_may_have_a_comma(executor, type_):
    fields = on_every_target("1, 8")
    eight = "8.0" if type_ == "float32" else "8"
    text = f"""let%sarek_intrinsic (f : {type_}) = {{ {fields}; default = {eight} }} [@@pure]
    let%kernel k (v : {type_} vector) = v.(0) <- f"""
    v = np.zeros(1, type_)
    executor.load(text).k(v, grid=1, block=1)
    assert v[0] == 8


def test_cudas_fast_exponentials_are_one_instruction_each():
    text = "let%kernel k (v : float32 vector) = v.(0) <- exp v.(1) +. exp2 v.(2) [@@fp fast]"
    (file,) = accepted(text, "cuda")
    assert re.findall(r"ex2\S+|setp", compilers.to_ptx(file)) == ["ex2.approx.ftz.f32"] * 2
