"""The manifest's `limits` are exactly what Chromium needs to make a kernel's pipeline."""

import pytest

from sarekc import driver
from sarekc.runtime.compilers.browser import shared_browser
from sarekc.syntax.decode import source_from_text
from tests.backends.building import text_of
from tests.support.tools import require

VECTORS = "".join(f"(v{number} : int32 vector) " for number in range(9))
# It needs more than WebGPU's defaults: packed and padded arrays, emulated warps and a cell for a uniform condition.
KERNEL = f"""let%kernel k {VECTORS}=
  let%shared (bytes : uint8) = 16001 in
  let%shared (pairs : int64) = 301 in
  let t = thread_idx_x + 4 * thread_idx_y in
  bytes.(t) <- Uint8.of_int v1.(t); pairs.(t) <- 1L;
  barrier ();
  if assume_uniform pairs.(0) = 1L then barrier ();
  v0.(t) <- warp_shuffle (Int32.of_uint8 bytes.(63 - t)) 1
[@@block 4, 16]"""
REFUSAL = """async (code, entryPoint, requiredLimits) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice({ requiredLimits });
    const compute = { module: device.createShaderModule({ code }), entryPoint };
    const refusal = await device.createComputePipelineAsync({ layout: "auto", compute }).then(() => "", String);
    device.destroy();
    return refusal;
}"""


@pytest.fixture(scope="module")
def entry():
    analysed = driver.analyse(source_from_text("k.sarek", KERNEL), driver.Options(targets=("wgsl",)))
    return driver.manifest(analysed)["kernels"][0]["targets"]["wgsl"]


def refusal(entry, limits):
    require("chromium")
    return shared_browser().call(REFUSAL, text_of(KERNEL, "wgsl"), entry["entry"], limits)


def test_they_are_enough(entry):
    assert refusal(entry, entry["limits"]) == ""


@pytest.mark.parametrize(
    ("limit", "words"),
    [("maxStorageBuffersPerShaderStage", "storage buffers"), ("maxComputeWorkgroupStorageSize", "workgroup storage")],
)
def test_less_is_not(entry, limit, words):
    assert words in refusal(entry, entry["limits"] | {limit: entry["limits"][limit] - 1})


def test_a_block_with_warps_is_one_row(entry):
    assert [entry["limits"][f"maxComputeWorkgroupSize{axis}"] for axis in "XYZ"] == [64, 1, 1]
    assert entry["limits"]["maxComputeInvocationsPerWorkgroup"] == 64
