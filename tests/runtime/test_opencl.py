"""The runner and the generated code's preprocessor each choose a device's kind of warp, and have to agree."""

import os
from unittest.mock import MagicMock

import pytest

from sarekc.backends.output import Feature
from sarekc.runtime.compilers.clang import find_clang
from sarekc.runtime.compilers.tools import run_tool
from sarekc.runtime.devices import known_faults
from sarekc.runtime.devices.opencl import OpenClDevice
from tests.backends.building import files_of
from tests.lower.lowering import analysed
from tests.support.tools import require

SOURCE = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- warp_shuffle_xor lane_id 1"
SHUFFLE = "cl_khr_subgroup_shuffle"
DRIVERS_WIDTH = 16


@pytest.mark.parametrize(
    ("platform", "version", "extension", "macro", "way"),
    [
        ("Intel", "3.0", SHUFFLE, None, "sub_group_shuffle("),
        ("AMD", "2.1", SHUFFLE, None, "sub_group_shuffle("),
        ("Old", "1.2", SHUFFLE, None, "exchange[thread]"),
        ("Plain", "3.0", "cl_khr_fp64", None, "exchange[thread]"),
        ("Portable Computing Language", "3.0", SHUFFLE, "POCL_DEVICE_ADDRESS_BITS", "exchange[thread]"),
        ("NVIDIA CUDA", "3.0", "cl_nv_device_attribute_query", "__NV_CL_C_VERSION", "shfl.sync"),
    ],
)
def test_the_runner_knows_which_warps_the_code_will_use(platform, version, extension, macro, way):
    require("clang")
    cl, driver = MagicMock(CompilerWarning=UserWarning), MagicMock()
    driver.configure_mock(
        version=f"OpenCL {version} x", extensions=extension, max_work_item_sizes=[256] * 3, max_work_group_size=256
    )
    driver.platform.name, driver.driver_version = platform, "3.1"
    cl.Kernel().get_work_group_info.return_value = 256
    cl.Kernel().get_sub_group_info.return_value = DRIVERS_WIDTH
    device, (file,) = OpenClDevice(cl, driver), files_of(SOURCE, "opencl")
    function = device.function(device.compile(file), file.entry_points[0])

    options = [*cl.Program().build.call_args.args[0], *(f"-D{name}=1" for name in (extension, macro) if name)]
    command = [find_clang(), "-E", "-x", "cl", "-cl-no-stdinc", "-target", "spir64", *options, "-"]
    assert way in run_tool(command, file.text, "clang refused it")[0].decode()
    assert (Feature.NATIVE_WARPS in device.features) == (way != "exchange[thread]")
    assert function.warp_size == (DRIVERS_WIDTH if way == "sub_group_shuffle(" else 32)


@pytest.mark.parametrize(
    ("options", "fence"),
    [
        (["-cl-std=CL1.2"], "mem_fence("),
        (["-cl-std=CL2.0"], "memory_scope_device"),
        (["-cl-std=CL3.0", "-D__opencl_c_atomic_scope_device"], "memory_scope_device"),
        (["-cl-std=CL3.0"], "mem_fence("),
        (["-D__NV_CL_C_VERSION"], "membar.gl"),
    ],
    ids=str,
)
def test_a_device_fence_has_the_widest_scope_on_offer(options, fence):
    require("clang")
    (file,) = files_of("let%kernel k (v : int32 vector) = v.(0) <- 1; memory_fence_device (); v.(1) <- 2", "opencl")
    command = [find_clang(), "-E", "-x", "cl", "-cl-no-stdinc", "-target", "spir64", *options, "-"]
    assert fence in run_tool(command, file.text, "clang refused it")[0].decode()


@pytest.mark.parametrize(
    ("version", "chosen", "method", "suspected"),
    [("7.1", None, "cbs", True), ("7.1", "loops", "loops", True), ("6.0", None, None, False)],
)
def test_pocl_7_gets_a_sound_method_and_its_loops_are_suspected(monkeypatch, version, chosen, method, suspected):
    monkeypatch.setattr(os, "environ", {"POCL_WORK_GROUP_METHOD": chosen} if chosen else {})
    driver = MagicMock(version="OpenCL 3.0 x", driver_version=version, extensions="", max_work_item_sizes=[256] * 3)
    driver.platform.name = "Portable Computing Language"
    device = OpenClDevice(MagicMock(), driver)
    assert os.environ.get("POCL_WORK_GROUP_METHOD") == method

    looping = "let%kernel sum (v : int32 vector) = for i = 1 to v.(1) do v.(0) <- v.(0) + i done\n"
    suspicions = device.suspected_faults(analysed(looping + SOURCE).program.kernels)
    assert suspicions == [f"`sum` may loop, and {known_faults.BRANCHING_LOOPS}, a known fault"] * suspected
