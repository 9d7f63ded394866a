"""Traps whose answer is a refusal, a limit, or something about the generated code."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc import driver
from sarekc.runtime.compilers import to_ptx, to_spirv
from tests.cases.expectations import whole_text
from tests.lower.lowering import analysed
from tests.support.capabilities import skip_without_buffers
from tests.support.tools import require

HERE = Path(__file__).parent
OP_SREM, OP_SMOD, OP_UMOD = 138, 139, 137
ADD = """let%kernel add (a : int32 vector) (b : int32 vector) (c : int32 vector) =
  c.(global_idx_x) <- a.(global_idx_x) + b.(global_idx_x)
"""


def kernel(body, helpers=""):
    return f"{helpers}\nlet%kernel k (v : int32 vector) = {body}"


def code_of(text, target, **options):
    [code] = sarekc.compile_source(text, target, **options).files.values()
    return code


def refusal(text, target="all"):
    with pytest.raises(sarekc.CompileError) as failure:
        sarekc.compile_source(text, target)
    [code] = {diagnostic.code for diagnostic in failure.value.diagnostics}
    return code, failure.value.diagnostics[0]


def opcodes(spirv):
    words, at = struct.unpack(f"<{len(spirv) // 4}I", spirv), 5
    while at < len(words):
        yield words[at] & 0xFFFF
        at += words[at] >> 16


def test_spirv_has_no_signed_remainder():
    require("shaderc")
    known_positive = (
        "let%kernel known (v : int32 vector) = v.(0) <- thread_idx_x mod 3 + (v.(1) land 7) mod block_dim_x"
    )
    program = analysed(f"{whole_text(HERE / 'integers.sarek')}\n{known_positive}")
    found = {code for file in driver.generate(program, "vulkan") for code in opcodes(to_spirv(file))}
    assert found & {OP_SREM, OP_SMOD, OP_UMOD} == {OP_UMOD}


def test_strict_cuda_is_not_fused_by_the_real_compiler():
    require("nvrtc")
    text = "let%kernel k (v : float32 vector) = v.(0) <- v.(1) *. v.(2) -. v.(3) *. 0.1 [@@fp strict]"
    [file] = driver.generate(analysed(text), "cuda")
    ptx = to_ptx(file, "sm_80")
    assert set(re.findall(r"\b(?:fma|mul|sub|add|cvt)[.\w]*\.f(?:32|64)", ptx)) == {"mul.rn.f32", "sub.rn.f32"}


def test_metal_turns_fast_maths_off():
    code = code_of("let%kernel k (v : float32 vector) = v.(0) <- sin v.(0) *. v.(1) +. v.(2)", "metal", fp="strict")
    assert "#pragma METAL fp math_mode(safe)" in code
    assert "#pragma METAL fp contract(off)" in code
    assert "precise::sin" in code


def test_the_manifest_says_that_vulkan_may_not_fuse():
    manifest = driver.manifest(analysed("let%kernel k (v : float32 vector) = v.(0) <- fma v.(0) v.(1) v.(2)"))
    targets = manifest["kernels"][0]["targets"]
    assert [name for name, target in targets.items() if re.search(r"\bfma\b", json.dumps(target))] == ["vulkan"]


def test_a_constant_zero_divisor_is_refused():
    assert refusal(kernel("v.(0) <- v.(0) / 0"))[0] == "division-by-zero"


def test_a_constant_shift_out_of_range_is_a_warning():
    assert [found.code for found in analysed(kernel("v.(0) <- v.(0) lsl 33")).warnings] == ["shift-count"]


@pytest.mark.parametrize(
    ("body", "code"),
    [("v.(0) <- 1 / v.(0)", "division-by-zero"), ("let%shared (s : int32) = 2 in v.(0) <- s.(0)", "unwritten-read")],
)
def test_the_interpreter_stops_at_a_fault(body, code):
    with pytest.raises(sarekc.Fault) as fault:
        sarekc.load_source(kernel(body)).k(np.zeros(1, np.int32), block=1)
    assert fault.value.diagnostic.code == code


@pytest.mark.parametrize(
    "text",
    [
        kernel("v.(0) <- int_of_float64 (float64_of_int v.(0) *. 0.5G)"),
        kernel("v.(0) <- int_of_float64 (exp (sqrt (float64_of_int v.(0))))"),
        "type r = { n : int32; unused : float64 }\nlet%kernel k (v : r vector) = v.(0).n <- 1",
        "let%kernel k (v : int32 vector) (x : float64) = v.(0) <- 1",
    ],
)
def test_metal_refuses_float64_and_the_others_list_it(text):
    assert "float64" in refusal(text, "metal")[1].message
    targets = driver.manifest(analysed(text))["kernels"][0]["targets"]
    assert all("float64" in targets[name]["features"] for name in ("opencl", "vulkan"))


def test_other_recursion_is_refused_at_the_call():
    code, diagnostic = refusal(kernel("v.(0) <- f v.(0)", "let rec f n = if n = 0 then 0 else 1 + f (n - 1)"))
    assert (code, diagnostic.span.text) == ("recursion", "f (n - 1)")


def test_a_match_must_be_exhaustive():
    assert refusal(kernel("match Some v.(0) with Some x -> v.(0) <- x"))[0] == "missing-case"


@pytest.mark.parametrize(
    ("body", "helpers"),
    [
        ("if thread_idx_x > 16l then barrier ()", ""),
        ("wait (thread_idx_x > 16l)", "let wait c = if c then barrier ()"),
        ("let n = mut 0 in if thread_idx_x > 16l then n := 1; if n > 0 then barrier ()", ""),
        ("for _i = 0 to thread_idx_x do barrier () done", ""),
        (
            "let open M in if id () > 16l then wait ()",
            "module M = struct let wait = barrier let id () = thread_idx_x end",
        ),
        ("go thread_idx_x", "let rec go n = if n > 0 then (barrier (); go (n - 1))"),
    ],
)
def test_a_divergent_barrier_is_refused(body, helpers):
    assert refusal(kernel(body, helpers))[0] == "divergent-barrier"


@pytest.mark.parametrize(("target", "fence"), [("opencl", "CLK_GLOBAL_MEM_FENCE"), ("vulkan", "coherent")])
def test_a_barrier_fences_a_vector_that_is_written_and_read(target, fence):
    assert fence in code_of(kernel("v.(thread_idx_x) <- 1; barrier (); v.(256 + thread_idx_x) <- v.(0)"), target)


def test_an_atomic_that_a_target_lacks_is_refused():
    _, diagnostic = refusal("let%kernel k (v : int64 vector) = v.(1) <- Atomic.add v 0 1", "metal")
    assert diagnostic.span.text == "Atomic.add v 0 1"


def test_a_launch_past_the_last_id_is_refused(executor):
    vectors = [np.zeros(1, np.int32) for _ in range(3)]
    with pytest.raises(sarekc.LaunchError, match="cannot run on a grid"):
        executor.load(ADD).add(*vectors, grid=8388609, block=256)


def test_a_written_vector_overlaps_no_other(executor):
    program, x, y = executor.load(ADD), np.ones(4, np.int32), np.zeros(4, np.int32)
    with pytest.raises(sarekc.LaunchError, match=r"(?s)(?=.*`a`).*`c`"):
        program.add(x, y, x)
    program.add(x, x, y)
    assert y.tolist() == [2] * 4


def test_a_pipeline_cannot_pass_a_written_vector_twice():
    _, diagnostic = refusal(f"{ADD}let%pipeline p (x : int32 vector) (y : int32 vector) = add x y x")
    assert re.search(r"(?=.*`a`).*`c`", diagnostic.message)


def test_a_part_of_a_warp_is_refused(executor):
    with pytest.raises(sarekc.LaunchError, match="warp"):
        executor.load(kernel("v.(0) <- warp_shuffle 1 0")).k(np.zeros(1, np.int32), block=executor.warp_size + 1)


def test_a_long_sum_is_not_too_deep(executor):
    nested = "v.(1) - (" * 300 + "v.(1)" + ")" * 300
    program = executor.load(
        kernel(f"v.(0) <- {' + '.join(['v.(1)'] * 1000)}; v.(2) <- {' + '.join('1' * 1000)}; v.(3) <- {nested}")
    )
    v = np.ones(4, np.int32)
    program.k(v, block=1)
    assert v.tolist() == [1000, 1, 1000, 1]


VECTORS = " ".join(f"(v{at} : int32 vector)" for at in range(16))
MANY = f"""let%kernel k {VECTORS} {" ".join(f"(n{at} : int32)" for at in range(33))} =
  v0.(0) <- {" + ".join(f"v{at}.(0) * Vector.length v{at}" for at in range(1, 16))};
  v0.(1) <- {" + ".join(f"n{at} * {at}" for at in range(33))}
"""


def test_many_parameters_all_arrive(executor):
    vectors = [np.full(at + 2, at, np.int32) for at in range(16)]
    skip_without_buffers(executor, 16)
    executor.load(MANY).k(*vectors, *range(33), grid=1, block=1)
    assert vectors[0].tolist() == [sum(at * (at + 2) for at in range(16)), sum(at * at for at in range(33))]


def test_lengths_and_scalars_share_one_slot():
    assert re.findall(r"\[\[buffer\((\d+)\)\]\]", code_of(MANY, "metal")) == [str(at) for at in range(17)]


@pytest.mark.parametrize(("scalars", "is_pushed"), [(31, True), (32, False), (33, False)])
def test_a_large_argument_block_spills_to_a_buffer(scalars, is_pushed):
    parameters = " ".join(f"(n{at} : int32)" for at in range(scalars))
    code = code_of(f"let%kernel k (v : int32 vector) {parameters} = v.(0) <- n0", "vulkan")
    assert ("push_constant" in code, "binding = 1" in code) == (is_pushed, not is_pushed)
    assert "local_size_x_id = 0" in code


def test_too_many_vectors_for_metal_are_refused():
    parameters = " ".join(f"(v{at} : int32 vector)" for at in range(31))
    assert "31" in refusal(f"let%kernel k {parameters} = v0.(0) <- 1", "metal")[1].message


def test_an_unused_vector_keeps_its_binding():
    text = "let%kernel k (a : int32 vector) (b : int32 vector) (c : int32 vector) = c.(0) <- a.(0)"
    assert re.search(r"binding = 2\).*\bc\[\]", code_of(text, "vulkan"))
    assert re.search(r"\bc \[\[buffer\(2\)\]\]", code_of(text, "metal"))
    manifest = driver.manifest(analysed(text))
    assert [parameter["access"] for parameter in manifest["kernels"][0]["params"]] == ["read", "none", "write"]
