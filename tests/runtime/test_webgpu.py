"""The webgpu device, the browser that stands beside it in the tests, and `--validate` for WGSL."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from sarekc import ToolchainError
from sarekc.backends.output import Feature
from sarekc.cli.main import main
from sarekc.runtime import installing
from sarekc.runtime.compilers import browser
from sarekc.runtime.devices import known_faults, webgpu
from sarekc.runtime.errors import LaunchError, UnsupportedError
from tests.runtime.test_known_faults import LOOPS, counted, crowded, looping
from tests.support.executors import executor_named
from tests.support.tools import require, require_compiler

SOURCE = """
type wide = { a : int64; b : int64; c : int64 }

let%kernel lengths (x : wide vector) (y : wide vector) (out : uint8 vector) =
  if Vector.length x > 0 then y.(0) <- x.(0);
  out.(2) <- cast (7 + Vector.length x + Vector.length y)
[@@block 1] [@@grid 1]

let%kernel add (m : int32 matrix) (k : int32) = m.{global_idx_y, global_idx_x} <- m.{global_idx_y, global_idx_x} + k
[@@cover Matrix.cols m, Matrix.rows m]

let%pipeline rounds (m : int32 matrix) (n : int32) =
  for i = 1 to n do
    let t = Matrix.of_vector (Vector.create Int32 1) 1 1 in
    add t i;
    Device.iter 1 (fun _ -> m.{0, 0} <- m.{0, 0} + t.{0, 0})
  done;
  add m 1

let%kernel nothing () = () [@@grid 1]
let%kernel sums (v : int32 vector) = v.(thread_idx_x) <- Warp.reduce ( + ) v.(thread_idx_x) [@@grid 1]
let%kernel pairs (v : int32 vector) = v.(thread_idx_x) <- Warp.reduce ( + ) v.(thread_idx_x) [@@grid 1] [@@warp 2]
let%kernel first_pair (v : int32 vector) =
  if warp_id = 0 then v.(lane_id) <- Warp.reduce ( + ) v.(lane_id) [@@grid 1] [@@warp 2]
"""
WIDE = np.dtype([(name, "i8") for name in "abc"])
# naga takes a barrier that only some threads reach.
NOT_UNIFORM = "if (${t} == 0) { workgroupBarrier(); }"


@pytest.fixture(scope="module", params=["webgpu", "webgpu_emulated", "chromium"])
def program(request):
    return executor_named(request.param).load(SOURCE)


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    """Runs a command on a source text, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def call(name, text, *words):
        (tmp_path / "k.sarek").write_text(text)
        return main([name, "k.sarek", *words]), "".join(capfd.readouterr())

    return call


def native(code):
    return f"""let%kernel k (v : int32 vector) =
      let t = thread_idx_x in
      [%native {{ wgsl = "{code}"; default = () }}];
      v.(t) <- 1"""


def test_an_empty_vector_is_bound_with_room_for_an_element_and_apart_from_the_others(program):
    out = np.uint8([1, 2, 3])
    with program.device.allocate(WIDE, 0) as empty:
        program.lengths(empty, empty, out)
    assert out.tolist() == [1, 2, 7]


def test_a_kernel_may_have_no_bindings(program):
    assert len(program.nothing.time(repeats=1)) == 1


def test_a_loop_longer_than_one_submission_keeps_its_order_and_its_arguments(program):
    whole = np.zeros((3, 5), np.int32)
    program.rounds(whole[1:, 1:4], 400)
    assert whole.tolist() == [[0] * 5, [0, 80_201, 1, 1, 0], [0, 1, 1, 1, 0]]


def test_a_warp_has_the_device_s_size_or_the_kernel_s_own(program):
    for kernel, lanes in (program.sums, program.device.warp_size), (program.pairs, 2):
        v = np.arange(64, dtype=np.int32)
        kernel(v, block=64)
        assert v.tolist() == np.arange(64).reshape(-1, lanes).sum(1).repeat(lanes).tolist()


def test_a_warp_that_is_emulated_needs_the_whole_block(program):
    with pytest.raises(UnsupportedError, match="takes the whole block"):
        program.first_pair(np.zeros(2, np.int32))


def test_a_large_block_is_refused_if_its_emulated_warps_overflow_shared_memory():
    executor = executor_named("webgpu_emulated")
    program = executor.load(f"""let%kernel k (v : int32 vector) =
      let%shared (s : int32) = {executor.device.limits.shared_bytes // 4 - 512} in
      s.(thread_idx_x) <- 1; barrier (); v.(thread_idx_x) <- Warp.reduce ( + ) s.(0)""")
    program.k(v := np.zeros(512, np.int32), grid=1, block=512)
    assert v.tolist() == [32] * 512
    with pytest.raises(LaunchError, match="at most 512 threads"):
        program.k(v, grid=1, block=544)


def test_timing_leaves_arrays_alone(program):
    m = np.zeros((2, 2), np.int32)
    assert [each > 0 for each in program.add.time(m, 1, repeats=2)] == [True, True]
    assert not m.any()


def test_a_long_buffer_of_bytes_survives_the_round_trip():
    data = np.random.default_rng(0).integers(0, 256, (32 << 20) + 7, np.uint8)
    with executor_named("webgpu").device.upload(data) as buffer:
        assert np.array_equal(buffer.read(), data)


def test_a_variable_forces_emulated_warps(monkeypatch):
    require("webgpu")
    monkeypatch.setenv(webgpu.EMULATION_VARIABLE, "1")
    device = webgpu.find_devices()[0]
    assert (device.warp_size, Feature.NATIVE_WARPS in device.features) == (32, False)


def test_too_many_vectors_are_refused():
    most = executor_named("chromium").device.limits.vectors
    text, *_ = crowded(most + 1, 1)
    with pytest.raises(UnsupportedError, match=f"takes {most + 1} vectors, but .* allows {most} buffers"):
        executor_named("chromium").load(text).k(*(np.ones(1, np.int32) for _ in range(most + 1)), 1)


@pytest.mark.parametrize("case", LOOPS)
def test_a_long_loop_is_right_or_refused(case):
    executor, o = executor_named("webgpu"), np.zeros(4, np.int32)
    kernel = executor.load(looping(LOOPS[case])).k
    try:
        kernel(np.int32([3, 70_000, 0, 5]), o, grid=1)
        outcome = o[1]
    except UnsupportedError as refusal:
        outcome = str(refusal).rpartition(": ")[2]
    assert outcome in (counted(70_000), executor.device.may_limit_loops and known_faults.LOOP_LIMIT)
    kernel(np.int32([3, 20_000, 0, 5]), o, grid=1)
    assert o.tolist() == [counted(n) for n in (3, 20_000, 0, 5)]


def test_the_limit_on_loops_is_named_when_no_buffer_is_free(command):
    require("webgpu")
    _, said = command("run", *crowded(32, 1), "n0=70000", "--device", "webgpu")
    assert f"[0]  {counted(70_000) + 1 + 31 + 70_000}\n" in said or known_faults.LOOP_LIMIT in said


def test_run_and_verify_say_nothing_but_their_results(tmp_path):
    """wgpu and Mesa write to the process's own standard error, and a rehearsal needs a worker."""
    require("webgpu")
    (tmp_path / "k.sarek").write_text("let%kernel k (v : int32 vector) = v.(global_idx_x) <- Warp.reduce max 3")
    script = """import os; from sarekc.cli.main import main; os.environ["SAREKC_REHEARSE"] = "1"
for name in "run", "verify": assert main([name, "k.sarek", "v=zeros:256", "--device", "webgpu"]) == 0"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"\[0\]( +3)+\n(.*\n)*webgpu +agrees", done.stdout)


def test_naga_s_refusal_names_the_source_line(command):
    require("webgpu")
    status, said = command("run", native("absent = 1;"), "v=zeros:1", "--device", "webgpu")
    assert status == 3
    assert re.search(r"(?s)wgpu refused k.wgsl:.*`absent`.*k.sarek:3: note: k.wgsl:\d+ comes from this line", said)


def test_tint_refuses_what_only_naga_takes_and_names_the_source_line(command, tmp_path):
    require_compiler("wgsl")
    status, said = command("build", native(NOT_UNIFORM), "-t", "wgsl", "--validate", "-o", "k.wgsl")
    assert (status, (tmp_path / "k.wgsl").exists()) == (3, False)
    assert re.search(
        r"Tint refused k.wgsl:\n *k.wgsl:\d+:\d+: error: .*uniform control flow\n.*\n +\^+\n *k.sarek:3", said
    )


def test_tint_s_warnings_are_shown(command):
    require_compiler("wgsl")
    status, said = command("build", native("return;"), "-t", "wgsl", "--validate", "-o", "k.wgsl")
    assert (status, "warning: code is unreachable" in said) == (0, True)


def test_tint_also_checks_the_form_with_subgroups(command):
    require_compiler("wgsl")
    text = native("sarek_exchange[0] = 1u;") + " + Warp.reduce max t"
    status, said = command("build", text, "-t", "wgsl", "--validate", "-o", "k.wgsl")
    assert status == 3
    assert re.search(r"unresolved value 'sarek_exchange'\n +sarek_exchange\[0\] = 1u;", said)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, f"which SAREKC_CHROMIUM names, is missing; install it with: {installing.CHROMIUM.here()}"),
        ("echo no display >&2", "Chromium stopped:\nno display"),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="sarekc starts no browser there")
def test_a_browser_that_is_missing_or_broken_is_reported(script, complaint, tmp_path, monkeypatch):
    if script:
        (tmp_path / "browser").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "browser").chmod(0o755)
    monkeypatch.setenv(browser.PROGRAM_VARIABLE, str(tmp_path / "browser"))
    with pytest.raises(ToolchainError, match=re.escape(complaint)):
        browser.shared_browser()


KILLED_AFTER_A_FORK = """
import os, signal, sys
from sarekc.runtime.compilers.browser import shared_browser
browser = shared_browser()
if os.fork() == 0:
    sys.exit()
os.wait()
page = browser.call("() => location.pathname")
print(page, os.path.exists(page), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_browser_outlives_a_fork_but_not_its_owner():
    require_compiler("wgsl")
    done = subprocess.run([sys.executable, "-c", KILLED_AFTER_A_FORK], capture_output=True, text=True, check=False)
    page, was_there = done.stdout.split()
    assert (done.returncode, was_there) == (-signal.SIGKILL, "True")
    # The folder is removed once the browser has exited.
    for _ in range(1200):
        if not Path(page).parent.exists():
            return
        time.sleep(0.1)
    pytest.fail("the browser is still running")
