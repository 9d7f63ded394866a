"""What only a target's own passes put in a kernel: its instructions, tensor maps, and tests of alignment."""

from dataclasses import replace

import numpy as np
import pytest

from sarekc import driver
from sarekc.analysis.access import access_sets
from sarekc.analysis.kernel_facts import KernelFacts
from sarekc.backends.generate import BackendOptions, generate
from sarekc.backends.target import target_named
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Quantity, Scope
from sarekc.ir.types import Opaque, Scalar
from sarekc.passes.manager import PassManager
from sarekc.passes.simplify import simplify
from sarekc.runtime import compilers
from tests.passes.helpers import analyse
from tests.support.tools import require

# The tests put their own statements in place of the barrier.
STAGED = """
let%kernel k (m : int32 matrix) (out : int32 vector) (n : int32) =
  let%shared (stage : int32) = 16384 in
  stage.(thread_idx_x) <- n;
  barrier ();
  out.(thread_idx_x) <- stage.(thread_idx_x)
[@@block 32] [@@grid 1]
"""


@pytest.fixture(scope="module")
def kernel():
    return analyse(STAGED).simplified.kernels[0]


def with_statements(kernel, *statements):
    body = walk.expand_statements(kernel.body, lambda each: statements if isinstance(each, ir.Barrier) else (each,))
    return replace(kernel, body=body)


def fetch(kernel, **changes):
    """Copies one element of the matrix's second row to the shared array."""
    span, (matrix, _, n), (stage,) = kernel.span, kernel.parameters, kernel.shared
    indices = (build.int32(2, span), build.address(matrix, (build.int32(1, span), build.read(n, span)), span))
    settings = (("type", "int"), ("size", 4))
    plain = ir.Instruction(
        None, "memory", "copy_async", "fetch", settings, (stage, matrix), indices, (), span, (stage,)
    )
    return replace(plain, **changes)


def compiled(kernel):
    require("nvrtc")
    (file,) = generate(ir.Program((kernel,)), target_named("cuda"), BackendOptions("k"), PassManager())
    assert compilers.validate(file, "sm_90") == ""
    return file


def test_an_instruction_takes_the_addresses_of_its_places(kernel):
    file = compiled(with_statements(kernel, fetch(kernel, alignment=1024)))
    assert "sarek_fetch(&stage[2], &m[(long long)m_stride + n]);" in file.text
    ptx = compilers.to_ptx(file, "sm_90")
    assert "cp.async.ca.shared.global" in ptx
    assert ".extern .shared .align 1024" in ptx


def test_an_instruction_stays_although_nothing_reads_its_result(kernel):
    span, n = kernel.span, build.read(kernel.parameters[2], kernel.span)
    result, settings = ir.Var("ignored", Scalar.INT32, span), (("type", Scalar.INT32),)
    divide = ir.Instruction(result, "numbers", "divide", "quotient", settings, (), (), (n, n), span)
    assert "int ignored = sarek_quotient(n, n);" in compiled(with_statements(kernel, divide)).text


def test_the_stores_that_only_an_instruction_reads_stay(kernel):
    kernel = replace(kernel, body=(kernel.body[0], fetch(kernel, writes=())))
    assert [type(each) for each in simplify(kernel).body] == [ir.Store, ir.Instruction]


def test_an_instruction_that_waits_for_the_block_is_a_barrier(kernel):
    out = kernel.parameters[1]
    for scope, exchanged in (None, set()), (Scope.BLOCK, {out}):
        changed = with_statements(kernel, fetch(kernel, writes=(out,), synchronises=scope))
        assert KernelFacts(changed).exchanged == exchanged


def with_maps(kernel, count):
    variables = (ir.Var("m_map", Opaque("map", 128, ()), kernel.span) for _ in range(count))
    return replace(kernel, tensor_maps=tuple(ir.TensorMap(var, kernel.parameters[0], (8, 8), 0) for var in variables))


def test_tensor_maps_follow_the_other_arguments(kernel):
    mapped = with_maps(kernel, 2)
    file = compiled(mapped)
    assert "int n,\n    const __grid_constant__ sarek_tensor_map m_map,\n" in file.text
    ptx = compilers.to_ptx(file, "sm_90")
    assert ".param .align 64 .b8 k_param_7[128],\n\t.param .align 64 .b8 k_param_8[128]\n" in ptx
    assert access_sets(mapped)[kernel.parameters[0]] == "read"


def test_tensor_maps_count_towards_the_limit_on_parameters(kernel):
    compiled(with_maps(kernel, 31))
    with pytest.raises(CompileError, match="take 4160 bytes"):
        compiled(with_maps(kernel, 32))


def test_a_copy_that_has_tested_its_alignment_asks_nothing_of_the_host(executor, monkeypatch):
    text = """
        let%kernel k (m : int16 matrix) (out : int16 vector) (found : int32 vector) =
          let misalignment = Matrix.rows m in
          found.(0) <- misalignment;
          if misalignment = 0 then barrier ()
        [@@block 1] [@@grid 1]
    """

    def analyse_and_edit(*arguments):
        analysed = original(*arguments)
        (kernel,) = analysed.program.kernels
        (matrix, out, _), span = kernel.parameters, kernel.span
        measure, zero = build.measure(matrix, Quantity.MISALIGNMENT, 0, span), build.int32(0, span)
        start = build.address(matrix, (build.int32(1, span), build.int32(16, span)), span)
        kernel = with_statements(kernel, ir.Copy(matrix, start, out, zero, 16, span, is_tested=True))
        body = walk.rewrite_block(kernel.body, lambda each: measure if isinstance(each, ir.Measure) else each)
        analysed.program = ir.Program((replace(kernel, body=body),))
        return analysed

    original = driver.analyse
    monkeypatch.setattr(driver, "analyse", analyse_and_edit)
    k, whole = executor.load(text).k, np.arange(128, dtype=np.int16)
    for skipped in 0, 3, 8:
        m = whole[-whole.ctypes.data % 16 // 2 + skipped :][:80].reshape(2, 40)
        k(m, out := np.zeros(16, np.int16), found := np.full(1, -1, np.int32))
        # C copies element by element, so there every vector counts as aligned.
        misalignment = 0 if executor.target == "cpu" else 2 * skipped % 16
        assert found.tolist() == [misalignment]
        assert out.tolist() == ([0] * 16 if misalignment else m[1, 16:32].tolist())
