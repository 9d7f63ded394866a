"""A C host gets right warps on OpenCL, real or emulated, and the width that the header's launchers assume."""

import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.host.header.embed import embedded
from sarekc.runtime.compilers import to_spirv
from sarekc.runtime.devices import open_device
from tests.backends.header.test_header import CXX, HERE, C, analyse, run
from tests.support.tools import require

WHOLE_BLOCK = """
let work o =
  let t = thread_idx_x + block_dim_x * thread_idx_y in
  let thirds = popcount (Uint32.of_uint64 (warp_ballot (t mod 3 = 0))) in
  warp_barrier ();
  let is_first = warp_vote_any (t = 5) in
  o.(t) <- Block.scan ( + ) t + 10000 * thirds + (if is_first then 1000000 else 0) + 10000000 * warp_size
let%kernel any_shape (o : int32 vector) = work o
let%kernel square (o : int32 vector) = work o [@@block 8, 8] [@@grid 1]
"""
ONE_WARP = """
let%kernel one_warp (o : int32 vector) =
  let t = thread_idx_x + block_dim_x * thread_idx_y in
  (* This is t, by way of each case of a conversion that Intel's driver lacks for sub-groups of 32. *)
  let times x = int_of_float (float (t + 1) *. x) in
  let same = times 1.001 - 1 + times nan + (times 1e30 - max_int) + (times (-1e30) - min_int) in
  if warp_id = 0 then o.(t) <- warp_shuffle_xor same 1
"""


@pytest.mark.parametrize("text", [WHOLE_BLOCK, ONE_WARP], ids=["whole block", "one warp"])
def test_both_ways_to_build_give_right_warps(tmp_path, text):
    require("opencl", "CL/cl.h")
    if text is ONE_WARP and Feature.NATIVE_WARPS not in open_device("opencl").features:
        pytest.skip("this device emulates warps, which takes the whole block")
    analysed = analyse(text, "warps")
    (tmp_path / "warps.h").write_text(driver.header(analysed))
    name, source = embedded(driver.generate(analysed, "opencl"), "opencl", "warps", "", to_spirv)
    (tmp_path / name).write_text(source)
    inputs = ["-I.", f"-I{HERE}", HERE / "warps_host.c", *["-DONE_WARP"] * (text is ONE_WARP)]
    run(*CXX, "-fsyntax-only", *inputs, cwd=tmp_path)
    run(*C, *inputs, "-o", "host", "-lOpenCL", cwd=tmp_path)
    for way in ("function", "macro"):
        assert run("./host", way, cwd=tmp_path) == ""
