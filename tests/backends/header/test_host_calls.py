"""The host may call every built-in function of numbers, and the header, the runtime and the manual agree on them."""

import re
import struct

import numpy as np
import pytest

from sarekc import driver
from sarekc.host import evaluation
from sarekc.ir.host_language import C_LIBRARY_CALLS, HOST_CALLS
from sarekc.ir.types import FLOATS, INTEGERS
from sarekc.registry.entry import Overloads
from sarekc.registry.registry import Registry
from tests.backends.header.test_header import CXX, HERE, C, analyse, build_and_run, run

SANITISED = ["-O2", "-fsanitize=undefined", "-fno-sanitize-recover=all", "-lm"]
FLOAT_CALLS = {**C_LIBRARY_CALLS, "rsqrt": 1, "fma": 3, "abs": 1, "clamp": 3, "min": 2, "max": 2}
OPERANDS = [
    (0.5, 3.0, -1.5, 7, -2),
    (-2.5, 0.75, 1e-3, -(2**63), -1),
    (1e30, -7.0, np.inf, 2**63 - 1, 2**62 + 12345),
    (np.nan, 2.0, 0.0, -1, -(2**31) - 3),
    (0.0, -1.0, 4.0, 0, 5),
]


def formulas():
    """Each with the type of its result. Floats become doubles, and integers int64, which loses nothing."""
    for type_ in FLOATS:
        x, y, z = (f"({name} : {type_})" if type_.bits == 64 else f"(Float64.to_float32 {name})" for name in "xyz")
        for name, arity in FLOAT_CALLS.items():
            call = " ".join([name, *(x, y, z)[:arity]])
            yield "float64", call if type_.bits == 64 else f"Float64.of_float32 ({call})"
        yield from (("int64", f"if {name} {z} || {name} {x} then 1L else 0L") for name in ("is_nan", "is_finite"))
    for type_ in INTEGERS:
        module = str(type_).capitalize()
        a, b = (f"({module}.of_int64 {name})" if module != "Int64" else name for name in "ab")
        yield from (("int64", f"Int64.of_int ({name} {a})") for name in ("popcount", "clz", "ctz"))
        yield "int64", f"mul_hi {a} {b}" if module == "Int64" else f"{module}.to_int64 (mul_hi {a} {b})"
    yield "int64", "Int64.of_int (spoc_powint (Int64.to_int a) (Int64.to_int b))"


def pipeline_of(calls):
    text = "let%kernel take_float64 (value : float64) = ()\nlet%kernel take_int64 (value : int64) = ()\n"
    text += "let%pipeline p (x : float64) (y : float64) (z : float64) (a : int64) (b : int64) =\n"
    return analyse(text + ";\n".join(f"take_{type_} ({formula})" for type_, formula in calls), fuse=False)


def printed_by(analysed, lines, folder):
    (folder / "p.h").write_text(driver.header(analysed))
    body = "\n".join(["p_args args; p_plan plan;", *lines])
    (folder / "main.c").write_text(f'#include "check.h"\n#include "p.h"\nint main(void) {{\n{body}\nreturn 0; }}\n')
    run(*CXX, f"-I{HERE}", "-fsyntax-only", "main.c", cwd=folder)
    return build_and_run(C, "main.c", folder, *SANITISED).split()


def in_c(number):
    if isinstance(number, int):
        return f"(int64_t){number % 2**64}ull"
    return repr(float(number)).replace("inf", "INFINITY").replace("nan", "NAN")


def test_the_header_computes_every_call_as_the_runtime_does(tmp_path):
    calls = list(formulas())
    analysed = pipeline_of(calls)
    (pipeline,) = analysed.program.pipelines
    lines = ["for (int round = 0; round < 5; round++) {"]
    lines += [f"if (round == {n}) args = p_pack({', '.join(map(in_c, each))});" for n, each in enumerate(OPERANDS)]
    lines.append("CHECK(p_make_plan(&args, 32, &plan));")
    for index, (type_, _) in enumerate(calls):
        shown = '"%a\\n", ' if type_ == "float64" else '"%lld\\n", (long long)'
        lines.append(f"printf({shown}plan.args_{index}.value);")
    printed = iter(printed_by(analysed, [*lines, "}"], tmp_path))
    for operands in OPERANDS:
        values = dict(zip(pipeline.parameters, operands, strict=True))
        for (type_, formula), launch in zip(calls, pipeline.launches, strict=True):
            expected = evaluation.evaluate(launch.arguments[0], values, (1, 1, 1), 32)
            if type_ == "int64":
                assert int(next(printed)) == expected, (formula, operands)
            else:
                # Python has its own `hypot`, and the compiler may fold a call with its own library.
                close = pytest.approx(expected, rel=3e-16, abs=0, nan_ok=True)
                assert float.fromhex(next(printed)) == close, (formula, operands)


def test_the_manifest_and_the_manual_name_the_same_calls():
    def calls(node):
        yield from [node["name"]] if node["op"] == "call" else []
        for argument in node.get("args", ()):
            yield from calls(argument)

    (pipeline,) = driver.manifest(pipeline_of(formulas()))["pipelines"]
    in_manifest = {name for launch in pipeline["launches"] for name in calls(launch["args"][0]["value"])}
    manual = (HERE.parents[2] / "docs" / "embedding.md").read_text()
    _, *rows = re.findall(r"(?m)^\| `(.*?)` \|", manual.split("#### Calls")[1].split("\n#")[0])
    assert in_manifest == set(" ".join(rows).split()) == HOST_CALLS


def test_a_host_may_call_every_built_in_function():
    meanings = (entry.meaning for entry in Registry().entries())
    assert {meaning.name for meaning in meanings if isinstance(meaning, Overloads)} == HOST_CALLS


def bfloat16_bits(values):
    bits = values.view(np.uint32).astype(np.uint64)
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def test_the_header_converts_sixteen_bit_floats(tmp_path):
    text = """type both = { h : float16; b : bfloat16; wide_h : float32; wide_b : float32 }
let%kernel take (value : both) = ()
let%pipeline p (f : float32) =
  let h = Float16.of_float32 f and b = Bfloat16.of_float32 f in
  take { h; b; wide_h = Float16.to_float32 h; wide_b = Bfloat16.to_float32 b }"""
    edges = [0.0, 0.1, 2049.0, 2051.0, 65519.0, 65520.0, 2.0**-24, 2.0**-25, 3 * 2.0**-25, 2.0**-14 - 2.0**-26, 257.0]
    values = np.array([*edges, 259.0, 1e-40, 2.0**-126, 3.4e38, np.inf], np.float32)
    values = np.concatenate([values, -values])
    lines = [
        f"args = p_pack((float){in_c(value)}); CHECK(p_make_plan(&args, 32, &plan));"
        'printf("%d %d %a %a\\n", plan.args_0.value.h, plan.args_0.value.b,'
        "(double)plan.args_0.value.wide_h, (double)plan.args_0.value.wide_b);"
        for value in values
    ]
    printed = printed_by(analyse(text), lines, tmp_path)
    with np.errstate(over="ignore"):
        halves, brains = values.astype(np.float16), bfloat16_bits(values).tolist()
    assert list(map(int, printed[0::4])) == halves.view(np.uint16).tolist()
    assert list(map(int, printed[1::4])) == brains
    assert list(map(float.fromhex, printed[2::4])) == halves.tolist()
    assert list(map(float.fromhex, printed[3::4])) == [struct.unpack("<f", struct.pack("<xxH", b))[0] for b in brains]


@pytest.mark.parametrize("fuse", [True, False])
def test_a_plan_refuses_a_negative_length_or_grid_that_fusion_removed(tmp_path, fuse):
    text = """let%kernel inc (a : int32 vector) (b : int32 vector) = b.(global_idx_x) <- a.(global_idx_x) + 1
let%kernel mark (c : int32 vector) (n : int32) = c.(block_idx_x) <- 1 [@@grid n]
let%pipeline p (a : int32 vector) (b : int32 vector) (c : int32 vector) (n : int32) (m : int32) =
  let t = Vector.create Int32 n in inc a t; inc t b; mark c m"""
    analysed = analyse(text, fuse=fuse)
    sizes = [(2, 1), (0, 0), (-1, 1), (2, -1)]
    lines = [f'args = p_pack(2, 2, 2, {n}, {m}); printf("%d ", p_make_plan(&args, 32, &plan));' for n, m in sizes]
    assert printed_by(analysed, lines, tmp_path) == ["1", "1", "0", "0"]
    checks = driver.manifest(analysed)["pipelines"][0]["checks"]
    described = [(check["kind"], check["name"], check["size"]["name"]) for check in checks]
    assert described == [("length", "t", "n"), ("grid", "mark", "m")] * fuse
