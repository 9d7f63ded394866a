"""The JavaScript module of examples/projects/web launches what the manifest describes, in a browser."""

import json
import math
import re
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc.cli.main import main
from sarekc.ir import arithmetic
from sarekc.ir.host_language import C_LIBRARY_CALLS, HOST_CALLS
from sarekc.ir.operators import COMPARISONS, SHORT_CIRCUITS, BinaryOp, UnaryOp
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.registry import floats, integers
from tests.backends.header.test_steps import LOGS
from tests.docs.pages import blocks
from tests.programs.test_programs import PROGRAMS, check
from tests.runtime.test_formulas import edges
from tests.support.executors import executor_names
from tests.web.program import RefusedError

TESTS = Path(__file__).parents[1]
MIXED = Path(__file__).with_name("mixed.sarek")
STEPS = TESTS / "backends" / "header" / "steps.sarek"
FEW_PROGRAMS = ["heat_steps", "cg_solve", "q4_matvec"]


@pytest.fixture(scope="module")
def mixed(built):
    return built(MIXED, "-O")


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load(MIXED, device="interp")


def samples(type_):
    if not type_.is_float:
        return sorted({*edges(type_), *(arithmetic.wrap(n, type_) for n in (33, 2**24 + 1, 2**60 + 2**36 + 1))})
    more = (1.0, -1.0, 2.5, -0.5, 0.49999999999999994, 65520.0, 6e-8, 2.0**31, 5e-324, -math.inf)
    return [*edges(type_), *(arithmetic.round_float(x, type_) for x in more)]


def operations():
    """Gives each operation with the types of its operands and its result, and Python's function for it."""
    numbers, storage = [*INTEGERS, *FLOATS], [Scalar.INT8, Scalar.UINT16, Scalar.FLOAT16, Scalar.BFLOAT16]
    for type_, op in product(numbers, set(BinaryOp) - set(SHORT_CIRCUITS)):
        if type_.is_integer or op in COMPARISONS or op.value in "+-*/":
            result = Scalar.BOOL if op in COMPARISONS else type_
            yield {"op": op.value}, [type_] * 2, result, partial(arithmetic.binary, op, type_=type_)
    for type_ in numbers:
        yield {"op": "neg"}, [type_], type_, partial(arithmetic.unary, UnaryOp.NEGATE, type_=type_)
    for type_ in INTEGERS:
        yield {"op": "lnot"}, [type_], type_, partial(arithmetic.unary, UnaryOp.BIT_NOT, type_=type_)
    for source, result in product([*numbers, *storage], repeat=2):
        yield {"op": "convert"}, [source], result, partial(arithmetic.convert, type_=result)
    entries = {entry.name: entry for entry in (*floats.entries(), *integers.entries(), *integers.number_entries())}
    entries["powint"] = integers.power_entry("powint")
    for name in sorted(HOST_CALLS):
        *operands, result = entries[name].signature.split(" -> ")
        for type_ in {"'float": FLOATS, "'int": INTEGERS, "'number": numbers, "int32": [Scalar.INT32]}[operands[0]]:
            evaluate = entries[name].meaning.at(type_).evaluate
            yield (
                {"op": "call", "name": name},
                [type_] * len(operands),
                Scalar(result) if "'" not in result else type_,
                evaluate,
            )


def test_every_operation_has_sarek_s_arithmetic(tab):
    cases, requests = [], []
    for operation, types, result, evaluate in operations():
        arguments = [{"op": "param", "type": str(each), "name": str(index)} for index, each in enumerate(types)]
        rows = list(product(*map(samples, types)))[:: 7 if len(types) == 3 else 1]
        bits = [[str(arithmetic.to_bits(x, types[0])) for x in row] for row in rows]
        requests.append([operation | {"type": str(result), "args": arguments}, bits])
        cases.append((operation.get("name", operation["op"]), result, evaluate, rows))
    answers = json.loads(tab.evaluate("(text) => harness.calculate(text)", json.dumps(requests)))
    wrong = []
    for (name, result, evaluate, rows), found in zip(cases, answers, strict=True):
        is_inexact = name in {*C_LIBRARY_CALLS, "rsqrt"} - {
            "floor",
            "ceil",
            "round",
            "trunc",
            "fabs",
            "copysign",
            "fmod",
        }
        for row, bits in zip(rows, found, strict=True):
            value = bits and arithmetic.from_bits(int(bits), result)
            try:
                expected = evaluate(*row)
            except ZeroDivisionError:
                expected = None
            tolerance = 2e-7 if result is Scalar.FLOAT32 else 1e-15
            if repr(value) != repr(expected) and not (
                is_inexact and expected and math.isclose(value, expected, rel_tol=tolerance)
            ):
                wrong.append((name, str(result), row, value, expected))
    assert wrong[:20] == []


@pytest.mark.parametrize("name", [path.stem for path in PROGRAMS] if "chromium" in executor_names() else FEW_PROGRAMS)
def test_programs_give_numpy_s_results(built, name):
    path = TESTS / "programs" / f"{name}.sarek"
    check(built(path), path)


def test_loops_and_branches_make_their_launches_in_order_or_none(built):
    program = built(STEPS)
    for (name, *arguments), expected in LOGS.items():
        log = np.zeros(200, np.int64)
        if expected is None:
            with pytest.raises(RefusedError, match="divides by zero"):
                program[name](log, *arguments)
        else:
            program[name](log, *arguments)
        assert log[1 : log[0] + 1].tolist() == (expected or []), (name, arguments)


@pytest.mark.parametrize(
    ("name", "shapes", "n"),
    [
        ("temporaries", [(256,)], 3),
        ("temporaries", [(0,)], 2),
        ("windows", [(5, 12), (5, 8)], 5),
        ("repeats", [(3, 4), (3, 4)], 1100),
        ("prefixes", [(9, 20), (9, 6)], None),
        ("widening", [(6,)], 5),
    ],
)
def test_temporaries_views_and_tiles_agree_with_the_interpreter(built, name, shapes, n):
    found = [np.random.default_rng(1).integers(0, 9, shape, np.int32) for shape in shapes]
    expected, rest = [each.copy() for each in found], [n] * (n is not None)
    built(STEPS)[name](*found, *rest)
    sarekc.load(STEPS, device="interp")[name](*expected, *rest)
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def test_a_condition_that_breaks_in_a_late_round_refuses_the_whole_call(built):
    x, y = np.ones((2, 20), np.int32), np.zeros((2, 4), np.int32)
    with pytest.raises(RefusedError, match=r"`add` requires `.*k <> 7`"):
        built(STEPS)["windows"](x, y, 9)
    assert not y.any()


def test_a_scan_and_a_sort_of_records(mixed):
    keys = np.random.default_rng(2).integers(-50, 50, 12_000, np.int32)
    items = np.zeros(keys.size, np.dtype([("key", "i4"), ("tag", "u2")], align=True))
    items["key"], items["tag"], sums = keys, range(keys.size), np.zeros(keys.size, np.int32)
    mixed["ranked"](items, sums)
    assert items["tag"].tolist() == np.argsort(keys, kind="stable").tolist()
    assert sums.tolist() == np.cumsum(np.sort(keys)).tolist()


@pytest.mark.parametrize("shape", ["Dot", {"Circle": 2.6}, {"Box": [2**40, -3]}])
def test_the_host_computes_with_records_and_variants(mixed, interpreted, shape):
    found, expected = np.zeros((2, 3), np.int64)
    settings = {"on": True, "small": -3, "half": 0.1}
    mixed["measured"](found, shape, settings)
    interpreted.measured(expected, shape, settings)
    assert found.tolist() == expected.tolist()


def test_elements_are_javascript_values(mixed):
    found = mixed.script("""
        const shapes = program.vector("shape", ["Dot", { Circle: 1.5 }, { Box: [2n ** 40n, 7] }]);
        const halves = program.vector("float16", [0.1, -2, 65504]);
        const flags = program.vector("bool", 3);
        program.run("grow", { shapes, halves, flags });
        const results = await Promise.all([shapes.read(), halves.read(), flags.read()]);
        return JSON.stringify(results, (_, value) => (typeof value === "bigint" ? `${value}n` : value));""")
    shapes = [{"Circle": 1}, {"Circle": 3}, {"Box": [f"{2**41}n", 8]}]
    assert json.loads(found) == [shapes, [float(np.float16(0.1)) / 2, -1, 32752], [True, False, True]]


def test_a_parameter_may_have_a_name_that_every_object_inherits(built, tmp_path):
    (path := tmp_path / "inherited.sarek").write_text(
        "let%kernel k (v : int32 vector) (constructor : int32) (toString : int32) = v.(0) <- constructor - toString"
    )
    built(path)["k"](v := np.zeros(1, np.int32), 5, 3, block=1)
    assert v.tolist() == [2]


def test_a_kernel_may_have_no_bindings(mixed):
    assert mixed["nothing"]() == ["nothing"]


def test_a_fast_entry_is_taken_only_where_it_applies(mixed):
    x = np.arange(5000, dtype=np.float32)
    for shapes, entry in [({}, "twice_widened"), ({"block": 7}, "twice"), ({"grid": 20}, "twice")]:
        y = np.zeros_like(x)
        assert mixed["twice"](x, y, **shapes) == [entry]
        assert y.tolist() == (2 * x).tolist()


@pytest.mark.parametrize(("subgroups", "lanes"), [(True, 4), (False, 32)])
def test_warps_are_subgroups_or_emulated(built, subgroups, lanes):
    program = built(MIXED, "-O", subgroups=subgroups)
    for name, width, block in [("warp_sums", lanes, None), ("warp_sums", lanes, (2, 32)), ("wide_sums", 16, None)]:
        v = np.arange(64, dtype=np.int32)
        program[name](v, grid=1, block=block)
        assert v.tolist() == np.arange(64).reshape(-1, width).sum(1).repeat(width).tolist()


def test_a_kernel_that_needs_subgroups_is_refused_without_them(built):
    path = TESTS / "programs" / "q4_matvec.sarek"
    with pytest.raises(RefusedError, match="needs subgroups"):
        check(built(path, subgroups=False), path)


REFUSALS = {
    'run("absent", {})': "there is no `absent`; there are note, grow",
    'run("twice", { x })': "`y` of `twice` is missing",
    'run("twice", [x, y])': "`twice` takes its arguments by name, as in { x, y }, not [a vector of 64 float32, a",
    'run("twice", { x, y: ints })': "`y` of `twice` takes a value of the type float32 vector, not a vector of 64 int32",
    'run("twice", { x, y: new Float32Array(3) })': "from `program.vector`, not a JavaScript Float32Array",
    'run("twice", { x, y: program.tensor("float32", [2, 3]) })': "float32 vector, not a tensor of 2 x 3 float32",
    'run("twice", { x, y: (y.destroy(), y) })': "`y` of `twice` has been destroyed",
    'run("twice", { x, y, z: 1 })': "has no parameter `z`",
    'run("twice", { x, y: x })': "shares memory with `x`",
    'run("twice", { x, y }, { block: 0 })': "at least one thread",
    'run("twice", { x, y }, { block: 512 })': "needs a maxComputeInvocationsPerWorkgroup of 512",
    'run("twice", { x, y }, { grid: 70000 })': "needs 70000 blocks, but the device allows 65535",
    'run("twice", { x, y }, { grid: -1 })': "-1 is not a grid",
    'run("warp_sums", { v: ints }, { block: 6 })': "needs whole warps of 4 lanes",
    'run("wide_sums", { v: ints }, { block: 32 })': "compiled for 64 x 1 x 1",
    'run("sized", { v: ints, n: -2 })': "the length of `t` would be -2",
    'run("sized", { v: ints, n: 2 ** 31 })': "takes a value of int32, not 2147483648",
    'run("sized", { v: ints, n: 2 ** 30 })': "is too long",
    'run("sized", { v: ints, n: 1.5 })': "takes a value of int32, not 1.5",
    'run("sized", { v: ints, n: 13 })': "`sized` requires `n <> 13`, which does not hold when `sized` has n = 13",
    'run("sized", { v: ints, n: "3" })': '`n` of `sized` takes a value of int32, not "3"',
    'run("sized", { v: program.vector("int32", 1), n: 1 })': "when `sized` has Vector.length v = 1",
    'vector("shape", ["Square"])': "takes one of Dot, Circle, Box",
    'vector("item", [{ key: 1 }])': "element 0 takes an object with key, tag, not { key }",
    'vector("quad", 1)': 'has no type "quad"; it has ',
    'vector("int32")': "elements are an array, a typed array or an ArrayBuffer",
    'vector("int32", -1)': "[-1] is not a valid shape",
    'vector("int32", [1, , 3])': "element 1 takes a value of int32, not undefined",
    'vector("int32", new ArrayBuffer(6))': "cannot be filled from 6 bytes",
    'tensor("int32", 4)': "4 is not a valid shape",
    'tensor("int32", [65536, 65536])': "[65536, 65536] is not a valid shape",
    'tensor("int32", [2, 2], [1, 2, 3])': "a tensor of 2 x 2 int32 cannot be filled from 3 elements",
    'tensor("int32", [2, 2]).narrow(1, 1, 2)': "has no 2 from 1 along axis 1",
}


@pytest.mark.parametrize("call", REFUSALS)
def test_a_bad_call_is_refused_in_plain_words(mixed, call):
    said = mixed.script(f"""
        const [x, y, ints] = ["float32", "float32", "int32"].map((type) => program.vector(type, 64));
        try {{ await program.{call}; }} catch (problem) {{ return `${{problem}}`; }}""")
    assert re.match(f"LaunchError: .*{re.escape(REFUSALS[call])}", said)


def test_programs_share_a_vector_only_on_one_device_and_with_one_layout(mixed, built, tmp_path):
    (path := tmp_path / "other.sarek").write_text(
        "type item = { key : float32; tag : uint16 }\n"
        "let%kernel k (items : item vector) (v : float32 vector) = v.(global_idx_x) <- items.(global_idx_x).key"
    )
    said = mixed.script(f"""
        const other = await harness.sarek.load("{built(path).url}");
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        const elsewhere = await harness.sarek.load(url, {{ device }});
        const v = program.vector("float32", 1);
        const outcome = (items) => other.run("k", {{ items, v }}).then(() => v.read()).then(String, (e) => e.message);
        const vectors = [other, program, elsewhere].map((each) => each.vector("item", [{{ key: 5, tag: 0 }}]));
        return Promise.all(vectors.map(outcome));""")
    refusals = ["is from a program with another type `item`", "is on another device"]
    assert said == ["5", *(f"`items` of `k` {each}" for each in refusals)]


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        ({"version": 3}, "a manifest of version 3 is too new"),
        ({"version": 1, "kernels": [{"targets": {"cuda": {}}}]}, "build one with `--target wgsl"),
        ({}, "this is not a manifest for WGSL"),
    ],
)
def test_another_manifest_is_refused(tab, manifest, complaint):
    script = "(manifest) => { try { new harness.sarek.Program(null, manifest); } catch (e) { return e.message; } }"
    assert complaint in tab.evaluate(script, manifest)


def test_the_manual_s_example_prints_what_it_shows(tab, site, tmp_path):
    examples = blocks((TESTS.parent / "docs" / "web.md").read_text())
    source, script = (next(each for each in examples if each.language == name) for name in ("ocaml", "js"))
    (path := tmp_path / source.file_name).write_text(source.text)
    assert main(["build", str(path), "-t", "wgsl", "--emit", "source,manifest", "--out-dir", f"{site.root}/build"]) == 0
    with tab.expect_console_message() as printed:
        tab.add_script_tag(content=script.text, type="module")
    assert script.text.endswith(f"// {printed.value.text}\n")
